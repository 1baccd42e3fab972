//! What a person does with the review queue, reading requests again, and the quarantine's caps.

use postage_tests::Kind::*;
use postage_tests::webhook::{provider_id, sendgrid};
use postage_tests::{Db, Event};

use crate::signals::{figure, with_clock};

/// Parks an event and returns its id.
fn park(db: &Db, event: &Event) -> String {
    db.report(std::slice::from_ref(event));
    db.text("SELECT max(id) FROM postage.review_queue")
}

/// Reports an event again, in a request that differs from its first.
pub fn repeat(db: &Db, event: &Event) {
    let spaces = " ".repeat(db.count("postage.inbox") as usize);
    assert_eq!(db.ingest("sendgrid", sendgrid(std::slice::from_ref(event)) + &spaces), "stored");
    db.settle();
}

fn mark_sent(db: &Db, reference: &str, id_of: &str) {
    db.run(format!(
        "SELECT postage.mark_sent('{reference}', 'sendgrid', '{}')",
        provider_id(id_of)
    ));
}

#[test]
fn an_attached_event_settles_the_chosen_message_once_and_says_who_chose() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    db.reserve("acme", "other", "1");
    let event = Delivered.of("m").without_reference();
    let id = park(&db, &event);
    assert_eq!(
        db.text(format!("SELECT reference, why FROM postage.likely_messages({id})")),
        "m|same recipient"
    );

    let attach = |to| {
        format!("SELECT charge_state, outcome FROM postage.attach({id}, '{to}', 'ticket 7', 'kim')")
    };
    assert_eq!(db.error(attach("nobody")).code, "PS004");
    assert_eq!(db.text(attach("m")), "captured|attached");
    assert_eq!(db.text(attach("m")), "captured|repeated");
    assert_eq!(db.error(attach("other")).code, "PS002");
    let recorded =
        "SELECT subject, reason, changed_by FROM postage.changes WHERE action = 'attach'";
    assert_eq!(db.text(recorded), "m|ticket 7|kim (postgres)");

    repeat(&db, &event);
    db.run("SELECT postage.reprocess()");
    db.settle();
    assert_eq!((db.count("postage.review_queue"), db.count("postage.events")), (0, 1));
    assert_eq!(db.wallet("acme"), "99|1|98");
    db.assert_sound();
}

#[test]
fn a_repeat_follows_the_decision_even_once_its_own_message_appears() {
    for decision in ["attach({id}, 'chosen', 'why')", "dismiss({id}, 'why')"] {
        let db = Db::ready();
        db.reserve("acme", "chosen", "1");
        db.reserve("acme", "m", "2");
        let event = Delivered.of("m").without_reference();
        db.run(format!("SELECT postage.{}", decision.replace("{id}", &park(&db, &event))));
        let wallet = db.wallet("acme");
        repeat(&db, &event);
        mark_sent(&db, "m", "m");
        repeat(&db, &event);
        repeat(&db, &event);
        db.run("SELECT postage.reprocess()");
        db.settle();
        assert_eq!(
            (db.state("m").as_str(), db.wallet("acme")),
            ("sent|held", wallet),
            "{decision}"
        );
        assert_eq!(db.count("postage.review_queue"), 0);

        db.report(&[Event { occurred_at: event.occurred_at + 60, ..Delivered.of("m") }]);
        assert_eq!(db.state("m"), "delivered|captured");
        db.assert_sound();
    }
}

#[test]
fn a_repeat_of_an_undecided_event_is_the_same_item() {
    let db = Db::ready();
    let event = Delivered.of("m");
    let id = park(&db, &event);
    repeat(&db, &event);
    assert_eq!(db.text(format!("SELECT postage.retry({id}, 'look again')")), "1");
    db.settle();
    assert_eq!(db.text("SELECT id FROM postage.review_queue"), id);
}

