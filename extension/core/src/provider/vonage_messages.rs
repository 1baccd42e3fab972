//! Status webhooks of the Vonage Messages API.

use super::json::Json;
use super::report::{Events, Report, either};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect = Dialect::new(Body::Json(read), WORDS);

const WORDS: Words = &[
    ("submitted", Accepted),
    ("rejected", Rejected),
    ("undeliverable", Failed),
    ("delivered", Delivered),
    ("read", Opened),
];

/// `rejected` also covers what a carrier tried and gave up on, which is billed. Only these errors
/// say so: subscriber absent (twice), portability, spam filter, handset busy, network error,
/// unreachable, age restriction, barred by the carrier, out of credit, unknown carrier error.
const CARRIER_ERRORS: [&str; 11] =
    ["1180", "1190", "1200", "1210", "1220", "1230", "1260", "1270", "1280", "1290", "1330"];

fn read(item: &Json, events: &mut Events) {
    let [status, id, to, time, reference, error] =
        item.pick(["status", "message_uuid", "to", "timestamp", "client_ref", "error"]);
    let [code, detail] = error.pick(["title", "detail"]);
    events.push(Report {
        names: &[&status],
        kind: (&*status == "rejected" && CARRIER_ERRORS.contains(&&*code)).then_some(Failed),
        reference: &reference,
        message_id: &id,
        recipient: &to,
        time: &time,
        detail: either(&detail, &code),
        // A message reaches each status once.
        event_id: &id,
        source: item.source(),
        ..Report::default()
    });
}
