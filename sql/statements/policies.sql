-- name: find
SELECT wallet_id, charge_on, hold_for FROM postage_private.policies WHERE channel = $2 AND wallet_id = $1
UNION ALL
SELECT wallet_id, charge_on, hold_for FROM postage_private.policies WHERE channel = $2 AND wallet_id = 0;

-- name: set
INSERT INTO postage_private.policies AS p (wallet_id, channel, charge_on, hold_for) VALUES ($1, $2, $3, $4)
ON CONFLICT (channel, wallet_id) DO UPDATE SET charge_on = excluded.charge_on, hold_for = excluded.hold_for
WHERE (p.charge_on, p.hold_for) <> (excluded.charge_on, excluded.hold_for);
