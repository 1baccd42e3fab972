//! Not even a superuser at a prompt writes to the storage by hand, and `audit()` finds what a
//! determined one did with the guards off.

use postage_tests::Db;
use postage_tests::Kind::Delivered;
use postage_tests::db::reserve_sql;

use crate::scene::{self, filled};

#[test]
fn no_table_takes_a_hand_written_change() {
    let db = filled();
    let before = scene::views(&db);
    let tables = scene::relations(&db, "postage_private", 'r');
    assert!(tables.len() > 10);
    for table in tables {
        let column = db.text(format!(
            "SELECT quote_ident(attname) FROM pg_attribute
             WHERE attrelid = '{table}'::regclass AND attnum > 0 AND attidentity = '' ORDER BY attnum LIMIT 1"
        ));
        for statement in [
            format!("INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM {table}"),
            format!("UPDATE {table} SET {column} = {column}"),
            format!("DELETE FROM {table}"),
            format!("WITH gone AS (DELETE FROM {table} RETURNING 1) SELECT count(*) FROM gone"),
            format!("MERGE INTO {table} USING (SELECT) one ON true WHEN MATCHED THEN DELETE"),
            format!("DO $$ BEGIN DELETE FROM {table}; END $$"),
            format!("COPY {table} FROM '/dev/null'"),
            format!("TRUNCATE {table}"),
        ] {
            // Citus refuses that MERGE in its own words, and sends an empty COPY to no shard.
            if postage_tests::citus::is_wanted()
                && ["MERGE", "COPY"].iter().any(|verb| statement.starts_with(verb))
            {
                continue;
            }
            let error = db.error(&statement);
            assert_eq!(
                (error.code.as_str(), error.hint.is_empty()),
                ("PS007", false),
                "{statement}: {error:?}"
            );
        }
    }
    assert_eq!(scene::views(&db), before);
}

#[test]
fn no_view_lets_a_change_through() {
    let db = filled();
    let before = scene::views(&db);
    for view in scene::relations(&db, "postage", 'v') {
        db.error(format!("DELETE FROM {view}"));
    }
    db.error("UPDATE postage.wallets SET balance = 1000");
    db.error("UPDATE postage.messages SET status = 'delivered'");
    db.error("UPDATE postage.recipients SET recipient = 'other@example.com'");
    assert_eq!(scene::views(&db), before);
}

#[test]
fn the_guards_are_up_beside_and_after_a_call_of_the_extension() {
    let db = filled();
    let set_total = "UPDATE postage_private.lanes SET balance = 1000";
    for statement in [
        format!("SELECT postage.top_up('acme', 'k', 1); {set_total}"),
        format!("WITH changed AS ({set_total}) SELECT postage.top_up('acme', 'k', 1)"),
        format!(
            "DO $$ BEGIN
                 BEGIN PERFORM postage.reserve('acme', 'k', 'email', 'a@example.com', 999); EXCEPTION WHEN OTHERS THEN END;
                 {set_total};
             END $$"
        ),
    ] {
        assert_eq!(db.error(&statement).code, "PS007", "{statement}");
    }

    // An error in the middle of one of the extension's own writes must not leave the way open.
    let other = db.connect();
    other.run("BEGIN; LOCK postage_private.transfers");
    assert_eq!(
        db.error("SET LOCAL lock_timeout = 1; SELECT postage.top_up('acme', 'k', 1)").code,
        "55P03"
    );
    other.run("ROLLBACK");
    assert_eq!(db.error(set_total).code, "PS007");
}

#[test]
fn a_message_follows_the_rules_even_with_the_table_guard_off() {
    let db = postage_tests::Db::single().stocked();
    scene::fill(&db);
    db.run("ALTER TABLE postage_private.messages DISABLE TRIGGER guard");
    let like = |column, reference| {
        format!(
            "{column} = (SELECT {column} FROM postage_private.messages WHERE reference = '{reference}')"
        )
    };
    for (reference, change) in [
        ("held", like("charge_state", "delivered")),
        ("held", like("seen", "delivered")),
        (
            "delivered",
            like("(seen, charge_state)", "held")
                .replace("SELECT (seen, charge_state)", "SELECT seen, charge_state"),
        ),
        ("refunded", like("charge_state", "delivered")),
        ("held", "amount = amount + 1".into()),
        ("held", "charge_on = 1 - charge_on".into()),
    ] {
        let statement =
            format!("UPDATE postage_private.messages SET {change} WHERE reference = '{reference}'");
        assert_eq!(db.error(&statement).code, "PS007", "{statement}");
    }
}

