//! One batch, in a fixed handful of statements: read, match, drop duplicates, decide, write.

use foldhash::{HashMap, HashSet};
use postage_core::Vocabulary;
use postage_core::ids::{self, SourceId};
use postage_core::matching::Unmatched;
use postage_core::moment::{Moment, Span};
use postage_core::provider::{Provider, Request};
use postage_core::rules::{Fact, Verdict};
use postage_core::wallet::Lane;

use super::matcher::{self, Match};
use super::unmatched::{self, Parked};
use super::{Job, Outcome};
use crate::backlog::{self, Claimed, Key, Progress};
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::table::Table;
use crate::pg::value::{Bytes, column};
use crate::settle::{self, Message, Report, Settlement};
use crate::sources;
use crate::tally::{Figure, Tally};

/// How long an event with one of our own references is retried, in case the transaction that
/// reserved it is still open.
const OPEN_TRANSACTION: Span = Span::hours(7 * 24);

/// Where a report came from.
enum Origin {
    Parked(Parked),
    /// The request's place in the outcome.
    Request {
        at: usize,
        is_replay: bool,
    },
}

impl Origin {
    /// Whether this is the event's arrival, as opposed to another look at it.
    fn is_arrival(&self) -> bool {
        matches!(self, Self::Request { is_replay: false, .. })
    }
}

struct Batch<'a> {
    lane: Lane,
    reports: &'a [Report],
    origins: &'a [Origin],
    is_retry: bool,
    tally: Tally<'a>,
    repeats: Vec<&'a Report>,
}

pub(super) fn run<'a>(lane: Lane, jobs: &[Job<'a>], is_retry: bool) -> Outcome<'a> {
    let (mut requests, mut ids) = (Vec::new(), Vec::new());
    for job in jobs {
        match job {
            Job::Request(request) => requests.push(*request),
            Job::Recheck(id) => ids.push(*id),
        }
    }
    let mut outcome = Outcome::default();
    let (parked, held_by_others) = unmatched::try_lock(ids);
    outcome.again.extend(held_by_others.into_iter().map(|id| (Span(0), id)));
    let (mut origins, mut reports): (Vec<_>, Vec<_>) =
        parked.into_iter().map(|(parked, report)| (Origin::Parked(parked), report)).unzip();
    read(&requests, &mut reports, &mut origins, &mut outcome);

    let (tally, repeats) = Default::default();
    let mut batch = Batch { lane, reports: &reports, origins: &origins, is_retry, tally, repeats };
    let mut matches = vec![Match::Busy; reports.len()];
    // What another worker had locked in the first round, it has often committed by the second.
    for _ in 0..2 {
        let open: Vec<usize> =
            (0..reports.len()).filter(|at| matches!(matches[*at], Match::Busy)).collect();
        let (messages, found) = matcher::find(&column(&open, |at| &reports[*at]));
        open.iter().zip(&found).for_each(|(at, found)| matches[*at] = *found);
        if !messages.is_empty() {
            batch.settle(messages, open.into_iter().zip(found));
        }
    }
    batch.park(&matches, &mut outcome);
    batch.follow_up(&matches, &mut outcome);
    batch.save_counts();
    outcome
}

type Stored = ([u8; 32], i64, Provider, Option<String>, Option<String>, Option<Bytes>);

/// Parses the requests into reports, in the order of their arrival.
fn read<'a>(
    requests: &[&'a Claimed],
    reports: &mut Vec<Report>,
    origins: &mut Vec<Origin>,
    outcome: &mut Outcome<'a>,
) {
    if requests.is_empty() {
        return;
    }
    let rows: Vec<Stored> =
        statement!(requests, read).rows((column(requests, |r| &r.request.key.0),));
    let stored: HashMap<Key, &Stored> = rows.iter().map(|row| ((row.0, row.1), row)).collect();
    let mut ids = column(requests, |claimed| claimed.request.source);
    ids.dedup();
    let fields: HashMap<SourceId, String> = sources::with_ids(ids)
        .into_iter()
        .map(|source| (source.id, source.reference_field))
        .collect();
    for claimed in requests {
        session::check_for_interrupts();
        let backlog::Request { key, source, received_at, .. } = claimed.request;
        let parsed = match stored.get(&key) {
            Some((_, _, provider, Some(query), Some(headers), Some(Bytes(body)))) => provider
                .parse(&Request { body, query, headers, reference_field: &fields[&source] })
                .map_err(|malformed| Progress::Malformed(malformed.0)),
            // Erased since it was put back for a replay.
            Some(_) => Err(Progress::Done),
            None => Err(Progress::Unseen),
        };
        let (events, progress) =
            parsed.map_or_else(|why| (Vec::new(), why), |all| (all, Progress::Done));
        for (position, event) in (0..).zip(events) {
            if claimed.positions.as_ref().is_none_or(|left| left.binary_search(&position).is_ok()) {
                reports.push(Report {
                    event,
                    source,
                    payload_sha256: key.0,
                    received_at,
                    position,
                });
                origins.push(Origin::Request {
                    at: outcome.requests.len(),
                    is_replay: claimed.is_replay,
                });
            }
        }
        outcome.requests.push((claimed, progress));
    }
}

