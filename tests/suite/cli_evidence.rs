//! `postage verify`, `fixture` and `replay`, for every provider.

use postage_signatures::Provider;
use postage_tests::account::{Account, Sample, TOPIC, serving};
use postage_tests::cli::Postage;
use postage_tests::webhook::{sendgrid, unix_now};
use postage_tests::{Db, Kind};
use serde_json::Value;

const VERIFY: &str = "verify --config relay.toml";
const CAPTURED: &str = "SELECT count(*) FROM postage.messages WHERE charge_state = 'captured'";

fn accounts(new: fn(Provider) -> Account) -> Vec<Account> {
    Provider::ALL.iter().copied().map(new).collect()
}

fn configured(db: &Db, role: &str, accounts: &[Account]) -> Postage {
    let mut postage = Postage::new(db, role);
    postage.write("relay.toml", accounts.iter().map(Account::config).collect::<String>());
    postage.environment = accounts.iter().map(Account::variable).collect();
    postage
}

/// Reserves each provider's sample and returns the status that the relay answers it with.
fn post_samples(
    db: &Db,
    known: &[Account],
    signing: &[Account],
) -> (postage_tests::Relay, Vec<u16>) {
    db.fund("acme", "100");
    let relay = serving(db, known).start();
    let post = |account: &Account| {
        let sample = Sample::load(account.provider(), "delivered");
        sample.reserve(db, "acme", "1");
        relay.send(&account.sign(&sample)).status
    };
    let statuses = signing.iter().map(post).collect();
    (relay, statuses)
}

#[test]
fn after_a_spell_with_a_wrong_key_the_events_are_recovered_and_the_wallet_settles() {
    let (db, right, wrong) = (Db::fresh(), accounts(Account::new), accounts(Account::other));
    let (_relay, statuses) = post_samples(&db, &wrong, &right);
    assert_eq!(statuses, [401; 16]);
    db.wait_for("SELECT count(*) FROM postage.quarantined", "16");
    let recover = format!("{VERIFY} --quarantine");
    configured(&db, "postage_admin", &wrong).expect(
        &recover,
        1,
        &["16 quarantined requests, 0 verified"],
    );

    let postage = configured(&db, "postage_admin", &right);
    postage.expect(&format!("{recover} --dry-run"), 0, &["16 verified"]);
    assert_eq!((db.count("postage.inbox"), db.wallet("acme")), (0, "100|16|84".into()));
    postage.expect(&recover, 0, &["16 verified"]);
    db.wait_for(CAPTURED, "16");
    assert_eq!(db.wallet("acme"), "84|0|84");
    postage.expect(&recover, 0, &["0 quarantined requests"]);
    configured(&db, "postage_auditor", &right).expect(VERIFY, 0, &["16 stored requests, 0 failed"]);
    db.assert_sound();
}

#[test]
fn a_request_released_days_after_it_was_signed_still_verifies_and_a_retired_key_releases_none() {
    let (db, account) = (Db::single().stocked(), [Account::new(Provider::Resend)]);
    let request =
        account[0].sign_at(&Sample::load(Provider::Resend, "delivered"), unix_now() - 6 * 86_400);
    let headers: Value = request.headers.iter().cloned().collect();
    db.run(format!(
        "SELECT postage.quarantine('resend', '\\x{}', '', '{headers}', NULL, 'wrong_signature');
         SET session_replication_role = replica;
         UPDATE postage_private.quarantine SET received_at = now() - interval '6 days';
         RESET session_replication_role",
        hex::encode(&request.body)
    ));
    let mut postage = configured(&db, "postage_admin", &account);
    postage.environment.push(("NEXT".into(), Account::other(Provider::Resend).shown));
    let retired = account[0].config().replace("keys", "retired_keys")
        + "keys = [{ id = \"next\", env = \"NEXT\" }]";
    postage.write("rotated.toml", retired);
    postage.expect("verify --config rotated.toml --quarantine", 1, &["still refused"]);
    postage.expect(&format!("{VERIFY} --quarantine"), 0, &["stored"]);
    postage.expect("verify --config rotated.toml", 0, &["signed with key current"]);
    postage.write(
        "forgetful.toml",
        "[sources.resend]\nprovider = \"resend\"\nkeys = [{ id = \"next\", env = \"NEXT\" }]",
    );
    postage.expect(
        "verify --config forgetful.toml",
        1,
        &["key current is not in the config file; add it to retired_keys"],
    );
}

#[test]
fn verify_finds_changed_evidence_and_accounts_for_requests_without_a_signature() {
    let (db, accounts) = (Db::single(), accounts(Account::new));
    let _relay = post_samples(&db, &accounts, &accounts);
    db.reserve("acme", "lost", "1");
    db.ingest("sendgrid", "[]");
    let postage = configured(&db, "postage_admin", &accounts);
    postage.write("log.csv", "reference,status\nlost,delivered\n");
    postage.expect(
        "reconcile --source standard_webhooks log.csv --settle outage",
        0,
        &["Settled 1"],
    );
    let ways = [
        "18 stored requests, 0 failed",
        "written from the log of run 1",
        "with a password",
        "through SQL",
    ];
    postage.expect(VERIFY, 0, &ways);
    postage.expect(
        &format!("{VERIFY} --source twilio --since 2020-01-01"),
        0,
        &["1 stored request,"],
    );
    postage.expect(&format!("{VERIFY} --until 2020-01-01"), 0, &["0 stored requests"]);

    db.run(
        r#"SELECT postage.ingest('standard_webhooks', '{"log": {"finding": 1}}', key_id => 'log:1');
           SET session_replication_role = replica;
           UPDATE postage_private.requests SET body = body || ' ' WHERE provider = postage_private.code('provider', 'brevo');
           UPDATE postage_private.requests SET body = body || ' ', payload_sha256 = sha256(body || ' ')
           WHERE provider = postage_private.code('provider', 'resend')"#,
    );
    postage.expect(
        VERIFY,
        1,
        &["3 failed", "no longer have their hash", "wrong_signature", "no settled finding"],
    );
    configured(&db, "postage_reporter", &accounts).expect(VERIFY, 2, &["permission denied"]);
}

