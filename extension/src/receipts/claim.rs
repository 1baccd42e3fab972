//! Handing receipts to a sender, each under a lease and with its attempt written first.

use std::cell::Cell;

use foldhash::HashMap;
use postage_core::ids::{SourceId, WalletId};
use postage_core::moment::{Moment, Span};
use postage_core::receipt::template::Facts;
use postage_core::receipt::{self, Content, Stage};
use postage_core::rules::Fact;

use super::funding::{self, Wanted};
use super::outbox::{self, Entry, Row};
use super::sends::{self, Send};
use super::templates::Templates;
use super::{decisions, pauses};
use crate::installation;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::column;
use crate::sweep::{self, Sweep};

/// A claim reads on past receipts that cannot go, but not without end.
const MAX_ROUNDS: usize = 10;
/// Of waiting receipts looked at again in one claim, and of rows in each round after the first.
const PAGE: usize = 100;
/// Of one wallet's receipts that are set aside together when it refuses one.
const MAX_SET_ASIDE: i64 = 20_000;

pub struct Sender<'a> {
    pub source: Option<SourceId>,
    pub lease: Span,
    /// How long the provider remembers an idempotency key.
    pub key_window: Option<Span>,
    pub sent_from: Option<&'a str>,
}

pub struct Claimed {
    pub reference: String,
    pub attempt: i32,
    pub payment: String,
    pub recipient: String,
    pub content: Content,
    pub lease_until: Moment,
    is_replay: bool,
    /// Of the template, when this claim rendered the content.
    version: Option<i32>,
}

struct Claim<'a> {
    sender: &'a Sender<'a>,
    now: Moment,
    room: usize,
    templates: Templates,
    claimed: Vec<Claimed>,
}

thread_local! {
    static SWEEP: Cell<Sweep> = const { Cell::new(Sweep::NEW) };
}

pub fn claim(sender: &Sender, wanted: usize) -> Vec<Claimed> {
    let now = session::clock();
    let room = pauses::allowance(sender.source, wanted, now);
    let mut claim =
        Claim { sender, now, room, templates: Templates::default(), claimed: Vec::new() };
    for round in 0..MAX_ROUNDS {
        if claim.room == 0 {
            break;
        }
        let limit = if round == 0 { claim.room } else { claim.room.max(PAGE) };
        let mut rows: Vec<Row> = sweep::start(&SWEEP, |from| {
            statement!(outbox, due).rows((Moment(from), claim.now, limit as i64))
        });
        // Rows past the room may be left as they are, and must be read again.
        if let Some(row) = rows.iter().take(claim.room).next_back() {
            sweep::reached(&SWEEP, row.5.0);
        }
        let is_last = rows.is_empty();
        if round == 0 {
            rows.extend(statement!(outbox, due_again).rows((now, limit.max(PAGE) as i64)));
            rows.sort_by_key(|row| row.5);
        }
        claim.take(outbox::entries(rows));
        if is_last {
            break;
        }
    }
    claim.save()
}

