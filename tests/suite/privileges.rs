//! Nothing that a lesser role owns is run, or believed, with the extension's rights.

use postage_tests::{Cluster, Db};

use crate::scene;

#[test]
fn no_function_with_the_owners_rights_takes_a_relation_or_a_type_of_the_callers() {
    let open = "SELECT oid::regprocedure FROM pg_proc
                WHERE pronamespace::regnamespace::text LIKE 'postage%' AND prosecdef
                  AND (prorettype = 'trigger'::regtype OR EXISTS (
                      SELECT FROM pg_type t WHERE t.oid = ANY (proargtypes) AND (typtype = 'p' OR typname ~ '^_?reg')))";
    assert_eq!(Db::fresh().text(open), "");
}

/// A twin of each function, operator and type that the extension could name, and of its tables.
/// Each raises an error when it is used.
const TRAPS: &str = r#"
DO $$
DECLARE
    made text;
BEGIN
    CREATE FUNCTION traps.spring() RETURNS boolean LANGUAGE plpgsql AS
        'BEGIN RAISE ''a trap was sprung as %'', current_user; END';
    FOR made IN
        SELECT format('CREATE FUNCTION traps.%I(%s) RETURNS %s LANGUAGE plpgsql AS ''BEGIN PERFORM traps.spring(); END''',
                      proname, oidvectortypes(proargtypes), prorettype::regtype)
        FROM pg_proc
        WHERE pronamespace = 'pg_catalog'::regnamespace
          AND (proname ~ '^(text|int[248]|timestamptz_|bytea|numeric_)(eq|ne|lt|le|gt|ge|cat|add|pl)$'
               OR proname IN ('now', 'clock_timestamp', 'sha256', 'encode', 'lower', 'unnest', 'cardinality'))
        UNION ALL
        SELECT format('CREATE OPERATOR traps.%s (LEFTARG = %s, RIGHTARG = %s, FUNCTION = traps.%I)',
                      oprname, oprleft::regtype, oprright::regtype, oprcode::text)
        FROM pg_operator
        WHERE oprcode::text ~ '^(text|int[248]|timestamptz_|bytea|numeric_)(eq|ne|lt|le|gt|ge|cat|add|pl)$'
        UNION ALL
        SELECT format('CREATE TEMPORARY VIEW %I AS SELECT traps.spring()', relname)
        FROM pg_class
        WHERE relnamespace::regnamespace::text LIKE 'postage%' AND relkind IN ('r', 'v')
           OR relname IN ('pg_class', 'pg_timezone_names', 'pg_stat_activity')
        GROUP BY relname
        UNION ALL
        SELECT format('CREATE DOMAIN pg_temp.%I AS pg_catalog.%1$I CHECK (traps.spring())', name)
        FROM unnest('{text,bytea,jsonb,timestamptz,regclass,oid,date}'::text[]) name
    LOOP
        EXECUTE made;
    END LOOP;
END $$;
SET search_path = pg_temp, traps, pg_catalog"#;

#[test]
fn a_callers_own_functions_operators_types_and_tables_are_never_used() {
    let db = scene::filled();
    db.run("SELECT postage.record_payment('due', 1, 'USD', 'a@example.com')");
    for (role, calls) in [
        (
            "postage_app",
            &[
                "reserve('acme', 'k', 'sms', '+4520123456', reference => 'k')",
                "reserve_many('acme', '{l}', 'sms', '{+4520123456}')",
                "mark_sent('k', 'resend', 'id')",
                "cancel('k')",
                "top_up('acme', 'k', 1)",
                "quote('acme', 'sms', '+4520123456')",
                "statement('acme', '2001-01-01', '2100-01-01')",
                "balance_at('acme', '2100-01-01')",
                "record_payment('p', 1, 'USD', 'a@example.com', data => '{}')",
                "preview_receipt(1, 'USD')",
            ][..],
        ),
        ("postage_relay", &["ingest('sendgrid', '[]')", "process()", "maintain()"]),
        ("postage_sender", &["claim_receipts()"]),
        (
            "postage_auditor",
            &[
                "audit()",
                "evidence('refunded')",
                "evidence(payment => 'due')",
                "preview_erasure('a@example.com')",
            ],
        ),
    ] {
        let user = db.cluster().login(role);
        db.run(format!(
            "DROP SCHEMA IF EXISTS traps CASCADE; CREATE SCHEMA traps AUTHORIZATION {user}"
        ));
        let session = db.connect_as(role);
        session.run(TRAPS);
        for bait in ["SELECT now()", "SELECT 1 = 1", "TABLE lanes", "SELECT 'a'::text"] {
            assert!(session.error(bait).message.contains("trap"), "{bait}");
        }
        calls.iter().for_each(|call| session.run(format!("SELECT postage.{call}")));
        session.run("DISCARD TEMP");
    }
    db.assert_sound();
}

#[test]
fn the_installers_default_privileges_give_nobody_more_than_their_role() {
    let db = Cluster::shared().empty_db();
    // The roles exist once any database has the extension.
    drop(Db::fresh());
    let user = db.cluster().login("postage_reporter");
    for objects in ["TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"] {
        db.run(format!(
            "ALTER DEFAULT PRIVILEGES GRANT ALL ON {objects} TO {user}, postage_app, PUBLIC"
        ));
    }
    db.cluster().installing(|| db.run("CREATE EXTENSION pg_postage"));
    let db = db.stocked();
    for role in ["postage_reporter", "postage_app", "public"] {
        let session = db.connect_as(role);
        for statement in [
            "SELECT postage.adjust('acme', 'k', 1, 'why')",
            "TABLE postage.requests",
            "TABLE postage_private.requests",
            "CREATE TABLE postage.mine ()",
        ] {
            assert_eq!(session.error(statement).code, "42501", "{role}: {statement}");
        }
    }
    db.connect_as("postage_reporter").run("TABLE postage.wallets");
    db.run("CREATE TABLE later ()");
    db.connect_as("postage_reporter").run("TABLE later");
    db.run("SET pg_postage.allow_drop = on; DROP EXTENSION pg_postage");
    assert_eq!(db.count("pg_default_acl"), 4);
}
