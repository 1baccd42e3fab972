//! The only writer of transfers and of wallets' totals.

use std::cell::RefCell;

use foldhash::HashMap;
use postage_core::Vocabulary;
use postage_core::chain::{self, Entry, Link};
use postage_core::ids::WalletId;
use postage_core::moment::{Moment, Span};
use postage_core::money::{Amount, Money};
use postage_core::wallet::{Cause, Lane, Posting, Totals};

use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::{RowAddress, column};

pub struct Transfer {
    pub posting: Posting,
    pub amount: Amount,
    pub cause: Cause,
    /// The message's `reserved_at` and channel.
    pub message: Option<(Moment, String)>,
    pub fingerprint_head: Option<i64>,
    pub note: Option<Box<Note>>,
}

/// What a caller said about a transfer.
pub struct Note {
    pub idempotency_key: Option<String>,
    pub reason: Option<String>,
    pub posted_by: String,
}

struct Locked {
    wallet: WalletId,
    address: RowAddress,
    totals: Totals,
    stamp: Moment,
    link: Link,
    changed: bool,
}

/// One lane of some wallets, locked until the transaction ends, and the transfers to add to it.
pub struct Ledger {
    lane: Lane,
    now: Moment,
    /// In the order of their ids.
    wallets: Vec<Locked>,
    transfers: Vec<(WalletId, Moment, Transfer)>,
}

thread_local! {
    /// Where this transaction last left each applications' lane. Finding the row by its key walks
    /// all the versions that the transaction has made, so a long run of calls would be quadratic.
    static LAST_WRITTEN: RefCell<(Moment, HashMap<WalletId, RowAddress>)> =
        RefCell::new((Moment(0), HashMap::default()));
}

fn last_written<T>(visit: impl FnOnce(&mut HashMap<WalletId, RowAddress>) -> T) -> T {
    let transaction = session::transaction_start();
    LAST_WRITTEN.with_borrow_mut(|(of, addresses)| {
        if *of != transaction {
            (*of, *addresses) = (transaction, HashMap::default());
        }
        visit(addresses)
    })
}

pub fn open_lanes(wallet: WalletId, stamp: Moment) {
    statement!(lanes, open).run((wallet, stamp, Lane::ALL.to_vec(), chain::START));
    statement!(summaries, open).run((wallet, stamp, Lane::ALL.to_vec()));
}

impl Ledger {
    /// Locks in the order of ids, so that two callers cannot deadlock. Unknown ids are left out.
    pub fn lock(lane: Lane, wallets: impl IntoIterator<Item = WalletId>) -> Self {
        let mut ids: Vec<WalletId> = wallets.into_iter().collect();
        ids.sort_unstable();
        ids.dedup();
        let mut rows: Vec<(WalletId, RowAddress, Money, Money, Moment, Link)> = Vec::new();
        if let [id] = ids[..]
            && lane == Lane::Applications
            && let Some(address) = last_written(|addresses| addresses.get(&id).copied())
        {
            rows = statement!(lanes, lock_at).rows((address, id, lane));
        }
        if rows.is_empty() {
            rows = match ids[..] {
                [] => rows,
                [id] => statement!(lanes, lock_one).rows((id, lane)),
                _ => statement!(lanes, lock).rows((ids, lane)),
            };
        }
        let wallets =
            rows.into_iter().map(|(wallet, address, balance, held, stamp, link)| Locked {
                wallet,
                address,
                totals: Totals { balance, held },
                stamp,
                link,
                changed: false,
            });
        Self { lane, now: session::clock(), wallets: wallets.collect(), transfers: Vec::new() }
    }

    fn position(&self, wallet: WalletId) -> Option<usize> {
        self.wallets.binary_search_by_key(&wallet, |locked| locked.wallet).ok()
    }

    /// This lane's part of a wallet's totals.
    pub fn totals(&self, wallet: WalletId) -> Option<Totals> {
        self.position(wallet).map(|at| self.wallets[at].totals)
    }

    /// Marks the lane as written, which makes a spender with an older snapshot fail and retry.
    pub fn touch(&mut self, wallet: WalletId) {
        self.change(wallet);
    }

    /// Makes sure that no later row of these wallets is stamped before a time.
    pub fn close_before(&mut self, until: Moment) {
        for locked in &mut self.wallets {
            (locked.stamp, locked.changed) = (locked.stamp.max(until), true);
        }
    }

