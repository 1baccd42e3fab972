-- name: add
INSERT INTO postage_private.backlog_runs (received_at, source_id, size, payloads, variants) VALUES ($1, $2, $3, $4, $5);

-- name: put_back
INSERT INTO postage_private.backlog_runs (received_at, source_id, size, payloads, variants, queued_at, is_replay, failures,
                                          waits, not_before, positions)
VALUES ($1, $2, $3, ARRAY[$4], ARRAY[$5], $6, $7, $8, $9, $10, $11);

-- name: last_id
SELECT coalesce(max(id), 0) FROM postage_private.backlog_runs;

-- name: add_replays (scan)
INSERT INTO postage_private.backlog_runs (received_at, payloads, variants, size, source_id, is_replay)
SELECT received_at, ARRAY[payload_sha256], ARRAY[variant], size, source_id, true
FROM postage_private.requests
WHERE body IS NOT NULL AND ($1 IS NULL OR source_id = $1) AND ($2 IS NULL OR received_at >= $2)
  AND ($3 IS NULL OR received_at < $3) AND ($4 IS NULL OR payload_sha256 = $4)
ORDER BY received_at;

-- name: claim
SELECT id, received_at, queued_at, size, source_id, failures, waits, is_replay, payloads, variants, positions
FROM postage_private.backlog_runs
WHERE id > $1 AND (not_before IS NULL OR not_before <= $2)
ORDER BY id
LIMIT $3
FOR UPDATE SKIP LOCKED;

-- name: remove
DELETE FROM postage_private.backlog_runs WHERE id = ANY ($1);

-- name: oldest (scan)
SELECT min(received_at) FROM postage_private.backlog_runs;
