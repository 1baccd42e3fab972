CREATE VIEW postage.ledger AS
SELECT w.name AS wallet, t.reference, postage_private.word('step', t.step) AS step,
       postage_private.money(t.amount) AS amount, w.currency, t.channel, t.posted_at,
       postage_private.money(t.amount * postage_private.balance_sign(t.step, t.debit, t.credit)) AS balance_delta,
       postage_private.money(t.amount * postage_private.held_sign(t.step, t.debit, t.credit)) AS held_delta,
       postage_private.word('account', t.debit) AS debit_account,
       postage_private.word('account', t.credit) AS credit_account,
       postage_private.word('cause', t.cause) AS cause,
       encode(t.fingerprint, 'hex') AS fingerprint, t.idempotency_key, t.reason, t.posted_by,
       encode(int8send(t.wallet_id) || timestamptz_send(t.posted_at), 'hex') || t.lane AS transfer
FROM (
    SELECT wallet_id, 0::smallint AS lane, reserved_at AS posted_at, reference, amount,
           postage_private.code('step', 'hold') AS step,
           postage_private.code('account', 'wallet_available') AS debit,
           postage_private.code('account', 'wallet_held') AS credit,
           channel, postage_private.code('cause', 'call') AS cause, NULL::bytea AS fingerprint, idempotency_key,
           NULL AS reason, NULL AS posted_by
    FROM postage_private.messages
    WHERE postage_private.has_hold(funding)
    UNION ALL
    SELECT t.wallet_id, t.lane, t.posted_at, m.reference, t.amount, t.step, t.debit, t.credit, t.channel, t.cause,
           (SELECT int8send(e.fingerprint_head) || e.fingerprint_tail FROM postage_private.events e
            WHERE (e.wallet_id, e.reserved_at, e.fingerprint_head) = (t.wallet_id, t.reserved_at, t.fingerprint_head)),
           t.idempotency_key, t.reason, t.posted_by
    FROM postage_private.transfers t
    JOIN postage_private.messages m ON (m.wallet_id, m.reserved_at) = (t.wallet_id, t.reserved_at)
    UNION ALL
    SELECT wallet_id, lane, posted_at, NULL, amount, step, debit, credit, channel, cause, NULL, idempotency_key, reason,
           posted_by
    FROM postage_private.transfers
    WHERE reserved_at IS NULL
) t
JOIN postage_private.wallets w ON w.id = t.wallet_id;
COMMENT ON VIEW postage.ledger IS 'One row per transfer between two accounts of a wallet. Rows are never changed or removed.';
GRANT SELECT ON postage.ledger TO postage_app;

CREATE VIEW postage.journal AS
SELECT l.transfer, l.wallet, l.currency, l.posted_at,
       (l.posted_at AT TIME ZONE (SELECT time_zone FROM postage_private.installation))::date AS day,
       line.account, line.debit, line.credit, l.step, l.channel, l.reference
FROM postage.ledger l
CROSS JOIN LATERAL (VALUES (l.debit_account, l.amount, 0.000000), (l.credit_account, 0.000000, l.amount))
    line (account, debit, credit);
COMMENT ON VIEW postage.journal IS 'Two rows per transfer, a debit and a credit, so that it balances per wallet and currency.';

CREATE VIEW postage.daily_usage AS
SELECT d.day, w.name AS wallet, d.channel, w.currency,
       coalesce(sum(d.count) FILTER (WHERE d.step = 'hold'), 0)::bigint AS messages,
       coalesce(sum(d.count) FILTER (WHERE d.step = 'capture'), 0)::bigint AS messages_captured,
       coalesce(sum(d.count) FILTER (WHERE d.step = 'release'), 0)::bigint AS messages_released,
       coalesce(sum(d.count) FILTER (WHERE d.step = 'refund'), 0)::bigint AS messages_refunded,
       coalesce(sum(d.amount) FILTER (WHERE d.step = 'hold'), 0.000000) AS holds,
       coalesce(sum(d.amount) FILTER (WHERE d.step = 'capture'), 0.000000) AS captures,
       coalesce(sum(d.amount) FILTER (WHERE d.step = 'release'), 0.000000) AS releases,
       coalesce(sum(d.amount) FILTER (WHERE d.step = 'refund'), 0.000000) AS refunds,
       -sum(d.balance_delta) AS charged
