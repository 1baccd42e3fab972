//! Applications as the manual tells people to write them: a call without a clear answer is made again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use postgres::{Client, Config, NoTls, SimpleQueryMessage};

use super::auditor::{Check, Finding};
use super::provider::Source;
use super::site::Outside;
use super::{Message, Shared};
use crate::db::reserve_sql;
use crate::mail::record_sql;
use crate::model::{self, ChargeOn, Money};
use crate::webhook::{address, provider_id};
use crate::{Kind, SqlError};

/// Pays for receipts, and never runs low.
pub const RICH: &str = "rich";
/// Its holds expire within the run.
const BRIEF: &str = "brief";
const CARRIER: &str = "carrier";
pub const WALLETS: [&str; 4] = [RICH, BRIEF, CARRIER, "plain"];
pub const RECEIPT_PRICE: Money = Money(10_000);

pub fn opening_balance(wallet: &str) -> Money {
    Money::dollars(if wallet == RICH { 1_000_000 } else { 30 })
}

pub fn set_up(db: &crate::Db) {
    db.create_sources();
    for wallet in WALLETS {
        db.fund(wallet, &opening_balance(wallet).to_string());
    }
    db.run(format!(
        "SELECT postage.set_price('email', {RECEIPT_PRICE});
         SELECT postage.set_policy('email', 'accepted', wallet => '{CARRIER}');
         SELECT postage.set_policy('email', hold_for => '1 second', wallet => '{BRIEF}')"
    ));
}

/// What the applications were told has happened.
#[derive(Default)]
pub struct Notes {
    pub topped_up: BTreeMap<&'static str, Money>,
    pub messages: BTreeMap<String, Message>,
    /// Each payment, and whether its receipt is billed.
    pub payments: BTreeMap<String, bool>,
    pub retries: usize,
    pub surprises: Vec<Finding>,
}

pub struct Caller<'a> {
    config: Config,
    client: Option<Client>,
    in_doubt: Arc<AtomicBool>,
    shared: &'a Shared,
}

impl<'a> Caller<'a> {
    pub fn new(url: &str, shared: &'a Shared) -> Self {
        let in_doubt = Arc::new(AtomicBool::new(false));
        let flag = in_doubt.clone();
        let mut config: Config = url.parse().expect("a connection string");
        config.notice_callback(move |notice| {
            flag.fetch_or(notice.routine() == Some("SyncRepWaitForLSN"), Ordering::Relaxed);
        });
        Self { config, client: None, in_doubt, shared }
    }

    fn attempt(&mut self, sql: &str) -> Result<Vec<Vec<String>>, SqlError> {
        let mut client = self.client.take().map_or_else(|| self.config.connect(NoTls), Ok)?;
        self.in_doubt.store(false, Ordering::Relaxed);
        let messages = client.simple_query(sql);
        self.client = (!client.is_closed()).then_some(client);
        let rows = messages?.into_iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|i| row.get(i).unwrap_or_default().to_owned()).collect())
            }
            _ => None,
        });
        if self.in_doubt.load(Ordering::Relaxed) {
            return Err(SqlError::default());
        }
        Ok(rows.collect())
    }

    /// The rows, or the product's own refusal. All that the manual says to retry is retried.
    pub fn try_call(&mut self, sql: &str) -> Result<Vec<Vec<String>>, SqlError> {
        loop {
            match self.attempt(sql) {
                Err(error) if is_passing(&error) && !self.shared.is_over() => {
                    self.shared.notes().retries += 1;
                    sleep(Duration::from_millis(25));
                }
                answer => return answer,
            }
        }
    }

    /// For a call that the rules allow, so that a refusal is a finding.
    pub fn call(&mut self, sql: &str) -> Vec<Vec<String>> {
        self.try_call(sql).unwrap_or_else(|error| {
            self.note_surprise(sql, &error);
            Vec::new()
        })
    }

    fn note_surprise(&self, sql: &str, error: &SqlError) {
        if !self.shared.is_over() {
            let finding = Finding::new(Check::Answers, format!("{sql}: {error:?}"));
            self.shared.notes().surprises.push(finding);
        }
    }
}

/// A deadlock is not among these: no transaction here has more than one call.
fn is_passing(error: &SqlError) -> bool {
    error.code.is_empty() || ["08", "40001", "53", "57"].iter().any(|c| error.code.starts_with(c))
}

struct Application<'a> {
    caller: Caller<'a>,
    random: Rng,
    shared: &'a Shared,
    name: u64,
    serial: usize,
}

pub fn work(name: u64, random: Rng, outside: &Outside, shared: &Shared) {
    let caller = Caller::new(&outside.application_url, shared);
    let mut application = Application { caller, random, shared, name, serial: 0 };
    while !shared.is_closing.load(Ordering::Relaxed) {
        let wallet = application.random.choice(WALLETS).expect("there are wallets");
        match application.random.u32(..100) {
            0..6 => application.top_up(wallet),
            6..16 => application.record_payment(),
            16..20 => application.send_campaign(),
            _ => application.send_one(wallet),
        }
        shared.calls.fetch_add(1, Ordering::Relaxed);
        sleep(Duration::from_millis(application.random.u64(..50)));
    }
}

