-- name: named
SELECT scope, subject, recipient_hashes, released_at IS NOT NULL FROM postage_private.legal_holds WHERE name = $1;

-- name: place
INSERT INTO postage_private.legal_holds (placed_at, name, scope, subject, recipient_hashes, reason, placed_by)
VALUES (clock_timestamp(), $1, $2, $3, $4, $5, $6);

-- name: release
UPDATE postage_private.legal_holds SET released_at = clock_timestamp() WHERE name = $1;

-- name: in_force
SELECT name, scope, subject, recipient_hashes FROM postage_private.legal_holds WHERE released_at IS NULL;

-- name: references_of_payment
SELECT reference FROM postage_private.sends WHERE payment = $1;

-- name: payment_exists
SELECT FROM postage_private.payments WHERE payment = $1;

-- name: send_exists
SELECT FROM postage_private.sends WHERE reference = $1;

-- name: wallet_exists
SELECT FROM postage_private.wallets WHERE id = $1;

-- name: attached_to
SELECT attached_to FROM postage_private.unmatched_events WHERE payload_sha256 = $1 AND attached_to IS NOT NULL;

-- name: messages_named
SELECT wallet_id, reference, recipient FROM postage_private.messages WHERE reference = ANY ($1);

-- name: messages_with_ids
SELECT m.*
FROM (SELECT unnest($1), unnest($2)) wanted (wallet_id, reserved_at), LATERAL (
    SELECT wallet_id, reference, recipient FROM postage_private.messages
    WHERE wallet_id = wanted.wallet_id AND reserved_at = wanted.reserved_at
    ORDER BY wallet_id  -- keeps this a lookup per row
) m;
