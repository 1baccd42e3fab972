//! One odd event costs neither its batch nor itself, and nothing grows without a limit.

use std::collections::HashSet;

use postage_core::Vocabulary;
use postage_core::event::{Event, Kind};
use postage_core::provider::{MAX_EVENTS, MAX_RECIPIENTS, Provider, Provider::*};

use crate::fixture::{self, named, post};

const ODD_VALUES: &[&[u8]] = &[
    b"\"a\0b\"",
    br#""c\u0000d""#,
    br#""\ud83d""#,
    br#""\udc00\ud83d\n""#,
    b"\"caf\xe9\"",
    b"\"\xf0\x9f\"",
    b"\"tab\t \\\" \\\\ line\r\n\"",
    b"1e400",
    b"-123456789012345678901234567890123456789012",
    b"null",
    b"[{}]",
];

fn deeply_nested() -> Vec<u8> {
    ["[".repeat(200_000), "]".repeat(200_000)].concat().into()
}

fn sendgrid_with(member: &str, value: impl AsRef<[u8]>) -> Event {
    let start = format!(r#"[{{"event":"delivered","postage_ref":"r1","{member}":"#);
    post(Sendgrid, [start.as_bytes(), value.as_ref(), b"}]"].concat()).event()
}

fn assert_within_limits(event: &Event) {
    let Event { provider_type, reference, provider_message_id, recipient, detail, .. } = event;
    assert!((1..=64).contains(&provider_type.len()));
    assert!(provider_type.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-/".contains(&b)));
    for (text, limit) in
        [(reference, 255), (provider_message_id, 255), (recipient, 1000), (detail, 1000)]
    {
        let is_fit =
            |text: &String| (1..=limit).contains(&text.chars().count()) && !text.contains('\0');
        assert!(text.as_ref().is_none_or(is_fit), "{text:?}");
    }
    assert!(event.occurred_at.is_none_or(|time| time.as_second() >= 0));
}

#[test]
fn an_odd_member_in_any_object_changes_nothing() {
    let nested = deeply_nested();
    for fixture in fixture::all().iter().filter(|fixture| fixture.is_json()) {
        // With no `sg_message_id`, the sender's own members tell SendGrid's messages apart.
        if fixture.provider == Sendgrid && fixture.name == "late_bounce" {
            continue;
        }
        let body = str::from_utf8(&fixture.body).unwrap();
        let pieces: Vec<&[u8]> = body.split("{\n").map(str::as_bytes).collect();
        for value in ODD_VALUES.iter().copied().chain([&*nested]) {
            let odd = [b"{\"\\ud800\xff\":", value, b","].concat();
            assert_eq!(
                fixture.with_body(pieces.join(&*odd)).events(),
                fixture.events(),
                "{fixture}"
            );
        }
    }
}

#[test]
fn an_odd_diagnostic_leaves_the_event_its_meaning() {
    for fixture in fixture::all() {
        let body = str::from_utf8(&fixture.body).unwrap();
        let Some((before, after)) = body.split_once("mailbox") else { continue };
        let odd_texts: [&[u8]; 5] = [b"\0", b"\xff", br"\u0000", br"\ud800", b"%00%FF"];
        for odd in odd_texts {
            let body = [before.as_bytes(), odd, after.as_bytes()].concat();
            let event = fixture.with_body(body).events().remove(0);
            assert_within_limits(&event);
            assert!(event.detail.as_ref().unwrap().starts_with("550 5.1.1 no such"), "{fixture}");
            let clean = fixture.events().remove(0);
            assert_eq!(Event { detail: clean.detail.clone(), ..event }, clean, "{fixture}");
        }
    }
}

#[test]
fn a_byte_order_mark_and_a_final_line_break_change_nothing() {
    for fixture in fixture::all().iter().filter(|fixture| !fixture.body.is_empty()) {
        let saved = [b"\xef\xbb\xbf", &*fixture.body, b"\r\n"].concat();
        assert_eq!(fixture.with_body(saved).events(), fixture.events(), "{fixture}");
    }
}

#[test]
fn an_unreadable_element_is_an_unknown_event_of_its_own() {
    for provider in [Sendgrid, Sparkpost, Mailjet, Brevo] {
        let clean = named(provider, "delivered");
        let good = str::from_utf8(&clean.body).unwrap().trim().trim_matches(['[', ']']).as_bytes();
        let nested = deeply_nested();
        let elements = [&[good], ODD_VALUES, &[b"{}", br#"{"event":{}}"#, &nested, good]].concat();
        let events = clean.with_body([b"[", &*elements.join(&b','), b"]"].concat()).events();

        let [first, odd @ .., last] = &events[..] else { panic!("{events:?}") };
        assert_eq!([first, last], [&clean.event(); 2]);
        assert!(odd.iter().all(|event| event.kind == Kind::Unknown));
        let distinct: HashSet<_> = odd.iter().map(|event| event.fingerprint).collect();
        assert_eq!(distinct.len(), elements.len() - 2, "{provider}");
    }
}

#[test]
fn a_field_of_the_wrong_type_costs_only_that_field() {
    for member in ["email", "timestamp", "sg_message_id", "reason", "type"] {
        for value in ODD_VALUES {
            let event = sendgrid_with(member, value);
            assert_within_limits(&event);
            assert_eq!((event.kind, event.reference.as_deref()), (Kind::Delivered, Some("r1")));
        }
    }
}

#[test]
fn a_reference_is_exact_or_absent() {
    let reference = |value: &str| sendgrid_with("postage_ref", value).reference;
    assert_eq!(reference("18446744073709551617").unwrap(), "18446744073709551617");
    assert_eq!(reference(r#""\u0072\ud83d\ude00""#).unwrap(), "r😀");
    assert_eq!(reference(r#""r1\u0000""#).unwrap(), "r1\u{fffd}");
    assert_eq!(reference(&format!("\"{}\"", "r".repeat(255))).unwrap().len(), 255);
    assert_eq!(reference(&format!("\"{}\"", "r".repeat(256))), None);
    assert_eq!(reference("\"\""), None);
}

#[test]
fn a_time_outside_1970_to_9999_is_absent() {
    let time = |value| sendgrid_with("timestamp", value).occurred_at.map(|time| time.as_second());
    for absent in ["-1", "1e400", "1e18", "253402300800", "\"NaN\"", "\"1969-12-31T23:59:59Z\""] {
        assert_eq!(time(absent), None, "{absent}");
    }
    for present in ["1500000000", "\"1500000000\"", "1.5e9", "\"2017-07-14T04:40:00+02:00\""] {
        assert_eq!(time(present), Some(1_500_000_000), "{present}");
    }
}

#[test]
fn a_long_diagnostic_is_cut_between_characters() {
    let event = sendgrid_with("reason", format!("\"{}\"", "é".repeat(5000)));
    assert_eq!(event.detail.unwrap(), "é".repeat(1000));
}

#[test]
fn the_type_never_holds_an_address_or_prose() {
    for private in ["ada@example.com", "15555550142", "555-555-0142", "Dear Ada", &"x".repeat(65)] {
        assert_eq!(sendgrid_with("event", format!("\"{private}\"")).provider_type, "unreadable");
        let bounce = format!(r#"[{{"event":"bounce","type":"{private}"}}]"#);
        assert_eq!(post(Sendgrid, bounce).event().provider_type, "bounce");
    }
}

#[test]
fn too_many_events_or_recipients_refuse_the_request() {
    let list = |length| format!("[{}1]", "1,".repeat(length - 1));
    let count = |provider: Provider, body: String| {
        provider.parse(&post(provider, body).request()).map(|events| events.len())
    };
    assert_eq!(count(Sendgrid, list(MAX_EVENTS)), Ok(MAX_EVENTS));
    assert!(count(Sendgrid, list(MAX_EVENTS + 1)).unwrap_err().0.contains("100000 events"));
    let addressed = |length| format!(r#"{{"data":{{"to":{}}}}}"#, list(length));
    assert_eq!(count(Resend, addressed(MAX_RECIPIENTS)), Ok(MAX_RECIPIENTS));
    assert!(count(Resend, addressed(MAX_RECIPIENTS + 1)).unwrap_err().0.contains("recipients"));
}

#[test]
fn mutated_requests_never_panic_or_break_a_limit() {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |bound: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 16) as usize % bound
    };
    let (mut read, mut refused) = (0, 0);
    for fixture in fixture::all().iter().filter(|fixture| !fixture.body.is_empty()) {
        for _ in 0..2000 {
            let mut body = fixture.body.clone();
            for _ in 0..=below(3) {
                let start = below(body.len() + 1);
                let end = body.len().min(start + below(4).pow(3));
                let new = match below(4) {
                    0 => Vec::new(),
                    1 => vec![below(256) as u8],
                    2 => ODD_VALUES[below(ODD_VALUES.len())].to_vec(),
                    _ => body[start..end].repeat(below(60)),
                };
                body.splice(start..end, new);
            }
            let mutant = fixture.with_body(body);
            let request = mutant.request();
            for provider in [fixture.provider, Provider::ALL[below(Provider::ALL.len())]] {
                provider.token(&request);
                let events = provider.parse(&request);
                assert_eq!(events, provider.parse(&request));
                assert!(provider.check(&request).is_ok() || events.is_err());
                events.iter().flatten().for_each(assert_within_limits);
                *if events.is_ok() { &mut read } else { &mut refused } += 1;
            }
        }
    }
    assert!(read > 10_000 && refused > 10_000, "{read} read, {refused} refused");
}
