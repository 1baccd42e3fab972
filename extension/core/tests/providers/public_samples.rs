//! Samples from providers' documents and public libraries, in the folder that
//! `POSTAGE_PUBLIC_FIXTURES` names.
//!
//! Their `SOURCES.tsv` gives ids, recipients and times. Its kinds merge hard and soft bounces, so
//! kinds come from `public_kinds.txt`, which is model-labelled.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use postage_core::Vocabulary;
use postage_core::event::Event;
use postage_core::provider::{Provider, Request};
use serde_json::Value;

use crate::fixture::{Fixture, post};

pub fn folder() -> Option<PathBuf> {
    let folder = std::env::var_os("POSTAGE_PUBLIC_FIXTURES").filter(|folder| !folder.is_empty());
    if folder.is_none() {
        // Written directly, since the test runner hides what a passing test prints.
        std::io::stderr().write_all(b"skipped: POSTAGE_PUBLIC_FIXTURES is not set\n").unwrap();
    }
    folder.map(PathBuf::from)
}

pub fn json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// Every sample, as `<directory>/<file>`.
fn samples(folder: &Path) -> Vec<String> {
    let entries = |path: &Path| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let files = entries(folder).filter(|path| path.is_dir()).flat_map(|path| entries(&path));
    let names = files.map(|path| path.strip_prefix(folder).unwrap().to_str().unwrap().to_owned());
    names.filter(|name| !name.starts_with("segments/") && !name.ends_with("SOURCES.tsv")).collect()
}

fn request(folder: &Path, name: &str) -> Fixture {
    let provider = match name.split_once('/').unwrap() {
        ("vonage", file) if file.starts_with("dlr") => Provider::VonageSms,
        ("vonage", _) => Provider::VonageMessages,
        (directory, _) => Provider::from_name(&directory.replace('-', "_")).unwrap(),
    };
    let path = folder.join(name);
    let text = fs::read_to_string(&path).unwrap();
    let mut fixture = Fixture { name: name.to_owned(), ..post(provider, "") };
    if name.ends_with(".query") {
        fixture.query = text;
    } else if name.ends_with(".form.json") {
        let fields: BTreeMap<String, String> = serde_json::from_str(&text).unwrap();
        fixture.body =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().into();
    } else if name.contains("/vector_") {
        let vector = json(&path);
        let envelope = || vector["envelope"].to_string();
        fixture.body = vector["body"].as_str().map_or_else(envelope, str::to_owned).into();
    } else {
        fixture.body = text.into();
    }
    fixture
}

/// Compares an event with its row of `SOURCES.tsv`, where that states a value.
fn assert_as_listed(fixture: &Fixture, event: &Event, row: &BTreeMap<&str, &str>) {
    let listed = |column| Some(row[column]).filter(|value| !value.is_empty());
    let provider = fixture.provider;
    match listed("message_id") {
        // Anymail lists its own custom argument, or else `smtp-id`, as SendGrid's message id.
        Some(id) if provider == Provider::Sendgrid => {
            let request = Request { reference_field: "anymail_id", ..fixture.request() };
            let reference = provider.parse(&request).unwrap().remove(0).reference;
            assert_eq!(reference.as_deref(), Some(id).filter(|id| !id.starts_with('<')));
        }
        Some(id) => {
            let expected = provider.canonical_message_id(id);
            assert_eq!(event.provider_message_id.as_deref(), Some(expected), "{fixture}");
        }
        None => {}
    }
    // For a Mailgun rejection Anymail guesses the recipient from the `To` header.
    if let Some(listed) = listed("recipient")
        && !["mailgun/anymail_rejected_event.json", "mandrill/anymail_sync_event.form.json"]
            .contains(&&*fixture.name)
    {
        let recipient = event.recipient.as_deref().unwrap_or_default();
        assert!(recipient == listed || recipient.ends_with(&format!("<{listed}>")), "{fixture}");
    }
    // The list has SES's envelope time, and one Brevo time in seconds misread as milliseconds.
    if let Some(time) = listed("timestamp")
        && provider != Provider::Ses
        && !time.starts_with("1970")
    {
        let expected = time.parse::<Timestamp>().unwrap().as_second();
        assert_eq!(event.occurred_at.map(Timestamp::as_second), Some(expected), "{fixture}");
    }
}

/// Where `SOURCES.tsv` lists no message id, the sample's own, found by a plain search.
fn assert_id_as_written(fixture: &Fixture, event: &Event) {
    let text = format!("{}{}", str::from_utf8(&fixture.body).unwrap(), fixture.query);
    let keys = ["sg_message_id", "messageId", "MessageSid", "message_uuid", "email_id"];
    let Some((_, rest)) = keys.iter().find_map(|key| text.split_once(key)) else { return };
    let mut words = rest.split(['"', '\\', ':', ' ', '=', '&']);
    let written = words.find(|word| !word.is_empty()).unwrap();
    let id = event.provider_message_id.as_deref().unwrap_or_else(|| panic!("{fixture}: no id"));
    if written.starts_with("filter") {
        assert!(text.contains(&format!("<{id}@ismtpd")), "{fixture}");
    } else {
        assert_eq!(id, written.split('.').next().unwrap(), "{fixture}");
    }
}

#[test]
fn every_public_sample_is_read_right() {
    let Some(folder) = folder() else { return };
    let labels = include_str!("public_kinds.txt").lines().filter(|line| !line.starts_with('#'));
    let mut labels: BTreeMap<_, _> = labels.map(|line| line.split_once(' ').unwrap()).collect();

    let sources = fs::read_to_string(folder.join("SOURCES.tsv")).unwrap();
    let mut lines = sources.lines().map(|line| line.split('\t'));
    let columns = lines.next().unwrap();
    let rows: Vec<BTreeMap<_, _>> =
        lines.map(|cells| columns.clone().zip(cells).collect()).collect();

    for name in samples(&folder) {
        let label = labels.remove(&*name).unwrap_or_else(|| panic!("{name} has no expectation"));
        if label == "not-a-webhook" {
            continue;
        }
        let fixture = request(&folder, &name);
        let events = fixture.events();
        let kinds: Vec<_> = events.iter().map(|event| event.kind.name()).collect();
        assert_eq!(if kinds.is_empty() { "none".into() } else { kinds.join(" ") }, label, "{name}");
        for (event, row) in events.iter().zip(rows.iter().filter(|row| row["file"] == name)) {
            assert_as_listed(&fixture, event, row);
        }
        events.iter().for_each(|event| assert_id_as_written(&fixture, event));
    }
    assert!(labels.is_empty(), "samples are missing: {labels:?}");
}
