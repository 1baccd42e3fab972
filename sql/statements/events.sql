-- name: existing
SELECT e.*
FROM (SELECT unnest($1), unnest($2), unnest($3)) wanted (wallet_id, reserved_at, head), LATERAL (
    SELECT wallet_id, reserved_at, fingerprint_head FROM postage_private.events
    WHERE wallet_id = wanted.wallet_id AND reserved_at = wanted.reserved_at AND fingerprint_head = wanted.head
    ORDER BY wallet_id  -- keeps this a lookup per event
) e;
