//! A provider's log against the ledger, both ways.
//!
//! Postgres sorts the log's lines and the period's messages into one order, on disk if need be,
//! and the two are read side by side, a page at a time.

use std::collections::BTreeMap;
use std::iter::{self, Peekable};

use foldhash::HashSet;
use postage_core::Vocabulary;
use postage_core::event::Kind;
use postage_core::ids::{MessageId, WalletId};
use postage_core::moment::{Moment, Span};
use postage_core::money::Amount;
use postage_core::reconciliation::{Logged, Sort, compare};
use postage_core::rules::{Fact, Policy};
use serde_json::{Value, json};

use super::booked::Message;
use super::findings::{Finding, Stored};
use super::{Origin, PAGE, Period, Run, RunRow};
use crate::error::{Error, Result};
use crate::pg::row::FromRow;
use crate::pg::session;
use crate::pg::statement::{Statement, statement};
use crate::sources::Source;

/// A log of this many lines, none of them ours, is far more likely a mistake than a finding each.
const STRANGE_LOG: i64 = 100;
/// More different words than this means free text, and would only bury the other findings.
const MAX_UNKNOWN_WORDS: usize = 100;

/// Lines, digest, matched and readable lines, and the extents of their times and their messages'.
type Totals = (i64, i64, i64, i64, Option<Moment>, Option<Moment>, Option<Moment>, Option<Moment>);

pub fn reconcile(
    source: &Source,
    upload: &str,
    origin: Origin,
    since: Option<Moment>,
    until: Option<Moment>,
) -> Result<RunRow> {
    let batches: Vec<Totals> = statement!(log_batches, totals).rows((source.id, upload));
    if batches.is_empty() {
        let hint = "Add its lines with postage.add_log_lines. An upload is kept for a day.";
        let earlier = statement!(reconciliations, of_upload).first((source.id, upload));
        let (id,) = earlier.ok_or_else(|| Error::not_found("upload", upload, hint))?;
        return Ok(Run { id, source: source.id, is_new: false, has_changed: false }.result());
    }
    let sum = |figure: fn(&Totals) -> i64| batches.iter().map(figure).fold(0, i64::wrapping_add);
    let (lines, matched) = (sum(|batch| batch.0), sum(|batch| batch.2));
    if lines > 0 && sum(|batch| batch.3) == 0 {
        return Err(Error::invalid(format!("no line has a status word of {}", source.provider))
            .hint("Check the source, and which column holds the status."));
    }
    if lines >= STRANGE_LOG && matched == 0 {
        return Err(Error::invalid(format!("none of the {lines} lines is about a message here"))
            .hint("Check the source, and which columns hold the ids and the recipient."));
    }
    let (first, last) = extent(&batches);
    let period = (since.or(first), until.or(last));
    let mut run = Run::of(source.id, origin, sum(|batch| batch.1), period, (lines, matched));
    recheck(&mut run);
    statement!(log_batches, open).run((source.id, upload));
    open_sent(source, period);
    compare_all(&mut run);
    statement!(log_batches, close).run(());
    statement!(reconciliations, close_sent).run(());
    statement!(log_batches, remove).run((source.id, upload, session::clock()));
    Ok(run.result())
}

/// The time that a log surely covers: where both its own times and its messages' sending lie.
///
/// Its times alone mislead when their zone is off, and its messages alone when one is a late open.
fn extent(batches: &[Totals]) -> Period {
    let first = |at: fn(&Totals) -> Option<Moment>| batches.iter().filter_map(at).min();
    let last = |at: fn(&Totals) -> Option<Moment>| batches.iter().filter_map(at).max();
    let sent = first(|batch| batch.6).zip(last(|batch| batch.7));
    let logged = first(|batch| batch.4).zip(last(|batch| batch.5));
    let both = sent.zip(logged).map(|(sent, logged)| {
        // Logs give whole seconds.
        (sent.0.max(logged.0), sent.1.min(logged.1 + Span::seconds(1)))
    });
    let extent = both.filter(|(first, last)| first < last).or(sent);
    extent.map(|(first, last)| (first, last + Span::TICK)).unzip()
}

