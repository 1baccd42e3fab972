//! `postage-sender` against each kind of answer, and what it puts on the wire.

use std::time::Duration;

use postage_tests::mail::{
    Provider, Resend, SECRET, Sender, Smtp, record_sql, reference, state_sql,
};
use postage_tests::pki::Authority;
use postage_tests::{Db, in_parallel, quote};
use serde_json::json;

fn billing() -> Db {
    let db = Db::ready();
    db.run("SELECT postage.set_price('email', 0.01)");
    db
}

fn both(test: impl Fn(&dyn Provider) + Sync) {
    in_parallel(2, |n| if n == 0 { test(&Smtp::start()) } else { test(&Resend::start()) });
}

#[test]
fn what_arrives_is_what_is_kept_and_customers_text_stays_text() {
    both(|provider| {
        let db = Db::fresh();
        db.run("SELECT postage.set_template('t', 'For {{ data.name }}', E'{{ data.name }}\\n.\\nend', '<p>{{ data.name }}</p>')");
        let data = json!({ "name": "<b>Zoë</b> =?utf-8?q?x?=\nBcc: eve@example.com" }).to_string();
        db.run(record_sql("ann", &format!("template => 't', data => {}", quote(&data))));
        let _sender = Sender::start(&db, provider, "");
        db.wait_for("SELECT state, status, charge_state FROM postage.receipts", "sent|sent|none");
        assert_eq!(provider.recipients(), ["ann@example.com"]);
        let email = &provider.emails()[0];
        assert_eq!(email["subject"], "For <b>Zoë</b> =?utf-8?q?x?= Bcc: eve@example.com");
        assert!(email["html"].as_str().unwrap().starts_with("<p>&lt;b&gt;Zoë&lt;"), "{email}");
        assert!(email["headers"].get("Bcc").is_none());
        let kept = db.rows("SELECT subject, text_body, html_body FROM postage.receipt_contents");
        assert_eq!(kept[0], ["subject", "text", "html"].map(|part| email[part].as_str().unwrap()));
    });
}

#[test]
fn a_refused_recipient_fails_its_receipt_alone_and_frees_the_hold() {
    both(|provider| {
        let db = billing();
        db.run(record_sql("refused", "wallet => 'acme'"));
        db.run(record_sql("ann", "wallet => 'acme'"));
        let sender = Sender::start(&db, provider, "");
        let states = "SELECT state, charge_state FROM postage.receipts ORDER BY payment";
        db.wait_for(states, "sent|held\nfailed|released");
        assert_eq!(db.wallet("acme"), "100|0.01|99.99");
        assert!(!sender.process.log().contains("example.com"), "{}", sender.process.log());

        db.run(
            "SELECT postage.resend_receipt('refused', 'k', 'a typo', 'Dana', 'bob@example.com')",
        );
        db.wait_for(states, "sent|held\nsent|held");
        assert_eq!(provider.recipients(), ["ann@example.com", "bob@example.com"]);
        db.assert_sound();
    });
}

#[test]
fn a_bad_credential_pauses_sending_and_fails_nothing() {
    both(|provider| {
        let db = Db::fresh();
        db.run(record_sql("ann", ""));
        let sender = Sender::spawn(&db, &provider.config(), "mistyped");
        db.wait_for("SELECT reason, by_operator FROM postage.sending_pauses", "unauthorized|f");
        db.run(record_sql("bob", ""));
        assert_eq!(db.text("SELECT DISTINCT state FROM postage.receipts"), "queued");
        assert!(!sender.process.log().contains("mistyped"));
        sender.set_secret(SECRET);
        db.run("SELECT postage.resume_sending()");
        db.wait_for("SELECT DISTINCT state FROM postage.receipts", "sent");
        assert_eq!(provider.recipients(), ["ann@example.com", "bob@example.com"]);
    });
}

