//! The outbox through SQL alone, as an application that sends by itself uses it.

use postage_tests::Kind::*;
use postage_tests::mail::{record_sql, reference, state_sql};
use postage_tests::{Cluster, Db, Session};

const BILLED: &str = "wallet => 'acme'";
const KEYED: &str = "idempotency_window => '24 hours'";
const BRIEF: &str = "lease => '1 ms'";

fn billing(db: Db) -> Db {
    db.run("SELECT postage.set_price('email', 1)");
    db
}

/// `payment|attempt` of each.
fn claim_sql(arguments: &str) -> String {
    format!("SELECT payment, attempt FROM postage.claim_receipts({arguments}) ORDER BY 1")
}

fn claim(db: &Session, arguments: &str) -> String {
    db.text(claim_sql(arguments))
}

fn finish(db: &Db, reference: &str, attempt: i32, outcome: &str) -> String {
    db.text(format!(
        "SELECT state, outcome FROM postage.finish_attempt('{reference}', {attempt}, '{outcome}')"
    ))
}

#[test]
fn a_repeat_changes_nothing_and_other_terms_are_an_error() {
    let db = Db::fresh();
    assert_eq!(db.text(record_sql("ann", "")), "queued|recorded");
    let again =
        "SELECT outcome FROM postage.record_payment('ann', 19.90, 'usd', 'Ann <ANN@example.com>')";
    assert_eq!(db.text(again), "repeated");
    for (call, argument) in [
        (record_sql("ann", "").replace("19.9", "20"), "amount"),
        (record_sql("ann", "").replace("USD", "EUR"), "currency"),
        (record_sql("ann", "").replace("ann@", "bob@"), "recipient"),
        (record_sql("ann", "'2020-01-01'"), "settled_at"),
        (record_sql("ann", BILLED), "wallet"),
        (record_sql("ann", "subject => 's', text_body => 't'"), "content"),
    ] {
        let error = db.error(call);
        assert!(error.code == "PS002" && error.message.ends_with(argument), "{error:?}");
    }
    for call in [
        record_sql("new", "").replace("19.9", "-1"),
        record_sql("new", "'infinity'"),
        record_sql("new", "data => '[]'"),
        record_sql("new", "subject => 'only'"),
        record_sql("new", "template => 't', subject => 's', text_body => 't'"),
        record_sql("new", "subject => 's', text_body => repeat('x', 600000)"),
    ] {
        db.refusal(call);
    }
    assert_eq!(claim(&db, ""), "ann|1");
}

#[test]
fn what_cannot_go_waits_in_plain_sight_and_holds_up_nothing() {
    let db = billing(Db::ready());
    db.fund("short", "20");
    db.fund("frozen", "100");
    db.run(
        "SELECT postage.freeze_wallet('frozen', 'why');
         SELECT postage.record_payment('short' || n, 1, 'USD', 'a@example.com', wallet => 'short')
         FROM generate_series(1, 3000) n;
         SELECT postage.record_payment('null', 1, 'USD', NULL), postage.record_payment('odd', 1, 'USD', 'n/a')",
    );
    db.run(record_sql("frozen", "wallet => 'frozen'"));
    db.run(record_sql("nowallet", "wallet => 'later'"));
    db.run(record_sql("notemplate", "template => 'later'"));
    db.run(record_sql("ann", BILLED));
    assert_eq!(claim(&db, "1"), "ann|1");
    for (payment, words) in [
        ("short1", "insufficient funds"),
        ("short3000", "insufficient funds"),
        ("null", "address"),
        ("odd", "address"),
        ("frozen", "is frozen"),
        ("nowallet", "does not exist"),
        ("notemplate", "set_template"),
    ] {
        let shown = db
            .text(format!("SELECT state, problem FROM postage.outbox WHERE payment = '{payment}'"));
        assert!(shown.starts_with("waiting|") && shown.contains(words), "{payment}: {shown}");
    }

    db.run("SELECT postage.top_up('short', 'more', 2), postage.set_template('later', 's', 't')");
    let sending = "SELECT count(*) FROM postage.outbox WHERE state = 'sending'";
    db.wait_for(
        format!("SELECT FROM postage.claim_receipts(100) WHERE random() < 0; {sending}"),
        "4",
    );
    assert_eq!(db.wallet("short"), "22|2|20");
    db.assert_sound();
}

#[test]
fn a_wallet_that_an_application_holds_stalls_neither_payments_nor_other_receipts() {
    let db = billing(Db::ready());
    db.run(record_sql("refused", BILLED));
    assert_eq!(claim(&db, ""), "refused|1");
    let app = db.connect();
    app.run("BEGIN; SELECT postage.top_up('acme', 'open', 1)");
    db.run(record_sql("ann", BILLED));
    db.run(record_sql("bob", ""));
    assert_eq!(claim(&db, ""), "bob|1");
    assert_eq!(finish(&db, &reference(&db, "refused"), 1, "refused"), "failed|finished");
    assert_eq!(db.wallet("acme"), "100|1|99");
    app.run("COMMIT");
    db.wait_for(claim_sql(""), "ann|1");
    let refused = "SELECT charge_state FROM postage.receipts WHERE payment = 'refused'";
    db.wait_for(format!("{}; {refused}", claim_sql("")), "released");
    assert_eq!(db.wallet("acme"), "101|1|100");
    db.assert_sound();
}

