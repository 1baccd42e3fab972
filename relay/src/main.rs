//! `postage-relay`: verifies provider webhooks, commits them to pg_postage, and only then says 200.

mod admin;
mod body;
mod connections;
mod hook;
mod ingest;
mod outcome;
mod quarantine;
mod server;
mod sources;
mod worker;

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;

const EXAMPLES: &str = r#"Example:
  $ cat relay.toml
  listen = "127.0.0.1:8080"
  admin_listen = "127.0.0.1:9090"       # /metrics, /healthz, /readyz

  [sources.mail]                        # SendGrid posts to /hooks/mail
  provider = "sendgrid"
  keys = [{ id = "2027-01", file = "/run/secrets/sendgrid" }]

  $ psql -c "SELECT postage.create_source('mail', 'sendgrid')"
  $ export DATABASE_URL='postgres://relay@db.example.com/app?sslmode=verify-full'
  $ postage-relay serve --config relay.toml

Signals:
  SIGHUP   reads sources, keys and the TLS certificate again; on a fault the old ones stay
  SIGTERM  finishes the requests in flight, then exits"#;

/// Verifies email and SMS providers' webhooks and commits them to pg_postage.
#[derive(Parser)]
#[command(name = "postage-relay", version, after_help = EXAMPLES)]
enum Command {
    /// Receives webhooks at /hooks/<source> and settles them, in the database at DATABASE_URL
    #[command(after_help = EXAMPLES)]
    Serve {
        /// The TOML file that names the addresses, sources and keys
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
}

// One thread carries tens of thousands of requests a second, and more would only trade wake-ups
// with Postgres for the same cores.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Command::Serve { config } = Command::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
    match server::serve(&config).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("postage-relay: {error:#}");
            ExitCode::FAILURE
        }
    }
}
