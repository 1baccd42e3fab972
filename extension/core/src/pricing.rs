//! Finding a recipient's price on a rate card.

use std::collections::HashMap;

use crate::address::Address;
use crate::money::Amount;
use crate::rules::{ChargeOn, ChargeState, Fact, State};
use crate::vocabulary::vocabulary;

/// The prices in force for one channel and wallet, by E.164 prefix. The empty prefix fits anyone.
#[derive(Debug, Default)]
pub struct RateCard {
    /// The wallet's own prices. Any of them that fits beats the general ones.
    pub own: HashMap<String, Amount>,
    pub general: HashMap<String, Amount>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Price<'a> {
    pub prefix: &'a str,
    pub unit_price: Amount,
    pub is_override: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum NoPrice {
    Missing,
    /// The price depends on the country, and the recipient does not tell it for sure.
    Ambiguous,
}

impl RateCard {
    pub fn price<'a>(&self, recipient: &'a Address) -> Result<Price<'a>, NoPrice> {
        let mut prefixes_priced = self.own.keys().chain(self.general.keys());
        if !tells_country(recipient) && prefixes_priced.any(|prefix| !prefix.is_empty()) {
            return Err(NoPrice::Ambiguous);
        }
        let longest = |prices: &HashMap<String, Amount>, is_override| {
            prefixes(recipient).find_map(|prefix| {
                Some(Price { prefix, unit_price: *prices.get(prefix)?, is_override })
            })
        };
        longest(&self.own, true).or_else(|| longest(&self.general, false)).ok_or(NoPrice::Missing)
    }
}

/// Whether a recipient is surely a number in a known country, or surely no number at all.
pub fn tells_country(recipient: &Address) -> bool {
    match recipient {
        Address::International(_) => true,
        Address::Digits(_) => false,
        Address::Text(text) => text.contains('@'),
    }
}

/// The prefixes that fit a recipient, longest first.
pub fn prefixes(recipient: &Address) -> impl Iterator<Item = &str> {
    let digits = if let Address::International(digits) = recipient { digits.as_str() } else { "" };
    (0..=digits.len()).rev().map(|length| &digits[..length])
}

/// The digits of a prefix written as `45`, `+45`, `0045` or `+1 (204)`.
pub fn parse_prefix(typed: &str) -> Option<String> {
    let compact: String =
        typed.chars().filter(|c| !c.is_whitespace() && !"-.()".contains(*c)).collect();
    let digits = compact.strip_prefix('+').or(compact.strip_prefix("00")).unwrap_or(&compact);
    (digits.len() <= 15 && !digits.starts_with('0') && digits.bytes().all(|b| b.is_ascii_digit()))
        .then(|| digits.to_owned())
}

vocabulary! {
    /// Where a message's amount came from.
    Funding {
        /// The caller gave it.
        Amount = 0 "amount",
        Price = 1 "price",
        ImportedHold = 2 "imported_hold",
        /// Another system charged it before the import.
        ImportedCharge = 3 "imported_charge",
        Unbilled = 4 "unbilled",
    }
}

impl Funding {
    pub fn has_hold(self) -> bool {
        !matches!(self, Self::ImportedCharge | Self::Unbilled)
    }

    /// An imported message has left already, so nothing about its wallet can refuse it.
    pub fn can_be_refused(self) -> bool {
        matches!(self, Self::Amount | Self::Price)
    }

    pub fn first_state(self, charge_on: ChargeOn) -> State {
        let held = State::held(charge_on);
        match self {
            Self::Amount | Self::Price => held,
            Self::ImportedHold => State { seen: held.seen.with(Fact::Sent), ..held },
            Self::ImportedCharge => State {
                seen: held.seen.with(Fact::Sent).with(Fact::Precharged),
                charge: ChargeState::Captured,
                charge_on,
            },
            Self::Unbilled => State { charge: ChargeState::None, ..held },
        }
    }
}
