//! A deployment: a primary with a synchronous standby, two relays and two senders.
//!
//! What a fault kills is started again, as a service manager would. Nothing else gets any help.

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use postgres::{Client, NoTls};

use super::auditor::{Check, Finding};
use super::disk::Disk;
use super::provider::Source;
use super::proxy::Proxy;
use super::{Shared, applications};
use crate::mail::{Provider, Resend, SECRET, Sender, Smtp};
use crate::pooler::Pooler;
use crate::process::{Process, free_port};
use crate::relay::{RelaySetup, SOURCES};
use crate::signing::Keys;
use crate::{Cluster, Db, PATIENCE, Relay};

/// Killing processes leaves the kernel's cache intact, so fsync would only cost time. Commits of
/// the relay and the sender are asynchronous and lazily written unless the product insists.
const SETTINGS: &[&str] = &[
    "fsync = off",
    "wal_writer_delay = 10s",
    "max_wal_size = 32MB",
    "min_wal_size = 32MB",
    "wal_retrieve_retry_interval = 20ms",
    "shared_buffers = 32MB",
    "log_min_error_statement = panic",
];
const HAS_STANDBY: &str = "SELECT FROM pg_stat_replication WHERE sync_state = 'sync'";
const PROVIDER_DELAY: Duration = Duration::from_millis(60);

pub(super) struct Node {
    pub cluster: Arc<Cluster>,
    pub disk: Disk,
}

impl Node {
    fn standby(&self, megabytes: usize) -> Self {
        let disk = Disk::new(megabytes);
        // A slot keeps the log that a standby needs, however many crashes it falls behind by.
        self.cluster
            .connect("postgres")
            .run("SELECT pg_create_physical_replication_slot('standby', true)");
        let cluster =
            self.cluster.standby_in(Some(&disk.data_dir()), &["primary_slot_name = standby"]);
        Self { cluster, disk }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        self.cluster.crash();
    }
}

/// What applications and providers can reach.
pub(super) struct Outside {
    pub application_url: String,
    pub relays: [SocketAddr; 2],
    pub keys: Arc<Keys>,
    smtp: Arc<Smtp>,
    resend: Resend,
}

impl Outside {
    pub fn mail(&self) -> [(Source, &dyn Provider); 2] {
        [(Source::Sendgrid, &*self.smtp), (Source::Resend, &self.resend)]
    }
}

pub struct Site {
    pub(super) relays: Vec<Relay>,
    pub(super) senders: Vec<Sender>,
    pub(super) proxy: Proxy,
    pooler: Option<Pooler>,
    pub(super) primary: Node,
    standby: Node,
    relay_setups: [RelaySetup; 2],
    smtp: Arc<Smtp>,
    resend: Resend,
    database: String,
    megabytes: usize,
    /// How long the site may make no progress before that is a finding.
    pub patience: Duration,
}

impl Site {
    /// Each server has a disk of `megabytes`. `prepare` may change the database before work begins.
    pub fn new(megabytes: usize, through_pooler: bool, prepare: impl FnOnce(&Db)) -> Self {
        let disk = Disk::new(megabytes);
        let primary = Node { cluster: Cluster::kept_in(&disk.data_dir(), SETTINGS), disk };
        let db = primary.cluster.db();
        applications::set_up(&db);
        let users =
            ["app", "relay", "sender"].map(|role| db.cluster().login(&format!("postage_{role}")));
        for user in &users[1..] {
            db.run(format!("ALTER ROLE {user} SET synchronous_commit = off"));
        }
        prepare(&db);
        primary.cluster.configure(&["synchronous_standby_names = standby"]);
        let standby = primary.standby(megabytes);
        db.run("SELECT pg_reload_conf()");
        crate::eventually("the standby is synchronous", || !db.rows(HAS_STANDBY).is_empty());

        let proxy = Proxy::start();
        let pooler = through_pooler.then(|| Pooler::start(db.cluster(), &users));
        proxy.point_at(pooler.as_ref().map_or_else(|| db.cluster().socket(), Pooler::socket));
        let setup = RelaySetup {
            database_url: proxy.url(&users[1], db.name()),
            port: 0,
            config: format!("workers = 2\n{SOURCES}"),
            environment: Vec::new(),
            keys: Arc::new(Keys::random()),
        };
        let relay_setups = [(); 2].map(|()| RelaySetup { port: free_port(), ..setup.clone() });
        let mut site = Self {
            relays: relay_setups.iter().map(RelaySetup::start).collect(),
            senders: Vec::new(),
            smtp: Arc::new(Smtp::with("none", PROVIDER_DELAY)),
            resend: Resend::with(PROVIDER_DELAY),
            database: db.name().to_owned(),
            patience: PATIENCE,
            proxy,
            pooler,
            primary,
            standby,
            relay_setups,
            megabytes,
        };
        site.senders = (0..2).map(|number| site.sender(number)).collect();
        site
    }

