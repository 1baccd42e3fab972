//! The rules can be asked from SQL, and answer as the worker acts.

use postage_tests::Kind::{self, *};
use postage_tests::model::{ChargeOn, Message, Money};
use postage_tests::webhook::{provider_id, sendgrid};
use postage_tests::{Db, Event};

#[test]
fn parse_shows_what_the_worker_would_record_and_stores_nothing() {
    let db = Db::ready();
    let events =
        [Delivered, Bounced].map(|kind| Event { occurred_at: 1_700_000_000, ..kind.of("m") });
    let parse = format!("postage.parse('sendgrid', '\\x{}')", hex::encode(sendgrid(&events)));
    let rest = format!("m|{}|m@example.com|2023-11-14 22:13:20+00", provider_id("m"));
    assert_eq!(
        db.text(format!(
            "SELECT kind, reference, provider_message_id, recipient, occurred_at FROM {parse}"
        )),
        format!("delivered|{rest}\nbounced|{rest}")
    );
    assert_eq!(db.count("postage.inbox"), 0);
    assert_eq!(db.error("SELECT postage.parse('sendgrid', '[')").code, "PS011");

    db.reserve("acme", "m", "1");
    db.report(&events);
    assert_eq!(db.count(format!("postage.events JOIN {parse} USING (fingerprint, kind)")), 2);
}

#[test]
fn a_fingerprint_is_sha256_over_fields_with_their_lengths() {
    let db = Db::fresh();
    let by_hand = "encode(sha256(int4send(6) || 'resend' || int4send(2) || 'ab' || int4send(1) || 'c'), 'hex')";
    assert!(db.one::<bool>(format!("SELECT postage.fingerprint('resend', 'ab', 'c') = {by_hand}")));
    assert!(
        db.one::<bool>(format!("SELECT postage.fingerprint('resend', 'a', 'bc') <> {by_hand}"))
    );
}

#[test]
fn decide_agrees_with_the_model_on_every_pair_of_events() {
    let db = Db::fresh();
    for (charge_on, policy) in
        [(ChargeOn::Delivered, "delivered"), (ChargeOn::Accepted, "accepted")]
    {
        for (first, second) in
            Kind::ALL.into_iter().flat_map(|first| Kind::ALL.map(|second| (first, second)))
        {
            let message =
                Message { seen: [first, second].into(), ..Message::new(Money(1), charge_on) };
            let decided = db.text(format!(
                "SELECT status, next_charge_state = 'captured', next_charge_state = 'held'
                 FROM postage.decide('{1}', '{0}', '{policy}', (postage.decide('{0}', '', '{policy}')).next_charge_state)",
                first.name(),
                second.name()
            ));
            let flag = |amount| if amount == Money::ZERO { 'f' } else { 't' };
            let expected = format!(
                "{}|{}|{}",
                message.status(),
                flag(message.charged()),
                flag(message.held())
            );
            assert_eq!(decided, expected, "{first:?} then {second:?}, charged when {policy}");
        }
    }
}

#[test]
fn the_transitions_hold_four_edges_and_no_others() {
    let edges = "SELECT DISTINCT charge_state, next_charge_state, step FROM postage.transitions
                 WHERE charge_state <> next_charge_state OR step IS NOT NULL ORDER BY 1, 2";
    assert_eq!(
        Db::fresh().column(edges),
        [
            "captured|refunded|refund",
            "held|captured|capture",
            "held|released|release",
            "released|captured|capture"
        ]
    );
}
