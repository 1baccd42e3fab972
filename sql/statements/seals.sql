-- name: take
DELETE FROM postage_private.unsealed
WHERE stamp = ANY (ARRAY(SELECT stamp FROM postage_private.unsealed ORDER BY stamp LIMIT $1))
RETURNING stamp;

-- name: covers
-- The index finds nothing to open, unless the clock was set back.
SELECT FROM postage_private.seals WHERE stamps[cardinality(stamps)] >= $1 AND stamps[1] <= $1 AND $1 = ANY (stamps);

-- name: digests
SELECT part::text COLLATE "default", count(*), sha256(string_agg(hash, '' ORDER BY hash))
FROM postage_private.row_hashes
WHERE stamp = ANY ($1)
GROUP BY part;

-- name: add
INSERT INTO postage_private.seals (number, sealed_at, stamps, parts, counts, digests, link)
SELECT next.number, $1, $2, $3, $4, $5, postage_private.seal_link(last.link, next.number, $1, $2, $3, $4, $5)
FROM (SELECT) one
LEFT JOIN (SELECT number, link FROM postage_private.seals ORDER BY number DESC LIMIT 1) last ON true
CROSS JOIN LATERAL (SELECT coalesce(last.number, 0) + 1) next (number);
