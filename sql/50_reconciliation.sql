CREATE TYPE postage.reconciliation AS (
    run bigint, lines bigint, matched bigint, since timestamptz, until timestamptz, open_findings bigint, outcome text
);
COMMENT ON TYPE postage.reconciliation IS
    'A run after a call. The outcome is reconciled; repeated when the same input came before and nothing has changed; or updated when the ledger has moved since.';

CREATE FUNCTION postage.add_log_lines(source text, upload text, lines bigint[], statuses text[],
                                      refs text[] DEFAULT NULL, provider_message_ids text[] DEFAULT NULL,
                                      recipients text[] DEFAULT NULL, times timestamptz[] DEFAULT NULL,
                                      units integer[] DEFAULT NULL, costs numeric[] DEFAULT NULL)
    RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_add_log_lines';
COMMENT ON FUNCTION postage.add_log_lines IS
    'Adds numbered lines of a provider''s log, in its own status words, to an upload that the caller names. Returns how many found their message.';

CREATE FUNCTION postage.reconcile_log(source text, upload text, since timestamptz DEFAULT NULL,
                                      until timestamptz DEFAULT NULL, name text DEFAULT NULL, sha256 text DEFAULT NULL)
    RETURNS postage.reconciliation
    LANGUAGE c SECURITY DEFINER SET work_mem = '8MB' AS 'MODULE_PATHNAME', 'postage_reconcile_log';
COMMENT ON FUNCTION postage.reconcile_log IS
    'Compares an uploaded log with the ledger, and with the messages sent from `since` up to `until`, and stores the findings. Moves no money.';

CREATE FUNCTION postage.settle_from_log(ids bigint[], reason text, changed_by text DEFAULT NULL) RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_settle_from_log';
COMMENT ON FUNCTION postage.settle_from_log IS
    'Stores the log''s lines as events for those of the findings that a lost webhook explains, and returns how many that is. The worker then settles them by the usual rules.';

CREATE FUNCTION postage.dismiss_findings(ids bigint[], reason text, changed_by text DEFAULT NULL) RETURNS bigint
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_dismiss_findings';
COMMENT ON FUNCTION postage.dismiss_findings IS
    'Closes findings for good, moving no money, and returns how many were open. To filter, pass ARRAY(SELECT id FROM postage.findings WHERE ...).';

CREATE FUNCTION postage.record_payment_findings(name text, since timestamptz, until timestamptz, lines bigint,
                                                matched bigint, payments text[], sorts text[], details text[])
    RETURNS postage.reconciliation
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_record_payment_findings';
COMMENT ON FUNCTION postage.record_payment_findings IS
    'The half of reconcile_payments that writes: stores its run and its findings, and clears the open ones that are not among them.';

-- Not SECURITY DEFINER: a view or a row policy is the user's code, and runs with the caller's rights.
CREATE FUNCTION postage.reconcile_payments(payments regclass, since timestamptz DEFAULT NULL,
                                           until timestamptz DEFAULT NULL, payment_column text DEFAULT 'payment',
                                           amount_column text DEFAULT 'amount', currency_column text DEFAULT 'currency',
                                           settled_at_column text DEFAULT 'settled_at')
    RETURNS postage.reconciliation
    LANGUAGE plpgsql AS $$
DECLARE
    absent text;
    still_open text[];
    compared record;
BEGIN
    IF payments IS NULL OR payment_column IS NULL THEN
        RAISE EXCEPTION 'payments and payment_column must not be NULL' USING ERRCODE = 'PS003';
    END IF;
    IF since >= until THEN
        RAISE EXCEPTION 'since must be earlier than until' USING ERRCODE = 'PS003';
    END IF;
    IF settled_at_column IS NULL AND coalesce(since, until) IS NOT NULL THEN
        RAISE EXCEPTION 'a period needs settled_at_column' USING ERRCODE = 'PS003';
    END IF;
    IF coalesce(since, until) IS NULL THEN
        settled_at_column := NULL;
    END IF;
    SELECT argument INTO absent
    FROM (VALUES ('payment_column', payment_column), ('amount_column', amount_column),
                 ('currency_column', currency_column), ('settled_at_column', settled_at_column)) given (argument, name)
    WHERE name IS NOT NULL
      AND NOT EXISTS (SELECT FROM pg_catalog.pg_attribute WHERE attrelid = payments AND attname = name AND attnum > 0);
    IF absent IS NOT NULL THEN
        RAISE EXCEPTION '% has no column for %', payments, absent USING ERRCODE = 'PS003',
            HINT = format('Name it with %s => ''...''. An amount or currency that is NULL is not compared.', absent);
    END IF;

    still_open := ARRAY(SELECT subject FROM postage.findings WHERE source IS NULL AND state = 'open');
    -- One statement has one snapshot, so a payment that commits meanwhile is on both sides or neither.
    -- The period only chooses what is reported: two clocks may put one payment on different days.
    EXECUTE format($compare$
        SELECT count(*) FILTER (WHERE is_theirs) AS lines, count(*) FILTER (WHERE is_theirs AND is_ours) AS matched,
               coalesce(array_agg(payment) FILTER (WHERE sort IS NOT NULL), '{}') AS payments,
               coalesce(array_agg(sort) FILTER (WHERE sort IS NOT NULL), '{}') AS sorts,
               coalesce(array_agg(detail) FILTER (WHERE sort IS NOT NULL), '{}') AS details
        FROM (
            SELECT coalesce(p.payment, r.payment, '(NULL)') AS payment, p.is_there AS is_theirs,
                   r.payment IS NOT NULL AS is_ours,
                   CASE WHEN r.payment IS NULL THEN 'payment_without_receipt'
                        WHEN p.is_there IS NULL THEN 'receipt_without_payment'
                        WHEN p.amount <> r.amount OR p.currency <> r.currency THEN 'other_amount' END AS sort,
                   concat_ws('; ', CASE WHEN p.is_there THEN concat_ws(' ', 'paid', trim_scale(p.amount), p.currency) END,
                             'receipt for ' || trim_scale(r.amount) || ' ' || r.currency) AS detail
            FROM (
                SELECT true AS is_there, %I::text COLLATE "C" AS payment, %s::numeric AS amount,
                       upper(btrim(%s::text)) COLLATE "C" AS currency, %s::timestamptz AS settled_at
                FROM %s
            ) p
            FULL JOIN (
                SELECT payment COLLATE "C", amount, currency COLLATE "C", settled_at, origin FROM postage.receipts
                WHERE amount IS NOT NULL  -- a row that the trigger could not read has no intent
            ) r ON r.payment = p.payment
            -- A top-up's payment is in this ledger, and need not be in the user's.
            WHERE (p.is_there OR r.origin <> 'top_up')
              AND (tstzrange($1, $2) @> coalesce(p.settled_at, r.settled_at) IS NOT FALSE
                   OR coalesce(p.payment, r.payment) IN (SELECT unnest($3)))
        ) pairs
        $compare$, payment_column, coalesce(quote_ident(amount_column), 'NULL'),
        coalesce(quote_ident(currency_column), 'NULL'), coalesce(quote_ident(settled_at_column), 'NULL'), payments)
    INTO compared USING since, until, still_open;
    RETURN postage.record_payment_findings(payments::text, since, until, compared.lines, compared.matched,
                                           compared.payments, compared.sorts, compared.details);
END $$;
COMMENT ON FUNCTION postage.reconcile_payments IS
    'Compares a table or view of settled payments, read with the caller''s rights, with the receipt intents, and stores the findings.';
