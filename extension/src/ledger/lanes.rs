//! Creating, locking and writing the rows that hold wallets' totals.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use postage_core::chain::{self, Link};
use postage_core::ids::WalletId;
use postage_core::moment::Moment;
use postage_core::money::Money;
use postage_core::wallet::{Lane, Totals};

use crate::cluster;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::table::Table;
use crate::pg::value::{RowAddress, column};

const LANES: Table = Table(c"lanes");

/// How many workers can settle at once. Any more wait their turn.
const SETTLEMENT_LANES: i16 = 8;

/// How long the next in line for a busy wallet stays awake. Waking takes as long as a quick commit.
const WATCH: Duration = Duration::from_millis(1);

pub struct Locked {
    pub wallet: WalletId,
    /// `None` for a lane that is not stored yet.
    address: Option<RowAddress>,
    pub totals: Totals,
    pub stamp: Moment,
    pub terms_at: Moment,
    pub link: Link,
    pub changed: bool,
}

type Row = (WalletId, RowAddress, Money, Money, Moment, Moment, Link);

impl Locked {
    fn read((wallet, address, balance, held, stamp, terms_at, link): Row) -> Self {
        let (address, totals) = (Some(address), Totals { balance, held });
        Self { wallet, address, totals, stamp, terms_at, link, changed: false }
    }

    pub fn empty(wallet: WalletId, stamp: Moment) -> Self {
        let (totals, link) = (Totals::default(), chain::START);
        Self { wallet, address: None, totals, stamp, terms_at: stamp, link, changed: false }
    }
}

/// Where this transaction last wrote the applications' lane of each wallet.
///
/// Finding the row by its key walks all the versions that the transaction has made, so a long run
/// of calls would be quadratic.
type Written = HashMap<WalletId, RowAddress>;

fn written<T>(visit: impl FnOnce(&mut Written) -> T) -> T {
    thread_local! {
        static WRITTEN: RefCell<(Moment, Written)> = RefCell::new((Moment(0), Written::default()));
    }
    let transaction = session::transaction_start();
    WRITTEN.with_borrow_mut(|(of, lanes)| {
        if *of != transaction {
            (*of, *lanes) = (transaction, Written::default());
        }
        visit(lanes)
    })
}

/// Creates the lanes that a new wallet starts with.
pub fn open_lanes(wallet: WalletId, stamp: Moment) {
    let last = if wallet == WalletId::NONE { SETTLEMENT_LANES } else { 0 };
    for number in 0..=last {
        add(Lane::from_number(number), &[Locked::empty(wallet, stamp)], stamp);
    }
}

fn add(lane: Lane, rows: &[Locked], since: Moment) {
    LANES.insert(rows, |Locked { wallet, stamp, totals, link, .. }| {
        (wallet, stamp, stamp, lane, totals.balance, totals.held, link)
    });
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

/// Those of these wallets' rows that exist in a settlement lane, which must have been taken.
pub fn read(wallets: &Vec<WalletId>, lane: Lane) -> HashMap<WalletId, Locked> {
    let rows: Vec<Row> = statement!(lanes, read).rows((wallets, lane));
    rows.into_iter().map(|row| (row.0, Locked::read(row))).collect()
}

/// The sum of a wallet's settlement lanes.
fn settled(wallet: WalletId) -> Totals {
    let lanes = statement!(lanes, settled).rows((wallet,));
    lanes.into_iter().fold(Totals::default(), |sum, (balance, held)| sum + Totals { balance, held })
}

/// Locks in the order of `wallets`, which are sorted so that two callers cannot deadlock.
pub fn lock_for_application(wallets: Vec<WalletId>) -> Vec<Locked> {
    let one = |wallet: WalletId| {
        written(|written| written.get(&wallet).copied())
            .and_then(|address| statement!(lanes, lock_at).first((address, wallet)))
            .or_else(|| statement!(lanes, lock_one).first((wallet, Lane::Applications)))
    };
    let rows: Vec<Row> = if wallets.len() <= 1 || cluster::is_distributed() {
        wallets.into_iter().filter_map(one).collect()
    } else {
        statement!(lanes, lock).rows((wallets,))
    };
    rows.into_iter().map(Locked::read).collect()
}

/// A wallet's applications' lane if it has one, and the sum of its other lanes.
pub fn lock_wallet(wallet: WalletId) -> (Vec<Locked>, Totals) {
    let by_statement = || (lock_for_application(vec![wallet]), settled(wallet));
    if written(|written| written.contains_key(&wallet)) {
        return by_statement();
    }
    match try_lock(wallet) {
        Attempt::Locked(locked, settled) => (vec![locked], settled),
        Attempt::Impossible => by_statement(),
        // All who wait for a row wake at each commit and fight for it again. A queue wakes one.
        Attempt::Busy => session::in_turn(wallet.0, || {
            let start = Instant::now();
            while start.elapsed() < WATCH {
                if let Attempt::Locked(locked, settled) = try_lock(wallet) {
                    return (vec![locked], settled);
                }
                std::thread::yield_now();
            }
            by_statement()
        }),
    }
}

enum Attempt {
    Locked(Locked, Totals),
    Busy,
    /// There is no such wallet, or it takes a statement.
    Impossible,
}

fn try_lock(wallet: WalletId) -> Attempt {
    let (mut own, mut settled) = (None, Totals::default());
    for (address, row) in LANES.lookup(c"lanes_by_wallet", (wallet,)).unwrap_or_default() {
        let (wallet, stamp, terms_at, lane, balance, held, link) = row;
        let row = Locked::read((wallet, address, balance, held, stamp, terms_at, link));
        match lane {
            Lane::Applications => own = Some((address, row)),
            Lane::Settlement(_) => settled = settled + row.totals,
        }
    }
    match own {
        Some((address, row)) if LANES.try_lock(address) => Attempt::Locked(row, settled),
        Some(_) => Attempt::Busy,
        None => Attempt::Impossible,
    }
}

/// Writes the rows that have changed.
pub fn save(lane: Lane, rows: Vec<Locked>, now: Moment) {
    let changed = rows.into_iter().filter(|row| row.changed);
    let (stored, new): (Vec<_>, Vec<_>) = changed.partition(|row| row.address.is_some());
    if !new.is_empty() {
        add(lane, &new, now);
    }
    let columns = [c"balance", c"held", c"stamp", c"terms_at", c"link"];
    let addresses = LANES.update(&columns, &stored, |row| {
        let values = (row.totals.balance, row.totals.held, row.stamp, row.terms_at, &row.link);
        (row.wallet, row.address.expect("it is stored"), values)
    });
    if lane == Lane::Applications {
        written(|written| written.extend(addresses));
    }
}
