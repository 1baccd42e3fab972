-- name: add
INSERT INTO postage_private.stuck_requests (payload_sha256, variant, source_id, received_at, reason, detail)
VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT DO NOTHING;

-- name: add_from_backlog
INSERT INTO postage_private.stuck_requests (payload_sha256, variant, source_id, received_at, reason, detail)
SELECT payload_sha256, variant, source_id, received_at, $2, $3 FROM postage_private.backlog WHERE id = $1
ON CONFLICT DO NOTHING;

-- name: retry (scan)
WITH taken AS (DELETE FROM postage_private.stuck_requests WHERE id = ANY ($1) RETURNING *)
INSERT INTO postage_private.backlog (received_at, payload_sha256, variant, size, source_id)
SELECT t.received_at, t.payload_sha256, t.variant, r.size, t.source_id
FROM taken t
JOIN postage_private.requests r USING (payload_sha256, variant)
ORDER BY t.received_at
RETURNING payload_sha256;

-- name: dismiss
DELETE FROM postage_private.stuck_requests WHERE id = ANY ($1) RETURNING payload_sha256;

-- name: forget_replayed (scan)
DELETE FROM postage_private.stuck_requests s
WHERE EXISTS (SELECT FROM postage_private.backlog b WHERE (b.payload_sha256, b.variant) = (s.payload_sha256, s.variant));
