//! Vonage's two APIs: signed parameters for SMS, and a JSON Web Token for Messages.

use std::fmt;

use base64::prelude::*;
use http::HeaderMap;
use md5::Md5;
use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor},
};
use serde_json::value::RawValue;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::{find_secret, header, object};
use crate::{
    Refusal, Request,
    form::{Field, MAX_FIELDS, sorted_fields},
    key::Loaded,
    primitives::{hmac, same},
};

pub const AUTHORIZATION: &str = "authorization";

/// A receipt's parameters, sorted: those of the body if there is one, else those of the query.
/// The extension's parser tells JSON from a form in the same way, as it must.
pub fn sms_fields(query: &str, body: &[u8]) -> Result<Vec<Field>, Refusal> {
    let fields = match body {
        [] => sorted_fields(query.as_bytes())?,
        [b'{', ..] => object::<JsonFields>(body)?.0,
        form => sorted_fields(form)?,
    };
    // Names are signed unescaped, so one with `&` or `=` could swallow its neighbour. A second
    // `sig` would be text that nobody signed.
    let is_odd = fields.iter().any(|(name, _)| name.contains(&b'&') || name.contains(&b'='))
        || fields.windows(2).any(|pair| pair[0].0 == pair[1].0);
    if is_odd { Err(Refusal::Missing) } else { Ok(fields) }
}

pub fn sms_message(fields: &[Field]) -> Vec<u8> {
    let mut message = Vec::new();
    for (name, value) in fields.iter().filter(|(name, _)| name != b"sig") {
        message.push(b'&');
        message.extend(name);
        message.push(b'=');
        message.extend(value.iter().map(|&byte| if b"&=".contains(&byte) { b'_' } else { byte }));
    }
    message
}

pub fn sms<'a>(keys: &'a [Loaded], request: &Request) -> Result<&'a str, Refusal> {
    let fields = sms_fields(request.query, request.body)?;
    let (_, signature) = fields.iter().find(|(name, _)| name == b"sig").ok_or(Refusal::Missing)?;
    let signature = hex::decode(signature).or(Err(Refusal::Missing))?;
    let message: &[u8] = &sms_message(&fields);
    // The account's signature method shows in the signature's length.
    find_secret(keys, |secret| match signature.len() {
        16 => {
            same(&Md5::new().chain_update(message).chain_update(secret).finalize(), &signature)
                || same(&hmac::<Md5>(secret, &[message]), &signature)
        }
        20 => same(&hmac::<Sha1>(secret, &[message]), &signature),
        32 => same(&hmac::<Sha256>(secret, &[message]), &signature),
        _ => same(&hmac::<Sha512>(secret, &[message]), &signature),
    })
}

/// A flat JSON object. A repeated name stays repeated, so that it can be refused.
struct JsonFields(Vec<Field>);

impl<'de> Deserialize<'de> for JsonFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for JsonFields {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
            if self.0.len() == MAX_FIELDS {
                return Err(A::Error::custom("too many fields"));
            }
            let text: String =
                serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned());
            self.0.push((name.into(), text.into()));
        }
        self.0.sort_unstable();
        Ok(self)
    }
}

pub struct Token<'a> {
    signed: &'a str,
    signature: Vec<u8>,
    payload_hash: Option<String>,
}

/// The bearer token, if it is an HS256 JSON Web Token and so a signature rather than a password.
pub fn token(headers: &HeaderMap) -> Option<Token<'_>> {
    #[derive(Deserialize)]
    struct Head {
        alg: String,
    }
    #[derive(Deserialize)]
    struct Claims {
        payload_hash: Option<String>,
    }
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).ok();
    let (scheme, token) = header(headers, AUTHORIZATION).ok()?.split_once(' ')?;
    let (signed, signature) = token.rsplit_once('.')?;
    let (head, claims) = signed.split_once('.')?;
    let Head { alg } = object(&decode(head)?).ok()?;
    let Claims { payload_hash } = object(&decode(claims)?).ok()?;
    let token = Token { signed, signature: decode(signature)?, payload_hash };
    (scheme.eq_ignore_ascii_case("bearer") && alg == "HS256").then_some(token)
}

pub fn messages<'a>(keys: &'a [Loaded], request: &Request) -> Result<&'a str, Refusal> {
    header(request.headers, AUTHORIZATION)?;
    let token = token(request.headers).ok_or(Refusal::Wrong)?;
    let key_id = find_secret(keys, |secret| {
        same(&hmac::<Sha256>(secret, &[token.signed.as_bytes()]), &token.signature)
    })?;
    // Without this, one captured token would authenticate any body.
    let hash = hex::encode(Sha256::digest(request.body));
    match token.payload_hash {
        Some(claimed) if claimed.eq_ignore_ascii_case(&hash) => Ok(key_id),
        _ => Err(Refusal::OtherBody),
    }
}
