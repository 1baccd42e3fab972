//! An account with any provider: a key, the relay's config for it, and requests that it signs.

use std::fs;
use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use postage_signatures::sign::{Signer, Unsigned};
use postage_signatures::{Key, Provider, Settings, Verifier};
use secrecy::ExposeSecret;
use serde_json::Value;

use crate::http::Request;
use crate::pki::{self, KeyPair};
use crate::relay::RelaySetup;
use crate::signing::random_bytes;
use crate::webhook::unix_now;
use crate::{Db, Session, repository};

pub const TOPIC: &str = "arn:aws:sns:eu-west-1:123456789012:mail-events";
pub const PUBLIC_ORIGIN: &str = "https://hooks.example.com";

/// Shared by every test, since they are slow to make.
pub static RSA_KEYS: LazyLock<[KeyPair; 2]> =
    LazyLock::new(|| [KeyPair::new(pki::RSA), KeyPair::new(pki::RSA)]);

pub struct Account {
    /// The provider's name, unless changed.
    pub source: String,
    pub signer: Signer,
    /// The key as the provider's dashboard shows it.
    pub shown: String,
}

impl Account {
    /// An `ses` account reports through SNS, under a pinned certificate.
    pub fn new(provider: Provider) -> Self {
        Self::with_rsa(provider, 0)
    }

    /// Has another key than any from [`Account::new`].
    pub fn other(provider: Provider) -> Self {
        Self::with_rsa(provider, 1)
    }

    /// An `ses` account that reports through EventBridge.
    pub fn event_bridge() -> Self {
        let mut account = Self::new(Provider::Postmark);
        (account.source, account.signer.provider) = ("eventbridge".into(), Provider::Ses);
        account
    }

    fn with_rsa(provider: Provider, rsa: usize) -> Self {
        use Provider::*;
        let shared = |secret: String| (secret.clone(), secret);
        let secret = hex::encode(random_bytes::<16>());
        let bare =
            |pem: &str| pem.lines().filter(|line| !line.starts_with('-')).collect::<String>();
        let (key, shown) = match provider {
            Ses => (RSA_KEYS[rsa].private.clone(), RSA_KEYS[rsa].certificate.clone()),
            Postal => (RSA_KEYS[rsa].private.clone(), RSA_KEYS[rsa].public.clone()),
            Sendgrid => {
                let pair = KeyPair::new(pki::P256);
                (pair.private, bare(&pair.public))
            }
            Telnyx => {
                let pair = KeyPair::new(pki::ED25519);
                let der = BASE64.decode(bare(&pair.public)).expect("base64");
                (pair.private, BASE64.encode(&der[der.len() - 32..]))
            }
            Resend | StandardWebhooks => {
                shared(format!("whsec_{}", BASE64.encode(random_bytes::<24>())))
            }
            Postmark | Sparkpost | Mailjet => shared(format!("hooks:{secret}")),
            _ => shared(secret),
        };
        let signer = Signer {
            provider,
            key: key.into(),
            public_url: matches!(provider, Twilio | Mandrill)
                .then(|| format!("{PUBLIC_ORIGIN}/hooks/{provider}")),
            topic: (provider == Ses).then(|| TOPIC.parse().expect("a topic")),
        };
        Self { source: provider.name().into(), signer, shown }
    }

    /// What signs, as `postage replay` takes it.
    pub fn private_key(&self) -> &str {
        self.signer.key.expose_secret()
    }

    pub fn provider(&self) -> Provider {
        self.signer.provider
    }

    /// Whether a signature, and not only a password, vouches for its requests.
    pub fn signs(&self) -> bool {
        use Provider::*;
        match self.provider() {
            Ses => self.signer.topic.is_some(),
            provider => !matches!(provider, Postmark | Sparkpost | Brevo | Mailjet),
        }
    }

