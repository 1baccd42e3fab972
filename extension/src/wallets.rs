//! A wallet as a spender sees it: locked, with its terms and both its lanes.

use postage_core::ids::WalletId;
use postage_core::moment::Span;
use postage_core::money::{Amount, Money};
use postage_core::rules::{ChargeOn, Policy};
use postage_core::wallet::{Lane, Posting, Totals, WalletState};

use crate::error::{Code, Error, Result, quoted};
use crate::ledger::Ledger;
use crate::pg::statement::statement;

pub struct Wallet {
    pub id: WalletId,
    pub name: String,
    pub currency: String,
    pub floor: Money,
    pub low_balance: Option<Money>,
    pub state: WalletState,
    /// The settlement lane's part of the totals.
    settled: Totals,
}

impl Wallet {
    pub fn find(name: &str) -> Result<Self> {
        let id = WalletId::of(name);
        let (found, currency, floor, low_balance, state, balance, held) = statement!(wallets, find)
            .first((id,))
            .filter(|row: &(String, _, _, _, _, _, _)| row.0 == name)
            .ok_or_else(|| {
                Error::not_found("wallet", name, "Create it with postage.create_wallet.")
            })?;
        let settled = Totals { balance, held };
        Ok(Self { id, name: found, currency, floor, low_balance, state, settled })
    }

    /// Takes the applications' lane first, so that what is read next cannot change before commit.
    pub fn lock(name: &str) -> Result<(Self, Ledger)> {
        let id = WalletId::of(name);
        let mut ledger = Ledger::lock(Lane::Applications, [id]);
        let wallet = Self::find(name)?;
        if ledger.totals(id).is_none() {
            // It was created between the two statements.
            ledger = Ledger::lock(Lane::Applications, [id]);
            return Ok((Self::find(name)?, ledger));
        }
        Ok((wallet, ledger))
    }

    pub fn totals(&self, ledger: &Ledger) -> Totals {
        ledger.totals(self.id).expect("the wallet is locked") + self.settled
    }

    pub fn require_open(&self) -> Result<()> {
        let hint = match self.state {
            WalletState::Open => return Ok(()),
            WalletState::Frozen => "postage.changes says why. postage.unfreeze_wallet ends it.",
            WalletState::Closed => "Use another wallet.",
        };
        let message = format!("wallet {} is {}", quoted(&self.name), self.state);
        Err(Error::new(Code::WalletNotOpen, message).hint(hint))
    }

    pub fn require_not_closed(&self) -> Result<()> {
        if self.state == WalletState::Closed { self.require_open() } else { Ok(()) }
    }

    /// Refuses a transfer that would leave less than the floor available.
    pub fn require_funds(&self, ledger: &Ledger, posting: Posting, amount: Amount) -> Result<()> {
        let totals = self.totals(ledger);
        if !posting.respects_floor() || totals.affords(amount, self.floor) {
            return Ok(());
        }
        let (amount, available, floor) = (Money::from(amount), totals.available(), self.floor);
        let message = format!(
            "insufficient funds: wallet {} has {available} {} available, must keep {floor}, and cannot spend {amount}",
            quoted(&self.name),
            self.currency,
        );
        let hint = format!("Top it up by at least {}.", floor + amount - available);
        Err(Error::new(Code::InsufficientFunds, message).hint(hint))
    }
}

/// The wallet's own policy for a channel, else the general one, else the default.
pub fn policy(wallet: WalletId, channel: &str) -> Policy {
    let set: Vec<(WalletId, ChargeOn, Span)> = statement!(policies, find).rows((wallet, channel));
    let best = set.into_iter().max_by_key(|(of, ..)| *of == wallet);
    best.map_or_else(Policy::default, |(_, charge_on, hold_for)| Policy { charge_on, hold_for })
}
