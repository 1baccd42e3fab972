//! Closing the books.

use postage_core::moment::Moment;
use serde_json::json;

use crate::changes::Why;
use crate::error::{Error, Result};
use crate::export::export;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::{installation, ledger};

export! {
    close_period(until, changed_by);
}

fn close_period(until: Moment, changed_by: Option<String>) -> Result<Moment> {
    let why = Why::new(None, changed_by)?;
    installation::require_read_committed("close_period")?;
    if until > session::clock() {
        return Err(Error::invalid("until is in the future")
            .hint("A period can be closed once it has ended."));
    }
    installation::activate()?;
    statement!(installation, lock_for_closing).run(());
    let (closed,): (Option<Moment>,) = statement!(installation, closed_until).one(());
    if let Some(closed) = closed.filter(|closed| *closed >= until) {
        return Ok(closed);
    }
    ledger::close_before(until);
    statement!(installation, close).run((until,));
    why.record("close_period", None, None, json!({ "until": until.text() }));
    Ok(until)
}
