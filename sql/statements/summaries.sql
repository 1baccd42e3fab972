-- name: open
INSERT INTO postage_private.summarized (wallet_id, lane, stamp) SELECT unnest($1), $2, $3;

-- name: count (scan)
SELECT count(*) FROM postage_private.summarized;

-- name: behind (scan)
SELECT s.wallet_id, min(s.stamp)
FROM postage_private.summarized s
JOIN postage_private.lanes l ON l.wallet_id = s.wallet_id AND l.lane = s.lane
WHERE l.stamp > s.stamp
GROUP BY s.wallet_id
ORDER BY 2
LIMIT $1;

-- name: advance (scan)
-- Fixes the span of each lane that the next three statements read.
UPDATE postage_private.summarized s SET previous = s.stamp, stamp = l.stamp, link = l.link
FROM postage_private.lanes l
WHERE l.wallet_id = s.wallet_id AND l.lane = s.lane AND s.wallet_id = ANY ($1) AND l.wallet_id = ANY ($1);

-- name: add_days
INSERT INTO postage_private.days AS d (wallet_id, day, channel, step, debit, credit, count, amount)
SELECT s.wallet_id, day, channel, step, debit, credit, sum(count), sum(amount)
FROM postage_private.summarized s, LATERAL (
    SELECT (m.posted_at AT TIME ZONE $2)::date AS day, coalesce(m.channel, '') AS channel, m.step, m.debit, m.credit,
           count(*), sum(m.amount) AS amount
    FROM postage_private.movements m
    WHERE m.wallet_id = s.wallet_id AND m.lane = s.lane AND m.posted_at > s.previous AND m.posted_at <= s.stamp
    GROUP BY 1, 2, 3, 4, 5
) sums
WHERE s.wallet_id = ANY ($1) AND s.stamp > s.previous
GROUP BY s.wallet_id, day, channel, step, debit, credit
ON CONFLICT (wallet_id, day, channel, step, debit)
    DO UPDATE SET count = d.count + excluded.count, amount = d.amount + excluded.amount;

-- name: add_deadlines
INSERT INTO postage_private.deadlines (wallet_id, first_at, last_at, due_at, messages)
SELECT s.wallet_id, runs.*
FROM postage_private.summarized s, LATERAL (
    SELECT min(reserved_at), max(reserved_at), min(expires_at), count(*)
    FROM (
        SELECT m.reserved_at, m.expires_at, row_number() OVER (ORDER BY m.reserved_at) / 1000 AS run
        FROM postage_private.messages m
        WHERE m.wallet_id = s.wallet_id AND m.reserved_at > s.previous AND m.reserved_at <= s.stamp
          AND m.charge_state = postage_private.code('charge_state', 'held')
    ) held
    GROUP BY run
) runs
WHERE s.wallet_id = ANY ($1) AND s.lane = 0 AND s.stamp > s.previous;

-- name: add_checkpoints
INSERT INTO postage_private.checkpoints (wallet_id, lane, stamp, link, taken_at)
SELECT wallet_id, lane, stamp, link, $2 FROM postage_private.summarized
WHERE wallet_id = ANY ($1) AND stamp > previous
ON CONFLICT DO NOTHING;

-- name: forget_days (scan)
DELETE FROM postage_private.days;

-- name: forget_deadlines (scan)
DELETE FROM postage_private.deadlines;

-- name: rewind (scan)
UPDATE postage_private.summarized SET stamp = '-infinity';
