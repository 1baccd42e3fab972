//! A wallet as a spender sees it: locked, with its terms and its totals.

use postage_core::ids::WalletId;
use postage_core::moment::{Moment, Span};
use postage_core::money::{Amount, Money};
use postage_core::rules::{ChargeOn, Policy};
use postage_core::wallet::{Posting, Totals, WalletState};

use crate::cache::Cache;
use crate::error::{Code, Error, Result, quoted};
use crate::ledger::Ledger;
use crate::pg::statement::statement;

#[derive(Clone)]
pub struct Wallet {
    pub id: WalletId,
    pub name: String,
    pub currency: String,
    pub floor: Money,
    pub low_balance: Option<Money>,
    pub state: WalletState,
    /// The settlement lanes' part of the totals.
    settled: Totals,
}

impl Wallet {
    /// Takes the applications' lane first, so that what is read next cannot change before commit.
    pub fn lock(name: &str) -> Result<(Self, Ledger)> {
        let id = WalletId::of(name);
        let (ledger, settled) = Ledger::lock_wallet(id);
        Ok((Self { settled, ..Self::terms_for(id, name, &ledger)? }, ledger))
    }

    fn terms_for(id: WalletId, name: &str, ledger: &Ledger) -> Result<Self> {
        thread_local! {
            static TERMS: Cache<(WalletId, Moment), Wallet> = Cache::default();
        }
        let terms_at = ledger.terms_at(id).ok_or_else(|| unknown(name))?;
        let wallet = TERMS.with(|terms| terms.get((id, terms_at), || Self::find(name)))?;
        if wallet.name == name { Ok(wallet) } else { Err(unknown(name)) }
    }

    /// Its terms alone. Totals take [`Self::lock`].
    pub fn find(name: &str) -> Result<Self> {
        let id = WalletId::of(name);
        let (name, currency, floor, low_balance, state) = statement!(wallets, find)
            .first((id,))
            .filter(|row: &(String, _, _, _, _)| row.0 == name)
            .ok_or_else(|| unknown(name))?;
        Ok(Self { id, name, currency, floor, low_balance, state, settled: Totals::default() })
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

fn unknown(name: &str) -> Error {
    Error::not_found("wallet", name, "Create it with postage.create_wallet.")
}

/// The wallet's own policy for a channel, else the general one, else the default.
pub fn policy(wallet: WalletId, channel: &str) -> Policy {
    thread_local! {
        static POLICIES: Cache<(WalletId, String), Policy> = Cache::default();
    }
    let read = || {
        let set: Vec<(WalletId, ChargeOn, Span)> =
            statement!(policies, find).rows((wallet, channel));
        let best = set.into_iter().max_by_key(|(of, ..)| *of == wallet);
        let policy = best.map(|(_, charge_on, hold_for)| Policy { charge_on, hold_for });
        Ok::<_, !>(policy.unwrap_or_default())
    };
    let Ok(policy) = POLICIES.with(|policies| policies.get((wallet, channel.to_owned()), read));
    policy
}
