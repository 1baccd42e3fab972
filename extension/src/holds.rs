//! Creating messages, each with its hold.

use foldhash::{HashMap, HashSet};
use postage_core::Vocabulary;
use postage_core::address::{Address, AddressHash};
use postage_core::ids::{self, Alias, MessageId, SourceId, WalletId};
use postage_core::moment::Moment;
use postage_core::money::Amount;
use postage_core::pricing::Funding;
use postage_core::rules::{ChargeOn, ChargeState, Policy, Seen, State};
use postage_core::wallet::{Posting, Step};

use crate::error::{Code, Error, Result, first_difference};
use crate::input;
use crate::ledger::Ledger;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::table::Table;
use crate::prices::Prices;
use crate::settle::{self, MESSAGES, Summary};
use crate::wallets::{self, Wallet};
use crate::{cluster, provider_ids, rechecks};

/// A message that a caller asks for.
pub struct Order<'a> {
    pub key: Option<&'a str>,
    pub recipient: &'a str,
    pub address: Address,
    /// `None` asks for the price.
    pub amount: Option<Amount>,
    pub units: i32,
    pub reference: Option<&'a str>,
    pub funding: Funding,
    /// Its source and provider id, when it is imported.
    pub sent: Option<(SourceId, &'a str)>,
}

impl<'a> Order<'a> {
    pub fn new(
        key: Option<&'a str>,
        recipient: Option<&'a str>,
        amount: Option<Amount>,
        units: i32,
        reference: Option<&'a str>,
    ) -> Result<Self> {
        let recipient = input::text("recipient", recipient)?;
        if reference.is_some_and(|reference| reference.trim() != reference) {
            return Err(Error::invalid("reference must not start or end with white space"));
        }
        Ok(Self {
            key: Some(input::name("idempotency_key", key)?),
            recipient,
            address: Address::parse(recipient),
            amount,
            units: input::units(units)?,
            reference: reference
                .map(|reference| input::name("reference", reference))
                .transpose()?,
            funding: if amount.is_some() { Funding::Amount } else { Funding::Price },
            sent: None,
        })
    }
}

/// What a message was created with, which a repeat must match.
struct Terms {
    reference: String,
    channel: String,
    recipient: AddressHash,
    amount: Amount,
    units: i32,
    funding: Funding,
    state: State,
    sent: Option<(SourceId, String)>,
}

impl Terms {
    fn summary(&self, outcome: &'static str) -> Summary {
        Summary {
            reference: self.reference.clone(),
            amount: self.amount,
            state: self.state,
            outcome,
        }
    }

    fn repeat(&self, channel: &str, order: &Order) -> Result<Summary> {
        let sent = self.sent.as_ref().map(|(source, id)| (*source, id.as_str()));
        match first_difference([
            ("channel", self.channel == channel),
            ("recipient", self.recipient == order.address.hash(&self.reference)),
            (
                "amount",
                self.funding == order.funding && order.amount.is_none_or(|a| a == self.amount),
            ),
            ("number of units", self.units == order.units),
            ("reference", order.reference.is_none_or(|reference| reference == self.reference)),
            ("provider message id", order.sent.is_none() || order.sent == sent),
        ]) {
            Some(argument) => Err(Error::reused("this idempotency key", argument)),
            None => Ok(self.summary("repeated")),
        }
    }
}

/// New messages of one wallet and channel, to be written together.
pub struct Holds<'a> {
    wallet: WalletId,
    channel: &'a str,
    policy: Policy,
    rows: Vec<(Moment, &'a Order<'a>, Terms)>,
}

impl<'a> Holds<'a> {
    pub fn new(wallet: WalletId, channel: &'a str) -> Self {
        Self { wallet, channel, policy: wallets::policy(wallet, channel), rows: Vec::new() }
    }

    pub fn add(&mut self, ledger: &mut Ledger, order: &'a Order<'a>, amount: Amount) -> MessageId {
        let (channel, Policy { charge_on, hold_for }) = (self.channel, self.policy);
        let reserved_at = ledger.append(self.wallet, b'M', None, |entry, reserved_at| {
            let reference = order.reference.map_or_else(
                || ids::default_reference(reserved_at, &session::random()),
                str::to_owned,
            );
            let recipient = order.address.hash(&reference);
            entry
                .number((reserved_at + hold_for).0)
                .number(amount.millionths())
                .number(recipient.0)
                .number(order.units.into())
                .code(charge_on.code())
                .code(order.funding.code())
                .text(&reference)
                .text(order.key.unwrap_or(""))
                .text(channel);
            let terms = Terms {
                reference,
                channel: channel.to_owned(),
                recipient,
                amount,
                units: order.units,
                funding: order.funding,
                state: order.funding.first_state(charge_on),
                sent: order.sent.map(|(source, id)| (source, id.to_owned())),
            };
            self.rows.push((reserved_at, order, terms));
        });
        if order.funding.has_hold() {
            ledger.hold(self.wallet, Posting::of(Step::Hold), amount);
        }
        MessageId { wallet: self.wallet, reserved_at }
    }

