-- name: check
SELECT postage_private.check_citus();

-- name: stop_calls
LOCK TABLE postage_private.live IN ACCESS EXCLUSIVE MODE;

-- name: add_references (scan)
INSERT INTO postage_private.message_references (reference, wallet_id, reserved_at)
SELECT reference, wallet_id, reserved_at FROM postage_private.messages;

-- name: distribute (scan)
SELECT postage_private.distribute_tables($1);

-- name: enlist
-- A result belongs to a numbered transaction. It is stored on this node, until the transaction ends.
SELECT create_intermediate_result('pg_postage', 'SELECT 1');

-- name: catch_up
SELECT postage_private.catch_up();

-- name: permit_writes
-- The guards run on the shards, in other backends. Citus passes a setting on only from a block.
DO $$ BEGIN SET LOCAL citus.propagate_set_commands = 'local'; SET LOCAL pg_postage.writing = on; END $$;

-- name: forbid_writes
DO $$ BEGIN SET LOCAL pg_postage.writing = off; END $$;

-- name: limit_waits
SELECT postage_private.limit_waits($1);

-- name: is_worker
SELECT postage_private.is_citus_worker();
