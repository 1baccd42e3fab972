//! Counts for the metrics, gathered during a call and written once at its end.

use std::collections::BTreeMap;

use postage_core::ids::SourceId;

use crate::pg::statement::statement;
use crate::pg::value::column;

/// What is counted, per source and label.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Figure {
    /// Authentic requests, by outcome.
    Requests,
    /// Authentic requests, by the id of the key that verified them.
    Verified,
    /// Requests that the relay refused, by reason.
    Refused,
    /// Distinct events put on a timeline, by kind.
    Events,
    /// Events that had been recorded before, by kind.
    Duplicates,
    /// Distinct events that found no message, by reason.
    Unmatched,
    /// Distinct events of an unknown type, by that type.
    UnknownTypes,
}

impl Figure {
    fn name(self) -> &'static str {
        match self {
            Self::Requests => "requests",
            Self::Verified => "verified",
            Self::Refused => "refused",
            Self::Events => "events",
            Self::Duplicates => "duplicates",
            Self::Unmatched => "unmatched",
            Self::UnknownTypes => "unknown_types",
        }
    }
}

#[derive(Default)]
pub struct Tally<'a>(BTreeMap<(SourceId, Figure, &'a str), i64>);

impl<'a> Tally<'a> {
    pub fn add(&mut self, source: SourceId, figure: Figure, label: &'a str, count: i64) {
        *self.0.entry((source, figure, label)).or_default() += count;
    }

    pub fn save(self) {
        let rows: Vec<_> = self.0.into_iter().collect();
        if !rows.is_empty() {
            statement!(tallies, add).run((
                column(&rows, |(key, _)| key.0),
                column(&rows, |(key, _)| key.1.name()),
                column(&rows, |(key, _)| key.2),
                column(&rows, |(_, count)| *count),
            ));
        }
    }
}
