-- Each view named audit_* holds the rows that break some invariants, and audit() reads them all.

CREATE VIEW postage_private.audit_totals AS
SELECT 'wallet_totals' AS invariant, 'wallet ' || coalesce(w.name, t.wallet_id::text) AS subject,
       format('lane %s is kept %s time(s), and differs from the ledger by %s in balance and %s in holds',
              t.lane, t.copies, t.balance, t.held) AS detail
FROM (
    SELECT wallet_id, lane, sum(copies) AS copies, sum(balance) AS balance, sum(held) AS held
    FROM (
        SELECT wallet_id, lane, 1 AS copies, balance, held FROM postage_private.lanes
        UNION ALL
        SELECT id, 0::smallint, 0, 0, 0 FROM postage_private.wallets
        UNION ALL
        SELECT wallet_id, lane, 0,
               -postage_private.money(sum(amount) * postage_private.balance_sign(step, debit, credit)),
               -postage_private.money(sum(amount) * postage_private.held_sign(step, debit, credit))
        FROM postage_private.movements
        GROUP BY wallet_id, lane, step, debit, credit
    ) sides
    GROUP BY wallet_id, lane
) t
LEFT JOIN postage_private.wallets w ON w.id = t.wallet_id
WHERE t.copies <> 1 OR t.balance <> 0 OR t.held <> 0
   OR t.wallet_id <> 0 AND t.wallet_id IS DISTINCT FROM postage_private.wallet_id(w.name);

CREATE VIEW postage_private.audit_messages AS
SELECT broken.invariant, 'message ' || m.reference AS subject, broken.detail
FROM postage_private.messages m
LEFT JOIN (
    SELECT wallet_id, reserved_at, bit_or(postage_private.fact_bit(kind, verdict)) AS seen
    FROM postage_private.events
    GROUP BY 1, 2
) e USING (wallet_id, reserved_at)
LEFT JOIN (
    SELECT wallet_id, reserved_at, min(amount) AS least, max(amount) AS most, max(step) AS last_step,
           sum(postage_private.balance_sign(step, debit, credit)) AS balance,
           sum(postage_private.held_sign(step, debit, credit)) AS held
    FROM postage_private.transfers
    WHERE reserved_at IS NOT NULL
    GROUP BY 1, 2
) t USING (wallet_id, reserved_at)
CROSS JOIN LATERAL (
    SELECT postage_private.word('charge_state', m.charge_state) AS state,
           (postage_private.word('funding', m.funding) = 'imported_charge')::integer AS precharged
) c
CROSS JOIN LATERAL (VALUES
    ('message_state', 'its status or charge state does not follow from its events',
     postage_private.follows_rules(m.seen, m.charge_on, m.charge_state, coalesce(e.seen, 0))),
    ('message_ledger', 'its transfers do not add up to its amount and charge state',
     coalesce(t.least = m.amount AND t.most = m.amount, true)
         AND postage_private.has_hold(m.funding)::integer + coalesce(t.held, 0) = (c.state = 'held')::integer
         AND c.precharged - coalesce(t.balance, 0) = (c.state = 'captured')::integer
         AND coalesce(t.last_step = postage_private.code('step', 'refund'), false) = (c.state = 'refunded')),
    ('message_recipient', 'its address is not the one that it was reserved for',
     m.recipient IS NULL OR postage_private.is_recipient(m.recipient, m.reference, m.recipient_hash))
) broken (invariant, detail, holds)
WHERE broken.holds IS NOT TRUE;

CREATE VIEW postage_private.audit_provider_ids AS
SELECT 'provider_id' AS invariant, coalesce('message ' || max(reference), 'alias ' || alias) AS subject,
       'the provider id on the message and the one that finds it differ' AS detail
FROM (
    SELECT postage_private.provider_alias(source_id, provider_message_id) AS alias, wallet_id, reserved_at, reference
    FROM postage_private.messages
    WHERE provider_message_id IS NOT NULL
    UNION ALL
    SELECT alias, wallet_id, reserved_at, NULL FROM postage_private.provider_ids
) sides
GROUP BY alias, wallet_id, reserved_at
HAVING count(*) <> 2;

CREATE VIEW postage_private.audit_days AS
SELECT 'daily_sums' AS invariant, 'wallet ' || w.name AS subject,
       format('the sums for %s differ from the ledger', to_char(d.day, 'YYYY-MM-DD')) AS detail
FROM (
    SELECT DISTINCT wallet_id, day
    FROM (
        SELECT wallet_id, day, channel, step, debit, credit, count, amount FROM postage_private.days
        UNION ALL
        SELECT m.wallet_id, (m.posted_at AT TIME ZONE i.time_zone)::date, coalesce(m.channel, ''), m.step, m.debit,
               m.credit, -1, -m.amount
        FROM postage_private.movements m
        JOIN postage_private.summarized s USING (wallet_id, lane)
        CROSS JOIN postage_private.installation i
        WHERE m.posted_at <= s.stamp
    ) sides
    GROUP BY wallet_id, day, channel, step, debit, credit
    HAVING sum(count) <> 0 OR sum(amount) <> 0
) d
JOIN postage_private.wallets w ON w.id = d.wallet_id;

