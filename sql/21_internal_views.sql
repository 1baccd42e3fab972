-- The whole ledger: holds and all other transfers.
CREATE VIEW postage_private.movements AS
SELECT wallet_id, 0::smallint AS lane, reserved_at AS posted_at, reserved_at, amount,
       postage_private.code('step', 'hold') AS step,
       postage_private.code('account', 'wallet_available') AS debit,
       postage_private.code('account', 'wallet_held') AS credit,
       channel
FROM postage_private.messages
WHERE postage_private.has_hold(funding)
UNION ALL
SELECT wallet_id, lane, posted_at, reserved_at, amount, step, debit, credit, channel
FROM postage_private.transfers;

-- The ledger by day: what maintain() has summed up, and the rows since.
CREATE VIEW postage_private.day_sums AS
SELECT wallet_id, day, channel, postage_private.word('step', step) AS step, count,
       postage_private.money(amount) AS amount,
       postage_private.money(amount * postage_private.balance_sign(step, debit, credit)) AS balance_delta,
       postage_private.money(amount * postage_private.held_sign(step, debit, credit)) AS held_delta
FROM (
    SELECT wallet_id, day, channel, step, debit, credit, count, amount FROM postage_private.days
    UNION ALL
    SELECT s.wallet_id, recent.*
    FROM postage_private.summarized s
    JOIN postage_private.lanes l ON (l.wallet_id, l.lane) = (s.wallet_id, s.lane) AND l.stamp > s.stamp
    CROSS JOIN LATERAL (
        SELECT (m.posted_at AT TIME ZONE (SELECT time_zone FROM postage_private.installation))::date,
               coalesce(m.channel, ''), m.step, m.debit, m.credit, count(*), sum(m.amount)
        FROM postage_private.movements m
        WHERE (m.wallet_id, m.lane) = (s.wallet_id, s.lane) AND m.posted_at > s.stamp AND m.posted_at <= l.stamp
        GROUP BY 1, 2, 3, 4, 5
    ) recent
) sums;

-- Each row of a lane as the bytes that went into the lane's running hash.
CREATE VIEW postage_private.lane_entries AS
SELECT wallet_id, 0::smallint AS lane, reserved_at AS stamp,
       'M'::bytea || postage_private.field(reserved_at) || postage_private.field(expires_at)
           || postage_private.field(amount) || postage_private.field(recipient_hash)
           || postage_private.field(units::bigint) || postage_private.field(charge_on)
           || postage_private.field(funding) || postage_private.field(reference)
           || postage_private.field(idempotency_key) || postage_private.field(channel) AS entry
FROM postage_private.messages
UNION ALL
SELECT wallet_id, lane, posted_at,
       'T'::bytea || postage_private.field(posted_at) || postage_private.field(reserved_at)
           || postage_private.field(amount) || postage_private.field(fingerprint_head)
           || postage_private.field(step) || postage_private.field(debit) || postage_private.field(credit)
           || postage_private.field(cause) || postage_private.field(channel)
           || postage_private.field(idempotency_key) || postage_private.field(reason)
           || postage_private.field(posted_by)
FROM postage_private.transfers
UNION ALL
SELECT wallet_id, lane, recorded_at,
       'E'::bytea || postage_private.field(recorded_at) || postage_private.field(reserved_at)
           || postage_private.field(received_at) || postage_private.field(occurred_at)
           || postage_private.field(position::bigint) || postage_private.field(source_id)
           || postage_private.field(kind) || postage_private.field(verdict) || postage_private.field(status)
           || postage_private.field(fingerprint_head) || fingerprint_tail || payload_sha256
           || postage_private.field(provider_type)
FROM postage_private.events;
