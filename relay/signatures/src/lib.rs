//! Decides whether a webhook request is authentic: request + keys + time → verdict.
//!
//! Nothing here does I/O or reads a clock, so the same code judges a live request, stored evidence
//! and a quarantined request.

mod credentials;
mod form;
mod key;
mod primitives;
mod provider;
mod public_url;
mod scheme;
pub mod sign;
mod verdict;
mod verifier;

pub use key::Key;
pub use provider::Provider;
pub use scheme::sns::Topic;
pub use verdict::{Kept, Refusal, Verdict};
pub use verifier::{Request, Settings, Verifier};

/// A setting or key that cannot work. The text says how to fix it and never quotes a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(crate) String);

impl From<&str> for Invalid {
    fn from(reason: &str) -> Self {
        Self(reason.to_owned())
    }
}
