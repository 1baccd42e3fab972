-- name: insert
INSERT INTO postage_private.provider_ids (alias, wallet_id, reserved_at) SELECT unnest($1), unnest($2), unnest($3);

-- name: find
SELECT alias, wallet_id, reserved_at FROM postage_private.provider_ids WHERE alias = ANY ($1);
