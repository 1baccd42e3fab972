//! One document answers who asked, what was sent, what each callback proved and what followed.

use postage_tests::Kind::*;
use postage_tests::mail::{Provider, Resend, Sender, record_sql, reference, state_sql};
use postage_tests::{Db, Relay};
use serde_json::{Value, json};

use crate::scene;

fn evidence(db: &Db, argument: &str) -> Value {
    let text =
        db.connect_as("postage_auditor").text(format!("SELECT postage.evidence({argument})"));
    serde_json::from_str(&text).unwrap()
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

#[test]
fn a_payments_chain_runs_from_its_initiator_to_the_ledger() {
    let (db, resend) = (Db::ready(), Resend::start());
    db.run("SELECT postage.set_price('email', 0.01)");
    let app = db.connect_as("postage_app");
    app.run(record_sql("ann", "initiated_by => 'checkout', wallet => 'acme'"));
    app.run(record_sql("ann", "initiated_by => 'nightly job', wallet => 'acme'"));
    let (_sender, relay) = (Sender::start(&db, &resend, "source = 'resend'"), Relay::start(&db));
    db.wait_for(state_sql("ann"), "sent");
    let (email, reference) = (&resend.emails()[0], reference(&db, "ann"));
    assert_eq!(email["tags"], json!([{ "name": "postage_ref", "value": reference }]));
    let batch = [Delivered.of(&reference).to("ann@example.com"), Delivered.of("other")];
    for events in [&batch[..1], &batch[..1], &batch] {
        assert_eq!(relay.sendgrid(events), 200);
        db.wait_for("SELECT count(*) FROM postage.backlog", "0");
    }

    let chain = evidence(&db, "payment => 'ann'");
    assert_eq!(chain, evidence(&db, &format!("'{reference}'")));
    assert_eq!(chain["receipt"]["initiated_by"], "checkout");
    assert_eq!(chain["receipt"]["recorded_by"], app.text("SELECT current_user"));
    assert_eq!(each(&chain["steps"], "step"), json!(["repeated"]));
    assert!(chain["steps"][0]["taken_by"].as_str().unwrap().starts_with("nightly job"));
    let message = &chain["messages"][0];
    assert_eq!(message["content"]["html_body"], email["html"]);
    assert_eq!(each(&message["attempts"], "provider_message_id"), json!([email["id"]]));
    assert_eq!(each(&message["events"], "decision"), json!(["capture"]));
    let event = &message["events"][0];
    assert_eq!(each(&event["requests"], "arrivals"), json!([2]));
    assert_eq!(each(&event["repeats"], "decision"), json!(["duplicate"]));
    assert_eq!(each(&message["ledger"], "step"), json!(["hold", "capture"]));
    assert_eq!(message["ledger"][1]["fingerprint"], event["fingerprint"]);

    let flat = "SELECT payment, provider_message_id, kind, payload_sha256, verification, key_id, outcome
                FROM postage.receipt_events WHERE occurred_at IS NOT NULL AND received_at IS NOT NULL";
    let [id, hash] = [&email["id"], &event["payload_sha256"]].map(|text| text.as_str().unwrap());
    assert_eq!(db.text(flat), format!("ann|{id}|delivered|{hash}|verified|current|capture"));
}

#[test]
fn any_message_has_its_chain_and_so_has_a_parked_event() {
    let db = Db::ready();
    scene::fill(&db);
    let refunded = evidence(&db, "'refunded'");
    assert_eq!(refunded["receipt"], Value::Null);
    assert_eq!(each(&refunded["messages"][0]["events"], "decision"), json!(["capture", "refund"]));
    assert_eq!(
        each(&refunded["messages"][0]["ledger"], "step"),
        json!(["hold", "capture", "refund"])
    );
    assert_eq!(
        each(&evidence(&db, "'early'")["messages"][0]["events"], "decision"),
        json!(["parked"])
    );
    for (arguments, code) in
        [("", "PS003"), ("'a', 'b'", "PS003"), ("'none'", "PS004"), ("payment => 'none'", "PS004")]
    {
        assert_eq!(db.error(format!("SELECT postage.evidence({arguments})")).code, code);
    }
}
