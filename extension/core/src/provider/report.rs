//! Turns what a parser found into events: limits, times and fingerprints, the same for all.

use std::borrow::Cow;

use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::json::{Document, Json};
use super::{Malformed, Provider, Request, words};
use crate::Vocabulary;
use crate::event::{Event, Fingerprint, Kind};

/// The most events in one request. SendGrid's batches, the largest, hold a few thousand.
pub const MAX_EVENTS: usize = 100_000;
/// The most recipients that one event may list. Providers allow 50.
pub const MAX_RECIPIENTS: usize = 1_000;
const MAX_ID_BYTES: usize = 255;
const MAX_TEXT_CHARS: usize = 1_000;
const MAX_HASHED_BYTES: usize = 4_096;

/// One event in the provider's own words. Empty text is absent.
#[derive(Clone, Copy, Default)]
pub struct Report<'a> {
    /// The event's type, then its subtypes.
    pub names: &'a [&'a str],
    /// Set only where the names alone would mislead.
    pub kind: Option<Kind>,
    pub reference: &'a str,
    pub message_id: &'a str,
    pub recipient: &'a str,
    /// Unix seconds or RFC 3339.
    pub time: &'a str,
    pub detail: &'a str,
    /// Set where the provider's event id can be trusted. It is fingerprinted in place of the time.
    pub event_id: &'a str,
    /// What else tells this event from another of the same names, message, recipient and time.
    pub identity: &'a [&'a str],
    /// The event as written, less what changes between attempts. It is fingerprinted in place of
    /// a missing type or of missing ids, without which different events would look alike.
    pub source: &'a str,
}

/// The events of one request, as they are read.
pub struct Events<'a> {
    provider: Provider,
    pub request: &'a Request<'a>,
    list: Vec<Event>,
    refusal: Option<Malformed>,
}

impl<'a> Events<'a> {
    pub fn new(provider: Provider, request: &'a Request<'a>) -> Self {
        Self { provider, request, list: Vec::new(), refusal: None }
    }

    pub fn finish(self) -> Result<Vec<Event>, Malformed> {
        self.refusal.map_or(Ok(self.list), Err)
    }

    /// The value of the header that names the event.
    pub fn header_id(&self) -> String {
        self.provider.event_id(self.request).unwrap_or_default()
    }

    pub fn read_batch(&mut self, batch: &Document, read: fn(&Json, &mut Events)) {
        batch.root().each(|item| {
            if self.refusal.is_none() {
                read(&item, self);
            }
        });
    }

    pub fn push(&mut self, report: Report) {
        if self.list.len() == MAX_EVENTS {
            return self.refuse(format!("the request holds more than {MAX_EVENTS} events"));
        }
        let provider_type = words::provider_type(report.names);
        let kind = report
            .kind
            .or_else(|| words::longest_match(self.provider.dialect().words, &provider_type));
        self.list.push(Event {
            kind: kind.unwrap_or(Kind::Unknown),
            provider_type,
            reference: id(report.reference),
            provider_message_id: id(self.provider.canonical_message_id(report.message_id)),
            recipient: text(report.recipient),
            occurred_at: time(report.time),
            detail: text(report.detail),
            fingerprint: fingerprint(self.provider, &report),
        });
    }

