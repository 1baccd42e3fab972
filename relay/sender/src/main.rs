//! `postage-sender`: claims receipts from pg_postage's outbox, sends them, and reports each attempt.

mod config;
mod drain;
mod email;
mod resend;
mod smtp;
mod transport;

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;

const EXAMPLES: &str = r#"Example:
  $ cat sender.toml
  from = "Acme <receipts@acme.example>"
  source = "mail"                       # where this provider's webhooks arrive, if they do

  [smtp]                                # or: [resend] api_key = { env = "RESEND_API_KEY" }
  host = "smtp.example.com"
  username = "acme"
  password = { file = "/run/secrets/smtp" }

  $ export DATABASE_URL='postgres://sender@db.example.com/app?sslmode=verify-full'
  $ postage-sender run --config sender.toml

Signals:
  SIGTERM  finishes and records the emails in flight, then exits"#;

/// Sends the receipts in pg_postage's outbox, by SMTP or Resend's API.
#[derive(Parser)]
#[command(name = "postage-sender", version, after_help = EXAMPLES)]
enum Command {
    /// Sends receipts from the database at DATABASE_URL as they come due
    #[command(after_help = EXAMPLES)]
    Run {
        /// The TOML file that names the sender's address and the provider
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Command::Run { config } = Command::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    match drain::run(&config).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("postage-sender: {error:#}");
            ExitCode::FAILURE
        }
    }
}
