//! What the black-box tests, the demo and the benchmark share: private clusters, a running relay,
//! signed webhooks, and a model of the rules that shares no code with the product.
//!
//! Helpers panic on failure, since that is what a test wants.

pub mod account;
pub mod citus;
pub mod cli;
pub mod cluster;
pub mod db;
pub mod http;
pub mod installation;
pub mod mail;
pub mod model;
pub mod pki;
pub mod pooler;
pub mod process;
pub mod relay;
pub mod signing;
pub mod torture;
pub mod webhook;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use cluster::Cluster;
pub use db::{Db, Session, SqlError, quote};
pub use relay::Relay;
pub use webhook::{Event, Kind};

/// Long enough that only a hang reaches it, however loaded the machine is.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Waits until `condition` holds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Runs `work(0)` to `work(threads - 1)` at once and returns their results in that order.
pub fn in_parallel<T: Send>(threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    std::thread::scope(|scope| {
        let work = &work;
        let running: Vec<_> = (0..threads).map(|n| scope.spawn(move || work(n))).collect();
        running
            .into_iter()
            .map(|t| t.join().unwrap_or_else(|e| std::panic::resume_unwind(e)))
            .collect()
    })
}

/// The seeds of a property test: `0..count`, or only `POSTAGE_SEED` where that is set.
pub fn seeds(count: u64) -> impl Iterator<Item = u64> {
    let chosen =
        std::env::var("POSTAGE_SEED").ok().map(|s| s.parse().expect("POSTAGE_SEED is a number"));
    chosen.map_or(0..count, |seed| seed..seed + 1).inspect(|seed| println!("POSTAGE_SEED={seed}"))
}

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is inside the workspace")
}

/// `target/release`, wherever cargo was told to put it.
pub fn release_dir() -> PathBuf {
    let exe = std::env::current_exe().expect("the path of this program");
    exe.ancestors().find(|dir| dir.ends_with("release")).expect("a build with --release").to_owned()
}

/// The folder of providers' published samples, where `POSTAGE_PUBLIC_FIXTURES` names one.
pub fn public_fixtures() -> Option<PathBuf> {
    std::env::var_os("POSTAGE_PUBLIC_FIXTURES").map(PathBuf::from)
}
