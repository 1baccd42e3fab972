//! What holds for every provider.

use postage_core::Vocabulary;
use postage_core::event::{Event, Kind};
use postage_core::provider::{Provider, Request};
use serde_json::{Value, json};

use crate::fixture::{self, post};

fn as_json(event: &Event) -> Value {
    json!({
        "kind": event.kind.name(),
        "provider_type": event.provider_type,
        "reference": event.reference,
        "provider_message_id": event.provider_message_id,
        "recipient": event.recipient,
        "occurred_at": event.occurred_at.map(|time| time.to_string()),
        "detail": event.detail,
    })
}

#[test]
fn every_fixture_gives_the_events_in_the_index() {
    for fixture in fixture::all() {
        let events: Vec<_> = fixture.events().iter().map(as_json).collect();
        assert_eq!(events, fixture.expected, "{fixture}");
    }
}

#[test]
fn every_provider_can_capture_and_release() {
    for &provider in Provider::ALL {
        assert_eq!(fixture::named(provider, "delivered").event().kind, Kind::Delivered);
        let kind = fixture::named(provider, "undelivered").event().kind;
        std::assert_matches!(kind, Kind::Bounced | Kind::Failed, "{provider}");
    }
}

#[test]
fn a_type_that_is_new_to_us_is_unknown_and_keeps_its_ids() {
    for &provider in Provider::ALL {
        let known = fixture::named(provider, "delivered");
        let name = known.event().provider_type;
        let event = known.replacing(name.rsplit('/').next().unwrap(), "teleported").event();
        assert_eq!(event.kind, Kind::Unknown, "{provider}");
        assert!(event.provider_type.ends_with("teleported"), "{provider}");
        assert_eq!(event.provider_message_id, known.event().provider_message_id, "{provider}");
    }
}

#[test]
fn the_reference_is_read_from_the_sources_own_field() {
    for fixture in fixture::all() {
        let text = format!("{}{}", String::from_utf8_lossy(&fixture.body), fixture.query);
        if text.contains("postage_ref") {
            let renamed = fixture.replacing("postage_ref", "order");
            let request = Request { reference_field: "order", ..renamed.request() };
            assert_eq!(fixture.provider.parse(&request), Ok(fixture.events()), "{fixture}");
            assert_eq!(renamed.events()[0].reference, None, "{fixture}");
        }
    }
}

#[test]
fn a_body_that_is_not_json_is_refused_without_being_quoted() {
    use Provider::{Mandrill, Twilio, VonageSms};
    for &provider in Provider::ALL {
        for body in ["", "secret", r#"{"secret":"#, r#"[{"secret":1}] x"#, "{\"secret\":1}\0"] {
            let fixture = post(provider, body);
            let checked = provider.check(&fixture.request());
            if matches!(provider, Mandrill | Twilio | VonageSms) {
                assert_eq!(checked, Ok(()));
            } else {
                let refusal = checked.unwrap_err();
                assert!(!refusal.0.contains("secret"), "{refusal}");
                assert_eq!(provider.parse(&fixture.request()), Err(refusal));
            }
        }
    }
    assert!(Mandrill.parse(&post(Mandrill, "mandrill_events=%5B").request()).is_err());
    assert!(Mandrill.parse(&post(Mandrill, "other=1").request()).is_err());
}

#[test]
fn the_id_from_the_send_call_and_the_id_in_events_have_one_spelling() {
    use Provider::*;
    for (provider, id, canonical) in [
        (Sendgrid, "Qm7x_T2-k.filterdrecv-1-2.0", "Qm7x_T2-k"),
        (Sendgrid, "Qm7x_T2-k.recvd-6c9-1.0", "Qm7x_T2-k"),
        (Sendgrid, "filter0001p1.77.5717.0", "filter0001p1.77.5717.0"),
        (Mailgun, "<2027.1.A@mg.example.org>", "2027.1.A@mg.example.org"),
        (Brevo, " <2027.48@smtp-relay.mailin.fr>\r\n", "2027.48@smtp-relay.mailin.fr"),
        (Twilio, "SM3f9a\n", "SM3f9a"),
    ] {
        assert_eq!(provider.canonical_message_id(id), canonical);
    }
    for provider in Provider::ALL {
        for id in ["", ".", "a .b.c", "<< a >>", " filter.1", "<a.b@c>", "é.é"] {
            let once = provider.canonical_message_id(id);
            assert_eq!(provider.canonical_message_id(once), once, "{provider}");
        }
    }
}

#[test]
fn only_a_providers_own_header_names_the_event() {
    let headers = r#"{"Svix-ID":"a","WEBHOOK-ID":"b","svix-timestamp":"1"}"#;
    let request = Request { body: b"{}", query: "", headers, reference_field: "" };
    for provider in Provider::ALL {
        let expected = match provider {
            Provider::Resend => Some("a"),
            Provider::StandardWebhooks => Some("b"),
            _ => None,
        };
        assert_eq!(provider.event_id(&request).as_deref(), expected);
        assert_eq!(provider.event_id(&Request { headers: "", ..request }), None);
    }
}

#[test]
fn a_mailgun_token_is_bound_to_its_event() {
    let token = |fixture: &fixture::Fixture| fixture.provider.token(&fixture.request());
    let genuine = fixture::named(Provider::Mailgun, "delivered");
    let (once, digest) = token(&genuine).unwrap();

    let forged = genuine.replacing("019b7e2a", "019b7e2b");
    assert_eq!(token(&forged).unwrap().0, once);
    assert_ne!(token(&forged).unwrap().1, digest);

    // The same signature verifies when a digit moves from the timestamp to the token.
    let shifted = forged.replacing("\"1798884000\"", "\"179888400\"").replacing("\"f1", "\"0f1");
    assert_eq!(token(&shifted).unwrap().0, once);

    let signed_anew = token(&genuine.replacing("f1f1", "e2e2")).unwrap();
    assert_ne!(signed_anew.0, once);
    assert_eq!(signed_anew.1, digest);

    for fixture in fixture::all() {
        assert_eq!(token(&fixture).is_some(), fixture.provider == Provider::Mailgun);
    }
}

#[test]
fn log_words_are_read_in_any_letter_case() {
    use {Kind::*, Provider::*};
    for (provider, word, kind) in [
        (Twilio, " UNDELIVERED ", Some(Failed)),
        (Twilio, "Failed", Some(Rejected)),
        (Sendgrid, "bounced", Some(Bounced)),
        (Sendgrid, "bounce/blocked", Some(Failed)),
        (Sendgrid, "Spam Report", Some(Complained)),
        (Ses, "Rendering Failure", Some(Rejected)),
        (Mailgun, "failed", Some(Failed)),
        (Mailgun, "failed/temporary", Some(Deferred)),
        (Brevo, "Hard bounce", Some(Bounced)),
        (Mandrill, "soft-bounced", Some(Failed)),
        (Mailjet, "Sent", Some(Delivered)),
        (Telnyx, "DLR_TIMEOUT", Some(Accepted)),
        (Twilio, "deliveredish", None),
        (Twilio, "délivré", None),
        (Twilio, "", None),
    ] {
        assert_eq!(provider.log_kind(word), kind, "{provider} {word}");
    }
}
