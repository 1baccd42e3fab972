//! Twilio SendGrid's Event Webhook.

use std::collections::BTreeMap;

use super::json::Json;
use super::report::{Events, Report, either, without_brackets};
use super::{Body, Dialect, Words};
use crate::event::Kind::*;

pub(super) const DIALECT: Dialect =
    Dialect { log_words: LOG_WORDS, canonical_id, ..Dialect::new(Body::JsonBatch(read), WORDS) };

const WORDS: Words = &[
    ("processed", Accepted),
    ("deferred", Deferred),
    ("dropped", Rejected),
    ("delivered", Delivered),
    ("bounce", Bounced),
    ("bounce/blocked", Failed),
    ("bounce/expired", Failed),
    ("spamreport", Complained),
    ("open", Opened),
    ("click", Clicked),
    ("unsubscribe", Unsubscribed),
    ("group_unsubscribe", Unsubscribed),
    ("group_resubscribe", Ignored),
    ("account_status_change", Ignored),
];

const LOG_WORDS: Words = &[
    ("processing", Accepted),
    ("drop", Rejected),
    ("bounced", Bounced),
    ("bounced/blocked", Failed),
    ("bounced/expired", Failed),
    ("block", Failed),
    ("blocked", Failed),
    ("expired", Failed),
    ("not_delivered", Failed),
    ("spam_report", Complained),
    ("opened", Opened),
    ("clicked", Clicked),
];

/// The members that SendGrid writes and that say nothing about which message is meant.
const IMPERSONAL: &str = "asm_group_id attempt bounce_classification category cert_err domain \
    email event ip pool reason response send_at sg_content_type sg_event_id sg_machine_open \
    sg_message_id status timestamp tls type url url_offset useragent";

/// Events add `.<route>` to the `X-Message-Id` of the send. Some drops carry the route alone.
fn canonical_id(id: &str) -> &str {
    let id = id.trim();
    match id.split_once('.') {
        Some((sent, _)) if !is_route(id) => sent.trim(),
        _ => id,
    }
}

fn is_route(id: &str) -> bool {
    id.starts_with("filter") || id.starts_with("recvd-")
}

fn read(item: &Json, events: &mut Events) {
    let [event, subtype, id, email, time, reason, response, attempt, url, group, reference] = item
        .pick([
            "event",
            "type",
            "sg_message_id",
            "email",
            "timestamp",
            "reason",
            "response",
            "attempt",
            "url",
            "asm_group_id",
            events.request.reference_field,
        ]);
    // On any other event `type` is one of the sender's own arguments.
    let subtype = if event.eq_ignore_ascii_case("bounce") { &*subtype } else { "" };
    let (smtp_id, stand_in) = if id.is_empty() || is_route(&id) {
        (item.get("smtp-id"), message_stand_in(item))
    } else {
        Default::default()
    };
    events.push(Report {
        names: &[&event, subtype],
        reference: &reference,
        message_id: either(id_in_smtp_id(&smtp_id), &id),
        recipient: &email,
        time: &time,
        detail: either(&reason, &response),
        identity: &[&attempt, &url, &group, &stand_in],
        source: if event.is_empty() { item.source() } else { "" },
        ..Report::default()
    });
}

/// Late bounces lose `sg_message_id` and our reference, but a `Message-ID` that SendGrid made up
/// itself is the send's id at one of its own hosts.
fn id_in_smtp_id(smtp_id: &str) -> &str {
    match without_brackets(smtp_id).split_once('@') {
        Some((id, host)) if host.contains("ismtpd") => id,
        _ => "",
    }
}

/// What tells messages apart without `sg_message_id`: `smtp-id` and the sender's own arguments.
///
/// `sg_event_id` can change between duplicates, so it serves only when nothing else does.
fn message_stand_in(item: &Json) -> String {
    let mut members = BTreeMap::new();
    item.scan(|key, value| {
        if !IMPERSONAL.split(' ').any(|name| name.as_bytes() == key) && value != "\"\"" {
            members.insert(hex::encode(key), value);
        }
    });
    if members.is_empty() {
        return item.get("sg_event_id").to_string();
    }
    members.iter().flat_map(|(key, value)| [key, ":", value, ","]).collect()
}
