//! Every provider, from a signed HTTP request to the wallet's balance.

use postage_signatures::Provider;
use postage_signatures::sign::authorization;
use postage_tests::account::{Account, Sample, serving};
use postage_tests::http::Request;
use postage_tests::webhook::unix_now;
use postage_tests::{Db, Relay};
use serde_json::{Value, json};

const HOUR: i64 = 60 * 60;

pub fn start(account: &Account) -> (Db, Relay) {
    let db = Db::fresh();
    db.fund("acme", "100");
    let relay = serving(&db, [account]).start();
    (db, relay)
}

/// Waits until the relay's own worker has dealt with all that is stored.
pub fn settled_wallet(db: &Db) -> String {
    db.wait_for("SELECT count(*) FROM postage.backlog", "0");
    db.wallet("acme")
}

/// Changes one byte of what vouches for the event: its reference, or else the signature or password.
fn with_one_byte_changed(account: &Account, sample: &Sample) -> Request {
    let mut request = account.sign(sample);
    let change = |bytes: &mut [u8], after: &str| {
        let at = bytes.windows(after.len()).rposition(|part| part == after.as_bytes())?;
        let byte = &mut bytes[at + after.len()];
        *byte = if *byte == b'a' { b'b' } else { b'a' };
        Some(())
    };
    let start_of_reference = &sample.reference[..20];
    if !account.signs() {
        let mut password = account.shown.clone().into_bytes();
        *password.last_mut().unwrap() ^= 1;
        return request.header("authorization", authorization(str::from_utf8(&password).unwrap()));
    } else if account.provider() == Provider::Mailgun {
        change(&mut request.body, "\"token\":\"").unwrap();
    } else if change(&mut request.body, start_of_reference).is_none() {
        let mut target = request.target.into_bytes();
        change(&mut target, start_of_reference).unwrap();
        request.target = String::from_utf8(target).unwrap();
    }
    request
}

fn settles(account: &Account, name: &str) {
    let (db, relay) = start(account);
    let delivered = Sample::load(account.provider(), name);
    let undelivered = Sample::load(account.provider(), "undelivered");
    delivered.reserve(&db, "acme", "1");
    undelivered.reserve(&db, "acme", "2");

    assert_eq!(relay.send(&with_one_byte_changed(account, &delivered)).status, 401);
    assert_eq!(db.count("postage.inbox"), 0);

    let request = account.sign(&delivered);
    assert_eq!(relay.send(&request).status, 200);
    assert_eq!(settled_wallet(&db), "99|2|97");

    // One provider sends the same bytes again, and another signs its retry anew.
    for retry in [request, account.sign_at(&delivered, unix_now() + 60)] {
        assert_eq!(relay.send(&retry).status, 200);
        assert_eq!(settled_wallet(&db), "99|2|97");
    }
    assert_eq!(db.count("postage.events"), 1);

    assert_eq!(relay.send(&account.sign(&undelivered)).status, 200);
    assert_eq!(settled_wallet(&db), "99|0|99");
    assert_eq!(db.steps(&delivered.reference), "hold, capture");
    db.assert_sound();
}

macro_rules! settles {
    ($($test:ident: $account:expr, $sample:literal;)+) => {
        $(#[test]
        fn $test() {
            settles(&$account, $sample);
        })+
    };
}

settles! {
    ses_through_sns: Account::new(Provider::Ses), "delivered";
    ses_through_event_bridge: Account::event_bridge(), "eventbridge";
    sendgrid: Account::new(Provider::Sendgrid), "delivered";
    mailgun: Account::new(Provider::Mailgun), "delivered";
    postmark: Account::new(Provider::Postmark), "delivered";
    resend: Account::new(Provider::Resend), "delivered";
    sparkpost: Account::new(Provider::Sparkpost), "delivered";
    brevo: Account::new(Provider::Brevo), "delivered";
    mailjet: Account::new(Provider::Mailjet), "delivered";
    mandrill: Account::new(Provider::Mandrill), "delivered";
    mailersend: Account::new(Provider::Mailersend), "delivered";
    postal: Account::new(Provider::Postal), "delivered";
    twilio: Account::new(Provider::Twilio), "delivered";
    vonage_sms_by_form: Account::new(Provider::VonageSms), "delivered";
    vonage_sms_by_get: Account::new(Provider::VonageSms), "get";
    vonage_sms_by_json: Account::new(Provider::VonageSms), "json";
    vonage_messages: Account::new(Provider::VonageMessages), "delivered";
    telnyx: Account::new(Provider::Telnyx), "delivered";
    standard_webhooks: Account::new(Provider::StandardWebhooks), "delivered";
}

