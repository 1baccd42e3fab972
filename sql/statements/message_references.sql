-- name: find
SELECT wallet_id, reserved_at FROM postage_private.message_references WHERE reference = ANY ($1);
