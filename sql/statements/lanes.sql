-- name: lock
SELECT wallet_id, ctid, balance, held, stamp, terms_at, link FROM postage_private.lanes
WHERE wallet_id = ANY ($1) AND lane = 0
ORDER BY wallet_id
FOR NO KEY UPDATE;

-- name: lock_one
SELECT wallet_id, ctid, balance, held, stamp, terms_at, link FROM postage_private.lanes
WHERE wallet_id = $1 AND lane = $2
FOR NO KEY UPDATE;

-- name: lock_at
-- The key is only checked, in a form that no index serves.
SELECT wallet_id, ctid, balance, held, stamp, terms_at, link FROM postage_private.lanes
WHERE ctid = $1 AND wallet_id + 0 = $2 AND lane = 0
FOR NO KEY UPDATE;

-- name: lock_at (citus)
SELECT wallet_id, ctid, balance, held, stamp, terms_at, link FROM postage_private.lanes
WHERE ctid = $1 AND wallet_id = $2 AND lane = 0
FOR NO KEY UPDATE;

-- name: take_free
SELECT lane FROM postage_private.lanes WHERE wallet_id = 0 AND lane > 0
ORDER BY lane
LIMIT 1
FOR NO KEY UPDATE SKIP LOCKED;

-- name: read
SELECT wallet_id, ctid, balance, held, stamp, terms_at, link FROM postage_private.lanes
WHERE wallet_id = ANY ($1) AND lane = $2;

-- name: settled
SELECT balance, held FROM postage_private.lanes WHERE wallet_id = $1 AND lane > 0;

-- name: behind (scan)
SELECT wallet_id FROM postage_private.lanes WHERE lane = 0 AND stamp < $1;

-- name: close_settlement
UPDATE postage_private.lanes SET stamp = $1 WHERE wallet_id = 0 AND lane > 0 AND stamp < $1;
