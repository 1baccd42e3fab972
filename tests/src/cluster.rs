//! A private Postgres cluster. Its socket lies in a directory closed to other users, and its
//! loopback port asks for a random password.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::Duration;

use postgres::{Client, NoTls};
use tempfile::TempDir;

use crate::citus;
use crate::db::{Db, Session};
use crate::installation::{client_program, give_to_server, server_program};
use crate::process::{Process, free_port, output, scratch_dir, signal};
use crate::signing::random_bytes;
use crate::webhook::unix_now;

/// One for all clusters of this process, so that they can reach each other.
static PASSWORD: LazyLock<String> = LazyLock::new(|| hex::encode(random_bytes::<16>()));

pub struct Cluster {
    postmaster: Mutex<Option<Process>>,
    /// Holds the socket and the log, and the data unless that is kept elsewhere.
    dir: TempDir,
    data: PathBuf,
    port: u16,
    /// Seconds by which the server's clock is ahead of the real one.
    clock_offset: AtomicI64,
    databases: AtomicUsize,
    /// Roles belong to the whole cluster, so two install scripts at once would collide on them.
    installing: Mutex<()>,
    /// Those of a Citus coordinator.
    workers: Vec<Arc<Cluster>>,
    /// The name of a distributed database to copy.
    template: OnceLock<String>,
}

