//! Receipts: where one stands, what an attempt's outcome makes of it, and where it can be sent.

pub mod amounts;
pub mod template;

use crate::address;
use crate::chain::{self, Entry};
use crate::moment::Span;
use crate::vocabulary::vocabulary;

vocabulary! {
    /// Where a receipt's message stands. These are stored as words.
    Stage {
        Queued = 0 "queued",
        /// A sender has its lease.
        Sending = 1 "sending",
        /// For funds, a price, a template or a usable address.
        Waiting = 2 "waiting",
        /// It may have gone out, and sending it again could make two.
        Uncertain = 3 "uncertain",
        /// It has ended unsent, and its hold is still to be freed.
        Releasing = 4 "releasing",
        Sent = 5 "sent",
        Failed = 6 "failed",
        Cancelled = 7 "cancelled",
        SentElsewhere = 8 "sent_elsewhere",
    }
}

vocabulary! {
    /// What a sender knows when its attempt is over.
    Outcome {
        Sent = 0 "sent",
        /// Surely not sent, and worth another try.
        Retry = 1 "retry",
        /// Surely not sent, and the provider will never take it.
        Refused = 2 "refused",
        Unknown = 3 "unknown",
        /// Surely not sent: the provider does not accept the account or the sender's address.
        Unauthorized = 4 "unauthorized",
        OverQuota = 5 "over_quota",
    }
}

/// About three days of tries.
pub const MAX_RETRIES: i32 = 100;

impl Outcome {
    /// How long it stops all sending through its source, unless the provider says.
    pub fn pause(self) -> Option<Span> {
        match self {
            Self::Unauthorized => Some(Span::seconds(60)),
            Self::OverQuota => Some(Span::seconds(15 * 60)),
            _ => None,
        }
    }

    /// `in_doubt`: this attempt or an earlier one may have gone out. `has_key`: the provider would
    /// recognise a repeat.
    pub fn leads_to(self, in_doubt: bool, has_key: bool, retries: i32) -> Stage {
        let gives_up = self == Self::Refused || retries >= MAX_RETRIES;
        match self {
            Self::Sent => Stage::Sent,
            _ if in_doubt && (gives_up || !has_key) => Stage::Uncertain,
            _ if gives_up => Stage::Failed,
            _ => Stage::Queued,
        }
    }
}

/// Doubles from 2 seconds to an hour, less up to half by chance, and is never under what the
/// provider asked for.
pub fn backoff(attempt: i32, asked: Option<Span>, chance: u8) -> Span {
    let full = (Span::seconds(1).0 << attempt.clamp(1, 12)).min(Span::hours(1).0);
    let jitter = full / 2 * i64::from(chance) / i64::from(u8::MAX);
    Span((full / 2).max(asked.map_or(0, |asked| asked.0)).saturating_add(jitter))
}

/// How soon to look again at a receipt that has waited this long.
pub fn patience(waited: Span) -> Span {
    Span(waited.0 / 10).clamp(Span::seconds(1), Span::seconds(60))
}

/// The one email address in what a customer typed, with its domain in ASCII.
pub fn mailbox(recipient: &str) -> Option<String> {
    let bare = address::bare(recipient);
    let name = recipient.rsplit_once('<').map_or("", |(name, _)| name.trim());
    let is_list = name.contains('<') || name.contains('@') && name.contains([',', ';']);
    let (local, domain) = bare.strip_prefix("mailto:").unwrap_or(bare).rsplit_once('@')?;
    let domain = idna::domain_to_ascii_strict(domain).ok()?;
    let is_atom = |atom: &str| {
        !atom.is_empty()
            && atom.chars().all(|c| c.is_alphanumeric() || "!#$%&'*+-/=?^_`{|}~".contains(c))
    };
    let is_usable = !is_list
        && local.len() <= 64
        && local.split('.').all(is_atom)
        && domain.rsplit_once('.').is_some_and(|(_, top)| top.contains(char::is_alphabetic));
    is_usable.then(|| format!("{local}@{domain}"))
}

/// An email as it is handed to a sender.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Content {
    pub subject: String,
    pub text: String,
    pub html: Option<String>,
}

impl Content {
    /// The subject becomes one line, so that it cannot start another header.
    pub fn new(subject: &str, text: String, html: Option<String>) -> Self {
        let breaks = |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}');
        let lines: Vec<&str> =
            subject.split(breaks).map(str::trim).filter(|line| !line.is_empty()).collect();
        Self { subject: lines.join(" "), text, html }
    }

    pub fn parts(&self) -> [&str; 3] {
        [&self.subject, &self.text, self.html.as_deref().unwrap_or("")]
    }
}

/// What stands for erasable texts in a seal. The reference keeps equal texts from showing as equal.
pub fn digest<'a>(reference: &str, texts: impl IntoIterator<Item = &'a str>) -> [u8; 32] {
    let mut entry = Entry::after(&chain::START);
    entry.text(reference);
    for text in texts {
        entry.text(text);
    }
    entry.link()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Vocabulary;

    #[test]
    fn a_receipt_in_doubt_is_only_queued_under_a_key_and_never_fails() {
        for &outcome in Outcome::ALL.iter().filter(|outcome| **outcome != Outcome::Sent) {
            for retries in [0, MAX_RETRIES] {
                assert_eq!(outcome.leads_to(true, false, retries), Stage::Uncertain);
                assert_ne!(outcome.leads_to(true, true, retries), Stage::Failed);
            }
        }
        assert_eq!(Outcome::Retry.leads_to(false, false, MAX_RETRIES - 1), Stage::Queued);
        assert_eq!(Outcome::Retry.leads_to(false, false, MAX_RETRIES), Stage::Failed);
    }

    #[test]
    fn backoff_grows_to_an_hour_and_respects_the_provider() {
        let range = |retries, asked| [0, 255].map(|chance| backoff(retries, asked, chance));
        assert_eq!(range(1, None), [1, 2].map(Span::seconds));
        assert_eq!(range(5, None), [16, 32].map(Span::seconds));
        assert_eq!(range(99, None), [1800, 3600].map(Span::seconds));
        assert_eq!(range(1, Some(Span::seconds(90))), [90, 91].map(Span::seconds));
    }

    #[test]
    fn a_mailbox_is_exactly_one_address() {
        for (typed, usable) in [
            (" Ann.O'Neil+x@Example.COM\r\n", "Ann.O'Neil+x@example.com"),
            ("\"Neil, Ann\" <ann@example.com>", "ann@example.com"),
            ("\u{feff}søren@bücher.example", "søren@xn--bcher-kva.example"),
        ] {
            assert_eq!(mailbox(typed).as_deref(), Some(usable));
        }
        for typed in [
            "",
            "n/a",
            "ann@",
            "@example.com",
            "ann@example",
            "ann..b@example.com",
            "ann@exa mple.com",
            "ann@10.0.0.1",
            "ann@example.com, bob@example.com",
            "ann@example.com, Bob <bob@example.com>",
            "ann@example.com\r\nBcc: bob@example.com",
        ] {
            assert_eq!(mailbox(typed), None, "{typed:?}");
        }
    }
}
