//! Each role can do its job and no other.

use postage_tests::Db;
use postage_tests::db::reserve_sql;

use crate::scene;

const ROLES: [&str; 7] = ["admin", "app", "relay", "sender", "reporter", "auditor", "public"];

/// A statement, and who beside `postage_admin` may run it.
const RIGHTS: &[(&str, &str)] = &[
    ("postage.reserve('acme', 'k', 'email', 'a@example.com', 1)", "app"),
    ("postage.reserve_many('acme', '{k}', 'sms', '{+4520123456}')", "app"),
    ("postage.mark_sent('text', 'resend', 'id')", "app"),
    ("postage.mark_sent_many('{text}', 'resend', '{id}')", "app"),
    ("postage.cancel('text')", "app"),
    ("postage.cancel_many('{text}')", "app"),
    ("postage.top_up('acme', 'k', 1)", "app"),
    ("postage.quote('acme', 'sms', '+4520123456')", "app"),
    ("postage.ingest('sendgrid', '[]')", "relay"),
    ("postage.record_payment('new', 1, 'USD', 'a@example.com')", "app"),
    (
        "postage.record_settled_row('new', '1', 'major', 'USD', '', now(), '', '', '', '{}', NULL)",
        "app",
    ),
    ("postage.preview_receipt(1, 'USD')", "app"),
    ("postage.claim_receipts()", "sender"),
    ("postage.finish_attempts('{none}', '{1}', '{sent}')", "sender"),
    ("postage.import_payments('{new}', '{1}', '{USD}', '{2001-01-01}')", ""),
    ("postage.resend_receipt('sent', 'k', 'why')", ""),
    ("postage.resolve_receipt('uncertain', true, 'why')", ""),
    ("postage.cancel_receipt('queued', 'why')", ""),
    ("postage.set_template('new', 'subject', 'text')", ""),
    ("postage.pause_sending('why')", ""),
    ("postage.resume_sending()", ""),
    ("postage.evidence(payment => 'sent')", "auditor"),
    ("postage.receipt_contents", "auditor"),
    ("postage.templates", "auditor"),
    ("postage.receipts", "app reporter auditor"),
    ("postage.outbox", "app reporter auditor"),
    ("postage.receipt_attempts", "app reporter auditor"),
    ("postage.receipt_events", "app reporter auditor"),
    ("postage.duplicate_risks", "app reporter auditor"),
    ("postage.sending_pauses", "app reporter auditor"),
    ("postage.process()", "relay"),
    ("postage.maintain()", "relay"),
    ("postage.adjust('acme', 'k', 1, 'why')", ""),
    ("postage.refund('delivered', 'why')", ""),
    ("postage.chargeback('acme', 'k', 1, 'why')", ""),
    ("postage.pay_out('acme', 'k', 1, 'why')", ""),
    ("postage.set_floor('acme', 0, 'why')", ""),
    ("postage.freeze_wallet('acme', 'why')", ""),
    ("postage.unfreeze_wallet('acme', 'why')", ""),
    ("postage.create_wallet('new', floor => 0)", ""),
    ("postage.import_wallet('new', 1000)", ""),
    ("postage.import_message('acme', 'k', 'email', 'a@example.com', 1, 'k', charged => true)", ""),
    ("postage.set_price('sms', 0)", ""),
    ("postage.set_policy('sms')", ""),
    ("postage.create_source('new', 'resend')", ""),
    ("postage.close_period('2001-01-01')", ""),
    ("postage.dismiss(1, 'why')", ""),
    ("postage.add_log_lines('sendgrid', 'u', '{1}', '{delivered}', '{held}')", ""),
    ("postage.settle_from_log('{1}', 'why')", ""),
    ("postage.dismiss_findings('{1}', 'why')", ""),
    ("postage.reconcile_payments('postage.receipts')", ""),
    ("postage.findings", "reporter auditor"),
    ("postage.reconciliations", "reporter auditor"),
    ("postage.resume()", ""),
    ("postage.dismiss_unknown('sendgrid', 'teleported', 'why')", ""),
    ("postage.set_threshold('bounce_rate', 0.1)", ""),
    ("postage.set_retention('bodies', '1 day')", ""),
    ("postage.place_legal_hold('case', 'why')", ""),
    ("postage.erase_recipient('a@example.com', 'why')", ""),
    ("postage.preview_erasure('a@example.com')", "auditor"),
    ("postage.legal_holds", "auditor"),
    ("postage.seal_head()", "reporter auditor"),
    ("postage.metrics", "relay reporter auditor"),
    ("postage.alerts", "relay reporter auditor"),
    ("postage.keys", "relay reporter auditor"),
    ("postage.audit()", "auditor"),
    ("postage.requests", "auditor"),
    ("postage.recipients", "auditor"),
    ("postage.wallets", "app reporter auditor"),
    ("postage.messages", "app reporter auditor"),
    ("postage.events", "app reporter auditor"),
    ("postage.ledger", "app reporter auditor"),
    ("postage.transitions", "app reporter auditor"),
    ("postage.statement('acme', '2001-01-01', now())", "app reporter auditor"),
    ("postage.inbox", "reporter auditor"),
    ("postage.backlog", "reporter auditor"),
    ("postage.review_queue", "reporter auditor"),
    ("postage.journal", "reporter auditor"),
    ("postage.daily_usage", "reporter auditor"),
    ("postage.monthly_statements", "reporter auditor"),
];

