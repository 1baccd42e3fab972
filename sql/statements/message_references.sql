-- name: insert
INSERT INTO postage_private.message_references (wallet_id, reserved_at, reference) SELECT $1, unnest($2), unnest($3);

-- name: find
SELECT wallet_id, reserved_at FROM postage_private.message_references WHERE reference = ANY ($1);
