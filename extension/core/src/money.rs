//! Exact money: millionths of a currency's major unit, never rounded.

use std::fmt;
use std::ops::{Add, AddAssign, Neg, Sub};

const DECIMALS: usize = 6;
const ONE: i128 = 1_000_000;

/// Why a number is not money.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MoneyError {
    NotANumber,
    TooPrecise,
    Negative,
    TooLarge,
}

impl fmt::Display for MoneyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotANumber => "is not a finite number",
            Self::TooPrecise => "has more than 6 decimals",
            Self::Negative => "is negative",
            Self::TooLarge => "is larger than 999999999999.999999",
        })
    }
}

/// A signed sum, such as a balance. Wide enough that no run of transfers overflows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(i128);

impl Money {
    pub const ZERO: Self = Self(0);

    pub const fn whole(units: i64) -> Self {
        Self(units as i128 * ONE)
    }

    /// Reads a plain decimal, as Postgres prints a `numeric`.
    pub fn parse(text: &str) -> Result<Self, MoneyError> {
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.is_empty() || !whole.bytes().chain(fraction.bytes()).all(|b| b.is_ascii_digit()) {
            return Err(MoneyError::NotANumber);
        }
        let fraction = fraction.trim_end_matches('0');
        let padding = DECIMALS.checked_sub(fraction.len()).ok_or(MoneyError::TooPrecise)?;
        let millionths = (whole.bytes().chain(fraction.bytes()))
            .chain(std::iter::repeat_n(b'0', padding))
            .try_fold(0i128, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()))
            .ok_or(MoneyError::TooLarge)?;
        Ok(Self(if unsigned.len() < text.len() { -millionths } else { millionths }))
    }

    /// Reads it as a count of minor units, of which a major one has `10^decimals`.
    pub fn in_major_units(self, decimals: u16) -> Option<Self> {
        (self.0 % ONE == 0).then(|| Self(self.0 / 10i128.pow(decimals.into())))
    }

    pub fn abs(self) -> Self {
        Self(self.0.abs())
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        write!(f, "{sign}{}.{:06}", self.0.abs() / ONE, self.0.abs() % ONE)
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
        *self = *self + other;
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
        Self(self.0 - other.0)
    }
}

/// What one transfer moves or one message costs: never negative, and below a trillion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Amount(i64);

impl Amount {
    pub const ZERO: Self = Self(0);
    const LIMIT: i128 = 1_000_000_000_000 * ONE;

    pub fn from_millionths(millionths: i64) -> Result<Self, MoneyError> {
        Money(millionths.into()).try_into()
    }

    pub fn millionths(self) -> i64 {
        self.0
    }

    pub fn times(self, units: i32) -> Result<Self, MoneyError> {
        Money(i128::from(self.0) * i128::from(units)).try_into()
    }
}

impl TryFrom<Money> for Amount {
    type Error = MoneyError;

    fn try_from(money: Money) -> Result<Self, MoneyError> {
        match money.0 {
            ..0 => Err(MoneyError::Negative),
            Self::LIMIT.. => Err(MoneyError::TooLarge),
            millionths => Ok(Self(millionths as i64)),
        }
    }
}

impl From<Amount> for Money {
    fn from(amount: Amount) -> Self {
        Self(amount.0.into())
    }
}

/// A three-letter currency code in upper case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Currency(String);

impl Currency {
    pub fn parse(code: &str) -> Option<Self> {
        let code = code.trim();
        (code.len() == 3 && code.bytes().all(|b| b.is_ascii_alphabetic()))
            .then(|| Self(code.to_ascii_uppercase()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Only USD has one: the same number would be far too much or too little elsewhere.
    pub fn default_floor(&self) -> Option<Money> {
        (self.0 == "USD").then_some(Money::whole(20))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decimals_are_read_exactly_or_refused() {
        for (text, read) in [
            ("0", Ok("0.000000")),
            ("-0.000001", Ok("-0.000001")),
            ("12.3400000000", Ok("12.340000")),
            ("0.0000001", Err(MoneyError::TooPrecise)),
            ("NaN", Err(MoneyError::NotANumber)),
            ("-Infinity", Err(MoneyError::NotANumber)),
            (&"9".repeat(40), Err(MoneyError::TooLarge)),
        ] {
            assert_eq!(Money::parse(text).map(|m| m.to_string()), read.map(String::from));
        }
    }

    #[test]
    fn an_amount_is_bounded_on_both_sides() {
        let amount = |text| Amount::try_from(Money::parse(text).unwrap());
        assert_eq!(amount("-0.000001"), Err(MoneyError::Negative));
        assert_eq!(amount("1000000000000"), Err(MoneyError::TooLarge));
        assert_eq!(amount("999999999999.999999").unwrap().times(2), Err(MoneyError::TooLarge));
        assert_eq!(amount("0.0079").unwrap().times(3), amount("0.0237"));
    }
}
