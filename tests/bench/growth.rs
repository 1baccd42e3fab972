//! Every other job at two sizes ten times apart, to show that none grows faster than its work.

use std::time::{Duration, Instant};

use postage_tests::Db;

use crate::views::{campaigns, with_history};
use crate::{Options, report};

/// A query this slow is timed once, whatever the number of rounds.
const SLOW: Duration = Duration::from_secs(2);

pub fn section(options: &Options) {
    let sizes = [options.scaled(1_000_000), options.scaled(100_000)];
    let [large, small] = sizes.map(|messages| measure(messages, options.rounds));
    let [many, few] = sizes.map(|messages| messages.to_string());
    report::heading("milliseconds, with N messages stored, for N =", &many, &few);
    for ((label, large), (_, small)) in large.into_iter().zip(small) {
        report::row(&label, [large], [small]);
    }
}

fn milliseconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e3
}

fn measure(messages: usize, rounds: u64) -> Vec<(String, f64)> {
    let mut stored = with_history(messages).into_db();
    let (db, mut times) = (&stored, Vec::new());
    let mut time = |label: &str, work: &dyn Fn()| times.push((label.into(), milliseconds(work)));
    let payments = messages / 10;

    time("reserve, 10000 calls", &|| {
        db.run(
            "SELECT count(postage.reserve('0', 'one-' || n, 'email', 'ada@example.com'))
             FROM generate_series(1, 10000) n",
        );
    });
    time("record_payment, N/10 calls", &|| {
        db.run(format!(
            "SELECT count(postage.record_payment('p' || n, 19.9, 'USD', n || '@example.com'))
             FROM generate_series(1, {payments}) n"
        ));
    });
    time("claim and finish those receipts", &|| send_receipts(db));
    assert_eq!(db.count("postage.receipts WHERE state = 'sent'"), payments as i64);

    db.run("SELECT postage.set_price('brief', 0.001), postage.set_policy('brief', hold_for => '1 second')");
    time("reserve_many, N messages", &|| campaigns(db, messages, "brief", "brief-", |_| ()));
    std::thread::sleep(Duration::from_secs(1));
    time("expiry of those holds", &|| db.settle());
    assert_eq!(db.count("postage.messages WHERE status = 'expired'"), messages as i64);
    time("audit()", &|| db.assert_sound());

    db.run("VACUUM ANALYZE");
    let views = db.column("SELECT viewname FROM pg_views WHERE schemaname = 'postage' ORDER BY 1");
    let whole =
        |view: &String| (format!("all of {view}"), format!("count(v.*) FROM postage.{view} v"));
    let calls = [
        ("statement()", "postage.statement('0', now() - interval '1 day', now())"),
        ("balance_at()", "postage.balance_at('0', now())"),
    ];
    let calls = calls.map(|(label, call)| (label.to_owned(), call.to_owned()));
    for (label, query) in calls.into_iter().chain(views.iter().map(whole)) {
        let start = Instant::now();
        let wanted = (0..rounds).take_while(|round| *round == 0 || start.elapsed() < SLOW);
        let runs = wanted.map(|_| milliseconds(|| db.run(format!("SELECT {query}"))));
        times.push((label, report::median(runs)));
    }

    stored.set_clock(&(jiff::Timestamp::now() + Duration::from_secs(2 * 24 * 3600)).to_string());
    let db = &stored;
    db.run("SELECT postage.set_retention(what, '1 day') FROM unnest('{bodies,addresses}'::text[]) what");
    times.push(("retention of bodies and addresses".into(), milliseconds(|| db.settle())));
    assert_eq!(db.count("postage.requests WHERE body IS NOT NULL"), 0);
    times
}

fn send_receipts(db: &Db) {
    let round = "SELECT cardinality(postage.finish_attempts(array_agg(reference), array_agg(attempt), array_agg('sent'::text)))
                 FROM postage.claim_receipts(500) HAVING count(*) > 0";
    while !db.rows(round).is_empty() {}
}
