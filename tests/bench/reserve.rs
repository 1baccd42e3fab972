//! Holding money: single calls, campaigns, and a call for each row of a table.

use std::sync::Barrier;
use std::time::{Duration, Instant};

use postage_tests::model::Money;
use postage_tests::{Db, Session, in_parallel, webhook};
use postgres::Statement;
use postgres::types::Type;

use crate::stack::{Baseline, Product, Stack};
use crate::workload::{OPENING_BALANCE, PRICE, key};
use crate::{Options, report};

const CONNECTIONS: usize = 8;
const SLICE: usize = 2_000;

pub fn section(options: &Options) {
    let (calls, campaign) = (options.scaled(40_000), options.scaled(100_000));
    let rounds = || 0..options.rounds;

    report::heading(
        &format!("reserve: messages held per second, {CONNECTIONS} connections"),
        "pg_postage",
        "baseline",
    );
    let (product, baseline): (Vec<_>, Vec<_>) = rounds().map(|_| single_calls(100, calls)).unzip();
    report::row("single calls, 100 wallets", product, baseline.clone());
    let (product, hot): (Vec<_>, Vec<_>) = rounds().map(|_| single_calls(1, calls)).unzip();
    report::row("single calls, one hot wallet", product, hot);
    let many =
        "SELECT count(*) FROM postage.reserve_many('0', ARRAY(SELECT key FROM campaign), 'email',
                                                          ARRAY(SELECT recipient FROM campaign))";
    report::row(
        &format!("reserve_many of {campaign}, against single"),
        rounds().map(|_| from_table(many, campaign)),
        baseline,
    );

    let (each, small) = (
        "SELECT postage.reserve('0', key, 'email', recipient) FROM campaign",
        campaign.div_ceil(10),
    );
    report::heading(
        "SELECT postage.reserve(...) FROM a table of",
        &format!("{campaign} rows"),
        &format!("{small} rows"),
    );
    let rates = |rows| rounds().map(move |_| from_table(each, rows));
    report::row("messages held per second", rates(campaign), rates(small));
}

/// The product's rate and the baseline's, with the references that the product chose.
///
/// Both mostly wait for the disk, whose speed drifts, so they take turns in short slices.
fn single_calls(wallets: usize, calls: usize) -> (f64, f64) {
    let (product, baseline) = (Product::new(wallets), Baseline::new(wallets, "tuned"));
    let ours = format!(
        "SELECT (postage.reserve($1::text, $2, 'email', $3, {PRICE}, reference => $4)).reference"
    );
    let theirs = format!("SELECT peer.reserve($1, $2, $4, $3, {PRICE})::text");
    let callers = [Callers::new(product.db(), &ours), Callers::new(baseline.db(), &theirs)];
    let mut elapsed = [Duration::ZERO; 2];
    for first in (0..calls).step_by(SLICE) {
        let mut references = vec![None; SLICE.min(calls - first)];
        for (callers, elapsed) in callers.iter().zip(&mut elapsed) {
            let taken;
            (taken, references) = callers.call(wallets, first, &references);
            *elapsed += taken;
        }
    }
    product.check(&totals(wallets, calls));
    baseline.check(&totals(wallets, calls));
    elapsed.map(|elapsed| calls as f64 / elapsed.as_secs_f64()).into()
}

/// Connections that have prepared a statement of wallet, key, recipient and reference.
struct Callers(Vec<(Session, Statement)>);

impl Callers {
    fn new(db: &Db, sql: &str) -> Self {
        let connect = |_| {
            let session = db.connect();
            let types = [Type::INT4, Type::TEXT, Type::TEXT, Type::TEXT];
            let statement = session.client().prepare_typed(sql, &types).expect("a statement");
            (session, statement)
        };
        Self((0..CONNECTIONS).map(connect).collect())
    }

    /// Calls once a message, each in its own transaction. Returns the time, and what each call gave.
    fn call(
        &self,
        wallets: usize,
        first: usize,
        references: &[Option<String>],
    ) -> (Duration, Vec<Option<String>>) {
        let ready = Barrier::new(CONNECTIONS);
        let mut done = in_parallel(CONNECTIONS, |connection| {
            let (session, statement) = &self.0[connection];
            let mut client = session.client();
            let mine: Vec<_> = ((first..).zip(references).skip(connection).step_by(CONNECTIONS))
                .map(|(n, reference)| {
                    ((n % wallets) as i32, key(n), webhook::address(&key(n)), reference)
                })
                .collect();
            ready.wait();
            let start = Instant::now();
            let results: Vec<Option<String>> = mine
                .iter()
                .map(|(wallet, key, to, reference)| {
                    client.query_one(statement, &[wallet, key, to, reference])
                })
                .map(|row| row.expect("a reservation").get(0))
                .collect();
            (start.elapsed(), results.into_iter())
        });
        let elapsed = done.iter().map(|(elapsed, _)| *elapsed).max().expect("a connection");
        (elapsed, (0..references.len()).map(|n| done[n % CONNECTIONS].1.next().flatten()).collect())
    }
}

/// Messages per second for one statement that reserves every row of the table `campaign`.
fn from_table(sql: &str, rows: usize) -> f64 {
    let product = Product::new(1);
    product.db().run(format!(
        "CREATE TABLE campaign AS SELECT key, key || '@example.com' AS recipient
         FROM generate_series(1, {rows}) AS n, concat('order-', lpad(n::text, 8, '0')) AS key"
    ));
    let start = Instant::now();
    product.db().client().execute(sql, &[]).expect("reservations");
    let elapsed = start.elapsed();
    product.check(&totals(1, rows));
    rows as f64 / elapsed.as_secs_f64()
}

fn totals(wallets: usize, messages: usize) -> Vec<(Money, Money)> {
    let held = |wallet| (wallet..messages).step_by(wallets).map(|_| PRICE).sum();
    (0..wallets).map(|wallet| (OPENING_BALANCE, held(wallet))).collect()
}
