//! Delivery receipts of the Vonage SMS API, as a query, a form or flat JSON.

use super::form::Form;
use super::json::Document;
use super::report::{Events, Report};
use super::{Body, Dialect, Malformed, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect = Dialect::new(Body::Form(read), WORDS);

const WORDS: Words = &[
    ("accepted", Accepted),
    ("submitted", Accepted),
    // The carrier has the message and says no more.
    ("unknown", Accepted),
    ("buffered", Deferred),
    ("rejected", Rejected),
    ("expired", Failed),
    ("failed", Failed),
    ("delivered", Delivered),
];

/// The recipient is `msisdn`; `to` is the sender.
const FIELDS: [&str; 6] = ["status", "messageId", "msisdn", "client-ref", "err-code", "price"];

fn read(form: Form, events: &mut Events) -> Result<(), Malformed> {
    let fields = match form.0 {
        [] => return Ok(()), // A check that the URL answers.
        [b'{', ..] => Document::read(form.0)?.root().pick(FIELDS).map(|field| field.to_string()),
        _ => form.pick(FIELDS).map(String::from),
    };
    let [status, id, recipient, reference, error, price] = fields;
    // A carrier's refusal is billed and Vonage's own is not. The receipt's price tells which it is.
    let is_billed = price.parse::<f64>().is_ok_and(|price| price > 0.0);
    events.push(Report {
        names: &[&status],
        kind: (status == "rejected" && is_billed).then_some(Failed),
        reference: &reference,
        message_id: &id,
        recipient: &recipient,
        detail: if error == "0" { "" } else { &error },
        source: &form.source(),
        ..Report::default()
    });
    Ok(())
}
