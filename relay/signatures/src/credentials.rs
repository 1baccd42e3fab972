//! Passwords and tokens, for providers that sign nothing and as a second check for the rest.

use std::num::NonZeroU32;

use http::HeaderMap;
use ring::pbkdf2;
use sha2::{Digest, Sha256};

use crate::{
    Refusal,
    key::Loaded,
    primitives::{decode_base64, same},
    scheme::{find_secret, header},
};

/// Where the quarantine keeps [`proof`].
pub const PROOF_HEADER: &str = "postage-credentials-proof";

/// As slow as a flood of wrong passwords lets it be.
const PROOF_ROUNDS: NonZeroU32 = NonZeroU32::new(2048).unwrap();

/// The `user:password` or the token that a request presents.
pub fn presented(headers: &HeaderMap) -> Option<Vec<u8>> {
    let Ok(authorization) = header(headers, "authorization") else {
        let token = headers.get("x-api-key").or(headers.get("x-messagesystems-webhook-token"))?;
        return Some(token.as_bytes().to_vec());
    };
    match authorization.split_once(' ')? {
        (scheme, value) if scheme.eq_ignore_ascii_case("basic") => decode_base64(value.trim()),
        (scheme, value) if scheme.eq_ignore_ascii_case("bearer") => Some(value.trim().into()),
        _ => None,
    }
}

pub fn check<'a>(accepted: &'a [Loaded], headers: &HeaderMap) -> Result<&'a str, Refusal> {
    // Digests have one length, so the comparison does not tell the password's.
    let digest = Sha256::digest(presented(headers).ok_or(Refusal::Missing)?);
    find_secret(accepted, |secret| same(&Sha256::digest(secret), &digest))
}

/// Shows later that a request came with this password, without holding the password.
pub fn proof(password: &[u8], query: &str, body: &[u8]) -> String {
    let salt = Sha256::new().chain_update(Sha256::digest(query)).chain_update(body).finalize();
    let mut proof = [0; 32];
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, PROOF_ROUNDS, &salt, password, &mut proof);
    hex::encode(proof)
}

pub fn check_proof<'a>(
    accepted: &'a [Loaded],
    request: &crate::Request,
) -> Result<&'a str, Refusal> {
    let kept = header(request.headers, PROOF_HEADER)?;
    find_secret(accepted, |secret| {
        same(proof(secret, request.query, request.body).as_bytes(), kept.as_bytes())
    })
}
