//! What can be dropped, and what legal holds keep.

use std::collections::HashSet;

use crate::address::{Address, AddressHash};
use crate::ids::{SourceId, WalletId};
use crate::vocabulary::vocabulary;

vocabulary! {
    /// A sort of content that a rule can drop.
    Content {
        /// A request's body, query, headers and URL.
        Bodies = 0 "bodies",
        /// A message's recipient.
        Addresses = 1 "addresses",
        /// A receipt's recipient, data and text, and what the provider said about sending it.
        Receipts = 2 "receipts",
        /// What an event that a person dismissed or attached says about its message and recipient.
        DismissedEvents = 3 "dismissed_events",
    }
}

impl Content {
    pub fn is_per_source(self) -> bool {
        matches!(self, Self::Bodies | Self::DismissedEvents)
    }
}

vocabulary! {
    /// What a legal hold is on.
    Scope {
        Everything = 0 "everything",
        Source = 1 "source",
        Wallet = 2 "wallet",
        Reference = 3 "reference",
        Payment = 4 "payment",
        Recipient = 5 "recipient",
    }
}

/// The legal holds in force.
#[derive(Default)]
pub struct LegalHolds {
    pub everything: bool,
    pub sources: HashSet<SourceId>,
    pub wallets: HashSet<WalletId>,
    pub references: HashSet<String>,
    /// Each hash with its salt.
    pub recipients: Vec<(String, AddressHash)>,
}

impl LegalHolds {
    /// What a hold keeps in place of its recipient: every form that it may have been reserved in.
    pub fn hashes(salt: &str, recipient: &str) -> Vec<AddressHash> {
        let address = Address::parse(recipient);
        address.reserved_forms().map(|form| Address::Text(form.into_owned()).hash(salt)).collect()
    }

    pub fn cover_source(&self, source: SourceId) -> bool {
        self.everything || self.sources.contains(&source)
    }

    /// Whether it takes a look at an event's message to tell that it is not covered.
    pub fn depend_on_messages(&self) -> bool {
        !(self.wallets.is_empty() && self.references.is_empty() && self.recipients.is_empty())
    }

    pub fn cover(
        &self,
        wallet: Option<WalletId>,
        reference: Option<&str>,
        recipient: Option<&str>,
    ) -> bool {
        let is_held = |recipient: &str| {
            (self.recipients.iter())
                .any(|(salt, hash)| Address::parse(recipient).is_recipient(salt, *hash))
        };
        self.everything
            || wallet.is_some_and(|wallet| self.wallets.contains(&wallet))
            || reference.is_some_and(|reference| self.references.contains(reference))
            || recipient.is_some_and(is_held)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hold_on_a_number_covers_each_way_to_write_it() {
        let forms = ["+44 7700 900123", "447700900123", "07700 900123"];
        for held in forms {
            let recipients =
                LegalHolds::hashes("salt", held).into_iter().map(|hash| ("salt".into(), hash));
            let holds = LegalHolds { recipients: recipients.collect(), ..Default::default() };
            for form in forms {
                assert!(holds.cover(None, None, Some(form)), "{held} and {form}");
            }
            assert!(!holds.cover(None, None, Some("+447700900124")));
        }
    }
}
