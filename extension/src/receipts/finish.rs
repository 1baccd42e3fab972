//! Taking senders' word on their attempts.

use std::collections::BTreeMap;

use foldhash::HashMap;
use postage_core::ids::SourceId;
use postage_core::moment::{Moment, Span};
use postage_core::receipt::{self, MAX_RETRIES, Outcome, Stage};

use super::outbox::{self, Entry};
use super::pauses;
use crate::error::{Error, Result};
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::{Word, column};
use crate::settle::sending;
use crate::{installation, sources};

pub struct Report<'a> {
    pub reference: &'a str,
    pub attempt: i32,
    pub outcome: Outcome,
    pub provider_message_id: Option<&'a str>,
    pub detail: Option<&'a str>,
    pub retry_after: Option<Span>,
}

pub struct Finished {
    pub payment: String,
    /// `finished`, `repeated`, or `fenced` when the receipt had moved on without this attempt.
    pub outcome: &'static str,
}

struct Attempt {
    payment: String,
    source: Option<SourceId>,
    claimed_at: Moment,
    said: Option<(Outcome, Option<String>)>,
}

type Row = (String, i32, String, Option<SourceId>, Moment, Option<Word<Outcome>>, Option<String>);

fn attempts(reports: &[Report]) -> HashMap<(String, i32), Attempt> {
    let keys =
        (column(reports, |report| report.reference), column(reports, |report| report.attempt));
    let attempt = |(reference, number, payment, source, claimed_at, outcome, id): Row| {
        let said = outcome.map(|outcome| (outcome.0, id));
        ((reference, number), Attempt { payment, source, claimed_at, said })
    };
    statement!(attempts, find).rows(keys).into_iter().map(attempt).collect()
}

/// A result per report, in order.
pub fn finish(reports: &[Report]) -> Vec<Result<Finished>> {
    let mut entries = outbox::lock(column(reports, |report| report.reference));
    let mut open: HashMap<String, &mut Entry> =
        (entries.iter_mut().filter(|entry| entry.is_open()))
            .map(|entry| (entry.reference.clone(), entry))
            .collect();
    let (mut attempts, now) = (attempts(reports), session::clock());
    let mut new: Vec<(&Report, Option<SourceId>, Moment)> = Vec::new();
    let results = reports.iter().map(|report| {
        let attempt = attempts.get_mut(&(report.reference.to_owned(), report.attempt));
        let attempt = attempt.ok_or_else(|| {
            let hint = "Pass the reference and attempt that postage.claim_receipts returned.";
            Error::not_found(
                &format!("attempt {} of message", report.attempt),
                report.reference,
                hint,
            )
        })?;
        let said = (report.outcome, report.provider_message_id.map(str::to_owned));
        let outcome = match &attempt.said {
            Some(first) if *first == said => "repeated",
            Some(_) => return Err(Error::reused("this attempt", "outcome or provider message id")),
            None => {
                attempt.said = Some(said);
                new.push((report, attempt.source, attempt.claimed_at));
                apply(report, &attempt.payment, open.get_mut(report.reference), now)
            }
        };
        Ok(Finished { payment: attempt.payment.clone(), outcome })
    });
    let results = results.collect();
    if !new.is_empty() {
        statement!(attempts, add_outcomes).run((
            installation::stamp(),
            column(&new, |row| row.0.reference),
            column(&new, |row| row.0.attempt),
            column(&new, |row| Word(row.0.outcome)),
            column(&new, |row| row.0.provider_message_id),
            column(&new, |row| row.0.detail),
        ));
    }
    tell_sources(new);
    outbox::save(entries, None);
    results
}

/// That an email went out is true whoever says it, and when. All else needs the current lease.
fn apply(
    report: &Report,
    payment: &str,
    entry: Option<&mut &mut Entry>,
    now: Moment,
) -> &'static str {
    match entry.filter(|entry| entry.is_open()) {
        Some(entry) if report.outcome == Outcome::Sent => entry.end(Stage::Sent, now),
        Some(entry) if entry.stage == Stage::Sending && entry.attempts == report.attempt => {
            not_sent(report, entry, now);
        }
        None if report.outcome == Outcome::Sent => {
            let ending = (vec![payment], vec![report.reference], vec![Word(Stage::Sent)]);
            if statement!(payments, end).run(ending) == 0 {
                return "fenced";
            }
        }
        _ => return "fenced",
    }
    "finished"
}

fn not_sent(report: &Report, entry: &mut Entry, now: Moment) {
    let (outcome, attempt) = (report.outcome, report.attempt);
    // What stops the whole account is not this receipt's fault, and never makes it fail.
    let is_own = outcome.pause().is_none();
    entry.retries += i32::from(is_own);
    if outcome == Outcome::Unknown {
        entry.doubt(&format!("the provider's answer to attempt {attempt} is unknown"));
    }
    match outcome.leads_to(entry.in_doubt, entry.has_key_at(now), entry.retries) {
        Stage::Queued => {
            let [chance] = session::random();
            let delay = receipt::backoff(attempt, report.retry_after.filter(|_| is_own), chance);
            let problem = format!("attempt {attempt} ended as {outcome}");
            entry.move_to(Stage::Queued, now + delay, Some(&problem));
        }
        Stage::Uncertain => entry.make_uncertain(now),
        ending => {
            let reason = match outcome {
                Outcome::Refused => "the provider refused it".to_owned(),
                _ => format!("the provider did not take it in {MAX_RETRIES} tries"),
            };
            entry.note("failed", &reason);
            entry.end(ending, now);
        }
    }
}

/// Marks messages as sent, and begins or ends each source's pause.
fn tell_sources(reports: Vec<(&Report, Option<SourceId>, Moment)>) {
    let mut by_source: BTreeMap<Option<SourceId>, Vec<(&Report, Moment)>> = BTreeMap::new();
    for (report, source, claimed_at) in reports {
        by_source.entry(source).or_default().push((report, claimed_at));
    }
    for (id, reports) in by_source {
        let sent = || reports.iter().filter(|row| row.0.outcome == Outcome::Sent);
        if let Some(claimed_at) = sent().map(|row| row.1).max() {
            pauses::lift(id, claimed_at);
        }
        let pauses = reports.iter().filter_map(|(report, _)| {
            let length = report.outcome.pause()?;
            Some((report.retry_after.unwrap_or(length), report.outcome))
        });
        if let Some((length, outcome)) = pauses.max() {
            pauses::begin(id, outcome, length);
        }
        let source = id.and_then(|id| sources::with_ids(vec![id]).pop());
        let (with_id, without): (Vec<&Report>, Vec<&Report>) = (sent().map(|row| row.0))
            .partition(|report| source.is_some() && report.provider_message_id.is_some());
        if let Some(source) = source.filter(|_| !with_id.is_empty()) {
            // A message keeps its first provider id. Any other stays with its attempt.
            let references = column(&with_id, |report| Some(report.reference));
            sending::mark_sent(&source, &references, &column(&with_id, |r| r.provider_message_id));
        }
        sending::mark_sent_without_ids(column(&without, |report| report.reference));
    }
}
