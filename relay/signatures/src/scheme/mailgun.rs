//! Mailgun signs a time and a one-time token, but no body. The extension binds each token to the
//! first event that it came with.

use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::Sha256;

use super::find_secret;
use crate::{
    Refusal, Request,
    key::Loaded,
    primitives::{check_fresh, hmac, same},
};

/// Three times the eight hours for which Mailgun retries. The window also stops a digit from being
/// moved between time and token, which would make a used token look new.
const WINDOW_SECONDS: u64 = 24 * 60 * 60;

/// Deriving refuses a repeated field, so the extension cannot read another token than this one.
#[derive(Deserialize)]
struct Body<'a> {
    #[serde(borrow)]
    signature: &'a RawValue,
}

#[derive(Deserialize)]
struct Signature<'a> {
    /// A string in Mailgun's samples, and a number in its reference.
    #[serde(borrow)]
    timestamp: &'a RawValue,
    token: &'a str,
    signature: &'a str,
    /// A subaccount's event is also signed with the parent account's key.
    #[serde(rename = "parent-signature")]
    parent_signature: Option<&'a str>,
}

pub fn mac(secret: &[u8], timestamp: &str, token: &str) -> Vec<u8> {
    hmac::<Sha256>(secret, &[timestamp.as_bytes(), token.as_bytes()])
}

pub fn verify<'a>(keys: &'a [Loaded], request: &Request, now: i64) -> Result<&'a str, Refusal> {
    // A raw control byte in some subject line must not cost the event.
    let json: Vec<u8> = request.body.iter().map(|&byte| byte.max(b' ')).collect();
    let Body { signature } = super::object(&json)?;
    let signed: Signature = super::object(signature.get().as_bytes())?;
    let timestamp = signed.timestamp.get().trim_matches('"');
    let signatures = [Some(signed.signature), signed.parent_signature]
        .map(|signature| signature.and_then(|text| hex::decode(text).ok()));
    let key_id = find_secret(keys, |secret| {
        let expected = mac(secret, timestamp, signed.token);
        signatures.iter().flatten().any(|signature| same(&expected, signature))
    })?;
    check_fresh(timestamp, now, WINDOW_SECONDS)?;
    Ok(key_id)
}
