//! Charging policies and rate cards.

use postage_core::Vocabulary;
use postage_core::address::Address;
use postage_core::ids::WalletId;
use postage_core::moment::{Moment, Span};
use postage_core::money::{Amount, Money};
use postage_core::pricing;
use postage_core::rules::ChargeOn;
use postage_core::segments::{self, Encoding};
use serde_json::json;

use crate::changes::Why;
use crate::error::{Error, Result, quoted};
use crate::export::export;
use crate::pg::function::Row;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::{Decimal, Word};
use crate::prices::Prices;
use crate::wallets::Wallet;
use crate::{input, installation};

export! {
    set_policy(channel, charge_on, hold_for, wallet);
    set_price(channel, unit_price, prefix, wallet, currency, starts_at);
    end_price(channel, prefix, wallet, currency, ends_at);
    quote(wallet, channel, recipient, units, at);
    segments(body);
    sms_encoding(body);
}

const MAX_HOLD: Span = Span::hours(24 * 3_650);

fn set_policy(
    channel: String,
    Word(charge_on): Word<ChargeOn>,
    hold_for: Span,
    wallet: Option<String>,
) -> Result<()> {
    let channel = input::name("channel", channel.as_str())?;
    if hold_for <= Span(0) || hold_for > MAX_HOLD {
        return Err(Error::invalid("hold_for must be more than zero and at most 3650 days"));
    }
    installation::activate()?;
    let id =
        wallet.as_deref().map(Wallet::find).transpose()?.map_or(WalletId::NONE, |wallet| wallet.id);
    if statement!(policies, set).run((id, channel, charge_on, hold_for)) == 1 {
        session::settings_changed();
        let detail =
            json!({ "charge_on": charge_on.name(), "hold_for_seconds": hold_for.0 as f64 / 1e6 });
        Why::default().record("set_policy", wallet.as_deref(), Some(channel), detail);
    }
    Ok(())
}

fn set_price(
    channel: String,
    unit_price: Decimal,
    prefix: String,
    wallet: Option<String>,
    currency: String,
    starts_at: Option<Moment>,
) -> Result<()> {
    change_price(&channel, Some(unit_price.0), &prefix, wallet.as_deref(), &currency, starts_at)
}

fn end_price(
    channel: String,
    prefix: String,
    wallet: Option<String>,
    currency: String,
    ends_at: Option<Moment>,
) -> Result<()> {
    change_price(&channel, None, &prefix, wallet.as_deref(), &currency, ends_at)
}

fn change_price(
    channel: &str,
    unit_price: Option<Amount>,
    prefix: &str,
    wallet: Option<&str>,
    currency: &str,
    at: Option<Moment>,
) -> Result<()> {
    let (channel, currency) = (input::name("channel", channel)?, input::currency(currency)?);
    let prefix = pricing::parse_prefix(prefix).ok_or_else(|| {
        Error::invalid(
            "prefix must be the start of an international number, such as 45 or +1204, or empty",
        )
    })?;
    installation::activate()?;
    let owner = wallet.map(Wallet::find).transpose()?;
    if let Some(owner) = owner.as_ref().filter(|owner| owner.currency != currency.as_str()) {
        let text = format!(
            "wallet {} is in {}, not {}",
            quoted(&owner.name),
            owner.currency,
            currency.as_str()
        );
        return Err(Error::invalid(text).hint(format!("Pass currency => '{}'.", owner.currency)));
    }
    // Messages keep the price that they were reserved at, so a price cannot start in the past.
    let now = session::clock();
    let starts_at = at.map_or(now, |at| at.max(now));
    let key = (
        channel,
        currency.as_str(),
        owner.map_or(WalletId::NONE, |owner| owner.id),
        &prefix,
        starts_at,
    );
    let in_force: Option<(Option<Amount>, Moment)> = statement!(prices, in_force).first(key);
    let is_same = in_force.and_then(|row| row.0) == unit_price;
    // A future price is kept even if it equals today's, since today's may yet change.
    if is_same && (starts_at == now || in_force.is_some_and(|row| row.1 == starts_at)) {
        return Ok(());
    }
    statement!(prices, set).run((key.0, key.1, key.2, key.3, key.4, unit_price));
    let detail = json!({
        "prefix": prefix,
        "currency": currency.as_str(),
        "unit_price": unit_price.map(|price| Money::from(price).to_string()),
        "starts_at": starts_at.text(),
    });
    Why::default().record(
        if unit_price.is_some() { "set_price" } else { "end_price" },
        wallet,
        Some(channel),
        detail,
    );
    Ok(())
}

type Quote = Row<(Decimal, String, Decimal, String, bool)>;

fn quote(
    wallet: String,
    channel: String,
    recipient: String,
    units: i32,
    at: Option<Moment>,
) -> Result<Quote> {
    let address = Address::parse(input::text("recipient", recipient.as_str())?);
    installation::phase();
    let wallet = Wallet::find(&wallet)?;
    let prices = Prices::load(&wallet, &channel, at.unwrap_or_else(session::clock), &[&address]);
    let (price, amount) = prices.price(&address, input::units(units)?)?;
    let prefix = price.prefix.to_owned();
    Ok(Row((
        Decimal(amount),
        wallet.currency,
        Decimal(price.unit_price),
        prefix,
        price.is_override,
    )))
}

fn segments(body: String) -> Result<i32> {
    Ok(segments::count(&body).parts as i32)
}

fn sms_encoding(body: String) -> Result<Row<(Word<Encoding>, i32, i32)>> {
    let count = segments::count(&body);
    Ok(Row((Word(count.encoding), count.units as i32, count.parts as i32)))
}
