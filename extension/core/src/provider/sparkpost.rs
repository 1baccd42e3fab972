//! SparkPost's event webhooks.

use super::json::Json;
use super::report::{Events, Report, either};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect = Dialect::new(Body::JsonBatch(read), WORDS);

/// The numbers are bounce classes. Those not listed are soft bounces and blocks, which are final.
const WORDS: Words = &[
    ("injection", Accepted),
    ("delay", Deferred),
    ("policy_rejection", Rejected),
    ("generation_failure", Rejected),
    ("generation_rejection", Rejected),
    ("delivery", Delivered),
    ("bounce", Failed),
    ("bounce/10", Bounced),
    ("bounce/30", Bounced),
    ("bounce/25", Rejected),
    ("bounce/26", Rejected),
    ("bounce/60", Ignored),
    ("bounce/80", Ignored),
    ("bounce/90", Unsubscribed),
    ("bounce/100", Ignored),
    ("out_of_band", Failed),
    ("out_of_band/10", Bounced),
    ("out_of_band/30", Bounced),
    ("out_of_band/25", Rejected),
    ("out_of_band/26", Rejected),
    ("out_of_band/60", Ignored),
    ("out_of_band/80", Ignored),
    ("out_of_band/90", Unsubscribed),
    ("out_of_band/100", Ignored),
    ("spam_complaint", Complained),
    ("open", Opened),
    ("initial_open", Opened),
    ("amp_open", Opened),
    ("amp_initial_open", Opened),
    ("click", Clicked),
    ("amp_click", Clicked),
    ("list_unsubscribe", Unsubscribed),
    ("link_unsubscribe", Unsubscribed),
    ("relay_*", Ignored),
    ("ab_test_*", Ignored),
];

fn read(wrapper: &Json, events: &mut Events) {
    // The event is the member of `msys` that is named for its class, such as `message_event`.
    let classes = wrapper.get("msys");
    let mut event = None;
    classes.scan(|class, value| {
        if event.is_none() || class.ends_with(b"_event") {
            event = Some(value);
        }
    });
    if event.is_none() && classes.source().starts_with('{') {
        return; // The ping.
    }
    let item = Json::new(event.unwrap_or_default());
    let [name, class, event_id, id, time, metadata] = item.pick([
        "type",
        "bounce_class",
        "event_id",
        "transmission_id",
        "timestamp",
        "rcpt_meta",
    ]);
    let [recipient, lower_case_recipient, reason, redacted_reason, url] =
        item.pick(["raw_rcpt_to", "rcpt_to", "raw_reason", "reason", "target_link_url"]);
    events.push(Report {
        names: &[&name, &class],
        reference: &metadata.get(events.request.reference_field),
        message_id: &id,
        recipient: either(&recipient, &lower_case_recipient),
        time: &time,
        detail: either(&reason, &redacted_reason),
        event_id: &event_id,
        identity: &[&url],
        source: wrapper.source(),
        ..Report::default()
    });
}
