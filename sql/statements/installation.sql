-- name: live
SELECT 'postage_private.live'::regclass::oid, since, coalesce(distributed, false)
FROM (SELECT) one LEFT JOIN postage_private.live ON true;

-- name: has_rows
-- An installation's first call may have committed since `live` was read, and that is no restore.
-- Citus needs a column in each subquery.
SELECT NOT EXISTS (SELECT 1 FROM postage_private.live) AND (
    EXISTS (SELECT 1 FROM postage_private.installation) OR EXISTS (SELECT 1 FROM postage_private.sources)
    OR EXISTS (SELECT 1 FROM postage_private.wallets) OR EXISTS (SELECT 1 FROM postage_private.lanes)
    OR EXISTS (SELECT 1 FROM postage_private.changes));

-- name: create
INSERT INTO postage_private.installation (created_at, time_zone) VALUES (now(), 'UTC') ON CONFLICT DO NOTHING;

-- name: go_live
INSERT INTO postage_private.live (since) VALUES (now()) ON CONFLICT DO NOTHING;

-- name: lock
SELECT FROM postage_private.live FOR NO KEY UPDATE;

-- name: try_lock
SELECT FROM postage_private.live FOR NO KEY UPDATE SKIP LOCKED;

-- name: share
SELECT FROM postage_private.live FOR KEY SHARE;

-- name: lock_for_closing
SELECT FROM postage_private.live FOR UPDATE;

-- name: closed_until
SELECT closed_until FROM postage_private.installation;

-- name: close
UPDATE postage_private.installation SET closed_until = $1;

-- name: time_zone
SELECT time_zone FROM postage_private.installation;

-- name: known_time_zone (scan)
-- AT TIME ZONE reads a name such as CET as a fixed abbreviation, without its summer time.
SELECT name FROM pg_timezone_names WHERE lower(name) = lower($1) AND (name LIKE '%/%' OR name IN ('UTC', 'GMT'));

-- name: set_time_zone
UPDATE postage_private.installation SET time_zone = $1 WHERE closed_until IS NULL;

-- name: stamp
INSERT INTO postage_private.unsealed VALUES ($1) ON CONFLICT DO NOTHING;

-- name: record_change
INSERT INTO postage_private.changes (changed_at, action, wallet, subject, detail, reason, changed_by)
VALUES ($1, $2, $3, $4, $5, $6, $7);