fn open_sent(source: &Source, (since, until): Period) {
    // A message is sent before its hold expires, which bounds how early it was reserved.
    let (longest,): (Option<Span>,) = statement!(reconciliations, longest_hold).one(());
    let longest = longest.unwrap_or(Span(0)).max(Policy::default().hold_for);
    let reserved_since = since.map(|since| since + Span(-longest.0));
    statement!(reconciliations, open_sent).run((source.id, since, until, reserved_since));
}

/// Clears what the ledger has caught up with, such as by a webhook that was only late.
fn recheck(run: &mut Run) {
    let compared = [Sort::ContradictoryEvents, Sort::BilledNotCharged];
    let sorts = Sort::ALL.iter().filter(|sort| sort.is_lost_webhook()).chain(&compared);
    run.recheck(&sorts.copied().collect::<Vec<_>>(), |open| {
        let messages = Message::with_ids(open.iter().filter_map(|open| open.finding.message));
        let holds = |Stored { finding, .. }: &Stored| {
            let message = finding.message.and_then(|id| messages.get(&id));
            message.is_none_or(|m| compare(m.booked, finding.logged).any(|s| s == finding.sort))
        };
        open.iter().filter(|open| !holds(open)).map(|open| open.id).collect()
    });
}

struct Line {
    message: Option<MessageId>,
    id: Option<String>,
    number: i64,
    word: String,
    kind: Kind,
    time: Option<Moment>,
    units: Option<i32>,
    cost: Option<Amount>,
}

type LineRow = (
    Option<WalletId>,
    Option<Moment>,
    Option<String>,
    i64,
    String,
    Kind,
    Option<Moment>,
    Option<i32>,
    Option<Amount>,
);

impl Line {
    fn new((wallet, reserved_at, id, number, word, kind, time, units, cost): LineRow) -> Self {
        let message = wallet.zip(reserved_at);
        let message = message.map(|(wallet, reserved_at)| MessageId { wallet, reserved_at });
        Self { message, id, number, word, kind, time, units, cost }
    }

    fn json(&self) -> Value {
        let time = self.time.and_then(Moment::timestamp).map(|time| time.to_string());
        json!({ "line": self.number, "status": self.word, "kind": self.kind.name(), "id": self.id, "time": time })
    }
}

/// What the log says about one message, or about one id that no message has.
#[derive(Default)]
struct Entry {
    logged: Logged,
    /// The first of each kind.
    lines: Vec<Line>,
}

impl Entry {
    fn read(lines: &mut Peekable<impl Iterator<Item = Line>>) -> Option<Self> {
        let mut entry = Self::default();
        entry.add(lines.next()?);
        while let Some(line) = lines.next_if(|line| entry.takes(line)) {
            entry.add(line);
        }
        Some(entry)
    }

    fn takes(&self, line: &Line) -> bool {
        let first = &self.lines[0];
        line.message == first.message
            && (line.message.is_some() || line.id.is_some() && line.id == first.id)
    }

    fn add(&mut self, line: Line) {
        let Logged { seen, units, cost } = self.logged;
        let fact = Fact::Reported(line.kind);
        self.logged = Logged {
            seen: seen.with(fact),
            units: units.max(line.units),
            cost: cost.max(line.cost),
        };
        if !seen.has(fact) {
            self.lines.push(line);
        }
    }

    fn finding(&self, sort: Sort, subject: &str, message: Option<&Message>) -> Finding {
        let words: Vec<&str> = self.lines.iter().map(|line| line.word.as_str()).collect();
        let words = if words.is_empty() { "no line".into() } else { words.join(", ") };
        let detail = match (sort, message, self.logged.units) {
            (Sort::OtherSegmentCount, Some(message), Some(units)) => {
                format!("log: {units} segments; here: {}", message.booked.units)
            }
            (_, Some(message), _) => format!("log: {words}; here: {}", message.describe()),
            _ => format!("log: {words}; here: no one message with that id and recipient"),
        };
        Finding {
            message: message.map(|message| message.id),
            amount: message.map(|message| message.amount),
            logged: self.logged,
            lines: self.lines.iter().map(Line::json).collect(),
            ..Finding::plain(sort, subject.to_owned(), detail)
        }
    }
}

