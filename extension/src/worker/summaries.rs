//! Reading what lanes have gained into daily sums, deadlines and checkpoints.

use postage_core::ids::WalletId;
use postage_core::moment::{Moment, Span};

use crate::installation;
use crate::pg::session;
use crate::pg::statement::statement;

const WALLETS_PER_ROUND: usize = 2_000;
/// Busy wallets always have something new, so only a lag beyond this calls for another round.
const LAG: Span = Span::seconds(60);

/// Returns whether wallets that lag are left.
pub fn advance() -> bool {
    let behind: Vec<(WalletId, Moment)> =
        statement!(summaries, behind).rows((WALLETS_PER_ROUND as i64,));
    let Some((_, newest)) = behind.last() else { return false };
    let wallets: Vec<WalletId> = behind.iter().map(|row| row.0).collect();
    let (time_zone,): (String,) = statement!(installation, time_zone).one(());
    statement!(summaries, advance).run((&wallets,));
    statement!(summaries, add_days).run((&wallets, time_zone));
    statement!(summaries, add_deadlines).run((&wallets,));
    statement!(summaries, add_checkpoints).run((&wallets, installation::stamp()));
    behind.len() == WALLETS_PER_ROUND && session::clock() - *newest > LAG
}
