//! A running `postage-sender`, and the local providers that it sends to.

mod resend;
mod smtp;

use std::fs;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub use self::resend::Resend;
pub use self::smtp::Smtp;
use crate::process::{Process, scratch_dir};
use crate::{Db, eventually, release_dir};

/// What both providers take as password or API key.
pub const SECRET: &str = "right";

pub trait Provider {
    /// Its section of the sender's config file, with the secret in the file `secret`.
    fn config(&self) -> String;

    /// What it has taken: each with `id`, `to`, `subject`, `text`, `html` and `headers`.
    fn emails(&self) -> Vec<Value>;

    /// Makes it hang at a step, or go on: `DATA` is before it keeps an email, and `KEPT` after.
    fn stall(&self, step: &str, stalls: bool);

    /// How often it has come to a step.
    fn reached(&self, step: &str) -> usize;

    #[track_caller]
    fn wait_at(&self, step: &str) {
        eventually(&format!("the provider is at {step}"), || self.reached(step) > 0);
    }

    /// Everyone that it has taken an email for, sorted.
    fn recipients(&self) -> Vec<String> {
        let emails = self.emails();
        let all = emails.iter().flat_map(|email| email["to"].as_array().expect("a list"));
        let mut all: Vec<_> = all.map(|to| to.as_str().expect("an address").to_owned()).collect();
        all.sort();
        all
    }
}

pub struct Sender {
    pub process: Process,
    dir: TempDir,
}

impl Sender {
    /// `settings` are top-level lines of the config file.
    #[track_caller]
    pub fn start(db: &Db, provider: &dyn Provider, settings: &str) -> Self {
        let mut sender = Self::spawn(db, &format!("{settings}\n{}", provider.config()), SECRET);
        sender.process.wait_for("the sender runs", |p| p.log().contains("sending").then_some(()));
        sender
    }

    /// Runs as a user who has only the role `postage_sender`. `config` is all but `from`.
    pub fn spawn(db: &Db, config: &str, secret: &str) -> Self {
        Self::spawn_at(&db.url_as("postage_sender"), config, secret)
    }

    pub fn spawn_at(database_url: &str, config: &str, secret: &str) -> Self {
        let dir = scratch_dir();
        let path = dir.path().join("sender.toml");
        fs::write(&path, format!("from = \"Acme <receipts@acme.example>\"\n{config}"))
            .expect("the config file");
        fs::write(dir.path().join("secret"), secret).expect("the secret's file");
        let mut command = Command::new(release_dir().join("postage-sender"));
        command.args(["run", "--config"]).arg(path).env("DATABASE_URL", database_url);
        Self { process: Process::spawn(&mut command, &dir.path().join("sender.log")), dir }
    }

    pub fn set_secret(&self, secret: &str) {
        fs::write(self.dir.path().join("secret"), secret).expect("the secret's file");
    }
}

/// Records 19.90 USD as `payment`, from `<payment>@example.com`. `more` is further arguments.
pub fn record_sql(payment: &str, more: &str) -> String {
    let arguments = format!("'{payment}', 19.9, 'USD', '{payment}@example.com', {more}");
    format!(
        "SELECT state, outcome FROM postage.record_payment({})",
        arguments.trim_end_matches([',', ' '])
    )
}

/// The state of a payment's receipt.
pub fn state_sql(payment: &str) -> String {
    format!("SELECT state FROM postage.receipts WHERE payment = '{payment}'")
}

/// The reference of a payment's latest message.
pub fn reference(db: &Db, payment: &str) -> String {
    db.text(format!("SELECT reference FROM postage.receipts WHERE payment = '{payment}'"))
}