FROM postage_private.day_sums d
JOIN postage_private.wallets w ON w.id = d.wallet_id
WHERE d.channel <> ''
GROUP BY d.day, w.name, d.channel, w.currency;
COMMENT ON VIEW postage.daily_usage IS 'One row per day, wallet and channel. Each step counts on the day that it was posted.';

CREATE VIEW postage.monthly_statements AS
SELECT wallet, currency, month,
       sum(change) OVER so_far - change AS opening,
       imported, top_ups, captures, refunds, adjustments, chargebacks, payouts,
       sum(change) OVER so_far AS closing,
       sum(held_change) OVER so_far AS held,
       coalesce((month + interval '1 month') AT TIME ZONE time_zone <= closed_until, false) AS is_closed
FROM (
    SELECT wallet, currency, month,
           coalesce(sum(balance_delta) FILTER (WHERE step = 'opening'), 0.000000) AS imported,
           coalesce(sum(balance_delta) FILTER (WHERE step = 'top_up'), 0.000000) AS top_ups,
           coalesce(-sum(balance_delta) FILTER (WHERE step = 'capture'), 0.000000) AS captures,
           coalesce(sum(balance_delta) FILTER (WHERE step = 'refund'), 0.000000) AS refunds,
           coalesce(sum(balance_delta) FILTER (WHERE step = 'adjust'), 0.000000) AS adjustments,
           coalesce(-sum(balance_delta) FILTER (WHERE step = 'chargeback'), 0.000000) AS chargebacks,
           coalesce(-sum(balance_delta) FILTER (WHERE step = 'payout'), 0.000000) AS payouts,
           sum(balance_delta) AS change, sum(held_delta) AS held_change
    FROM (
        SELECT w.name AS wallet, w.currency, date_trunc('month', d.day::timestamp)::date AS month, d.step,
               d.balance_delta, d.held_delta
        FROM postage_private.day_sums d
        JOIN postage_private.wallets w ON w.id = d.wallet_id
        UNION ALL
        -- A month in which nothing moved has its row too.
        SELECT w.name, w.currency,
               generate_series(date_trunc('month', w.created_at AT TIME ZONE i.time_zone),
                               now() AT TIME ZONE i.time_zone, '1 month')::date,
               NULL, 0.000000, 0.000000
        FROM postage_private.wallets w, postage_private.installation i
    ) lines
    GROUP BY wallet, currency, month
) months, postage_private.installation
WINDOW so_far AS (PARTITION BY wallet ORDER BY month);
COMMENT ON VIEW postage.monthly_statements IS
    'One row per wallet and month: closing = opening + imported + top_ups - captures + refunds + adjustments - chargebacks - payouts.';

-- A wallet's sums per step before a time: whole days from the sums, the last one from the ledger.
CREATE FUNCTION postage_private.sums_before(wallet text, until timestamptz)
    RETURNS TABLE (step text, balance_delta numeric, held_delta numeric)
    LANGUAGE plpgsql STABLE SET jit = off AS $$
DECLARE
    id bigint := postage_private.wallet_id(postage_private.require('wallet', wallet));
    zone text := (SELECT time_zone FROM postage_private.installation);
    lanes smallint[] := ARRAY(SELECT s.lane FROM postage_private.summarized s WHERE s.wallet_id = id);
    last_day date := (until AT TIME ZONE zone)::date;
BEGIN
    IF NOT EXISTS (SELECT FROM postage_private.wallets w WHERE w.id = postage_private.wallet_id(wallet)) THEN
        RAISE EXCEPTION 'that wallet does not exist' USING ERRCODE = 'PS004', HINT = 'See postage.wallets.';
    END IF;
    RETURN QUERY
    SELECT d.step, d.balance_delta, d.held_delta
    FROM postage_private.day_sums d
    WHERE d.wallet_id = id AND d.day < last_day;
    RETURN QUERY
    SELECT postage_private.word('step', m.step),
           postage_private.money(sum(m.amount) * postage_private.balance_sign(m.step, m.debit, m.credit)),
           postage_private.money(sum(m.amount) * postage_private.held_sign(m.step, m.debit, m.credit))
    FROM postage_private.movements m
    -- Three hours early, because midnight may be skipped or repeated when clocks change.
    WHERE m.wallet_id = id AND m.lane = ANY (lanes) AND m.posted_at < until
      AND m.posted_at >= (last_day - interval '3 hours') AT TIME ZONE zone
      AND (m.posted_at AT TIME ZONE zone)::date >= last_day
    GROUP BY m.step, m.debit, m.credit;
