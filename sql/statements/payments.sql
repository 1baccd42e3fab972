-- name: add
INSERT INTO postage_private.payments (recorded_at, settled_at, amount, payment, currency, wallet, origin, initiated_by,
                                      recorded_by, reference)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
ON CONFLICT DO NOTHING;

-- name: import
INSERT INTO postage_private.payments (recorded_at, recorded_by, payment, amount, currency, settled_at, origin, ending)
SELECT $1, $2, unnest($3), unnest($4), unnest($5), unnest($6), 'import', 'sent_elsewhere'
ON CONFLICT DO NOTHING;

-- name: first_different
SELECT given.payment
FROM (SELECT unnest($1), unnest($2), unnest($3)) given (payment, amount, currency)
JOIN postage_private.payments p ON p.payment = given.payment
WHERE (p.amount, p.currency) <> (given.amount, given.currency)
LIMIT 1;

-- name: first_terms
SELECT p.amount, p.currency, p.settled_at, p.wallet, s.reference, s.recipient_hash, s.request_sha256
FROM postage_private.payments p
LEFT JOIN postage_private.sends s ON (s.payment, s.number) = (p.payment, 1) AND p.origin <> 'import'
WHERE p.payment = $1;

-- name: latest
SELECT reference FROM postage_private.payments WHERE payment = $1;

-- name: lock
SELECT reference, ending, wallet FROM postage_private.payments WHERE payment = $1 FOR NO KEY UPDATE;

-- name: state
SELECT state, reference FROM postage.receipts WHERE payment = $1;

-- name: reopen
UPDATE postage_private.payments SET reference = $2, ending = NULL WHERE payment = $1;

-- name: end
UPDATE postage_private.payments p SET ending = u.ending
FROM (SELECT unnest($1), unnest($2), unnest($3)) u (payment, reference, ending)
WHERE p.payment = u.payment AND p.reference = u.reference;

-- name: add_unreadable
INSERT INTO postage_private.unreadable_payments (recorded_at, payment, problem, recorded_by)
SELECT $1, $2, $3, $4
WHERE NOT EXISTS (SELECT FROM postage_private.payments WHERE payment = $2)
ON CONFLICT DO NOTHING;

-- name: remove_unreadable
DELETE FROM postage_private.unreadable_payments
WHERE payment = ANY ($1);

-- name: add_steps
INSERT INTO postage_private.receipt_steps (taken_at, taken_by, payment, reference, step, reason)
SELECT $1, $2, unnest($3), unnest($4), unnest($5), unnest($6);

-- name: last_step
SELECT step FROM postage_private.receipt_steps
WHERE payment = $1 AND step <> 'repeated'
ORDER BY taken_at + interval '0' DESC
LIMIT 1;
