-- name: add
INSERT INTO postage_private.backlog (received_at, payload_sha256, variant, size, source_id)
SELECT $1, unnest($2), unnest($3), unnest($4), unnest($5);

-- name: last_id
SELECT coalesce(max(id), 0) FROM postage_private.backlog;

-- name: add_replays (scan)
INSERT INTO postage_private.backlog (received_at, payload_sha256, variant, size, source_id, is_replay)
SELECT received_at, payload_sha256, variant, size, source_id, true
FROM postage_private.requests
WHERE body IS NOT NULL AND ($1 IS NULL OR source_id = $1) AND ($2 IS NULL OR received_at >= $2)
  AND ($3 IS NULL OR received_at < $3) AND ($4 IS NULL OR payload_sha256 = $4)
ORDER BY received_at;

-- name: claim
SELECT id, payload_sha256, variant, size, is_replay, positions FROM postage_private.backlog
WHERE id > $1 AND (not_before IS NULL OR not_before <= $2)
ORDER BY id
LIMIT $3
FOR UPDATE SKIP LOCKED;

-- name: wait
-- The first tries follow at once; a transaction that stays open is then polled up to once a second.
UPDATE postage_private.backlog
SET positions = $2, waits = least(waits + 1, 60), not_before = $3 + greatest(waits - 10, 0) * interval '20 ms'
WHERE id = $1;

-- name: count_failure
UPDATE postage_private.backlog SET failures = failures + 1, not_before = $2 + failures * interval '1 s'
WHERE id = $1
RETURNING failures;

-- name: remove
DELETE FROM postage_private.backlog WHERE id = ANY ($1);

-- name: oldest (scan)
SELECT min(received_at) FROM postage_private.backlog;