fn start_all() -> (Vec<Account>, Db, Relay) {
    let accounts: Vec<_> = Provider::ALL.iter().copied().map(Account::new).collect();
    let db = Db::fresh();
    let relay = serving(&db, &accounts).start();
    (accounts, db, relay)
}

#[test]
fn a_request_with_no_signature_is_refused_in_each_providers_way() {
    let (accounts, db, relay) = start_all();
    for account in &accounts {
        let sample = Sample::load(account.provider(), "delivered");
        let target = format!("/hooks/{}?{}", account.source, sample.query);
        let answer = relay.send(&Request::post(&target, sample.body));
        let expected = if account.provider() == Provider::VonageMessages { 503 } else { 401 };
        assert_eq!(answer.status, expected, "{}", account.source);
        assert_eq!(answer.header("www-authenticate").is_some(), !account.signs());
    }
    assert_eq!(db.count("postage.inbox"), 0);
}

#[test]
fn a_retry_that_keeps_its_first_timestamp_is_taken_unless_retries_are_signed_anew() {
    let (accounts, _db, relay) = start_all();
    for account in &accounts {
        let sample = Sample::load(account.provider(), "delivered");
        let status = |age| relay.send(&account.sign_at(&sample, unix_now() - age)).status;
        let expected = match account.provider() {
            Provider::Resend | Provider::StandardWebhooks => [401, 401],
            Provider::Mailgun => [200, 401],
            _ => [200, 200],
        };
        assert_eq!([status(9 * HOUR), status(96 * HOUR)], expected, "{}", account.source);
    }
}

#[test]
fn set_up_probes_succeed_and_create_no_event() {
    let (accounts, db, relay) = start_all();
    let mut probes = 0;
    for account in &accounts {
        let mut head = std::net::TcpStream::connect(relay.address).unwrap();
        let request =
            format!("HEAD /hooks/{} HTTP/1.1\r\nconnection: close\r\n\r\n", account.source);
        std::io::Write::write_all(&mut head, request.as_bytes()).unwrap();
        assert!(std::io::read_to_string(head).unwrap().starts_with("HTTP/1.1 200"));

        if let Some(probe) = Sample::find(account.provider(), "probe") {
            let request = match probe.body.is_empty() {
                true => Request::get(&format!("/hooks/{}", account.source)),
                false => account.sign(&probe),
            };
            assert_eq!(relay.send(&request).status, 200, "{}", account.source);
            probes += 1;
        }
    }
    assert!(probes >= 7);
    // A redirect turns a POST into a GET, and a 200 for that would lose the events.
    assert_eq!(relay.send(&Request::get("/hooks/sendgrid")).status, 405);
    db.wait_for("SELECT count(*) FROM postage.backlog", "0");
    assert_eq!((db.count("postage.events"), db.count("postage.review_queue")), (0, 0));
}

#[test]
fn a_published_test_key_earns_a_200_but_stores_nothing() {
    let published = [
        (Provider::Mandrill, "test-webhook"),
        (Provider::Mailersend, "test_Am3L1GuOIc4blLUuHqAPxxwkZaJyEk8G"),
    ];
    for (provider, key) in published {
        let mut account = Account::new(provider);
        let (db, relay) = start(&account);
        account.signer.key = key.into();
        for name in ["probe", "delivered"] {
            assert_eq!(relay.send(&account.sign(&Sample::load(provider, name))).status, 200);
        }
        assert_eq!(db.count("postage.inbox"), 0);
    }
}

