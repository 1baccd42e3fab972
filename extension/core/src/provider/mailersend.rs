//! MailerSend's webhooks. Version 1 nests the message under `data.email`; version 2 is flat.

use super::json::Json;
use super::report::{Events, Report, either, tagged_reference};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect =
    Dialect { log_words: LOG_WORDS, ..Dialect::new(Body::Json(read), WORDS) };

const WORDS: Words = &[
    ("activity.sent", Accepted),
    ("activity.deferred", Deferred),
    ("activity.suppressed", Rejected),
    ("activity.soft_bounced", Failed),
    ("activity.delivered", Delivered),
    ("activity.hard_bounced", Bounced),
    ("activity.spam_complaint", Complained),
    ("activity.opened", Opened),
    ("activity.opened_unique", Opened),
    ("activity.clicked", Clicked),
    ("activity.clicked_unique", Clicked),
    ("activity.unsubscribed", Unsubscribed),
    ("activity.survey_*", Ignored),
    ("maintenance.*", Ignored),
    ("sender_identity.*", Ignored),
];

const LOG_WORDS: Words = &[
    ("queued", Ignored),
    ("sent", Accepted),
    ("deferred", Deferred),
    ("suppressed", Rejected),
    ("soft_bounced", Failed),
    ("delivered", Delivered),
    ("hard_bounced", Bounced),
    ("spam_complaints", Complained),
    ("opened", Opened),
    ("clicked", Clicked),
    ("unsubscribed", Unsubscribed),
];

fn read(item: &Json, events: &mut Events) {
    let [name, time, data] = item.pick(["type", "created_at", "data"]);
    // The probe is signed with a published key, so it must never become an event.
    if &*name == "webhook.test" {
        return;
    }
    let [activity, v1_time, email, v1_particulars] =
        data.pick(["id", "created_at", "email", "morph"]);
    let [v1_message, v1_recipient, v1_tags] = email.pick(["message", "recipient", "tags"]);
    let [id, recipient, tags, particulars] = data.pick(["message_id", "recipient", "tags", "meta"]);
    let field = events.request.reference_field;
    events.push(Report {
        names: &[&name],
        reference: either(&tagged_reference(&tags, field), &tagged_reference(&v1_tags, field)),
        message_id: either(&id, &v1_message.get("id")),
        recipient: either(either(&recipient, &email), &v1_recipient.get("email")),
        time: either(&v1_time, &time),
        detail: either(&particulars.get("bounce_reason"), &v1_particulars.get("reason")),
        identity: &[&activity],
        source: item.source(),
        ..Report::default()
    });
}