#[test]
fn audit_finds_what_got_around_the_guards() {
    let db = postage_tests::Db::single().stocked();
    scene::fill(&db);
    db.assert_sound();
    let one = |table| format!("WHERE ctid = (SELECT max(ctid) FROM {table})");
    for tampering in [
        format!("UPDATE lanes SET balance = balance + 0.000001 {}", one("lanes")),
        format!("UPDATE lanes SET held = held + 1 {}", one("lanes")),
        format!("DELETE FROM lanes {}", one("lanes")),
        format!("UPDATE transfers SET amount = amount + 1 {}", one("transfers")),
        format!("UPDATE transfers SET posted_at = posted_at + '1 second' {}", one("transfers")),
        "UPDATE transfers SET reason = 'another' WHERE reason IS NOT NULL".into(),
        format!("DELETE FROM transfers {}", one("transfers")),
        format!("UPDATE events SET occurred_at = occurred_at - interval '1 day' {}", one("events")),
        format!("DELETE FROM events {}", one("events")),
        "UPDATE messages SET amount = 0 WHERE reference = 'cancelled'".into(),
        "UPDATE messages SET seen = 0 WHERE reference = 'delivered'".into(),
        "UPDATE messages SET charge_state = charge_state + 1 WHERE reference = 'held'".into(),
        "UPDATE messages SET recipient = 'other@example.com' WHERE reference = 'held'".into(),
        "DELETE FROM messages WHERE reference = 'cancelled'".into(),
        "DELETE FROM provider_ids".into(),
        format!("UPDATE requests SET body = body || ' ' {}", one("requests")),
        format!("UPDATE requests SET headers = '{{\"a\": \"b\"}}' {}", one("requests")),
        format!("DELETE FROM requests {}", one("requests")),
        "UPDATE wallets SET name = 'other' WHERE name = 'acme'".into(),
    ] {
        db.run(format!("BEGIN; SET LOCAL session_replication_role = replica; SET LOCAL search_path = postage_private; {tampering}"));
        assert_ne!(db.count("postage.audit()"), 0, "{tampering}");
        db.run("ROLLBACK");
    }
}

#[test]
fn a_trigger_of_the_dbas_own_sees_every_row() {
    let db = Db::single().stocked();
    db.run(
        "CREATE TABLE public.seen (what text);
         CREATE FUNCTION public.note() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN INSERT INTO public.seen VALUES (TG_OP || '' '' || TG_TABLE_NAME); RETURN NULL; END'",
    );
    for table in ["messages", "events", "transfers", "lanes"] {
        db.run(format!(
            "CREATE TRIGGER note AFTER INSERT OR UPDATE ON postage_private.{table} FOR EACH ROW EXECUTE FUNCTION public.note()"
        ));
    }
    db.reserve("acme", "a", "1");
    db.reserve("acme", "b", "2");
    db.report(&[Delivered.of("a"), Delivered.of("b")]);
    assert_eq!(
        db.column("SELECT what || ' ' || count(*) FROM public.seen WHERE what !~ 'lanes' GROUP BY what ORDER BY what"),
        ["INSERT events 2", "INSERT messages 2", "INSERT transfers 2", "UPDATE messages 2"]
    );
    assert_eq!(db.count("public.seen WHERE what = 'UPDATE lanes'"), 2);
    assert_eq!(db.wallet("acme"), "97|0|97");
    db.assert_sound();
}

#[test]
fn a_read_only_transaction_reserves_nothing() {
    let db = Db::ready();
    db.run("BEGIN READ ONLY");
    assert_eq!(db.error(reserve_sql("acme", "m", "1")).code, "25006");
    db.run("ROLLBACK");
    assert_eq!(db.count("postage.messages"), 0);
}
