//! The demo. Every table that it prints is psql's own output for the query above it.

use postage_tests::process::output;
use postage_tests::signing::SendgridKey;
use postage_tests::{Cluster, Db, Kind, Relay, eventually, webhook};

const SETUP: &str = "\
SELECT postage.create_source('sendgrid', 'sendgrid');
SELECT postage.create_source('resend', 'resend');
SELECT postage.create_wallet('acme');
SELECT postage.top_up('acme', 'invoice-1', 25.00);
SELECT postage.reserve('acme', name, 'email', name || '@example.com', amount => 0.10, reference => name)
FROM unnest(ARRAY['ada', 'ben', 'cyd', 'dee', 'eli']) AS name;";

const WALLETS: &str =
    "SELECT wallet, currency, balance, held, available, floor FROM postage.wallets";

pub fn play() {
    let db = Cluster::new(&[]).db();
    heading("Fund a wallet and reserve five emails at 10 cents");
    println!("{SETUP}\n");
    db.run(SETUP);
    show(&db, WALLETS);

    heading("Providers post signed webhooks to the relay");
    let relay = Relay::start(&db);
    post_webhooks(&relay, &db);

    heading("Only the two emails that arrived for good are paid for, and one is still on hold");
    show(&db, WALLETS);
    show(
        &db,
        "SELECT reference, amount, status, charge_state FROM postage.messages ORDER BY reference",
    );

    heading("The timeline of the late bounce, and its money");
    show(
        &db,
        "SELECT kind, decision, reason, received_at, left(payload_sha256, 12) AS payload_sha256\n\
         FROM postage.events WHERE reference = 'cyd' ORDER BY recorded_at",
    );
    show(
        &db,
        "SELECT step, balance_delta, held_delta FROM postage.ledger WHERE reference = 'cyd' ORDER BY posted_at",
    );

    heading("The event that matched no message waits for review, and the books are sound");
    show(&db, "SELECT id, source, kind, reason, since FROM postage.review_queue");
    show(&db, "SELECT count(*) AS broken_invariants FROM postage.audit()");

    crate::receipt::play(&db, &relay);

    assert_eq!(db.wallet("acme"), "24.8|0.1|24.7");
    assert_eq!(db.count("postage.review_queue"), 1);
    db.assert_sound();
    println!("`make run` starts a cluster and a relay that stay up for you to try.");
}

fn post_webhooks(relay: &Relay, db: &Db) {
    let answered = |status: u16, what: &str| {
        println!("{status}  {what}");
        eventually("the relay has settled it", || db.count("postage.backlog") == 0);
    };
    let deliveries = [Kind::Delivered.of("ada"), Kind::Delivered.of("cyd")];
    let forgery =
        SendgridKey::random().sign("sendgrid", webhook::sendgrid(&[Kind::Delivered.of("eli")]));
    let stranger = Kind::Delivered.of("stranger").without_reference();

    answered(
        relay.sendgrid(&["ada", "ben", "cyd"].map(|m| Kind::Accepted.of(m))),
        "SendGrid  ada, ben and cyd accepted",
    );
    answered(relay.sendgrid(&deliveries), "SendGrid  ada and cyd delivered");
    answered(relay.sendgrid(&deliveries), "SendGrid  the same request again");
    answered(relay.sendgrid(&[Kind::Bounced.of("ben")]), "SendGrid  ben bounced");
    answered(
        relay.sendgrid(&[Kind::Bounced.of("cyd")]),
        "SendGrid  cyd bounced after its delivery",
    );
    answered(relay.resend(&Kind::Delivered.of("dee")), "Resend    dee delivered");
    answered(relay.send(&forgery).status, "forged    eli delivered, signed with another key");
    answered(relay.sendgrid(&[stranger]), "SendGrid  a delivery without a reference");
    println!();
}

pub fn heading(text: &str) {
    println!("== {text}\n");
}

pub fn show(db: &Db, sql: &str) {
    let table = output(db.cluster().client("psql", db.name()).args([
        "--no-psqlrc",
        "--pset=footer=off",
        "-c",
        sql,
    ]));
    println!("{sql};\n{table}\n");
}
