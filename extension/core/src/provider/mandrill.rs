//! Mailchimp Transactional (Mandrill): a JSON batch inside a form field.

use super::form::Form;
use super::json::{Document, Json};
use super::report::{Events, Report, either};
use super::{Body, Dialect, Malformed, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect =
    Dialect { log_words: LOG_WORDS, ..Dialect::new(Body::Form(unwrap), WORDS) };

const WORDS: Words = &[
    ("send", Accepted),
    ("deferral", Deferred),
    ("reject", Rejected),
    ("soft_bounce", Failed),
    ("delivered", Delivered),
    ("hard_bounce", Bounced),
    ("spam", Complained),
    ("open", Opened),
    ("click", Clicked),
    ("unsub", Unsubscribed),
    ("inbound", Ignored),
    ("whitelist", Ignored),
    ("blacklist", Ignored),
    ("allowlist", Ignored),
    ("denylist", Ignored),
];

const LOG_WORDS: Words = &[
    ("sent", Accepted),
    ("deferred", Deferred),
    ("rejected", Rejected),
    ("invalid", Rejected),
    ("soft-bounced", Failed),
    ("bounced", Bounced),
    ("queued", Ignored),
    ("scheduled", Ignored),
];

fn unwrap(form: Form, events: &mut Events) -> Result<(), Malformed> {
    if events.request.body.is_empty() {
        return Ok(()); // The HEAD probe.
    }
    let [batch] = form.pick(["mandrill_events"]);
    let batch = Document::read(batch.as_bytes())
        .map_err(|_| Malformed("the form has no field mandrill_events that holds JSON".into()))?;
    events.read_batch(&batch, read);
    Ok(())
}

fn read(item: &Json, events: &mut Events) {
    // `_id` is the message's, not the event's.
    let [name, list, id, time, url, message] =
        item.pick(["event", "type", "_id", "ts", "url", "msg"]);
    let [inner_id, email, metadata, diagnostic, description] =
        message.pick(["_id", "email", "metadata", "diag", "bounce_description"]);
    events.push(Report {
        names: &[either(&name, &list)],
        reference: &metadata.get(events.request.reference_field),
        message_id: either(&id, &inner_id),
        recipient: &email,
        time: &time,
        detail: either(&diagnostic, &description),
        identity: &[&url],
        source: item.source(),
        ..Report::default()
    });
}
