//! Brevo's transactional email webhooks.

use super::json::Json;
use super::report::{Events, Report, either, embedded_member, without_brackets};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect = Dialect {
    log_words: LOG_WORDS,
    canonical_id: without_brackets,
    ..Dialect::new(Body::JsonBatch(read), WORDS)
};

const WORDS: Words = &[
    ("request", Accepted),
    ("deferred", Deferred),
    ("blocked", Rejected),
    ("error", Rejected),
    // Reported only once Brevo has stopped trying, after up to 36 hours of `deferred`.
    ("soft_bounce", Failed),
    ("delivered", Delivered),
    ("hard_bounce", Bounced),
    ("invalid_email", Bounced),
    ("spam", Complained),
    ("complaint", Complained),
    ("opened", Opened),
    ("unique_opened", Opened),
    ("proxy_open", Opened),
    ("unique_proxy_open", Opened),
    ("click", Clicked),
    ("unsubscribe", Unsubscribed),
    ("unsubscribed", Unsubscribed),
    ("list_addition", Ignored),
];

const LOG_WORDS: Words = &[
    ("sent", Accepted),
    ("requests", Accepted),
    ("softBounce", Failed),
    ("softBounces", Failed),
    ("hardBounce", Bounced),
    ("hardBounces", Bounced),
    ("invalid", Bounced),
    ("first_opening", Opened),
    ("loadedByProxy", Opened),
    ("clicks", Clicked),
    ("clicked", Clicked),
];

fn read(item: &Json, events: &mut Events) {
    // `id` is the webhook's, the same on every event.
    let [name, id, email, epoch, event_time, reason, link, custom] = item.pick([
        "event",
        "message-id",
        "email",
        "ts_epoch",
        "ts_event",
        "reason",
        "link",
        "X-Mailin-custom",
    ]);
    let member = embedded_member(&custom, events.request.reference_field);
    events.push(Report {
        names: &[&name],
        reference: member.as_deref().unwrap_or(&custom),
        message_id: &id,
        recipient: &email,
        time: either(&seconds(&epoch), &event_time),
        detail: &reason,
        identity: &[&link, &event_time],
        source: item.source(),
        ..Report::default()
    });
}

/// `ts_epoch` is documented in milliseconds and sometimes comes in seconds.
fn seconds(epoch: &str) -> String {
    match epoch.parse::<u64>() {
        Ok(millis @ 100_000_000_000..) => format!("{}.{:03}", millis / 1000, millis % 1000),
        _ => epoch.to_owned(),
    }
}
