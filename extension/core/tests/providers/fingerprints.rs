//! A duplicate has the same fingerprint, and nothing else has.

use std::collections::HashSet;

use postage_core::Vocabulary;
use postage_core::event::Fingerprint;
use postage_core::provider::{Provider, Provider::*, Request};
use serde_json::Value;

use crate::fixture::{self, Fixture, named, post};

fn of(fixture: &Fixture) -> Fingerprint {
    fixture.event().fingerprint
}

#[test]
fn no_two_fixtures_share_one() {
    let mut seen = HashSet::new();
    for fixture in fixture::all() {
        assert!(fixture.events().iter().all(|event| seen.insert(event.fingerprint)), "{fixture}");
    }
}

/// Fingerprints are stored for good: a change here makes every old event look new.
#[test]
fn the_recipe_is_fixed() {
    let id = "Qm7xT2kfR4uZp9LwYc3Hd1.recvd-6c9d7-k2x4p-1-6778A0C1-3.0";
    let fields = ["delivered", "", id, "ada@example.com", "", "1798884000", "", "", "", "", ""];
    assert_eq!(of(&named(Sendgrid, "delivered")), Fingerprint::of("sendgrid", fields));

    let each =
        Provider::ALL.iter().map(|&provider| hex::encode(of(&named(provider, "undelivered")).0));
    let digest = Fingerprint::of("all", [&*each.collect::<String>()]);
    assert_eq!(hex::encode(&digest.0[..8]), "78527198e0be5cf8");
}

#[test]
fn another_message_recipient_or_type_is_another_event() {
    for &provider in Provider::ALL {
        let fixture = named(provider, "delivered");
        let event = fixture.event();
        let id = event.provider_message_id.unwrap();
        let recipient = if event.recipient.unwrap().contains('@') { "ada" } else { "5550142" };
        let name = event.provider_type.rsplit('/').next().unwrap();
        for old in [&id[..6], recipient, name] {
            assert_ne!(of(&fixture.replacing(old, "999")), event.fingerprint, "{provider} {old}");
        }
    }
}

#[test]
fn without_a_message_id_another_reference_is_another_event() {
    // Twilio's reference is in the query, and every callback has a `MessageSid`.
    for (provider, id_field) in [
        (Ses, "messageId"),
        (Sendgrid, "sg_message_id"),
        (Mailgun, "message-id"),
        (Postmark, "MessageID"),
        (Brevo, "message-id"),
        (Mailjet, "MessageID"),
        (Mandrill, "_id"),
        (Mailersend, "message_id"),
        (VonageSms, "messageId"),
        (VonageMessages, "message_uuid"),
        (StandardWebhooks, "message_id"),
    ] {
        let fixture = named(provider, "undelivered").replacing(id_field, "other");
        assert_eq!(fixture.event().provider_message_id, None, "{provider}");
        assert_ne!(of(&fixture), of(&fixture.replacing("019b7e2a", "019b7e2b")), "{provider}");
    }
}

#[test]
fn layout_and_the_reference_field_do_not_count() {
    for fixture in fixture::all() {
        let events = fixture.events();
        let request = Request { reference_field: "email", ..fixture.request() };
        let others = fixture.provider.parse(&request).unwrap();
        assert!(events.iter().map(|e| e.fingerprint).eq(others.iter().map(|e| e.fingerprint)));
        if fixture.is_json() {
            let sorted_and_compact = serde_json::from_slice::<Value>(&fixture.body).unwrap();
            assert_eq!(fixture.with_body(sorted_and_compact.to_string()).events(), events);
        }
    }
}

#[test]
fn what_changes_between_attempts_does_not_count() {
    for (provider, name, old, new) in [
        (Sendgrid, "delivered", "c2ctZXZlbnQt", "b3RoZXI"),
        (Sendgrid, "late_bounce", "c2ctZXZlbnQt", "b3RoZXI"),
        (Ses, "delivered", "7d0c1b2a", "0a0a0a0a"),
        (Mailgun, "delivered", "f1f1", "e2e2"),
        (Brevo, "delivered", "424242", "7"),
        (Telnyx, "delivered", "\"attempt\": 1", "\"attempt\": 2"),
        (VonageSms, "delivered", "10%3A00%3A01", "10%3A05%3A00&nonce=1&sig=2"),
        (StandardWebhooks, "delivered", "10:00:00", "10:05:00"),
    ] {
        let first = named(provider, name);
        assert_eq!(of(&first), of(&first.replacing(old, new)), "{first}");
    }
}

#[test]
fn an_ses_event_is_the_same_in_every_envelope() {
    let bridged = named(Ses, "eventbridge");
    let bare = serde_json::from_slice::<Value>(&bridged.body).unwrap()["detail"].to_string();
    let notified = serde_json::json!({"Type": "Notification", "Message": bare}).to_string();
    assert_eq!(post(Ses, bare).event(), bridged.event());
    assert_eq!(post(Ses, notified).event(), bridged.event());
}

#[test]
fn a_trusted_event_id_tells_look_alikes_apart() {
    for (provider, id) in [
        (Resend, "msg_2rVx"),
        (StandardWebhooks, "evt_"),
        (Sparkpost, "7451203985"),
        (Postal, "e4a1c7d2"),
        (Telnyx, "e4a1c7d2"),
    ] {
        let first = named(provider, "delivered");
        assert_ne!(of(&first), of(&first.replacing(id, "1")), "{provider}");
    }
}

#[test]
fn sendgrid_bounces_without_any_id_stay_apart() {
    let bounce = |members: &str| {
        of(&post(
            Sendgrid,
            format!(r#"[{{"event":"bounce","email":"a@b","timestamp":1,{members}}}]"#),
        ))
    };
    assert_eq!(bounce(r#""sg_event_id":"1","ref":"x""#), bounce(r#""ref":"x","sg_event_id":"2""#));
    assert_ne!(bounce(r#""smtp-id":"<1@own>""#), bounce(r#""smtp-id":"<2@own>""#));
    assert_ne!(bounce(r#""sg_event_id":"1""#), bounce(r#""sg_event_id":"2""#));
}
