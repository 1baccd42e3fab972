//! What a provider reported, in our words.

use crate::ids::sha256_of_parts;
use crate::vocabulary::vocabulary;

vocabulary! {
    /// What an event means, whichever provider sent it.
    Kind {
        /// The provider took the message; it is not yet delivered.
        Accepted = 0 "accepted",
        /// The provider is still trying, or leaves that open.
        Deferred = 1 "deferred",
        /// The provider never tried.
        Rejected = 2 "rejected",
        /// The provider tried and gave up.
        Failed = 3 "failed",
        Delivered = 4 "delivered",
        /// A confirmed hard bounce.
        Bounced = 5 "bounced",
        Complained = 6 "complained",
        Opened = 7 "opened",
        Clicked = 8 "clicked",
        Unsubscribed = 9 "unsubscribed",
        /// Known and irrelevant.
        Ignored = 10 "ignored",
        /// Not in the provider's contract as we know it.
        Unknown = 11 "unknown",
    }
}

/// One report about one message. No text in it holds a NUL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub kind: Kind,
    /// The provider's own name for the event, with its subtype: `bounce/blocked`. Never free text.
    pub provider_type: String,
    pub reference: Option<String>,
    /// In the form that [`crate::provider::Provider::canonical_message_id`] gives.
    pub provider_message_id: Option<String>,
    pub recipient: Option<String>,
    pub occurred_at: Option<jiff::Timestamp>,
    /// The provider's diagnostic text, which may quote an address.
    pub detail: Option<String>,
    pub fingerprint: Fingerprint,
}

/// The identity of an event: the same however often and in whichever batch it arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint(pub [u8; 32]);

impl Fingerprint {
    /// SHA-256 over the provider's name and then each field, all as a 4-byte big-endian length
    /// followed by the UTF-8 bytes. An absent field counts as an empty one.
    pub fn of<'a>(provider: &'a str, fields: impl IntoIterator<Item = &'a str>) -> Self {
        Self(sha256_of_parts(std::iter::once(provider).chain(fields).map(str::as_bytes)))
    }
}
