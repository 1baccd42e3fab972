-- Sharding by wallet on Citus. None of this runs until postage.distribute() is called.

-- Tables that are not listed stay on the coordinator. No column means a copy on every node.
CREATE VIEW postage_private.placements (position, name, distributed_by) AS VALUES
    (1, 'installation', NULL), (2, 'sources', NULL), (3, 'policies', NULL), (4, 'prices', NULL),
    (5, 'wallets', 'id'), (6, 'lanes', 'wallet_id'), (7, 'messages', 'wallet_id'), (8, 'transfers', 'wallet_id'),
    (9, 'events', 'wallet_id'), (10, 'deadlines', 'wallet_id'), (11, 'summarized', 'wallet_id'),
    (12, 'days', 'wallet_id'), (13, 'checkpoints', 'wallet_id'),
    (14, 'requests', 'payload_sha256'), (15, 'repeats', 'fingerprint'), (16, 'tokens', 'token_sha256'),
    (17, 'message_references', 'reference'), (18, 'provider_ids', 'alias');

CREATE FUNCTION postage_private.is_citus_worker() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_local_group') IS NULL THEN
        RETURN false;
    END IF;
    RETURN (SELECT groupid <> 0 FROM pg_dist_local_group);
END $$;

-- Raises all that is missing at once.
CREATE FUNCTION postage_private.check_citus() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    citus text := (SELECT extversion FROM pg_extension WHERE extname = 'citus');
    missing text[];
BEGIN
    IF citus IS NULL THEN
        missing := ARRAY['Citus is not installed in this database: add citus to shared_preload_libraries on every node, '
                         'restart them, and run CREATE EXTENSION citus'];
    ELSIF split_part(citus, '.', 1)::integer < 13 THEN
        missing := ARRAY[format('Citus is at %s: upgrade it to 13 or later', citus)];
    ELSE
        missing := ARRAY(
            SELECT 'this node is not the coordinator: connect to that' WHERE NOT citus_is_coordinator()
            UNION ALL
            SELECT 'the coordinator is not registered: call citus_set_coordinator_host(host, port)'
            WHERE NOT EXISTS (SELECT FROM pg_dist_node WHERE groupid = 0)
            UNION ALL
            SELECT 'no node takes shards: call citus_add_node(host, port) for each worker'
            WHERE NOT EXISTS (SELECT FROM pg_dist_node WHERE isactive AND shouldhaveshards AND noderole = 'primary')
            UNION ALL
            SELECT 'citus.shard_replication_factor is not 1: reset it, and use standbys for redundancy'
            WHERE current_setting('citus.shard_replication_factor') <> '1'
            UNION ALL
            SELECT format('worker %s:%s does not run pg_postage %s (it answers: %s): install that version there',
                          nodename, nodeport, postage.version(), result)
            FROM run_command_on_workers('SELECT postage.version()')
            WHERE result IS DISTINCT FROM postage.version());
    END IF;
    IF missing <> '{}' THEN
        RAISE EXCEPTION 'pg_postage cannot be distributed: %', array_to_string(missing, '; ') USING ERRCODE = 'PS005';
    END IF;
END $$;

CREATE FUNCTION postage_private.distribute_tables(shard_count integer) RETURNS void
    LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    placement record;
    guards text[];
    command text;
