//! The one place that decides whether content may go, drops it and records that.

use foldhash::{HashMap, HashSet};
use postage_core::Vocabulary;
use postage_core::event::Event;
use postage_core::ids::{MessageId, SourceId, WalletId};
use postage_core::provider::{Provider, Request};
use postage_core::retention::{Content, LegalHolds};

use super::legal_holds;
use crate::backlog::Key;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::{Bytes, column};
use crate::{cluster, installation, settle, sources};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Skips rows that anybody else has locked.
    Retention,
    /// Waits for them.
    Erasure,
    /// Locks and writes nothing.
    Preview,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Dropped,
    Unapplied,
    LegalHold,
    Busy,
}

impl Fate {
    fn of(is_held: bool, is_unapplied: bool) -> Self {
        match (is_held, is_unapplied) {
            (true, _) => Self::LegalHold,
            (_, true) => Self::Unapplied,
            _ => Self::Dropped,
        }
    }
}

pub type StoredRequest = ([u8; 32], i64, SourceId);

pub struct Addressed {
    pub id: MessageId,
    pub reference: String,
    pub recipient: String,
    pub is_unapplied: bool,
}

/// Each method gives a fate for each item, in order.
pub struct Purge {
    mode: Mode,
    holds: LegalHolds,
    actor: String,
}

impl Purge {
    pub fn new(mode: Mode, actor: String) -> Self {
        Self { mode, holds: legal_holds::in_force(), actor }
    }

    /// `requests` must be in key order, in which `ingest` locks them too.
    pub fn bodies(&self, requests: &[StoredRequest]) -> Vec<Fate> {
        let unapplied: Vec<([u8; 32], SourceId)> =
            statement!(deletions, unapplied_requests).rows((column(requests, |row| &row.0),));
        let unapplied: HashSet<_> = unapplied.into_iter().collect();
        let judged = column(requests, |request @ (payload, variant, source)| {
            let is_held = self.holds.cover_source(*source)
                || self.holds.depend_on_messages()
                    && legal_holds::cover_events(&self.holds, *source, payload, &events(request));
            ((*payload, *variant), Fate::of(is_held, unapplied.contains(&(*payload, *source))))
        });
        let columns = |keys: &[Key]| (column(keys, |key| key.0), column(keys, |key| key.1));
        self.carry_out(
            Content::Bodies,
            judged,
            |keys| match self.mode {
                Mode::Retention if !cluster::is_distributed() => {
                    statement!(deletions, try_lock_requests).rows(columns(&keys))
                }
                _ => statement!(deletions, lock_requests).rows(columns(&keys)),
            },
            |keys| statement!(deletions, bodies).rows(columns(&keys)),
        )
    }

    pub fn addresses(&self, messages: &[Addressed]) -> Vec<Fate> {
        let judged = column(messages, |Addressed { id, reference, recipient, is_unapplied }| {
            let is_held = self.holds.cover(Some(id.wallet), Some(reference), Some(recipient));
            (reference.clone(), Fate::of(is_held, *is_unapplied))
        });
        let lock = |references: Vec<String>| {
            let references = column(&references, String::as_str);
            let locked = match self.mode {
                Mode::Retention => settle::try_lock(references),
                _ => settle::lock(references),
            };
            column(&locked, |message| message.reference.clone())
        };
        self.carry_out(Content::Addresses, judged, lock, |references| {
            statement!(deletions, addresses).rows((references,))
        })
    }

