//! Whether this installation may write.

use std::cell::Cell;

use postage_core::ids::WalletId;
use postage_core::moment::Moment;

use crate::error::{Code, Error, Result};
use crate::pg::session;
use crate::pg::statement::{has_written_on_shards, set_distributed, statement};
use crate::{cluster, ledger};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Nothing is set up, or a restore has not brought any rows yet.
    Empty,
    /// Restored, and waiting for `resume()`.
    Paused,
    Live,
}

pub fn phase() -> Phase {
    thread_local! {
        static LIVE_IN: Cell<u64> = const { Cell::new(0) };
    }
    // Holding the table keeps `distribute()` from changing the answer in the middle of a call.
    session::hold_watched();
    let generation = session::generation();
    if LIVE_IN.get() == generation {
        return Phase::Live;
    }
    let (table, since, distributed) = statement!(installation, live).one(());
    session::watch(table);
    set_distributed(distributed);
    if let Some::<Moment>(since) = since {
        // This transaction's own row may yet be rolled back.
        if since < session::transaction_start() {
            LIVE_IN.set(generation);
        }
        return Phase::Live;
    }
    let (has_rows,) = statement!(installation, has_rows).one(());
    if has_rows { Phase::Paused } else { Phase::Empty }
}

thread_local! {
    /// Whether the running call will tell its caller that something is done.
    static CONFIRMS: Cell<bool> = const { Cell::new(false) };
}

/// Runs a call from SQL, and sees to it that a writer's commit has something to wait for.
///
/// A commit that wrote nothing waits for neither the disk nor the standby. Without this, a repeat
/// could confirm a first call that a failover then loses.
pub fn confirming<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    let outer = CONFIRMS.replace(false);
    let result = call();
    let has_written = session::has_written() || has_written_on_shards();
    if CONFIRMS.replace(outer) && result.is_ok() && !has_written {
        stamp();
    }
    result
}

/// Starts every call that writes about something that must exist. False when nothing does.
pub fn writable() -> Result<bool> {
    pollable().inspect(|is_live| CONFIRMS.set(*is_live))
}

/// [`writable`] for calls that look for work, and write nothing when there is none.
pub fn pollable() -> Result<bool> {
    match phase() {
        Phase::Paused => refuse_on_citus_worker().and(Err(Error::new(Code::Paused, "pg_postage is paused, because this database was restored")
            .hint("Once the restore has finished, and if this copy is to take over, run SELECT postage.resume()."))),
        Phase::Empty => Ok(false),
        Phase::Live => {
            cluster::enlist();
            Ok(true)
        }
    }
}

/// A worker has the rows but not the queues, so it looks like a restored copy, and must stay so.
pub fn refuse_on_citus_worker() -> Result<()> {
    if statement!(citus, is_worker).one::<(bool,), _>(()).0 {
        return Err(Error::new(Code::WrongState, "this node is a Citus worker")
            .hint("Connect to the coordinator."));
    }
    Ok(())
}

/// Starts every call that may be an installation's first.
pub fn activate() -> Result<()> {
    if !writable()? {
        refuse_on_citus_worker()?;
        go_live();
    }
    Ok(())
}

pub fn go_live() {
    if statement!(installation, create).run(()) == 1 {
        ledger::open_lanes(WalletId::NONE, session::clock());
    }
    statement!(installation, go_live).run(());
}

/// Takes the lock that one `maintain()` holds at a time, waiting for it.
pub fn stop_maintenance() {
    statement!(installation, lock).run(());
}

/// For calls whose answer must take in all that has committed, not an older snapshot.
pub fn require_read_committed(function: &str) -> Result<()> {
    if session::is_read_committed() {
        return Ok(());
    }
    Err(Error::new(Code::WrongState, format!("{function} needs READ COMMITTED"))
        .hint("Call it after BEGIN ISOLATION LEVEL READ COMMITTED."))
}

/// A time that no other call has, for evidence that this call writes. It is sealed after commit.
///
/// A clock that was set back can give a time again. The seals are asked after the insert, which
/// waits for a `maintain()` that is sealing that time. To seal it a second time does no harm.
pub fn stamp() -> Moment {
    loop {
        let stamp = session::unique_clock();
        if statement!(installation, stamp).run((stamp,)) == 1
            && statement!(seals, covers).run((stamp,)) == 0
        {
            return stamp;
        }
    }
}
