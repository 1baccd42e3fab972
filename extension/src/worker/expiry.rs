//! Releasing holds whose time is up.

use postage_core::ids::{MessageId, WalletId};
use postage_core::moment::Moment;
use postage_core::rules::{ChargeState, Fact};
use postage_core::wallet::Cause;

use crate::ledger;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::column;
use crate::settle::{self, Settlement};

const MESSAGES_PER_ROUND: i32 = 20_000;
const RUNS_PER_ROUND: i64 = 5_000;

/// Returns how many holds it released, and whether more are due.
pub fn expire() -> (i32, bool) {
    let due = |by: Moment| -> Vec<(WalletId, Moment, Moment, i32)> {
        statement!(deadlines, due).rows((by, RUNS_PER_ROUND))
    };
    let now = session::clock();
    if due(now).is_empty() {
        return (0, false);
    }
    // A request that came in time may still settle a hold, however long the backlog is.
    let (oldest,): (Option<Moment>,) = statement!(backlog, oldest).one(());
    let cutoff = oldest.map_or(now, |oldest| oldest.min(now));
    let (all, mut size) = (due(cutoff), 0);
    let within_budget = all.iter().take_while(|run| {
        let fits = size < MESSAGES_PER_ROUND;
        size += run.3;
        fits
    });
    let runs = &all[..within_budget.count()];
    if runs.is_empty() {
        return (0, false);
    }
    let keys = || (column(runs, |run| run.0), column(runs, |run| run.1), column(runs, |run| run.2));

    let (wallets, firsts, lasts) = keys();
    let overdue: Vec<(WalletId, Moment)> =
        statement!(deadlines, overdue).rows((wallets, firsts, lasts, cutoff));
    let ids = column(&overdue, |&(wallet, reserved_at)| MessageId { wallet, reserved_at });
    let mut messages = settle::try_lock_ids(&ids);
    messages.retain(|message| message.state().charge == ChargeState::Held);
    let expired = messages.len();
    let mut settlement = Settlement::begin(ledger::take_settlement_lane(), messages);
    (0..expired).for_each(|at| settlement.apply(at, Fact::Expired, Cause::Expiry));
    settlement.save();

    statement!(deadlines, remove).run(keys());
    let renewed = statement!(deadlines, renew).run(keys());
    let is_cut_short = runs.len() < all.len() || all.len() as i64 == RUNS_PER_ROUND;
    (expired as i32, is_cut_short && (expired > 0 || renewed < runs.len() as u64))
}
