//! What events, cancellations, refunds and the clock do to a message and its wallet.

use postage_tests::Kind::{self, *};
use postage_tests::{Cluster, Db, Event, Relay, eventually};

/// Events in arrival order, `status|charge_state`, and the ledger.
type Case = (&'static [Kind], &'static str, &'static str);

const ON_DELIVERED: &[Case] = &[
    (&[Accepted, Deferred], "deferred|held", "hold"),
    (&[Deferred, Accepted, Opened, Clicked], "deferred|held", "hold"),
    (&[Opened], "reserved|held", "hold"),
    (&[Delivered, Delivered, Accepted, Complained], "delivered|captured", "hold, capture"),
    (&[Bounced], "bounced|released", "hold, release"),
    (&[Rejected], "rejected|released", "hold, release"),
    (&[Failed], "failed|released", "hold, release"),
    (&[Delivered, Bounced], "bounced|refunded", "hold, capture, refund"),
    (&[Bounced, Delivered], "bounced|released", "hold, release"),
    (&[Delivered, Failed], "delivered|captured", "hold, capture"),
    (&[Failed, Delivered], "delivered|captured", "hold, release, capture"),
    (
        &[Failed, Delivered, Bounced, Delivered],
        "bounced|refunded",
        "hold, release, capture, refund",
    ),
];

const ON_ACCEPTED: &[Case] = &[
    (&[Accepted], "accepted|captured", "hold, capture"),
    (&[Deferred], "deferred|captured", "hold, capture"),
    (&[Failed], "failed|captured", "hold, capture"),
    (&[Delivered], "delivered|captured", "hold, capture"),
    (&[Accepted, Rejected], "rejected|refunded", "hold, capture, refund"),
    (&[Rejected, Delivered], "delivered|released", "hold, release"),
    (&[Accepted, Delivered, Bounced], "bounced|refunded", "hold, capture, refund"),
];

/// Reserves a dollar for each case, lets `post` send its events, and checks where they end.
fn check(db: &Db, cases: &[Case], post: impl Fn(&[Event])) {
    for (n, (kinds, state, ledger)) in cases.iter().enumerate() {
        let reference = format!("m{n}");
        db.reserve("acme", &reference, "1");
        post(&kinds.iter().map(|kind| kind.of(&reference)).collect::<Vec<_>>());
        assert_eq!(
            (db.state(&reference).as_str(), db.steps(&reference).as_str()),
            (*state, *ledger),
            "{kinds:?}"
        );
    }
    let count = |state| cases.iter().filter(|case| case.1.ends_with(state)).count();
    let (balance, held) = (100 - count("captured"), count("held"));
    assert_eq!(db.wallet("acme"), format!("{balance}|{held}|{}", balance - held));
    assert_eq!(db.count("postage.review_queue"), 0);
    db.assert_sound();
}

fn one_by_one(db: &Db, events: &[Event], post: impl Fn(&Event) -> u16) {
    for event in events {
        assert_eq!(post(event), 200);
        eventually("the relay has settled it", || db.count("postage.backlog") == 0);
    }
}

#[test]
fn sendgrid_webhooks_settle_holds() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    check(&db, ON_DELIVERED, |events| {
        one_by_one(&db, events, |e| relay.sendgrid(std::slice::from_ref(e)))
    });
}

#[test]
fn resend_webhooks_settle_holds() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    check(&db, ON_DELIVERED, |events| one_by_one(&db, events, |event| relay.resend(event)));
}

#[test]
fn a_batch_is_folded_event_by_event() {
    let db = Db::ready();
    check(&db, ON_DELIVERED, |events| db.report(events));
}

#[test]
fn the_accepted_policy_charges_as_carriers_do() {
    let db = Db::ready();
    db.run("SELECT postage.set_policy('email', charge_on => 'accepted')");
    check(&db, ON_ACCEPTED, |events| db.report(events));
}

