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

-- Dropping the extension drops its rows. This runs before the commands that can do so, by name or
-- by cascade, and the library refuses once one of them reaches the extension.
CREATE FUNCTION postage_private.watch_drops() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'postage_watch_drops';

CREATE FUNCTION postage_private.guard_drop() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM set_config('pg_postage.refuse_drop', 'off', true);
    IF lower(current_setting('pg_postage.allow_drop', true)) IN ('on', 'true', 'yes', '1')
       -- Every dump starts with these two. Stopping the drop of a restore with --clean would not stop
       -- the rest of it, which would set back the sequences under the rows that stayed.
       OR current_setting('check_function_bodies') = 'off' AND current_setting('row_security') = 'off'
       -- Its coordinator has decided.
       OR postage_private.is_citus_worker()
    THEN
        RETURN;
    END IF;
    IF EXISTS (SELECT FROM postage_private.installation) THEN
        PERFORM set_config('pg_postage.refuse_drop', 'on', true), postage_private.watch_drops();
    END IF;
END $$;

CREATE EVENT TRIGGER pg_postage_guard_drop ON ddl_command_start WHEN TAG IN ('DROP EXTENSION', 'DROP OWNED')
    EXECUTE FUNCTION postage_private.guard_drop();
ALTER EVENT TRIGGER pg_postage_guard_drop ENABLE ALWAYS;