#[test]
fn a_sender_that_lost_its_lease_is_fenced_unless_it_sent() {
    let db = Db::ready();
    db.run(record_sql("ann", ""));
    let ann = reference(&db, "ann");
    assert_eq!(claim(&db, &format!("{KEYED}, {BRIEF}")), "ann|1");
    db.wait_for(claim_sql(&format!("{KEYED}, {BRIEF}")), "ann|2");
    db.wait_for(claim_sql(KEYED), "ann|3");
    assert_eq!(claim(&db, KEYED), "");
    assert_eq!(finish(&db, &ann, 1, "refused"), "sending|fenced");
    assert_eq!(finish(&db, &ann, 1, "refused"), "sending|repeated");
    assert_eq!(
        db.error(format!("SELECT postage.finish_attempt('{ann}', 1, 'sent')")).code,
        "PS002"
    );
    assert_eq!(
        db.error(format!("SELECT postage.finish_attempt('{ann}', 4, 'sent')")).code,
        "PS004"
    );
    assert_eq!(finish(&db, &ann, 2, "sent"), "sent|finished");
    assert_eq!(finish(&db, &ann, 3, "retry"), "sent|fenced");
    assert_eq!(db.count("postage.receipt_attempts WHERE outcome IS NOT NULL"), 3);
    db.assert_sound();
}

#[test]
fn a_key_protects_only_within_its_window_and_its_source() {
    for second in [
        "",
        "idempotency_window => '24 hours', source => 'resend'",
        "idempotency_window => '1 hour', lease => '2 hours'",
    ] {
        let db = Db::ready();
        db.run(record_sql("ann", ""));
        claim(&db, &format!("idempotency_window => '1 hour', {BRIEF}"));
        db.wait_for(format!("{}; {}", claim_sql(second), state_sql("ann")), "uncertain");
        assert_eq!(db.count("postage.receipt_attempts"), 1, "{second}");
    }
}

#[test]
fn a_person_resends_resolves_and_cancels_under_one_intent() {
    let db = billing(Db::ready());
    db.run(record_sql("ann", BILLED));
    let first = reference(&db, "ann");
    claim(&db, "");
    let resend = "SELECT state, outcome FROM postage.resend_receipt('ann', 'ticket-1', 'never came', 'Dana')";
    assert_eq!(db.error(resend).code, "PS005");
    assert_eq!(finish(&db, &first, 1, "unknown"), "uncertain|finished");
    db.run("SELECT postage.set_template('default', 'changed', 'since')");
    assert_eq!(db.column(format!("{resend}; {resend}")), ["queued|resent", "queued|repeated"]);
    assert_eq!(db.error(resend.replace("never came", "other")).code, "PS002");
    assert_eq!(claim(&db, ""), "ann|1");
    assert_eq!(
        db.count("(SELECT DISTINCT subject, text_body, html_body FROM postage.receipt_contents) c"),
        1
    );

    assert_eq!(finish(&db, &reference(&db, "ann"), 1, "unknown"), "uncertain|finished");
    assert_eq!(
        db.column("SELECT risk FROM postage.duplicate_risks ORDER BY since"),
        ["sent_again", "if_resent"]
    );
    let resolve =
        "SELECT state, outcome FROM postage.resolve_receipt('ann', false, 'not in the log')";
    assert_eq!(db.column(format!("{resolve}; {resolve}")), ["queued|resolved", "queued|repeated"]);
    let cancel = "SELECT state, outcome FROM postage.cancel_receipt('ann', 'asked us not to')";
    assert_eq!(
        db.column(format!("{cancel}; {cancel}")),
        ["cancelled|cancelled", "cancelled|repeated"]
    );
    // The first message may have gone out, so its hold stays for its events.
    assert_eq!((db.state(&first), db.wallet("acme")), ("reserved|held".into(), "100|1|99".into()));
    let why = "SELECT reason, requested_by FROM postage.receipt_contents WHERE message_number = 2";
    assert_eq!(db.text(why), "never came|Dana (postgres)");
    assert_eq!((db.count("postage.receipts"), claim(&db, "")), (1, String::new()));
    db.assert_sound();
}

#[test]
fn an_operators_pause_stops_claims_and_not_payments() {
    let db = Db::ready();
    assert_eq!(
        db.text("SELECT postage.pause_sending('audit'), postage.pause_sending('again')"),
        "t|f"
    );
    db.run(record_sql("ann", ""));
    assert_eq!(claim(&db, "source => 'resend'"), "");
    assert_eq!(db.text("SELECT postage.resume_sending(), postage.resume_sending()"), "t|f");
    assert_eq!(claim(&db, ""), "ann|1");
}

