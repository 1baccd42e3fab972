//! The traffic that both sides get, and the balances that it has to leave.

use std::ops::Range;

use fastrand::Rng;
use postage_tests::model::{ChargeOn, Message, Money};
use postage_tests::signing::Keys;
use postage_tests::{Event, Kind, webhook};

pub const PRICE: Money = Money(1_250);
pub const OPENING_BALANCE: Money = Money::dollars(1_000_000);

/// A message's events arrive anywhere among those of the next so many messages.
const SHUFFLE_WINDOW: usize = 3_000;
const BOUNCE_PERCENT: u8 = 5;
const LATE_BOUNCE_PERCENT: u8 = 1;
const REPEATED_REQUEST_PERCENT: u8 = 5;

#[derive(Clone, Copy)]
pub enum Format {
    /// A hundred events a request, signed with ECDSA.
    Sendgrid,
    /// One event a request, signed with HMAC.
    Resend,
}

impl Format {
    pub fn source(self) -> &'static str {
        match self {
            Self::Sendgrid => "sendgrid",
            Self::Resend => "resend",
        }
    }
}

#[derive(Clone, Copy)]
pub struct Workload {
    pub format: Format,
    pub messages: usize,
    /// Messages that are reserved and settled before the clock starts.
    pub history: usize,
    pub wallets: usize,
    /// Events carry no reference. Only the product can match those.
    pub by_provider_id: bool,
    /// The application chooses references, in no order, instead of taking the default ones.
    pub random_references: bool,
}

/// Signed requests, ready for the wire.
pub struct Traffic {
    pub requests: Vec<Vec<u8>>,
    /// Not counting repeats.
    pub events: usize,
}

impl Workload {
    pub fn new(format: Format, messages: usize) -> Self {
        Self {
            format,
            messages,
            history: 0,
            wallets: 100,
            by_provider_id: false,
            random_references: false,
        }
    }

    pub fn total(&self) -> usize {
        self.history + self.messages
    }

    /// Wallets take turns message by message, so that every batch of events touches all of them.
    pub fn wallet_of(&self, message: usize) -> usize {
        message % self.wallets
    }

    /// The history in stretches of the timed run's size, and last the timed run.
    pub fn stretches(&self) -> impl Iterator<Item = Range<usize>> {
        let history = (0..self.history)
            .step_by(self.messages)
            .map(|at| at..self.history.min(at + self.messages));
        history.chain(std::iter::once(self.history..self.total()))
    }

    /// The same events in the same order on every call.
    pub fn traffic(&self, messages: Range<usize>, references: &[String], keys: &Keys) -> Traffic {
        let mut rng = Rng::with_seed(messages.start as u64);
        let mut events = Vec::new();
        for message in messages {
            let mut arrival = 0;
            for (nth, &kind) in fate(message).iter().enumerate() {
                let after = if nth < 2 { message } else { arrival };
                arrival = after + rng.usize(..SHUFFLE_WINDOW);
                let reference = (!self.by_provider_id).then(|| references[message].clone());
                events.push((arrival, Event { reference, ..kind.of(&key(message)) }));
            }
        }
        events.sort_by_key(|(arrival, _)| *arrival);
        let events: Vec<_> = events.into_iter().map(|(_, event)| event).collect();

        let signed: Vec<_> = match self.format {
            Format::Sendgrid => events
                .chunks(100)
                .map(|batch| keys.sendgrid.sign("sendgrid", webhook::sendgrid(batch)))
                .collect(),
            Format::Resend => events
                .iter()
                .map(|e| keys.resend.sign("resend", &e.id, e.resend().to_string()))
                .collect(),
        };
        let mut requests = Vec::new();
        for (position, request) in signed.into_iter().enumerate() {
            if rng.u8(..100) < REPEATED_REQUEST_PERCENT {
                requests.push((position + rng.usize(..100), request.to_bytes()));
            }
            requests.push((position, request.to_bytes()));
        }
        requests.sort_by_key(|(position, _)| *position);
        Traffic {
            requests: requests.into_iter().map(|(_, bytes)| bytes).collect(),
            events: events.len(),
        }
    }

    /// Each wallet's balance and held amount once everything is settled, by the model.
    pub fn expected_totals(&self) -> Vec<(Money, Money)> {
        let mut totals = vec![(OPENING_BALANCE, Money::ZERO); self.wallets];
        for number in 0..self.total() {
            let seen = fate(number).iter().copied().collect();
            let message = Message { seen, ..Message::new(PRICE, ChargeOn::Delivered) };
            let (balance, held) = &mut totals[self.wallet_of(number)];
            *balance += -message.charged();
            *held += message.held();
        }
        totals
    }
}

/// The idempotency key, from which the recipient and the provider's id follow.
pub fn key(message: usize) -> String {
    format!("order-{message:08}")
}

fn fate(message: usize) -> &'static [Kind] {
    match Rng::with_seed(message as u64).u8(..100) {
        roll if roll < BOUNCE_PERCENT => &[Kind::Accepted, Kind::Bounced],
        roll if roll < BOUNCE_PERCENT + LATE_BOUNCE_PERCENT => {
            &[Kind::Accepted, Kind::Delivered, Kind::Bounced]
        }
        _ => &[Kind::Accepted, Kind::Delivered],
    }
}