    pub fn receipts(&self, references: &[String]) -> Vec<Fate> {
        let rows: Vec<(String, Option<String>, Option<String>, bool)> =
            statement!(deletions, sends).rows((references.to_vec(),));
        let fates: HashMap<&String, Fate> = (rows.iter())
            .map(|(reference, recipient, wallet, is_in_outbox)| {
                let wallet = wallet.as_deref().map(WalletId::of);
                let is_held = self.holds.cover(wallet, Some(reference), recipient.as_deref());
                (reference, Fate::of(is_held, *is_in_outbox))
            })
            .collect();
        let lock = |references: Vec<String>| {
            firsts(match self.mode {
                Mode::Retention => statement!(deletions, try_lock_sends).rows((references,)),
                _ => statement!(deletions, lock_sends).rows((references,)),
            })
        };
        let judged = column(references, |reference| (reference.clone(), fates[reference]));
        self.carry_out(Content::Receipts, judged, lock, |references| {
            statement!(deletions, receipts).rows((references,))
        })
    }

    pub fn unmatched_events(&self, ids: &[i64]) -> Vec<Fate> {
        type Row = (i64, SourceId, Option<String>, Option<String>, bool);
        let rows: Vec<Row> = statement!(deletions, events).rows((ids.to_vec(),));
        let fates: HashMap<i64, Fate> = (rows.iter())
            .map(|(id, source, reference, recipient, is_parked)| {
                let reference = reference.as_deref();
                let is_held = self.holds.cover_source(*source)
                    || self.holds.cover(None, reference, recipient.as_deref())
                    || legal_holds::cover_references(&self.holds, Vec::from_iter(reference));
                (*id, Fate::of(is_held, *is_parked))
            })
            .collect();
        let lock = |ids: Vec<i64>| {
            firsts(match self.mode {
                Mode::Retention => statement!(deletions, try_lock_events).rows((ids,)),
                _ => statement!(deletions, lock_events).rows((ids,)),
            })
        };
        // One that has found its message meanwhile has left the table.
        let judged = column(ids, |id| (*id, fates.get(id).copied().unwrap_or(Fate::Dropped)));
        self.carry_out(Content::DismissedEvents, judged, lock, |ids| {
            statement!(deletions, dismissed_events).rows((ids,))
        })
    }

    /// Drops those of the items that may go and that `lock` gets.
    fn carry_out<K: Clone + Eq + std::hash::Hash>(
        &self,
        what: Content,
        judged: Vec<(K, Fate)>,
        lock: impl FnOnce(Vec<K>) -> Vec<K>,
        drop: impl FnOnce(Vec<K>) -> Vec<(i64,)>,
    ) -> Vec<Fate> {
        let due = judged.iter().filter(|(_, fate)| *fate == Fate::Dropped);
        let due: Vec<K> = due.map(|(key, _)| key.clone()).collect();
        if self.mode == Mode::Preview || due.is_empty() {
            return column(&judged, |(_, fate)| *fate);
        }
        let locked = lock(due);
        let mine: HashSet<K> = locked.iter().cloned().collect();
        self.record(what.name(), firsts(drop(locked)));
        column(&judged, |(key, fate)| match fate {
            Fate::Dropped if self.mode == Mode::Retention && !mine.contains(key) => Fate::Busy,
            fate => *fate,
        })
    }

    pub fn record(&self, what: &str, items: Vec<i64>) {
        if !items.is_empty() {
            let cause = if self.mode == Mode::Retention { "retention" } else { "erasure" };
            let row = (installation::stamp(), what, cause, &self.actor, items);
            statement!(deletions, record).run(row);
        }
    }
}

pub fn firsts<T>(rows: Vec<(T,)>) -> Vec<T> {
    rows.into_iter().map(|(first,)| first).collect()
}

/// The events of one request, read alone so that memory stays bounded. Empty if it is erased or unreadable.
pub fn events((payload_sha256, variant, source): &StoredRequest) -> Vec<Event> {
    session::check_for_interrupts();
    let stored: Option<(Provider, String, String, Bytes)> =
        statement!(deletions, request).first((payload_sha256, variant));
    let Some((provider, query, headers, Bytes(body))) = &stored else { return Vec::new() };
    let reference_field = &sources::with_ids(vec![*source])[0].reference_field;
    provider.parse(&Request { body, query, headers, reference_field }).unwrap_or_default()
}
