-- The trigger function runs with the rights of whoever writes the row, because it reads a view that
-- its argument names. Only record_settled_row has the extension's rights, and it takes plain values.

CREATE FUNCTION postage.record_settled_row(payment text, amount text, units text, currency text, recipient text,
                                           settled_at timestamptz, initiated_by text, wallet text, template text,
                                           data jsonb, problem text)
    RETURNS void
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_record_settled_row';
COMMENT ON FUNCTION postage.record_settled_row IS
    'Like record_payment, for triggers: what would be an error, or a given problem, makes the receipt wait instead.';

CREATE FUNCTION postage.receipt_trigger() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    setup jsonb := TG_ARGV[0];
    status text := setup ->> 'status';
    settled jsonb := nullif(setup -> 'settled', 'null');
    fields jsonb;
    old_status text;
    details jsonb[];
    settled_at timestamptz;
    missing text;
    problem text;
BEGIN
    IF TG_WHEN <> 'AFTER' OR TG_LEVEL <> 'ROW' OR TG_OP NOT IN ('INSERT', 'UPDATE') OR status IS NULL THEN
        RAISE EXCEPTION 'postage.receipt_trigger is not set up for this use'
            USING ERRCODE = 'PS003', HINT = 'Let postage.watch_payments create the triggers.';
    END IF;
    -- Only the named columns: any other may hold json that jsonb refuses, such as a gateway's raw answer.
    EXECUTE (
        SELECT format('SELECT to_jsonb(named.*), %s FROM (SELECT %s) named',
                      CASE WHEN bool_or(attname = status) THEN format('to_jsonb(($2).%I) #>> %L', status, '{}') ELSE 'NULL' END,
                      string_agg(format('($1).%I', attname), ', '))
        FROM pg_attribute
        WHERE attrelid = TG_RELID AND attnum > 0 AND attname IN (
            SELECT setup ->> role
            FROM unnest('{status,payment,amount,currency,recipient,settled_at,wallet,initiated_by}'::text[]) role))
        INTO fields, old_status USING NEW, OLD;
    IF fields ? status AND (
        NOT coalesce(settled ? rtrim(fields ->> status), fields ->> status IS NOT NULL)
        OR coalesce(settled ? rtrim(old_status), old_status IS NOT NULL))
    THEN
        RETURN NULL;
    END IF;
    -- This block writes nothing, so it costs no transaction id.
    BEGIN
        IF setup ? 'details' THEN
            problem := 'the details could not be read';
            EXECUTE format('SELECT ARRAY(SELECT to_jsonb(d.*) FROM %s d WHERE d.%2$I = ($1).%2$I LIMIT 2)',
                           (setup ->> 'details')::regclass, setup ->> 'payment')
                INTO details USING NEW;
            fields := fields || coalesce(details[1], '{}');
        END IF;
        problem := 'settled_at is not a time';
        settled_at := fields ->> (setup ->> 'settled_at');
        IF settled_at < (setup ->> 'since')::timestamptz THEN
            RETURN NULL;
        END IF;
        -- Without a row of details there is no address, and the receipt waits for one.
        missing := (SELECT min(setup ->> role) FROM unnest('{status,payment,amount,currency,settled_at,wallet}'::text[]) role
                    WHERE NOT fields ? (setup ->> role));
        problem := CASE
            WHEN cardinality(details) > 1 THEN 'the details have more than one row for it'
            WHEN missing IS NOT NULL THEN format('the column %I was not found', missing)
        END;
    EXCEPTION WHEN OTHERS THEN
        -- The error's own text may quote the row.
        problem := format('%s (SQLSTATE %s)', problem, SQLSTATE);
    END;
    PERFORM postage.record_settled_row(
        coalesce(setup ->> 'prefix', '') || (fields ->> (setup ->> 'payment')),
        fields ->> (setup ->> 'amount'),
        setup ->> 'units',
        coalesce(setup ->> 'fixed_currency', fields ->> (setup ->> 'currency')),
        fields ->> (setup ->> 'recipient'),
        settled_at,
        coalesce(fields ->> (setup ->> 'initiated_by'), format('trigger on %I.%I', TG_TABLE_SCHEMA, TG_TABLE_NAME)),
        fields ->> (setup ->> 'wallet'),
        setup ->> 'template',
        details[1],
        problem);
    RETURN NULL;
END $$;
COMMENT ON FUNCTION postage.receipt_trigger IS
    'Records a payment when its row becomes settled. watch_payments writes its argument. Whoever settles payments needs the role postage_app.';

