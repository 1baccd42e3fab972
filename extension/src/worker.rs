//! Work that follows a request's commit: reading, matching and settling it, and housekeeping.

mod batch;
pub mod expiry;
mod matcher;
pub mod seals;
pub mod summaries;
pub mod unmatched;

use postage_core::moment::{Moment, Span};
use postage_core::wallet::Lane;

use crate::backlog::{self, Claimed, Progress};
use crate::pg::session;
use crate::{ledger, rechecks};

/// One thing that can fail by itself.
#[derive(Clone, Copy)]
enum Job<'a> {
    Request(&'a Claimed),
    /// An unmatched event, by id.
    Recheck(i64),
}

/// What became of a batch's jobs.
#[derive(Default)]
struct Outcome<'a> {
    requests: Vec<(&'a Claimed, Progress)>,
    /// Unmatched events to try again, and how soon.
    again: Vec<(Span, i64)>,
    /// Requests and unmatched events that moved on.
    progress: i32,
}

/// Settles a batch of the backlog, with the parked events that are due before it.
pub fn process(max_events: usize) -> i32 {
    // Rechecks come first and get half the batch at most, so that neither side starves the other.
    let rechecks = rechecks::claim(session::clock(), max_events.div_ceil(2));
    work(&rechecks.event_ids, &backlog::claim(max_events)) + rechecks.aliases
}

/// Tries the parked events that are next in line, whether due or not.
pub fn recheck_early(limit: usize) -> i32 {
    work(&rechecks::claim(Moment(i64::MAX), limit).event_ids, &[])
}

fn work(event_ids: &[i64], requests: &[Claimed]) -> i32 {
    let rechecks = event_ids.iter().copied().map(Job::Recheck);
    let jobs: Vec<Job> = rechecks.chain(requests.iter().map(Job::Request)).collect();
    if jobs.is_empty() {
        return 0;
    }
    let mut outcome = Outcome::default();
    isolate(ledger::take_settlement_lane(), &jobs, false, &mut outcome);
    backlog::finish(outcome.requests);
    rechecks::add_events(&mut outcome.again);
    outcome.progress
}

/// Runs jobs together. If that fails, halves them until each one that fails stands alone.
fn isolate<'a>(lane: Lane, jobs: &[Job<'a>], is_retry: bool, outcome: &mut Outcome<'a>) {
    match (session::attempt(|| batch::run(lane, jobs, is_retry)), jobs) {
        (Ok(done), _) => {
            outcome.requests.extend(done.requests);
            outcome.again.extend(done.again);
            outcome.progress += done.progress;
        }
        (Err(_), [_]) if !is_retry => isolate(lane, jobs, true, outcome),
        (Err(error), [Job::Request(request)]) => {
            outcome.requests.push((request, Progress::Failed(error)));
            outcome.progress += 1;
        }
        (Err(_), [Job::Recheck(id)]) => outcome.again.push((Span::seconds(60), *id)),
        (Err(_), _) => {
            let (first, second) = jobs.split_at(jobs.len() / 2);
            isolate(lane, first, true, outcome);
            isolate(lane, second, true, outcome);
        }
    }
}