-- Rebuilds each lane's running hash from one checkpoint to the next, and on to the lane itself.
CREATE VIEW postage_private.audit_lanes AS
SELECT 'lane_hash' AS invariant, coalesce('wallet ' || w.name, 'unbilled messages') AS subject,
       format('a row written by %s after %s and up to %s was changed, added or removed',
              CASE spans.lane WHEN 0 THEN 'an application' ELSE 'a worker' END,
              coalesce(to_json(spans.since) #>> '{}', 'the start'),
              coalesce(to_json(spans.until) #>> '{}', 'the end')) AS detail
FROM (
    SELECT wallet_id, lane, lag(until) OVER earlier AS since, until, expected, lag(expected) OVER earlier AS start, rebuilt
    FROM (
        SELECT wallet_id, lane, span, max(stamp) FILTER (WHERE link IS NOT NULL) AS until,
               (array_agg(link) FILTER (WHERE link IS NOT NULL))[1] AS expected,
               postage_private.chain(start, entry ORDER BY stamp) FILTER (WHERE entry IS NOT NULL) AS rebuilt
        FROM (
            SELECT *, first_value(link) OVER (PARTITION BY wallet_id, lane, passed ORDER BY stamp, rank) AS start,
                   passed - (link IS NOT NULL)::integer AS span
            FROM (
                SELECT *, count(link) OVER (PARTITION BY wallet_id, lane ORDER BY stamp, rank) AS passed
                FROM (
                    SELECT wallet_id, lane, stamp, 0 AS rank, entry, NULL::bytea AS link FROM postage_private.lane_entries
                    UNION ALL
                    SELECT wallet_id, lane, stamp, 1, NULL, link FROM postage_private.checkpoints
                    UNION ALL
                    SELECT wallet_id, lane, stamp, 2, NULL, link FROM postage_private.lanes
                ) all_rows
            ) counted
        ) started
        GROUP BY wallet_id, lane, span
    ) rebuilt
    WINDOW earlier AS (PARTITION BY wallet_id, lane ORDER BY span)
) spans
LEFT JOIN postage_private.wallets w ON w.id = spans.wallet_id
WHERE spans.expected IS DISTINCT FROM coalesce(spans.rebuilt, spans.start, decode(repeat('00', 32), 'hex'));

CREATE VIEW postage_private.audit_requests AS
SELECT 'request_hash' AS invariant, 'request ' || encode(payload_sha256, 'hex') AS subject,
       'its body, query, headers or URL are not the ones that arrived' AS detail
FROM postage_private.requests
WHERE body IS NOT NULL
  AND (payload_sha256 = sha256(CASE body WHEN '' THEN convert_to(query, 'UTF8') ELSE body END)
       AND envelope_hash = postage_private.envelope_hash(query, headers, coalesce(url, ''))) IS NOT TRUE;

CREATE VIEW postage_private.audit_event_requests AS
SELECT 'event_request' AS invariant, 'request ' || encode(payload_sha256, 'hex') AS subject,
       'events or the backlog name this request, but it is not stored' AS detail
FROM (
    SELECT payload_sha256 FROM postage_private.events
    UNION SELECT payload_sha256 FROM postage_private.unmatched_events
    UNION SELECT payload_sha256 FROM postage_private.backlog
    EXCEPT SELECT payload_sha256 FROM postage_private.requests
) missing;

CREATE FUNCTION postage.audit() RETURNS TABLE (invariant text, subject text, detail text)
    LANGUAGE plpgsql SECURITY DEFINER SET jit = off SET work_mem = '64MB' AS $$
DECLARE
    checks text;
    suspects jsonb;
BEGIN
    FOR checks IN
        SELECT format('SELECT invariant::text, subject::text, detail::text FROM %s', part)
        FROM postage_private.views_named('audit_') part
    LOOP
        IF NOT (SELECT distributed FROM postage.installation) THEN
            RETURN QUERY EXECUTE checks;
            CONTINUE;
        END IF;
        -- Nodes share no snapshot, so a commit can show on one and not yet on another. What is
        -- really broken is still broken once those commits have finished.
        EXECUTE format('SELECT jsonb_agg(found) FROM (%s OFFSET 0) found', checks) INTO suspects;
        CONTINUE WHEN suspects IS NULL;
        PERFORM postage_private.catch_up();
        RETURN QUERY EXECUTE format(
            'SELECT * FROM (%s OFFSET 0) found
             WHERE (invariant, subject) IN (SELECT * FROM jsonb_to_recordset($1) first (invariant text, subject text))',
            checks) USING suspects;
    END LOOP;
END $$;
COMMENT ON FUNCTION postage.audit IS
    'Recomputes totals, states and hashes from the stored rows. One row per broken invariant; none when all is sound.';
GRANT EXECUTE ON FUNCTION postage.audit TO postage_auditor;
