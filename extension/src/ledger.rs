//! The only writer of transfers and of wallets' totals.

mod lanes;

use postage_core::Vocabulary;
use postage_core::chain::Entry;
use postage_core::ids::WalletId;
use postage_core::moment::{Moment, Span};
use postage_core::money::Amount;
use postage_core::wallet::{Cause, Lane, Posting, Totals};

use self::lanes::Locked;
pub use self::lanes::{open_lanes, take_settlement_lane};
use crate::cluster;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::table::Table;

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

/// One lane of some wallets, locked until the transaction ends, and the transfers to add to it.
pub struct Ledger {
    lane: Lane,
    now: Moment,
    /// In the order of their ids.
    wallets: Vec<Locked>,
    transfers: Vec<(WalletId, Moment, Transfer)>,
}

/// Makes sure that no row written from now on is stamped before a time.
///
/// A lane whose committed stamp has passed it is safe already. Writing to each other one waits for
/// whoever holds it. Settlement goes last, so that it does not stand still behind an application.
pub fn close_before(until: Moment) {
    cluster::catch_up();
    let behind: Vec<(WalletId,)> = statement!(lanes, behind).rows((until,));
    let mut ledger = Ledger::lock(Lane::Applications, behind.into_iter().map(|(wallet,)| wallet));
    for locked in &mut ledger.wallets {
        (locked.stamp, locked.changed) = (locked.stamp.max(until), true);
    }
    ledger.save();
    statement!(lanes, close_settlement).run((until,));
    cluster::catch_up();
}

impl Ledger {
    /// A settlement lane must have been taken. Of the applications' lane, unknown ids are left out.
    pub fn lock(lane: Lane, wallets: impl IntoIterator<Item = WalletId>) -> Self {
        let is_settlement = lane != Lane::Applications;
        let mut ids: Vec<WalletId> =
            wallets.into_iter().chain(is_settlement.then_some(WalletId::NONE)).collect();
        ids.sort_unstable();
        ids.dedup();
        if !is_settlement {
            return Self::for_application(lanes::lock_for_application(ids));
        }
        let mut stored = lanes::read(&ids, lane);
        // Closing a period moves on only the stamp of the row that stands for the whole lane.
        let now = session::clock().max(stored[&WalletId::NONE].stamp);
        let wallets = ids.iter().map(|id| stored.remove(id).unwrap_or(Locked::empty(*id, now)));
        Self { lane, now, wallets: wallets.collect(), transfers: Vec::new() }
    }

    /// One wallet's applications' lane, and the sum of its other lanes.
    pub fn lock_wallet(wallet: WalletId) -> (Self, Totals) {
        let (locked, settled) = lanes::lock_wallet(wallet);
        (Self::for_application(locked), settled)
    }

    fn for_application(wallets: Vec<Locked>) -> Self {
        Self { lane: Lane::Applications, now: session::clock(), wallets, transfers: Vec::new() }
    }

    fn position(&self, wallet: WalletId) -> Option<usize> {
        self.wallets.binary_search_by_key(&wallet, |locked| locked.wallet).ok()
    }

    /// This lane's part of a wallet's totals.
    pub fn totals(&self, wallet: WalletId) -> Option<Totals> {
        self.position(wallet).map(|at| self.wallets[at].totals)
    }

    /// When the wallet's own row last changed.
    pub fn terms_at(&self, wallet: WalletId) -> Option<Moment> {
        self.position(wallet).map(|at| self.wallets[at].terms_at)
    }

    /// Notes that it changes now. The write also makes a spender with an older snapshot retry.
    pub fn change_terms(&mut self, wallet: WalletId) {
        let now = self.now;
        let locked = self.change(wallet);
        locked.terms_at = now.max(locked.terms_at + Span::TICK);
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

    pub fn save(self) {
        Table(c"transfers").insert(&self.transfers, |(wallet, posted_at, transfer)| {
            let Transfer { posting, amount, cause, message, fingerprint_head, note } = transfer;
            let note = note.as_deref();
            (
                wallet,
                posted_at,
                amount,
                message.as_ref().map(|(reserved_at, _)| reserved_at),
                fingerprint_head,
                self.lane,
                posting.step,
                posting.debit,
                posting.credit,
                cause,
                message.as_ref().map(|(_, channel)| channel),
                note.and_then(|note| note.idempotency_key.as_ref()),
                note.and_then(|note| note.reason.as_ref()),
                note.map(|note| &note.posted_by),
            )
        });
        lanes::save(self.lane, self.wallets, self.now);
    }
}
