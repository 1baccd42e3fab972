//! Standard Webhooks, which Resend uses under Svix's header names.

use sha2::Sha256;

use super::{find_key, header};
use crate::{
    Refusal, Request,
    key::Loaded,
    primitives::{check_fresh, decode_base64, hmac, same},
};

/// The names of the id, timestamp and signature headers.
pub type Headers = [&'static str; 3];

pub static SVIX: Headers = ["svix-id", "svix-timestamp", "svix-signature"];
pub static WEBHOOK: Headers = ["webhook-id", "webhook-timestamp", "webhook-signature"];

/// Safe here because every retry is signed anew.
const WINDOW_SECONDS: u64 = 5 * 60;

/// A sender lists one signature per key while it rotates. Each Ed25519 one costs a pass over the body.
const MAX_SIGNATURES: usize = 8;

pub fn message<'a>(id: &'a str, timestamp: &'a str, body: &'a [u8]) -> [&'a [u8]; 5] {
    [id.as_bytes(), b".", timestamp.as_bytes(), b".", body]
}

pub fn verify<'a>(
    keys: &'a [Loaded],
    request: &Request,
    names: &Headers,
    now: i64,
) -> Result<&'a str, Refusal> {
    let [id, timestamp, list] = names.map(|name| header(request.headers, name));
    let (id, timestamp, list) = (id?, timestamp?, list?);
    let message = message(id, timestamp, request.body);
    let signatures = |version: &'static str| {
        let entries = list.split(' ').take(MAX_SIGNATURES);
        entries.filter_map(move |entry| decode_base64(entry.strip_prefix(version)?))
    };
    let key_id = find_key(keys, |key| match key.secret() {
        Some(secret) => {
            let expected = hmac::<Sha256>(secret, &message);
            signatures("v1,").any(|signature| same(&expected, &signature))
        }
        None => {
            let message = message.concat();
            signatures("v1a,").any(|signature| key.verifies(&message, &signature))
        }
    })?;
    check_fresh(timestamp, now, WINDOW_SECONDS)?;
    Ok(key_id)
}
