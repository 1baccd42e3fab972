-- name: read_period
SELECT $1::interval >= interval '1 day' AND $1::interval <= interval '1000 years';

-- name: set_rule
INSERT INTO postage_private.retention_rules AS r (what, source_id, keep_for) VALUES ($1, $2, $3::interval)
ON CONFLICT (what, source_id) DO UPDATE SET keep_for = excluded.keep_for
WHERE r.keep_for::text IS DISTINCT FROM excluded.keep_for::text;

-- name: restart (scan)
WITH cursors AS (DELETE FROM postage_private.retention_cursors WHERE what = $1 AND $2 IN (0, source_id))
DELETE FROM postage_private.retention_ranges WHERE what = $1 AND $2 IN (0, source_id);

-- name: behind
-- By whole minutes, so that a steady flow is dropped and recorded in batches.
SELECT r.what, r.source_id, coalesce(c.reached, '-infinity'), date_trunc('minute', $1 - r.keep_for)
FROM postage_private.rules_in_force r
LEFT JOIN postage_private.retention_cursors c USING (what, source_id)
WHERE date_trunc('minute', $1 - r.keep_for) > coalesce(c.reached, '-infinity');

-- name: oldest_transaction (scan)
SELECT min(xact_start) FROM pg_stat_activity WHERE datname = current_database();

-- name: advance
INSERT INTO postage_private.retention_cursors (what, source_id, reached) VALUES ($1, $2, $3)
ON CONFLICT (what, source_id) DO UPDATE SET reached = $3;

-- name: add_ranges
INSERT INTO postage_private.retention_ranges (what, source_id, due_at, tries, wallet_id, after, until)
SELECT $1, $2, $3, $4, unnest($5), unnest($6), unnest($7);

-- name: take_range
DELETE FROM postage_private.retention_ranges
WHERE id = (SELECT id FROM postage_private.retention_ranges WHERE due_at <= $1 ORDER BY due_at LIMIT 1)
RETURNING what, source_id, wallet_id, after, until, tries;

-- name: retry_now (scan)
UPDATE postage_private.retention_ranges SET due_at = $1, tries = 0 WHERE due_at > $1;

-- name: nth_checkpoint
SELECT taken_at FROM postage_private.checkpoints WHERE taken_at > $1 AND taken_at <= $2 ORDER BY taken_at OFFSET $3 LIMIT 1;

-- name: reserved_between
-- Checkpoints tell which wallets reserved anything in a stretch of time, so the others cost nothing.
SELECT span.wallet_id,
       coalesce((SELECT stamp FROM postage_private.checkpoints c
                 WHERE c.wallet_id = span.wallet_id AND c.lane = 0 AND c.stamp < span.first
                 ORDER BY stamp DESC LIMIT 1), '-infinity'),
       span.last
FROM (
    SELECT wallet_id, min(stamp) AS first, max(stamp) AS last
    FROM (SELECT wallet_id, lane, stamp FROM postage_private.checkpoints WHERE taken_at > $1 AND taken_at <= $2 OFFSET 0) taken
    WHERE lane = 0
    GROUP BY wallet_id
) span;

-- name: nth_request
SELECT received_at FROM postage_private.requests
WHERE received_at > $1 AND received_at <= $2 ORDER BY received_at OFFSET $3 LIMIT 1;

-- name: requests
SELECT payload_sha256, variant, source_id FROM postage_private.requests
WHERE received_at > $1 AND received_at <= $2 AND source_id = $3 AND erased_at IS NULL;

-- name: nth_message
SELECT reserved_at FROM postage_private.messages
WHERE wallet_id = $4 AND reserved_at > $1 AND reserved_at <= $2 ORDER BY reserved_at OFFSET $3 LIMIT 1;

-- name: messages
SELECT wallet_id, reserved_at, reference, recipient, charge_state = postage_private.code('charge_state', 'held')
FROM postage_private.messages
WHERE wallet_id = $3 AND reserved_at > $1 AND reserved_at <= $2 AND recipient IS NOT NULL
ORDER BY reserved_at;

-- name: nth_send
SELECT requested_at FROM postage_private.sends
WHERE requested_at > $1 AND requested_at <= $2 ORDER BY requested_at OFFSET $3 LIMIT 1;

-- name: sends
SELECT reference FROM postage_private.sends WHERE requested_at > $1 AND requested_at <= $2 AND recipient IS NOT NULL;

-- name: nth_event
SELECT decided_at FROM postage_private.unmatched_events
WHERE decided_at > $1 AND decided_at <= $2 ORDER BY decided_at OFFSET $3 LIMIT 1;

-- name: events
SELECT id FROM postage_private.unmatched_events
WHERE decided_at > $1 AND decided_at <= $2 AND source_id = $3 AND num_nonnulls(reference, provider_message_id, recipient) > 0;
