//! The demo's second part: a payment, its email and its evidence.

use postage_tests::mail::{self, Provider, Resend, Sender};
use postage_tests::{Db, Kind, Relay, eventually};

use crate::tour::{heading, show};

const PAYMENT: &str = r#"SELECT payment, state, outcome
FROM postage.record_payment('order-1001', 19.90, 'USD', 'fay@example.com', initiated_by => 'checkout',
                            data => '{"name": "Fay", "description": "Pro plan"}')"#;

pub fn play(db: &Db, relay: &Relay) {
    heading("A payment settles, and the application reports it twice");
    show(db, PAYMENT);
    show(db, PAYMENT);

    heading("postage-sender hands one email to a local stand-in for Resend");
    let resend = Resend::start();
    let _sender = Sender::start(db, &resend, "source = 'resend'");
    eventually("the receipt is sent", || db.text(mail::state_sql("order-1001")) == "sent");
    let emails = resend.emails();
    let email = &emails[0];
    let [id, to, subject, text] =
        [&email["id"], &email["to"][0], &email["subject"], &email["text"]]
            .map(|part| part.as_str().expect("a part of the email"));
    println!("To: {to}\nSubject: {subject}\n\n{text}");

    heading("Its delivery is reported twice, and the database holds the whole chain");
    let delivered = Kind::Delivered.of(&mail::reference(db, "order-1001"));
    let delivered = delivered.to(to).with_provider_id(Some(id));
    for _ in 0..2 {
        println!("{}  Resend    fay delivered", relay.resend(&delivered));
    }
    eventually("the relay has settled it", || db.count("postage.backlog") == 0);
    println!();
    show(
        db,
        "SELECT payment, kind, received_at, left(payload_sha256, 12) AS payload_sha256, verification, arrivals, outcome\n\
         FROM postage.receipt_events",
    );
    let evidence = "SELECT jsonb_pretty(jsonb_strip_nulls(postage.evidence(payment => 'order-1001') #- '{messages,0,content}'))";
    println!("{evidence};\n{}\n", db.text(evidence));

    assert_eq!(emails.len(), 1);
    assert_eq!(db.text("SELECT state, status FROM postage.receipts"), "sent|delivered");
}
