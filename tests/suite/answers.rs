//! What the relay answers, and that only an authentic request is stored.

use postage_tests::Kind::*;
use postage_tests::http::Request;
use postage_tests::relay::RelaySetup;
use postage_tests::signing::{Keys, SENDGRID_SIGNATURE, SENDGRID_TIMESTAMP, SendgridKey};
use postage_tests::webhook::{sendgrid, unix_now};
use postage_tests::{Cluster, Db, Relay, eventually};

#[test]
fn a_missing_wrong_or_malformed_signature_is_refused() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    db.reserve("acme", "m", "1");
    let (event, stranger) = (Delivered.of("m"), Keys::random());
    let (batch, single) = (sendgrid(std::slice::from_ref(&event)), event.resend().to_string());
    let good = [
        (relay.keys.sendgrid.sign("sendgrid", &batch), SENDGRID_SIGNATURE, SENDGRID_TIMESTAMP),
        (relay.keys.resend.sign("resend", &event.id, &single), "svix-signature", "svix-timestamp"),
    ];
    let mut bad = vec![
        stranger.sendgrid.sign("sendgrid", &batch),
        stranger.resend.sign("resend", &event.id, &single),
        relay.keys.resend.sign("sendgrid", &event.id, &batch),
        relay.keys.resend.sign_at("resend", &event.id, &single, unix_now() - 86_400),
        good[1].0.clone().header("svix-id", "another"),
    ];
    for (request, signature, timestamp) in &good {
        bad.extend([request.clone().without(signature), request.clone().without(timestamp)]);
        bad.extend(
            ["", "v1,", "v1,AAAA", "AAAA", "not base64!", "é"]
                .map(|v| request.clone().header(signature, v)),
        );
        bad.extend(
            [(unix_now() + 30).to_string(), "soon".into()]
                .map(|v| request.clone().header(timestamp, v)),
        );
        bad.push(Request { body: [&request.body[..], b" "].concat(), ..request.clone() });
    }
    for request in &bad {
        assert_eq!(relay.send(request).status, 401, "{:?}", request.headers);
    }
    db.settle();
    assert_eq!((db.count("postage.inbox"), db.state("m").as_str()), (0, "reserved|held"));

    assert_eq!(good.map(|(request, ..)| relay.send(&request).status), [200, 200]);
}

#[test]
fn every_key_of_a_source_is_accepted_during_a_rotation() {
    let db = Db::ready();
    let old = SendgridKey::random();
    let relay = RelaySetup {
        config: r#"[sources.sendgrid]
                   provider = "sendgrid"
                   keys = [{ id = "new", env = "SENDGRID_KEY" }, { id = "old", env = "OLD_KEY" }]"#
            .into(),
        environment: vec![("OLD_KEY".into(), old.shown())],
        ..RelaySetup::new(&db)
    }
    .start();
    assert_eq!(relay.sendgrid(&[Delivered.of("a")]), 200);
    assert_eq!(relay.send(&old.sign("sendgrid", sendgrid(&[Delivered.of("b")]))).status, 200);
    assert_eq!(db.text("SELECT key_id FROM postage.inbox ORDER BY 1"), "new\nold");
}

#[test]
fn an_unknown_source_and_an_oversized_body_are_not_stored() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    assert_eq!(relay.send(&relay.keys.sendgrid.sign("nowhere", "[]")).status, 404);
    let padded = |length: usize| format!("[{}]", " ".repeat(length - 2));
    assert_eq!(relay.sendgrid_body(padded((10 << 20) + 1)), 413);
    assert_eq!(db.count("postage.inbox"), 0);
    assert_eq!(relay.sendgrid_body(padded(10 << 20)), 200);
}

#[test]
fn an_authentic_body_that_is_not_json_is_kept_for_review() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    for _ in 0..2 {
        assert_eq!(relay.sendgrid_body("[{\"event\": \"deliv"), 400);
    }
    db.wait_for("SELECT count(*) FROM postage.review_queue", "1");
    assert_eq!((db.count("postage.inbox"), db.count("postage.backlog")), (1, 0));
    db.assert_sound();
}

#[test]
fn a_database_that_is_down_gets_a_503_and_the_retry_lands() {
    let cluster = Cluster::new(&[]);
    let mut db = cluster.db().stocked();
    let relay = Relay::start(&db);
    db.reserve("acme", "m", "1");
    let request = relay.keys.sendgrid.sign("sendgrid", sendgrid(&[Delivered.of("m")]));

    cluster.crash();
    let refused = relay.send(&request);
    assert_eq!((refused.status, refused.header("retry-after").is_some()), (503, true));

    cluster.start();
    db.reconnect();
    eventually("the retry is taken", || relay.send(&request).status == 200);
    db.wait_for("SELECT status, charge_state FROM postage.messages", "delivered|captured");
}

#[test]
fn logs_and_metrics_hold_no_key_body_or_address() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    relay.sendgrid(&[Bounced.of("private")]);
    relay.sendgrid_body("private@example.com");
    relay.send(&SendgridKey::random().sign("sendgrid", sendgrid(&[Bounced.of("private")])));
    db.wait_for("SELECT count(*) FROM postage.backlog", "0");
    let shown = relay.process.log() + &relay.get("/metrics").body;
    assert!(shown.contains("sendgrid"));
    for secret in ["example.com", &relay.keys.resend.shown()[6..], &relay.keys.sendgrid.shown()] {
        assert!(!shown.contains(secret), "{shown}");
    }
}