#[test]
fn a_policy_is_fixed_at_reserve_and_a_wallets_own_wins() {
    let db = Db::ready();
    db.fund("other", "100");
    db.reserve("acme", "before", "1");
    db.run("SELECT postage.set_policy('email', charge_on => 'accepted')");
    db.run("SELECT postage.set_policy('email', charge_on => 'delivered', wallet => 'other')");
    db.reserve("acme", "after", "1");
    db.reserve("other", "own", "1");
    db.report(&["before", "after", "own"].map(|m| Accepted.of(m)));
    assert_eq!(
        ["before", "after", "own"].map(|m| db.state(m)),
        ["accepted|held", "accepted|captured", "accepted|held"]
    );
}

#[test]
fn every_event_is_on_the_timeline_with_its_decision_and_its_body() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    let events = [Delivered, Accepted, Complained, Bounced]
        .map(|kind| Event { occurred_at: 1_700_000_000, ..kind.of("m") });
    db.report(&events);
    assert_eq!(
        db.text(
            "SELECT string_agg(kind, ' ' ORDER BY kind), count(decision), min(occurred_at), max(occurred_at)
             FROM postage.events JOIN postage.inbox USING (payload_sha256, received_at) WHERE reference = 'm'"
        ),
        "accepted bounced complained delivered|4|2023-11-14 22:13:20+00|2023-11-14 22:13:20+00"
    );
    let digest = ring::digest::digest(
        &ring::digest::SHA256,
        postage_tests::webhook::sendgrid(&events).as_bytes(),
    );
    assert_eq!(db.text("SELECT payload_sha256 FROM postage.inbox"), hex::encode(digest));
}

#[test]
fn an_unknown_type_is_stored_and_moves_nothing() {
    let db = Db::ready();
    let relay = Relay::start(&db);
    db.reserve("acme", "m", "1");
    db.reserve("acme", "next", "1");
    let mut unknown = Delivered.of("m").sendgrid();
    unknown["event"] = "teleported".into();
    assert_eq!(
        relay.sendgrid_body(format!("[{unknown},{}]", Delivered.of("next").sendgrid())),
        200
    );
    db.wait_for("SELECT count(*) FROM postage.backlog", "0");
    assert_eq!([db.state("m"), db.state("next")], ["reserved|held", "delivered|captured"]);
    assert_eq!(db.count("postage.inbox"), 1);
    assert_eq!(
        db.text("SELECT source, provider_type, events FROM postage.unknown_types"),
        "sendgrid|teleported|1"
    );
    db.assert_sound();
}

#[test]
fn an_ignored_event_is_never_parked() {
    let db = Db::ready();
    db.ingest(
        "sendgrid",
        r#"[{"event": "group_resubscribe", "email": "a@example.com", "timestamp": 1}]"#,
    );
    db.settle();
    assert_eq!((db.count("postage.review_queue"), db.count("postage.backlog")), (0, 0));
}

#[test]
fn cancel_releases_until_the_provider_has_reported() {
    let db = Db::ready();
    for reference in ["unsent", "reported", "late"] {
        db.reserve("acme", reference, "1");
    }
    db.report(&[Accepted.of("reported")]);
    db.run("SELECT postage.cancel('unsent'); SELECT postage.cancel('unsent'); SELECT postage.cancel('late')");
    assert_eq!(db.error("SELECT postage.cancel('reported')").code, "PS005");
    assert_eq!(db.error("SELECT postage.cancel('nobody')").code, "PS004");
    assert_eq!([db.state("unsent"), db.steps("unsent")], ["cancelled|released", "hold, release"]);

    db.report(&[Delivered.of("late")]);
    assert_eq!(
        [db.state("late"), db.steps("late")],
        ["delivered|captured", "hold, release, capture"]
    );
    assert_eq!(db.wallet("acme"), "99|1|98");
    db.assert_sound();
}

