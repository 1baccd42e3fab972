//! What arrives at the provider is counted: one email per payment, whatever goes wrong.

use std::sync::Barrier;

use postage_tests::Kind::*;
use postage_tests::mail::{Provider, Resend, Sender, Smtp, record_sql, reference, state_sql};
use postage_tests::{Db, Relay, eventually, in_parallel};

use crate::restore::{PG_RESTORE, restored};

const ANN: [&str; 1] = ["ann@example.com"];

/// Has a later receipt sent, which shows that a sender has been through all that was due.
fn flush(db: &Db, provider: &dyn Provider) -> Vec<String> {
    let mut sender = Sender::start(db, provider, "");
    db.run(record_sql("last", ""));
    db.wait_for(state_sql("last"), "sent");
    // A killed sender's backend could still claim what the test records next.
    sender.process.stop("TERM");
    db.assert_sound();
    provider.recipients().into_iter().filter(|to| to != "last@example.com").collect()
}

#[test]
fn thirty_two_racing_calls_give_one_email() {
    let (db, smtp) = (Db::fresh(), Smtp::start());
    let _sender = Sender::start(&db, &smtp, "");
    let start = Barrier::new(32);
    let answers = in_parallel(32, |n| {
        let app = db.connect_as("postage_app");
        start.wait();
        app.text(record_sql("ann", &format!("initiated_by => 'caller {n}'")))
    });
    assert_eq!(answers.iter().filter(|answer| answer.ends_with("recorded")).count(), 1);
    assert_eq!(answers.iter().filter(|answer| answer.ends_with("repeated")).count(), 31);
    db.wait_for(state_sql("ann"), "sent");
    assert_eq!(flush(&db, &smtp), ANN);
    assert_eq!(
        db.text("SELECT jsonb_array_length(postage.evidence(payment => 'ann') -> 'steps')"),
        "31"
    );
}

#[test]
fn a_payment_that_is_rolled_back_or_still_open_gives_none() {
    let (db, smtp) = (Db::ready(), Smtp::start());
    let app = db.connect_as("postage_app");
    app.run(format!("BEGIN; {}; ROLLBACK", record_sql("ann", "")));
    app.run(format!("BEGIN; {}", record_sql("bob", "")));
    assert!(flush(&db, &smtp).is_empty());
    app.run("COMMIT");
    let _sender = Sender::start(&db, &smtp, "");
    db.wait_for(state_sql("bob"), "sent");
    assert_eq!(smtp.recipients(), ["bob@example.com", "last@example.com"]);
}

#[test]
fn a_timeout_after_the_send_without_a_key_is_uncertain_until_an_event_resolves_it() {
    let (db, smtp) = (Db::ready(), Smtp::start());
    db.run("SELECT postage.set_price('email', 0.01)");
    smtp.stall("KEPT", true);
    db.run(record_sql("ann", "wallet => 'acme'"));
    let sender = Sender::start(&db, &smtp, "source = 'sendgrid'\ntimeout_seconds = 3");
    db.wait_for(state_sql("ann"), "uncertain");
    drop(sender);
    smtp.stall("KEPT", false);
    assert_eq!(flush(&db, &smtp), ANN);
    assert_eq!(db.text("SELECT payment, risk FROM postage.duplicate_risks"), "ann|if_resent");
    assert_eq!(db.wallet("acme"), "100|0.01|99.99");

    Relay::start(&db).sendgrid(&[Delivered.of(&reference(&db, "ann")).to(ANN[0])]);
    db.settle();
    db.wait_for(
        "SELECT state, status FROM postage.receipts WHERE payment = 'ann'",
        "sent|delivered",
    );
    assert_eq!(db.text("SELECT risk FROM postage.duplicate_risks"), "none");
    assert_eq!((db.count("postage.outbox"), db.wallet("acme")), (0, "99.99|0|99.99".into()));
    db.assert_sound();
}

#[test]
fn a_timeout_after_the_send_with_a_key_is_replayed_and_gives_one_email() {
    let (db, resend) = (Db::ready(), Resend::start());
    resend.stall("KEPT", true);
    db.run(record_sql("ann", ""));
    let _sender = Sender::start(&db, &resend, "source = 'resend'\ntimeout_seconds = 3");
    db.wait_for(state_sql("ann"), "sent");
    assert_eq!(resend.recipients(), ANN);
    let attempts =
        db.column("SELECT outcome, is_replay FROM postage.receipt_attempts ORDER BY attempt");
    assert_eq!([&attempts[0], &attempts[attempts.len() - 1]], ["unknown|f", "sent|t"]);
    assert_eq!(
        db.text("SELECT provider_message_id FROM postage.messages"),
        resend.emails()[0]["id"]
    );
    assert_eq!(db.text("SELECT risk FROM postage.duplicate_risks"), "none");
}