#[test]
fn each_smtp_reply_has_its_outcome() {
    let replies = [
        ("MAIL", "550 5.7.1 Domain not allowed", "unauthorized"),
        ("RCPT", "554 5.7.1 <ann@example.com>: Relay access denied", "unauthorized"),
        ("DATA", "554 Message rejected: Email address is not verified.", "unauthorized"),
        ("DATA", "454 Throttling failure: Daily message quota exceeded.", "over_quota"),
        ("RCPT", "451 4.3.0 Try again later", "retry"),
        ("DATA", "421 4.4.2 Closing", "retry"),
        ("RCPT", "552 5.2.2 Mailbox is over quota", "refused"),
        ("RCPT", "550 <daily.sender@example.com> is unknown", "refused"),
        ("RCPT", "553 5.1.2 Host unknown (dailyrelay.example: host not found)", "refused"),
        ("DATA", "554 5.7.1 Spam", "refused"),
        ("KEPT", "nonsense", "unknown"),
    ];
    let smtp = Smtp::start();
    for (step, reply, outcome) in replies {
        let db = Db::fresh();
        smtp.refuse(step, Some(reply));
        db.run(record_sql("ann", ""));
        let _sender = Sender::start(&db, &smtp, "");
        let first = "postage.receipt_attempts WHERE attempt = 1 AND outcome IS NOT NULL";
        db.wait_for(format!("SELECT count(*) FROM {first}"), "1");
        assert_eq!(db.text(format!("SELECT outcome FROM {first}")), outcome, "{reply}");
        smtp.refuse(step, None);
    }
}

#[test]
fn an_exhausted_quota_pauses_sending_until_a_probe_gets_through() {
    let (db, resend) = (Db::fresh(), Resend::start());
    resend.fail_next(429, "daily_quota_exceeded", Some(1));
    resend.stall("DATA", true);
    for payment in ["ann", "bob", "cyd"] {
        db.run(record_sql(payment, ""));
    }
    let _sender = Sender::start(&db, &resend, "concurrency = 1");
    db.wait_for("SELECT reason FROM postage.sending_pauses", "over_quota");
    resend.stall("DATA", false);
    db.wait_for("SELECT DISTINCT state FROM postage.receipts", "sent");
    assert_eq!((resend.emails().len(), db.count("postage.sending_pauses")), (3, 0));
}

#[test]
fn retry_after_holds_back_the_receipt_and_all_others() {
    let (db, resend) = (Db::fresh(), Resend::start());
    resend.fail_next(429, "rate_limit_exceeded", Some(2));
    db.run(record_sql("ann", ""));
    db.run(record_sql("bob", ""));
    let _sender = Sender::start(&db, &resend, "concurrency = 1");
    db.wait_for("SELECT DISTINCT state FROM postage.receipts", "sent");
    let too_soon = "postage.receipt_attempts a, postage.receipt_attempts refusal
                    WHERE refusal.outcome = 'retry' AND a.outcome = 'sent' AND a.claimed_at < refusal.claimed_at + '2 s'";
    assert_eq!((db.count("postage.receipt_attempts"), db.count(too_soon)), (3, 0));
}

#[test]
fn a_server_error_is_replayed_under_the_key_and_a_changed_body_is_left_to_a_person() {
    let (db, resend) = (Db::fresh(), Resend::start());
    resend.fail_next(500, "internal_server_error", None);
    resend.fail_next(409, "invalid_idempotent_request", None);
    db.run(record_sql("ann", ""));
    let _sender = Sender::start(&db, &resend, "");
    db.wait_for(state_sql("ann"), "uncertain");
    assert_eq!(
        db.column("SELECT outcome FROM postage.receipt_attempts ORDER BY attempt"),
        ["unknown", "refused"]
    );
}

