-- pg_dump silently leaves out the rows of an extension's table unless it is registered.
-- Without live a restored copy is paused, and distribute() rebuilds message_references.
DO $$
DECLARE
    stored regclass;
BEGIN
    FOR stored IN
        SELECT oid FROM pg_class
        WHERE relnamespace = 'postage_private'::regnamespace AND relkind IN ('r', 'S')
          AND relname NOT IN ('live', 'message_references')
        ORDER BY oid
    LOOP
        PERFORM pg_extension_config_dump(stored, '');
    END LOOP;
END $$;
