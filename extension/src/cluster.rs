//! The little that differs once the tables are distributed over Citus.

use std::cell::Cell;

use postage_core::ids::WalletId;
use postage_core::moment::{Moment, Span};

use crate::pg::session;
pub use crate::pg::statement::is_distributed;
use crate::pg::statement::statement;

/// The runs of rows that one statement can lock or update: all on one server, a wallet's on Citus.
pub fn by_wallet<T>(rows: &[T], wallet: impl Fn(&T) -> WalletId) -> impl Iterator<Item = &[T]> {
    let distributed = is_distributed();
    rows.chunk_by(move |a, b| !distributed || wallet(a) == wallet(b))
}

/// Has Citus give this transaction a number.
///
/// Its deadlock detector takes all transactions without one for the same, so it would see a cycle
/// wherever a numbered one queues between two of them.
pub fn enlist() {
    thread_local! {
        static ENLISTED: Cell<Option<Moment>> = const { Cell::new(None) };
    }
    let this = Some(session::transaction_start());
    if is_distributed() && ENLISTED.replace(this) != this {
        statement!(citus, enlist).run(());
    }
}

/// Waits until what has committed on the coordinator so far shows on every node.
///
/// A two-phase commit reaches the nodes one after the other, so for a moment a queue's row can be
/// visible while the rows that it speaks of are not.
pub fn catch_up() {
    if is_distributed() {
        statement!(citus, catch_up).run(());
    }
}

/// [`session::attempt_within`], with the same limit on waits for locks on other nodes.
pub fn attempt_within<T>(patience: Span, work: impl FnOnce() -> T) -> Result<T, String> {
    let limit = |wait: Span| {
        if is_distributed() {
            statement!(citus, limit_waits).run((wait.0 / Span::millis(1).0,));
        }
    };
    let usual = session::lock_timeout();
    limit(patience);
    let result = session::attempt_within(patience, work);
    limit(usual);
    result
}
