//! Amounts in a currency's own decimals, by ISO 4217.

use crate::money::{Amount, Currency, Money};
use crate::vocabulary::vocabulary;

vocabulary! {
    /// Whether 1999 means dollars or cents.
    Units {
        Major = 0 "major",
        Minor = 1 "minor",
    }
}

fn decimals(currency: &str) -> Option<u16> {
    iso_currency::Currency::from_code(currency)?.exponent()
}

/// `19.90`, `1990` or `19.900`. Digits beyond the currency's own are kept, never rounded away.
pub fn format(amount: Money, currency: &str) -> String {
    let text = amount.to_string();
    let (whole, fraction) = text.split_once('.').expect("money has decimals");
    let width = decimals(currency).unwrap_or(2).into();
    format!("{whole}.{:0<width$}", fraction.trim_end_matches('0')).trim_end_matches('.').into()
}

/// The error ends a sentence that starts with "amount".
pub fn read(number: &str, units: Units, currency: &Currency) -> Result<Amount, String> {
    let given = Money::parse(number.trim()).map_err(|fault| fault.to_string())?;
    let major = match units {
        Units::Major => given,
        Units::Minor => {
            let code = currency.as_str();
            let places = decimals(code)
                .ok_or_else(|| format!("is in minor units, and ISO 4217 gives {code} none"))?;
            given.in_major_units(places).ok_or("is in minor units, but is not a whole number")?
        }
    };
    Amount::try_from(major).map_err(|fault| fault.to_string())
}
