//! Amazon SES events: in an SNS envelope, in an EventBridge one, or bare.

use super::json::{Document, Json};
use super::report::{Events, Report, address, either};
use super::{Body, Dialect, Words};
use crate::event::Kind::{self, *};

pub(super) const DIALECT: Dialect =
    Dialect { log_words: LOG_WORDS, ..Dialect::new(Body::Json(unwrap), WORDS) };

const WORDS: Words = &[
    ("Send", Accepted),
    ("DeliveryDelay", Deferred),
    ("Reject", Rejected),
    ("RenderingFailure", Rejected),
    ("Delivery", Delivered),
    // `Transient` means that SES gave up, or is an out-of-office reply to a delivered message.
    ("Bounce", Failed),
    ("Bounce/Permanent", Bounced),
    ("Bounce/Permanent/Suppressed", Rejected),
    ("Bounce/Permanent/OnAccountSuppressionList", Rejected),
    ("Bounce/Permanent/OnTenantSuppressionList", Rejected),
    ("Bounce/Permanent/EmailValidationSuppressed", Rejected),
    ("Bounce/Permanent/UnsubscribedRecipient", Rejected),
    ("Complaint", Complained),
    ("Complaint/not-spam", Ignored),
    ("Open", Opened),
    ("Click", Clicked),
    ("Subscription", Unsubscribed),
    ("Received", Ignored),
];

const LOG_WORDS: Words = &[
    ("delivery_delay", Deferred),
    ("rendering_failure", Rejected),
    ("transient_bounce", Failed),
    ("undetermined_bounce", Failed),
    ("permanent_bounce", Bounced),
];

fn unwrap(body: &Json, events: &mut Events) {
    let [envelope, message, detail] = body.pick(["Type", "Message", "detail"]);
    if envelope.source().is_empty() {
        return read(if detail.source().is_empty() { body } else { &detail }, events);
    }
    // SNS signs only some members of its envelope, so nothing but `Message` may make an event.
    match (&*envelope, Document::read(message.as_bytes())) {
        ("SubscriptionConfirmation" | "UnsubscribeConfirmation", _) => {}
        _ if message.starts_with("Successfully validated SNS topic") => {}
        ("Notification", Ok(event)) => read(&event.root(), events),
        _ => events.push(Report { source: &message, ..Report::default() }),
    }
}

fn read(item: &Json, events: &mut Events) {
    let [event_type, notification_type, mail] =
        item.pick(["eventType", "notificationType", "mail"]);
    let name = match either(&event_type, &notification_type) {
        "AmazonSnsSubscriptionSucceeded" => return,
        "Rendering Failure" => "RenderingFailure",
        name => name,
    };
    // The member with the event's particulars, and in it the recipients, subtype and diagnostic.
    let [member, list, subtype, detail] = match name {
        "Bounce" => ["bounce", "bouncedRecipients", "bounceType", ""],
        "Complaint" => ["complaint", "complainedRecipients", "complaintFeedbackType", ""],
        "Delivery" => ["delivery", "recipients", "", "smtpResponse"],
        "DeliveryDelay" => ["deliveryDelay", "delayedRecipients", "delayType", ""],
        "Reject" => ["reject", "", "", "reason"],
        "RenderingFailure" => ["failure", "", "", "errorMessage"],
        "Open" => ["open", "", "", ""],
        "Click" => ["click", "", "", ""],
        "Subscription" => ["subscription", "", "", ""],
        _ => [""; 4],
    };
    let particulars = item.get(member);
    let [listed, subtype, detail, bounce_subtype, time, feedback_id, link] = particulars.pick([
        list,
        subtype,
        detail,
        "bounceSubType",
        "timestamp",
        "feedbackId",
        "link",
    ]);
    let [id, sent_at, destination, tags, headers] =
        mail.pick(["messageId", "timestamp", "destination", "tags", "headers"]);

    let is_about_the_send = matches!(name, "Send" | "Reject" | "RenderingFailure");
    // An open or a click does not say which of several recipients it was.
    let is_about_all = is_about_the_send || list.is_empty() && destination.count(|_| true) == 1;
    let field = events.request.reference_field;
    let [tag, header] = [tags.get(field).first(), headers.named_value(field)];
    let report = Report {
        names: &[name, &subtype, &bounce_subtype],
        kind: (name == "Subscription").then(|| subscription_kind(&particulars)),
        reference: either(&tag, &header),
        message_id: &id,
        time: if is_about_the_send { &sent_at } else { &time },
        detail: &detail,
        identity: &[&feedback_id, &link],
        source: item.source(),
        ..Report::default()
    };
    events.push_each(
        report,
        if is_about_all { &destination } else { &listed },
        |entry| match entry.pick(["emailAddress", "diagnosticCode"]) {
            [recipient, _] if recipient.is_empty() => address(entry),
            [recipient, diagnostic] => [recipient, Json::default(), diagnostic],
        },
    );
}

/// The same event reports opting in and opting out.
fn subscription_kind(change: &Json) -> Kind {
    let [new, old] = change.pick(["newTopicPreferences", "oldTopicPreferences"]);
    let opt_outs = |preferences: &Json| {
        let topics = preferences.get("topicSubscriptionStatus");
        topics.count(|topic| &*topic.get("subscriptionStatus") == "OptOut")
    };
    let left = &*new.get("unsubscribeAll") == "true" || opt_outs(&new) > opt_outs(&old);
    if left { Unsubscribed } else { Ignored }
}
