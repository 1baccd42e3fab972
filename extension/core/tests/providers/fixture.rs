//! The requests under `tests/fixtures`, and ways to vary them.

use std::path::Path;

use postage_core::Vocabulary;
use postage_core::event::Event;
use postage_core::provider::{Provider, Request};
use serde_json::Value;

#[derive(Clone)]
pub struct Fixture {
    pub provider: Provider,
    pub name: String,
    pub body: Vec<u8>,
    pub query: String,
    pub headers: String,
    pub expected: Vec<Value>,
}

pub fn all() -> Vec<Fixture> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let read = |file: &str| std::fs::read(folder.join(file)).unwrap();
    let index: Vec<Value> = serde_json::from_slice(&read("index.json")).unwrap();
    let fixture = |entry: &Value| Fixture {
        provider: Provider::from_name(entry["provider"].as_str().unwrap()).unwrap(),
        name: entry["name"].as_str().unwrap().to_owned(),
        body: entry["file"].as_str().map(read).unwrap_or_default(),
        query: entry["query"].as_str().unwrap().to_owned(),
        headers: entry["headers"].to_string(),
        expected: entry["events"].as_array().unwrap().clone(),
    };
    index.iter().map(fixture).collect()
}

pub fn named(provider: Provider, name: &str) -> Fixture {
    let found = all().into_iter().find(|each| each.provider == provider && each.name == name);
    found.unwrap_or_else(|| panic!("{provider} has no fixture {name}"))
}

/// A request of nothing but a body.
pub fn post(provider: Provider, body: impl Into<Vec<u8>>) -> Fixture {
    let (name, query, headers) = ("inline".to_owned(), String::new(), "{}".to_owned());
    Fixture { provider, name, body: body.into(), query, headers, expected: Vec::new() }
}

impl std::fmt::Display for Fixture {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.provider, self.name)
    }
}

impl Fixture {
    pub fn request(&self) -> Request<'_> {
        let Self { body, query, headers, .. } = self;
        Request { body, query, headers, reference_field: "postage_ref" }
    }

    #[track_caller]
    pub fn events(&self) -> Vec<Event> {
        assert_eq!(self.provider.check(&self.request()), Ok(()), "{self}");
        self.provider.parse(&self.request()).unwrap_or_else(|error| panic!("{self}: {error}"))
    }

    #[track_caller]
    pub fn event(&self) -> Event {
        let [event] = self.events().try_into().unwrap_or_else(|all| panic!("{self}: {all:?}"));
        event
    }

    pub fn is_json(&self) -> bool {
        matches!(self.body.first(), Some(b'{' | b'['))
    }

    pub fn with_body(&self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self.clone() }
    }

    /// The same request with a text replaced wherever it occurs, which must be somewhere.
    #[track_caller]
    pub fn replacing(&self, old: &str, new: &str) -> Self {
        let body = str::from_utf8(&self.body).unwrap();
        let parts = [body, &self.query, &self.headers];
        assert!(parts.iter().any(|part| part.contains(old)), "{self} lacks {old}");
        let [body, query, headers] = parts.map(|part| part.replace(old, new));
        Self { body: body.into(), query, headers, ..self.clone() }
    }
}
