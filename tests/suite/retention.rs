//! Rules drop content after their period, and nothing that is unapplied or under a legal hold.

use postage_tests::Db;
use postage_tests::Kind::*;
use postage_tests::webhook::{provider_id, sendgrid};

use crate::review::repeat;
use crate::scene;
use crate::signals::with_clock;

const ALL_RULES: &str = "SELECT postage.set_retention(what, '30 days')
                         FROM unnest('{bodies,addresses,receipts,dismissed_events}'::text[]) what";

/// The references that stored bodies name.
fn bodies(db: &Db) -> String {
    db.column("SELECT DISTINCT e.reference FROM postage.requests r, postage.parse(r.provider, r.body) e WHERE r.body IS NOT NULL ORDER BY 1")
        .join(" ")
}

fn addresses(db: &Db) -> String {
    db.column("SELECT reference FROM postage.recipients WHERE recipient IS NOT NULL ORDER BY 1")
        .join(" ")
}

fn deliver(db: &Db, wallet: &str, reference: &str) {
    db.reserve(wallet, reference, "1");
    db.report(&[Delivered.of(reference)]);
}

fn go_to(db: &mut Db, day: &str) {
    db.set_clock(&format!("2031-{day} 12:00Z"));
    db.settle();
    db.assert_sound();
}

#[test]
fn nothing_goes_without_a_rule_and_a_source_without_one_is_pointed_out() {
    let mut db = with_clock();
    let unstated =
        "SELECT subject FROM postage.alerts WHERE name = 'retention_unstated' ORDER BY 1";
    assert_eq!(db.column(unstated), ["resend", "sendgrid"]);
    deliver(&db, "acme", "m");
    go_to(&mut db, "12-01");
    db.run("SELECT postage.set_retention('bodies', 'Forever', 'sendgrid')");
    assert_eq!(db.column(unstated), ["resend"]);
    db.run("SELECT postage.set_retention('bodies', '1 day')");
    db.settle();
    assert_eq!([bodies(&db), addresses(&db), db.text(unstated)], ["m", "m", ""]);
    db.run("SELECT postage.set_retention('bodies', '6 months', 'sendgrid')");
    db.settle();
    assert_eq!([bodies(&db), addresses(&db)], ["", "m"]);
}

#[test]
fn a_period_that_may_be_a_slip_is_refused() {
    let db = Db::ready();
    for arguments in [
        "'bodies', '90'",
        "'bodies', '6m'",
        "'bodies', '-1 year'",
        "'bodies', 'soon'",
        "'bodies', ''",
        "'bodies', NULL",
        "'ledger', '1 day'",
        "'addresses', '1 day', 'resend'",
    ] {
        assert_eq!(
            db.error(format!("SELECT postage.set_retention({arguments})")).code,
            "PS003",
            "{arguments}"
        );
    }
    assert_eq!(db.count("postage.retention WHERE is_stated"), 0);
}

#[test]
fn what_is_dropped_leaves_the_books_duplicates_vetoes_and_keys_as_they_were() {
    let mut db = with_clock();
    db.run(ALL_RULES);
    db.reserve("acme", "old", "1");
    let (delivered, dismissed) = (Delivered.of("old"), Delivered.of("stranger"));
    let batch = [delivered.clone(), dismissed.clone()];
    db.report(&batch);
    db.run("SELECT postage.dismiss(id, 'not ours') FROM postage.review_queue");
    go_to(&mut db, "03-30");
    deliver(&db, "acme", "young");
    assert_eq!([bodies(&db), addresses(&db)], ["old stranger young", "old young"]);
    let books = scene::views(&db);

    go_to(&mut db, "04-02");
    assert_eq!([bodies(&db), addresses(&db)], ["young", "young"]);
    assert_eq!(
        db.column("SELECT what, cause, items FROM postage.deletions ORDER BY 1"),
        ["addresses|retention|1", "bodies|retention|1", "dismissed_events|retention|1"]
    );
    for view in ["postage.ledger", "postage.messages", "postage.wallets"] {
        assert_eq!(scene::views(&db)[view], books[view]);
    }

    assert_eq!(db.ingest("sendgrid", sendgrid(&batch)), "repeated");
    assert_eq!(bodies(&db), "young");
    db.reserve("acme", "stranger", "1");
    repeat(&db, &delivered);
    repeat(&db, &dismissed);
    assert_eq!((db.count("postage.events"), db.state("stranger").as_str()), (3, "reserved|held"));
    assert_eq!(db.text(postage_tests::db::reserve_sql("acme", "old", "1")), "repeated");
    let other =
        "SELECT postage.reserve('acme', 'old', 'email', 'x@example.com', 1, reference => 'old')";
    assert_eq!(db.error(other).code, "PS002");
    db.report(&[Bounced.of("old").to("copy@example.com")]);
    assert_eq!(db.state("old"), "delivered|captured");
    db.report(&[Bounced.of("old")]);
    assert_eq!(db.state("old"), "bounced|refunded");
    db.assert_sound();
}

