//! SES through SNS, against a local stand-in for the topic's host. Every relay here is told to
//! connect to that stand-in, whatever host a message names.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use postage_client::config::TlsFiles;
use postage_signatures::Provider;
use postage_tests::account::{Account, RSA_KEYS, Sample, TOPIC, serving};
use postage_tests::cli::Postage;
use postage_tests::http::Request;
use postage_tests::pki::Authority;
use postage_tests::{Db, Relay, in_parallel};
use rustls::{ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::providers::settled_wallet;

const HOST: &str = "sns.eu-west-1.amazonaws.com";
const CERTIFICATE: &str = "/SimpleNotificationService-test.pem";
const CONFIRM: &str = "/?Action=ConfirmSubscription&Token=abc";

struct Rig {
    account: Account,
    db: Db,
    relay: Relay,
    config: String,
    /// The targets that the stand-in was asked for.
    asked: Arc<Mutex<Vec<String>>>,
    _authority: Authority,
}

impl Rig {
    /// The stand-in proves that it is `host`.
    fn new(host: &str) -> Self {
        let authority = Authority::random();
        let identity = authority.issue(host);
        let files = TlsFiles { certificate: identity.certificate, key: identity.key };
        let tls = postage_client::tls::server_config("".as_ref(), &files).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, asked) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(Vec::new())));
        let log = asked.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut stream =
                    StreamOwned::new(ServerConnection::new(tls.clone()).unwrap(), socket);
                let lines = BufReader::new(&mut stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else {
                    continue;
                };
                log.lock().unwrap().push(target.to_owned());
                let (status, body) = match target {
                    CERTIFICATE => ("200 OK".into(), &*RSA_KEYS[0].certificate),
                    CONFIRM => ("200 OK".into(), ""),
                    "/moved.pem" => (format!("302 Found\r\nlocation: {CERTIFICATE}"), ""),
                    _ => ("404 Not Found".into(), ""),
                };
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        });

        let (account, db) = (Account::new(Provider::Ses), Db::fresh());
        db.fund("acme", "100");
        let mut setup = serving(&db, [&account]);
        setup.config = format!(
            "sns = {{ connect_to = \"{address}\", ca_file = {:?} }}\n\
             [sources.ses]\nprovider = \"ses\"\ntopic = \"{TOPIC}\"",
            authority.certificate()
        );
        Self {
            account,
            relay: setup.start(),
            config: setup.config,
            db,
            asked,
            _authority: authority,
        }
    }

    fn asked(&self) -> Vec<String> {
        self.asked.lock().unwrap().clone()
    }

    /// Signs an envelope, sets the fields of `changes` in it afterwards, and posts it.
    fn post(&self, sample: &Sample, changes: Value) -> u16 {
        let mut envelope: Value = serde_json::from_slice(&self.account.sign(sample).body).unwrap();
        envelope.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.relay.send(&Request::post("/hooks/ses", envelope.to_string())).status
    }
}

fn delivered() -> Sample {
    Sample::load(Provider::Ses, "delivered")
}

fn confirmation(kind: &str, url: &str) -> Sample {
    let envelope = json!({
        "Type": kind, "MessageId": "1", "TopicArn": TOPIC, "Message": "Please confirm.",
        "Timestamp": "2027-01-02T10:00:00.000Z", "Token": "abc", "SubscribeURL": url,
    });
    Sample { body: envelope.to_string().into(), ..delivered() }
}

#[test]
fn the_certificate_is_fetched_once() {
    let rig = Rig::new(HOST);
    delivered().reserve(&rig.db, "acme", "1");
    assert_eq!(in_parallel(4, |_| rig.post(&delivered(), json!({}))), [200; 4]);
    assert_eq!(settled_wallet(&rig.db), "99|0|99");
    assert_eq!(rig.relay.send(&Account::other(Provider::Ses).sign(&delivered())).status, 401);
    assert_eq!(rig.asked(), [CERTIFICATE]);
}

