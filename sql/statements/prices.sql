-- name: card
SELECT starts_at, wallet_id, prefix, unit_price FROM postage_private.prices
WHERE channel = $1 AND currency = $2 AND wallet_id IN (0, $3) AND starts_at <= $4;

-- name: for_prefixes
SELECT starts_at, wallet_id, prefix, unit_price FROM postage_private.prices
WHERE channel = $1 AND currency = $2 AND wallet_id IN (0, $3) AND prefix = ANY ($5) AND starts_at <= $4;

-- name: in_force
SELECT unit_price, starts_at FROM postage_private.prices
WHERE channel = $1 AND currency = $2 AND wallet_id = $3 AND prefix = $4 AND starts_at <= $5
ORDER BY starts_at DESC
LIMIT 1;

-- name: set
INSERT INTO postage_private.prices (channel, currency, wallet_id, prefix, starts_at, unit_price)
VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT (channel, currency, wallet_id, prefix, starts_at) DO UPDATE SET unit_price = excluded.unit_price;