fn role_name(role: &str) -> String {
    if role == "public" { role.into() } else { format!("postage_{role}") }
}

#[test]
fn each_role_may_do_exactly_its_part() {
    let db = Db::ready();
    scene::fill(&db);
    let mut wrong = Vec::new();
    for role in ROLES {
        let session = db.connect_as(&role_name(role));
        for (from, allowed) in RIGHTS {
            let result = session.try_run(format!("BEGIN; SELECT * FROM {from}"));
            session.run("ROLLBACK");
            let expected = if role == "admin" || allowed.split(' ').any(|r| r == role) {
                Ok(())
            } else {
                Err("42501")
            };
            if result.as_ref().map_err(|error| error.code.as_str()).copied() != expected {
                wrong.push(format!("{role}: {from}: {result:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn public_has_nothing_and_no_role_reaches_the_storage() {
    let db = Db::fresh();
    let ours = "IN ('postage'::regnamespace, 'postage_private'::regnamespace)";
    let functions = format!("SELECT oid::regprocedure FROM pg_proc WHERE pronamespace {ours}");
    assert_eq!(
        db.text(format!("{functions} AND has_function_privilege('public', oid, 'EXECUTE')")),
        ""
    );
    let relations = format!(
        "SELECT oid::regclass FROM pg_class WHERE relnamespace {ours} AND relkind IN ('r', 'v')"
    );
    for role in ROLES.map(role_name) {
        let may = |rights| format!("has_table_privilege('{role}', oid, '{rights}')");
        assert_eq!(
            db.text(format!(
                "{relations} AND {}",
                may("INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER")
            )),
            ""
        );
        assert_eq!(db.text(format!("{relations} AND relkind = 'r' AND {}", may("SELECT"))), "");
        let schemas = format!(
            "SELECT has_schema_privilege('{role}', 'postage_private', 'CREATE'), has_schema_privilege('{role}', 'postage', 'CREATE')"
        );
        assert_eq!(db.text(schemas), "f|f", "{role}");
    }
    assert_eq!(
        db.text(format!("{relations} AND has_table_privilege('public', oid, 'SELECT')")),
        ""
    );
}

#[test]
fn every_view_that_a_role_is_granted_works_for_it_and_shows_a_reporter_nothing_personal() {
    let db = Db::ready();
    scene::fill(&db);
    db.settle();
    for role in ROLES.map(role_name) {
        let session = db.connect_as(&role);
        for view in scene::relations(&db, "postage", 'v') {
            if db.one(format!("SELECT has_table_privilege('{role}', '{view}', 'SELECT')")) {
                let shown = session.text(format!("TABLE {view}"));
                let personal =
                    ["example.com", &hex::encode("example.com"), "4520123456", "no such mailbox"];
                assert!(
                    role != "postage_reporter" || !personal.iter().any(|text| shown.contains(text)),
                    "{view}: {shown}"
                );
            }
        }
    }
}

#[test]
fn a_callers_search_path_and_temporary_objects_do_not_reach_into_a_function() {
    let db = Db::ready();
    let unpinned = "SELECT oid::regprocedure FROM pg_proc WHERE pronamespace::regnamespace::text LIKE 'postage%' AND prosecdef
                    AND NOT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false)";
    // Its statements get their path from the library.
    assert_eq!(db.text(unpinned), "postage.reserve(text,text,text,text,numeric,integer,text)");

    let app = db.connect_as("postage_app");
    app.run("CREATE TEMPORARY TABLE wallets (); CREATE TEMPORARY TABLE messages (); CREATE TEMPORARY TABLE text ()");
    app.run("SET search_path = pg_temp");
    app.reserve("acme", "m", "1");
    assert_eq!(db.wallet("acme"), "100|1|99");

    app.run("BEGIN; SAVEPOINT before");
    assert_eq!(app.error(reserve_sql("acme", "m", "2")).code, "PS002");
    app.run(format!("ROLLBACK TO before; {}", reserve_sql("acme", "n", "1")));
    assert_eq!(app.text("SHOW search_path"), "pg_temp");
}
