//! The provider accounts that report here.

use std::collections::BTreeSet;

use postage_core::ids::SourceId;
use postage_core::provider::Provider;

use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::pg::statement::statement;

#[derive(Clone)]
pub struct Source {
    pub id: SourceId,
    pub name: String,
    pub provider: Provider,
    pub reference_field: String,
}

fn source((id, name, provider, reference_field): (SourceId, String, Provider, String)) -> Source {
    Source { id, name, provider, reference_field }
}

/// Those of these sources that exist, each once. A source never changes, so it is read only once.
pub fn named<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Source> {
    thread_local! {
        static SOURCES: Cache<String, Source> = Cache::default();
    }
    let names: BTreeSet<&str> = names.into_iter().collect();
    let read = |name| statement!(sources, named).first((name,)).map(source).ok_or(());
    let find = |name: &'a str| SOURCES.with(|known| known.get(name.to_owned(), || read(name)).ok());
    names.into_iter().filter_map(find).collect()
}

pub fn with_ids(ids: Vec<SourceId>) -> Vec<Source> {
    statement!(sources, with_ids).rows((ids,)).into_iter().map(source).collect()
}

pub fn find(name: &str) -> Result<Source> {
    named([name]).pop().ok_or_else(|| unknown(name))
}

fn unknown(name: &str) -> Error {
    Error::not_found("source", name, "Create it with postage.create_source(name, provider).")
}
