-- name: insert
INSERT INTO postage_private.events (lane, wallet_id, reserved_at, fingerprint_head, recorded_at, received_at, occurred_at,
                                    position, source_id, kind, verdict, status, fingerprint_tail, payload_sha256,
                                    provider_type)
SELECT $1, unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8), unnest($9), unnest($10),
       unnest($11), unnest($12), unnest($13), unnest($14), unnest($15);

-- name: existing
SELECT e.*
FROM (SELECT unnest($1), unnest($2), unnest($3)) wanted (wallet_id, reserved_at, head), LATERAL (
    SELECT wallet_id, reserved_at, fingerprint_head FROM postage_private.events
    WHERE wallet_id = wanted.wallet_id AND reserved_at = wanted.reserved_at AND fingerprint_head = wanted.head
    ORDER BY wallet_id  -- keeps this a lookup per event
) e;

-- name: add_repeats
INSERT INTO postage_private.repeats (received_at, source_id, fingerprint, payload_sha256)
SELECT unnest($1), unnest($2), unnest($3), unnest($4);
