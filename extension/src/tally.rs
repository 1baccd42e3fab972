//! Counts for the metrics, gathered during a call and written once at its end.

use std::collections::BTreeMap;

use postage_core::ids::SourceId;
use postage_core::moment::{Moment, Span};

use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::table::Table;

/// On average, by chance, so that it also holds for connections that make one call each.
const SAVES_PER_MERGE: u16 = 1024;
const SAMPLE_INTERVAL: Span = Span::seconds(60);

/// What is counted, per source and label. The statements that park and unpark events count those.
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
    /// Distinct events of an unknown type. Not by type, since a provider's words have no bound.
    UnknownTypes,
    /// Bytes added to the quarantine, or taken out.
    Quarantined,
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
            Self::Quarantined => "quarantined",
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
            let now = session::clock();
            Table(c"tallies").insert(&rows, |((source, figure, label), count)| {
                (now, count, source, figure.name(), label)
            });
            // Keeps the table short, and so the alerts quick, just when `maintain` is not running.
            let is_due = u16::from_ne_bytes(session::random()) % SAVES_PER_MERGE == 0;
            if is_due && session::is_read_committed() {
                statement!(tallies, merge).run(());
            }
        }
    }
}

/// Folds new counts into hours, and notes the backlog's length. For `maintain` alone.
pub fn fold() {
    let now = session::clock();
    statement!(tallies, fold).run(());
    statement!(tallies, fold_old_hours).run((now,));
    let last: Option<(Moment, i64, i64)> = statement!(signals, last_sample).first(());
    if last.is_none_or(|(at, ..)| now - at >= SAMPLE_INTERVAL) {
        let (requests,): (i64,) = statement!(signals, backlog_size).one(());
        let (_, previous, before) = last.unwrap_or((now, 0, 0));
        if (requests, previous, before) != (0, 0, 0) {
            statement!(signals, sample).run((now, requests, previous));
        }
    }
}