#[test]
fn each_provider_gets_the_header_that_brings_the_reference_back() {
    let (db, smtp) = (Db::fresh(), Smtp::with("implicit", Duration::ZERO));
    for (provider, header, value) in [
        ("ses", "X-SES-MESSAGE-TAGS", "ref=R"),
        ("sendgrid", "X-SMTPAPI", r#"{"unique_args":{"ref":"R"}}"#),
        ("mailgun", "X-Mailgun-Variables", r#"{"ref":"R"}"#),
        ("postmark", "X-PM-Metadata-ref", "R"),
        ("resend", "Resend-Idempotency-Key", "R"),
        ("sparkpost", "X-MSYS-API", r#"{"metadata":{"ref":"R"},"options":{"transactional":true}}"#),
        ("brevo", "X-Mailin-custom", r#"{"ref":"R"}"#),
        ("mailjet", "X-MJ-CustomID", "R"),
        ("mandrill", "X-MC-Metadata", r#"{"ref":"R"}"#),
        ("mailersend", "X-MailerSend-Tags", "ref:R"),
        ("postal", "X-Postal-Tag", "ref:R"),
    ] {
        db.run(format!("SELECT postage.create_source('{provider}', '{provider}', 'ref')"));
        db.run(record_sql(provider, ""));
        let config =
            format!("source = '{provider}'\n{}\nheaders = {{ X-Extra = 'yes' }}", smtp.config());
        let mut sender = Sender::spawn(&db, &config, SECRET);
        db.wait_for(state_sql(provider), "sent");
        assert!(sender.process.stop("TERM").success());
        let (email, reference) = (smtp.emails().pop().unwrap(), reference(&db, provider));
        let sent = email["headers"][header].as_str().map(str::trim);
        assert_eq!(sent, Some(&*value.replace('R', &reference)), "{email}");
        assert_eq!(email["headers"]["X-Extra"], "yes");
        if ["ses", "sendgrid", "resend"].contains(&provider) {
            let id = format!(
                "SELECT provider_message_id FROM postage.messages WHERE reference = '{reference}'"
            );
            assert_eq!(db.text(id), email["id"]);
        }
    }
}

#[test]
fn nothing_is_sent_to_a_server_without_tls_or_with_a_strangers_certificate() {
    let (plain, smtp, stranger) =
        (Smtp::with("none", Duration::ZERO), Smtp::start(), Authority::random());
    let trusted =
        smtp.config().lines().find(|line| line.starts_with("ca_file")).unwrap().to_owned();
    for config in [
        plain.config().replace("tls = 'none'", ""),
        smtp.config()
            .replace(&trusted, &format!("ca_file = '{}'", stranger.certificate().display())),
    ] {
        let db = Db::fresh();
        db.run(record_sql("ann", ""));
        let _sender = Sender::spawn(&db, &config, SECRET);
        db.wait_for("SELECT reason FROM postage.sending_pauses", "unauthorized");
    }
    assert_eq!(plain.reached("MAIL") + smtp.reached("MAIL"), 0);
}

#[test]
fn a_stop_waits_for_the_email_in_flight_and_records_it() {
    let (db, smtp) = (Db::fresh(), Smtp::start());
    smtp.stall("KEPT", true);
    db.run("SELECT postage.record_payment('p', 1, 'USD', 'Søren <søren@bücher.example>')");
    let mut sender = Sender::start(&db, &smtp, "");
    smtp.wait_at("KEPT");
    postage_tests::process::signal(sender.process.pid(), "TERM");
    smtp.stall("KEPT", false);
    assert!(sender.process.stop("TERM").success());
    assert_eq!(db.text(state_sql("p")), "sent");
    assert_eq!(smtp.recipients(), ["søren@xn--bcher-kva.example"]);
}

#[test]
fn a_wrong_config_file_stops_the_start_and_says_why() {
    let (db, resend) = (Db::ready(), Resend::start().config());
    for (config, words) in [
        (String::new(), "exactly one of"),
        (format!("source = 'none'\n{resend}"), "create_source"),
        (format!("source = 'sendgrid'\n{resend}"), "provider resend"),
        (format!("lease_seconds = 5\n{resend}"), "more than timeout_seconds"),
        (format!("reply_to = 'nobody'\n{resend}"), "reply_to must look like"),
        (resend.replace("{ file = 'secret' }", "'re_hunter2'"), "file ="),
    ] {
        let mut sender = Sender::spawn(&db, &config, SECRET);
        postage_tests::eventually("it exits", || sender.process.exit_status().is_some());
        let log = sender.process.log();
        assert!(log.contains(words) && !log.contains("hunter2"), "{config}\n{log}");
    }
}
