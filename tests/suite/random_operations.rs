//! Seeded random operations on shared wallets, against the model, to the millionth.
//!
//! A lone caller knows the outcome of every call beforehand. Concurrent ones cannot, so each books
//! in its own model what the database told it, and the sum of the models has to be right.

use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use postage_tests::model::{self, ChargeOn, Message, Money};
use postage_tests::webhook::sendgrid;
use postage_tests::{Db, Kind, Session, eventually, in_parallel, seeds};

const WALLETS: usize = 3;
const NUMBERS: [&str; 3] = ["+4520123456", "+4530123456", "+12025550123"];

/// The model's copy of the rate card in [`installation`].
fn unit_price(wallet: usize, number: &str) -> Money {
    match (wallet, &number[..5]) {
        (0, "+1202") => Money(7),
        (_, "+4520") => Money(1_333_333),
        (_, "+4530") => Money(900_001),
        _ => Money(410_000),
    }
}

fn installation() -> Db {
    let db = Db::fresh();
    db.create_sources();
    db.run(format!(
        "SELECT postage.create_wallet('w' || generate_series(0, {WALLETS} - 1));
         SELECT postage.set_policy('sms', 'accepted');
         SELECT postage.set_price('sms', 0.41), postage.set_price('sms', 0.900001, '45'),
                postage.set_price('sms', 1.333333, '4520'), postage.set_price('sms', 0.000007, '1', 'w0')"
    ));
    db
}

struct Sent {
    reference: String,
    recipient: String,
    wallet: usize,
    model: Message,
}

struct Caller {
    session: Session,
    rng: Rng,
    name: usize,
    alone: bool,
    keys: usize,
    paid_in: [Money; WALLETS],
    floors: [Money; WALLETS],
    frozen: [bool; WALLETS],
    messages: Vec<Sent>,
}

impl Caller {
    fn new(db: &Db, seed: u64, name: usize, level: Option<&str>) -> Self {
        let session = db.connect();
        session.run(format!(
            "SET default_transaction_isolation = '{}'",
            level.unwrap_or("read committed")
        ));
        Self {
            session,
            rng: Rng::with_seed(seed * 100 + name as u64),
            name,
            alone: level.is_none(),
            keys: 0,
            paid_in: [Money::ZERO; WALLETS],
            floors: [Money::dollars(20); WALLETS],
            frozen: [false; WALLETS],
            messages: Vec::new(),
        }
    }

    fn key(&mut self) -> String {
        self.keys += 1;
        format!("c{}-{}", self.name, self.keys)
    }

    fn totals(&self, wallet: usize) -> (Money, Money) {
        model::totals(
            self.paid_in[wallet],
            self.messages.iter().filter(|m| m.wallet == wallet).map(|m| &m.model),
        )
    }

    fn spendable(&self, wallet: usize) -> Money {
        let (balance, held) = self.totals(wallet);
        balance - held - self.floors[wallet]
    }

