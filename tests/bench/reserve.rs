//! Holding money: single calls, campaigns, and a call for each row of a table.

use std::sync::Barrier;
use std::time::Instant;

use postage_tests::model::Money;
use postage_tests::{Db, in_parallel, webhook};
use postgres::types::Type;

use crate::stack::{Baseline, Product, Stack};
use crate::workload::{OPENING_BALANCE, PRICE, key};
use crate::{Options, report};

const CONNECTIONS: usize = 8;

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
fn single_calls(wallets: usize, calls: usize) -> (f64, f64) {
    let (product_rate, references) = {
        let product = Product::new(wallets);
        let sql = format!(
            "SELECT (postage.reserve($1::text, $2, 'email', $3, {PRICE}, reference => $4)).reference"
        );
        let measured = call_concurrently(product.db(), &sql, wallets, &vec![None; calls]);
        product.check(&totals(wallets, calls));
        measured
    };
    let baseline = Baseline::new(wallets, "tuned");
    let sql = format!("SELECT peer.reserve($1, $2, $4, $3, {PRICE})::text");
    let (baseline_rate, _) = call_concurrently(baseline.db(), &sql, wallets, &references);
    baseline.check(&totals(wallets, calls));
    (product_rate, baseline_rate)
}

/// Runs `sql` (wallet, key, recipient, reference) once a message, each in its own transaction.
/// Returns calls per second, and what each call gave.
fn call_concurrently(
    db: &Db,
    sql: &str,
    wallets: usize,
    references: &[Option<String>],
) -> (f64, Vec<Option<String>>) {
    let ready = Barrier::new(CONNECTIONS);
    let mut done = in_parallel(CONNECTIONS, |connection| {
        let session = db.connect();
        let mut client = session.client();
        let statement = client
            .prepare_typed(sql, &[Type::INT4, Type::TEXT, Type::TEXT, Type::TEXT])
            .expect("a statement");
        let mine: Vec<_> = (connection..references.len())
            .step_by(CONNECTIONS)
            .map(|n| ((n % wallets) as i32, key(n), webhook::address(&key(n)), &references[n]))
            .collect();
        ready.wait();
        let start = Instant::now();
        let results: Vec<Option<String>> = mine
            .iter()
            .map(|(wallet, key, to, reference)| {
                client.query_one(&statement, &[wallet, key, to, reference])
            })
            .map(|row| row.expect("a reservation").get(0))
            .collect();
        (start.elapsed(), results.into_iter())
    });
    let elapsed = done.iter().map(|(elapsed, _)| *elapsed).max().expect("a connection");
    let results = (0..references.len()).map(|n| done[n % CONNECTIONS].1.next().flatten()).collect();
    (references.len() as f64 / elapsed.as_secs_f64(), results)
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