/// The pages of an open cursor.
fn pages<R: FromRow>(fetch: &'static Statement) -> impl Iterator<Item = Vec<R>> {
    iter::repeat_with(|| fetch.rows(())).take_while(|page| !page.is_empty())
}

fn compare_all(run: &mut Run) {
    let mut unknown_words: BTreeMap<String, (i64, Value)> = BTreeMap::new();
    let mut lines = (pages(statement!(log_batches, fetch)).flatten().map(Line::new))
        .inspect(|line| {
            let has_room = unknown_words.len() < MAX_UNKNOWN_WORDS;
            if line.kind == Kind::Unknown && (has_room || unknown_words.contains_key(&line.word)) {
                unknown_words.entry(line.word.clone()).or_insert_with(|| (0, line.json())).0 += 1;
            }
        })
        .peekable();
    let mut sent = pages(statement!(reconciliations, fetch_sent)).flat_map(Message::all).peekable();
    let order = |id: MessageId| (id.reserved_at, id.wallet);
    let mut pairs = iter::from_fn(|| {
        let next = lines.peek().and_then(|line| line.message).map(order);
        match sent.next_if(|message| next.is_none_or(|next| order(message.id) <= next)) {
            Some(message) if Some(order(message.id)) != next => {
                Some((Some(message), Entry::default()))
            }
            message => Some((message, Entry::read(&mut lines)?)),
        }
    });
    let answers = [Sort::MissingInLog, Sort::UnknownHere].map(|sort| run.has_open(sort));
    loop {
        session::check_for_interrupts();
        let page: Vec<_> = pairs.by_ref().take(PAGE).collect();
        if page.is_empty() {
            break;
        }
        compare_page(run, &page, answers);
    }
    drop(lines);
    let found = unknown_words.into_iter().map(|(word, (count, line))| Finding {
        lines: vec![line],
        ..Finding::plain(Sort::UnknownStatus, word, format!("log: {count} line(s) with this word"))
    });
    run.record(&found.collect::<Vec<_>>(), Vec::new(), |_| false);
}

/// `answers` says whether earlier runs have left messages missing, and ids unknown.
fn compare_page(run: &mut Run, page: &[(Option<Message>, Entry)], answers: [bool; 2]) {
    let id = |entry: &Entry| entry.lines.first().and_then(|line| line.message);
    let outside = page.iter().filter(|(message, _)| message.is_none());
    let outside = Message::with_ids(outside.filter_map(|(_, entry)| id(entry)));
    let (mut found, mut answered) = (Vec::new(), HashSet::default());
    for (message, entry) in page {
        let Some(message) = message.as_ref().or_else(|| outside.get(&id(entry)?)) else {
            // Lines about no sending, such as of an inbound message, are nobody's loss.
            if let Some(line) = entry.lines.iter().find(|line| line.kind != Kind::Ignored) {
                let place = || format!("line {} of run {}", line.number, run.id);
                found.push(entry.finding(
                    Sort::UnknownHere,
                    &line.id.clone().unwrap_or_else(place),
                    None,
                ));
            }
            continue;
        };
        let missing = entry.lines.is_empty().then_some(Sort::MissingInLog);
        let sorts = compare(message.booked, entry.logged).chain(missing);
        found.extend(sorts.map(|sort| entry.finding(sort, &message.reference, Some(message))));
        if answers[0] && missing.is_none() {
            answered.insert((Sort::MissingInLog, message.reference.as_str()));
        }
        if answers[1] {
            let ids = entry.lines.iter().filter_map(|line| line.id.as_deref());
            answered.extend(ids.map(|id| (Sort::UnknownHere, id)));
        }
    }
    let subjects = answered.iter().map(|(_, subject)| *subject).collect();
    run.record(&found, subjects, |known| answered.contains(&(known.sort, known.subject.as_str())));
}
