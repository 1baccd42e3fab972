//! Opening each finding once, and closing it.

use foldhash::HashMap;
use postage_core::Vocabulary;
use postage_core::event::Kind;
use postage_core::ids::{MessageId, SourceId, WalletId};
use postage_core::moment::Moment;
use postage_core::money::Amount;
use postage_core::reconciliation::{Logged, Sort};
use postage_core::rules::{Fact, Seen, Status};
use serde_json::Value;

use super::Run;
use crate::changes::Why;
use crate::installation;
use crate::pg::statement::statement;
use crate::pg::value::{Json, Word, column};

/// Why a finding is no longer open.
#[derive(Clone, Copy)]
pub enum Closing {
    /// A later look no longer shows it.
    Cleared,
    Settled,
    Dismissed,
}

/// Returns how many of them were open.
pub fn close(ids: Vec<i64>, closing: Closing, why: &Why) -> i64 {
    if ids.is_empty() {
        return 0;
    }
    let (state, reason) = match closing {
        Closing::Cleared => ("cleared", None),
        Closing::Settled => ("settled", why.reason.as_deref()),
        Closing::Dismissed => ("dismissed", why.reason.as_deref()),
    };
    statement!(findings, close).run((ids, installation::stamp(), state, reason, why.actor())) as i64
}

pub struct Finding {
    pub sort: Sort,
    pub subject: String,
    pub message: Option<MessageId>,
    pub amount: Option<Amount>,
    pub logged: Logged,
    pub detail: String,
    /// Objects with `line`, `status`, `kind`, `id` and `time`.
    pub lines: Vec<Value>,
}

impl Finding {
    pub fn plain(sort: Sort, subject: String, detail: String) -> Self {
        let logged = Logged::default();
        Self { sort, subject, message: None, amount: None, logged, detail, lines: Vec::new() }
    }

    /// What makes two findings one. A log that reports another outcome is news.
    pub fn identity(&self) -> (Sort, &str, Option<Status>) {
        let outcome = self.sort.is_lost_webhook().then(|| self.logged.seen.status());
        (self.sort, &self.subject, outcome)
    }
}

pub fn kind_of(line: &Value) -> Kind {
    line["kind"].as_str().and_then(Kind::from_name).unwrap_or(Kind::Unknown)
}

pub struct Stored {
    pub id: i64,
    pub source: SourceId,
    pub is_open: bool,
    /// Without its amount and detail.
    pub finding: Finding,
}

type StoredRow = (
    i64,
    SourceId,
    Word<Sort>,
    String,
    Option<WalletId>,
    Option<Moment>,
    Option<i32>,
    Option<Amount>,
    Json,
    bool,
);

fn stored(rows: Vec<StoredRow>) -> Vec<Stored> {
    let read = |(id, source, sort, subject, wallet, reserved_at, units, cost, lines, is_open): StoredRow| {
        let lines: Vec<Value> = serde_json::from_str(&lines.0).expect("lines are an array");
        let seen = lines.iter().map(|line| Fact::Reported(kind_of(line))).fold(Seen(0), Seen::with);
        let finding = Finding {
            message: wallet.zip(reserved_at).map(|(wallet, reserved_at)| MessageId { wallet, reserved_at }),
            logged: Logged { seen, units, cost },
            lines,
            ..Finding::plain(sort.0, subject, String::new())
        };
        Stored { id, source, is_open, finding }
    };
    rows.into_iter().map(read).collect()
}

/// The open findings about the messages that these findings are about.
pub fn open_beside(ids: &[i64]) -> Vec<Stored> {
    stored(statement!(findings, open_beside).rows((ids.to_vec(),)))
}

impl Run {
    /// Opens those that are not known yet, and clears the known ones about `subjects` for which
    /// `is_answered` holds.
    pub(super) fn record<'a>(
        &mut self,
        found: &'a [Finding],
        mut subjects: Vec<&'a str>,
        is_answered: impl Fn(&Finding) -> bool,
    ) {
        subjects.extend(found.iter().map(|finding| finding.subject.as_str()));
        if subjects.is_empty() {
            return;
        }
        let known = stored(statement!(findings, about).rows((self.source, subjects)));
        let mut ids: HashMap<_, Option<i64>> =
            known.iter().map(|known| (known.finding.identity(), Some(known.id))).collect();
        let (mut new, mut again) = (Vec::new(), Vec::new());
        for finding in found {
            match ids.insert(finding.identity(), None) {
                Some(id) => again.extend(id),
                None => new.push(finding),
            }
        }
        statement!(findings, shown_again).run((again, self.id));
        let answered = known.iter().filter(|known| known.is_open && is_answered(&known.finding));
        self.clear(answered.map(|known| known.id).collect());
        if new.is_empty() {
            return;
        }
        self.has_changed = true;
        statement!(findings, add).run((
            self.id,
            installation::stamp(),
            self.source,
            column(&new, |finding| Word(finding.sort)),
            column(&new, |finding| &finding.subject),
            column(&new, |finding| finding.message.map(|id| id.wallet)),
            column(&new, |finding| finding.message.map(|id| id.reserved_at)),
            column(&new, |finding| finding.amount),
            column(&new, |finding| finding.logged.units),
            column(&new, |finding| finding.logged.cost),
            column(&new, |finding| &finding.detail),
            column(&new, |finding| Json::from(Value::from(finding.lines.as_slice()))),
        ));
    }

    /// Clears, a page at a time, those open findings of some sorts that `gone` picks.
    pub(super) fn recheck(&mut self, sorts: &[Sort], gone: impl Fn(&[Stored]) -> Vec<i64>) {
        let (sorts, mut after) = (column(sorts, |sort| Word(*sort)), 0);
        loop {
            let page = stored(statement!(findings, open_after).rows((self.source, after, &sorts)));
            let Some(last) = page.iter().map(|open| open.id).max() else { return };
            self.clear(gone(&page));
            after = last;
        }
    }

    pub(super) fn has_open(&self, sort: Sort) -> bool {
        statement!(findings, any_open).one::<(bool,), _>((self.source, Word(sort))).0
    }

    fn clear(&mut self, ids: Vec<i64>) {
        self.has_changed |= close(ids, Closing::Cleared, &Why::default()) > 0;
    }
}