    /// Why the model would refuse to spend `amount`.
    fn objection(&self, wallet: usize, amount: Money) -> Option<&'static str> {
        if self.frozen[wallet] {
            Some("PS009")
        } else {
            (amount > self.spendable(wallet)).then_some("PS001")
        }
    }

    /// Makes a call, sometimes twice as a retry would, and says whether it went through.
    fn call(&mut self, call: &str, predicted: Option<&str>, possible: &[&str]) -> bool {
        let attempt = |session: &Session| loop {
            match session.try_run(format!("SELECT postage.{call}")) {
                Err(error) if error.code == "40001" => {}
                result => break result.err(),
            }
        };
        let error = attempt(&self.session);
        let code = error.as_ref().map(|error| error.code.as_str());
        let allowed = if self.alone {
            code == predicted
        } else {
            code.is_none_or(|code| possible.contains(&code))
        };
        assert!(allowed, "{call} gave {error:?}, and the model {predicted:?}");
        if error.is_none() && self.rng.u8(..5) == 0 {
            assert_eq!(attempt(&self.session), None, "{call} again");
        }
        error.is_none()
    }

    fn step(&mut self) {
        let wallet = self.rng.usize(..WALLETS);
        match self.rng.u8(..100) {
            0..25 => self.reserve(wallet),
            25..30 => self.campaign(wallet),
            30..45 => self.move_money(wallet),
            45..50 => self.restrict(wallet),
            _ if self.messages.is_empty() => {}
            50..65 => self.change_message(),
            _ => self.report(),
        }
    }

    /// Often exactly what is left, or a millionth more.
    fn amount(&mut self, wallet: usize) -> Money {
        let edge = self.spendable(wallet) + Money(self.rng.i64(0..2));
        if edge > Money::ZERO && self.rng.u8(..8) == 0 {
            edge
        } else {
            Money(self.rng.i64(1..5_000_000))
        }
    }

    fn reserve(&mut self, wallet: usize) {
        let reference = self.key();
        let (recipient, arguments, model) = if self.rng.bool() {
            let (number, units) = (NUMBERS[self.rng.usize(..NUMBERS.len())], self.rng.i64(1..4));
            let amount = Money(unit_price(wallet, number).0 * units);
            (
                number.to_owned(),
                format!("'sms', '{number}', units => {units}"),
                Message::new(amount, ChargeOn::Accepted),
            )
        } else {
            let amount = self.amount(wallet);
            (
                "a@example.com".into(),
                format!("'email', 'a@example.com', {amount}"),
                Message::new(amount, ChargeOn::Delivered),
            )
        };
        let call =
            format!("reserve('w{wallet}', '{reference}', {arguments}, reference => '{reference}')");
        if self.call(&call, self.objection(wallet, model.amount), &["PS001", "PS009"]) {
            self.messages.push(Sent { reference, recipient, wallet, model });
        }
    }

    fn campaign(&mut self, wallet: usize) {
        let (keys, amount) =
            ([self.key(), self.key(), self.key()], Money(self.rng.i64(1..3_000_000)));
        let call = format!(
            "reserve_many('w{wallet}', '{{{0}}}', 'email', array_fill('a@example.com'::text, '{{3}}'),
                          array_fill({amount}, '{{3}}'), refs => '{{{0}}}', all_or_nothing => true)",
            keys.join(",")
        );
        if self.call(&call, self.objection(wallet, Money(amount.0 * 3)), &["PS001", "PS009"]) {
            let model = || Message::new(amount, ChargeOn::Delivered);
            self.messages.extend(keys.map(|reference| Sent {
                reference,
                recipient: "a@example.com".into(),
                wallet,
                model: model(),
            }));
        }
    }

    fn move_money(&mut self, wallet: usize) {
        let (start, amount) = (format!("'w{wallet}', '{}'", self.key()), self.amount(wallet));
        let short = (amount > self.spendable(wallet)).then_some("PS001");
        let (call, change, predicted, possible): (_, _, _, &[_]) = match self.rng.u8(..9) {
            0 => (format!("adjust({start}, {amount}, 'why')"), amount, None, &[]),
            1 => (format!("adjust({start}, -{amount}, 'why')"), -amount, short, &["PS001"]),
            2 => (format!("chargeback({start}, {amount}, 'why')"), -amount, None, &[]),
            3 => (
                format!("pay_out({start}, {amount}, 'why')"),
                -amount,
                self.objection(wallet, amount),
                &["PS001", "PS009"],
            ),
            _ => {
                (format!("top_up({start}, {amount} + 10)"), amount + Money::dollars(10), None, &[])
            }
        };
        if self.call(&call, predicted, possible) {
            self.paid_in[wallet] += change;
        }
    }

    fn restrict(&mut self, wallet: usize) {
        let call = if self.frozen[wallet] || self.rng.u8(..4) == 0 {
            self.frozen[wallet] ^= true;
            format!(
                "{}freeze_wallet('w{wallet}', 'why')",
                if self.frozen[wallet] { "" } else { "un" }
            )
        } else {
            self.floors[wallet] = Money(self.rng.i64(0..25_000_000));
            format!("set_floor('w{wallet}', {}, 'why')", self.floors[wallet])
        };
        self.call(&call, None, &[]);
    }

    fn change_message(&mut self) {
        let index = self.rng.usize(self.messages.len().saturating_sub(8)..self.messages.len());
        let (reference, mut model) =
            (self.messages[index].reference.clone(), self.messages[index].model.clone());
        if model.charged() > Money::ZERO {
            model.refunded = self.call(&format!("refund('{reference}', 'why')"), None, &["PS005"]);
        } else if !model.cancelled && self.rng.bool() {
            let reported = (!model.seen.is_empty()).then_some("PS005");
            model.cancelled = self.call(&format!("cancel('{reference}')"), reported, &["PS005"]);
        } else {
            model.sent = self.call(
                &format!("mark_sent('{reference}', 'sendgrid', 'id-{reference}')"),
                None,
                &[],
            );
        }
        self.messages[index].model = model;
    }

    fn report(&mut self) {
        let index = self.rng.usize(self.messages.len().saturating_sub(12)..self.messages.len());
        let (kind, message) = (Kind::ALL[self.rng.usize(..6)], &mut self.messages[index]);
        message.model.seen.insert(kind);
        let body = sendgrid(&[kind.of(&message.reference).to(&message.recipient)]);
        self.call(&format!("ingest('sendgrid', '\\x{}')", hex::encode(body)), None, &[]);
        if self.alone {
            self.session.settle();
        }
    }
}

