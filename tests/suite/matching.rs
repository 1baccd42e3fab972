//! How an event finds its message, and what happens while it cannot.

use postage_tests::Kind::*;
use postage_tests::webhook::provider_id;
use postage_tests::{Db, Relay, quote};

fn mark_sent(db: &Db, reference: &str, id: &str) {
    db.run(format!("SELECT postage.mark_sent('{reference}', 'sendgrid', '{id}')"));
}

#[test]
fn an_event_without_a_reference_is_matched_by_the_providers_id() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    db.reserve("acme", "m", "1");
    mark_sent(&db, "m", &provider_id("m"));
    assert_eq!(relay.sendgrid(&[Delivered.of("m").without_reference()]), 200);
    db.wait_for("SELECT status, charge_state FROM postage.messages", "delivered|captured");
}

#[test]
fn an_address_alone_finds_no_message() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    db.reserve("acme", "m", "1");
    assert_eq!(
        relay.sendgrid(&[Delivered.of("m").without_reference().with_provider_id(None)]),
        200
    );
    db.wait_for("SELECT count(id), count(reason), count(since) FROM postage.review_queue", "1|1|1");
    assert_eq!((db.state("m").as_str(), db.count("postage.backlog")), ("reserved|held", 0));
    db.assert_sound();
}

#[test]
fn an_event_before_its_message_is_applied_when_the_message_appears() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    assert_eq!(relay.resend(&Delivered.of("m")), 200);
    db.wait_for("SELECT count(*) FROM postage.review_queue", "1");
    db.reserve("acme", "m", "1");
    db.wait_for("SELECT status, charge_state FROM postage.messages", "delivered|captured");
    assert_eq!((db.count("postage.review_queue"), db.count("postage.events")), (0, 1));
    db.assert_sound();
}

#[test]
fn parked_events_are_applied_in_arrival_order_when_their_id_appears() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    db.report(&[Delivered.of("m").without_reference()]);
    db.report(&[Bounced.of("m").without_reference()]);
    assert_eq!(db.count("postage.review_queue"), 2);
    mark_sent(&db, "m", &provider_id("m"));
    db.settle();
    assert_eq!(
        (db.steps("m").as_str(), db.count("postage.review_queue")),
        ("hold, capture, refund", 0)
    );
    db.assert_sound();
}

#[test]
fn the_reference_wins_and_an_unknown_one_falls_back_on_the_id() {
    let db = Db::ready();
    for reference in ["a", "b"] {
        db.run(format!("SELECT postage.reserve('acme', '{reference}', 'email', 'x@example.com', 1, reference => '{reference}')"));
    }
    mark_sent(&db, "b", "id-b");
    db.report(&[Delivered.of("a").to("x@example.com").with_provider_id(Some("id-b"))]);
    assert_eq!([db.state("a"), db.state("b")], ["delivered|captured", "sent|held"]);
    db.report(&[Bounced.of("mangled").to("x@example.com").with_provider_id(Some("id-b"))]);
    assert_eq!([db.state("a"), db.state("b")], ["delivered|captured", "bounced|released"]);
}

#[test]
fn a_providers_id_counts_only_within_its_source() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    db.run(format!("SELECT postage.mark_sent('m', 'resend', '{}')", provider_id("m")));
    db.report(&[Delivered.of("m").without_reference()]);
    assert_eq!((db.state("m").as_str(), db.count("postage.review_queue")), ("sent|held", 1));
}

#[test]
fn the_address_chooses_among_messages_that_share_an_id() {
    let db = Db::ready();
    for reference in ["a", "b", "c"] {
        db.reserve("acme", reference, "1");
    }
    mark_sent(&db, "a", "shared");
    mark_sent(&db, "b", "shared");
    db.report(
        &[Bounced.of("a"), Delivered.of("b"), Delivered.of("c")]
            .map(|e| e.without_reference().with_provider_id(Some("shared"))),
    );
    assert_eq!(
        ["a", "b", "c"].map(|m| db.state(m)),
        ["bounced|released", "delivered|captured", "reserved|held"]
    );

    mark_sent(&db, "c", "shared");
    db.settle();
    assert_eq!(db.state("c"), "delivered|captured");
    db.assert_sound();
}

#[test]
fn a_locked_message_holds_up_no_other_that_shares_its_id() {
    let db = Db::ready();
    for reference in ["a", "b"] {
        db.reserve("acme", reference, "1");
        mark_sent(&db, reference, "shared");
    }
    let application = db.connect();
    application.run("BEGIN; SELECT postage.mark_sent('a', 'sendgrid', 'shared')");
    db.report(
        &["a", "b"].map(|m| Delivered.of(m).without_reference().with_provider_id(Some("shared"))),
    );
    assert_eq!(["a", "b"].map(|m| db.state(m)), ["sent|held", "delivered|captured"]);
    application.run("COMMIT");
    postage_tests::eventually("the other one is settled", || {
        db.settle();
        db.state("a") == "delivered|captured"
    });
    db.assert_sound();
}

#[test]
fn an_early_event_for_a_shared_id_waits_for_its_own_recipient() {
    let db = Db::ready();
    db.reserve("acme", "first", "1");
    db.reserve("acme", "second", "1");
    mark_sent(&db, "first", "shared");
    db.report(&[Delivered.of("second").without_reference().with_provider_id(Some("shared"))]);
    mark_sent(&db, "second", "shared");
    db.settle();
    assert_eq!([db.state("first"), db.state("second")], ["sent|held", "delivered|captured"]);
}

#[test]
fn an_event_about_a_copy_goes_on_the_timeline_and_moves_nothing() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    db.report(&[Delivered.of("m").to("archive@example.com")]);
    assert_eq!(db.state("m"), "reserved|held");
    db.report(&[Delivered.of("m"), Bounced.of("m").to("archive@example.com")]);
    assert_eq!([db.state("m"), db.steps("m")], ["delivered|captured", "hold, capture"]);
    assert_eq!(
        (db.count("postage.events WHERE reference = 'm'"), db.count("postage.review_queue")),
        (3, 0)
    );
    db.assert_sound();
}

#[test]
fn addresses_compare_as_people_mean_them() {
    let db = Db::ready();
    let pairs = [
        ("Ada@Example.COM", "ada@example.com"),
        ("Ada Lovelace <ada@example.com>", "ADA@example.com"),
        ("\"Lovelace, Ada\" <ada@example.com>", "ada@example.com"),
        (" ada@example.com\n", "Ada <ada@example.com>"),
        ("+4520123456", "4520123456"),
        ("+44 07700 900123", "+447700900123"),
        ("07 12 34 56 78", "+2250712345678"),
    ];
    for (n, (reserved, reported)) in pairs.iter().enumerate() {
        db.run(format!(
            "SELECT postage.reserve('acme', '{n}', 'any', {}, 1, reference => '{n}')",
            quote(reserved)
        ));
        db.report(&[Delivered.of(&n.to_string()).to(reported)]);
        assert_eq!(db.state(&n.to_string()), "delivered|captured", "{reserved:?} is {reported:?}");
    }
}

#[test]
fn a_source_may_name_its_own_reference_field() {
    let db = Db::ready();
    db.run("SELECT postage.create_source('shop', 'sendgrid', reference_field => 'order')");
    db.reserve("acme", "m", "1");
    let mut event = Delivered.of("m").without_reference().sendgrid();
    event["order"] = "m".into();
    db.ingest("shop", format!("[{event}]"));
    db.settle();
    assert_eq!(db.state("m"), "delivered|captured");
}
