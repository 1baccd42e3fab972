//! The provider accounts that report here.

use postage_core::ids::SourceId;
use postage_core::provider::Provider;

use crate::error::{Error, Result};
use crate::pg::statement::statement;

pub struct Source {
    pub id: SourceId,
    pub name: String,
    pub provider: Provider,
    pub reference_field: String,
}

fn source((id, name, provider, reference_field): (SourceId, String, Provider, String)) -> Source {
    Source { id, name, provider, reference_field }
}

pub fn named<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<Source> {
    let names: Vec<&str> = names.into_iter().collect();
    statement!(sources, named).rows((names,)).into_iter().map(source).collect()
}

pub fn with_ids(ids: Vec<SourceId>) -> Vec<Source> {
    statement!(sources, with_ids).rows((ids,)).into_iter().map(source).collect()
}

pub fn find(name: &str) -> Result<Source> {
    named([name]).pop().ok_or_else(|| unknown(name))
}

pub fn unknown(name: &str) -> Error {
    Error::not_found("source", name, "Create it with postage.create_source(name, provider).")
}
