//! The ways in which providers authenticate, and which provider uses which.

pub mod body;
pub mod mailgun;
pub mod sns;
pub mod standard;
pub mod url_and_form;
pub mod vonage;

use http::HeaderMap;

use crate::{
    Provider, Refusal,
    key::{Loaded, Material},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scheme {
    /// A password or token and no signature.
    Credentials,
    Mailersend,
    Mailgun,
    Mandrill,
    Postal,
    Sendgrid,
    Sns,
    Standard(&'static standard::Headers),
    Telnyx,
    Twilio,
    VonageJwt,
    VonageSms,
}

impl Scheme {
    pub fn of(provider: Provider, has_topic: bool) -> Self {
        match provider {
            Provider::Ses if has_topic => Self::Sns,
            Provider::Ses
            | Provider::Postmark
            | Provider::Sparkpost
            | Provider::Brevo
            | Provider::Mailjet => Self::Credentials,
            Provider::Sendgrid => Self::Sendgrid,
            Provider::Mailgun => Self::Mailgun,
            Provider::Resend => Self::Standard(&standard::SVIX),
            Provider::StandardWebhooks => Self::Standard(&standard::WEBHOOK),
            Provider::Mandrill => Self::Mandrill,
            Provider::Mailersend => Self::Mailersend,
            Provider::Postal => Self::Postal,
            Provider::Twilio => Self::Twilio,
            Provider::VonageSms => Self::VonageSms,
            Provider::VonageMessages => Self::VonageJwt,
            Provider::Telnyx => Self::Telnyx,
        }
    }

    /// The headers that verification reads.
    pub fn headers(self) -> &'static [&'static str] {
        match self {
            Self::Credentials | Self::Mailgun | Self::Sns | Self::VonageSms => &[],
            Self::Mailersend => &[body::MAILERSEND],
            Self::Mandrill => &[url_and_form::MANDRILL],
            Self::Postal => &body::POSTAL,
            Self::Sendgrid => &body::SENDGRID,
            Self::Standard(names) => names,
            Self::Telnyx => &body::TELNYX,
            Self::Twilio => &[url_and_form::TWILIO],
            Self::VonageJwt => &[vonage::AUTHORIZATION],
        }
    }

    pub fn signs_url(self) -> bool {
        matches!(self, Self::Mandrill | Self::Twilio)
    }

    /// The key, or what it should have been.
    pub fn load(self, text: &str) -> Result<Material, &'static str> {
        match self {
            Self::Sendgrid => Material::p256(text).ok_or("SendGrid's verification key (MFkw…)"),
            Self::Standard(_) => Material::standard(text).ok_or("a whsec_… or whpk_… key"),
            Self::Telnyx => Material::ed25519(text).ok_or("Telnyx's public key, in base64"),
            Self::Postal => Material::rsa(text).ok_or("an RSA public key: PEM, base64 or JWKS"),
            Self::Sns => Material::rsa(text).ok_or("the SNS signing certificate, in PEM"),
            _ if text.is_empty() => Err("a secret, not an empty text"),
            _ if [body::MAILERSEND_TEST_KEY, url_and_form::MANDRILL_TEST_KEY].contains(&text) => {
                Err("your own secret, not the provider's public test key")
            }
            _ => Ok(Material::text(text)),
        }
    }
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Result<&'a str, Refusal> {
    headers.get(name).and_then(|value| value.to_str().ok()).ok_or(Refusal::Missing)
}

/// The id of the first key that passes.
pub fn find_key(keys: &[Loaded], passes: impl Fn(&Material) -> bool) -> Result<&str, Refusal> {
    keys.iter().find(|key| passes(&key.material)).map(|key| &*key.id).ok_or(Refusal::Wrong)
}

pub fn find_secret(keys: &[Loaded], passes: impl Fn(&[u8]) -> bool) -> Result<&str, Refusal> {
    find_key(keys, |key| key.secret().is_some_and(&passes))
}

/// Reads the fields of a JSON object. Serde alone would also fill them from an array.
fn object<'a, T: serde::Deserialize<'a>>(json: &'a [u8]) -> Result<T, Refusal> {
    if !is_object(json) {
        return Err(Refusal::Missing);
    }
    serde_json::from_slice(json).or(Err(Refusal::Missing))
}

pub fn is_object(json: &[u8]) -> bool {
    json.trim_ascii_start().starts_with(b"{")
}