impl Application<'_> {
    fn key(&mut self, prefix: char) -> String {
        self.serial += 1;
        format!("{prefix}{}-{}", self.name, self.serial)
    }

    /// Now and then twice, as after a double click.
    fn call(&mut self, sql: &str) {
        for _ in 0..if self.random.u8(..5) == 0 { 2 } else { 1 } {
            self.caller.call(sql);
        }
    }

    fn top_up(&mut self, wallet: &'static str) {
        let (key, amount) = (self.key('t'), Money(self.random.i64(1_000_000..5_000_000)));
        self.call(&format!("SELECT postage.top_up('{wallet}', '{key}', {amount})"));
        *self.shared.notes().topped_up.entry(wallet).or_default() += amount;
    }

    fn record_payment(&mut self) {
        let (payment, is_billed) = (self.key('p'), self.random.bool());
        let wallet = if is_billed { format!("wallet => '{RICH}'") } else { String::new() };
        self.call(&record_sql(&payment, &wallet));
        self.shared.notes().payments.insert(payment, is_billed);
    }

    fn send_one(&mut self, wallet: &'static str) {
        let (reference, amount) = (self.key('m'), Money(self.random.i64(1..1_000_000)));
        let sql = reserve_sql(wallet, &reference, &amount.to_string());
        for refusals in 0.. {
            match self.caller.try_call(&sql) {
                Ok(_) => break,
                Err(error) if error.code == "PS001" => {}
                Err(error) => return self.caller.note_surprise(&sql, &error),
            }
            let key = format!("{reference}-{refusals}");
            self.caller.call(&format!("SELECT postage.top_up('{wallet}', '{key}', 5)"));
            *self.shared.notes().topped_up.entry(wallet).or_default() += Money::dollars(5);
        }
        self.send(wallet, reference, amount);
    }

    fn send_campaign(&mut self) {
        let references: Vec<_> = (0..self.random.u8(2..20)).map(|_| self.key('c')).collect();
        let recipients: Vec<_> = references.iter().map(|reference| address(reference)).collect();
        let (keys, recipients) = (references.join(","), recipients.join(","));
        self.call(&format!(
            "SELECT postage.reserve_many('{RICH}', '{{{keys}}}', 'email', '{{{recipients}}}', \
             refs => '{{{keys}}}', all_or_nothing => true)"
        ));
        references.into_iter().for_each(|reference| self.send(RICH, reference, RECEIPT_PRICE));
    }

    /// Hands a reserved message to the provider, or cancels it, or forgets about it.
    fn send(&mut self, wallet: &'static str, reference: String, amount: Money) {
        let charge_on = if wallet == CARRIER { ChargeOn::Accepted } else { ChargeOn::Delivered };
        let mut model = model::Message::new(amount, charge_on);
        let mut events = Vec::new();
        match self.random.u8(..20) {
            0 if wallet != BRIEF => {
                self.call(&format!("SELECT postage.cancel('{reference}')"));
                model.cancelled = true;
            }
            0 | 1 => model.expired = wallet == BRIEF,
            _ => {
                let source = if self.random.bool() { Source::Sendgrid } else { Source::Resend };
                let by_id_alone = self.random.u8(..4) == 0;
                for kind in fate(&mut self.random, wallet == BRIEF) {
                    let event = kind.of(&reference);
                    events.push(if by_id_alone { event.without_reference() } else { event });
                    model.seen.insert(*kind);
                }
                // Its events may well arrive before its id is known.
                self.shared.webhooks().add(source, &events, &mut self.random.fork());
                let (source, id) = (source.name(), provider_id(&reference));
                self.call(&format!("SELECT postage.mark_sent('{reference}', '{source}', '{id}')"));
                model.sent = true;
            }
        }
        self.shared.notes().messages.insert(reference, Message { wallet, model, events });
    }
}

/// With `ends`, a fate that outranks expiry, so that the outcome does not depend on the clock.
fn fate(random: &mut Rng, ends: bool) -> &'static [Kind] {
    use Kind::*;
    match random.u8(..if ends { 18 } else { 20 }) {
        0..8 => &[Accepted, Delivered],
        8..10 => &[Accepted, Deferred, Delivered, Opened],
        10..12 => &[Accepted, Delivered, Bounced],
        12 | 13 => &[Accepted, Bounced],
        14 => &[Rejected],
        15 => &[Accepted, Failed],
        16 => &[Failed, Delivered],
        17 => &[Delivered, Complained],
        18 => &[Accepted, Deferred],
        _ => &[],
    }
}
