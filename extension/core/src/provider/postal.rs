//! Postal's webhooks.

use super::json::Json;
use super::report::{Events, Report, either, tagged_reference};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect =
    Dialect { log_words: LOG_WORDS, ..Dialect::new(Body::Json(read), WORDS) };

const WORDS: Words = &[
    // The receiving server took it.
    ("MessageSent", Delivered),
    ("MessageDelayed", Deferred),
    ("MessageDeliveryFailed", Bounced),
    ("MessageBounced", Bounced),
    ("MessageLoaded", Opened),
    ("MessageLinkClicked", Clicked),
    // An operator may still release a held message.
    ("MessageHeld", Ignored),
    ("DomainDNSError", Ignored),
    ("SendLimit*", Ignored),
];

const LOG_WORDS: Words = &[
    ("Sent", Delivered),
    ("SoftFail", Deferred),
    ("HardFail", Bounced),
    ("Bounced", Bounced),
    ("Pending", Ignored),
    ("Held", Ignored),
];

fn read(item: &Json, events: &mut Events) {
    let [name, time, uuid, payload] = item.pick(["event", "timestamp", "uuid", "payload"]);
    let [message, original, details, output] =
        payload.pick(["message", "original_message", "details", "output"]);
    // A bounce is a message of its own, which names the one that it answers.
    let is_bounce = original.source().starts_with('{');
    let message = if is_bounce { original } else { message };
    let [id, to, tag, direction] = message.pick(["id", "to", "tag", "direction"]);
    let gave_up = &*name == "MessageDeliveryFailed"
        && details.starts_with("Maximum number of delivery attempts");
    let kind = if &*direction == "incoming" {
        Some(Ignored)
    } else if is_bounce {
        Some(Bounced)
    } else {
        gave_up.then_some(Failed)
    };
    events.push(Report {
        names: &[&name],
        kind,
        reference: &tagged_reference(&tag, events.request.reference_field),
        message_id: &id,
        recipient: &to,
        time: &time,
        detail: either(&output, &details),
        event_id: &uuid,
        source: item.source(),
        ..Report::default()
    });
}
