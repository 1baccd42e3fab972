//! Reading what lanes have gained into daily sums, deadlines and checkpoints.

use std::cell::{Cell, RefCell};

use postage_core::ids::WalletId;
use postage_core::moment::{Moment, Span};

use crate::installation;
use crate::pg::session;
use crate::pg::statement::statement;

const WALLETS_PER_ROUND: usize = 2_000;
/// Busy wallets always have something new, so only a lag beyond this calls for another round.
const LAG: Span = Span::seconds(60);

/// A look for the wallets that are behind reads every lane, so one look serves many rounds.
const WALLETS_PER_LOOK: i64 = 200_000;
/// Up to this many lanes, a look is made whenever the last one is used up.
const FEW_LANES: i64 = 20_000;
/// With more, the next look waits about a hundred times as long as one takes.
const REST_PER_LANE: Span = Span(50);

thread_local! {
    /// What is left of the last look, with the wallet that is furthest behind at the end.
    static BEHIND: RefCell<Vec<(WalletId, Moment)>> = const { RefCell::new(Vec::new()) };
    static NEXT_LOOK: Cell<Moment> = const { Cell::new(Moment(0)) };
}

/// Returns whether wallets that lag are left.
pub fn advance() -> bool {
    let mut behind = BEHIND.take();
    if behind.is_empty() {
        behind = look();
    }
    let round = behind.drain(behind.len().saturating_sub(WALLETS_PER_ROUND)..);
    let wallets: Vec<WalletId> = round.map(|(wallet, _)| wallet).collect();
    if wallets.is_empty() {
        return false;
    }
    let (time_zone,): (String,) = statement!(installation, time_zone).one(());
    statement!(summaries, advance).run((&wallets,));
    statement!(summaries, add_days).run((&wallets, time_zone));
    statement!(summaries, add_deadlines).run((&wallets,));
    statement!(summaries, add_checkpoints).run((&wallets, installation::stamp()));
    let lags = behind.last().is_some_and(|(_, stamp)| *stamp + LAG < session::clock());
    BEHIND.set(behind);
    lags
}

fn look() -> Vec<(WalletId, Moment)> {
    let now = session::clock();
    if now < NEXT_LOOK.get() {
        return Vec::new();
    }
    let (lanes,): (i64,) = statement!(summaries, count).one(());
    if lanes > FEW_LANES {
        NEXT_LOOK.set(now + Span(REST_PER_LANE.0 * lanes));
    }
    let mut behind = statement!(summaries, behind).rows((WALLETS_PER_LOOK,));
    behind.reverse();
    behind
}