END $$;

CREATE FUNCTION postage.balance_at(wallet text, at timestamptz, OUT balance numeric, OUT held numeric,
                                   OUT available numeric)
    LANGUAGE sql STABLE SECURITY DEFINER
BEGIN ATOMIC
    SELECT coalesce(sum(balance_delta), 0.000000), coalesce(sum(held_delta), 0.000000),
           coalesce(sum(balance_delta - held_delta), 0.000000)
    FROM postage_private.sums_before(wallet, postage_private.require('at', at));
END;
COMMENT ON FUNCTION postage.balance_at IS 'A wallet''s totals from all that was posted before a time.';

CREATE FUNCTION postage.statement(wallet text, since timestamptz, until timestamptz,
                                  OUT currency text, OUT opening numeric, OUT imported numeric, OUT top_ups numeric,
                                  OUT captures numeric, OUT refunds numeric, OUT adjustments numeric,
                                  OUT chargebacks numeric, OUT payouts numeric, OUT closing numeric, OUT held numeric,
                                  OUT is_closed boolean)
    LANGUAGE plpgsql STABLE SECURITY DEFINER AS $$
BEGIN
    IF postage_private.require('since', since) > postage_private.require('until', until) THEN
        RAISE EXCEPTION 'since is later than until' USING ERRCODE = 'PS003', HINT = 'Swap them.';
    END IF;
    SELECT coalesce(-sum(change) FILTER (WHERE NOT at_end), 0.000000),
           coalesce(sum(change) FILTER (WHERE step = 'opening'), 0.000000),
           coalesce(sum(change) FILTER (WHERE step = 'top_up'), 0.000000),
           coalesce(-sum(change) FILTER (WHERE step = 'capture'), 0.000000),
           coalesce(sum(change) FILTER (WHERE step = 'refund'), 0.000000),
           coalesce(sum(change) FILTER (WHERE step = 'adjust'), 0.000000),
           coalesce(-sum(change) FILTER (WHERE step = 'chargeback'), 0.000000),
           coalesce(-sum(change) FILTER (WHERE step = 'payout'), 0.000000),
           coalesce(sum(change) FILTER (WHERE at_end), 0.000000),
           coalesce(sum(held_delta) FILTER (WHERE at_end), 0.000000)
    INTO opening, imported, top_ups, captures, refunds, adjustments, chargebacks, payouts, closing, held
    FROM (
        SELECT true AS at_end, step, balance_delta AS change, held_delta FROM postage_private.sums_before(wallet, until)
        UNION ALL
        SELECT false, step, -balance_delta, -held_delta FROM postage_private.sums_before(wallet, since)
    ) sums;
    currency := (SELECT w.currency FROM postage_private.wallets w WHERE w.id = postage_private.wallet_id(wallet));
    is_closed := coalesce(until <= (SELECT closed_until FROM postage_private.installation), false);
END $$;
COMMENT ON FUNCTION postage.statement IS
    'A wallet''s figures from `since` up to but not including `until`, as in monthly_statements. The lines are in postage.ledger.';

CREATE FUNCTION postage.close_period(until timestamptz, changed_by text DEFAULT NULL) RETURNS timestamptz
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_close_period';
COMMENT ON FUNCTION postage.close_period IS
    'Waits for transactions that may still post before a past time, after which no figure before it ever changes. Returns how far the books are closed.';

GRANT SELECT ON postage.ledger, postage.journal, postage.daily_usage, postage.monthly_statements
    TO postage_reporter, postage_auditor;
GRANT EXECUTE ON FUNCTION postage.balance_at, postage.statement TO postage_app, postage_reporter, postage_auditor;
