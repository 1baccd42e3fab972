//! `make bench`: the product beside the stack that people build by hand (`tests/baseline`).

mod floor;
mod growth;
mod history;
mod latency;
mod load;
mod outage;
mod providers;
mod receipts;
mod reconcile;
mod report;
mod reserve;
mod stack;
mod views;
mod webhooks;
mod workload;

use std::sync::Arc;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use postage_tests::{Cluster, citus};

type Section = (&'static str, fn(&Options));

const SECTIONS: &[Section] = &[
    ("bulk", webhooks::bulk),
    ("single", webhooks::single),
    ("usual", webhooks::usual),
    ("floor", floor::section),
    ("variants", webhooks::variants),
    ("latency", latency::section),
    ("providers", providers::section),
    ("history", history::section),
    ("outage", outage::section),
    ("citus", webhooks::on_citus),
    ("reserve", reserve::section),
    ("reconcile", reconcile::section),
    ("views", views::section),
    ("growth", growth::section),
    ("receipts", receipts::section),
];

/// Both sides get these and are otherwise on Postgres's defaults.
const SETTINGS: &[&str] = &[
    "fsync = on",
    "synchronous_commit = on",
    "shared_buffers = 1GB",
    "max_wal_size = 8GB",
    "checkpoint_timeout = 30min",
];

/// Times pg_postage and a hand-built baseline side by side, and checks both sides' balances.
#[derive(Parser)]
struct Options {
    /// The sections to run; all of them if none is named
    #[arg(value_parser = PossibleValuesParser::new(SECTIONS.iter().map(|(name, _)| name)))]
    sections: Vec<String>,
    /// Multiplies the size of every workload
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Each figure is the median of this many runs
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
}

impl Options {
    fn scaled(&self, size: usize) -> usize {
        ((size as f64 * self.scale) as usize).max(1)
    }
}

/// Every measurement has a cluster to itself, so that none inherits another's WAL or vacuum.
fn cluster() -> Arc<Cluster> {
    if citus::is_wanted() { Cluster::citus(2, SETTINGS) } else { Cluster::new(SETTINGS) }
}

fn main() {
    let options = Options::parse();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    println!("Postgres {}", cluster().connect("postgres").text("SHOW server_version"));
    println!("{}", SETTINGS.join(", "));
    println!("{cores} cores, shared with the load; medians of {}", options.rounds);
    for (name, run) in SECTIONS {
        if options.sections.is_empty() || options.sections.iter().any(|chosen| chosen == name) {
            run(&options);
        }
    }
}