/// Kills a sender at a step of its one attempt.
fn kill_at(db: &Db, provider: &dyn Provider, step: &str) {
    db.run(record_sql("ann", ""));
    let blocker = db.connect();
    let table = match step {
        "CLAIM" => Some("attempts"),
        "FINISH" => Some("attempt_outcomes"),
        _ => None,
    };
    match table {
        Some(table) => blocker.run(format!("BEGIN; LOCK postage_private.{table} IN SHARE MODE")),
        None => provider.stall(step, true),
    }
    let mut sender = Sender::start(db, provider, "timeout_seconds = 7\nlease_seconds = 8");
    let blocked = format!("pg_stat_activity WHERE {} = ANY (pg_blocking_pids(pid))", blocker.pid());
    eventually("the sender is at the step", || {
        db.count(&blocked) + provider.reached(step) as i64 > 0
    });
    sender.process.stop("KILL");
    // Its claim goes on to commit with nobody to hear of it. Its report is lost with it.
    if step == "FINISH" {
        db.run(format!("SELECT pg_terminate_backend(pid, 60000) FROM {blocked}"));
    }
    match table {
        Some(_) => blocker.run("COMMIT"),
        None => provider.stall(step, false),
    }
}

#[test]
fn a_sender_killed_at_any_step_of_smtp_causes_no_second_email() {
    // An email that the server has read to its end may be kept or not.
    let steps = [
        ("CLAIM", 0..=0),
        ("MAIL", 0..=0),
        ("RCPT", 0..=0),
        ("DATA", 0..=1),
        ("KEPT", 1..=1),
        ("FINISH", 1..=1),
    ];
    in_parallel(steps.len(), |n| {
        let ((step, emails), db, smtp) = (&steps[n], Db::ready(), Smtp::start());
        kill_at(&db, &smtp, step);
        db.wait_for(state_sql("ann"), "uncertain");
        assert!(emails.contains(&flush(&db, &smtp).len()), "{step}: {:?}", smtp.recipients());
        assert_eq!(db.text(state_sql("ann")), "uncertain", "{step}");
        assert_eq!(db.text("SELECT payment, risk FROM postage.duplicate_risks"), "ann|if_resent");
    });
}

#[test]
fn a_sender_killed_at_any_step_with_a_key_ends_in_exactly_one_email() {
    let steps = ["CLAIM", "REQUEST", "DATA", "KEPT", "FINISH"];
    in_parallel(steps.len(), |n| {
        let (db, resend) = (Db::ready(), Resend::start());
        kill_at(&db, &resend, steps[n]);
        let _sender = Sender::start(&db, &resend, "");
        db.wait_for(state_sql("ann"), "sent");
        assert_eq!(flush(&db, &resend), ANN, "{}", steps[n]);
    });
}

#[test]
fn two_senders_share_the_work_and_bill_each_receipt_once() {
    let (db, smtp) = (Db::ready(), Smtp::start());
    db.run("SELECT postage.set_price('email', 0.01)");
    let _senders =
        [(); 2].map(|()| Sender::start(&db, &smtp, "source = 'sendgrid'\nconcurrency = 3"));
    smtp.stall("DATA", true);
    db.run(
        "SELECT postage.record_payment('p' || n, n, 'USD', n || '@example.com',
                                       wallet => CASE WHEN n % 2 = 0 THEN 'acme' END)
         FROM generate_series(100, 299) n",
    );
    eventually("both senders have all their emails in flight", || smtp.reached("DATA") == 6);
    smtp.stall("DATA", false);
    db.wait_for("SELECT count(*) FROM postage.receipts WHERE state = 'sent'", "200");
    let expected: Vec<_> = (100..300).map(|n| format!("{n}@example.com")).collect();
    assert_eq!(flush(&db, &smtp), expected);
    assert_eq!(db.wallet("acme"), "100|1|99");
}

#[test]
fn a_restore_sends_nothing_that_may_have_gone_out_after_the_dump() {
    let (db, smtp) = (Db::ready(), Smtp::start());
    db.run("SELECT postage.set_price('email', 0.01)");
    for payment in ["ann", "bob", "cyd"] {
        db.run(record_sql(payment, "wallet => 'acme'"));
    }
    let copy = restored(&db, "custom", PG_RESTORE);
    db.run("SELECT postage.cancel_receipt('cyd', 'stands for one that never left')");
    assert_eq!(flush(&db, &smtp), ["ann@example.com", "bob@example.com"]);

    let mut sender = Sender::start(&copy, &smtp, "");
    sender.process.wait_for("it is refused", |p| p.log().contains("PS006").then_some(()));
    assert_eq!(copy.error(record_sql("new", "")).code, "PS006");
    copy.run("SELECT postage.resume()");
    assert_eq!(copy.text("SELECT state, count(*) FROM postage.receipts GROUP BY 1"), "uncertain|3");
    assert_eq!(flush(&copy, &smtp), ["ann@example.com", "bob@example.com"]);

    copy.report(&[Delivered.of(&reference(&db, "ann")).to(ANN[0])]);
    copy.run("SELECT postage.resolve_receipt('bob', true, 'in the provider log', 'Dana')");
    copy.run("SELECT postage.resolve_receipt('cyd', false, 'not in the provider log', 'Dana')");
    copy.wait_for("SELECT DISTINCT state FROM postage.receipts", "sent");
    assert_eq!(flush(&copy, &smtp), ["ann@example.com", "bob@example.com", "cyd@example.com"]);
    assert_eq!(copy.wallet("acme"), "99.99|0.02|99.97");
}

#[test]
fn a_claim_is_durable_even_where_commits_are_not() {
    let db = Db::ready();
    db.run(record_sql("ann", ""));
    let claim = "SELECT FROM postage.claim_receipts(); SHOW synchronous_commit";
    assert_eq!(db.column(format!("SET synchronous_commit = off; BEGIN; {claim}")), ["", "on"]);
}