CREATE FUNCTION postage.watch_payments(payments regclass, units text DEFAULT NULL, payment text DEFAULT 'id',
                                       amount text DEFAULT 'amount', currency text DEFAULT 'currency',
                                       recipient text DEFAULT 'email', status text DEFAULT 'status',
                                       settled text[] DEFAULT '{settled}', settled_at text DEFAULT NULL,
                                       since timestamptz DEFAULT NULL, details regclass DEFAULT NULL,
                                       fixed_currency text DEFAULT NULL, initiated_by text DEFAULT NULL,
                                       wallet text DEFAULT NULL, template text DEFAULT NULL, prefix text DEFAULT '')
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    wanted record;
    column_type regtype;
    is_settled text := CASE WHEN settled IS NULL THEN format('%%s.%I IS NOT NULL', replace(status, '%', '%%'))
                            ELSE format('%%s.%I::text = ANY (%L)', replace(status, '%', '%%'), replace(settled::text, '%', '%%')) END;
    setup jsonb;
BEGIN
    IF payments IS NULL OR units IS NULL OR units NOT IN ('major', 'minor') THEN
        RAISE EXCEPTION 'watch_payments needs a table, and units of major or minor'
            USING ERRCODE = 'PS003', HINT = 'Pass units => ''major'' if 19.99 is stored as 19.99, or ''minor'' if as 1999.';
    END IF;
    IF since IS NOT NULL AND settled_at IS NULL THEN
        RAISE EXCEPTION 'since needs settled_at' USING ERRCODE = 'PS003', HINT = 'Name the column that it is compared with.';
    END IF;
    currency := CASE WHEN fixed_currency IS NULL THEN currency END;
    FOR wanted IN
        SELECT * FROM (VALUES
            ('payment', payment, true, ARRAY[payments]), ('payment', payment, true, ARRAY[coalesce(details, payments)]),
            ('status', status, true, ARRAY[payments]), ('amount', amount, true, ARRAY[details, payments]),
            ('currency', currency, fixed_currency IS NULL, ARRAY[details, payments]),
            ('recipient', recipient, true, ARRAY[details, payments]), ('wallet', wallet, false, ARRAY[details, payments]),
            ('settled_at', settled_at, false, ARRAY[details, payments]),
            ('initiated_by', initiated_by, false, ARRAY[details, payments])
        ) roles (role, name, is_required, places)
        WHERE is_required OR name IS NOT NULL
    LOOP
        SELECT atttypid INTO column_type FROM pg_attribute
        WHERE attrelid = ANY (wanted.places) AND attname = wanted.name AND attnum > 0
        ORDER BY attrelid = payments;
        IF NOT FOUND THEN
            RAISE EXCEPTION 'there is no column % in %', quote_nullable(wanted.name), array_to_string(wanted.places, ' or ')
                USING ERRCODE = 'PS003', HINT = format('Pass %s => the name of its column.', wanted.role);
        ELSIF wanted.role = 'amount' AND column_type = 'money'::regtype THEN
            RAISE EXCEPTION 'the type money reads differently in each locale'
                USING ERRCODE = 'PS003', HINT = 'Cast the amount to numeric in a view, and pass that as details.';
        END IF;
    END LOOP;
    setup := jsonb_strip_nulls(jsonb_build_object(
        'units', units, 'payment', payment, 'amount', amount, 'currency', currency, 'recipient', recipient,
        'status', status, 'settled', settled, 'settled_at', settled_at, 'details', details::text,
        'since', CASE WHEN settled_at IS NOT NULL THEN coalesce(since, date_trunc('day', now())) END,
        'fixed_currency', fixed_currency, 'initiated_by', initiated_by, 'wallet', wallet, 'template', template,
        'prefix', nullif(prefix, '')));
    -- The conditions only spare all other writes the function's cost.
    EXECUTE format('CREATE OR REPLACE TRIGGER postage_receipt_on_insert AFTER INSERT ON %s FOR EACH ROW
                    WHEN (%s) EXECUTE FUNCTION postage.receipt_trigger(%L)', payments, format(is_settled, 'NEW'), setup);
    EXECUTE format('CREATE OR REPLACE TRIGGER postage_receipt_on_update AFTER UPDATE ON %s FOR EACH ROW
                    WHEN ((%s) AND (%s) IS NOT TRUE) EXECUTE FUNCTION postage.receipt_trigger(%L)',
                   payments, format(is_settled, 'NEW'), format(is_settled, 'OLD'), setup);
END $$;
COMMENT ON FUNCTION postage.watch_payments IS
    'Puts triggers on your payments table that record a payment when its row becomes settled. Rows that are settled already are left alone.';

GRANT EXECUTE ON FUNCTION postage.record_settled_row, postage.receipt_trigger, postage.watch_payments TO postage_app;
