//! Closing the books.

use postage_core::ids::WalletId;
use postage_core::moment::Moment;
use postage_core::wallet::Lane;
use serde_json::json;

use crate::error::{Error, Result};
use crate::installation::{self, Why};
use crate::ledger::Ledger;
use crate::pg::function::export;
use crate::pg::session;
use crate::pg::statement::statement;

export! {
    close_period(until, changed_by);
}

/// A lane whose committed stamp has passed `until` can post nothing before it. Locking each other
/// lane waits for whoever is writing to it, and moving its stamp on makes that true of it too.
fn close_period(until: Moment, changed_by: Option<String>) -> Result<Moment> {
    let why = Why::new(None, changed_by)?;
    installation::require_read_committed("close_period")?;
    if until > session::clock() {
        return Err(Error::invalid("until is in the future")
            .hint("A period can be closed once it has ended."));
    }
    installation::activate()?;
    let (closed,): (Option<Moment>,) = statement!(installation, lock_for_closing).one(());
    if let Some(closed) = closed.filter(|closed| *closed >= until) {
        return Ok(closed);
    }
    // Settlement goes last, so that it is not held up while this waits for an application.
    for lane in [Lane::Applications, Lane::Settlement] {
        let behind: Vec<(WalletId,)> = statement!(lanes, behind).rows((lane, until));
        let mut ledger = Ledger::lock(lane, behind.into_iter().map(|(wallet,)| wallet));
        ledger.close_before(until);
        ledger.save();
    }
    statement!(installation, close).run((until,));
    why.record(
        "close_period",
        None,
        None,
        json!({ "until": until.timestamp().map(|at| at.to_string()) }),
    );
    Ok(until)
}
