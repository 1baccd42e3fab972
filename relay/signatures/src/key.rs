//! Keys, read as the providers' dashboards show them.

use base64::prelude::*;
use ring::signature::{
    self as algorithm, RsaParameters, RsaPublicKeyComponents, UnparsedPublicKey,
};
use secrecy::{ExposeSecret, SecretSlice, SecretString};
use serde::Deserialize;
use x509_cert::{
    Certificate,
    der::{Decode, asn1::UintRef},
    spki::SubjectPublicKeyInfoOwned,
};

use crate::primitives::{decode_base64, decode_pem};

/// A key as the operator gave it. The id goes into the evidence; the text goes nowhere.
#[derive(Clone, Debug)]
pub struct Key {
    pub id: String,
    pub text: SecretString,
}

pub(crate) struct Loaded {
    pub id: String,
    pub material: Material,
}

pub(crate) enum Material {
    Secret(SecretSlice<u8>),
    P256(Vec<u8>),
    Ed25519(Vec<u8>),
    Rsa(RsaPublicKeyComponents<Vec<u8>>),
}

const P256_POINT_BYTES: usize = 65;
const ED25519_KEY_BYTES: usize = 32;

impl Material {
    pub fn text(text: &str) -> Self {
        Self::Secret(text.as_bytes().to_vec().into())
    }

    /// `whsec_…` is a shared secret in base64, and `whpk_…` an Ed25519 public key.
    pub fn standard(text: &str) -> Option<Self> {
        if let Some(public) = text.strip_prefix("whpk_") {
            return Self::ed25519(public);
        }
        let secret = decode_base64(text.strip_prefix("whsec_").unwrap_or(text))?;
        (!secret.is_empty()).then(|| Self::Secret(secret.into()))
    }

    pub fn p256(text: &str) -> Option<Self> {
        public_key(&decode_pem(text)?).filter(|key| key.len() == P256_POINT_BYTES).map(Self::P256)
    }

    pub fn ed25519(text: &str) -> Option<Self> {
        let bytes = decode_pem(text)?;
        let key = if bytes.len() == ED25519_KEY_BYTES { bytes } else { public_key(&bytes)? };
        (key.len() == ED25519_KEY_BYTES).then_some(Self::Ed25519(key))
    }

    /// A public key, a certificate, or the JSON Web Key Set or DKIM record that Postal publishes.
    pub fn rsa(text: &str) -> Option<Self> {
        #[derive(Deserialize)]
        struct WebKey {
            n: String,
            e: String,
        }
        #[derive(Deserialize)]
        struct WebKeySet {
            keys: [WebKey; 1],
        }
        if let Ok(WebKeySet { keys: [key] }) = serde_json::from_str(text) {
            let n = BASE64_URL_SAFE_NO_PAD.decode(key.n).ok()?;
            let e = BASE64_URL_SAFE_NO_PAD.decode(key.e).ok()?;
            return Some(Self::Rsa(RsaPublicKeyComponents { n, e }));
        }
        let dkim = text.split(';').find_map(|part| part.trim().strip_prefix("p="));
        let key = public_key(&decode_pem(dkim.unwrap_or(text))?)?;
        let parts: [UintRef; 2] = Vec::from_der(&key).ok()?.try_into().ok()?;
        let [n, e] = parts.map(|part| part.as_bytes().to_vec());
        Some(Self::Rsa(RsaPublicKeyComponents { n, e }))
    }

    pub fn secret(&self) -> Option<&[u8]> {
        match self {
            Self::Secret(secret) => Some(secret.expose_secret()),
            _ => None,
        }
    }

    /// Checks an ECDSA or Ed25519 signature.
    pub fn verifies(&self, message: &[u8], signature: &[u8]) -> bool {
        let key = match self {
            Self::P256(key) => UnparsedPublicKey::new(&algorithm::ECDSA_P256_SHA256_ASN1, key),
            Self::Ed25519(key) => UnparsedPublicKey::new(&algorithm::ED25519, key),
            Self::Secret(_) | Self::Rsa(_) => return false,
        };
        key.verify(message, signature).is_ok()
    }

    pub fn verifies_rsa(&self, padding: &RsaParameters, message: &[u8], signature: &[u8]) -> bool {
        matches!(self, Self::Rsa(key) if key.verify(padding, message, signature).is_ok())
    }
}

/// The bare key inside a SubjectPublicKeyInfo or a certificate.
fn public_key(der: &[u8]) -> Option<Vec<u8>> {
    let info = SubjectPublicKeyInfoOwned::from_der(der)
        .or_else(|_| {
            Certificate::from_der(der)
                .map(|c| c.tbs_certificate().subject_public_key_info().clone())
        })
        .ok()?;
    info.subject_public_key.as_bytes().map(<[u8]>::to_vec)
}
