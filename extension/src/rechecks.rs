//! The queue of what to match once more after commit, so that parked events are never rescanned.

use std::cell::Cell;

use postage_core::ids::Alias;
use postage_core::moment::{Moment, Span};

use crate::cluster;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::sweep::{self, Sweep};

/// Aliases or events in one row of the queue.
const PER_ROW: usize = 200;

/// Has the events that wait for these aliases matched again.
pub fn add_aliases(aliases: &[Alias]) {
    for some in aliases.chunks(PER_ROW) {
        statement!(rechecks, add).run((session::clock(), some.to_vec(), Vec::<i64>::new()));
    }
}

/// Has these unmatched events matched again, each after its delay.
pub fn add_events(events: &mut [(Span, i64)]) {
    events.sort_unstable();
    for some in events.chunk_by(|a, b| a.0 == b.0).flat_map(|same| same.chunks(PER_ROW)) {
        let ids: Vec<i64> = some.iter().map(|event| event.1).collect();
        statement!(rechecks, add).run((session::clock() + some[0].0, Vec::<Alias>::new(), ids));
    }
}

pub struct Claimed {
    pub event_ids: Vec<i64>,
    /// How many aliases were looked up and are done with.
    pub aliases: i32,
}

thread_local! {
    static SWEEP: Cell<Sweep> = const { Cell::new(Sweep::NEW) };
}

/// Takes up to `limit` events that are due by a time off the queue.
pub fn claim(due: Moment, limit: usize) -> Claimed {
    let read = |from: i64, rows: usize| -> Vec<(Moment, Vec<Alias>, Vec<i64>)> {
        statement!(rechecks, take).rows((Moment(from), due, rows as i64))
    };
    let (mut aliases, mut event_ids, mut position) = (Vec::new(), Vec::new(), i64::MIN);
    let mut wanted = limit.div_ceil(PER_ROW);
    let mut rows = sweep::start(&SWEEP, |from| read(from, wanted));
    while !rows.is_empty() {
        let exhausted = rows.len() < wanted;
        for (due_at, some_aliases, some_ids) in rows {
            position = position.max(due_at.0);
            aliases.extend(some_aliases);
            event_ids.extend(some_ids);
        }
        sweep::reached(&SWEEP, position.min(session::clock().0));
        if exhausted || aliases.len() + event_ids.len() >= limit {
            break;
        }
        wanted = (wanted * 2).min(limit);
        rows = read(position, wanted);
    }
    if !aliases.is_empty() {
        // The rows that these aliases stand for may still be committing on other nodes.
        cluster::catch_up();
        let waiting: Vec<(i64,)> = statement!(unmatched_events, waiting_for).rows((&aliases,));
        event_ids.extend(waiting.into_iter().map(|(id,)| id));
    }
    event_ids.sort_unstable();
    event_ids.dedup();
    let rest = event_ids.split_off(limit.min(event_ids.len()));
    add_events(&mut rest.into_iter().map(|id| (Span(0), id)).collect::<Vec<_>>());
    Claimed { event_ids, aliases: aliases.len() as i32 }
}
