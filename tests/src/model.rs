//! The billing rules, written a second time from the manual and in another way: the product folds
//! events one by one, and the model looks only at the set of things seen.

use std::collections::BTreeSet;
use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Neg, Sub};

use crate::Kind;

/// Exact millionths.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Money(pub i64);

impl Money {
    pub const ZERO: Self = Self(0);

    pub const fn dollars(dollars: i64) -> Self {
        Self(dollars * 1_000_000)
    }

    /// Reads a `numeric` as Postgres prints it. Anything finer than a millionth is a failure.
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let fraction = fraction.trim_end_matches('0');
        assert!(!whole.is_empty() && fraction.len() <= 6, "{text:?} is not a number of millionths");
        Self(format!("{whole}{fraction:0<6}").parse().expect("an amount"))
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        write!(f, "{sign}{}.{:06}", self.0.abs() / 1_000_000, self.0.abs() % 1_000_000)
    }
}

impl Add for Money {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Neg for Money {
    type Output = Self;
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

impl Sub for Money {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Sum for Money {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChargeOn {
    Delivered,
    Accepted,
}

/// All that is known about one message.
#[derive(Clone, Debug)]
pub struct Message {
    pub amount: Money,
    pub charge_on: ChargeOn,
    pub seen: BTreeSet<Kind>,
    pub sent: bool,
    pub cancelled: bool,
    pub expired: bool,
    /// An operator gave the money back.
    pub refunded: bool,
}

impl Message {
    pub fn new(amount: Money, charge_on: ChargeOn) -> Self {
        Self {
            amount,
            charge_on,
            seen: BTreeSet::new(),
            sent: false,
            cancelled: false,
            expired: false,
            refunded: false,
        }
    }

    fn saw(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|kind| self.seen.contains(kind))
    }

    pub fn status(&self) -> &'static str {
        let highest_first = [
            ("bounced", self.saw(&[Kind::Bounced])),
            ("delivered", self.saw(&[Kind::Delivered])),
            ("failed", self.saw(&[Kind::Failed])),
            ("rejected", self.saw(&[Kind::Rejected])),
            ("expired", self.expired),
            ("cancelled", self.cancelled),
            ("deferred", self.saw(&[Kind::Deferred])),
            ("accepted", self.saw(&[Kind::Accepted])),
            ("sent", self.sent),
        ];
        highest_first.iter().find(|(_, reached)| *reached).map_or("reserved", |(status, _)| status)
    }

    fn owed(&self) -> bool {
        use Kind::*;
        match self.charge_on {
            ChargeOn::Delivered => self.saw(&[Delivered]) && !self.saw(&[Bounced]),
            ChargeOn::Accepted => {
                self.saw(&[Accepted, Deferred, Failed, Delivered])
                    && !self.saw(&[Bounced, Rejected])
            }
        }
    }

    /// What the message has taken from its wallet's balance.
    pub fn charged(&self) -> Money {
        if self.owed() && !self.refunded { self.amount } else { Money::ZERO }
    }

    /// What it still holds.
    pub fn held(&self) -> Money {
        let open = ["reserved", "sent", "accepted", "deferred"].contains(&self.status());
        if open && !self.owed() { self.amount } else { Money::ZERO }
    }
}

/// A wallet's balance and held amount, given what was paid in and its messages.
pub fn totals<'a>(
    paid_in: Money,
    messages: impl IntoIterator<Item = &'a Message>,
) -> (Money, Money) {
    messages
        .into_iter()
        .fold((paid_in, Money::ZERO), |(balance, held), m| (balance - m.charged(), held + m.held()))
}
