-- name: find
SELECT alias, wallet_id, reserved_at FROM postage_private.provider_ids WHERE alias = ANY ($1);

-- name: messages
SELECT m.*
FROM (SELECT unnest($1), unnest($2)) wanted (wallet_id, reserved_at), LATERAL (
    SELECT wallet_id, reserved_at, coalesce(sent_at, reserved_at) AS sent_at, source_id, provider_message_id, reference,
           recipient_hash, recipient
    FROM postage_private.messages
    WHERE wallet_id = wanted.wallet_id AND reserved_at = wanted.reserved_at AND provider_message_id IS NOT NULL
    ORDER BY wallet_id  -- keeps this a lookup per row
) m;
