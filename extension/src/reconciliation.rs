//! Runs that compare the ledger with somebody else's account of it. They report, and move no money.

mod booked;
pub mod findings;
pub mod log;
pub mod lost_webhooks;
pub mod payments;
pub mod upload;

use postage_core::ids::{SourceId, hash64};
use postage_core::moment::Moment;

use crate::changes::Why;
use crate::error::Result;
use crate::installation;
use crate::pg::statement::statement;

/// How many messages or findings are in memory at once.
pub const PAGE: usize = 5_000;

/// `postage.reconciliation`
pub type RunRow = (i64, i64, i64, Option<Moment>, Option<Moment>, i64, &'static str);

/// From when, and up to when.
pub type Period = (Option<Moment>, Option<Moment>);

/// What the ledger was compared with.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub name: &'a str,
    pub sha256: Option<&'a str>,
    pub upload: Option<&'a str>,
}

/// Waits until no other call opens or closes findings, so that none is opened twice.
pub fn take_turn(function: &str) -> Result<()> {
    installation::writable()?;
    installation::require_read_committed(function)?;
    statement!(reconciliations, take_turn).run(());
    Ok(())
}

pub struct Run {
    id: i64,
    source: SourceId,
    is_new: bool,
    /// Whether this call has opened or cleared a finding.
    has_changed: bool,
}

impl Run {
    /// The run that had this input before, or else a new one.
    fn of(
        source: SourceId,
        origin: Origin,
        content: i64,
        (since, until): Period,
        (lines, matched): (i64, i64),
    ) -> Self {
        let [from, to] = [since, until].map(|at| at.map_or(0, |at| at.0).to_be_bytes());
        let file = origin.sha256.unwrap_or_default().as_bytes();
        let digest = hash64(&[&content.to_be_bytes(), file, &from, &to]);
        let earlier: Option<(i64,)> = statement!(reconciliations, find).first((source, digest));
        let (id,) = earlier.unwrap_or_else(|| {
            statement!(reconciliations, add).one((
                installation::stamp(),
                source,
                digest,
                origin.name,
                origin.sha256,
                origin.upload,
                since,
                until,
                lines,
                matched,
                Why::default().actor(),
            ))
        });
        Self { id, source, is_new: earlier.is_none(), has_changed: false }
    }

    fn result(&self) -> RunRow {
        let (id, lines, matched, since, until, open) =
            statement!(reconciliations, result).one((self.id,));
        let outcome = match (self.is_new, self.has_changed) {
            (true, _) => "reconciled",
            (_, true) => "updated",
            _ => "repeated",
        };
        (id, lines, matched, since, until, open, outcome)
    }
}
