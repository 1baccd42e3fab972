-- name: due
SELECT wallet_id, first_at, last_at, messages FROM postage_private.deadlines WHERE due_at < $1 ORDER BY due_at LIMIT $2;

-- name: overdue
SELECT m.*
FROM (SELECT unnest($1), unnest($2), unnest($3)) run (wallet_id, first_at, last_at), LATERAL (
    SELECT wallet_id, reserved_at FROM postage_private.messages
    WHERE wallet_id = run.wallet_id AND reserved_at BETWEEN run.first_at AND run.last_at
      AND charge_state = postage_private.code('charge_state', 'held') AND expires_at < $4
    ORDER BY reserved_at
) m;

-- name: remove (scan)
DELETE FROM postage_private.deadlines d
USING (SELECT unnest($1), unnest($2)) run (wallet_id, first_at)
WHERE d.wallet_id = run.wallet_id AND d.first_at = run.first_at;

-- name: renew
INSERT INTO postage_private.deadlines (wallet_id, first_at, last_at, due_at, messages)
SELECT held.*
FROM (SELECT unnest($1), unnest($2), unnest($3)) run (wallet_id, first_at, last_at), LATERAL (
    SELECT wallet_id, min(reserved_at), max(reserved_at), min(expires_at), count(*) FROM postage_private.messages
    WHERE wallet_id = run.wallet_id AND reserved_at BETWEEN run.first_at AND run.last_at
      AND charge_state = postage_private.code('charge_state', 'held')
    GROUP BY wallet_id
) held;
