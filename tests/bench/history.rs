//! Whether the rate holds as history grows, also while a report keeps vacuum from its work.

use crate::stack::{Product, Stack};
use crate::webhooks::{bulk_workload, measure, play};
use crate::workload::Workload;
use crate::{Options, report};

const GROWTH: usize = 10;

pub fn section(options: &Options) {
    let plain = bulk_workload(options);
    let (stretch, rounds) = (plain.messages, options.rounds as usize);
    let short = Workload { history: stretch, ..plain };
    let short: Vec<f64> = (0..rounds)
        .map(|_| measure(&Product::new(plain.wallets), &short, &mut Vec::new()).events_per_second)
        .collect();

    // One history serves all the runs, so each later one has a little more behind it.
    let long = Workload { history: (GROWTH + 2 * rounds - 1) * stretch, ..plain };
    let (product, mut references) = (Product::new(plain.wallets), Vec::new());
    let reporter = product.db().connect();
    let rates: Vec<f64> = (long.stretches().enumerate())
        .map(|(nth, messages)| {
            if nth == GROWTH + rounds {
                reporter.run("BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE postage.wallets");
            }
            play(&product, &long, messages, &mut references).events_per_second
        })
        .collect();
    reporter.run("COMMIT");
    product.check(&long.expected_totals());

    let [many, few] = [GROWTH * stretch, stretch].map(|messages| messages.to_string());
    report::heading("bulk after a history of so many messages", &many, &few);
    let (alone, beside_report) = rates[GROWTH..].split_at(rounds);
    report::row("events settled per second", alone.to_vec(), short.clone());
    report::row("the same, with an old snapshot held", beside_report.to_vec(), short);
}
