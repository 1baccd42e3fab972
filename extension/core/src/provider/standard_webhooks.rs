//! Our own event, for gateways that sign as Standard Webhooks prescribes.

use super::json::Json;
use super::report::{Events, Report, either};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect = Dialect {
    log_words: LOG_WORDS,
    id_header: Some("webhook-id"),
    ..Dialect::new(Body::Json(read), WORDS)
};

const WORDS: Words = &[
    ("message.accepted", Accepted),
    ("message.deferred", Deferred),
    ("message.rejected", Rejected),
    ("message.failed", Failed),
    ("message.delivered", Delivered),
    ("message.bounced", Bounced),
    ("message.complained", Complained),
    ("message.opened", Opened),
    ("message.clicked", Clicked),
    ("message.unsubscribed", Unsubscribed),
];

const LOG_WORDS: Words = &[
    ("accepted", Accepted),
    ("deferred", Deferred),
    ("rejected", Rejected),
    ("failed", Failed),
    ("delivered", Delivered),
    ("bounced", Bounced),
    ("complained", Complained),
    ("opened", Opened),
    ("clicked", Clicked),
    ("unsubscribed", Unsubscribed),
];

fn read(item: &Json, events: &mut Events) {
    let [name, time, data] = item.pick(["type", "timestamp", "data"]);
    if &*name == "ping" {
        return;
    }
    let field = events.request.reference_field;
    let [reference, named_reference, id, recipient, detail] =
        data.pick(["reference", field, "message_id", "recipient", "detail"]);
    events.push(Report {
        names: &[&name],
        reference: either(&named_reference, &reference),
        message_id: &id,
        recipient: &recipient,
        time: &time,
        detail: &detail,
        event_id: &events.header_id(),
        identity: &[&reference],
        source: item.source(),
        ..Report::default()
    });
}
