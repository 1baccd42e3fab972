//! `docs/example.js`, run as an application's user against a mock of Resend.

use std::process::Command;

use postage_tests::mail::{Provider, Resend, SECRET};
use postage_tests::{Db, Kind, repository};
use serde_json::Value;

fn start() -> (Db, Resend) {
    let db = Db::fresh();
    db.run("SELECT postage.create_source('mail', 'resend'), postage.set_price('email', 0.25)");
    db.fund("acme", "20.50");
    (db, Resend::start())
}

/// The row that the example prints, or its complaint.
fn example(db: &Db, resend: &Resend, arguments: &str) -> Result<Value, String> {
    let user = db.cluster().login("postage_app");
    let done = Command::new("node")
        .arg(repository().join("docs/example.js"))
        .args(arguments.split(' '))
        .env("NODE_PATH", repository().join("tests/node_modules"))
        .env("DATABASE_URL", db.cluster().tcp_url(&user, db.name()))
        .env("RESEND_BASE_URL", resend.url())
        .env("RESEND_API_KEY", SECRET)
        .env("MAIL_FROM", "shop@example.com")
        .output()
        .unwrap();
    if done.status.success() {
        Ok(serde_json::from_slice(&done.stdout).unwrap())
    } else {
        Err(String::from_utf8_lossy(&done.stderr).into_owned())
    }
}

#[test]
fn a_send_that_is_retried_goes_out_once_and_its_delivery_is_charged() {
    let (db, resend) = start();
    let send = || example(&db, &resend, "send acme welcome ada@example.com");
    resend.fail_next(500, "application_error", None);
    assert!(send().unwrap_err().contains("Resend answered 500"));
    assert_eq!(db.wallet("acme"), "20.5|0.25|20.25");

    let sent = send().unwrap();
    assert_eq!(sent["outcome"], "sent");
    assert_eq!(send().unwrap()["outcome"], "repeated");
    let [email] = &resend.emails()[..] else { panic!("not exactly one email") };
    assert_eq!(email["tags"][0]["value"], sent["reference"]);

    let delivered = Kind::Delivered.of("any").without_reference().to("ada@example.com");
    db.ingest("mail", delivered.with_provider_id(email["id"].as_str()).resend().to_string());
    db.settle();
    assert_eq!(db.wallet("acme"), "20.25|0|20.25");
}

#[test]
fn a_refusal_frees_the_hold_and_nothing_is_sent_without_funds() {
    let (db, resend) = start();
    let refused = example(&db, &resend, "send acme first refused@example.com").unwrap();
    assert_eq!(refused["charge_state"], "released");

    db.reserve("acme", "all-the-rest", "0.50");
    let complaint = example(&db, &resend, "send acme second ada@example.com").unwrap_err();
    assert!(complaint.starts_with("PS001\n"), "{complaint}");
    assert_eq!(resend.emails().len(), 0);
}

#[test]
fn a_payment_is_recorded_once() {
    let (db, resend) = start();
    for outcome in ["recorded", "repeated"] {
        let paid = example(&db, &resend, "pay order-1 19.90 ada@example.com").unwrap();
        assert_eq!(paid["outcome"], outcome);
    }
    let receipts = db.text("SELECT payment, state, amount FROM postage.receipts");
    assert_eq!(receipts, "order-1|queued|19.900000");
}
