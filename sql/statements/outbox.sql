-- name: due
SELECT reference, payment, wallet_id, state, queued_at, due_at, key_until, attempts, retries, source_id, in_doubt, problem
FROM postage_private.outbox
WHERE state IN ('queued', 'sending') AND due_at BETWEEN $1 AND $2
ORDER BY due_at
LIMIT $3
FOR UPDATE SKIP LOCKED;

-- name: due_again
SELECT reference, payment, wallet_id, state, queued_at, due_at, key_until, attempts, retries, source_id, in_doubt, problem
FROM postage_private.outbox
WHERE state IN ('waiting', 'uncertain', 'releasing') AND due_at <= $1
ORDER BY due_at
LIMIT $2
FOR UPDATE SKIP LOCKED;

-- name: lock
SELECT reference, payment, wallet_id, state, queued_at, due_at, key_until, attempts, retries, source_id, in_doubt, problem
FROM postage_private.outbox
WHERE reference = ANY ($1)
ORDER BY reference
FOR UPDATE;

-- name: lock_after
SELECT reference, payment, wallet_id, state, queued_at, due_at, key_until, attempts, retries, source_id, in_doubt, problem
FROM postage_private.outbox
WHERE reference > $1
ORDER BY reference
LIMIT $2
FOR UPDATE;

-- name: save
UPDATE postage_private.outbox o
SET state = u.state, due_at = u.due_at, key_until = u.key_until, attempts = u.attempts, retries = u.retries,
    source_id = u.source_id, in_doubt = u.in_doubt, problem = u.problem
FROM (SELECT unnest($1), unnest($2), unnest($3), unnest($4), unnest($5), unnest($6), unnest($7), unnest($8), unnest($9))
    u (reference, state, due_at, key_until, attempts, retries, source_id, in_doubt, problem)
WHERE o.reference = u.reference;

-- name: remove
DELETE FROM postage_private.outbox WHERE reference = ANY ($1);

-- name: set_aside
UPDATE postage_private.outbox SET state = 'waiting', due_at = $2, problem = $3
WHERE reference = ANY (ARRAY(
    SELECT reference FROM postage_private.outbox
    WHERE wallet_id = $1 AND state = 'queued' AND attempts = 0 AND wallet_id <> 0
    LIMIT $4
    FOR UPDATE SKIP LOCKED));
