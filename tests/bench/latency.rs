//! How long after its 200 a request is settled, at half of full load, and what idling costs.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use postage_tests::Session;
use postage_tests::signing::Keys;

use crate::stack::{Product, Stack};
use crate::webhooks::{bulk_workload, measure, single_workload};
use crate::workload::Workload;
use crate::{Options, load, report};

const GOAL_MILLISECONDS: f64 = 100.0;
const GOAL_PERCENT: f64 = 1.0;
const POLL: Duration = Duration::from_millis(5);
const IDLE: Duration = Duration::from_secs(5);

pub fn section(options: &Options) {
    report::heading("from the 200 to settled at half of full load", "pg_postage", "goal");
    let rounds = || 0..options.rounds;
    for (name, workload) in [("bulk", bulk_workload(options)), ("single", single_workload(options))]
    {
        let full = measure(&Product::new(workload.wallets), &workload, &mut Vec::new());
        let half = full.events_per_second / 2.0;
        report::row(
            &format!("{name}, {half:.0} events a second: p99, ms"),
            rounds().map(|_| p99(&workload, half).as_secs_f64() * 1e3),
            [GOAL_MILLISECONDS],
        );
    }
    report::row("idle relay and backends, % of a core", rounds().map(|_| idle()), [GOAL_PERCENT]);
}

/// A look at the backlog.
struct Look {
    asked_at: SystemTime,
    answered_at: SystemTime,
    oldest: Option<SystemTime>,
}

/// A request counts as settled once the backlog holds nothing from before its 200.
fn p99(workload: &Workload, events_per_second: f64) -> Duration {
    let (product, keys) = (Product::new(workload.wallets), Arc::new(Keys::random()));
    let traffic = product.prepare(workload, 0..workload.messages, &mut Vec::new(), &keys);
    let pace = traffic.events as f64 / events_per_second / traffic.requests.len() as f64;
    let (relay, watcher) = (product.relay(&keys).start(), product.db().connect());
    let is_over = AtomicBool::new(false);
    let (posted, looks) = std::thread::scope(|scope| {
        let looks = scope.spawn(|| watch(&watcher, &is_over));
        let pace = Some(Duration::from_secs_f64(pace));
        let posted = load::post(relay.address, traffic.requests, pace);
        is_over.store(true, Ordering::Relaxed);
        (posted, looks.join().expect("the watcher"))
    });
    drop(relay);
    product.check(&workload.expected_totals());
    load::p99(posted.answers.iter().map(|answer| {
        let later = &looks[looks.partition_point(|look| look.asked_at < answer.at)..];
        let settled = later.iter().find(|look| look.oldest.is_none_or(|at| at > answer.at));
        let settled = settled.expect("the last look finds nothing");
        settled.answered_at.duration_since(answer.at).expect("a steady clock")
    }))
}

fn watch(session: &Session, is_over: &AtomicBool) -> Vec<Look> {
    let (mut client, mut looks) = (session.client(), Vec::new());
    let oldest = client.prepare("SELECT min(received_at) FROM postage_private.backlog_runs");
    let oldest = oldest.expect("a statement");
    loop {
        let (was_over, asked_at) = (is_over.load(Ordering::Relaxed), SystemTime::now());
        let oldest: Option<SystemTime> = client.query_one(&oldest, &[]).expect("a look").get(0);
        looks.push(Look { asked_at, answered_at: SystemTime::now(), oldest });
        if was_over && oldest.is_none() {
            return looks;
        }
        std::thread::sleep(POLL);
    }
}

fn idle() -> f64 {
    let product = Product::new(100);
    let relay = product.relay(&Arc::new(Keys::random())).start();
    // The first rounds plan their statements.
    std::thread::sleep(IDLE / 2);
    let backends = "SELECT pid FROM pg_stat_activity WHERE usename = 'postage_relay_user'";
    let mut processes = product.db().column(backends);
    processes.push(relay.process.pid().to_string());
    let used = || processes.iter().map(|pid| processor_time(pid)).sum::<Duration>();
    let before = used();
    std::thread::sleep(IDLE);
    100.0 * (used() - before).as_secs_f64() / IDLE.as_secs_f64()
}

/// Of all the threads of a process.
fn processor_time(pid: &str) -> Duration {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("a running process");
    let nanoseconds = threads.flatten().map(|thread| {
        let figures = fs::read_to_string(thread.path().join("schedstat")).expect("schedstat");
        figures.split(' ').next().and_then(|first| first.parse::<u64>().ok()).expect("a number")
    });
    Duration::from_nanos(nanoseconds.sum())
}