    pub fn save(self) {
        let chosen: Vec<Alias> =
            self.rows.iter().filter_map(|row| row.1.reference).map(Alias::reference).collect();
        if chosen.is_empty() {
            self.insert();
        } else {
            session::on_duplicate_key(|| self.insert(), reference_taken());
            rechecks::add_aliases(&chosen);
        }
        let sent = self.rows.iter().filter_map(|(reserved_at, order, _)| {
            let (source, id) = order.sent?;
            Some((
                Alias::provider_id(source, id),
                MessageId { wallet: self.wallet, reserved_at: *reserved_at },
            ))
        });
        provider_ids::add(sent.collect());
    }

    fn insert(&self) {
        let (rows, Policy { charge_on, hold_for }) = (&self.rows, self.policy);
        if cluster::is_distributed() {
            Table(c"message_references").insert(rows, |(reserved_at, _, terms)| {
                (self.wallet, reserved_at, &terms.reference)
            });
        }
        MESSAGES.insert(rows, |(reserved_at, order, terms)| {
            (
                self.wallet,
                reserved_at,
                *reserved_at + hold_for,
                terms.amount,
                terms.recipient,
                terms.state.seen,
                charge_on,
                terms.state.charge,
                terms.units,
                terms.funding,
                order.sent.map(|(source, _)| source),
                None::<Moment>,
                &terms.reference,
                order.key,
                self.channel,
                order.recipient,
                order.sent.map(|(_, id)| id),
            )
        });
    }
}

fn reference_taken() -> Error {
    Error::new(Code::KeyReused, "this reference already belongs to another message")
        .hint("References are unique across all wallets. Leave it out to have one made.")
}

type Stored = (
    String,
    String,
    String,
    AddressHash,
    Amount,
    i32,
    Funding,
    Seen,
    ChargeOn,
    ChargeState,
    Option<SourceId>,
    Option<String>,
);

fn reserved_before(wallet: WalletId, keys: Vec<&str>) -> HashMap<String, Terms> {
    // Nearly every key is new, so a single call asks in the quickest way first.
    let is_new = |key| {
        let found = MESSAGES.lookup::<()>(c"each_message_key_once", (wallet, key));
        found.is_some_and(|rows| rows.is_empty())
    };
    let rows: Vec<Stored> = match keys[..] {
        [key] if is_new(key) => Vec::new(),
        _ => statement!(messages, with_keys).rows((wallet, keys)),
    };
    let terms = |(
        key,
        reference,
        channel,
        recipient,
        amount,
        units,
        funding,
        seen,
        charge_on,
        charge,
        source,
        id,
    ): Stored| {
        let (state, sent) = (State { seen, charge_on, charge }, source.zip(id));
        (key, Terms { reference, channel, recipient, amount, units, funding, state, sent })
    };
    rows.into_iter().map(terms).collect()
}

/// Takes each order in turn, as far as the funds go. The caller's error undoes them all.
pub fn reserve(
    wallet: &str,
    channel: &str,
    orders: &[Result<Order>],
) -> Result<Vec<Result<Summary>>> {
    let channel = input::name("channel", channel)?;
    let valid = || orders.iter().flatten();
    // The policy is read before the lock, which a busy wallet's other callers wait for.
    let mut holds = Holds::new(WalletId::of(wallet), channel);
    let (wallet, mut ledger) = Wallet::lock(wallet)?;
    let before = reserved_before(wallet.id, valid().filter_map(|order| order.key).collect());
    let mut taken: HashSet<String> =
        settle::existing(valid().filter_map(|order| order.reference).collect());
    let unpriced: Vec<&Address> =
        valid().filter(|order| order.amount.is_none()).map(|order| &order.address).collect();
    let prices = Prices::load(&wallet, channel, session::clock(), &unpriced);

    let mut added: HashMap<&str, usize> = HashMap::default();
    let mut results = Vec::with_capacity(orders.len());
    for order in orders {
        let order = match order {
            Ok(order) => order,
            Err(error) => {
                results.push(Err(error.clone()));
                continue;
            }
        };
        let key = order.key.unwrap_or_default();
        if let Some(terms) = before.get(key).or_else(|| Some(&holds.rows[*added.get(key)?].2)) {
            results.push(terms.repeat(channel, order));
            continue;
        }
        results.push(admit(order, &wallet, &ledger, &prices, &taken).map(|amount| {
            added.insert(key, holds.rows.len());
            taken.extend(order.reference.map(str::to_owned));
            holds.add(&mut ledger, order, amount);
            holds.rows[holds.rows.len() - 1].2.summary("reserved")
        }));
    }
    ledger.save();
    holds.save();
    Ok(results)
}

/// The amount to hold for a new order, or why it is refused.
pub fn admit(
    order: &Order,
    wallet: &Wallet,
    ledger: &Ledger,
    prices: &Prices,
    taken: &HashSet<String>,
) -> Result<Amount> {
    if order.reference.is_some_and(|reference| taken.contains(reference)) {
        return Err(reference_taken());
    }
    let amount = match order.amount {
        Some(amount) => amount,
        None => prices.price(&order.address, order.units)?.1,
    };
    if order.funding.can_be_refused() {
        wallet.require_open()?;
        wallet.require_funds(ledger, Posting::of(Step::Hold), amount)?;
    } else {
        wallet.require_not_closed()?;
    }
    Ok(amount)
}
