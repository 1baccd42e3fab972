-- name: open
INSERT INTO postage_private.lanes (wallet_id, stamp, lane, balance, held, link)
SELECT $1, $2, unnest($3), 0.000000, 0.000000, $4;

-- name: lock
SELECT wallet_id, ctid, balance, held, stamp, link FROM postage_private.lanes
WHERE wallet_id = ANY ($1) AND lane = $2
ORDER BY wallet_id
FOR NO KEY UPDATE;

-- name: lock_one
SELECT wallet_id, ctid, balance, held, stamp, link FROM postage_private.lanes
WHERE wallet_id = $1 AND lane = $2
FOR NO KEY UPDATE;

-- name: lock_at
-- The key is only checked, in a form that no index serves.
SELECT wallet_id, ctid, balance, held, stamp, link FROM postage_private.lanes
WHERE ctid = $1 AND wallet_id + 0 = $2 AND lane + 0 = $3
FOR NO KEY UPDATE;

-- name: save_one
UPDATE postage_private.lanes SET balance = $3, held = $4, stamp = $5, link = $6
WHERE ctid = $1
RETURNING wallet_id, ctid;

-- name: save
UPDATE postage_private.lanes l SET balance = u.balance, held = u.held, stamp = u.stamp, link = u.link
FROM (SELECT unnest($1), unnest($3), unnest($4), unnest($5), unnest($6)) u (address, balance, held, stamp, link)
WHERE l.ctid = u.address
RETURNING l.wallet_id, l.ctid;

-- name: behind (scan)
SELECT wallet_id FROM postage_private.lanes WHERE lane = $1 AND stamp < $2;
