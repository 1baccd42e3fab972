//! `make torture`: a long fault run. It fails if the auditor finds anything.

use std::process::ExitCode;

use clap::Parser;
use postage_tests::torture::faults::{self, Fault};
use postage_tests::torture::{self, site::Site};

#[derive(Parser)]
struct Options {
    /// Repeats the faults and the calls of an earlier run
    #[arg(long)]
    seed: Option<u64>,
    #[arg(long, default_value_t = 1_000, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    faults: u16,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let (seed, count) = (options.seed.unwrap_or_else(|| fastrand::u32(..).into()), options.faults);
    println!("make torture SEED={seed} FAULTS={count}");
    let mut site = Site::new(400 + usize::from(count) / 3, false, |_| ());
    let mut faults = faults::mix(count.into());
    if !site.can_fill_disk() {
        println!("No disk is filled in this run: mounting a small one needs root.");
        faults.iter_mut().filter(|f| **f == Fault::FillDisk).for_each(|f| *f = Fault::KillBackend);
    }
    let report = torture::run(&mut site, seed, faults);
    print!("{report}");
    if report.findings.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
