//! Mailgun's JSON webhooks.

use sha2::{Digest, Sha256};

use super::json::{Document, Json};
use super::report::{Events, Report, either, without_brackets};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect = Dialect {
    log_words: LOG_WORDS,
    canonical_id: without_brackets,
    ..Dialect::new(Body::Json(read), WORDS)
};

const WORDS: Words = &[
    ("accepted", Accepted),
    ("rejected", Rejected),
    ("dropped", Rejected),
    ("delivered", Delivered),
    ("failed", Deferred),
    // `old` marks the last attempt, and has been seen with either severity.
    ("failed/temporary/old", Failed),
    ("failed/permanent", Bounced),
    ("failed/permanent/old", Failed),
    ("failed/permanent/espblock", Failed),
    ("failed/permanent/suppress-*", Rejected),
    ("complained", Complained),
    ("opened", Opened),
    ("clicked", Clicked),
    ("unsubscribed", Unsubscribed),
    ("stored", Ignored),
    ("list_*", Ignored),
];

const LOG_WORDS: Words = &[
    ("failed", Failed),
    ("failed/temporary", Deferred),
    ("temporary_fail", Deferred),
    ("permanent_fail", Bounced),
    ("bounced", Bounced),
];

/// Mailgun's own status codes for a recipient to whom it made no attempt.
const SUPPRESSED_CODES: [&str; 4] = ["605", "606", "607", "625"];

fn read(body: &Json, events: &mut Events) {
    let item = body.get("event-data");
    let [name, severity, reason, id, time, recipient, url] =
        item.pick(["event", "severity", "reason", "id", "timestamp", "recipient", "url"]);
    let [message, variables, status, reject] =
        item.pick(["message", "user-variables", "delivery-status", "reject"]);
    let [code, response, description] = status.pick(["code", "message", "description"]);
    events.push(Report {
        names: &[&name, &severity, &reason],
        kind: (&*name == "failed" && SUPPRESSED_CODES.contains(&&*code)).then_some(Rejected),
        reference: &variables.get(events.request.reference_field),
        message_id: &message.get("headers").get("message-id"),
        recipient: &recipient,
        time: &time,
        detail: either(either(&response, &description), &reject.get("reason")),
        // The id is unique only within a day.
        identity: &[&id, &url],
        source: either(item.source(), body.source()),
        ..Report::default()
    });
}

/// The signed text is the timestamp and the token with nothing between them, so digits can be moved
/// from one to the other under the same signature. Only the two together are used once.
pub(super) fn token(body: &[u8]) -> Option<(String, [u8; 32])> {
    let document = Document::read(body).ok()?;
    let [signature, event] = document.root().pick(["signature", "event-data"]);
    let [timestamp, token] = signature.pick(["timestamp", "token"]);
    let signed = [&*timestamp, &*token].concat();
    (!signed.is_empty()).then(|| (signed, Sha256::digest(event.source()).into()))
}
