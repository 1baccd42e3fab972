//! Which message an event is about, among those that its reference or provider id found.

use std::collections::HashMap;

use crate::address::{Address, AddressHash};
use crate::vocabulary::vocabulary;

vocabulary! {
    /// Why an event is on no message's timeline.
    Unmatched {
        /// It names a reference or provider id that no message has yet.
        UnknownMessage = 0 "unknown_message",
        /// It names neither.
        NoReference = 1 "no_reference",
        /// Its provider id belongs only to messages for other recipients.
        OtherRecipient = 2 "other_recipient",
        /// Several messages share its provider id, and its recipient does not tell them apart.
        AmbiguousMessage = 3 "ambiguous_message",
        /// Its kind is `ignored`, so nobody needs to look at it.
        Irrelevant = 4 "irrelevant",
        /// Its kind is `unknown`, so it waits for an upgrade and not for a person.
        UnknownType = 5 "unknown_type",
    }
}

impl Unmatched {
    /// Whether the event waits in the review queue.
    pub fn is_parked(self) -> bool {
        !matches!(self, Self::Irrelevant | Self::UnknownType)
    }
}

/// A message as matching sees it.
pub struct Candidate<'a> {
    pub reference: &'a str,
    pub recipient: AddressHash,
}

impl Candidate<'_> {
    /// An event that names nobody is taken to be about the message's own recipient.
    pub fn fits(&self, reported: Option<&Address>) -> bool {
        reported.is_none_or(|address| address.is_recipient(self.reference, self.recipient))
    }
}

/// The messages that share a provider id. A campaign's can be many, so they are found by address.
pub struct Siblings<'a, T>(HashMap<Option<String>, Vec<(T, Candidate<'a>)>>);

impl<T> Default for Siblings<'_, T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<'a, T: Copy> Siblings<'a, T> {
    /// `address` is the recipient as it was reserved, unless it has been erased.
    pub fn add(&mut self, message: T, candidate: Candidate<'a>, address: Option<&str>) {
        let address = address.map(|address| Address::parse(address).as_str().to_owned());
        self.0.entry(address).or_default().push((message, candidate));
    }

    /// An event for another recipient is parked rather than vetoed, because one send to several
    /// people has one id, and that person's message may not be marked as sent yet.
    pub fn choose(&self, reported: Option<&Address>) -> Result<T, Unmatched> {
        let likely: Vec<_> = match reported {
            Some(address) => {
                let forms = address.reserved_forms().map(|form| Some(form.into_owned()));
                forms.chain([None]).filter_map(|form| self.0.get(&form)).collect()
            }
            None => self.0.values().take(2).collect(),
        };
        let mut fitting = likely.into_iter().flatten().filter(|(_, one)| one.fits(reported));
        match (fitting.next(), fitting.next()) {
            (Some((chosen, _)), None) => Ok(*chosen),
            (Some(_), Some(_)) => Err(Unmatched::AmbiguousMessage),
            _ => Err(Unmatched::OtherRecipient),
        }
    }
}
