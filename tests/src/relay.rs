//! A running `postage-relay`.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use crate::http::{Request, Response};
use crate::process::{Process, scratch_dir};
use crate::signing::Keys;
use crate::webhook::{self, Event};
use crate::{Db, release_dir};

/// The configuration of the sources that [`Db::create_sources`] makes and [`Keys`] signs for.
pub const SOURCES: &str = r#"
[sources.sendgrid]
provider = "sendgrid"
keys = [{ id = "current", env = "SENDGRID_KEY" }]

[sources.resend]
provider = "resend"
keys = [{ id = "current", env = "RESEND_KEY" }]
"#;

/// Keeps a slow machine from turning a 200 into a 503.
pub const PATIENT: &str = "database_timeout_seconds = 60\n";

pub struct Relay {
    pub process: Process,
    pub address: SocketAddr,
    pub admin: SocketAddr,
    pub keys: Arc<Keys>,
    dir: TempDir,
}

/// How a relay is started. Change the fields that matter, then call [`RelaySetup::start`].
#[derive(Clone)]
pub struct RelaySetup {
    pub database_url: String,
    /// Port 0 takes any free one.
    pub port: u16,
    /// All of the config file but `listen` and `admin_listen`.
    pub config: String,
    /// Beside `DATABASE_URL` and the variables of `keys`.
    pub environment: Vec<(String, String)>,
    pub keys: Arc<Keys>,
}

impl RelaySetup {
    /// Serves [`SOURCES`] with new keys, as a user who has only the role `postage_relay`.
    pub fn new(db: &Db) -> Self {
        Self {
            database_url: db.url_as("postage_relay"),
            port: 0,
            config: SOURCES.into(),
            environment: Vec::new(),
            keys: Arc::new(Keys::random()),
        }
    }

    /// Starts the process without waiting for it to listen, for a start that has to fail.
    pub fn spawn(&self) -> (Process, TempDir) {
        let dir = scratch_dir();
        let path = dir.path().join("relay.toml");
        let listen =
            format!("listen = \"127.0.0.1:{}\"\nadmin_listen = \"127.0.0.1:0\"", self.port);
        fs::write(&path, format!("{listen}\n{}", self.config)).expect("the config file");
        let mut command = Command::new(release_dir().join("postage-relay"));
        command.args(["serve", "--config"]).arg(path).env("DATABASE_URL", &self.database_url);
        command.envs(self.keys.environment()).envs(self.environment.iter().cloned());
        (Process::spawn(&mut command, &dir.path().join("relay.log")), dir)
    }

    /// Starts the relay and waits until it listens, whether or not it has reached its database.
    #[track_caller]
    pub fn listening(&self) -> Relay {
        let (mut process, dir) = self.spawn();
        let mut logged = |marker: &str| {
            process.wait_for("the relay listens", |relay| {
                relay.log().split_once(marker)?.1.split_once(char::is_whitespace)?.0.parse().ok()
            })
        };
        let (address, admin) = (logged("listening on "), logged("admin on "));
        Relay { process, address, admin, keys: self.keys.clone(), dir }
    }

    /// Starts the relay and waits until it is ready.
    #[track_caller]
    pub fn start(&self) -> Relay {
        let mut relay = self.listening();
        let ready = |_: &Process| {
            Request::get("/readyz").send(relay.admin).ok().filter(|r| r.status == 200)
        };
        relay.process.wait_for("the relay is ready", ready);
        relay
    }
}

impl Relay {
    #[track_caller]
    pub fn start(db: &Db) -> Self {
        RelaySetup { config: format!("{PATIENT}{SOURCES}"), ..RelaySetup::new(db) }.start()
    }

    pub fn log_path(&self) -> PathBuf {
        self.dir.path().join("relay.log")
    }

    #[track_caller]
    pub fn send(&self, request: &Request) -> Response {
        request.send(self.address).expect("the relay answers")
    }

    /// A GET on the admin listener.
    #[track_caller]
    pub fn get(&self, path: &str) -> Response {
        Request::get(path).send(self.admin).expect("the admin listener answers")
    }

    /// Signs any body for the source `sendgrid`, posts it, and returns the status.
    #[track_caller]
    pub fn sendgrid_body(&self, body: impl AsRef<[u8]>) -> u16 {
        self.send(&self.keys.sendgrid.sign("sendgrid", body)).status
    }

    #[track_caller]
    pub fn sendgrid(&self, events: &[Event]) -> u16 {
        self.sendgrid_body(webhook::sendgrid(events))
    }

    #[track_caller]
    pub fn resend(&self, event: &Event) -> u16 {
        self.send(&self.keys.resend.sign("resend", &event.id, event.resend().to_string())).status
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.process.log();
            let lines: Vec<_> = log.lines().collect();
            for line in &lines[lines.len().saturating_sub(12)..] {
                eprintln!("relay: {line:.300}");
            }
        }
    }
}
