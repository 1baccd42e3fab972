-- Files are joined in name order into the install script:
--   0x schemas and roles   1x tables   2x internal functions and views   3x-8x what users see
--   9x what applies to every object: guards, dumps, privileges, storage, column comments

DO $$
DECLARE
    role text;
BEGIN
    IF current_setting('server_encoding') <> 'UTF8' THEN
        RAISE EXCEPTION 'pg_postage needs a UTF8 database, and this one is %', current_setting('server_encoding')
            USING ERRCODE = 'PS003', HINT = 'Use CREATE DATABASE ... ENCODING ''UTF8'' TEMPLATE template0.';
    END IF;
    -- Roles belong to the cluster, so another database may have made them, or be making them now.
    FOREACH role IN ARRAY ARRAY['postage_admin', 'postage_app', 'postage_relay', 'postage_sender',
                                'postage_reporter', 'postage_auditor'] LOOP
        BEGIN
            IF to_regrole(role) IS NULL THEN
                EXECUTE format('CREATE ROLE %I NOLOGIN', role);
            END IF;
        EXCEPTION WHEN unique_violation THEN
            NULL;
        END;
    END LOOP;
END $$;

-- The installer's default privileges would open addresses and operators' functions to whoever they
-- name. They are set aside until 99_default_privileges.sql, which no other session can notice.
DO $$
DECLARE
    given record;
    restore text := '';
BEGIN
    FOR given IN
        SELECT format('%s ON %s', a.privilege_type,
                      CASE d.defaclobjtype WHEN 'r' THEN 'TABLES' WHEN 'S' THEN 'SEQUENCES' WHEN 'f' THEN 'FUNCTIONS'
                                           ELSE 'SCHEMAS' END) AS what,
               CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END AS whom, a.is_grantable
        FROM pg_default_acl d, aclexplode(d.defaclacl) a
        WHERE pg_get_userbyid(d.defaclrole) = current_user AND d.defaclnamespace = 0
          AND d.defaclobjtype IN ('r', 'S', 'f', 'n') AND a.grantee <> d.defaclrole
    LOOP
        EXECUTE format('ALTER DEFAULT PRIVILEGES REVOKE %s FROM %s', given.what, given.whom);
        restore := restore || format('ALTER DEFAULT PRIVILEGES GRANT %s TO %s%s;', given.what, given.whom,
                                     CASE WHEN given.is_grantable THEN ' WITH GRANT OPTION' END);
    END LOOP;
    PERFORM set_config('pg_postage.default_privileges', restore, true);
END $$;

CREATE SCHEMA postage;
COMMENT ON SCHEMA postage IS 'The functions and views of pg_postage.';

CREATE SCHEMA postage_private;
COMMENT ON SCHEMA postage_private IS 'The storage of pg_postage. It may change in any release: use schema postage.';
