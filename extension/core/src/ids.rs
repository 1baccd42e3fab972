//! Identifiers, and the hashes that stand for longer ones in indexes.

use sha2::{Digest, Sha256};

use crate::moment::Moment;

/// SHA-256 over the parts, each after its 4-byte big-endian length.
pub fn sha256_of_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update((part.len() as u32).to_be_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}

pub fn hash64(parts: &[&[u8]]) -> i64 {
    head(&sha256_of_parts(parts.iter().copied()))
}

/// The first 8 bytes of a hash, as a number.
pub fn head(hash: &[u8; 32]) -> i64 {
    i64::from_be_bytes(std::array::from_fn(|i| hash[i]))
}

pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    Sha256::digest(bytes).into()
}

/// Derived from the wallet's name, so that a call finds its rows, and its shard, with no lookup.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WalletId(pub i64);

impl WalletId {
    /// Holds the unbilled messages, and the prices and policies that apply to every wallet.
    pub const NONE: Self = Self(0);

    pub fn of(name: &str) -> Self {
        Self(hash64(&[name.as_bytes()]) | 1)
    }
}

/// A message is known by its wallet and the microsecond of its hold, which that wallet gives once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MessageId {
    pub wallet: WalletId,
    pub reserved_at: Moment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceId(pub i16);

impl SourceId {
    /// Stands for every source, or for what comes from none.
    pub const NONE: Self = Self(0);
}

/// A hash of something that finds a message. A hit is a candidate, to be checked against the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Alias(pub i64);

impl Alias {
    pub fn reference(reference: &str) -> Self {
        Self(hash64(&[reference.as_bytes()]))
    }

    pub fn provider_id(source: SourceId, id: &str) -> Self {
        Self(hash64(&[&source.0.to_be_bytes(), id.as_bytes()]))
    }
}

/// Random bytes in a default reference.
pub const REFERENCE_ENTROPY: usize = 9;

/// 32 hex digits: 14 of time, so that indexes grow at their end, and 18 that nobody can guess.
pub fn default_reference(at: Moment, random: &[u8; REFERENCE_ENTROPY]) -> String {
    hex::encode([&at.0.to_be_bytes()[1..], random].concat())
}

/// When a reference was made, if it has the default form.
pub fn reference_made_at(reference: &str) -> Option<Moment> {
    let mut bytes = [0; 7 + REFERENCE_ENTROPY];
    hex::decode_to_slice(reference, &mut bytes).ok()?;
    Some(Moment(bytes[..7].iter().fold(0, |time, byte| time << 8 | i64::from(*byte))))
}