#[test]
fn a_hold_that_expired_or_was_cancelled_between_attempts_is_never_sent_on() {
    let mut db = billing(Cluster::new(&["fsync = off"]).db().stocked());
    db.set_clock("2031-01-01 00:00Z");
    db.run(record_sql("ann", BILLED));
    db.run(record_sql("bob", BILLED));
    let (ann, bob) = (reference(&db, "ann"), reference(&db, "bob"));
    claim(&db, "");
    db.run(format!(
        "SELECT postage.finish_attempts('{{{ann},{bob}}}', '{{1,1}}', '{{retry,retry}}'); SELECT postage.cancel('{bob}')"
    ));
    db.set_clock("2031-01-06 00:00Z");
    db.settle();
    assert_eq!(db.state(&ann), "expired|released");
    db.wait_for(claim_sql(""), "ann|1");
    assert_eq!(db.state(&reference(&db, "ann")), "reserved|held");
    assert_eq!(
        (db.text(state_sql("bob")), db.wallet("acme")),
        ("cancelled".into(), "100|1|99".into())
    );
    db.assert_sound();
}

#[test]
fn only_a_message_that_surely_never_left_is_replaced_and_each_receipt_is_charged_once() {
    let mut db = billing(Cluster::new(&["fsync = off"]).db().stocked());
    db.set_clock("2031-01-01 00:00Z");
    let payments = ["abandoned", "doubted", "unsent"];
    payments.iter().for_each(|payment| db.run(record_sql(payment, BILLED)));
    let [_, doubted, unsent] = payments.map(|payment| reference(&db, payment));
    claim(&db, KEYED);
    finish(&db, &doubted, 1, "unknown");
    finish(&db, &unsent, 1, "retry");
    db.set_clock("2031-01-01 00:01Z");
    assert_eq!(claim(&db, KEYED), "doubted|2\nunsent|2");
    // That the replay surely failed says nothing about the attempt before it.
    finish(&db, &doubted, 2, "retry");
    finish(&db, &unsent, 2, "retry");
    db.set_clock("2031-01-06 00:00Z");
    db.settle();
    db.wait_for(claim_sql(KEYED), "unsent|1");
    assert_eq!(
        db.column("SELECT state FROM postage.receipts ORDER BY payment"),
        ["uncertain", "uncertain", "sending"]
    );
    assert_eq!(db.count("postage.receipt_contents"), 4);

    let delivered =
        |payment| Delivered.of(&reference(&db, payment)).to(&format!("{payment}@example.com"));
    db.report(&payments.map(delivered));
    assert_eq!((db.steps(&unsent), db.wallet("acme")), ("hold, release".into(), "97|0|97".into()));
    db.assert_sound();
}

#[test]
fn after_a_restore_an_imported_payment_is_not_mailed_when_its_call_is_repeated() {
    let db = Db::ready();
    let copy = crate::restore::restored(&db, "custom", crate::restore::PG_RESTORE);
    copy.run("SELECT postage.resume(); SELECT postage.import_payments('{ann}', '{19.9}', '{USD}', '{2031-01-01}')");
    assert_eq!(copy.text(record_sql("ann", BILLED)), "sent_elsewhere|repeated");
    assert_eq!(claim(&copy, ""), "");
}

#[test]
fn an_event_ends_retries_and_its_row_is_cleared_away() {
    let db = Db::ready();
    db.run(record_sql("ann", ""));
    claim(&db, &format!("{KEYED}, {BRIEF}"));
    db.report(&[Accepted.of(&reference(&db, "ann")).to("ann@example.com")]);
    db.wait_for(format!("{}; SELECT count(*) FROM postage_private.outbox", claim_sql(KEYED)), "0");
    assert_eq!(db.text("SELECT state, status FROM postage.receipts"), "sent|accepted");
    db.assert_sound();
}

#[test]
fn a_top_up_has_its_receipt_in_the_same_transaction() {
    let db = Db::ready();
    let app = db.connect_as("postage_app");
    let top_up =
        "SELECT outcome FROM postage.top_up('acme', 'inv-7', 50, receipt_to => 'ann@example.com')";
    app.run(format!("BEGIN; {top_up}; ROLLBACK"));
    assert_eq!(db.count("postage.receipts"), 0);
    assert_eq!([app.text(top_up), app.text(top_up)], ["posted", "repeated"]);
    let claimed = db.text("SELECT payment, recipient, subject FROM postage.claim_receipts()");
    assert_eq!(claimed, "top_up/acme/inv-7|ann@example.com|Your receipt for 50.00 USD");
    assert_eq!(db.wallet("acme"), "150|0|150");
}

#[test]
fn audit_finds_a_changed_receipt() {
    for (edit, invariant) in [
        ("UPDATE postage_private.sends SET text_body = 'other'", "receipt_content"),
        ("UPDATE postage_private.sends SET recipient = 'eve@example.com'", "receipt_content"),
        ("UPDATE postage_private.payments SET ending = 'sent'", "receipt_state"),
        ("DELETE FROM postage_private.outbox", "receipt_state"),
    ] {
        let db = Db::single();
        db.run(record_sql("ann", ""));
        claim(&db, "");
        db.run(format!("SET session_replication_role = replica; {edit}"));
        assert_eq!(db.text("SELECT invariant FROM postage.audit()"), invariant, "{edit}");
    }
}
