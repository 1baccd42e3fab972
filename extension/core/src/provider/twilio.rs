//! Twilio's message status callbacks.

use super::form::Form;
use super::report::{Events, Report, either};
use super::{Body, Dialect, Malformed, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect = Dialect::new(Body::Form(read), WORDS);

/// Twilio bills from `sent` on: `undelivered` is billed, and `failed` never reached a carrier.
const WORDS: Words = &[
    ("accepted", Ignored),
    ("scheduled", Ignored),
    ("queued", Ignored),
    ("sending", Ignored),
    ("sent", Accepted),
    ("partially_delivered", Accepted),
    ("failed", Rejected),
    ("canceled", Rejected),
    ("undelivered", Failed),
    ("delivered", Delivered),
    ("read", Opened),
    ("receiving", Ignored),
    ("received", Ignored),
];

fn read(form: Form, events: &mut Events) -> Result<(), Malformed> {
    let [status, sms_status, id, sms_id, to, error] =
        form.pick(["MessageStatus", "SmsStatus", "MessageSid", "SmsSid", "To", "ErrorCode"]);
    let [reference] = Form::query(events.request.query).pick([events.request.reference_field]);
    events.push(Report {
        names: &[either(&status, &sms_status)],
        reference: &reference,
        message_id: either(&id, &sms_id),
        recipient: &to,
        detail: &error,
        source: &form.source(),
        ..Report::default()
    });
    Ok(())
}
