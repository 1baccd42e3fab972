-- lz4 is several times faster than the default, but not every server is built with it.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('ALTER TABLE %s ALTER %I SET COMPRESSION lz4', c.oid::regclass, a.attname)
        FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
        WHERE c.relnamespace = 'postage_private'::regnamespace AND c.relkind = 'r' AND a.attstorage = 'x'
          AND 'lz4' IN (SELECT unnest(enumvals) FROM pg_settings WHERE name = 'default_toast_compression')
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Without a replica identity, Citus cannot move a table's shards, and a publication of all tables
-- makes its updates and deletes fail.
DO $$
DECLARE
    keyless regclass;
BEGIN
    FOR keyless IN
        SELECT oid FROM pg_class c
        WHERE relnamespace = 'postage_private'::regnamespace AND relkind = 'r'
          AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)
    LOOP
        EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', keyless);
    END LOOP;
END $$;
