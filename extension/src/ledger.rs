//! The only writer of transfers and of wallets' totals.

use std::cell::RefCell;

use foldhash::HashMap;
use postage_core::Vocabulary;
use postage_core::chain::{self, Entry, Link};
use postage_core::ids::WalletId;
use postage_core::moment::{Moment, Span};
use postage_core::money::{Amount, Money};
use postage_core::wallet::{Cause, Lane, Posting, Totals};

use crate::cluster;
use crate::pg::lookup::lookup;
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
    /// `None` for a lane that is not stored yet.
    address: Option<RowAddress>,
    totals: Totals,
    stamp: Moment,
    terms_at: Moment,
    link: Link,
    changed: bool,
    /// Its stamp when it was read, if it was only read and not locked.
    unlocked_at: Option<Moment>,
}

type Row = (WalletId, RowAddress, Money, Money, Moment, Moment, Link);

impl Locked {
    fn read((wallet, address, balance, held, stamp, terms_at, link): Row) -> Self {
        let (address, totals) = (Some(address), Totals { balance, held });
        Self { wallet, address, totals, stamp, terms_at, link, changed: false, unlocked_at: None }
    }

    fn empty(wallet: WalletId, stamp: Moment) -> Self {
        let (totals, link) = (Totals::default(), chain::START);
        Self {
            wallet,
            address: None,
            totals,
            stamp,
            terms_at: stamp,
            link,
            changed: false,
            unlocked_at: None,
        }
    }
}

/// One lane of some wallets, locked until the transaction ends, and the transfers to add to it.
pub struct Ledger {
    lane: Lane,
    now: Moment,
    /// In the order of their ids.
    wallets: Vec<Locked>,
    transfers: Vec<(WalletId, Moment, Transfer)>,
}

/// How many workers can settle at once. Any more wait their turn.
const SETTLEMENT_LANES: i16 = 8;

/// The applications' lanes that a transaction has locked, and where it last left each.
///
/// Finding the row by its key walks all the versions that the transaction has made, so a long run
/// of calls would be quadratic.
type Held = HashMap<WalletId, Option<RowAddress>>;

fn held<T>(visit: impl FnOnce(&mut Held) -> T) -> T {
    thread_local! {
        static HELD: RefCell<(Moment, Held)> = RefCell::new((Moment(0), Held::default()));
    }
    let transaction = session::transaction_start();
    HELD.with_borrow_mut(|(of, lanes)| {
        if *of != transaction {
            (*of, *lanes) = (transaction, Held::default());
        }
        visit(lanes)
    })
}

/// Creates the lanes that a new wallet starts with.
pub fn open_lanes(wallet: WalletId, stamp: Moment) {
    let last = if wallet == WalletId::NONE { SETTLEMENT_LANES } else { 0 };
    for number in 0..=last {
        add_lanes(Lane::from_number(number), &[Locked::empty(wallet, stamp)], stamp);
    }
}

fn add_lanes(lane: Lane, rows: &[Locked], since: Moment) {
    statement!(lanes, add).run((
        column(rows, |row| row.wallet),
        lane,
        column(rows, |row| row.stamp),
        column(rows, |row| row.totals.balance),
        column(rows, |row| row.totals.held),
        column(rows, |row| row.link),
    ));
    statement!(summaries, open).run((column(rows, |row| row.wallet), lane, since));
}

