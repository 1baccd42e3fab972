//! `postage`: the operator's command. Each subcommand is a module, and none holds a business rule.

mod calendar;
mod check;
mod fixture;
mod log;
mod output;
mod reconcile;
mod replay;
mod report;
mod verify;

use std::{process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Parser;
use postage_client::{Connection, Database, Error};

const AFTER_HELP: &str = "\
The database comes from DATABASE_URL. `postage <COMMAND> --help` has more examples.

Examples:
  export DATABASE_URL='postgres://billing@db.example.com/app?sslmode=verify-full'
  postage check --config relay.toml
  postage reconcile --source mail --day yesterday activity.csv
  postage report --month 2027-03 --output march.html
  postage verify --config relay.toml --since 2027-01-01

Exit status:
  0  done, and all is well
  1  done, and something needs a person: findings, faults or requests that do not verify
  2  not done: the message says why";

/// Reconciles, checks and reports on pg_postage.
#[derive(Parser)]
#[command(name = "postage", version, after_help = AFTER_HELP)]
enum Command {
    Reconcile(Box<reconcile::Options>),
    Report(report::Options),
    Check(check::Options),
    Verify(verify::Options),
    Fixture(fixture::Options),
    Replay(replay::Options),
}

/// How a command that ran to its end found things.
#[derive(Clone, Copy)]
enum Status {
    Well = 0,
    NeedsAttention = 1,
}

impl Status {
    fn well_if(is_well: bool) -> Self {
        if is_well { Self::Well } else { Self::NeedsAttention }
    }
}

fn connect() -> Result<Connection> {
    // Long enough for any one call, and still an end for a cron job whose server hangs.
    Ok(Database::from_env()?.connection("postage", Duration::from_secs(3600)))
}

/// An error with the database's hint, or with the role that a refused call needs.
fn explain(error: &anyhow::Error) -> String {
    let advice = match error.downcast_ref() {
        Some(Error::Refused { hint: Some(hint), .. }) => format!(". {hint}"),
        Some(Error::Refused { code, .. }) if code == "42501" => {
            ". The command's --help names the role that it needs.".into()
        }
        _ => String::new(),
    };
    output::printable(&format!("{error:#}{advice}"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let status = match Command::parse() {
        Command::Reconcile(options) => reconcile::run(*options).await,
        Command::Report(options) => report::run(options).await,
        Command::Check(options) => check::run(options).await,
        Command::Verify(options) => verify::run(options).await,
        Command::Fixture(options) => fixture::run(options).await,
        Command::Replay(options) => replay::run(options).await,
    };
    status
        .map(|status| status as u8)
        .unwrap_or_else(|error| {
            eprintln!("postage: {}", explain(&error));
            2
        })
        .into()
}
