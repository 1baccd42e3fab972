//! Receipts through `postage-sender`, to local providers that take 100 ms to answer.

use std::time::{Duration, Instant};

use postage_tests::eventually;
use postage_tests::mail::{Provider, Resend, Sender, Smtp};

use crate::{Options, cluster, report};

const DELAY: Duration = Duration::from_millis(100);
const WALLETS: usize = 10;
/// How long a run takes if nothing but the provider takes time.
const SECONDS: usize = 8;

pub fn section(options: &Options) {
    report::heading(
        "receipts sent per second, provider answers in 100 ms",
        "pg_postage",
        "ceiling",
    );
    let resend: fn() -> Box<dyn Provider> = || Box::new(Resend::with(DELAY));
    let smtp: fn() -> Box<dyn Provider> = || Box::new(Smtp::with("starttls", DELAY));
    for (name, provider, concurrency) in [
        ("SMTP with STARTTLS", smtp, 8),
        ("SMTP with STARTTLS", smtp, 64),
        ("Resend's API", resend, 8),
        ("Resend's API", resend, 64),
        ("Resend's API", resend, 512),
    ] {
        let ceiling = concurrency * (1_000 / DELAY.as_millis() as usize);
        let count = options.scaled(ceiling * SECONDS);
        let rates = (0..options.rounds).map(|_| rate(&*provider(), concurrency, count));
        report::row(&format!("{name}, {concurrency} at once"), rates, [ceiling as f64]);
    }
}

/// From the sender's start until the last attempt is recorded. Every receipt is billed.
fn rate(provider: &dyn Provider, concurrency: usize, count: usize) -> f64 {
    let db = cluster().db();
    db.create_sources();
    (0..WALLETS).for_each(|wallet| db.fund(&wallet.to_string(), "1000"));
    db.run(format!(
        "SELECT postage.set_price('email', 0.001);
         SELECT count(postage.record_payment('p' || n, 19.9, 'USD', n || '@example.com', wallet => (n % {WALLETS})::text))
         FROM generate_series(1, {count}) n"
    ));
    let started = Instant::now();
    let _sender =
        Sender::start(&db, provider, &format!("source = 'resend'\nconcurrency = {concurrency}"));
    eventually("all are sent", || db.count("(SELECT FROM postage_private.outbox LIMIT 1) o") == 0);
    let seconds = started.elapsed().as_secs_f64();
    assert_eq!(provider.emails().len(), count);
    assert_eq!(
        db.count("postage.receipts WHERE state = 'sent' AND charge_state = 'held'"),
        count as i64
    );
    count as f64 / seconds
}
