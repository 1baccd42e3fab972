//! `make demo` and `make run`.

mod receipt;
mod sandbox;
mod tour;

use std::path::PathBuf;

use clap::Parser;

/// Plays signed webhooks against a private cluster and shows what they did to a wallet.
#[derive(Parser)]
struct Options {
    /// Keep the cluster and the relay running instead, with their data in this directory
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
}

fn main() -> anyhow::Result<()> {
    match Options::parse().keep {
        Some(dir) => sandbox::run(&dir),
        None => {
            tour::play();
            Ok(())
        }
    }
}
