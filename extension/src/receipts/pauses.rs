//! Stopping senders when the provider turns the whole account away.

use postage_core::ids::SourceId;
use postage_core::moment::{Moment, Span};
use postage_core::receipt::Outcome;

use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::Word;

/// Between two probes, unless one's outcome ends or renews the pause.
const PROBE_INTERVAL: Span = Span::seconds(10);

fn key(source: Option<SourceId>) -> SourceId {
    source.unwrap_or(SourceId::NONE)
}

/// How many of the wanted receipts may be claimed now: none in a pause, and one to test its end.
pub fn allowance(source: Option<SourceId>, wanted: usize, now: Moment) -> usize {
    let (until,): (Option<Moment>,) = statement!(sending_pauses, until).one((key(source),));
    match until {
        None => wanted,
        Some(until) if until > now => 0,
        Some(_) => {
            statement!(sending_pauses, probe).run((key(source), now, now + PROBE_INTERVAL)) as usize
        }
    }
}

pub fn begin(source: Option<SourceId>, outcome: Outcome, length: Span) {
    let (now, reason) = (session::clock(), Word(outcome));
    let pause = (key(source), now, now + length, reason, session::actor(None));
    statement!(sending_pauses, by_provider).run(pause);
}

/// An email that was claimed after the pause began has been taken.
pub fn lift(source: Option<SourceId>, claimed_at: Moment) {
    statement!(sending_pauses, lift).run((key(source), claimed_at));
}