    pub fn can_fill_disk(&self) -> bool {
        self.primary.disk.can_fill()
    }

    /// A superuser's session on the primary.
    pub fn db(&self) -> Db {
        Db::open(&self.primary.cluster, &self.database)
    }

    pub(super) fn outside(&self) -> Outside {
        Outside {
            application_url: self.proxy.url("postage_app_user", &self.database),
            relays: [0, 1].map(|number| self.relays[number].address),
            keys: self.relays[0].keys.clone(),
            smtp: self.smtp.clone(),
            resend: self.resend.clone(),
        }
    }

    pub(super) fn relay(&self, number: usize) -> Relay {
        self.relay_setups[number].listening()
    }

    /// One sends by SMTP, which has no idempotency key, and the other by an API that has.
    pub(super) fn sender(&self, number: usize) -> Sender {
        let (source, provider) =
            self.outside().mail().map(|(s, p)| (s.name(), p.config()))[number].clone();
        let config =
            format!("source = '{source}'\ntimeout_seconds = 2\nlease_seconds = 3\n{provider}");
        Sender::spawn_at(&self.proxy.url("postage_sender_user", &self.database), &config, SECRET)
    }

    /// The first column of a query's rows, or `None` while the primary does not answer.
    pub(super) fn ask(&self, sql: &str) -> Option<Vec<i32>> {
        let url = self.primary.cluster.url("postgres", "postgres");
        let rows = Client::connect(&url, NoTls).ok()?.query(sql, &[]).ok()?;
        Some(rows.iter().map(|row| row.try_get(0).unwrap_or_default()).collect())
    }

    pub(super) fn has_standby(&self) -> bool {
        self.ask(HAS_STANDBY).is_some_and(|rows| !rows.is_empty())
    }

    /// Promotes the standby, once the primary is dead, and gives it a standby of its own.
    pub(super) fn promote(&mut self) {
        assert!(self.pooler.is_none(), "the pooler knows one server only");
        self.standby.cluster.connect("postgres").run("SELECT pg_promote()");
        self.proxy.point_at(self.standby.cluster.socket());
        let next = self.standby.standby(self.megabytes);
        self.primary = std::mem::replace(&mut self.standby, next);
    }

    /// Waits for a condition that the site has to reach by itself.
    pub(super) fn until(
        &mut self,
        what: &str,
        mut condition: impl FnMut(&Self) -> bool,
    ) -> Result<(), Finding> {
        let start = Instant::now();
        while !condition(self) {
            self.require_running()?;
            if start.elapsed() > self.patience {
                let logs = self.processes().map(|process| tail(&process.log())).collect::<String>();
                let logs = logs + &tail(&self.primary.cluster.log());
                return Err(Finding::new(
                    Check::Recovery,
                    format!("gave up waiting until {what}:{logs}"),
                ));
            }
            sleep(Duration::from_millis(10).max(start.elapsed() / 20));
        }
        Ok(())
    }

    fn processes(&mut self) -> impl Iterator<Item = &mut Process> {
        let relays = self.relays.iter_mut().map(|relay| &mut relay.process);
        relays.chain(self.senders.iter_mut().map(|sender| &mut sender.process))
    }

    /// No fault in the database is a reason for a relay or a sender to end.
    pub(super) fn require_running(&mut self) -> Result<(), Finding> {
        self.processes().try_for_each(|process| match process.exit_status() {
            None => Ok(()),
            Some(status) => {
                let detail =
                    format!("a process ended by itself ({status}):{}", tail(&process.log()));
                Err(Finding::new(Check::Recovery, detail))
            }
        })
    }

    pub(super) fn await_progress(&mut self, shared: &Shared) -> Result<(), Finding> {
        let before = shared.progress();
        self.until("calls are answered and webhooks taken", |_| {
            shared.progress().iter().zip(before).all(|(now, before)| *now > before)
        })
    }
}

fn tail(log: &str) -> String {
    let lines: Vec<_> = log.lines().collect();
    lines[lines.len().saturating_sub(5)..].iter().map(|line| format!("\n    {line:.300}")).collect()
}
