//! Without the key nothing is authentic, and with it what is signed can be verified again later.
//!
//! The input is a body, then after a NUL a query, then after further NULs the headers' values.
#![no_main]

use std::sync::LazyLock;

use http::{HeaderMap, HeaderValue};
use postage_signatures::sign::{Signed, Signer, Unsigned};
use postage_signatures::{Key, Provider, Request, Settings, Verdict, Verifier};

const NOW: i64 = 1_800_000_000;
const SECRET: &str = "hooks:right";
const CERTIFICATE_URL: &str = "https://sns.eu-west-1.amazonaws.com/SimpleNotificationService-0.pem";

/// The providers with public keys sign with these headers. Nobody has the private keys.
const PUBLIC: [(&str, &str); 5] = [
    ("x-twilio-email-event-webhook-timestamp", "1800000000"),
    ("x-twilio-email-event-webhook-signature", "MAYCAQECAQE="),
    ("telnyx-timestamp", "1800000000"),
    ("telnyx-signature-ed25519", "AAAA"),
    ("x-postal-signature-256", "AAAA"),
];

fn key(provider: Provider) -> String {
    match provider {
        Provider::Sendgrid => P256.into(),
        Provider::Telnyx => "XMFwE1JXibMU8AjKuQfmsihzgpuFh0uzZi4mp78SbLM=".into(),
        Provider::Postal | Provider::Ses => {
            format!(r#"{{"keys": [{{"n": "{}w", "e": "AQAB"}}]}}"#, "7".repeat(341))
        }
        Provider::Resend | Provider::StandardWebhooks => "whsec_cmlnaHQ=".into(),
        _ => SECRET.into(),
    }
}

const P256: &str = "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEo11YrO3QegEym6RyrTBmSJ8Oif4/2o7kxZYVNu/xbtZ44ZV1aJn+Vew+3oDPfWAyn/GcSu5KSRLqRMsMLnXG/w==";

fn settings(provider: Provider, key: &str) -> Settings {
    let signs_url = matches!(provider, Provider::Twilio | Provider::Mandrill);
    let topic = "arn:aws:sns:eu-west-1:123456789012:mail-events";
    Settings {
        keys: vec![Key { id: "current".into(), text: key.into() }],
        public_url: signs_url.then(|| "https://hooks.example.com/hooks/source".into()),
        topic: (provider == Provider::Ses).then(|| topic.parse().expect("a topic")),
        ..Settings::default()
    }
}

/// `None` where the signer needs a private key, or cannot put a signature into such a body.
fn sign(provider: Provider, key: &str, unsigned: Unsigned) -> Option<Signed> {
    let Settings { public_url, topic, .. } = settings(provider, key);
    Signer { provider, key: key.into(), public_url, topic }.sign(unsigned, NOW).ok()
}

fn header_map<'a>(pairs: impl Iterator<Item = (&'static str, &'a [u8])>) -> HeaderMap {
    let pairs =
        pairs.filter_map(|(name, value)| Some((name, HeaderValue::from_bytes(value).ok()?)));
    pairs.map(|(name, value)| (http::HeaderName::from_static(name), value)).collect()
}

static VERIFIERS: LazyLock<Vec<Verifier>> = LazyLock::new(|| {
    let verifier = |&provider| Verifier::new(provider, settings(provider, &key(provider)));
    Provider::ALL.iter().map(|provider| verifier(provider).expect("usable settings")).collect()
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut parts = data.split(|byte| *byte == 0);
    let body = parts.next().unwrap_or_default();
    let query = &*String::from_utf8_lossy(parts.next().unwrap_or_default());
    let values: Vec<_> = parts.collect();
    let unsigned = Unsigned { id: "one", query, body };
    for verifier in VERIFIERS.iter() {
        refuses_forgery(verifier, unsigned, &values);
        takes_what_is_signed(verifier, unsigned);
    }
    let text = String::from_utf8_lossy(body);
    for provider in [Provider::Sendgrid, Provider::Telnyx, Provider::Postal, Provider::Resend] {
        let _ = Verifier::new(provider, settings(provider, &text));
    }
    let unpinned = Settings { keys: Vec::new(), ..settings(Provider::Ses, "") };
    let _ = Verifier::new(Provider::Ses, unpinned)
        .expect("a topic")
        .add_certificate(CERTIFICATE_URL, &text);
});

/// A request under another key has the right form, and the input then overwrites its headers.
fn refuses_forgery(verifier: &Verifier, unsigned: Unsigned, values: &[&[u8]]) {
    let forged = sign(verifier.provider(), "whsec_d3Jvbmc=", unsigned);
    let (query, body, headers) = match &forged {
        Some(Signed { query, body, headers, .. }) => {
            (&**query, &**body, headers.iter().map(|(name, value)| (*name, &**value)).collect())
        }
        None => (unsigned.query, unsigned.body, PUBLIC.to_vec()),
    };
    let headers = headers.into_iter().enumerate().map(|(at, (name, value))| {
        (
            name,
            values.get(at).copied().filter(|given| !given.is_empty()).unwrap_or(value.as_bytes()),
        )
    });
    let headers = &header_map(headers);
    for (query, body) in [(query, body), (unsigned.query, unsigned.body)] {
        let request = Request { query, headers, body };
        let kept = verifier.for_quarantine(&request);
        for verdict in
            [verifier.verify(&request, NOW), verifier.verify_quarantined(&kept, body, NOW)]
        {
            let is_trusted =
                matches!(verdict, Verdict::Authentic { .. } | Verdict::Subscribe { .. });
            assert!(!is_trusted, "{}: {verdict:?}", verifier.provider());
        }
    }
}

fn takes_what_is_signed(verifier: &Verifier, unsigned: Unsigned) {
    let provider = verifier.provider();
    let Some(Signed { query, headers, body, .. }) = sign(provider, &key(provider), unsigned) else {
        return;
    };
    let headers = &header_map(headers.iter().map(|(name, value)| (*name, value.as_bytes())));
    if let Verdict::Authentic { kept, .. } =
        verifier.verify(&Request { query: &query, headers, body: &body }, NOW)
    {
        let again = verifier.verify_evidence(&kept, &body, NOW);
        assert!(
            matches!(again, Verdict::Authentic { .. } | Verdict::Unsigned),
            "{provider}: {again:?}"
        );
    }
}
