//! Twilio and Mandrill: HMAC-SHA1 of the public URL and the decoded form fields.

use sha1::Sha1;
use sha2::{Digest, Sha256};

use super::{find_secret, header};
use crate::{
    Refusal, Request, Verdict,
    form::{Field, sorted_fields},
    key::Loaded,
    primitives::{decode_base64, hmac, same},
    public_url::PublicUrl,
};

pub const TWILIO: &str = "x-twilio-signature";
pub const MANDRILL: &str = "x-mandrill-signature";

/// Mandrill signs its set-up probe with this published key.
pub const MANDRILL_TEST_KEY: &str = "test-webhook";

pub fn mac(secret: &[u8], url: &str, fields: &[Field]) -> Vec<u8> {
    let mut parts = vec![url.as_bytes()];
    parts.extend(fields.iter().flat_map(|(name, value)| [&name[..], &value[..]]));
    hmac::<Sha1>(secret, &parts)
}

/// With a JSON body Twilio signs no fields, and puts the body's hash in the query.
fn body_hash(query: &str) -> Option<&str> {
    query.split('&').find_map(|pair| pair.strip_prefix("bodySHA256="))
}

pub fn twilio_fields(query: &str, body: &[u8]) -> Result<Vec<Field>, Refusal> {
    let mut fields = if body_hash(query).is_some() { Vec::new() } else { sorted_fields(body)? };
    fields.dedup();
    Ok(fields)
}

/// The key's id and the URL that was signed.
pub fn twilio<'a>(
    keys: &'a [Loaded],
    request: &Request,
    urls: &[&PublicUrl],
) -> Result<(&'a str, String), Refusal> {
    let signature = decode_base64(header(request.headers, TWILIO)?).ok_or(Refusal::Missing)?;
    let fields = twilio_fields(request.query, request.body)?;
    let signed_for = |url: &PublicUrl| {
        let url = url.text();
        let key_id = find_secret(keys, |secret| same(&mac(secret, &url, &fields), &signature));
        Some((key_id.ok()?, url))
    };
    let mut urls = urls.iter().map(|url| url.with_query(request.query));
    let found = urls
        .find_map(|url| signed_for(&url).or_else(|| signed_for(&url.other_port_spelling())))
        .ok_or(Refusal::Wrong)?;
    match body_hash(request.query) {
        Some(hash) if hash != hex::encode(Sha256::digest(request.body)) => Err(Refusal::OtherBody),
        _ => Ok(found),
    }
}

/// The key's id and the URL that was signed, less any credentials in it.
pub fn mandrill<'a>(
    keys: &'a [Loaded],
    credentials: &[Loaded],
    request: &Request,
    urls: &[&PublicUrl],
) -> Result<(&'a str, String), Verdict> {
    let signature = decode_base64(header(request.headers, MANDRILL)?).ok_or(Refusal::Missing)?;
    let fields = sorted_fields(request.body)?;
    let signed_with = |secret: &[u8], url: &PublicUrl| {
        let passwords = credentials.iter().filter_map(|password| password.material.secret());
        passwords
            .map(|password| url.with_credentials(&String::from_utf8_lossy(password)))
            .chain([url.text()])
            .any(|url| same(&mac(secret, &url, &fields), &signature))
    };
    for url in urls {
        if let Ok(key_id) = find_secret(keys, |secret| signed_with(secret, url)) {
            return Ok((key_id, url.text()));
        }
        if signed_with(MANDRILL_TEST_KEY.as_bytes(), url) {
            return Err(Verdict::Probe);
        }
    }
    Err(Refusal::Wrong.into())
}
