-- name: add
INSERT INTO postage_private.stuck_requests (payload_sha256, variant, source_id, received_at, size, reason, detail)
VALUES ($1, $2, $3, $4, $5, $6, $7)
ON CONFLICT DO NOTHING;

-- name: retry (scan)
WITH taken AS (DELETE FROM postage_private.stuck_requests WHERE id = ANY ($1) RETURNING *)
INSERT INTO postage_private.backlog_runs (received_at, payloads, variants, size, source_id)
SELECT received_at, ARRAY[payload_sha256], ARRAY[variant], size, source_id FROM taken ORDER BY received_at
RETURNING payloads[1];

-- name: dismiss
DELETE FROM postage_private.stuck_requests WHERE id = ANY ($1) RETURNING payload_sha256;

-- name: forget_replayed (scan)
DELETE FROM postage_private.stuck_requests s
WHERE EXISTS (SELECT FROM postage_private.backlog b WHERE (b.payload_sha256, b.variant) = (s.payload_sha256, s.variant));
