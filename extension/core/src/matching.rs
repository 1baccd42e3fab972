//! Which message an event is about, among those that its reference or provider id found.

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

/// Chooses among the messages that share an event's provider id.
///
/// An event for another recipient is parked rather than vetoed, because one send to several people
/// has one id, and that person's message may not be marked as sent yet.
pub fn choose<'a, T>(
    candidates: impl Iterator<Item = (T, Candidate<'a>)>,
    reported: Option<&Address>,
) -> Result<T, Unmatched> {
    let mut any = false;
    let mut fitting = candidates.inspect(|_| any = true).filter(|(_, c)| c.fits(reported));
    match (fitting.next(), fitting.next()) {
        (Some((chosen, _)), None) => Ok(chosen),
        (Some(_), Some(_)) => Err(Unmatched::AmbiguousMessage),
        _ if any => Err(Unmatched::OtherRecipient),
        _ => Err(Unmatched::UnknownMessage),
    }
}
