//! Telnyx's messaging webhooks, version 2.

use super::form::Form;
use super::json::Json;
use super::report::{Events, Report, either};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect =
    Dialect { log_words: LOG_WORDS, ..Dialect::new(Body::Json(read), WORDS) };

/// The subtype is the recipient's status.
const WORDS: Words = &[
    ("message.sent", Accepted),
    ("message.sent/sending_failed", Rejected),
    ("message.finalized/sent", Accepted),
    ("message.finalized/delivery_unconfirmed", Accepted),
    ("message.finalized/sending_failed", Rejected),
    ("message.finalized/expired", Rejected),
    ("message.finalized/delivery_failed", Failed),
    ("message.finalized/delivered", Delivered),
    ("message.finalized/queued", Ignored),
    ("message.finalized/sending", Ignored),
    ("message.received", Ignored),
];

const LOG_WORDS: Words = &[
    ("queued", Ignored),
    ("sending", Ignored),
    ("received", Ignored),
    ("sent", Accepted),
    ("delivery_unconfirmed", Accepted),
    ("dlr_unconfirmed", Accepted),
    ("dlr_timeout", Accepted),
    ("sending_failed", Rejected),
    ("expired", Rejected),
    ("failed", Rejected),
    ("gw_reject", Rejected),
    ("gw_timeout", Rejected),
    ("delivery_failed", Failed),
    ("delivered", Delivered),
];

fn read(body: &Json, events: &mut Events) {
    // `meta`, beside it, counts the attempts.
    let item = body.get("data");
    let [name, event_id, time, payload] = item.pick(["event_type", "id", "occurred_at", "payload"]);
    let [id, to, url, errors] = payload.pick(["id", "to", "webhook_url", "errors"]);
    let [detail, title] = errors.first().pick(["detail", "title"]);
    // The request's own query is not signed; this copy of it is.
    let query = url.split(['?', '#']).nth(1).unwrap_or_default();
    let [reference] = Form::query(query).pick([events.request.reference_field]);
    let report = Report {
        names: &[&name],
        reference: &reference,
        message_id: &id,
        time: &time,
        detail: either(&detail, &title),
        event_id: &event_id,
        source: either(item.source(), body.source()),
        ..Report::default()
    };
    events.push_each(report, &to, |entry| {
        let [number, status] = entry.pick(["phone_number", "status"]);
        [number, status, Json::default()]
    });
}
