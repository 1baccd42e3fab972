-- name: insert_one
INSERT INTO postage_private.messages (wallet_id, channel, charge_on, reserved_at, expires_at, amount, recipient_hash, seen,
                                      charge_state, units, funding, reference, idempotency_key, recipient, source_id,
                                      provider_message_id)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16);

-- name: insert
INSERT INTO postage_private.messages (wallet_id, channel, charge_on, reserved_at, expires_at, amount, recipient_hash, seen,
                                      charge_state, units, funding, reference, idempotency_key, recipient, source_id,
                                      provider_message_id)
SELECT $1, $2, $3, unnest($4), unnest($5), unnest($6), unnest($7), unnest($8), unnest($9), unnest($10), unnest($11),
       unnest($12), unnest($13), unnest($14), unnest($15), unnest($16);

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

-- name: save_state
UPDATE postage_private.messages m SET seen = u.seen, charge_state = u.charge_state
FROM (SELECT unnest($1), unnest($3), unnest($4)) u (address, seen, charge_state)
WHERE m.ctid = u.address;

-- name: save_state (citus)
UPDATE postage_private.messages m SET seen = u.seen, charge_state = u.charge_state
FROM (SELECT unnest($1), unnest($3), unnest($4)) u (address, seen, charge_state)
WHERE m.ctid = u.address AND m.wallet_id = $2;

-- name: save_sent
UPDATE postage_private.messages m SET seen = u.seen, provider_message_id = u.id, source_id = $5, sent_at = $6
FROM (SELECT unnest($1), unnest($3), unnest($4)) u (address, seen, id)
WHERE m.ctid = u.address;

-- name: save_sent (citus)
UPDATE postage_private.messages m SET seen = u.seen, provider_message_id = u.id, source_id = $5, sent_at = $6
FROM (SELECT unnest($1), unnest($3), unnest($4)) u (address, seen, id)
WHERE m.ctid = u.address AND m.wallet_id = $2;
