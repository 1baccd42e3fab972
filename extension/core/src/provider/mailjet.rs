//! Mailjet's Event API.

use super::json::Json;
use super::report::{Events, Report, either, embedded_member};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect =
    Dialect { log_words: LOG_WORDS, ..Dialect::new(Body::JsonBatch(read), WORDS) };

const WORDS: Words = &[
    // The receiving server took it.
    ("sent", Delivered),
    // Mailjet does not say whether it tries again after a soft bounce.
    ("bounce", Deferred),
    ("bounce/hard_bounce", Bounced),
    ("blocked", Rejected),
    ("spam", Complained),
    ("open", Opened),
    ("click", Clicked),
    ("unsub", Unsubscribed),
];

const LOG_WORDS: Words = &[
    ("queued", Ignored),
    ("deferred", Deferred),
    ("retrying", Deferred),
    ("softbounced", Deferred),
    ("delivered", Delivered),
    ("hardbounced", Bounced),
    ("opened", Opened),
    ("clicked", Clicked),
];

fn read(item: &Json, events: &mut Events) {
    let [name, hard, id, email, time, custom_id, payload] =
        item.pick(["event", "hard_bounce", "MessageID", "email", "time", "CustomID", "Payload"]);
    let [comment, error, reply, url] = item.pick(["comment", "error", "smtp_reply", "url"]);
    let is_hard = hard.eq_ignore_ascii_case("true") || &*hard == "1";
    let member = embedded_member(&payload, events.request.reference_field).unwrap_or_default();
    events.push(Report {
        names: &[&name, if is_hard { "hard_bounce" } else { "" }],
        reference: either(&member, &custom_id),
        message_id: if &*id == "0" { "" } else { &id },
        recipient: &email,
        time: &time,
        detail: either(&comment, either(&error, &reply)),
        identity: &[&error, &url],
        source: item.source(),
        ..Report::default()
    });
}