    fn change(&mut self, wallet: WalletId) -> &mut Locked {
        let at = self.position(wallet).expect("a wallet is locked before it is written");
        self.wallets[at].changed = true;
        &mut self.wallets[at]
    }

    /// Gives a new row the lane's next stamp, later than `after`, and adds it to the running hash.
    pub fn append(
        &mut self,
        wallet: WalletId,
        tag: u8,
        after: Option<Moment>,
        fields: impl FnOnce(&mut Entry, Moment),
    ) -> Moment {
        let now = self.now;
        let locked = self.change(wallet);
        locked.stamp = now.max(locked.stamp.max(after.unwrap_or(locked.stamp)) + Span::TICK);
        let mut entry = Entry::after(&locked.link);
        fields(entry.raw(&[tag]).number(locked.stamp.0), locked.stamp);
        locked.link = entry.link();
        locked.stamp
    }

    /// Counts a hold, whose row is the message itself.
    pub fn hold(&mut self, wallet: WalletId, posting: Posting, amount: Amount) {
        self.change(wallet).totals.post(posting, amount);
    }

    pub fn post(&mut self, wallet: WalletId, transfer: Transfer) {
        let Transfer { posting, amount, cause, message, fingerprint_head, note } = &transfer;
        let reserved_at = message.as_ref().map(|message| message.0);
        let note = note.as_deref();
        let posted_at = self.append(wallet, b'T', reserved_at, |entry, _| {
            entry
                .number(reserved_at.map_or(0, |at| at.0))
                .number(amount.millionths())
                .number(fingerprint_head.unwrap_or(0))
                .code(posting.step.code())
                .code(posting.debit.code())
                .code(posting.credit.code())
                .code(cause.code())
                .text(message.as_ref().map_or("", |message| &message.1))
                .text(note.and_then(|note| note.idempotency_key.as_deref()).unwrap_or(""))
                .text(note.and_then(|note| note.reason.as_deref()).unwrap_or(""))
                .text(note.map_or("", |note| &note.posted_by));
        });
        self.change(wallet).totals.post(*posting, *amount);
        self.transfers.push((wallet, posted_at, transfer));
    }

    pub fn save(mut self) {
        self.insert_transfers();
        self.wallets.retain(|locked| locked.changed);
        let rows = &self.wallets;
        let written: Vec<(WalletId, RowAddress)> = match &rows[..] {
            [] => return,
            [only] => statement!(lanes, save_one).rows((
                only.address,
                only.wallet,
                only.totals.balance,
                only.totals.held,
                only.stamp,
                only.link,
            )),
            _ => statement!(lanes, save).rows((
                column(rows, |row| row.address),
                column(rows, |row| row.wallet),
                column(rows, |row| row.totals.balance),
                column(rows, |row| row.totals.held),
                column(rows, |row| row.stamp),
                column(rows, |row| row.link),
            )),
        };
        assert_eq!(written.len(), rows.len(), "a locked lane stays where it is");
        if self.lane == Lane::Applications {
            last_written(|addresses| addresses.extend(written));
        }
    }

    fn insert_transfers(&self) {
        let rows = &self.transfers;
        if rows.is_empty() {
            return;
        }
        // A column of NULLs can be left out, and the worker's transfers have no notes.
        let noted = if rows.iter().any(|row| row.2.note.is_some()) { &rows[..] } else { &[] };
        statement!(transfers, insert).run((
            self.lane,
            column(rows, |row| row.0),
            column(rows, |row| row.1),
            column(rows, |row| row.2.amount),
            column(rows, |row| row.2.message.as_ref().map(|message| message.0)),
            column(rows, |row| row.2.fingerprint_head),
            column(rows, |row| row.2.posting.step),
            column(rows, |row| row.2.posting.debit),
            column(rows, |row| row.2.posting.credit),
            column(rows, |row| row.2.cause),
            column(rows, |row| row.2.message.as_ref().map(|message| &message.1)),
            column(noted, |row| row.2.note.as_ref().and_then(|note| note.idempotency_key.as_ref())),
            column(noted, |row| row.2.note.as_ref().and_then(|note| note.reason.as_ref())),
            column(noted, |row| row.2.note.as_ref().map(|note| &note.posted_by)),
        ));
    }
}
