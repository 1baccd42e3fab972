CREATE FUNCTION postage_private.guard_table() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'guard_table_wrapper';

CREATE FUNCTION postage_private.guard_message() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'guard_message_wrapper';

-- Only the extension's own statements write to its tables. The argument lists what not even they
-- may do to a table.
DO $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT relname FROM pg_class WHERE relnamespace = 'postage_private'::regnamespace AND relkind = 'r' LOOP
        EXECUTE format(
            'CREATE TRIGGER guard BEFORE INSERT OR UPDATE OR DELETE ON postage_private.%I
             FOR EACH STATEMENT EXECUTE FUNCTION postage_private.guard_table(%L)',
            name,
            CASE
                WHEN name IN ('reconciliations', 'findings', 'closed_findings',
                              'transfers', 'events', 'repeats', 'provider_ids', 'message_references',
                              'checkpoints', 'changes', 'sources',
                              'seals', 'deletions', 'attempts', 'receipt_steps', 'templates') THEN 'UPDATE DELETE'
                WHEN name IN ('messages', 'requests', 'wallets', 'lanes', 'payments', 'sends',
                              'attempt_outcomes') THEN 'DELETE'
                ELSE ''
            END);
        -- Apart, because Citus keeps a trigger off the shards if it covers TRUNCATE.
        EXECUTE format(
            'CREATE TRIGGER guard_truncate BEFORE TRUNCATE ON postage_private.%I
             FOR EACH STATEMENT EXECUTE FUNCTION postage_private.guard_table(''TRUNCATE'')', name);
    END LOOP;
END $$;

-- Whoever changes a message, the extension included, changes it by the rules.
CREATE TRIGGER guard_rules AFTER UPDATE ON postage_private.messages
    FOR EACH ROW EXECUTE FUNCTION postage_private.guard_message();
