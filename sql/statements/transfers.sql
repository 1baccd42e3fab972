-- name: with_key
-- The range and the order leave the planner only the right index, however small the table was.
SELECT step, debit, amount, reason FROM postage_private.transfers
WHERE wallet_id = $1 AND idempotency_key BETWEEN $2 AND $2
ORDER BY idempotency_key;

-- name: reason (scan)
SELECT reason FROM postage_private.transfers WHERE wallet_id = $1 AND reserved_at = $2 AND step = $3;

-- name: opening
SELECT debit, credit, amount
FROM (SELECT * FROM postage_private.transfers WHERE wallet_id = $1 AND lane = 0 ORDER BY posted_at LIMIT 1) first
WHERE step = postage_private.code('step', 'opening');
