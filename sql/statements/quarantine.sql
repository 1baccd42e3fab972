-- name: extent
SELECT coalesce((SELECT running_size - size FROM postage_private.quarantine WHERE source_id = $1 ORDER BY id LIMIT 1), 0),
       coalesce((SELECT running_size FROM postage_private.quarantine WHERE source_id = $1 ORDER BY id DESC LIMIT 1), 0);

-- name: add
INSERT INTO postage_private.quarantine (running_size, size, source_id, reason, query, headers, url, body)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8);

-- name: take
DELETE FROM postage_private.quarantine WHERE id = $1 RETURNING source_id, query, body;

-- name: age_out
DELETE FROM postage_private.quarantine
WHERE id = ANY (ARRAY(SELECT id FROM postage_private.quarantine ORDER BY id LIMIT 1000))
  AND received_at < $1 - interval '168 hours';