/// Takes a settlement lane of all wallets for the rest of the transaction.
pub fn take_settlement_lane() -> Lane {
    let free = statement!(lanes, take_free).first(()).map(|(lane,)| lane);
    let lane = free.unwrap_or_else(|| {
        let lane = Lane::Settlement(1 + i16::from(session::random::<1>()[0]) % SETTLEMENT_LANES);
        statement!(lanes, lock_one).run((WalletId::NONE, lane));
        lane
    });
    // The lane's last holder may still be committing on other nodes.
    cluster::catch_up();
    lane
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

/// Notes that this transaction goes for a wallet, and gives where it last left its lane.
///
/// All who wait for a row wake at each commit and fight for it again, where a queue wakes one. A
/// queue takes shared memory, so a transaction joins that of its first wallet only.
fn approach(wallet: WalletId) -> (bool, Option<RowAddress>) {
    let (is_first, address) = held(|held| (held.is_empty(), *held.entry(wallet).or_default()));
    if is_first {
        session::join_queue(wallet.0);
    }
    (is_first, address)
}

/// Locks in the order of ids, so that two callers cannot deadlock.
fn lock_for_application(ids: Vec<WalletId>) -> Vec<Row> {
    let Some(first) = ids.first() else { return Vec::new() };
    let (_, address) = approach(*first);
    let one = |id| statement!(lanes, lock_one).rows((id, Lane::Applications));
    match (&ids[..], address) {
        ([id], Some(address)) => statement!(lanes, lock_at)
            .first((address, id))
            .map_or_else(|| one(*id), |row| vec![row]),
        ([id], None) => one(*id),
        _ if cluster::is_distributed() => ids.into_iter().flat_map(one).collect(),
        _ => statement!(lanes, lock).rows((ids,)),
    }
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
            let wallets = lock_for_application(ids).into_iter().map(Locked::read).collect();
            return Self { lane, now: session::clock(), wallets, transfers: Vec::new() };
        }
        let rows: Vec<Row> = statement!(lanes, read).rows((&ids, lane));
        let mut stored: HashMap<WalletId, Locked> =
            rows.into_iter().map(|row| (row.0, Locked::read(row))).collect();
        // Closing a period moves on only the stamp of the row that stands for the whole lane.
        let now = session::clock().max(stored[&WalletId::NONE].stamp);
        let wallets = ids.iter().map(|id| stored.remove(id).unwrap_or(Locked::empty(*id, now)));
        Self { lane, now, wallets: wallets.collect(), transfers: Vec::new() }
    }

    /// A wallet's applications' lane, and the sum of its other lanes, for the cost of one lookup.
    ///
    /// At the head of the wallet's queue hardly anybody else can be writing, so the row lock is
    /// left to [`Self::try_save`]. `None` when this transaction has been to a wallet before, and
    /// on Citus.
    pub fn peek(wallet: WalletId) -> Option<(Self, Totals)> {
        if cluster::is_distributed() || !approach(wallet).0 {
            return None;
        }
        let (mut own, mut settled) = (None, Totals::default());
        for (address, row) in lookup(c"lanes", c"lanes_by_wallet", (wallet,)) {
            let (wallet, stamp, terms_at, lane, balance, held, link) = row;
            let row = Locked::read((wallet, address, balance, held, stamp, terms_at, link));
            match lane {
                Lane::Applications => own = Some(Locked { unlocked_at: Some(stamp), ..row }),
                Lane::Settlement(_) => settled = settled + row.totals,
            }
        }
        let (lane, now) = (Lane::Applications, session::clock());
        Some((Self { lane, now, wallets: vec![own?], transfers: Vec::new() }, settled))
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

    /// False, with nothing written, when a lane that was only peeked at has changed since.
    pub fn try_save(self) -> bool {
        let [Locked { unlocked_at: Some(read_at), changed: true, .. }] = self.wallets[..] else {
            self.save();
            return true;
        };
        let Locked { wallet, address, totals, stamp, terms_at, link, .. } = self.wallets[0];
        let row = (address, wallet, totals.balance, totals.held, stamp, terms_at, link, read_at);
        let Some((address,)) = statement!(lanes, save_unchanged).first(row) else { return false };
        held(|held| held.insert(wallet, address));
        self.insert_transfers();
        true
    }

    pub fn save(self) {
        self.insert_transfers();
        let changed = self.wallets.into_iter().filter(|locked| locked.changed);
        let (stored, new): (Vec<_>, Vec<_>) = changed.partition(|locked| locked.address.is_some());
        if !new.is_empty() {
            add_lanes(self.lane, &new, self.now);
        }
        for rows in cluster::by_wallet(&stored, |row| row.wallet) {
            let written: Vec<(WalletId, Option<RowAddress>)> = match rows {
                [only] => statement!(lanes, save_one).rows((
                    only.address,
                    only.wallet,
                    only.totals.balance,
                    only.totals.held,
                    only.stamp,
                    only.terms_at,
                    only.link,
                )),
                _ => statement!(lanes, save).rows((
                    column(rows, |row| row.address),
                    column(rows, |row| row.totals.balance),
                    column(rows, |row| row.totals.held),
                    column(rows, |row| row.stamp),
                    column(rows, |row| row.link),
                )),
            };
            assert_eq!(written.len(), rows.len(), "a locked lane stays where it is");
            if self.lane == Lane::Applications {
                held(|held| held.extend(written));
            }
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
