//! A request is stored once, an event is recorded once, and money moves once.

use postage_tests::Kind::*;
use postage_tests::webhook::{sendgrid, unix_now};
use postage_tests::{Db, Relay, in_parallel};

fn assert_charged_once(db: &Db) {
    db.wait_for("SELECT count(*) FROM postage.backlog", "0");
    assert_eq!([db.steps("m"), db.wallet("acme")], ["hold, capture", "99|0|99"]);
    db.assert_sound();
}

fn with_message() -> Db {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    db
}

#[test]
fn a_repeated_request_only_counts_an_arrival() {
    let db = with_message();
    let relay = Relay::start(&db);
    let events = [Delivered.of("m")];
    assert_eq!(in_parallel(16, |_| relay.sendgrid(&events)), [200; 16]);
    assert_charged_once(&db);
    assert_eq!(db.text("SELECT source, arrivals FROM postage.inbox"), "sendgrid|16");
    assert_eq!(db.count("postage.events"), 1);
}

#[test]
fn a_retry_with_a_new_timestamp_is_the_same_request() {
    let db = with_message();
    let relay = Relay::start(&db);
    let event = Delivered.of("m");
    for age in [20, 0] {
        let request = relay.keys.resend.sign_at(
            "resend",
            &event.id,
            event.resend().to_string(),
            unix_now() - age,
        );
        assert_eq!(relay.send(&request).status, 200);
    }
    assert_charged_once(&db);
    assert_eq!(db.text("SELECT arrivals FROM postage.inbox"), "2");
}

#[test]
fn the_event_id_header_and_the_source_are_part_of_a_request() {
    let db = with_message();
    db.run("SELECT postage.create_source('resend-eu', 'resend')");
    let body = Delivered.of("m").resend();
    let ingest = |source, id| {
        db.text(format!(
            "SELECT postage.ingest('{source}', '{body}', headers => '{{\"svix-id\": \"{id}\"}}')"
        ))
    };
    let outcomes = [
        ingest("resend", "a"),
        ingest("resend", "a"),
        ingest("resend", "b"),
        ingest("resend-eu", "a"),
    ];
    assert_eq!(outcomes, ["stored", "repeated", "stored", "stored"]);
    db.settle();
    assert_charged_once(&db);
}

#[test]
fn an_event_is_recorded_once_in_whatever_batch_it_comes() {
    let db = with_message();
    let (delivered, accepted) = (Delivered.of("m"), Accepted.of("m"));
    db.ingest("sendgrid", sendgrid(&[delivered.clone(), delivered.clone()]));
    db.ingest("sendgrid", sendgrid(&[accepted.clone(), delivered.clone()]));
    db.settle();
    db.report(&[delivered, accepted]);
    assert_charged_once(&db);
    assert_eq!((db.count("postage.inbox"), db.count("postage.events")), (3, 2));
}

#[test]
fn a_repeat_under_a_new_id_moves_nothing() {
    let db = with_message();
    db.report(&[Delivered.of("m")]);
    db.report(&[postage_tests::Event { occurred_at: 1, ..Delivered.of("m") }]);
    assert_charged_once(&db);
}

#[test]
fn a_repeat_of_a_parked_event_is_parked_once_and_applied_once() {
    let db = Db::ready();
    let event = Delivered.of("m");
    db.report(&[event.clone(), event.clone()]);
    db.report(std::slice::from_ref(&event));
    assert_eq!(db.count("postage.review_queue"), 1);

    db.reserve("acme", "m", "1");
    db.report(&[event.clone(), event.clone(), event]);
    assert_charged_once(&db);
    assert_eq!((db.count("postage.events"), db.count("postage.review_queue")), (1, 0));
}
