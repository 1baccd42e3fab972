//! How a provider's log can differ from what is known here about a message.
//!
//! Whether money is due is never decided here: the log's facts are applied to a copy of the
//! message's state, and the rules say what becomes of it.

use crate::event::Kind;
use crate::money::Amount;
use crate::rules::{ChargeState, Fact, Seen, State, Status};
use crate::vocabulary::vocabulary;

vocabulary! {
    /// The sorts of finding.
    Sort {
        DeliveredNotCharged = 0 "delivered_not_charged",
        ChargedButBounced = 1 "charged_but_bounced",
        StuckHold = 2 "stuck_hold",
        MissedOutcome = 3 "missed_outcome",
        ContradictoryEvents = 4 "contradictory_events",
        OtherSegmentCount = 5 "other_segment_count",
        BilledNotCharged = 6 "billed_not_charged",
        UnknownHere = 7 "unknown_here",
        MissingInLog = 8 "missing_in_log",
        UnknownStatus = 9 "unknown_status",
        PaymentWithoutReceipt = 10 "payment_without_receipt",
        ReceiptWithoutPayment = 11 "receipt_without_payment",
        OtherAmount = 12 "other_amount",
    }
}

impl Sort {
    /// Whether it is what a lost webhook leaves behind, so that the log can make up for it.
    pub fn is_lost_webhook(self) -> bool {
        use Sort::*;
        matches!(self, DeliveredNotCharged | ChargedButBounced | StuckHold | MissedOutcome)
    }

    pub fn is_about_payment(self) -> bool {
        use Sort::*;
        matches!(self, PaymentWithoutReceipt | ReceiptWithoutPayment | OtherAmount)
    }
}

/// All that a log says about one message, over any number of lines.
#[derive(Clone, Copy, Debug, Default)]
pub struct Logged {
    pub seen: Seen,
    pub units: Option<i32>,
    pub cost: Option<Amount>,
}

/// A message, as far as a log is compared with it.
#[derive(Clone, Copy, Debug)]
pub struct Booked {
    pub state: State,
    pub units: i32,
    /// Its hold should have expired a while ago.
    pub is_overdue: bool,
}

/// The status that an event of this kind gives by itself.
pub fn rank(kind: Kind) -> Status {
    Seen::default().with(Fact::Reported(kind)).status()
}

/// The state once the log's facts are known too.
fn informed(mut state: State, logged: Seen) -> State {
    // All at once, so that a delivery with its late bounce does not pass through a charge.
    state.seen = Seen(state.seen.0 | logged.0);
    if let Some(fact) = logged.facts().next() {
        state.apply(fact);
    }
    state
}

/// Whether the two accounts cannot both be true.
fn contradict(here: Seen, logged: Seen) -> bool {
    use Kind::*;
    let has = |seen: Seen, kind| seen.has(Fact::Reported(kind));
    let only = |one, other, kind| has(one, kind) && !has(other, kind);
    let opposed = |one, other| {
        only(one, other, Delivered) && [Failed, Bounced].iter().any(|kind| only(other, one, *kind))
    };
    let both = Seen(here.0 | logged.0);
    opposed(here, logged)
        || opposed(logged, here)
        || has(both, Rejected) && has(both, Delivered)
        || here.has(Fact::Cancelled) && logged.provider_has_reported()
}

pub fn compare(booked: Booked, logged: Logged) -> impl Iterator<Item = Sort> {
    use ChargeState::{Captured, Held, Refunded, Released};
    let (now, then) = (booked.state, informed(booked.state, logged.seen));
    let outcome = match (now.charge, then.charge) {
        (Held | Released, Captured) => Some(Sort::DeliveredNotCharged),
        (Captured, Refunded) => Some(Sort::ChargedButBounced),
        (Held, Released) => Some(Sort::StuckHold),
        (Held, _) if booked.is_overdue => Some(Sort::StuckHold),
        _ if contradict(now.seen, logged.seen) => Some(Sort::ContradictoryEvents),
        _ if then.seen.status() > now.seen.status().max(Status::Expired) => {
            Some(Sort::MissedOutcome)
        }
        _ => None,
    };
    let units = logged.units.is_some_and(|units| units > 0 && units != booked.units);
    let billed = logged.cost > Some(Amount::ZERO) && matches!(then.charge, Released | Refunded);
    let others = [(units, Sort::OtherSegmentCount), (billed, Sort::BilledNotCharged)];
    outcome.into_iter().chain(others.into_iter().filter_map(|(found, sort)| found.then_some(sort)))
}

/// A log's status word as it may be kept. A column chosen by mistake could hold anything.
pub fn presentable(word: &str) -> &str {
    let word = word.trim();
    let is_word = word.len() <= 64
        && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-/ ".contains(&byte))
        && word.bytes().filter(u8::is_ascii_digit).count() <= 3;
    match word.split_once('/') {
        _ if word.is_empty() => "(empty)",
        _ if is_word => word,
        Some((stem, _)) => presentable(stem),
        None => "(unreadable)",
    }
}
