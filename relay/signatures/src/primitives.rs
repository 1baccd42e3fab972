//! The pieces that several schemes share.

use base64::{
    Engine, alphabet,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
};
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use subtle::ConstantTimeEq;

use crate::Refusal;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text).ok()
}

/// The first block of a PEM file, or the same base64 without its `-----` lines.
pub fn decode_pem(text: &str) -> Option<Vec<u8>> {
    let block = text.split("-----").nth(2).unwrap_or(text);
    decode_base64(&block.split_whitespace().collect::<String>())
}

pub fn hmac<D: EagerHash>(secret: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let mut mac = Hmac::<D>::new_from_slice(secret).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().to_vec()
}

/// Compares in constant time.
pub fn same(left: &[u8], right: &[u8]) -> bool {
    left.ct_eq(right).into()
}

pub fn check_fresh(timestamp: &str, now: i64, window_seconds: u64) -> Result<(), Refusal> {
    match timestamp.parse::<i64>() {
        Ok(signed_at) if signed_at.abs_diff(now) <= window_seconds => Ok(()),
        _ => Err(Refusal::Stale),
    }
}
