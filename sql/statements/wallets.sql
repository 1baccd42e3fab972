-- name: add
INSERT INTO postage_private.wallets (id, created_at, state, name, currency, floor) VALUES ($1, $2, $3, $4, $5, $6)
ON CONFLICT DO NOTHING;

-- name: find
SELECT w.name, w.currency, w.floor, w.low_balance, w.state, l.balance, l.held
FROM postage_private.wallets w
JOIN postage_private.lanes l ON l.wallet_id = w.id AND l.lane = 1
WHERE w.id = $1;

-- name: first_floor
SELECT (detail ->> 'floor')::numeric FROM postage_private.changes WHERE wallet = $1 AND action = 'create_wallet';

-- name: save
UPDATE postage_private.wallets SET floor = $2, low_balance = $3, state = $4 WHERE id = $1;
