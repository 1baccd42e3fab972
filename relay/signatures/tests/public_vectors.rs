//! The signature vectors that providers' SDKs and other projects publish. They are not part of this
//! project: `POSTAGE_PUBLIC_FIXTURES` names their folder.

use std::{io::Write, path::PathBuf};

use base64::prelude::*;
use postage_signatures::{Key, Provider, Refusal, Request, Settings, Verdict, Verifier};
use serde_json::Value;

/// The vectors in a file, or none when the folder is not given.
fn vectors(file: &str) -> Vec<Value> {
    let Some(folder) = std::env::var_os("POSTAGE_PUBLIC_FIXTURES") else {
        // Unlike `eprintln!`, this shows when the test passes.
        let _ = writeln!(std::io::stderr(), "skipped {file}: POSTAGE_PUBLIC_FIXTURES is not set");
        return Vec::new();
    };
    let text = std::fs::read(PathBuf::from(folder).join(file)).expect(file);
    match serde_json::from_slice(&text).expect(file) {
        Value::Array(all) if all.is_empty() => panic!("{file} has no vectors"),
        Value::Array(all) => all,
        one => vec![one],
    }
}

fn text<'a>(vector: &'a Value, name: &str) -> &'a str {
    vector[name].as_str().expect(name)
}

fn key(id: &str, text: &str) -> Vec<Key> {
    vec![Key { id: id.into(), text: text.into() }]
}

#[derive(Clone)]
struct Case {
    provider: Provider,
    settings: Settings,
    headers: Vec<(&'static str, String)>,
    query: String,
    body: Vec<u8>,
    now: i64,
}

impl Case {
    fn new(provider: Provider, secret: &str, body: impl Into<Vec<u8>>) -> Self {
        let settings = Settings { keys: key("public", secret), ..Settings::default() };
        let (headers, query) = Default::default();
        Self { provider, settings, headers, query, body: body.into(), now: 0 }
    }

    fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    fn verifier(&self) -> Verifier {
        Verifier::new(self.provider, self.settings.clone()).unwrap()
    }

    fn verdict(&self) -> Verdict {
        let parse = |(name, value): &(&'static str, String)| {
            (http::HeaderName::from_static(name), value.parse().unwrap())
        };
        let headers = self.headers.iter().map(parse).collect();
        let request = Request { query: &self.query, headers: &headers, body: &self.body };
        self.verifier().verify(&request, self.now)
    }

