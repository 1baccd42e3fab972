//! Resend's webhooks, which Svix delivers.

use super::json::Json;
use super::report::{Events, Report, address, either};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect = Dialect {
    log_words: LOG_WORDS,
    id_header: Some("svix-id"),
    ..Dialect::new(Body::Json(read), WORDS)
};

const WORDS: Words = &[
    ("email.sent", Accepted),
    ("email.delivery_delayed", Deferred),
    ("email.failed", Rejected),
    ("email.suppressed", Rejected),
    ("email.delivered", Delivered),
    ("email.bounced", Bounced),
    ("email.bounced/Permanent/Suppressed", Rejected),
    ("email.bounced/Permanent/OnAccountSuppressionList", Rejected),
    ("email.bounced/Transient", Failed),
    ("email.bounced/Temporary", Failed),
    ("email.bounced/Undetermined", Failed),
    ("email.complained", Complained),
    ("email.opened", Opened),
    ("email.clicked", Clicked),
    // A scheduled email can still be cancelled, so nothing is owed for it yet.
    ("email.scheduled", Ignored),
    ("email.received", Ignored),
    ("contact.*", Ignored),
    ("domain.*", Ignored),
    ("suppression.*", Ignored),
];

const LOG_WORDS: Words = &[
    ("sent", Accepted),
    ("delivery_delayed", Deferred),
    ("failed", Rejected),
    ("suppressed", Rejected),
    ("canceled", Rejected),
    ("delivered", Delivered),
    ("bounced", Bounced),
    ("complained", Complained),
    ("opened", Opened),
    ("clicked", Clicked),
    ("queued", Ignored),
    ("scheduled", Ignored),
];

fn read(item: &Json, events: &mut Events) {
    let [name, time, data] = item.pick(["type", "created_at", "data"]);
    let [id, to, tags, bounce, failed, suppressed, click] =
        data.pick(["email_id", "to", "tags", "bounce", "failed", "suppressed", "click"]);
    let [class, subclass, message] = bounce.pick(["type", "subType", "message"]);
    let [reason, suppression] = [failed.get("reason"), suppressed.get("message")];
    // Tags are sent as a list of pairs and documented to come back as an object; both occur.
    let field = events.request.reference_field;
    let [tag, listed_tag] = [tags.get(field), tags.named_value(field)];
    // Payloads without a bounce type tell a suppression from a bounce only in prose.
    let is_suppression = class.is_empty() && message.starts_with("Resend has suppressed");
    let report = Report {
        names: &[&name, &class, &subclass],
        kind: is_suppression.then_some(Rejected),
        reference: either(&tag, &listed_tag),
        message_id: &id,
        time: &time,
        detail: either(&message, either(&reason, &suppression)),
        event_id: &events.header_id(),
        identity: &[&click.get("link")],
        source: item.source(),
        ..Report::default()
    };
    events.push_each(report, &to, address);
}
