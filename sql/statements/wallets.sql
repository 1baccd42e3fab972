-- name: add
INSERT INTO postage_private.wallets (id, created_at, state, name, currency, floor) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT DO NOTHING;

-- name: find
SELECT name, currency, floor, low_balance, state FROM postage_private.wallets WHERE id = $1;

-- name: first_floor
SELECT (detail ->> 'floor')::numeric FROM postage_private.changes WHERE wallet = $1 AND action = 'create_wallet';

-- name: save
UPDATE postage_private.wallets SET floor = $2, low_balance = $3, state = $4 WHERE id = $1;
