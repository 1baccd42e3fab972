//! Creating receipts' messages and freeing their holds, so that no wallet holds up another.

use foldhash::HashSet;
use postage_core::address::Address;
use postage_core::ids::WalletId;
use postage_core::moment::Span;
use postage_core::money::Amount;
use postage_core::pricing::Funding;
use postage_core::receipt::Stage;
use postage_core::wallet::Lane;

use super::outbox::Entry;
use crate::cluster;
use crate::error::Result;
use crate::holds::{self, Holds, Order};
use crate::ledger::Ledger;
use crate::pg::session;
use crate::prices::Prices;
use crate::settle::sending;
use crate::wallets::Wallet;

/// Receipts take this channel's price and policy.
const CHANNEL: &str = "email";
const RELEASE_AGAIN_AFTER: Span = Span::seconds(1);

/// Waits long enough for a turn at a busy wallet, and hardly at all once one has proved to be held.
struct Patience(Span);

impl Patience {
    fn new() -> Self {
        Self(Span::millis(200))
    }

    fn attempt<T>(&mut self, work: impl FnOnce() -> T) -> std::result::Result<T, String> {
        cluster::attempt_within(self.0, work).inspect_err(|_| self.0 = Span::millis(5))
    }
}

/// A message to create.
pub struct Wanted<'a> {
    pub reference: &'a str,
    pub recipient: &'a str,
    pub wallet: Option<&'a str>,
}

/// Creates the messages, and returns for each what kept it from being created.
pub fn hold(wanted: &[Wanted]) -> Vec<Option<String>> {
    let mut places: Vec<usize> = (0..wanted.len()).collect();
    places.sort_by_key(|at| wanted[*at].wallet.map_or(WalletId::NONE, WalletId::of));
    let (mut problems, mut patience) = (vec![None; wanted.len()], Patience::new());
    for same in places.chunk_by(|a, b| wanted[*a].wallet == wanted[*b].wallet) {
        let wallet = wanted[same[0]].wallet;
        let order = |at: &usize| Order {
            key: None,
            recipient: wanted[*at].recipient,
            address: Address::parse(wanted[*at].recipient),
            amount: None,
            units: 1,
            reference: Some(wanted[*at].reference),
            funding: if wallet.is_some() { Funding::Price } else { Funding::Unbilled },
            sent: None,
        };
        let orders: Vec<Order> = same.iter().map(order).collect();
        let held = patience.attempt(|| match wallet {
            Some(wallet) => billed(wallet, &orders),
            None => Ok(unbilled(&orders)),
        });
        let refusals = match held {
            Ok(Ok(refusals)) => refusals,
            Ok(Err(error)) => vec![Some(error.message); same.len()],
            Err(fault) => {
                vec![Some(format!("its wallet is not available now: {fault}")); same.len()]
            }
        };
        same.iter().zip(refusals).for_each(|(at, refusal)| problems[*at] = refusal);
    }
    problems
}

fn billed(wallet: &str, orders: &[Order]) -> Result<Vec<Option<String>>> {
    let (wallet, mut ledger) = Wallet::lock(wallet)?;
    let addresses: Vec<&Address> = orders.iter().map(|order| &order.address).collect();
    let prices = Prices::load(&wallet, CHANNEL, session::clock(), &addresses);
    let (mut holds, taken) = (Holds::new(wallet.id, CHANNEL), HashSet::default());
    let refusals = orders.iter().map(|order| {
        let amount = holds::admit(order, &wallet, &ledger, &prices, &taken);
        amount.map(|amount| holds.add(&mut ledger, order, amount)).err().map(|error| error.message)
    });
    let refusals = refusals.collect();
    holds.save();
    ledger.save();
    Ok(refusals)
}

fn unbilled(orders: &[Order]) -> Vec<Option<String>> {
    let mut holds = Holds::new(WalletId::NONE, CHANNEL);
    let mut ledger = Ledger::lock(Lane::Applications, [WalletId::NONE]);
    for order in orders {
        holds.add(&mut ledger, order, Amount::ZERO);
    }
    holds.save();
    ledger.save();
    vec![None; orders.len()]
}

/// Cancels these messages. Those of a wallet that is not free stay for a later claim.
pub fn release(mut entries: Vec<&mut Entry>) {
    entries.sort_by_key(|entry| entry.wallet);
    let mut patience = Patience::new();
    for same in entries.chunk_by_mut(|a, b| a.wallet == b.wallet) {
        let references: Vec<_> = same.iter().map(|entry| Some(entry.reference.as_str())).collect();
        // One that the provider has reported on cannot be cancelled, and its events settle it.
        let stage = match patience.attempt(|| sending::cancel(&references)) {
            Ok(_) => Stage::Cancelled,
            Err(_) => Stage::Releasing,
        };
        let again = session::clock() + RELEASE_AGAIN_AFTER;
        same.iter_mut().for_each(|entry| entry.move_to(stage, again, None));
    }
}
