-- name: upsert
-- A repeat counts its arrival, and that write makes its commit as durable as the first.
INSERT INTO postage_private.requests AS r (received_at, last_received_at, payload_sha256, variant, arrivals, envelope_hash,
                                           size, source_id, provider, key_id, query, headers, url, body)
SELECT $1, $1, unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8), unnest($9),
       unnest($10), unnest($11), unnest($12), unnest($13)
ON CONFLICT (payload_sha256, variant)
    DO UPDATE SET arrivals = least(r.arrivals, 1000000000) + excluded.arrivals, last_received_at = excluded.last_received_at
RETURNING payload_sha256, variant, received_at = last_received_at;

-- name: read
SELECT payload_sha256, variant, provider, query, headers, body FROM postage_private.requests WHERE payload_sha256 = ANY ($1);
