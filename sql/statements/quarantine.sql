-- Whatever adds or removes a row tallies its size, so that the cap needs no scan and no lock.

-- name: size (scan)
SELECT coalesce(sum(total), 0)::bigint FROM postage_private.counts WHERE source_id = $1 AND figure = 'quarantined';

-- name: add
INSERT INTO postage_private.quarantine (size, source_id, reason, query, headers, url, body)
VALUES ($1, $2, $3, $4, $5, $6, $7);

-- name: lock
SELECT source_id, query, body, received_at FROM postage_private.quarantine WHERE id = $1 FOR UPDATE;

-- name: aged
SELECT id FROM postage_private.quarantine
WHERE id = ANY (ARRAY(SELECT id FROM postage_private.quarantine ORDER BY id LIMIT $2)) AND received_at < $1
FOR UPDATE SKIP LOCKED;

-- name: remove
DELETE FROM postage_private.quarantine WHERE id = ANY ($1) RETURNING source_id, size;