#[test]
fn every_reason_has_a_next_step_and_items_are_dismissed_by_filter() {
    let db = Db::ready();
    db.run("SELECT postage.reserve('acme', k, 'email', 'twin@example.com', 1, reference => k) FROM unnest('{a,b}'::text[]) k");
    mark_sent(&db, "a", "twin");
    mark_sent(&db, "b", "twin");
    let twin = || Delivered.of("twin").without_reference();
    db.ingest("sendgrid", "not JSON");
    db.report(&[
        twin(),
        twin().to("copy@example.com"),
        twin().with_provider_id(None),
        Delivered.of("x"),
    ]);
    assert_eq!(
        db.column("SELECT reason FROM postage.review_queue WHERE next_step <> '' ORDER BY 1"),
        ["ambiguous_message", "malformed", "no_reference", "other_recipient", "unknown_message"]
    );
    let likely = "SELECT l.reference, l.why FROM postage.review_queue q, postage.likely_messages(q.id) l WHERE q.reason = 'ambiguous_message'";
    assert_eq!(db.column(likely), ["b|same provider id", "a|same provider id"]);

    let malformed = "ARRAY(SELECT id FROM postage.review_queue WHERE reason = 'malformed')";
    assert_eq!(db.text(format!("SELECT postage.retry({malformed}, 'why')")), "1");
    db.settle();
    let ids =
        db.text("SELECT array_agg(id) FROM postage.review_queue WHERE reason <> 'no_reference'");
    let dismiss = format!("SELECT postage.dismiss('{ids}'::bigint[], 'not ours')");
    assert_eq!([db.text(&dismiss), db.text(&dismiss)], ["4", "0"]);
    assert_eq!(db.ingest("sendgrid", "not JSON"), "malformed");
    assert_eq!(db.text("SELECT reason FROM postage.review_queue"), "no_reference");
    assert_eq!(db.error("SELECT postage.dismiss(1, ' ')").code, "PS003");
    assert_eq!(db.wallet("acme"), "100|2|98");
}

#[test]
fn reading_requests_again_has_no_second_effect() {
    let db = Db::ready();
    crate::scene::fill(&db);
    db.settle();
    let seen = || {
        [
            "SELECT l::text FROM postage.ledger l ORDER BY 1",
            "SELECT fingerprint, decision FROM postage.events ORDER BY 1",
            "SELECT reason, payload_sha256 FROM postage.review_queue ORDER BY 1, 2",
            "SELECT name, labels, value FROM postage.metrics WHERE name LIKE 'events%' ORDER BY 1, 2",
        ]
        .map(|sql| db.text(sql))
    };
    let before = seen();
    assert_eq!(db.text("SELECT postage.reprocess('resend')"), "0");
    assert_eq!(db.text("SELECT postage.reprocess(since => now())"), "0");
    let one = "SELECT postage.reprocess(payload_sha256 => min(payload_sha256)) FROM postage.inbox";
    assert_eq!(db.text(one), "1");
    assert_eq!(db.one::<i64>("SELECT postage.reprocess()"), db.count("postage.inbox"));
    db.settle();
    assert_eq!(seen(), before);
    db.assert_sound();
}

#[test]
fn the_quarantine_is_capped_in_size_and_age_and_a_release_makes_room() {
    let mut db = with_clock();
    let keep = |source: &str, mebibytes: usize| {
        format!(
            "SELECT postage.quarantine('{source}', ('[' || repeat(' ', {mebibytes} << 20) || ']')::bytea, '', '{{}}', NULL, 'wrong_signature')"
        )
    };
    let kept = [0, 60, 60, 60, 60, 60].map(|size| db.text(keep("sendgrid", size)));
    assert_eq!(kept, ["t", "t", "t", "t", "t", "f"]);
    assert_eq!(db.text("SELECT postage.release_quarantined(3, 'right', '{}')"), "stored");
    assert_eq!(db.text(keep("sendgrid", 60)), "t");

    db.set_clock("2031-03-08 08:00Z");
    assert_eq!(db.text(keep("resend", 0)), "t");
    db.settle();
    assert_eq!(db.count("postage.quarantined"), 6);
    db.set_clock("2031-03-08 09:00Z");
    db.settle();
    assert_eq!(db.text("SELECT source FROM postage.quarantined"), "resend");
    assert_eq!(figure(&db, "quarantine_bytes", r#""source": "sendgrid""#), 0.0);
}

#[test]
fn a_mailgun_token_is_kept_for_as_long_as_a_request_could_use_it() {
    let mut db = with_clock();
    db.run("SELECT postage.create_source('mailgun', 'mailgun')");
    let body = |id| {
        format!(
            r#"{{"signature": {{"timestamp": "1", "token": "t"}}, "event-data": {{"id": "{id}"}}}}"#
        )
    };
    assert_eq!(db.ingest("mailgun", body("a")), "stored");
    db.set_clock("2031-03-10 09:00Z");
    db.settle();
    assert_eq!(db.ingest("mailgun", body("b")), "replayed");
    db.set_clock("2031-03-12 09:00Z");
    db.settle();
    assert_eq!(db.count("postage_private.tokens"), 0);
}
