-- name: insert
INSERT INTO postage_private.transfers (lane, wallet_id, posted_at, amount, reserved_at, fingerprint_head, step, debit,
                                       credit, cause, channel, idempotency_key, reason, posted_by)
SELECT $1, unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8),
       unnest($9), unnest($10), unnest($11), unnest($12), unnest($13), unnest($14);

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
