//! Signatures in a header, over the raw body: SendGrid, Telnyx, Postal and MailerSend.
//!
//! None has a freshness window. A genuine retry may carry its first timestamp, and a replayed body
//! is only a duplicate.

use ring::signature::{
    RSA_PKCS1_1024_8192_SHA1_FOR_LEGACY_USE_ONLY as RSA_SHA1,
    RSA_PKCS1_1024_8192_SHA256_FOR_LEGACY_USE_ONLY as RSA_SHA256,
};
use sha2::Sha256;

use super::{find_key, find_secret, header};
use crate::{
    Refusal, Request, Verdict,
    key::Loaded,
    primitives::{decode_base64, hmac, same},
};

pub const SENDGRID: [&str; 2] =
    ["x-twilio-email-event-webhook-timestamp", "x-twilio-email-event-webhook-signature"];
pub const TELNYX: [&str; 2] = ["telnyx-timestamp", "telnyx-signature-ed25519"];
pub const POSTAL: [&str; 2] = ["x-postal-signature-256", "x-postal-signature"];
pub const MAILERSEND: &str = "signature";

/// MailerSend signs its set-up probe with this published secret.
pub const MAILERSEND_TEST_KEY: &str = "test_Am3L1GuOIc4blLUuHqAPxxwkZaJyEk8G";

const UNIX_TIME_DIGITS: usize = 10;

pub fn sendgrid_message(timestamp: &str, body: &[u8]) -> Vec<u8> {
    [timestamp.as_bytes(), body].concat()
}

pub fn telnyx_message(timestamp: &str, body: &[u8]) -> Vec<u8> {
    [timestamp.as_bytes(), b"|", body].concat()
}

pub fn timestamped<'a>(
    keys: &'a [Loaded],
    request: &Request,
    [timestamp, signature]: [&str; 2],
    message: fn(&str, &[u8]) -> Vec<u8>,
) -> Result<&'a str, Refusal> {
    let timestamp = header(request.headers, timestamp)?;
    let signature = decode_base64(header(request.headers, signature)?).ok_or(Refusal::Missing)?;
    // SendGrid puts nothing between time and body, so only a fixed length tells where each ends.
    if timestamp.len() != UNIX_TIME_DIGITS {
        return Err(Refusal::Missing);
    }
    let message = message(timestamp, request.body);
    find_key(keys, |key| key.verifies(&message, &signature))
}

pub fn postal<'a>(keys: &'a [Loaded], request: &Request) -> Result<&'a str, Refusal> {
    // Older installations send SHA-1 alone.
    let (padding, signature) = match POSTAL.map(|name| header(request.headers, name)) {
        [Ok(signature), _] => (&RSA_SHA256, signature),
        [_, signature] => (&RSA_SHA1, signature?),
    };
    let signature = decode_base64(signature).ok_or(Refusal::Missing)?;
    find_key(keys, |key| key.verifies_rsa(padding, request.body, &signature))
}

pub fn mailersend<'a>(keys: &'a [Loaded], request: &Request) -> Result<&'a str, Verdict> {
    let signature = hex::decode(header(request.headers, MAILERSEND)?).or(Err(Refusal::Missing))?;
    let signed_with = |secret: &[u8]| same(&hmac::<Sha256>(secret, &[request.body]), &signature);
    find_secret(keys, signed_with).map_err(|refusal| {
        if signed_with(MAILERSEND_TEST_KEY.as_bytes()) { Verdict::Probe } else { refusal.into() }
    })
}