impl Cluster {
    /// The cluster of all tests that neither stop nor reconfigure their server.
    pub fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Cluster>> = LazyLock::new(|| {
            let settings = ["fsync = off", "full_page_writes = off", "max_connections = 500"];
            if citus::is_wanted() { Cluster::citus(2, &settings) } else { Cluster::new(&settings) }
        });
        SHARED.clone()
    }

    /// A running cluster of its own. `settings` are lines of `postgresql.conf`.
    pub fn new(settings: &[&str]) -> Arc<Self> {
        Self::stopped(None).started(settings)
    }

    /// A running Citus coordinator with its workers. Each of its databases spans them all.
    pub fn citus(workers: usize, settings: &[&str]) -> Arc<Self> {
        let mut coordinator = Self::stopped(None);
        coordinator.workers = (0..workers).map(|_| citus::node(settings)).collect();
        coordinator.started(&citus::settings(settings))
    }

    pub fn workers(&self) -> &[Arc<Cluster>] {
        &self.workers
    }

    /// A running cluster on a data directory that outlives it, created on first use.
    pub fn kept_in(data: &Path, settings: &[&str]) -> Arc<Self> {
        Self::stopped(Some(data)).started(settings)
    }

    /// A running hot standby of this cluster, known to it as `standby`.
    pub fn standby(&self, settings: &[&str]) -> Arc<Self> {
        self.standby_in(None, settings)
    }

    /// [`Cluster::standby`] with its data elsewhere.
    pub fn standby_in(&self, data: Option<&Path>, settings: &[&str]) -> Arc<Self> {
        let standby = Self::stopped(data);
        output(
            server_program("pg_basebackup")
                .args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--dbname"])
                .arg(format!("{}&application_name=standby", self.url("postgres", "postgres")))
                .arg("--pgdata")
                .arg(&standby.data),
        );
        standby.configure(settings);
        standby.start();
        Arc::new(standby)
    }

    fn stopped(data: Option<&Path>) -> Self {
        let dir = scratch_dir();
        give_to_server(dir.path());
        Self {
            postmaster: Mutex::new(None),
            data: data.map_or_else(|| dir.path().join("data"), Path::to_owned),
            dir,
            port: free_port(),
            clock_offset: AtomicI64::new(0),
            databases: AtomicUsize::new(0),
            installing: Mutex::new(()),
            workers: Vec::new(),
            template: OnceLock::new(),
        }
    }

    fn started(self, settings: &[&str]) -> Arc<Self> {
        if !self.data.join("PG_VERSION").exists() {
            output(
                server_program("initdb")
                    .args([
                        "--username=postgres",
                        "--auth-local=trust",
                        "--auth-host=scram-sha-256",
                    ])
                    .args(["--encoding=UTF8", "--locale=C", "--no-sync", "--pgdata"])
                    .arg(&self.data),
            );
            self.configure(&["timezone = 'UTC'", "log_line_prefix = '%m [%p] %d '"]);
            if citus::is_wanted() {
                // So that a distributed database's dump restores here.
                self.configure(&citus::settings(&[]));
            }
            self.configure(settings);
        }
        self.start();
        self.connect("postgres").run(format!("ALTER ROLE postgres PASSWORD '{}'", *PASSWORD));
        Arc::new(self)
    }

    /// Adds lines to `postgresql.conf`, for the next start or reload.
    pub fn configure(&self, settings: &[&str]) {
        let file = fs::File::options().append(true).open(self.data.join("postgresql.conf"));
        writeln!(file.expect("postgresql.conf"), "{}", settings.join("\n"))
            .expect("postgresql.conf");
    }

    /// Starts the server, on the same port as before, and waits until it takes connections.
    pub fn start(&self) {
        let mut postgres = server_program("postgres");
        postgres.arg("-D").arg(&self.data).arg("-k").arg(self.dir());
        postgres
            .args(["-h", "127.0.0.1", "-p", &self.port.to_string()])
            .env("PGPASSWORD", &*PASSWORD);
        let offset = self.clock_offset.load(Ordering::Relaxed);
        if offset != 0 {
            postgres.env("LD_PRELOAD", libfaketime()).env("FAKETIME", format!("{offset:+}"));
            postgres.env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("NO_FAKE_STAT", "1");
        }
        let mut postmaster = Process::spawn(&mut postgres, &self.dir().join("postgres.log"));
        postmaster.wait_for("Postgres takes connections", |_| {
            Client::connect(&self.url("postgres", "postgres"), NoTls).ok()
        });
        *self.postmaster.lock().unwrap() = Some(postmaster);
    }

    /// Restarts the server with its clock at `time` (`2027-03-01 09:00Z`), from where it runs on.
    pub fn set_clock(&self, time: &str) {
        let target: jiff::Timestamp = time.parse().expect("a time with its offset");
        self.stop();
        self.clock_offset.store(target.as_second() - unix_now(), Ordering::Relaxed);
        self.start();
    }

    /// Shuts down cleanly.
    pub fn stop(&self) {
        self.end("INT");
    }

    /// Ends every server process with no checkpoint, so that the next start has to recover.
    pub fn crash(&self) {
        self.end("QUIT");
    }

    /// `kill -9` on the postmaster. Returns once its orphaned backends have noticed and left.
    pub fn kill(&self) {
        let children = self.stop_forking();
        self.end("KILL");
        let running = |pid: &u32| {
            fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
        };
        crate::eventually("the backends are gone", || !children.iter().any(running));
    }

    /// Stops every server process for a while, as a stalled machine does.
    pub fn freeze(&self, length: Duration) {
        let children = self.stop_forking();
        children.iter().for_each(|pid| _ = signal(*pid, "STOP"));
        std::thread::sleep(length);
        children.iter().chain(&[self.postmaster_pid()]).for_each(|pid| _ = signal(*pid, "CONT"));
    }

    /// Suspends the postmaster and returns its children.
    fn stop_forking(&self) -> Vec<u32> {
        let postmaster = self.postmaster_pid();
        signal(postmaster, "STOP");
        // After the name come the state and the parent.
        let field = |pid: u32, at: usize| {
            let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
            Some(stat.rsplit_once(") ")?.1.split(' ').nth(at)?.to_owned())
        };
        crate::eventually("the postmaster stops", || field(postmaster, 0).as_deref() == Some("T"));
        (fs::read_dir("/proc").expect("/proc").flatten())
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(|pid| field(*pid, 1) == Some(postmaster.to_string()))
            .collect()
    }

    /// Whether the postmaster has left, as it does when recovery fails.
    pub fn has_ended(&self) -> bool {
        self.postmaster
            .lock()
            .unwrap()
            .as_mut()
            .is_none_or(|process| process.exit_status().is_some())
    }

    fn end(&self, signal: &str) {
        if let Some(mut postmaster) = self.postmaster.lock().unwrap().take() {
            postmaster.stop(signal);
        }
    }

    pub fn postmaster_pid(&self) -> u32 {
        self.postmaster.lock().unwrap().as_ref().expect("the cluster is running").pid()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The directory of the socket, which belongs to the server's user.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn socket(&self) -> PathBuf {
        self.dir().join(format!(".s.PGSQL.{}", self.port))
    }

    pub fn data_dir(&self) -> &Path {
        &self.data
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("postgres.log")).unwrap_or_default())
            .into_owned()
    }

    /// Over the socket, where every role that may log in needs no password.
    pub fn url(&self, user: &str, database: &str) -> String {
        format!("postgresql://{user}@/{database}?host={}&port={}", self.dir().display(), self.port)
    }

    /// Over loopback, with the password of `postgres` and of every [`Cluster::login`].
    pub fn tcp_url(&self, user: &str, database: &str) -> String {
        format!("postgresql://{user}:{}@127.0.0.1:{}/{database}", *PASSWORD, self.port)
    }

    /// A superuser's session.
    pub fn connect(&self, database: &str) -> Session {
        Session::open(&self.url("postgres", database))
    }

    /// The name of a user who may log in and has the rights of `role`, or of `public` alone.
    pub fn login(&self, role: &str) -> String {
        let _one_at_a_time = self.installing.lock().unwrap_or_else(|e| e.into_inner());
        let (user, admin) = (format!("{role}_user"), self.connect("postgres"));
        if admin.count(format!("pg_roles WHERE rolname = '{user}'")) == 0 {
            let member = if role == "public" { String::new() } else { format!("IN ROLE {role}") };
            admin.run(format!("CREATE ROLE {user} LOGIN PASSWORD '{}' {member}", *PASSWORD));
            self.workers.iter().for_each(|worker| drop(worker.login(role)));
        }
        user
    }

    /// A client program such as `psql` or `pg_dump`, pointed at a database of this cluster.
    pub fn client(&self, program: &str, database: &str) -> Command {
        let mut command = client_program(program);
        command.arg("--dbname").arg(self.url("postgres", database));
        command
    }

    /// A new database without the extension.
    pub fn empty_db(self: &Arc<Self>) -> Db {
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        self.connect("postgres").run(format!("CREATE DATABASE {name}"));
        Db::open(self, &name)
    }

    /// A new database with the extension, distributed if this is a coordinator.
    pub fn db(self: &Arc<Self>) -> Db {
        if self.workers.is_empty() {
            return self.undistributed_db();
        }
        // Distributing takes seconds, so each node copies a database that has been through it.
        let nodes =
            || std::iter::once(self).chain(&self.workers).map(|node| node.connect("postgres"));
        let template = self.template.get_or_init(|| {
            let db = self.undistributed_db();
            db.run(format!("SELECT postage.distribute({})", citus::SHARDS));
            let name = db.name();
            for node in nodes() {
                node.run(format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false"));
                node.run(format!("SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'"));
            }
            name.to_owned()
        });
        let name = format!("test_{}", self.databases.fetch_add(1, Ordering::Relaxed));
        nodes().for_each(|node| node.run(format!("CREATE DATABASE {name} TEMPLATE {template}")));
        Db::open(self, &name)
    }

    pub fn undistributed_db(self: &Arc<Self>) -> Db {
        let db = self.empty_db();
        self.installing(|| {
            self.workers.iter().for_each(|worker| citus::add_worker(&db, worker));
            db.run("CREATE EXTENSION pg_postage");
        });
        db
    }

    /// Runs something that installs the extension, such as a restore, while nothing else does.
    pub fn installing<T>(&self, install: impl FnOnce() -> T) -> T {
        let _one_at_a_time = self.installing.lock().unwrap_or_else(|e| e.into_inner());
        install()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if self.data.starts_with(self.dir()) { self.crash() } else { self.stop() }
    }
}

fn libfaketime() -> PathBuf {
    [&format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH), "/usr/lib64", "/usr/lib"]
        .map(|dir| Path::new(dir).join("faketime/libfaketime.so.1"))
        .into_iter()
        .find(|library| library.exists())
        .expect("libfaketime, which `make test` installs")
}
