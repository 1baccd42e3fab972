//! The running hash that makes ledger and evidence tamper-evident.
//!
//! `audit()` rebuilds each entry in SQL from the stored row, so that anyone can check it without
//! trusting this code. The two must list the same fields.

use sha2::{Digest, Sha256};

/// The hash of everything up to some entry.
pub type Link = [u8; 32];

pub const START: Link = [0; 32];

/// SHA-256 over the previous link and then an entry's fields.
pub struct Entry(Sha256);

impl Entry {
    pub fn after(previous: &Link) -> Self {
        Self(Sha256::new_with_prefix(previous))
    }

    /// Bytes of a fixed length.
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.update(bytes);
        self
    }

    /// Eight bytes, big-endian; zero for an absent number.
    pub fn number(&mut self, number: i64) -> &mut Self {
        self.raw(&number.to_be_bytes())
    }

    /// Two bytes, big-endian.
    pub fn code(&mut self, code: i16) -> &mut Self {
        self.raw(&code.to_be_bytes())
    }

    /// The text and a NUL, which no text holds; only the NUL for an absent one.
    pub fn text(&mut self, text: &str) -> &mut Self {
        self.raw(text.as_bytes()).raw(&[0])
    }

    pub fn link(self) -> Link {
        self.0.finalize().into()
    }
}