#[test]
fn mark_sent_never_moves_a_status_back() {
    let db = Db::ready();
    db.reserve("acme", "slow", "1");
    db.reserve("acme", "fast", "1");
    db.report(&[Delivered.of("fast")]);
    for _ in 0..2 {
        db.run("SELECT postage.mark_sent('slow', 'sendgrid', 'a'); SELECT postage.mark_sent('fast', 'sendgrid', 'b')");
    }
    db.settle();
    assert_eq!([db.state("slow"), db.state("fast")], ["sent|held", "delivered|captured"]);
    assert_eq!(db.error("SELECT postage.mark_sent('slow', 'sendgrid', 'another')").code, "PS002");
    assert_eq!(db.error("SELECT postage.mark_sent('nobody', 'sendgrid', 'c')").code, "PS004");
    assert_eq!(db.error("SELECT postage.mark_sent('slow', 'nowhere', 'c')").code, "PS004");
    db.assert_sound();
}

#[test]
fn an_operators_refund_is_final() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    assert_eq!(db.error("SELECT postage.refund('m', 'goodwill')").code, "PS005");
    db.report(&[Delivered.of("m")]);
    db.run("SELECT postage.refund('m', 'goodwill'); SELECT postage.refund('m', 'goodwill')");
    db.report(&[Delivered.of("m"), Bounced.of("m")]);
    assert_eq!([db.state("m"), db.steps("m")], ["bounced|refunded", "hold, capture, refund"]);
    assert_eq!(db.wallet("acme"), "100|0|100");
    db.assert_sound();
}

fn expires(db: &Db, reference: &str) {
    eventually("the hold expires", || {
        db.settle();
        db.state(reference) == "expired|released"
    });
}

#[test]
fn a_hold_expires_and_a_late_delivery_is_still_charged() {
    let db = Db::ready();
    db.reserve("acme", "patient", "1");
    db.run("SELECT postage.set_policy('email', hold_for => '1 second')");
    db.reserve("acme", "brief", "79");
    expires(&db, "brief");
    assert_eq!([db.state("patient"), db.wallet("acme")], ["reserved|held", "100|1|99"]);

    // The released money is spent again, so the late capture takes the wallet past zero.
    db.run("SELECT postage.set_policy('email')");
    db.reserve("acme", "spent", "79");
    db.report(&[Delivered.of("spent"), Delivered.of("brief")]);
    assert_eq!([db.steps("brief"), db.wallet("acme")], ["hold, release, capture", "-58|1|-59"]);
    let debt = "SELECT trim_scale(debt), wallet IN (SELECT subject FROM postage.alerts WHERE name = 'wallet_in_debt')
                FROM postage.wallets";
    assert_eq!(db.text(debt), "58|t");
    db.run("SELECT postage.top_up('acme', 'second', 100)");
    assert_eq!(db.wallet("acme"), "42|1|41");
    assert_eq!(db.text(debt), "0|f");
    db.assert_sound();
}

#[test]
fn a_hold_lasts_96_hours_unless_its_policy_says_otherwise() {
    let mut db = Cluster::new(&["fsync = off"]).db();
    db.set_clock("2031-01-01 00:00Z");
    db = db.stocked();
    db.reserve("acme", "m", "1");
    db.set_clock("2031-01-04 23:30Z");
    db.settle();
    assert_eq!(db.state("m"), "reserved|held");
    db.set_clock("2031-01-05 00:30Z");
    expires(&db, "m");
    db.assert_sound();
}

#[test]
fn a_hold_does_not_expire_past_a_request_in_the_backlog() {
    let db = Db::ready();
    db.run("SELECT postage.set_policy('email', hold_for => '1 second')");
    db.ingest("sendgrid", postage_tests::webhook::sendgrid(&[Delivered.of("m")]));
    db.reserve("acme", "m", "1");
    db.run("SELECT pg_sleep(1.2)");
    while db.one("SELECT more FROM postage.maintain()") {}
    db.settle();
    assert_eq!(db.steps("m"), "hold, capture");
}