    /// One event for each entry of `recipients`, or the report as it is when there are none.
    ///
    /// `read` gives an entry's address, and the subtype and diagnostic that are its own.
    pub fn push_each<'j>(
        &mut self,
        report: Report,
        recipients: &Json<'j>,
        read: impl Fn(Json<'j>) -> [Json<'j>; 3],
    ) {
        // Each recipient's event hashes the shared fields again, so those must be short.
        let names: Vec<_> = report.names.iter().map(|name| condensed(name)).collect();
        let identity: Vec<_> = report.identity.iter().map(|field| condensed(field)).collect();
        let identity: Vec<&str> = identity.iter().map(|field| &**field).collect();
        let [time, event_id, source] = [report.time, report.event_id, report.source].map(condensed);
        let message_id = Some(report.message_id).filter(|id| id.len() <= MAX_HASHED_BYTES);
        let message_id = message_id.unwrap_or_default();
        let shared = Report {
            message_id,
            time: &time,
            event_id: &event_id,
            identity: &identity,
            source: &source,
            ..report
        };

        let mut count = 0;
        recipients.each(|entry| {
            count += 1;
            if count <= MAX_RECIPIENTS {
                let [recipient, subtype, detail] = read(entry);
                let own = Some(&*subtype).filter(|subtype| !subtype.is_empty());
                let names: Vec<&str> = names.iter().map(|name| &**name).chain(own).collect();
                let detail = either(&detail, report.detail);
                self.push(Report { names: &names, recipient: &recipient, detail, ..shared });
            }
        });
        if count == 0 {
            self.push(report);
        } else if count > MAX_RECIPIENTS {
            self.refuse(format!("an event lists more than {MAX_RECIPIENTS} recipients"));
        }
    }

    fn refuse(&mut self, reason: String) {
        self.refusal = Some(Malformed(reason));
    }
}

/// Reads an entry of a plain list of addresses, for [`Events::push_each`].
pub fn address(entry: Json) -> [Json; 3] {
    [entry, Json::default(), Json::default()]
}

/// The first text that is present.
pub fn either<'a>(first: &'a str, second: &'a str) -> &'a str {
    if first.is_empty() { second } else { first }
}

/// An RFC 5322 message id, which send APIs and events give with or without its angle brackets.
pub fn without_brackets(id: &str) -> &str {
    id.trim_matches(|character: char| matches!(character, '<' | '>') || character.is_whitespace())
}

/// The reference in a tag `<field>:<reference>`, for providers that echo nothing but tags.
pub fn tagged_reference(tags: &Json, field: &str) -> String {
    let mut found = String::new();
    tags.each(|tag| {
        if let Some(reference) = tag.strip_prefix(field).and_then(|rest| rest.strip_prefix(':')) {
            found = reference.to_owned();
        }
    });
    found
}

/// A member of a JSON object that travels inside a string; `None` when the string holds no object.
pub fn embedded_member(text: &str, name: &str) -> Option<String> {
    let document = text.trim_start().starts_with('{').then(|| Document::read(text.as_bytes()))?;
    Some(document.ok()?.root().get(name).to_string())
}

fn fingerprint(provider: Provider, report: &Report) -> Fingerprint {
    let is_named = report.names.first().is_some_and(|name| !name.is_empty());
    let is_identified = !either(report.event_id, report.message_id).is_empty();
    let source = if is_named && is_identified { "" } else { report.source };
    let time = if report.event_id.is_empty() { report.time } else { "" };
    let fields = [report.message_id, report.recipient, report.event_id, time, source];
    let fields = report.names.iter().chain(&fields).chain(report.identity);
    Fingerprint::of(provider.name(), fields.copied())
}

fn condensed(field: &str) -> Cow<'_, str> {
    match field.len() {
        ..=MAX_HASHED_BYTES => field.into(),
        _ => hex::encode(Sha256::digest(field)).into(),
    }
}

/// A shortened id could name another message, so an over-long one is absent.
fn id(id: &str) -> Option<String> {
    (1..=MAX_ID_BYTES).contains(&id.len()).then(|| id.to_owned())
}

fn text(text: &str) -> Option<String> {
    let end = match text.len() {
        0 => return None,
        length @ ..=MAX_TEXT_CHARS => length,
        length => text.char_indices().nth(MAX_TEXT_CHARS).map_or(length, |(end, _)| end),
    };
    Some(text[..end].to_owned())
}

fn time(text: &str) -> Option<Timestamp> {
    let time = match text.parse::<f64>() {
        // A double holds today's times to a quarter of a microsecond.
        Ok(seconds) if seconds.is_finite() => {
            Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok()?
        }
        _ => text.parse().ok()?,
    };
    (time >= Timestamp::UNIX_EPOCH).then_some(time)
}