impl<'a> Batch<'a> {
    /// Folds each matched event into its message.
    fn settle(&mut self, messages: Vec<Message>, matches: impl Iterator<Item = (usize, Match)>) {
        let (reports, origins) = (self.reports, self.origins);
        // By message, so that rows are written in key order; within one, by arrival.
        let mut found: Vec<_> = matches
            .filter_map(|(index, found)| match found {
                Match::Found { at, is_recipient } => {
                    Some((messages[at].id, index, at, is_recipient))
                }
                _ => None,
            })
            .collect();
        found.sort_unstable_by_key(|(message, index, ..)| (*message, *index));
        let head = |index: usize| ids::head(&reports[index].event.fingerprint.0);

        // An event can only be a duplicate if its message has seen that kind, unless the parser has
        // changed its mind since. Then the insert fails, and the retry looks everything up.
        let suspects: Vec<_> = (found.iter())
            .filter(|(_, index, at, _)| {
                let seen = messages[*at].state().seen;
                self.is_retry
                    || !origins[*index].is_arrival()
                    || seen.has(Fact::Reported(reports[*index].event.kind))
                    || seen.has(Fact::Aside)
            })
            .map(|(message, index, ..)| (*message, head(*index)))
            .collect();
        let mut recorded = settle::recorded(&suspects);
        let decided = unmatched::decided(found.iter().map(|found| &reports[found.1]));

        recorded.reserve(found.len());
        let mut settlement = Settlement::begin(self.lane, messages);
        for (message, index, at, is_recipient) in found {
            let report = &reports[index];
            let follows_decision = matches!(origins[index], Origin::Request { .. })
                && decided.contains(&unmatched::identity(report));
            if follows_decision || !recorded.insert((message, head(index))) {
                self.count_duplicate(index);
                continue;
            }
            let is_decided = matches!(&origins[index], Origin::Parked(parked) if parked.is_decided);
            let aside = match (is_decided, is_recipient) {
                (true, _) => Some(Verdict::Overruled),
                (_, false) => Some(Verdict::OtherRecipient),
                _ => None,
            };
            settlement.record(at, report, aside);
            self.tally.add(report.source, Figure::Events, report.event.kind.name(), 1);
        }
        settlement.save();
    }

    /// Stores the new events that found no message.
    fn park(&mut self, matches: &[Match], outcome: &mut Outcome) {
        let (reports, origins) = (self.reports, self.origins);
        let lost: Vec<(usize, Unmatched)> = (matches.iter().enumerate())
            .filter_map(|(index, found)| match (found, &origins[index]) {
                (Match::None(reason), Origin::Request { .. }) => Some((index, *reason)),
                _ => None,
            })
            .collect();
        let mut known = unmatched::known(lost.iter().map(|(index, _)| &reports[*index]));
        let mut new = Vec::new();
        for (index, reason) in lost {
            let report = &reports[index];
            if !known.insert(unmatched::identity(report)) {
                self.count_duplicate(index);
                continue;
            }
            new.push((report, reason));
            match reason {
                _ if !origins[index].is_arrival() => {}
                Unmatched::UnknownType => {
                    self.tally.add(report.source, Figure::UnknownTypes, "", 1)
                }
                _ => self.tally.add(report.source, Figure::Unmatched, reason.name(), 1),
            }
        }
        outcome.again.extend(unmatched::add(new).into_iter().map(|id| (Span(0), id)));
    }

    /// Notes what is left to do for each request and parked event.
    fn follow_up(&self, matches: &[Match], outcome: &mut Outcome) {
        let now = session::clock();
        let (mut applied, mut reasons) = (Vec::new(), Vec::new());
        let mut moved_on: HashSet<usize> = HashSet::default();
        for ((origin, found), report) in self.origins.iter().zip(matches).zip(self.reports) {
            match (origin, found) {
                (Origin::Request { at, .. }, Match::Busy) => match &mut outcome.requests[*at].1 {
                    Progress::Waiting(positions) => positions.push(report.position),
                    progress => *progress = Progress::Waiting(vec![report.position]),
                },
                (Origin::Request { at, .. }, _) => drop(moved_on.insert(*at)),
                (Origin::Parked(parked), Match::Busy) => outcome.again.push((Span(0), parked.id)),
                (Origin::Parked(parked), Match::Found { .. }) => applied.push(parked.id),
                (Origin::Parked(parked), Match::None(reason)) => {
                    if *reason != parked.reason {
                        reasons.push((parked.id, *reason));
                    }
                    match retry_delay(report, now).filter(|_| !parked.is_decided) {
                        Some(delay) => outcome.again.push((delay, parked.id)),
                        None => outcome.progress += 1,
                    }
                }
            }
        }
        let requests = outcome.requests.iter().enumerate();
        let advanced = requests.filter(|(at, r)| {
            !matches!(r.1, Progress::Waiting(_) | Progress::Unseen) || moved_on.contains(at)
        });
        outcome.progress += (advanced.count() + applied.len()) as i32;
        if !applied.is_empty() {
            statement!(unmatched_events, remove).run((applied,));
        }
        for (id, reason) in reasons {
            statement!(unmatched_events, set_reason).run((id, reason));
        }
    }

    fn count_duplicate(&mut self, index: usize) {
        let report = &self.reports[index];
        if self.origins[index].is_arrival() {
            self.repeats.push(report);
            self.tally.add(report.source, Figure::Duplicates, report.event.kind.name(), 1);
        }
    }

    fn save_counts(self) {
        Table(c"repeats").insert(&self.repeats, |report| {
            (report.received_at, report.source, &report.event.fingerprint.0, &report.payload_sha256)
        });
        self.tally.save();
    }
}

/// When to look again for the message of a reference that we made ourselves.
///
/// `reserve` queues no recheck for those, to stay fast. An event can only come before such a
/// message while its transaction is still open, so the wait grows with the reference's age.
fn retry_delay(report: &Report, now: Moment) -> Option<Span> {
    let age = now - ids::reference_made_at(report.event.reference.as_deref()?)?;
    let plausible = Span::hours(-1) < age && age < OPEN_TRANSACTION;
    // Powers of two, so that events of about one age share a row of the queue.
    plausible.then(|| Span(1 << age.max(Span::millis(50)).0.ilog2()))
}