impl Claim<'_> {
    fn lease_until(&self) -> Moment {
        self.now + self.sender.lease
    }

    fn take(&mut self, mut entries: Vec<Entry>) {
        let mut candidates: Vec<&mut Entry> =
            entries.iter_mut().filter_map(|entry| self.may_go(entry).then_some(entry)).collect();
        let mut refusing = HashMap::default();
        while self.room > 0 && !candidates.is_empty() {
            let next = candidates.drain(..self.room.min(candidates.len())).collect();
            self.lease(next, &mut refusing);
            candidates.retain_mut(|entry| {
                let problem = refusing.get(&entry.wallet).filter(|_| entry.seen.is_none());
                problem.inspect(|problem| entry.wait(self.now, problem)).is_none()
            });
        }
        outbox::save(entries, None);
        for (wallet, problem) in refusing {
            let due_at = self.now + receipt::patience(Span(0));
            statement!(outbox, set_aside).run((wallet, due_at, problem, MAX_SET_ASIDE));
        }
    }

    /// Whether this sender may try it now. If not, it is moved to where it belongs.
    fn may_go(&self, entry: &mut Entry) -> bool {
        entry.catch_up(self.now);
        if !entry.is_open() {
            return false;
        }
        let has = |fact| entry.seen.is_some_and(|seen| seen.has(fact));
        let (is_cancelled, is_expired) = (has(Fact::Cancelled), has(Fact::Expired));
        let is_repeat_safe =
            self.shares_key(entry) && entry.has_key_at(self.lease_until()) && !is_cancelled;
        if entry.stage == Stage::Uncertain || entry.in_doubt && !is_repeat_safe {
            entry.make_uncertain(self.now);
        } else if is_cancelled {
            entry.note("cancelled", "its message was cancelled");
            entry.end(Stage::Cancelled, self.now);
        } else if entry.is_taken {
            decisions::renew(entry, "another message has taken its reference", self.now);
        } else if is_expired && !entry.in_doubt {
            // Sent without a hold, it could take its wallet below the floor.
            decisions::renew(entry, "its hold expired before it could be sent", self.now);
        } else {
            return true;
        }
        false
    }

    fn shares_key(&self, entry: &Entry) -> bool {
        self.sender.key_window.is_some() && entry.source == self.sender.source
    }

    fn lease(&mut self, entries: Vec<&mut Entry>, refusing: &mut HashMap<WalletId, String>) {
        let (time_zone,): (String,) = statement!(installation, time_zone).one(());
        let sends = sends::load(column(&entries, |entry| entry.reference.as_str()), &time_zone);
        let ready = entries.into_iter().filter_map(|entry| {
            let claimed = self.prepare(entry, &sends[&entry.reference], &time_zone)?;
            Some((entry, claimed))
        });
        let ready: Vec<(&mut Entry, Claimed)> = ready.collect();
        let new = ready.iter().filter(|(entry, _)| entry.seen.is_none()).map(|(_, claimed)| {
            let send = &sends[&claimed.reference];
            let recipient = send.recipient.as_deref().unwrap_or_default();
            Wanted { reference: &claimed.reference, recipient, wallet: send.wallet.as_deref() }
        });
        let mut problems = funding::hold(&new.collect::<Vec<_>>()).into_iter();
        for (entry, claimed) in ready {
            if entry.seen.is_none()
                && let Some(problem) = problems.next().flatten()
            {
                entry.wait(self.now, &problem);
                refusing.insert(entry.wallet, problem);
                continue;
            }
            // A key counts from its first use, and only if every attempt carried it.
            entry.key_until = match entry.attempts {
                0 => self.sender.key_window.map(|window| self.now + window),
                _ => entry.key_until.filter(|_| self.shares_key(entry)),
            };
            (entry.attempts, entry.source) = (claimed.attempt, self.sender.source);
            entry.move_to(Stage::Sending, claimed.lease_until, None);
            self.claimed.push(claimed);
            self.room -= 1;
        }
    }

    fn prepare(&mut self, entry: &mut Entry, send: &Send, time_zone: &str) -> Option<Claimed> {
        let Some(recipient) = &send.recipient else {
            entry.note("failed", "its address and content were erased");
            entry.end(Stage::Failed, self.now);
            return None;
        };
        let Some(recipient) = receipt::mailbox(recipient) else {
            entry.move_to(Stage::Waiting, outbox::NEVER, Some(sends::NO_ADDRESS));
            return None;
        };
        let (version, content) = match &send.wording.content {
            Some(content) => (None, content.clone()),
            None => {
                let facts = Facts {
                    payment: &entry.payment,
                    amount: send.amount.into(),
                    currency: &send.currency,
                    settled_at: &send.settled_at,
                    time_zone,
                    data: send.wording.data.as_deref(),
                };
                session::check_for_interrupts();
                let rendered = self.templates.render(send.wording.template_name()?, &facts);
                let (version, content) =
                    rendered.inspect_err(|problem| entry.wait(self.now, problem)).ok()?;
                (Some(version), content)
            }
        };
        Some(Claimed {
            reference: entry.reference.clone(),
            attempt: entry.attempts + 1,
            payment: entry.payment.clone(),
            recipient,
            content,
            lease_until: self.lease_until(),
            is_replay: entry.in_doubt,
            version,
        })
    }

    fn save(self) -> Vec<Claimed> {
        let rows = &self.claimed;
        if rows.is_empty() {
            return self.claimed;
        }
        session::require_durable_commit();
        let rendered: Vec<&Claimed> = rows.iter().filter(|row| row.version.is_some()).collect();
        statement!(sends, set_content).run((
            column(&rendered, |row| &row.reference),
            column(&rendered, |row| row.version),
            column(&rendered, |row| &row.content.subject),
            column(&rendered, |row| &row.content.text),
            column(&rendered, |row| &row.content.html),
        ));
        statement!(attempts, add).run((
            installation::stamp(),
            self.lease_until(),
            self.sender.source,
            session::actor(None),
            self.sender.sent_from,
            column(rows, |row| &row.reference),
            column(rows, |row| row.attempt),
            column(rows, |row| row.is_replay),
            column(rows, |row| receipt::digest(&row.reference, row.content.parts())),
        ));
        self.claimed
    }
}
