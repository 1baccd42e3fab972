//! A wallet from its import to its closing.

use postage_tests::Kind::*;
use postage_tests::db::reserve_sql;
use postage_tests::webhook::provider_id;
use postage_tests::{Db, Relay};

#[test]
fn a_frozen_wallet_refuses_new_holds_and_settles_old_ones() {
    let db = Db::ready();
    db.reserve("acme", "old", "1");
    db.run("SELECT postage.freeze_wallet('acme', 'fraud check')");
    assert_eq!(db.error(reserve_sql("acme", "new", "1")).code, "PS009");
    assert_eq!(db.error("SELECT postage.pay_out('acme', 'k', 1, 'asked')").code, "PS009");
    assert_eq!(db.text(reserve_sql("acme", "old", "1")), "repeated");
    db.report(&[Delivered.of("old")]);
    db.run("SELECT postage.top_up('acme', 'more', 5); SELECT postage.unfreeze_wallet('acme', 'cleared')");
    db.reserve("acme", "new", "1");
    assert_eq!(db.wallet("acme"), "104|1|103");
    db.assert_sound();
}

#[test]
fn only_money_that_is_gone_takes_a_wallet_below_its_floor() {
    let db = Db::ready();
    db.reserve("acme", "m", "30");
    assert_eq!(db.error("SELECT postage.pay_out('acme', 'k', 50.000001, 'asked')").code, "PS001");
    assert_eq!(db.error("SELECT postage.adjust('acme', 'k', -50.000001, 'fee')").code, "PS001");
    db.run("SELECT postage.pay_out('acme', 'out', 50, 'asked'); SELECT postage.pay_out('acme', 'out', 50, 'asked')");
    db.run("SELECT postage.chargeback('acme', 'back', 60, 'disputed'); SELECT postage.chargeback('acme', 'back', 60, 'disputed')");
    assert_eq!(db.text("SELECT trim_scale(debt) FROM postage.wallets"), "10");
    assert_eq!(db.error("SELECT postage.chargeback('acme', 'out', 50, 'asked')").code, "PS002");
    assert_eq!(db.error(reserve_sql("acme", "next", "0.01")).code, "PS001");

    db.run("SELECT postage.adjust('acme', 'goodwill', 1, 'goodwill'); SELECT postage.top_up('acme', 'more', 60)");
    assert_eq!(db.wallet("acme"), "51|30|21");
    db.assert_sound();
}

#[test]
fn the_floor_and_the_low_balance_level_can_change() {
    let db = Db::ready();
    db.run("SELECT postage.set_floor('acme', 99, 'risk'); SELECT postage.set_low_balance('acme', 99.5, 'asked')");
    assert_eq!(db.error(reserve_sql("acme", "m", "2")).code, "PS001");
    assert!(!db.one::<bool>("SELECT is_low FROM postage.wallets"));
    db.run("SELECT postage.set_floor('acme', 0, 'trusted')");
    db.reserve("acme", "m", "100");
    assert!(db.one::<bool>("SELECT is_low FROM postage.wallets"));
    db.run("SELECT postage.set_low_balance('acme', NULL, 'asked')");
    assert!(!db.one::<bool>("SELECT is_low FROM postage.wallets"));
}

#[test]
fn only_an_empty_wallet_closes_and_a_late_refund_is_still_booked() {
    let db = Db::ready();
    let close = "SELECT state FROM postage.close_wallet('acme', 'left')";
    db.reserve("acme", "m", "1");
    db.run("SELECT postage.set_floor('acme', 0, 'leaving'); SELECT postage.pay_out('acme', 'rest', 99, 'leaving')");
    assert_eq!(db.error(close).code, "PS005");
    db.report(&[Delivered.of("m")]);
    assert_eq!([db.text(close), db.text(close)], ["closed"; 2]);
    assert_eq!(db.error(reserve_sql("acme", "next", "0")).code, "PS009");
    assert_eq!(db.error("SELECT postage.top_up('acme', 'again', 1)").code, "PS009");
    db.refusal("SELECT postage.unfreeze_wallet('acme', 'reopen')");

    db.report(&[Bounced.of("m")]);
    assert_eq!(db.wallet("acme"), "1|0|1");
    db.run("SELECT postage.pay_out('acme', 'late', 1, 'late refund')");
    db.assert_sound();
}