#[test]
fn a_retired_certificate_spares_its_own_fetch_and_stops_no_other() {
    let rig = Rig::new(HOST);
    assert_eq!(rig.post(&delivered(), json!({})), 200);
    let postage = Postage::new(&rig.db, "postage_auditor");
    for (list, certificate, status, said, fetches) in [
        ("retired_keys", 0, 0, "signed with key old", 1),
        ("keys", 1, 1, "wrong_signature", 1),
        ("retired_keys", 1, 0, "signed with key SimpleNotificationService-test.pem", 2),
    ] {
        postage.write("old.pem", &RSA_KEYS[certificate].certificate);
        let keys = format!("{list} = [{{ id = \"old\", file = \"old.pem\" }}]");
        postage.write("relay.toml", format!("{}\n{keys}", rig.config));
        postage.expect("verify --config relay.toml", status, &[said]);
        assert_eq!(rig.asked().len(), fetches, "{keys}");
    }
}

#[test]
fn a_certificate_from_anywhere_else_is_not_even_fetched() {
    let rig = Rig::new(HOST);
    for origin in [
        &format!("http://{HOST}"),
        &format!("https://{HOST}.example.com"),
        &format!("https://{HOST}@example.com"),
        &format!("https://{HOST}:8443"),
        &format!("https://{HOST}/.."),
        &format!("https://{HOST}/?x="),
        "https://sns.us-east-1.amazonaws.com",
        "https://sns.s3.amazonaws.com",
    ] {
        let url = format!("{origin}{CERTIFICATE}");
        assert_eq!(rig.post(&delivered(), json!({"SigningCertURL": url})), 401, "{url}");
    }
    assert_eq!(rig.asked(), [""; 0]);

    let named = |name| json!({"SigningCertURL": format!("https://{HOST}/{name}")});
    assert_eq!(rig.post(&delivered(), named("absent.pem")), 401);
    assert_eq!(rig.post(&delivered(), named("moved.pem")), 503);
    assert_eq!(rig.asked(), ["/absent.pem", "/moved.pem"]);
    assert_eq!(rig.db.count("postage.inbox"), 0);
}

#[test]
fn a_host_that_cannot_prove_its_name_is_not_believed() {
    let rig = Rig::new("impostor.example.com");
    assert_eq!(rig.post(&delivered(), json!({})), 503);
    assert!(rig.relay.process.log().contains("cannot fetch the SNS certificate"));
    assert_eq!(rig.asked(), [""; 0]);
}

#[test]
fn a_valid_signature_for_another_topic_is_refused() {
    let mut rig = Rig::new(HOST);
    rig.account.signer.topic =
        Some("arn:aws:sns:eu-west-1:999999999999:mail-events".parse().unwrap());
    let subscribe = confirmation("SubscriptionConfirmation", &format!("https://{HOST}{CONFIRM}"));
    assert_eq!([rig.post(&delivered(), json!({})), rig.post(&subscribe, json!({}))], [401; 2]);
    assert_eq!(rig.asked(), [""; 0]);
}

#[test]
fn only_a_signed_subscription_on_the_topics_host_is_confirmed() {
    let rig = Rig::new(HOST);
    let url = format!("https://{HOST}{CONFIRM}");
    let elsewhere =
        confirmation("SubscriptionConfirmation", &format!("https://example.com{CONFIRM}"));
    assert_eq!(rig.post(&elsewhere, json!({})), 401);
    assert_eq!(rig.post(&elsewhere, json!({"SubscribeURL": url})), 401);
    assert_eq!(rig.post(&confirmation("UnsubscribeConfirmation", &url), json!({})), 200);
    assert_eq!(rig.asked(), [CERTIFICATE]);

    assert_eq!(rig.post(&confirmation("SubscriptionConfirmation", &url), json!({})), 200);
    assert_eq!(rig.asked(), [CERTIFICATE, CONFIRM]);
    assert_eq!(rig.db.count("postage.inbox"), 0);
}

#[test]
fn fields_that_sns_does_not_sign_cannot_carry_an_event() {
    let rig = Rig::new(HOST);
    delivered().reserve(&rig.db, "acme", "1");
    let envelope: Value = serde_json::from_slice(&delivered().body).unwrap();
    let event: Value = serde_json::from_str(envelope["Message"].as_str().unwrap()).unwrap();
    let captured = Sample { body: b"A note in plain words.".into(), ..delivered() };
    assert_eq!(rig.post(&captured, json!({"detail": event})), 200);
    assert_eq!(rig.post(&captured, event), 200);

    let mut second_message = rig.account.sign(&captured);
    second_message.body.pop();
    second_message.body.extend(format!(", \"Message\": {}}}", envelope["Message"]).bytes());
    assert_eq!(rig.relay.send(&second_message).status, 401);
    assert_eq!(settled_wallet(&rig.db), "100|1|99");
}