    /// The source's section of the relay's config, whose key `current` is in [`Account::variable`].
    pub fn config(&self) -> String {
        let (source, provider, variable) = (&self.source, self.provider(), self.variable().0);
        let url = self.signer.public_url.as_ref().map(|url| format!("public_url = \"{url}\"\n"));
        let topic = self.signer.topic.as_ref().map(|_| format!("topic = \"{TOPIC}\"\n"));
        format!(
            "[sources.{source}]\nprovider = \"{provider}\"\n{}\
             keys = [{{ id = \"current\", env = \"{variable}\" }}]\n",
            url.or(topic).unwrap_or_default()
        )
    }

    pub fn variable(&self) -> (String, String) {
        (format!("KEY_OF_{}", self.source.to_uppercase()), self.shown.clone())
    }

    /// Verifies as a relay with [`Account::config`] does.
    pub fn verifier(&self) -> Verifier {
        let settings = Settings {
            keys: vec![Key { id: "current".into(), text: self.shown.as_str().into() }],
            public_url: self.signer.public_url.clone(),
            topic: self.signer.topic.clone(),
            ..Settings::default()
        };
        Verifier::new(self.provider(), settings).expect("usable settings")
    }

    pub fn sign(&self, sample: &Sample) -> Request {
        self.sign_at(sample, unix_now())
    }

    pub fn sign_at(&self, Sample { id, query, body, .. }: &Sample, now: i64) -> Request {
        let signed = self.signer.sign(Unsigned { id, query, body }, now).expect("a signature");
        let query =
            if signed.query.is_empty() { String::new() } else { format!("?{}", signed.query) };
        Request {
            method: if signed.method == "GET" { "GET" } else { "POST" },
            target: format!("/hooks/{}{query}", self.source),
            headers: signed.headers.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            body: signed.body,
        }
    }
}

/// Creates the accounts' sources, and sets up a relay that serves them alone.
pub fn serving<'a>(db: &Db, accounts: impl IntoIterator<Item = &'a Account>) -> RelaySetup {
    let mut setup = RelaySetup { config: crate::relay::PATIENT.into(), ..RelaySetup::new(db) };
    for account in accounts {
        db.run(format!(
            "SELECT postage.create_source('{}', '{}')",
            account.source,
            account.provider()
        ));
        setup.config += &account.config();
        setup.environment.push(account.variable());
    }
    setup
}

/// An unsigned request from the parsers' fixtures.
#[derive(Clone)]
pub struct Sample {
    pub id: String,
    pub query: String,
    pub body: Vec<u8>,
    /// Of its first event; empty when it has none.
    pub reference: String,
    pub provider_message_id: String,
    pub recipient: String,
}

impl Sample {
    /// Every provider has `delivered` and `undelivered`.
    pub fn load(provider: Provider, name: &str) -> Self {
        Self::find(provider, name).unwrap_or_else(|| panic!("{provider} has no fixture {name}"))
    }

    pub fn find(provider: Provider, name: &str) -> Option<Self> {
        let read = |file: &str| {
            fs::read(repository().join("extension/core/tests/fixtures").join(file)).expect(file)
        };
        let index: Vec<Value> = serde_json::from_slice(&read("index.json")).expect("the index");
        let entry = index.iter().find(|e| e["provider"] == provider.name() && e["name"] == name)?;
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Some(Self {
            id: format!("{provider}-{name}"),
            query: text(&entry["query"]),
            body: entry["file"].as_str().map(read).unwrap_or_default(),
            reference: text(&entry["events"][0]["reference"]),
            provider_message_id: text(&entry["events"][0]["provider_message_id"]),
            recipient: text(&entry["events"][0]["recipient"]),
        })
    }

    /// The recipient as a sender writes it.
    pub fn address(&self) -> String {
        let lacks_plus = !self.recipient.contains(['@', '+']);
        format!("{}{}", if lacks_plus { "+" } else { "" }, self.recipient)
    }

    /// Holds `amount` for the message that the sample is about.
    pub fn reserve(&self, db: &Session, wallet: &str, amount: &str) {
        let (reference, address) = (&self.reference, self.address());
        let channel = if address.contains('@') { "email" } else { "sms" };
        db.run(format!(
            "SELECT postage.reserve('{wallet}', '{reference}', '{channel}', '{address}', \
             amount => {amount}, reference => '{reference}')"
        ));
    }
}