fn compare(db: &Db, callers: &[Caller]) {
    for sent in callers.iter().flat_map(|caller| &caller.messages) {
        let row = db
            .rows(format!(
                "SELECT status, amount, charge_state FROM postage.messages WHERE reference = '{}'",
                sent.reference
            ))
            .remove(0);
        let model = &sent.model;
        assert_eq!(
            (row[0].as_str(), Money::parse(&row[1]), row[2] == "captured", row[2] == "held"),
            (
                model.status(),
                model.amount,
                model.charged() > Money::ZERO,
                model.held() > Money::ZERO
            ),
            "{}: {model:?}",
            sent.reference
        );
    }
    let reserved: usize = callers.iter().map(|caller| caller.messages.len()).sum();
    assert!(reserved > 50 && reserved as i64 == db.count("postage.messages"));

    for wallet in 0..WALLETS {
        let totals = || callers.iter().map(|caller| caller.totals(wallet));
        let expected: [Money; 2] = [totals().map(|t| t.0).sum(), totals().map(|t| t.1).sum()];
        for query in [
            "SELECT balance, held FROM postage.wallets WHERE wallet = $",
            "SELECT sum(balance_delta), sum(held_delta) FROM postage.ledger WHERE wallet = $",
            "SELECT closing, held FROM postage.monthly_statements WHERE wallet = $ ORDER BY month DESC LIMIT 1",
            "SELECT balance, held FROM postage.balance_at($, now() + '1 minute')",
        ] {
            let row = db.rows(query.replace('$', &format!("'w{wallet}'"))).remove(0);
            assert_eq!(
                [Money::parse(&row[0]), Money::parse(&row[1])],
                expected,
                "wallet {wallet}: {query}"
            );
        }
    }
    assert_eq!(db.count("postage.review_queue"), 0);
    db.assert_sound();
}

#[test]
fn a_lone_caller_gets_the_outcome_that_the_model_predicts() {
    for seed in seeds(3) {
        let db = installation();
        let mut caller = Caller::new(&db, seed, 0, None);
        (0..700).for_each(|_| caller.step());
        compare(&db, &[caller]);
    }
}

#[test]
fn concurrent_callers_and_workers_agree_with_the_model() {
    const CALLERS: usize = 6;
    /// Counts a caller out even if it panics, so that the workers stop.
    struct Running<'a>(&'a AtomicUsize);
    impl Drop for Running<'_> {
        fn drop(&mut self) {
            self.0.fetch_sub(1, Ordering::Relaxed);
        }
    }

    for seed in seeds(3) {
        let (db, running) = (installation(), AtomicUsize::new(CALLERS));
        let callers = in_parallel(CALLERS + 2, |n| {
            if n >= CALLERS {
                let worker = db.connect_as("postage_relay");
                eventually("all is settled", || {
                    worker.settle();
                    running.load(Ordering::Relaxed) == 0 && db.count("postage.backlog") == 0
                });
                return None;
            }
            let _running = Running(&running);
            let mut caller = Caller::new(
                &db,
                seed,
                n,
                Some(["read committed", "repeatable read", "serializable"][n % 3]),
            );
            (0..250).for_each(|_| caller.step());
            Some(caller)
        });
        compare(&db, &callers.into_iter().flatten().collect::<Vec<_>>());
    }
}
