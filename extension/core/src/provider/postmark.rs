//! Postmark's webhooks.

use super::json::Json;
use super::report::{Events, Report, either};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect =
    Dialect { log_words: LOG_WORDS, ..Dialect::new(Body::Json(read), WORDS) };

/// `Bounce` is anything that came back, so only its `Type` has a meaning.
const WORDS: Words = &[
    ("Delivery", Delivered),
    ("Bounce/Transient", Deferred),
    ("Bounce/DnsError", Deferred),
    ("Bounce/OpenRelayTest", Deferred),
    ("Bounce/SoftBounce", Deferred),
    ("Bounce/BadEmailAddress", Rejected),
    ("Bounce/ManuallyDeactivated", Rejected),
    ("Bounce/Unconfirmed", Rejected),
    ("Bounce/DMARCPolicy", Rejected),
    ("Bounce/SMTPApiError", Rejected),
    ("Bounce/TemplateRenderingFailed", Rejected),
    ("Bounce/Blocked", Failed),
    ("Bounce/VirusNotification", Failed),
    ("Bounce/HardBounce", Bounced),
    ("Bounce/SpamNotification", Complained),
    ("Bounce/SpamComplaint", Complained),
    ("Bounce/Unsubscribe", Unsubscribed),
    ("Bounce/AutoResponder", Ignored),
    ("Bounce/AddressChange", Ignored),
    ("Bounce/ChallengeVerification", Ignored),
    ("Bounce/Subscribe", Ignored),
    ("Bounce/Unknown", Ignored),
    ("Bounce/InboundError", Ignored),
    ("SpamComplaint", Complained),
    ("Open", Opened),
    ("Click", Clicked),
    // The bounce or complaint behind any other suppression has an event of its own.
    ("SubscriptionChange", Ignored),
    ("SubscriptionChange/ManualSuppression", Unsubscribed),
];

const LOG_WORDS: Words = &[
    ("Sent", Accepted),
    ("Processed", Accepted),
    ("Queued", Ignored),
    ("Delivered", Delivered),
    ("Transient", Deferred),
    ("SoftBounce", Deferred),
    ("Soft_bounce", Deferred),
    ("Blocked", Failed),
    ("HardBounce", Bounced),
    ("Hard_bounce", Bounced),
    ("Spam_complaint", Complained),
    ("Opened", Opened),
    ("LinkClicked", Clicked),
    ("AutoResponder", Ignored),
];

/// The message id in the sample events with which Postmark tests a webhook.
const PROBE_ID: &str = "00000000-0000-0000-0000-000000000000";

fn read(item: &Json, events: &mut Events) {
    let [name, subtype, id, email, recipient, metadata, detail] =
        item.pick(["RecordType", "Type", "MessageID", "Email", "Recipient", "Metadata", "Details"]);
    if &*id == PROBE_ID {
        return;
    }
    let times = item.pick(["DeliveredAt", "BouncedAt", "ReceivedAt", "ChangedAt"]);
    let [bounce_id, link, suppressed, reason] =
        item.pick(["ID", "OriginalLink", "SuppressSending", "SuppressionReason"]);
    events.push(Report {
        names: &[&name, &subtype, if &*suppressed == "true" { &reason } else { "" }],
        reference: &metadata.get_ignoring_case(events.request.reference_field),
        message_id: &id,
        recipient: either(&email, &recipient),
        time: times.iter().fold("", |found, time| either(found, time)),
        detail: &detail,
        identity: &[&bounce_id, &link],
        source: item.source(),
        ..Report::default()
    });
}
