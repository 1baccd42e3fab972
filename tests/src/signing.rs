//! The providers' side of a webhook signature, written from their documentation.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use ring::hmac;
use ring::rand::{SecureRandom, SystemRandom};
use ring::signature::{ECDSA_P256_SHA256_ASN1_SIGNING as P256, EcdsaKeyPair, KeyPair};

use crate::http::Request;
use crate::webhook::unix_now;

pub const SENDGRID_SIGNATURE: &str = "x-twilio-email-event-webhook-signature";
pub const SENDGRID_TIMESTAMP: &str = "x-twilio-email-event-webhook-timestamp";

/// What stands before the point in the DER form of a P-256 public key (RFC 5480).
const P256_KEY_PREFIX: &str = "3059301306072a8648ce3d020106082a8648ce3d030107034200";

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system has randomness");
    bytes
}

pub struct SendgridKey(EcdsaKeyPair);

impl SendgridKey {
    pub fn random() -> Self {
        let random = SystemRandom::new();
        let document = EcdsaKeyPair::generate_pkcs8(&P256, &random).expect("a new key");
        Self(EcdsaKeyPair::from_pkcs8(&P256, document.as_ref(), &random).expect("a new key"))
    }

    /// The verification key as SendGrid's dashboard shows it.
    pub fn shown(&self) -> String {
        BASE64.encode(
            [&hex::decode(P256_KEY_PREFIX).expect("hex"), self.0.public_key().as_ref()].concat(),
        )
    }

    pub fn sign(&self, source: &str, body: impl AsRef<[u8]>) -> Request {
        let (timestamp, body) = (unix_now().to_string(), body.as_ref());
        let signature = self
            .0
            .sign(&SystemRandom::new(), &[timestamp.as_bytes(), body].concat())
            .expect("a signature");
        Request::post(&format!("/hooks/{source}"), body)
            .header("content-type", "application/json")
            .header(SENDGRID_TIMESTAMP, timestamp)
            .header(SENDGRID_SIGNATURE, BASE64.encode(signature))
    }
}

pub struct ResendKey(pub [u8; 24]);

impl ResendKey {
    pub fn random() -> Self {
        Self(random_bytes())
    }

    /// The secret as Resend's dashboard shows it.
    pub fn shown(&self) -> String {
        format!("whsec_{}", BASE64.encode(self.0))
    }

    pub fn sign(&self, source: &str, event_id: &str, body: impl AsRef<[u8]>) -> Request {
        self.sign_at(source, event_id, body, unix_now())
    }

    pub fn sign_at(
        &self,
        source: &str,
        event_id: &str,
        body: impl AsRef<[u8]>,
        timestamp: i64,
    ) -> Request {
        let signed = [format!("{event_id}.{timestamp}.").as_bytes(), body.as_ref()].concat();
        let mac = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), &signed);
        Request::post(&format!("/hooks/{source}"), body.as_ref())
            .header("content-type", "application/json")
            .header("svix-id", event_id)
            .header("svix-timestamp", timestamp.to_string())
            .header("svix-signature", format!("v1,{}", BASE64.encode(mac)))
    }
}

/// The keys of the sources `sendgrid` and `resend`.
pub struct Keys {
    pub sendgrid: SendgridKey,
    pub resend: ResendKey,
}

impl Keys {
    pub fn random() -> Self {
        Self { sendgrid: SendgridKey::random(), resend: ResendKey::random() }
    }

    pub fn environment(&self) -> [(&'static str, String); 2] {
        [("SENDGRID_KEY", self.sendgrid.shown()), ("RESEND_KEY", self.resend.shown())]
    }
}
