//! URL-encoded fields.

use std::borrow::Cow;

use super::Request;
use super::json::{without_bom, without_nul};

/// The encoded fields of a body or a query.
#[derive(Clone, Copy)]
pub struct Form<'a>(pub &'a [u8]);

impl<'a> Form<'a> {
    /// The body of a POST, or the query of a GET. Never both, since a signature may cover only one.
    pub fn of(request: &Request<'a>) -> Self {
        match request.body {
            [] => Self::query(request.query),
            body => Self(without_bom(body).trim_ascii()),
        }
    }

    pub fn query(query: &'a str) -> Self {
        Self(query.strip_prefix('?').unwrap_or(query).trim_ascii().as_bytes())
    }

    pub fn source(self) -> Cow<'a, str> {
        String::from_utf8_lossy(self.0)
    }

    /// The named fields, empty where absent. Of duplicates the last counts. No text holds a NUL.
    pub fn pick<const N: usize>(self, names: [&str; N]) -> [Cow<'a, str>; N] {
        let mut found = [const { Cow::Borrowed("") }; N];
        for (key, value) in form_urlencoded::parse(self.0) {
            if let Some(index) = names.iter().position(|name| *name == key) {
                found[index] = value;
            }
        }
        found.map(without_nul)
    }
}
