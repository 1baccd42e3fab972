//! The rate card in force for some recipients.

use postage_core::address::Address;
use postage_core::ids::WalletId;
use postage_core::moment::Moment;
use postage_core::money::Amount;
use postage_core::pricing::{self, NoPrice, Price, RateCard};

use crate::error::{Code, Error, Result, quoted};
use crate::pg::statement::statement;
use crate::wallets::Wallet;

/// Up to this many recipients, looking up their prefixes is quicker than reading the whole card.
const FEW: usize = 50;

pub struct Prices<'a> {
    card: RateCard,
    channel: &'a str,
    currency: &'a str,
}

impl<'a> Prices<'a> {
    pub fn load(wallet: &'a Wallet, channel: &'a str, at: Moment, recipients: &[&Address]) -> Self {
        let terms = (channel, &wallet.currency, wallet.id, at);
        // Whether the country matters is only asked when a recipient does not tell it.
        let unsure = recipients.iter().any(|recipient| !pricing::tells_country(recipient));
        let mut rows: Vec<(Moment, WalletId, String, Option<Amount>)> = if recipients.is_empty() {
            Vec::new()
        } else if unsure || recipients.len() > FEW {
            statement!(prices, card).rows(terms)
        } else {
            let prefixes: Vec<&str> =
                recipients.iter().flat_map(|r| pricing::prefixes(r)).collect();
            statement!(prices, for_prefixes).rows((terms.0, terms.1, terms.2, terms.3, prefixes))
        };
        let mut card = RateCard::default();
        // Oldest first, so that the last one for a prefix is the one in force.
        rows.sort_unstable_by_key(|row| row.0);
        for (_, owner, prefix, unit_price) in rows {
            let prices = if owner == wallet.id { &mut card.own } else { &mut card.general };
            match unit_price {
                Some(unit_price) => prices.insert(prefix, unit_price),
                None => prices.remove(&prefix),
            };
        }
        Self { card, channel, currency: &wallet.currency }
    }

    /// The price of one unit and the total.
    pub fn price<'r>(&self, recipient: &'r Address, units: i32) -> Result<(Price<'r>, Amount)> {
        let price = self.card.price(recipient).map_err(|why| self.refusal(why, recipient))?;
        let total = price.unit_price.times(units);
        Ok((price, total.map_err(|fault| Error::invalid(format!("price times units {fault}")))?))
    }

    fn refusal(&self, why: NoPrice, recipient: &Address) -> Error {
        let (channel, currency) = (quoted(self.channel), self.currency);
        match (why, recipient) {
            (NoPrice::Ambiguous, _) => Error::invalid(format!(
                "the recipient is ambiguous: channel {channel} is priced by country, and this is not a number with a clear country code"
            ))
            .hint("Write it as + or 00, the country code and the number, 7 to 15 digits in all."),
            (NoPrice::Missing, recipient) => {
                let country = match recipient {
                    Address::International(_) => format!(" and prefix +{}", recipient.country_code()),
                    _ => String::new(),
                };
                Error::new(Code::NoPrice, format!("no {currency} price is set for channel {channel}{country}"))
                    .hint("Set one with postage.set_price, or pass an amount.")
            }
        }
    }
}
