//! Webhooks, from the first POST to the last ledger row.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::time::{Duration, Instant};

use postage_tests::signing::Keys;
use postage_tests::{citus, in_parallel};

use crate::stack::{Baseline, Product, Stack};
use crate::workload::{Format, Traffic, Workload};
use crate::{Options, load, report};

const BULK: &str = "bulk: SendGrid, 100 events a request";
const SINGLE: &str = "single: Resend, 1 event a request";
const SENDERS: usize = 4;
const RESERVED_PER_SECOND: u32 = 2_000;

pub fn bulk_workload(options: &Options) -> Workload {
    Workload::new(Format::Sendgrid, options.scaled(200_000))
}

pub fn single_workload(options: &Options) -> Workload {
    Workload::new(Format::Resend, options.scaled(30_000))
}

pub fn bulk(options: &Options) {
    against_baseline(options, BULK, &bulk_workload(options), "tuned");
}

pub fn single(options: &Options) {
    against_baseline(options, SINGLE, &single_workload(options), "tuned");
}

/// Both workloads against the worker that takes one event at a time.
pub fn usual(options: &Options) {
    against_baseline(options, BULK, &bulk_workload(options), "usual");
    against_baseline(options, SINGLE, &single_workload(options), "usual");
}

/// Bulk traffic on a coordinator and two workers, all on this machine.
pub fn on_citus(options: &Options) {
    if !citus::is_wanted() {
        return println!("\ncitus: left out; it needs Citus, and POSTAGE_TEST_CITUS=1");
    }
    let workload = Workload::new(Format::Sendgrid, options.scaled(10_000));
    println!("\n{BULK}, {} messages, on Citus with {} shards", workload.messages, citus::SHARDS);
    for _ in 0..options.rounds {
        let product = Product::new(workload.wallets);
        let rate = measure(&product, &workload, &mut Vec::new()).events_per_second;
        println!("  events settled per second: {rate:.0}");
        for table in ["wallets", "messages", "events", "requests"] {
            println!(
                "    {table} per worker: {}",
                citus::rows_per_node(product.db(), table).join(", ")
            );
        }
    }
}

/// The product against itself, on traffic of other shapes.
pub fn variants(options: &Options) {
    let plain = bulk_workload(options);
    let rates = |workload: &Workload| -> Vec<f64> {
        let run = |_| {
            measure(&Product::new(workload.wallets), workload, &mut Vec::new()).events_per_second
        };
        (0..options.rounds).map(run).collect()
    };
    let plain_rates = rates(&plain);
    report::heading("variants of bulk: events settled per second", "variant", "plain");
    let many = options.scaled(100_000);
    for (label, workload) in [
        ("one hot wallet".into(), Workload { wallets: 1, ..plain }),
        (format!("{many} wallets"), Workload { wallets: many, ..plain }),
        ("matched by provider id".into(), Workload { by_provider_id: true, ..plain }),
        ("random references".into(), Workload { random_references: true, ..plain }),
    ] {
        report::row(&label, rates(&workload), plain_rates.iter().copied());
    }
    report::row(
        &format!("while senders reserve {RESERVED_PER_SECOND} a second"),
        (0..options.rounds).map(|_| beside_senders(&plain)),
        plain_rates,
    );
}

/// The senders' messages are free, so that the expected totals stay the same.
fn beside_senders(workload: &Workload) -> f64 {
    let (product, keys) = (Product::new(workload.wallets), Arc::new(Keys::random()));
    let traffic = product.prepare(workload, 0..workload.messages, &mut Vec::new(), &keys);
    let (is_over, calls) = (AtomicBool::new(false), AtomicU32::new(0));
    let start = Instant::now();
    let send = |_| {
        let session = product.db().connect();
        let mut client = session.client();
        let reserve = "SELECT postage.reserve($1, $2, 'email', 'ada@example.com', 0)";
        let reserve = client.prepare(reserve).expect("a statement");
        while !is_over.load(Ordering::Relaxed) {
            let call = calls.fetch_add(1, Ordering::Relaxed);
            let due = Duration::from_secs(call.into()) / RESERVED_PER_SECOND;
            std::thread::sleep(due.saturating_sub(start.elapsed()));
            let wallet = workload.wallet_of(call as usize).to_string();
            client.execute(&reserve, &[&wallet, &format!("meanwhile-{call}")]).expect("a hold");
        }
    };
    let figures = std::thread::scope(|scope| {
        scope.spawn(|| in_parallel(SENDERS, send));
        let figures = time(&product, traffic, &keys);
        is_over.store(true, Ordering::Relaxed);
        figures
    });
    product.check(&workload.expected_totals());
    figures.events_per_second
}

#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub events_per_second: f64,
    p99_ms: f64,
    bytes_per_message: f64,
}

fn against_baseline(options: &Options, title: &str, workload: &Workload, worker: &'static str) {
    let mut pairs = Vec::new();
    for round in 1..=options.rounds {
        let mut references = Vec::new();
        let product = measure(&Product::new(workload.wallets), workload, &mut references);
        let baseline = measure(&Baseline::new(workload.wallets, worker), workload, &mut references);
        eprintln!(
            "round {round}: {:.0} against {:.0} events a second",
            product.events_per_second, baseline.events_per_second
        );
        pairs.push((product, baseline));
    }
    report::heading(&format!("{title}, {} messages", workload.messages), "pg_postage", worker);
    let row = |label, figure: fn(&Figures) -> f64| {
        report::row(
            label,
            pairs.iter().map(|pair| figure(&pair.0)),
            pairs.iter().map(|pair| figure(&pair.1)),
        );
    };
    row("events settled per second", |run| run.events_per_second);
    row("time to the 200, p99, ms", |run| run.p99_ms);
    row("bytes stored per message", |run| run.bytes_per_message);
}

/// One run, after its history. The product fills `references`, and the baseline uses the same ones.
pub fn measure(stack: &impl Stack, workload: &Workload, references: &mut Vec<String>) -> Figures {
    let played: Vec<Figures> =
        workload.stretches().map(|messages| play(stack, workload, messages, references)).collect();
    // The workers were killed when the clock stopped, so right balances prove that they had finished.
    stack.check(&workload.expected_totals());
    let bytes_per_message = stack.bytes_stored() as f64 / workload.total() as f64;
    Figures { bytes_per_message, ..played[played.len() - 1] }
}

/// Reserves a stretch of messages, and times their events.
pub fn play(
    stack: &impl Stack,
    workload: &Workload,
    messages: Range<usize>,
    references: &mut Vec<String>,
) -> Figures {
    let keys = Arc::new(Keys::random());
    time(stack, stack.prepare(workload, messages, references, &keys), &keys)
}

fn time(stack: &impl Stack, traffic: Traffic, keys: &Arc<Keys>) -> Figures {
    let (address, _running) = stack.serve(keys);
    let posted = load::post(address, traffic.requests, None);
    stack.until_settled(|| ());
    Figures {
        events_per_second: traffic.events as f64 / posted.first_post.elapsed().as_secs_f64(),
        p99_ms: load::p99(posted.answers.iter().map(|answer| answer.wait)).as_secs_f64() * 1e3,
        ..Figures::default()
    }
}