    /// It verifies, live and from what would be stored, and not with `word` misspelt.
    fn check(mut self, word: &str) -> Option<String> {
        let verdict = self.verdict();
        let Verdict::Authentic { key_id, kept } = &verdict else { panic!("{verdict:?}") };
        assert_eq!(key_id, "public");
        assert_eq!(self.verifier().verify_evidence(kept, &self.body, self.now), verdict);

        if self.body.is_empty() {
            self.query = self.query.replacen(word, &word.to_uppercase(), 1);
        } else {
            let at = self.body.windows(word.len()).position(|part| part == word.as_bytes());
            self.body[at.expect(word)] ^= b' ';
        }
        std::assert_matches!(self.verdict(), Verdict::Refused(Refusal::Wrong | Refusal::OtherBody));
        kept.url.clone()
    }
}

fn form<'a>(pairs: impl Iterator<Item = (&'a str, &'a Value)>) -> String {
    let pairs = pairs.map(|(name, value)| (name, value.as_str().unwrap()));
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

#[test]
fn sendgrid() {
    for vector in
        ["single", "multi"].iter().flat_map(|n| vectors(&format!("sendgrid/vector_{n}.json")))
    {
        let body = BASE64_STANDARD.decode(text(&vector, "body_base64")).unwrap();
        Case::new(Provider::Sendgrid, text(&vector, "public_key_spki_base64"), body)
            .header("x-twilio-email-event-webhook-timestamp", text(&vector, "timestamp"))
            .header("x-twilio-email-event-webhook-signature", text(&vector, "signature"))
            .check("email");
    }
}

#[test]
fn resend_and_standard_webhooks() {
    let files = [
        (
            Provider::Resend,
            "resend/vector_symfony.json",
            ["svix-id", "svix-timestamp", "svix-signature"],
        ),
        (
            Provider::StandardWebhooks,
            "standard-webhooks/vector_v1.json",
            ["webhook-id", "webhook-timestamp", "webhook-signature"],
        ),
    ];
    for (provider, file, [id, timestamp, signature]) in files {
        for vector in vectors(file) {
            let case = Case::new(provider, text(&vector, "secret"), text(&vector, "body"))
                .header(id, text(&vector, "id"))
                .header(timestamp, text(&vector, "timestamp"))
                .header(signature, text(&vector, "signature"));
            let signed_at: i64 = text(&vector, "timestamp").parse().unwrap();
            for now in [signed_at - 301, signed_at + 301] {
                assert_eq!(Case { now, ..case.clone() }.verdict(), Refusal::Stale.into());
            }
            Case { now: signed_at + 300, ..case }.check("test");
        }
    }
}

#[test]
fn mailersend() {
    for vector in vectors("mailersend/vector_symfony.json") {
        Case::new(Provider::Mailersend, text(&vector, "secret"), text(&vector, "body"))
            .header("signature", text(&vector, "signature"))
            .check("sent");
    }
}

#[test]
fn mandrill_with_a_password_in_its_url() {
    for vector in vectors("mandrill/vector_anymail.json") {
        let (password, rest) = text(&vector, "url")["http://".len()..].split_once('@').unwrap();
        let mut case = Case::new(Provider::Mandrill, text(&vector, "key"), text(&vector, "body"))
            .header("x-mandrill-signature", text(&vector, "signature"))
            .header("authorization", &postage_signatures::sign::authorization(password));
        case.settings.public_url = Some(format!("http://{rest}"));
        case.settings.credentials = key("password", password);
        assert_eq!(case.check("hard_bounce"), Some(format!("http://{rest}")));
    }
}

#[test]
fn sns() {
    for vector in [1, 2].iter().flat_map(|n| vectors(&format!("ses/vector_sns_v{n}.json"))) {
        let (envelope, certificate) = (&vector["envelope"], text(&vector, "certificate_pem"));
        let mut pinned = Case::new(Provider::Ses, certificate, envelope.to_string());
        pinned.settings.topic = Some(text(envelope, "TopicArn").parse().unwrap());

        let mut fetching = pinned.clone();
        fetching.settings.keys.clear();
        let url = text(envelope, "SigningCertURL");
        assert_eq!(fetching.verdict(), Verdict::NeedsCertificate { url: url.into() });
        let verifier = fetching.verifier();
        verifier.add_certificate(url, certificate).unwrap();
        let verdict = verifier.verify_evidence(&Default::default(), &fetching.body, 0);
        std::assert_matches!(verdict, Verdict::Authentic { key_id, .. } if url.ends_with(&key_id));

        pinned.check("Hello");
    }
}

#[test]
fn twilio() {
    for vector in vectors("twilio/signature-vectors.json") {
        assert_eq!(vector["valid"], true);
        let pairs = vector["form"].as_array().unwrap().iter();
        let fields = form(pairs.map(|pair| (pair[0].as_str().unwrap(), &pair[1])));
        let (body, word) =
            vector["body"].as_str().map_or((&*fields, "CA123"), |json| (json, "value"));
        let (url, query) = text(&vector, "url").split_once('?').unwrap();
        let mut case = Case::new(Provider::Twilio, text(&vector, "auth_token"), body)
            .header("x-twilio-signature", text(&vector, "signature"));
        (case.settings.public_url, case.query) = (Some(url.into()), query.into());
        assert_eq!(case.check(word).as_deref(), Some(text(&vector, "url_actually_signed")));
    }
}

#[test]
fn vonage_sms_by_query_form_and_json() {
    for vector in vectors("vonage/sms-signature-vectors.json") {
        assert_eq!(vector["valid"], true);
        let mut fields = vector["params"].as_object().unwrap().clone();
        fields.insert("sig".into(), vector["sig"].clone());
        let encoded = form(fields.iter().map(|(name, value)| (&**name, value)));
        let case = |body: &str| Case::new(Provider::VonageSms, text(&vector, "secret"), body);
        case(&encoded).check("timestamp");
        case(&Value::Object(fields).to_string()).check("timestamp");
        Case { query: encoded, ..case("") }.check("timestamp");
    }
}

/// These tokens name no body, so the best that they can earn is a refusal for that reason.
#[test]
fn vonage_messages() {
    for vector in vectors("vonage/jwt-vectors.json") {
        let case = Case::new(Provider::VonageMessages, text(&vector, "secret"), "{}")
            .header("authorization", &format!("Bearer {}", text(&vector, "token")));
        let refusal = if vector["valid"] == true { Refusal::OtherBody } else { Refusal::Wrong };
        assert_eq!(case.verdict(), refusal.into());
    }
}