BEGIN
    -- One connection to each worker, which a transaction that mixes these steps needs.
    SET LOCAL citus.multi_shard_modify_mode = 'sequential';
    SET LOCAL citus.enable_unsafe_triggers = on;
    DROP INDEX postage_private.each_reference_once;
    CREATE INDEX ON postage_private.messages (reference);
    FOR placement IN
        SELECT ('postage_private.' || name)::regclass AS stored, distributed_by
        FROM postage_private.placements ORDER BY position
    LOOP
        -- The guards would refuse the move of the rows, so they go and come back within this transaction.
        guards := ARRAY(SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = placement.stored AND NOT tgisinternal);
        FOR command IN
            SELECT format('DROP TRIGGER %I ON %s', tgname, placement.stored)
            FROM pg_trigger WHERE tgrelid = placement.stored AND NOT tgisinternal
        LOOP
            EXECUTE command;
        END LOOP;
        IF placement.distributed_by IS NULL THEN
            PERFORM create_reference_table(placement.stored);
        ELSIF placement.distributed_by = 'wallet_id' THEN
            PERFORM create_distributed_table(placement.stored, 'wallet_id', colocate_with => 'postage_private.wallets');
        ELSE
            PERFORM create_distributed_table(placement.stored, placement.distributed_by, colocate_with => 'none',
                                             shard_count => shard_count);
        END IF;
        PERFORM truncate_local_data_after_distributing_table(placement.stored);
        FOREACH command IN ARRAY guards LOOP
            -- The workers' own copies of the extension still have theirs.
            EXECUTE regexp_replace(command, '^CREATE', 'CREATE OR REPLACE');
        END LOOP;
    END LOOP;

    -- Citus runs a view's query on the shards as its reader, not as its owner. So each role gets
    -- the columns that its views are built from, and no others.
    FOR command IN
        WITH RECURSIVE needed (role, relation, number) AS (
            SELECT r.rolname, c.oid, 0
            FROM pg_roles r, pg_class c
            WHERE r.rolname IN ('postage_admin', 'postage_app', 'postage_relay', 'postage_sender', 'postage_reporter',
                                'postage_auditor')
              AND c.relnamespace = 'postage'::regnamespace AND c.relkind = 'v' AND has_table_privilege(r.oid, c.oid, 'SELECT')
            UNION
            SELECT n.role, d.refobjid, d.refobjsubid
            FROM needed n
            JOIN pg_rewrite rule ON rule.ev_class = n.relation
            JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_rewrite'::regclass, rule.oid, 'pg_class'::regclass)
        )
        SELECT format('GRANT SELECT (%s) ON %s TO %I', string_agg(quote_ident(a.attname), ', '), n.relation::regclass, n.role)
        FROM needed n
        JOIN pg_class c ON c.oid = n.relation AND c.relkind = 'r'
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (n.relation, n.number)
        GROUP BY n.role, n.relation
    LOOP
        EXECUTE command;
    END LOOP;
    UPDATE postage_private.live SET distributed = true;
END $$;

-- Waits for the two-phase commits that the coordinator has made and some worker has not finished.
CREATE FUNCTION postage_private.catch_up() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    pending text[];
    prepared text[];
BEGIN
    FOR round IN 1..500 LOOP
        SELECT string_to_array(string_agg(result, ' '), ' ') INTO prepared
        FROM run_command_on_workers(
            'SELECT string_agg(gid, '' '') FROM pg_prepared_xacts WHERE database = current_database()')
        HAVING coalesce(bool_and(success), true);
        IF NOT FOUND THEN
            RAISE EXCEPTION 'a Citus worker does not answer' USING ERRCODE = 'connection_failure';
        END IF;
        pending := ARRAY(SELECT gid FROM pg_dist_transaction WHERE gid = ANY (prepared) AND (pending IS NULL OR gid = ANY (pending)));
        IF pending = '{}' THEN
            RETURN;
        END IF;
        PERFORM pg_sleep(0.01);
    END LOOP;
    RAISE EXCEPTION 'a Citus worker has not finished a commit' USING ERRCODE = 'lock_not_available',
        HINT = 'Citus finishes it within citus.recover_2pc_interval; SELECT recover_prepared_transactions() does so now.';
END $$;

-- Citus passes a setting on to the workers only from a block.
CREATE FUNCTION postage_private.limit_waits(milliseconds bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('DO $block$ BEGIN SET LOCAL citus.propagate_set_commands = local; SET LOCAL lock_timeout = %s; END $block$',
                   milliseconds);
END $$;

CREATE VIEW postage_private.audit_references AS
SELECT 'message_reference' AS invariant, 'message ' || reference AS subject,
       'the table that finds messages by reference disagrees with the message' AS detail
FROM (
    SELECT reference, wallet_id, reserved_at FROM postage_private.messages
    UNION ALL
    SELECT reference, wallet_id, reserved_at FROM postage_private.message_references
) sides
WHERE (SELECT distributed FROM postage_private.live)
GROUP BY reference, wallet_id, reserved_at
HAVING count(*) <> 2;

CREATE FUNCTION postage.distribute(shard_count integer DEFAULT 32) RETURNS boolean
    LANGUAGE c SECURITY DEFINER AS 'MODULE_PATHNAME', 'postage_distribute';
COMMENT ON FUNCTION postage.distribute IS
    'Spreads this installation, empty or in use, over the workers of a Citus cluster; false if it already is. Other calls wait meanwhile.';