#[test]
fn a_captured_mailgun_signature_does_not_authenticate_another_event() {
    let account = Account::new(Provider::Mailgun);
    let (db, relay) = start(&account);
    let [bounce, delivery] =
        ["undelivered", "delivered"].map(|n| Sample::load(Provider::Mailgun, n));
    delivery.reserve(&db, "acme", "1");
    let genuine = account.sign(&bounce);
    assert_eq!(relay.send(&genuine).status, 200);

    let parse = |body: &[u8]| serde_json::from_slice::<Value>(body).unwrap();
    let (captured, event) =
        (&parse(&genuine.body)["signature"], &parse(&delivery.body)["event-data"]);
    let text = |name: &str| captured[name].as_str().unwrap();
    let (time, last_digit) = text("timestamp").split_at(9);
    let shifted = json!({
        "timestamp": time, "token": format!("{last_digit}{}", text("token")), "signature": text("signature"),
    });
    let decoy = json!({"timestamp": text("timestamp"), "token": "unused", "signature": "00"});
    for forged in [
        format!(r#"{{"signature": {captured}, "event-data": {event}}}"#),
        format!(r#"{{"sign\u0061ture": {captured}, "event-data": {event}}}"#),
        format!(r#"{{"signature": {shifted}, "event-data": {event}}}"#),
        format!(r#"{{"signature": {captured}, "signature": {decoy}, "event-data": {event}}}"#),
        format!(
            r#"{{"signature": [{}, {}, {}, null], "event-data": {event}}}"#,
            captured["timestamp"], captured["token"], captured["signature"]
        ),
        format!(
            r#"{{"signature": {captured}, "event-data": {}, "event-data": {event}}}"#,
            parse(&genuine.body)["event-data"]
        ),
    ] {
        assert_eq!(
            relay.send(&Request::post("/hooks/mailgun", forged.clone())).status,
            401,
            "{forged}"
        );
    }
    assert_eq!(relay.send(&genuine).status, 200);
    assert_eq!(settled_wallet(&db), "100|1|99");
}

#[test]
fn odd_bytes_in_a_mailgun_event_do_not_hide_its_signature() {
    let account = Account::new(Provider::Mailgun);
    let (db, relay) = start(&account);
    let sample = Sample::load(Provider::Mailgun, "delivered");
    sample.reserve(&db, "acme", "1");
    let mut request = account.sign(&sample);
    request.body.splice(1..1, *b"\"subject\": \"\0 \xff \\u0000 \\ud800\",");
    assert_eq!(relay.send(&request).status, 200);
    assert_eq!(settled_wallet(&db), "99|0|99");
}

#[test]
fn text_beside_a_vonage_signature_cannot_carry_an_event() {
    let account = Account::new(Provider::VonageSms);
    let (db, relay) = start(&account);
    let [captured, wanted] =
        ["json", "delivered"].map(|name| Sample::load(Provider::VonageSms, name));
    wanted.reserve(&db, "acme", "1");
    let fields = String::from_utf8(wanted.body).unwrap();
    let signed = account.sign(&captured);
    let json = str::from_utf8(&signed.body[1..]).unwrap();

    let second_signature = format!(" {{\"sig\": \"z&{}&\", {json}", fields.trim());
    assert_eq!(relay.send(&Request::post(&signed.target, second_signature)).status, 401);
    let unsigned_query =
        Request { target: format!("{}?{}", signed.target, fields.trim()), ..signed };
    assert_eq!(relay.send(&unsigned_query).status, 200);
    assert_eq!(settled_wallet(&db), "100|1|99");
}

#[test]
fn the_signed_url_is_the_configured_one_whatever_the_headers_say() {
    for provider in [Provider::Twilio, Provider::Mandrill] {
        let mut account = Account::new(provider);
        let (_db, relay) = start(&account);
        account.signer.public_url = Some(format!("https://other.example.com/hooks/{provider}"));
        let request = account.sign(&Sample::load(provider, "delivered"));
        let request = request
            .header("x-forwarded-host", "other.example.com")
            .header("x-forwarded-proto", "https");
        assert_eq!(relay.send(&request).status, 401);
    }
}

#[test]
fn credentials_can_be_required_beside_a_signature() {
    let (account, db) = (Account::new(Provider::Mailgun), Db::fresh());
    let mut setup = serving(&db, [&account]);
    setup.config += "credentials = [{ id = \"basic\", env = \"BASIC\" }]";
    setup.environment.push(("BASIC".into(), "mailgun:correct horse".into()));
    let relay = setup.start();
    let sample = Sample::load(Provider::Mailgun, "delivered");
    let with = |account: &Account, password| {
        relay.send(&account.sign(&sample).header("authorization", authorization(password))).status
    };

    let challenge = relay.send(&account.sign(&sample));
    assert_eq!(challenge.header("www-authenticate"), Some("Basic realm=\"postage\""));
    assert_eq!(with(&account, "mailgun:wrong horse"), 401);
    assert_eq!(with(&Account::other(Provider::Mailgun), "mailgun:correct horse"), 401);
    assert_eq!(with(&account, "mailgun:correct horse"), 200);
}

#[test]
fn brevo_is_asked_to_retry_with_429() {
    let (account, db) = (Account::new(Provider::Brevo), Db::fresh());
    let mut setup = serving(&db, [&account]);
    setup.database_url = db.cluster().url("postgres", "absent");
    let answer = setup.listening().send(&account.sign(&Sample::load(Provider::Brevo, "delivered")));
    assert_eq!((answer.status, answer.header("retry-after")), (429, Some("5")));
}