#[test]
fn what_is_unapplied_stays_until_it_is_dealt_with() {
    let mut db = with_clock();
    db.run(ALL_RULES);
    db.run("SELECT postage.set_policy('email', hold_for => '60 days')");
    db.reserve("acme", "open", "1");
    db.run("SELECT postage.record_payment('p', 5, 'USD', 'payer@example.com')");
    db.report(&[Delivered.of("parked")]);
    db.ingest("sendgrid", r#"[{"event": "teleported"}]"#);
    db.ingest("sendgrid", "not JSON");
    db.settle();
    db.ingest("sendgrid", sendgrid(&[Delivered.of("open")]));
    db.set_clock("2031-04-05 12:00Z");
    while db.one::<bool>("SELECT more FROM postage.maintain()") {}
    assert_eq!(db.count("postage.deletions"), 0);

    db.settle();
    db.run(
        "SELECT postage.dismiss(ARRAY(SELECT id FROM postage.review_queue), 'why');
         SELECT postage.dismiss_unknown('sendgrid', 'teleported', 'why');
         SELECT postage.cancel_receipt('p', 'why')",
    );
    go_to(&mut db, "04-06");
    assert_eq!((db.count("postage.inbox WHERE NOT erased"), addresses(&db).as_str()), (0, ""));
    assert_eq!(db.text("SELECT recipient, subject FROM postage.receipt_contents"), "NULL|NULL");
    assert_eq!(db.count("postage.unknown_types"), 0);
}

#[test]
fn each_sort_of_legal_hold_keeps_its_own_and_no_more_until_released() {
    let mut db = with_clock();
    db.fund("sued", "100");
    for reference in ["free", "named", "person"] {
        deliver(&db, "acme", reference);
    }
    db.reserve("sued", "tenant", "1");
    db.run(format!("SELECT postage.mark_sent('tenant', 'sendgrid', '{}')", provider_id("tenant")));
    db.report(&[Delivered.of("tenant").without_reference()]);
    db.reserve("sued", "chosen", "1");
    db.report(&[Delivered.of("x").without_reference()]);
    db.ingest("resend", r#"{"type": "email.sent", "data": {"email_id": "1"}}"#);
    db.settle();
    db.run(
        "SELECT postage.attach(id, 'chosen', 'why') FROM postage.review_queue WHERE source = 'sendgrid';
         SELECT postage.dismiss(id, 'why') FROM postage.review_queue;
         SELECT postage.record_payment(p, 5, 'USD', 'payer@example.com'), postage.cancel_receipt(p, 'why')
         FROM unnest('{disputed,plain}'::text[]) p",
    );
    db.settle();
    for (name, scope) in [
        ("all", ""),
        ("w", ", wallet => 'sued'"),
        ("m", ", reference => 'named'"),
        ("r", ", recipient => 'Some One <PERSON@example.com>'"),
        ("s", ", source => 'resend'"),
        ("p", ", payment => 'disputed'"),
    ] {
        let place = format!("SELECT postage.place_legal_hold('{name}', 'case 1'{scope})");
        assert_eq!([db.text(&place), db.text(&place)], ["placed", "repeated"]);
    }
    for (arguments, code) in [
        ("'w', 'why', wallet => 'acme'", "PS002"),
        ("'new', 'why', wallet => 'seud'", "PS004"),
        ("'new', 'why', wallet => 'acme', source => 'resend'", "PS003"),
        ("'new', 'for a@example.com', recipient => 'a@example.com'", "PS003"),
    ] {
        assert_eq!(db.error(format!("SELECT postage.place_legal_hold({arguments})")).code, code);
    }
    db.run(ALL_RULES);
    go_to(&mut db, "05-01");
    assert_eq!(db.count("postage.deletions"), 0);

    db.run("SELECT postage.release_legal_hold('all', 'narrowed')");
    db.settle();
    let erased = "SELECT e.reference FROM postage.inbox JOIN postage.events e USING (payload_sha256) WHERE erased";
    assert_eq!([db.text(erased), addresses(&db)], ["free", "chosen named person tenant"]);
    assert_eq!(
        db.text("SELECT payment FROM postage.receipt_contents WHERE recipient IS NOT NULL"),
        "disputed"
    );

    db.run("SELECT postage.release_legal_hold(name, 'over') FROM postage.legal_holds");
    db.settle();
    assert_eq!((db.count("postage.inbox WHERE NOT erased"), addresses(&db).as_str()), (0, ""));
    db.assert_sound();
}

#[test]
fn retention_goes_round_rows_that_others_hold() {
    let mut db = with_clock();
    db.reserve("acme", "locked", "1");
    let event = [Delivered.of("locked")];
    db.report(&event);
    deliver(&db, "acme", "free");
    go_to(&mut db, "05-01");
    let app = db.connect();
    app.run("BEGIN; SELECT postage.mark_sent('locked', 'sendgrid', 'id')");
    app.ingest("sendgrid", sendgrid(&event));
    db.run(ALL_RULES);
    db.run("SET lock_timeout = 1");
    db.settle();
    assert_eq!([bodies(&db), addresses(&db)], ["locked", "locked"]);
    app.run("COMMIT");
    go_to(&mut db, "05-02");
    assert_eq!([bodies(&db), addresses(&db)], ["", ""]);
}

#[test]
fn a_long_history_goes_in_small_batches() {
    let mut db = with_clock();
    db.run(
        "CREATE TABLE keys AS SELECT array_agg('k' || n) AS k FROM generate_series(1, 6000) n;
         SELECT count(*) FROM keys, postage.reserve_many('acme', k, 'email', k, array_fill(0.001, '{6000}'), refs => k);
         SELECT count(*) FROM keys, postage.cancel_many(k);
         SELECT count(*) FROM keys, unnest(k) key, postage.ingest('sendgrid', '[]', key)",
    );
    db.settle();
    db.run(ALL_RULES);
    db.set_clock("2031-05-01 12:00Z");
    assert!(db.one::<bool>("SELECT more FROM postage.maintain()"));
    db.settle();
    let dropped =
        "SELECT what, sum(items), max(items) FROM postage.deletions GROUP BY 1 ORDER BY 1";
    assert_eq!(db.column(dropped), ["addresses|6000|500", "bodies|6000|500"]);
    db.assert_sound();
}
