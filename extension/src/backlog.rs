//! The requests that have work left: adding, claiming and finishing them.

use std::cell::Cell;

use postage_core::ids::SourceId;
use postage_core::moment::{Moment, Span};

use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::column;
use crate::sweep::{self, Sweep};

/// A request's size stands in for its number of events, which is unknown until it is read.
const BYTES_PER_EVENT: usize = 350;
/// These keep a run's row short, and a batch close to the size that was asked for.
const RUN_REQUESTS: usize = 32;
const RUN_BYTES: usize = 64 << 10;
/// After this many, a request goes to review.
const MAX_FAILURES: i16 = 3;

/// The payload's hash, and a hash of the rest of what makes a request's content.
pub type Key = ([u8; 32], i64);

#[derive(Clone, Copy)]
pub struct Request {
    pub key: Key,
    pub source: SourceId,
    pub received_at: Moment,
    pub size: i32,
}

/// Adds requests that were received together.
pub fn add(mut requests: Vec<Request>) {
    requests.sort_by_key(|request| request.source);
    let mut rest = &requests[..];
    while let Some(first) = rest.first() {
        let mut size = 0;
        let fitting = rest.iter().take(RUN_REQUESTS).take_while(|request| {
            let fits = request.source == first.source && (size as usize) < RUN_BYTES;
            size += if fits { request.size } else { 0 };
            fits
        });
        let run;
        (run, rest) = rest.split_at(fitting.count());
        let keys = (column(run, |request| &request.key.0), column(run, |request| request.key.1));
        statement!(backlog, add).run((first.received_at, first.source, size, keys.0, keys.1));
    }
}

pub fn send_to_review(request: &Request, reason: &str, detail: &str) {
    let Request { key, source, received_at, size } = *request;
    statement!(stuck_requests, add).run((key.0, key.1, source, received_at, size, reason, detail));
}

pub struct Claimed {
    pub request: Request,
    /// Read again on purpose, so its events are not counted again.
    pub is_replay: bool,
    /// The events left from an earlier round, in order; `None` for all.
    pub positions: Option<Vec<i32>>,
    run: i64,
    queued_at: Moment,
    failures: i16,
    waits: i16,
}

pub enum Progress {
    Done,
    /// The events at these positions are for messages that somebody else has locked.
    Waiting(Vec<i32>),
    /// On Citus: its shard has not finished committing it.
    Unseen,
    Malformed(String),
    Failed(String),
}

type Run =
    (i64, Moment, Moment, i32, SourceId, i16, i16, bool, Vec<[u8; 32]>, Vec<i64>, Option<Vec<i32>>);

thread_local! {
    static SWEEP: Cell<Sweep> = const { Cell::new(Sweep::NEW) };
}

/// Locks the oldest requests that nobody else has, up to about `max_events` and at least one.
pub fn claim(max_events: usize) -> Vec<Claimed> {
    let now = session::clock();
    let read = |after: i64, limit: usize| -> Vec<Run> {
        statement!(backlog, claim).rows((after, now, limit as i64))
    };
    let (mut claimed, mut runs, mut events) = (Vec::new(), 0, 0);
    let mut limit = max_events.div_ceil(RUN_BYTES / BYTES_PER_EVENT).min(32);
    let mut rows = sweep::start(&SWEEP, |after| read(after, limit));
    loop {
        let exhausted = rows.len() < limit;
        for row in rows {
            if events >= max_events {
                break;
            }
            let (
                run,
                received_at,
                queued_at,
                size,
                source,
                failures,
                waits,
                is_replay,
                payloads,
                variants,
                positions,
            ) = row;
            runs += 1;
            events += (size as usize / BYTES_PER_EVENT).max(variants.len());
            let size = size / variants.len() as i32;
            claimed.extend(payloads.into_iter().zip(variants).map(|key| {
                let (request, positions) =
                    (Request { key, source, received_at, size }, positions.clone());
                Claimed { request, is_replay, positions, run, queued_at, failures, waits }
            }));
        }
        let Some(last) = claimed.last().map(|request| request.run) else { return claimed };
        if exhausted || events >= max_events {
            sweep::reached(&SWEEP, last);
            return claimed;
        }
        // Rows locked beyond the budget are kept from other workers, so ask for about enough.
        limit = ((max_events - events) * runs).div_ceil(events);
        rows = read(last, limit);
    }
}

/// Takes claimed requests off the backlog, and puts those that are not done at its end.
pub fn finish(requests: Vec<(&Claimed, Progress)>) {
    let mut runs = column(&requests, |(claimed, _)| claimed.run);
    runs.dedup();
    if !runs.is_empty() {
        statement!(backlog, remove).run((runs,));
    }
    for (claimed, progress) in requests {
        let (failures, waits) = (claimed.failures, (claimed.waits + 1).min(60));
        // The first tries follow at once. A transaction that stays open is polled up to once a second.
        let wait = Span::millis(20 * i64::from(waits - 10).max(0));
        match progress {
            Progress::Done => {}
            Progress::Waiting(left) => claimed.put_back(failures, waits, wait, Some(&left)),
            Progress::Unseen => claimed.put_back(failures, waits, wait, claimed.positions.as_ref()),
            Progress::Malformed(why) => send_to_review(&claimed.request, "malformed", &why),
            Progress::Failed(error) if failures + 1 >= MAX_FAILURES => {
                send_to_review(&claimed.request, "failing", &error);
            }
            Progress::Failed(_) => {
                let wait = Span::seconds(failures.into());
                claimed.put_back(failures + 1, claimed.waits, wait, claimed.positions.as_ref());
            }
        }
    }
}

impl Claimed {
    fn put_back(&self, failures: i16, waits: i16, wait: Span, positions: Option<&Vec<i32>>) {
        let Request { key, source, received_at, size } = self.request;
        statement!(backlog, put_back).run((
            received_at,
            source,
            size,
            key.0,
            key.1,
            self.queued_at,
            self.is_replay,
            failures,
            waits,
            session::clock() + wait,
            positions,
        ));
    }
}
