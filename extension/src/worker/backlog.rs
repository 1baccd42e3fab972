//! Claiming requests from the backlog, and taking them off it.

use std::cell::Cell;

use postage_core::moment::Moment;

use super::sweep::{self, Sweep};
use crate::inbox::Key;
use crate::pg::session;
use crate::pg::statement::statement;

/// A request's size stands in for its number of events, which is unknown until it is read.
const BYTES_PER_EVENT: usize = 350;
/// After this many, a request goes to review.
const MAX_FAILURES: i16 = 3;

pub struct Claimed {
    pub id: i64,
    pub key: Key,
    /// Read again on purpose, so its events are not counted again.
    pub is_replay: bool,
    /// The events left from an earlier round, in order; `None` for all.
    pub positions: Option<Vec<i32>>,
}

pub enum Progress {
    Done,
    /// The events at these positions are for messages that somebody else has locked.
    Waiting(Vec<i32>),
    Malformed(String),
    Failed(String),
}

type Row = (i64, [u8; 32], i64, i32, bool, Option<Vec<i32>>);

thread_local! {
    static SWEEP: Cell<Sweep> = const { Cell::new(Sweep::NEW) };
}

/// Locks the oldest requests that nobody else has, up to about `max_events` and at least one.
pub fn claim(max_events: usize) -> Vec<Claimed> {
    let now = session::clock();
    let read = |after: i64, limit: usize| -> Vec<Row> {
        statement!(backlog, claim).rows((after, now, limit as i64))
    };
    let (mut claimed, mut events) = (Vec::new(), 0);
    let mut limit = max_events.min(64);
    let mut rows = sweep::start(&SWEEP, |after| read(after, limit));
    loop {
        let exhausted = rows.len() < limit;
        for (id, payload_sha256, variant, size, is_replay, positions) in rows {
            if events < max_events {
                events += (size as usize / BYTES_PER_EVENT).max(1);
                claimed.push(Claimed { id, key: (payload_sha256, variant), is_replay, positions });
            }
        }
        let Some(last) = claimed.last().map(|request| request.id) else { return claimed };
        if exhausted || events >= max_events {
            sweep::reached(&SWEEP, last);
            return claimed;
        }
        // Rows locked beyond the budget are kept from other workers, so ask for about enough.
        limit = ((max_events - events) * claimed.len()).div_ceil(events);
        rows = read(last, limit);
    }
}

pub fn finish(requests: &[(i64, Progress)]) {
    let now: Moment = session::clock();
    let mut done = Vec::new();
    for (id, progress) in requests {
        let stuck = match progress {
            Progress::Done => None,
            Progress::Malformed(why) => Some(("malformed", why)),
            Progress::Waiting(positions) => {
                statement!(backlog, wait).run((id, positions, now));
                continue;
            }
            Progress::Failed(error) => {
                let (failures,): (i16,) = statement!(backlog, count_failure).one((id, now));
                if failures < MAX_FAILURES {
                    continue;
                }
                Some(("failing", error))
            }
        };
        if let Some((reason, detail)) = stuck {
            statement!(stuck_requests, add_from_backlog).run((id, reason, detail));
        }
        done.push(*id);
    }
    if !done.is_empty() {
        statement!(backlog, remove).run((done,));
    }
}
