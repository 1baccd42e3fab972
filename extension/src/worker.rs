//! Work that follows a request's commit: reading, matching and settling it, and housekeeping.

mod backlog;
mod batch;
pub mod expiry;
mod matcher;
pub mod rechecks;
pub mod seals;
pub mod summaries;
mod sweep;
pub mod unmatched;

use postage_core::moment::{Moment, Span};

use crate::pg::session;
use backlog::{Claimed, Progress};

/// One thing that can fail by itself.
enum Job {
    Request(Claimed),
    /// An unmatched event, by id.
    Recheck(i64),
}

/// What became of a batch's jobs.
#[derive(Default)]
pub struct Outcome {
    requests: Vec<(i64, Progress)>,
    /// Unmatched events to try again, and how soon.
    again: Vec<(Span, i64)>,
    /// Requests and unmatched events that moved on.
    pub progress: i32,
    pub locked_wallets: bool,
}

/// Settles a batch of the backlog, with the parked events that are due before it.
pub fn process(max_events: usize) -> i32 {
    // Rechecks come first and get half the batch at most, so that neither side starves the other.
    let rechecks = rechecks::claim(session::clock(), max_events.div_ceil(2));
    let requests = backlog::claim(max_events);
    let jobs = rechecks.event_ids.into_iter().map(Job::Recheck);
    let outcome = work(jobs.chain(requests.into_iter().map(Job::Request)).collect());
    outcome.progress + rechecks.aliases
}

/// Tries the parked events that are next in line, whether due or not.
pub fn recheck_early(limit: usize) -> Outcome {
    work(rechecks::claim(Moment(i64::MAX), limit).event_ids.into_iter().map(Job::Recheck).collect())
}

fn work(jobs: Vec<Job>) -> Outcome {
    let mut outcome = Outcome::default();
    if !jobs.is_empty() {
        isolate(&jobs, false, &mut outcome);
        backlog::finish(&outcome.requests);
        rechecks::add_events(&mut outcome.again);
    }
    outcome
}

/// Runs jobs together. If that fails, halves them until each one that fails stands alone.
fn isolate(jobs: &[Job], is_retry: bool, outcome: &mut Outcome) {
    match (session::attempt(|| batch::run(jobs, is_retry)), jobs) {
        (Ok(done), _) => {
            outcome.requests.extend(done.requests);
            outcome.again.extend(done.again);
            outcome.progress += done.progress;
            outcome.locked_wallets |= done.locked_wallets;
        }
        (Err(_), [_]) if !is_retry => isolate(jobs, true, outcome),
        (Err(error), [Job::Request(request)]) => {
            outcome.requests.push((request.id, Progress::Failed(error)));
            outcome.progress += 1;
        }
        (Err(_), [Job::Recheck(id)]) => outcome.again.push((Span::seconds(60), *id)),
        (Err(_), _) => {
            let (first, second) = jobs.split_at(jobs.len() / 2);
            isolate(first, true, outcome);
            isolate(second, true, outcome);
        }
    }
}