#[test]
fn each_change_records_who_when_and_why_once() {
    let db = Db::ready();
    let admin = db.connect_as("postage_admin");
    for call in [
        "set_floor('acme', 5, 'a')",
        "set_low_balance('acme', 9, 'b')",
        "freeze_wallet('acme', 'c')",
        "unfreeze_wallet('acme', 'd', 'kim')",
        "pay_out('acme', 'k', 1, 'e')",
    ] {
        admin.run(format!("SELECT postage.{call}; SELECT postage.{call}"));
    }
    let recorded = db.rows(
        "SELECT reason, changed_by, changed_at FROM postage.changes WHERE wallet = 'acme' AND reason IS NOT NULL
         UNION ALL SELECT reason, posted_by, posted_at FROM postage.ledger WHERE reason IS NOT NULL ORDER BY 3",
    );
    assert_eq!(recorded.iter().map(|row| row[0].as_str()).collect::<String>(), "abcde");
    assert!(
        recorded.iter().all(|row| row[1].contains("postage_admin_user")),
        "a given name must not hide the login: {recorded:?}"
    );
    assert!(recorded[3][1].contains("kim"));
    assert_eq!(db.error("SELECT postage.freeze_wallet('acme', ' ')").code, "PS003");
}

#[test]
fn an_opening_balance_is_not_cash_and_may_be_arrears() {
    let db = Db::fresh();
    for _ in 0..2 {
        db.run("SELECT postage.import_wallet('rich', 50), postage.import_wallet('poor', -7.5), postage.import_wallet('new', 0)");
    }
    assert_eq!(db.error("SELECT postage.import_wallet('rich', 51)").code, "PS002");
    assert_eq!(
        ["rich", "poor", "new"].map(|wallet| db.wallet(wallet)),
        ["50|0|50", "-7.5|0|-7.5", "0|0|0"]
    );
    db.run("SELECT postage.top_up('poor', 'k', 10)");
    let cash = "SELECT trim_scale(sum(debit)) FROM postage.journal
                WHERE account = (SELECT debit_account FROM postage.ledger WHERE step = 'top_up')";
    assert_eq!(db.text(cash), "10");
    assert_eq!(db.text("SELECT trim_scale(sum(imported)), trim_scale(sum(top_ups)) FROM postage.monthly_statements"), "42.5|10");
    db.assert_sound();
}

#[test]
fn messages_in_flight_are_imported_while_their_webhooks_arrive() {
    let db = Db::fresh();
    db.create_sources();
    let relay = Relay::start(&db);
    let report = |kind: postage_tests::Kind, name| {
        assert_eq!(relay.sendgrid(&[kind.of(name).without_reference()]), 200)
    };
    report(Delivered, "held-early");
    report(Bounced, "paid-bounces");
    db.wait_for("SELECT count(*) FROM postage.review_queue", "2");

    // The balance is below the floor, and these holds are taken all the same.
    db.run("SELECT postage.import_wallet('acme', 10)");
    let names = [
        "held-early",
        "held-bounces",
        "held-silent",
        "paid-bounces",
        "paid-delivered",
        "paid-fails",
    ];
    for name in names.iter().chain(&names) {
        db.run(format!(
            "SELECT postage.import_message('acme', '{name}', 'email', '{name}@example.com', 1, '{name}', 'sendgrid', '{}', charged => {})",
            provider_id(name),
            name.starts_with("paid")
        ));
    }
    report(Bounced, "held-bounces");
    report(Accepted, "paid-delivered");
    report(Delivered, "paid-delivered");
    report(Deferred, "paid-fails");
    db.wait_for(
        "SELECT (SELECT count(*) FROM postage.review_queue) + count(*) FROM postage.backlog",
        "0",
    );
    assert_eq!(
        names.map(|name| db.steps(name)),
        ["hold, capture", "hold, release", "hold", "refund", "", ""]
    );
    assert_eq!(db.wallet("acme"), "10|1|9");
    db.assert_sound();
}
