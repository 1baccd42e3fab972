-- name: with_keys
-- The range and the order leave the planner only the right index, however small the table was.
SELECT m.*
FROM (SELECT unnest($2)) wanted (key), LATERAL (
    SELECT idempotency_key, reference, channel, recipient_hash, amount, units, funding, seen, charge_on, charge_state,
           source_id, provider_message_id
    FROM postage_private.messages
    WHERE wallet_id = $1 AND idempotency_key BETWEEN wanted.key AND wanted.key
    ORDER BY idempotency_key
) m;

-- name: existing
SELECT reference FROM postage_private.messages WHERE reference = ANY ($1);

-- name: existing (citus)
SELECT reference FROM postage_private.message_references WHERE reference = ANY ($1);

-- name: lock
SELECT ctid, wallet_id, reserved_at, reference, channel, amount, recipient_hash, seen, charge_on, charge_state,
       source_id, provider_message_id
FROM postage_private.messages
WHERE reference = ANY ($1)
ORDER BY reference
FOR NO KEY UPDATE;

-- name: try_lock
SELECT ctid, wallet_id, reserved_at, reference, channel, amount, recipient_hash, seen, charge_on, charge_state,
       source_id, provider_message_id
FROM postage_private.messages
WHERE reference = ANY ($1)
FOR NO KEY UPDATE SKIP LOCKED;

-- name: try_lock_ids
SELECT m.*
FROM (SELECT unnest($1), unnest($2)) wanted (wallet_id, reserved_at), LATERAL (
    SELECT ctid, wallet_id, reserved_at, reference, channel, amount, recipient_hash, seen, charge_on, charge_state,
           source_id, provider_message_id
    FROM postage_private.messages
    WHERE wallet_id = wanted.wallet_id AND reserved_at = wanted.reserved_at
    FOR NO KEY UPDATE SKIP LOCKED
) m;

-- name: try_lock_ids (citus)
SELECT ctid, wallet_id, reserved_at, reference, channel, amount, recipient_hash, seen, charge_on, charge_state,
       source_id, provider_message_id
FROM postage_private.messages
WHERE wallet_id = ($1)[1] AND reserved_at = ANY ($2)
FOR NO KEY UPDATE SKIP LOCKED;

-- name: lock_ids (citus)
SELECT ctid, wallet_id, reserved_at, reference, channel, amount, recipient_hash, seen, charge_on, charge_state,
       source_id, provider_message_id
FROM postage_private.messages
WHERE wallet_id = $1 AND reserved_at = ANY ($2)
ORDER BY reserved_at
FOR NO KEY UPDATE;
