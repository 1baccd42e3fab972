-- name: named
SELECT id, name, provider, reference_field FROM postage_private.sources WHERE name = $1;

-- name: with_ids
SELECT id, name, provider, reference_field FROM postage_private.sources WHERE id = ANY ($1);

-- name: add
INSERT INTO postage_private.sources (id, name, provider, reference_field)
SELECT coalesce(max(id), 0) + 1, $1, $2, $3 FROM postage_private.sources;