#[test]
fn each_providers_fixture_has_no_address_and_replays_with_one_effect() {
    let (live, live_accounts) = (Db::fresh(), accounts(Account::new));
    let _live_relay = post_samples(&live, &live_accounts, &live_accounts);
    let (test, test_accounts) = (Db::fresh(), accounts(Account::other));
    let relay = serving(&test, &test_accounts).start();
    let (auditor, tester) =
        (Postage::new(&live, "postage_auditor"), Postage::new(&test, "postage_admin"));
    for account in &test_accounts {
        let (source, sample) = (&account.source, Sample::load(account.provider(), "delivered"));
        let payload = live.text(format!(
            "SELECT left(payload_sha256, 12) FROM postage.inbox WHERE source = '{source}'"
        ));
        let fixture = auditor.expect(
            &format!("fixture {payload}"),
            0,
            &["\"schema_version\": 1", &sample.reference],
        );
        let private = sample.recipient.trim_start_matches('+');
        assert!(!fixture.replace("%40", "@").contains(private), "{fixture}");
        tester.write("fixture.json", &fixture);
        tester.write("key", account.private_key());
        let public_url =
            account.signer.public_url.as_ref().map(|url| format!("--public-url {url}"));
        let flags = public_url
            .or(account.signer.topic.as_ref().map(|_| format!("--topic {TOPIC}")))
            .unwrap_or_default();
        let replay = format!(
            "replay fixture.json --key-file key --url http://{}/hooks/{source} {flags}",
            relay.address
        );
        tester.expect(
            &replay,
            0,
            &["200 stored", "200 repeated", "delivered and captured: hold, capture\n", "Proved"],
        );
        tester.expect(&replay, 1, &["Not proved"]);

        let mut misdirected = tester.command(&replay);
        let refused = misdirected.env("DATABASE_URL", live.url()).output().unwrap();
        assert!(String::from_utf8_lossy(&refused.stderr).contains("only into a test database"));
    }
    assert_eq!(test.text(CAPTURED), "16");
    assert_eq!(live.count("postage.wallets"), 1);
}

#[test]
fn a_fixture_keeps_the_reference_in_a_url_and_nothing_else_of_it() {
    let (db, sample) = (Db::fresh(), Sample::load(Provider::Telnyx, "delivered"));
    db.run("SELECT postage.create_source('sms', 'telnyx')");
    let body = String::from_utf8(sample.body).unwrap();
    db.ingest(
        "sms",
        body.replace("https://", "https://me:hunter2@").replace("sms?", "sms?token=hunter3&"),
    );
    let payload = db.text("SELECT payload_sha256 FROM postage.inbox");
    let reference = format!("postage_ref={}", sample.reference);
    let fixture = Postage::new(&db, "postage_auditor").expect(
        &format!("fixture {payload}"),
        0,
        &[&reference],
    );
    assert!(!fixture.contains("hunter") && !fixture.contains("example.org"), "{fixture}");
}

#[test]
fn a_fixture_drops_every_value_that_the_parser_can_do_without() {
    let db = Db::ready();
    let events: Vec<_> = (0..300).map(|n| Kind::ALL[n % 9].of(&format!("order-{n:04}"))).collect();
    let extras = r#""name": "Ana Hemmelig", "cc": {"boss@example.org": "Hemmelig"}, "phone": 2025550123, "nested": "{\"who\": \"Hemmelig\"}", "email""#;
    db.ingest("sendgrid", sendgrid(&events).replace("\"email\"", extras));
    let auditor = Postage::new(&db, "postage_auditor");
    let fixture = auditor.expect(
        &format!("fixture {}", db.text("SELECT payload_sha256 FROM postage.inbox")),
        0,
        &[],
    );
    for private in
        ["Hemmelig", "boss", "2025550123", "order-0005@", "198.51.100", "Mozilla", "mailbox"]
    {
        assert!(!fixture.contains(private), "{private}");
    }
    let body =
        serde_json::from_str::<Value>(&fixture).unwrap()["body"].as_str().unwrap().to_owned();
    let meaning = |body: &str| {
        db.text(format!("SELECT kind, reference, provider_message_id, occurred_at FROM postage.parse('sendgrid', {body})"))
    };
    assert_eq!(
        meaning(&format!("'\\x{}'", hex::encode(body))),
        meaning(&postage_tests::quote(&db.text("SELECT body FROM postage.requests")))
    );

    auditor.expect("fixture 0123456789abcdef", 2, &["no stored request"]);
    auditor.write("next.json", fixture.replace("\"schema_version\": 1", "\"schema_version\": 2"));
    auditor.expect("replay next.json --key-file key --url /unused", 2, &["schema_version is 2"]);
}
