-- Each function and view has its own grants beside it. This is what holds for all of them.

-- Citus needs readers to reach the private schema on every node. It gives no right to what is in it.
GRANT USAGE ON SCHEMA postage, postage_private
    TO postage_admin, postage_app, postage_relay, postage_sender, postage_reporter, postage_auditor;
REVOKE ALL ON ALL FUNCTIONS IN SCHEMA postage, postage_private FROM PUBLIC;
GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA postage TO postage_admin;
GRANT SELECT ON ALL TABLES IN SCHEMA postage TO postage_admin;

DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace IN ('postage'::regnamespace, 'postage_private'::regnamespace) AND prosecdef
          -- The library sets this path around any statement that runs without it. Most calls of reserve
          -- run no statement, and the clause would be a tenth of their work.
          AND oid <> 'postage.reserve'::regproc
    LOOP
        EXECUTE format('ALTER FUNCTION %s SET search_path = pg_catalog, pg_temp', routine);
    END LOOP;
    -- A view calls functions with its reader's rights. These read no table.
    FOR routine IN
        SELECT oid FROM pg_proc WHERE pronamespace = 'postage_private'::regnamespace AND provolatile = 'i'
    LOOP
        EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO postage_admin, postage_app, postage_relay, postage_sender,
                        postage_reporter, postage_auditor', routine);
    END LOOP;
END $$;
