//! Wallet arithmetic: which accounts each step moves money between, and what may be spent.

use crate::money::{Amount, Money};
use crate::vocabulary::vocabulary;

vocabulary! {
    /// What a transfer does.
    Step {
        Hold = 0 "hold",
        Release = 1 "release",
        Capture = 2 "capture",
        Refund = 3 "refund",
        TopUp = 4 "top_up",
        Adjust = 5 "adjust",
        Chargeback = 6 "chargeback",
        Payout = 7 "payout",
        Opening = 8 "opening",
    }
}

vocabulary! {
    /// The accounts of one wallet. Its balance is `Available` plus `Held`.
    Account {
        Available = 0 "wallet_available",
        Held = 1 "wallet_held",
        Revenue = 2 "revenue",
        Cash = 3 "cash",
        Adjustments = 4 "adjustments",
        OpeningBalances = 5 "opening_balances",
    }
}

vocabulary! {
    /// Why a transfer was made.
    Cause {
        /// A SQL call that names its step: `reserve`, `top_up`, `refund` and the like.
        Call = 0 "call",
        Event = 1 "event",
        Cancel = 2 "cancel",
        Expiry = 3 "expiry",
    }
}

vocabulary! {
    WalletState {
        Open = 0 "open",
        Frozen = 1 "frozen",
        Closed = 2 "closed",
    }
}

/// One of the rows that a wallet's totals are kept in, by who writes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Applications,
    /// Numbered from 1. A worker has its number to itself for as long as its transaction lasts.
    Settlement(i16),
}

impl Lane {
    pub fn number(self) -> i16 {
        match self {
            Self::Applications => 0,
            Self::Settlement(number) => number,
        }
    }

    pub fn from_number(number: i16) -> Self {
        if number == 0 { Self::Applications } else { Self::Settlement(number) }
    }
}

/// A step with the two accounts that it moves money between.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Posting {
    pub step: Step,
    pub debit: Account,
    pub credit: Account,
}

impl Posting {
    /// A capture whose hold was already released.
    pub const LATE_CAPTURE: Self =
        Self { step: Step::Capture, debit: Account::Available, credit: Account::Revenue };

    pub fn of(step: Step) -> Self {
        use Account::*;
        let (debit, credit) = match step {
            Step::Hold => (Available, Held),
            Step::Release => (Held, Available),
            Step::Capture => (Held, Revenue),
            Step::Refund => (Revenue, Available),
            Step::TopUp => (Cash, Available),
            Step::Adjust => (Adjustments, Available),
            Step::Chargeback | Step::Payout => (Available, Cash),
            Step::Opening => (OpeningBalances, Available),
        };
        Self { step, debit, credit }
    }

    /// The same step for a negative sum.
    pub fn reversed(self) -> Self {
        Self { debit: self.credit, credit: self.debit, ..self }
    }

    /// Whether the floor stops it. Money that is already gone is booked regardless.
    pub fn respects_floor(self) -> bool {
        self.debit == Account::Available
            && matches!(self.step, Step::Hold | Step::Payout | Step::Adjust)
    }

    /// -1, 0 or 1: how the amount changes the wallet's balance.
    pub fn balance_sign(self) -> i32 {
        self.sign(Account::Available) + self.held_sign()
    }

    /// -1, 0 or 1: how the amount changes what the wallet has on hold.
    pub fn held_sign(self) -> i32 {
        self.sign(Account::Held)
    }

    fn sign(self, account: Account) -> i32 {
        i32::from(self.credit == account) - i32::from(self.debit == account)
    }
}

/// The sums of a run of transfers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub balance: Money,
    pub held: Money,
}

impl Totals {
    pub fn available(self) -> Money {
        self.balance - self.held
    }

    pub fn post(&mut self, posting: Posting, amount: Amount) {
        let signed = |sign: i32| match sign {
            0 => Money::ZERO,
            1 => amount.into(),
            _ => -Money::from(amount),
        };
        self.balance += signed(posting.balance_sign());
        self.held += signed(posting.held_sign());
    }

    /// Whether spending `amount` leaves at least `floor` available.
    pub fn affords(self, amount: Amount, floor: Money) -> bool {
        self.available() - amount.into() >= floor
    }
}

impl std::ops::Add for Totals {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { balance: self.balance + other.balance, held: self.held + other.held }
    }
}
