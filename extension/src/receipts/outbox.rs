//! Locked rows of the outbox, and the moves between a receipt's stages.

use foldhash::HashMap;
use postage_core::ids::{SourceId, WalletId};
use postage_core::moment::{Moment, Span};
use postage_core::receipt::{self, Stage};
use postage_core::rules::Seen;

use super::funding;
use crate::installation;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::{Word, column};

/// The views show at once when an event resolves a receipt. This only clears its row away.
const UNCERTAIN_RECHECK: Span = Span::hours(1);
pub const NEVER: Moment = Moment(i64::MAX);

/// Something that happened to a receipt, other than an attempt.
pub struct Step {
    pub payment: String,
    pub reference: Option<String>,
    pub name: &'static str,
    pub reason: String,
}

pub fn record_steps(steps: &[Step], actor: &str) {
    if !steps.is_empty() {
        statement!(payments, add_steps).run((
            installation::stamp(),
            actor,
            column(steps, |step| &step.payment),
            column(steps, |step| &step.reference),
            column(steps, |step| step.name),
            column(steps, |step| &step.reason),
        ));
    }
}

pub struct Entry {
    pub reference: String,
    pub payment: String,
    pub wallet: WalletId,
    pub stage: Stage,
    queued_at: Moment,
    pub due_at: Moment,
    pub key_until: Option<Moment>,
    pub attempts: i32,
    pub retries: i32,
    pub source: Option<SourceId>,
    pub in_doubt: bool,
    problem: Option<String>,
    /// What is known of its message, once there is one.
    pub seen: Option<Seen>,
    /// An application has reserved a message of its own under this reference.
    pub is_taken: bool,
    ending: Option<Stage>,
    changed: bool,
    steps: Vec<Step>,
}

pub type Row = (
    String,
    String,
    WalletId,
    Word<Stage>,
    Moment,
    Moment,
    Option<Moment>,
    i32,
    i32,
    Option<SourceId>,
    bool,
    Option<String>,
);

/// Rows that were just locked, each with what is known of its message.
pub fn entries(rows: Vec<Row>) -> Vec<Entry> {
    if rows.is_empty() {
        return Vec::new();
    }
    let messages: Vec<(String, Seen, bool)> =
        statement!(sends, messages).rows((column(&rows, |row| &row.0),));
    let messages: HashMap<String, (Seen, bool)> = messages
        .into_iter()
        .map(|(reference, seen, is_ours)| (reference, (seen, is_ours)))
        .collect();
    let entry = |row: Row| {
        let (reference, payment, wallet, Word(stage), queued_at, due_at, key_until, ..) = row;
        let (.., attempts, retries, source, in_doubt, problem) = row;
        let message = messages.get(&reference);
        Entry {
            seen: message.filter(|message| message.1).map(|message| message.0),
            is_taken: message.is_some_and(|message| !message.1),
            reference,
            payment,
            wallet,
            stage,
            queued_at,
            due_at,
            key_until,
            attempts,
            retries,
            source,
            in_doubt,
            problem,
            ending: None,
            changed: false,
            steps: Vec::new(),
        }
    };
    rows.into_iter().map(entry).collect()
}

pub fn lock(references: Vec<&str>) -> Vec<Entry> {
    entries(statement!(outbox, lock).rows((references,)))
}

impl Entry {
    pub fn is_open(&self) -> bool {
        self.stage < Stage::Releasing
    }

    /// The stage as users see it.
    pub fn shown(&self) -> Stage {
        self.ending.unwrap_or(self.stage)
    }

    pub fn note(&mut self, name: &'static str, reason: &str) {
        let (payment, reference) = (self.payment.clone(), Some(self.reference.clone()));
        self.steps.push(Step { payment, reference, name, reason: reason.to_owned() });
    }

    pub fn move_to(&mut self, stage: Stage, due_at: Moment, problem: Option<&str>) {
        (self.stage, self.due_at, self.changed) = (stage, due_at, true);
        self.problem = problem.map(str::to_owned);
    }

    pub fn wait(&mut self, now: Moment, problem: &str) {
        self.move_to(Stage::Waiting, now + receipt::patience(now - self.queued_at), Some(problem));
    }

    /// Notes that the message may have gone out.
    pub fn doubt(&mut self, cause: &str) {
        self.note("doubted", cause);
        (self.in_doubt, self.problem) = (true, Some(cause.to_owned()));
    }

    /// Leaves it to a provider's event or a person.
    pub fn make_uncertain(&mut self, now: Moment) {
        let cause = self.problem.take();
        self.move_to(Stage::Uncertain, now + UNCERTAIN_RECHECK, cause.as_deref());
    }

    pub fn has_key_at(&self, time: Moment) -> bool {
        self.key_until.is_some_and(|until| until > time)
    }

    /// A message that may have gone out keeps its hold, for its events or expiry to settle.
    pub fn end(&mut self, ending: Stage, now: Moment) {
        let frees_hold = ending != Stage::Sent && !self.in_doubt && self.seen.is_some();
        self.move_to(if frees_hold { Stage::Releasing } else { ending }, now, None);
        self.ending = Some(ending);
    }

    /// Takes in what has happened since it was last written: events, and the end of its lease.
    pub fn catch_up(&mut self, now: Moment) {
        if !self.is_open() {
            return;
        }
        if self.stage == Stage::Sending && self.due_at <= now {
            self.doubt("its sender did not report back before the lease ended");
            (self.stage, self.changed) = (Stage::Queued, true);
        }
        if self.seen.is_some_and(Seen::provider_has_reported) {
            self.note("confirmed", "the provider has reported on the message, so it did go out");
            self.end(Stage::Sent, now);
        } else if self.stage == Stage::Queued && self.in_doubt && !self.has_key_at(now) {
            self.make_uncertain(now);
        }
    }
}

/// Writes the changes, and frees the holds of ended messages as far as their wallets are free.
pub fn save(mut entries: Vec<Entry>, on_behalf_of: Option<&str>) {
    let ended: Vec<&Entry> = entries.iter().filter(|entry| entry.ending.is_some()).collect();
    if !ended.is_empty() {
        statement!(payments, end).run((
            column(&ended, |entry| &entry.payment),
            column(&ended, |entry| &entry.reference),
            column(&ended, |entry| entry.ending.map(Word)),
        ));
    }
    let steps: Vec<Step> = entries.iter_mut().flat_map(|entry| entry.steps.drain(..)).collect();
    record_steps(&steps, &session::actor(on_behalf_of));
    funding::release(entries.iter_mut().filter(|entry| entry.stage == Stage::Releasing).collect());

    let changed = entries.iter().filter(|entry| entry.changed);
    let (kept, done): (Vec<&Entry>, Vec<&Entry>) =
        changed.partition(|entry| entry.stage <= Stage::Releasing);
    if !done.is_empty() {
        statement!(outbox, remove).run((column(&done, |entry| &entry.reference),));
    }
    if !kept.is_empty() {
        statement!(outbox, save).run((
            column(&kept, |entry| &entry.reference),
            column(&kept, |entry| Word(entry.stage)),
            column(&kept, |entry| entry.due_at),
            column(&kept, |entry| entry.key_until),
            column(&kept, |entry| entry.attempts),
            column(&kept, |entry| entry.retries),
            column(&kept, |entry| entry.source),
            column(&kept, |entry| entry.in_doubt),
            column(&kept, |entry| &entry.problem),
        ));
    }
}
