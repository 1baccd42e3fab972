//! A forgiving, borrowing view of JSON.
//!
//! `serde_json` checks the syntax without recursing or converting numbers, and only the members
//! that a parser names are decoded. So no value, however odd, can spoil its neighbours, and an id
//! keeps every digit.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::ops::Deref;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::Malformed;

/// Text that is known to be JSON.
pub struct Document<'a>(Cow<'a, str>);

impl<'a> Document<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let bytes = without_bom(bytes);
        if let Ok(text) = str::from_utf8(bytes)
            && serde_json::from_str::<IgnoredAny>(text).is_ok()
        {
            return Ok(Self(text.into()));
        }
        let text = escape_controls_in_strings(&String::from_utf8_lossy(bytes));
        match serde_json::from_str::<IgnoredAny>(&text) {
            Ok(_) => Ok(Self(text.into())),
            Err(error) => Err(Malformed(format!("the body is not JSON: {error}"))),
        }
    }

    pub fn root(&self) -> Json<'_> {
        Json::new(self.0.trim_ascii())
    }
}

/// Mail servers' diagnostics reach some providers' JSON with their control characters unescaped.
fn escape_controls_in_strings(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let (mut in_string, mut after_backslash) = (false, false);
    for character in text.chars() {
        if in_string && character < ' ' {
            let _ = write!(escaped, "\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
        in_string ^= character == '"' && !after_backslash;
        after_backslash = character == '\\' && !after_backslash;
    }
    escaped
}

/// A value, or the absence of one.
///
/// It dereferences to its text: a string's content, a number or boolean as written, and nothing
/// for the rest. The text never holds a NUL.
#[derive(Clone, Default)]
pub struct Json<'a> {
    source: &'a str,
    text: Cow<'a, str>,
}

impl Deref for Json<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl<'a> Json<'a> {
    /// `source` must come from a [`Document`].
    pub fn new(source: &'a str) -> Self {
        let text = match source.as_bytes().first() {
            Some(b'"') if !source.contains('\\') => source[1..source.len() - 1].into(),
            Some(b'"') => Bytes
                .deserialize(&mut serde_json::Deserializer::from_str(source))
                .map(|bytes| without_nul(String::from_utf8_lossy(&bytes)).into_owned().into())
                .unwrap_or_default(),
            Some(b'{' | b'[' | b'n') | None => Cow::default(),
            Some(_) => source.into(),
        };
        Self { source, text }
    }

    /// The value as it was written; empty when it is absent.
    pub fn source(&self) -> &'a str {
        self.source
    }

    /// The named members, in one pass. Of duplicate keys the last counts, as in `jsonb`.
    pub fn pick<const N: usize>(&self, names: [&str; N]) -> [Self; N] {
        let mut found = [""; N];
        self.scan(|key, value| {
            for (name, slot) in names.iter().zip(&mut found) {
                if name.as_bytes() == key {
                    *slot = value;
                }
            }
        });
        found.map(Self::new)
    }

    pub fn get(&self, name: &str) -> Self {
        let [value] = self.pick([name]);
        value
    }

    pub fn get_ignoring_case(&self, name: &str) -> Self {
        let mut found = "";
        self.scan(|key, value| {
            if key.eq_ignore_ascii_case(name.as_bytes()) {
                found = value;
            }
        });
        Self::new(found)
    }

    /// Visits an object's keys, each with the source of its value.
    pub fn scan(&self, visit: impl FnMut(&[u8], &'a str)) {
        if self.source.starts_with('{') {
            // The syntax was checked when the document was read.
            let _ = serde_json::Deserializer::from_str(self.source).deserialize_map(Members(visit));
        }
    }

    /// Visits an array's elements. Any other value counts as an array of one.
    pub fn each(&self, mut visit: impl FnMut(Self)) {
        if self.source.starts_with('[') {
            let _ = serde_json::Deserializer::from_str(self.source).deserialize_seq(Items(visit));
        } else if !self.source.is_empty() {
            visit(self.clone());
        }
    }

    /// The first element of an array. Any other value is its own first.
    pub fn first(&self) -> Self {
        let mut first = None;
        self.each(|item| {
            first.get_or_insert(item);
        });
        first.unwrap_or_default()
    }

    /// How many of the elements pass the test.
    pub fn count(&self, test: impl Fn(&Self) -> bool) -> usize {
        let mut count = 0;
        self.each(|item| count += usize::from(test(&item)));
        count
    }

    /// The value under `name` in a list of `{"name": …, "value": …}` pairs.
    pub fn named_value(&self, name: &str) -> Self {
        let mut found = Self::default();
        self.each(|pair| {
            let [key, value] = pair.pick(["name", "value"]);
            if key.eq_ignore_ascii_case(name) {
                found = value;
            }
        });
        found
    }
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

/// Postgres text cannot hold a NUL. Dropping it could turn one reference into another.
pub fn without_nul(text: Cow<str>) -> Cow<str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text }
}

/// A string read as bytes, which is how `serde_json` lets a lone surrogate through.
struct Bytes;

impl<'a> DeserializeSeed<'a> for Bytes {
    type Value = Cow<'a, [u8]>;

    fn deserialize<D: Deserializer<'a>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_bytes(self)
    }
}

impl<'a> Visitor<'a> for Bytes {
    type Value = Cow<'a, [u8]>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'a [u8]) -> Result<Self::Value, E> {
        Ok(bytes.into())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(bytes.to_vec().into())
    }
}

struct Members<F>(F);

impl<'a, F: FnMut(&[u8], &'a str)> Visitor<'a> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key_seed(Bytes)? {
            (self.0)(&key, map.next_value::<&RawValue>()?.get());
        }
        Ok(())
    }
}

struct Items<F>(F);

impl<'a, F: FnMut(Json<'a>)> Visitor<'a> for Items<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            (self.0)(Json::new(item.get()));
        }
        Ok(())
    }
}
