//! How long the views that dashboards and support use take to answer, with a long history stored.

use std::time::Instant;

use postage_tests::Db;

use crate::stack::{Product, Stack};
use crate::{Options, report};

const WALLETS: usize = 100;
const STRETCH: usize = 10_000;
const LIMIT_MILLISECONDS: f64 = 50.0;
const CALLS: usize = 9;

const SIGNALS: [(&str, &str); 2] =
    [("metrics", "TABLE postage.metrics"), ("alerts", "TABLE postage.alerts")];

pub fn section(options: &Options) {
    let (messages, waiting) = (options.scaled(2_000_000), options.scaled(1_000_000));
    let product = with_history(messages);
    let db = product.db();
    let lookups = [
        ("one wallet", "SELECT * FROM postage.wallets WHERE wallet = '0'"),
        ("one message's evidence", "SELECT postage.evidence('order-1')"),
        (
            "a day's usage",
            "SELECT * FROM postage.daily_usage WHERE day = (now() AT TIME ZONE 'UTC')::date",
        ),
    ];
    time(db, &format!("views: {messages} messages stored"), SIGNALS.iter().chain(&lookups));

    for numbers in stretches(waiting) {
        report_events(db, &numbers, "stranger-", "{delivered}");
    }
    // In small groups, as the relay stores them, and with no worker running.
    for numbers in stretches(waiting) {
        db.run(format!(
            "SELECT count(postage.ingest_many(sources, sources, bodies, queries, headers, sources, urls))
             FROM (
                 SELECT array_agg('sendgrid'::text) AS sources, array_agg('[]'::bytea) AS bodies,
                        array_agg('n=' || n) AS queries, array_agg('{{}}'::text) AS headers, array_agg(NULL::text) AS urls
                 FROM {numbers}
                 GROUP BY n / 10
             ) groups"
        ));
    }
    assert_eq!(
        [db.count("postage.review_queue"), db.count("postage.backlog")],
        [waiting as i64; 2]
    );
    time(
        db,
        &format!("and {waiting} parked events, and as many requests in the backlog"),
        &SIGNALS,
    );
}

/// So many messages, all delivered and settled.
pub fn with_history(messages: usize) -> Product {
    let product = Product::new(WALLETS);
    let db = product.db();
    campaigns(db, messages, "email", "order-", |numbers| {
        report_events(db, numbers, "order-", "{processed,delivered}");
    });
    assert_eq!(db.count("postage.messages WHERE charge_state = 'captured'"), messages as i64);
    product
}

/// Reserves messages a stretch at a time, and gives `then` the numbers of each stretch.
pub fn campaigns(db: &Db, messages: usize, channel: &str, prefix: &str, then: impl Fn(&str)) {
    for (wallet, numbers) in stretches(messages).enumerate() {
        db.run(format!(
            "SELECT count(*)
             FROM (SELECT array_agg('{prefix}' || n) AS keys, array_agg(n || '@example.com') AS recipients FROM {numbers}) m,
                  postage.reserve_many('{}', keys, '{channel}', recipients, refs => keys)",
            wallet % WALLETS
        ));
        then(&numbers);
    }
}

/// `FROM` items that together give `n` from 1 to `total`.
fn stretches(total: usize) -> impl Iterator<Item = String> {
    let series =
        move |at: usize| format!("generate_series({}, {}) n", at + 1, total.min(at + STRETCH));
    (0..total).step_by(STRETCH).map(series)
}

/// Stores and settles these events for each number, a hundred messages to a request.
fn report_events(db: &Db, numbers: &str, prefix: &str, events: &str) {
    db.run(format!(
        "SELECT count(postage.ingest('sendgrid', body, key_id => 'bench'))
         FROM (
             SELECT convert_to(json_agg(json_build_object(
                        'event', event, 'email', n || '@example.com', 'timestamp', 1800000000,
                        'sg_event_id', md5('{prefix}' || n || event), 'postage_ref', '{prefix}' || n))::text, 'UTF8') AS body
             FROM {numbers}, unnest('{events}'::text[]) event
             GROUP BY n / 100
         ) requests"
    ));
    db.settle();
}

fn time<'a>(db: &Db, title: &str, queries: impl IntoIterator<Item = &'a (&'a str, &'a str)>) {
    report::heading(
        &format!("{title}; milliseconds, median of {CALLS} calls"),
        "pg_postage",
        "limit",
    );
    let session = db.connect();
    for (label, sql) in queries {
        let call = |_| {
            let start = Instant::now();
            assert!(!session.rows(sql).is_empty(), "{sql} gave nothing");
            start.elapsed().as_secs_f64() * 1e3
        };
        report::row(label, (0..CALLS).map(call), [LIMIT_MILLISECONDS]);
    }
}
