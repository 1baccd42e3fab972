//! Any bytes, as the body and as the query of each provider's request.
#![no_main]

use postage_core::Vocabulary;
use postage_core::provider::{Provider, Request};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let headers = r#"{"svix-id": "one", "webhook-id": "one"}"#;
    let in_body = Request { body: data, query: "", headers, reference_field: "postage_ref" };
    Provider::ALL.iter().for_each(|provider| read(*provider, &in_body));
    if let Ok(text) = str::from_utf8(data) {
        let in_query = Request { body: b"", query: text, ..in_body };
        read(Provider::Twilio, &in_query);
        read(Provider::VonageSms, &in_query);
        Provider::Resend.event_id(&Request { headers: text, ..in_body });
    }
});

fn read(provider: Provider, request: &Request) {
    provider.token(request);
    let Ok(events) = provider.parse(request) else { return };
    assert!(provider.check(request).is_ok(), "{provider}: ingest would refuse what can be read");
    for event in events {
        if let Some(id) = &event.provider_message_id {
            assert_eq!(provider.canonical_message_id(id), id, "{provider}: mark_sent would differ");
        }
        let texts = [event.reference, event.provider_message_id, event.recipient, event.detail];
        for text in texts.into_iter().flatten().chain([event.provider_type]) {
            assert!(!text.contains('\0'), "{provider}: Postgres cannot store {text:?}");
        }
    }
}
