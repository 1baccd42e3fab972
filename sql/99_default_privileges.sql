-- Gives the installer back what 00_schemas.sql set aside.
DO $$
BEGIN
    EXECUTE current_setting('pg_postage.default_privileges');
END $$;
