//! Databases and sessions, with the few calls that keep a test short.

use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};

use postgres::types::FromSqlOwned;
use postgres::{Client, NoTls, SimpleQueryMessage};

use crate::model::Money;
use crate::webhook::{self, Event};
use crate::{Cluster, PATIENCE, eventually};

/// `text` as an SQL string literal.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// An error as a client sees it. `code` is the SQLSTATE, and empty when the connection broke.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SqlError {
    pub code: String,
    pub message: String,
    pub detail: String,
    pub hint: String,
}

impl From<postgres::Error> for SqlError {
    fn from(error: postgres::Error) -> Self {
        match error.as_db_error() {
            Some(e) => Self {
                code: e.code().code().into(),
                message: e.message().into(),
                detail: e.detail().unwrap_or_default().into(),
                hint: e.hint().unwrap_or_default().into(),
            },
            None => Self { message: format!("{error:?}"), ..Self::default() },
        }
    }
}

impl SqlError {
    /// Message, detail and hint together.
    pub fn said(&self) -> String {
        format!("{} {} {}", self.message, self.detail, self.hint)
    }
}

/// One connection.
pub struct Session {
    client: Mutex<Client>,
    pid: i32,
}

impl Session {
    #[track_caller]
    pub fn open(url: &str) -> Self {
        let mut client = Client::connect(url, NoTls).expect("the database takes a connection");
        // A wait that would never end fails the test instead of hanging the run.
        let limit = format!(
            "SELECT pg_backend_pid(), set_config('lock_timeout', '{}s', false)",
            PATIENCE.as_secs()
        );
        let pid = client.query_one(&limit, &[]).expect("a working session").get(0);
        Self { client: Mutex::new(client), pid }
    }

    /// The driver itself, for parameters and COPY.
    pub fn client(&self) -> MutexGuard<'_, Client> {
        self.client.lock().unwrap_or_else(|e| e.into_inner())
    }

    pub fn pid(&self) -> i32 {
        self.pid
    }

    /// Runs one or more statements, and returns all their rows as text, with NULL as `NULL`.
    pub fn try_rows(&self, sql: impl AsRef<str>) -> Result<Vec<Vec<String>>, SqlError> {
        let messages = self.client().simple_query(sql.as_ref())?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => {
                Some((0..row.len()).map(|i| row.get(i).unwrap_or("NULL").into()).collect())
            }
            _ => None,
        });
        Ok(rows.collect())
    }

    pub fn try_run(&self, sql: impl AsRef<str>) -> Result<(), SqlError> {
        self.try_rows(sql).map(drop)
    }

    #[track_caller]
    pub fn rows(&self, sql: impl AsRef<str>) -> Vec<Vec<String>> {
        match self.try_rows(&sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{:.2000}\nfailed: {error:#?}", sql.as_ref()),
        }
    }

    #[track_caller]
    pub fn run(&self, sql: impl AsRef<str>) {
        self.rows(sql);
    }

    /// A string per row, with `|` between columns.
    #[track_caller]
    pub fn column(&self, sql: impl AsRef<str>) -> Vec<String> {
        self.rows(sql).iter().map(|row| row.join("|")).collect()
    }

    /// A line per row, with `|` between columns.
    #[track_caller]
    pub fn text(&self, sql: impl AsRef<str>) -> String {
        self.column(sql).join("\n")
    }

    /// The first column of the only row.
    #[track_caller]
    pub fn one<T: FromSqlOwned>(&self, sql: impl AsRef<str>) -> T {
        match self.client().query_one(sql.as_ref(), &[]) {
            Ok(row) => row.get(0),
            Err(error) => panic!("{:.2000}\nfailed: {:#?}", sql.as_ref(), SqlError::from(error)),
        }
    }

    /// `SELECT count(*) FROM` whatever follows.
    #[track_caller]
    pub fn count(&self, from: impl AsRef<str>) -> i64 {
        self.one(format!("SELECT count(*) FROM {}", from.as_ref()))
    }

    /// The error that `sql` has to raise.
    #[track_caller]
    pub fn error(&self, sql: impl AsRef<str>) -> SqlError {
        match self.try_rows(&sql) {
            Ok(rows) => panic!("{:.2000}\nshould have failed, but gave {rows:?}", sql.as_ref()),
            Err(error) => error,
        }
    }

    /// The error of class `PS` that `sql` has to raise.
    #[track_caller]
    pub fn refusal(&self, sql: impl AsRef<str>) -> SqlError {
        let error = self.error(&sql);
        assert!(
            error.code.starts_with("PS"),
            "{:.2000}\nshould be refused in class PS: {error:#?}",
            sql.as_ref()
        );
        error
    }

    /// Waits until `sql` gives `expected`, in the form of [`Session::text`].
    #[track_caller]
    pub fn wait_for(&self, sql: impl AsRef<str>, expected: &str) {
        let mut last = None;
        eventually(&format!("{} gives {expected:?}", sql.as_ref()), || {
            let now = self.text(&sql);
            if last.as_ref() != Some(&now) && now != expected {
                println!("waiting for {expected:?}, have {now:?}");
            }
            last.insert(now) == expected
        });
    }

    /// Whether the other session is waiting for a lock.
    pub fn sees_blocked(&self, other: &Session) -> bool {
        let waits_on_a_worker = || {
            self.count("pg_extension WHERE extname = 'citus'") > 0
                && self.count(format!(
                    "citus_lock_waits WHERE citus_pid_for_gpid(waiting_gpid) = {}",
                    other.pid
                )) > 0
        };
        self.one(format!("SELECT pg_blocking_pids({}) <> '{{}}'", other.pid)) || waits_on_a_worker()
    }

    /// Does what a relay's workers do, until nothing more can be done.
    ///
    /// Both calls pass over what another worker holds, and a relay's backends outlive it by a
    /// moment. So beside a relay, this waits for its `maintain` and until the queues are empty.
    #[track_caller]
    pub fn settle(&self) {
        const RELAYS: &str = "pg_stat_activity
            WHERE datname = current_database() AND application_name LIKE 'postage-relay%'";
        const IS_DUE: &str = "SELECT EXISTS (SELECT FROM postage_private.rechecks WHERE due_at <= now())
            OR EXISTS (SELECT FROM postage_private.backlog_runs WHERE coalesce(not_before <= now(), true))";
        let has_relay = self.count(RELAYS) > 0;
        let wait =
            if has_relay { "SELECT FROM postage_private.live FOR NO KEY UPDATE;" } else { "" };
        let maintain = format!("{wait} SELECT more FROM postage.maintain()");
        let process = || self.one::<i32>("SELECT postage.process()");
        let start = std::time::Instant::now();
        loop {
            assert!(!has_relay || start.elapsed() < PATIENCE, "a row stays due beside a relay");
            while process() > 0 {}
            while self.text(&maintain).ends_with('t') {}
            if process() == 0 && !(has_relay && self.one(IS_DUE)) {
                return;
            }
        }
    }

    #[track_caller]
    pub fn assert_sound(&self) {
        assert_eq!(
            self.text("SELECT * FROM postage.audit()"),
            "",
            "audit() found broken invariants"
        );
    }

    /// Creates a USD wallet with the default floor and tops it up.
    #[track_caller]
    pub fn fund(&self, wallet: &str, amount: &str) {
        self.run(format!("SELECT postage.create_wallet('{wallet}'); SELECT postage.top_up('{wallet}', 'first', {amount})"));
    }

    /// Holds `amount` for an email to [`webhook::address`]; `reference` is the idempotency key too.
    #[track_caller]
    pub fn reserve(&self, wallet: &str, reference: &str, amount: &str) {
        self.run(reserve_sql(wallet, reference, amount));
    }

    /// Stores a body and returns `stored`, `repeated` or `malformed`.
    #[track_caller]
    pub fn ingest(&self, source: &str, body: impl AsRef<[u8]>) -> String {
        self.text(format!(
            "SELECT postage.ingest('{source}', decode('{}', 'hex'))",
            hex::encode(body)
        ))
    }

    /// Stores the events as one request of the source `sendgrid`, and settles.
    #[track_caller]
    pub fn report(&self, events: &[Event]) {
        self.ingest("sendgrid", webhook::sendgrid(events));
        self.settle();
    }

    /// `balance|held|available`, with no trailing zeros.
    #[track_caller]
    pub fn wallet(&self, wallet: &str) -> String {
        let totals = "trim_scale(balance), trim_scale(held), trim_scale(available)";
        self.text(format!("SELECT {totals} FROM postage.wallets WHERE wallet = {}", quote(wallet)))
    }

    /// The one amount that `sql` gives.
    #[track_caller]
    pub fn money(&self, sql: impl AsRef<str>) -> Money {
        Money::parse(&self.text(sql))
    }

    /// `status|charge_state`.
    #[track_caller]
    pub fn state(&self, reference: &str) -> String {
        self.text(format!(
            "SELECT status, charge_state FROM postage.messages WHERE reference = {}",
            quote(reference)
        ))
    }

    /// A message's ledger steps in the only order in which they can happen: `hold, capture`.
    #[track_caller]
    pub fn steps(&self, reference: &str) -> String {
        let order = "array_position(ARRAY['hold', 'release', 'capture', 'refund'], step::text)";
        self.column(format!(
            "SELECT step FROM postage.ledger WHERE reference = {} ORDER BY {order}",
            quote(reference)
        ))
        .join(", ")
    }
}

/// The statement behind [`Session::reserve`].
pub fn reserve_sql(wallet: &str, reference: &str, amount: &str) -> String {
    let recipient = webhook::address(reference);
    format!(
        "SELECT outcome FROM postage.reserve('{wallet}', '{reference}', 'email', '{recipient}', \
         amount => {amount}, reference => '{reference}')"
    )
}

/// A database, and a superuser's session on it.
pub struct Db {
    session: Session,
    cluster: Arc<Cluster>,
    name: String,
    /// The shared cluster outlives its tests, so their databases go when they end.
    shared: bool,
}

impl Db {
    /// A fresh installation on the shared cluster.
    pub fn fresh() -> Self {
        let mut db = Cluster::shared().db();
        db.shared = true;
        db
    }

    /// As [`Db::fresh`], but never distributed: for tests that tamper with the storage by hand.
    pub fn single() -> Self {
        let mut db = Cluster::shared().empty_db();
        db.cluster.installing(|| db.run("CREATE EXTENSION pg_postage"));
        db.shared = true;
        db
    }

    /// [`Db::fresh`] and [`Db::stocked`]: where most tests start.
    pub fn ready() -> Self {
        Self::fresh().stocked()
    }

    /// Adds the sources `sendgrid` and `resend`, and the wallet `acme` with 100 dollars.
    pub fn stocked(self) -> Self {
        self.create_sources();
        self.fund("acme", "100");
        self
    }

    /// Adds the sources that [`crate::Relay::start`] serves.
    pub fn create_sources(&self) {
        self.run("SELECT postage.create_source('sendgrid', 'sendgrid'); SELECT postage.create_source('resend', 'resend')");
    }

    /// A database that exists already, such as a standby's copy.
    pub fn open(cluster: &Arc<Cluster>, name: &str) -> Self {
        Self {
            session: cluster.connect(name),
            cluster: cluster.clone(),
            name: name.to_owned(),
            shared: false,
        }
    }

    pub fn cluster(&self) -> &Arc<Cluster> {
        &self.cluster
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// A superuser's connection string.
    pub fn url(&self) -> String {
        self.cluster.url("postgres", &self.name)
    }

    /// The connection string of a user who has only `role`.
    pub fn url_as(&self, role: &str) -> String {
        self.cluster.url(&self.cluster.login(role), &self.name)
    }

    /// One more superuser's session.
    pub fn connect(&self) -> Session {
        self.cluster.connect(&self.name)
    }

    /// A session of a user who has only `role`; `public` gives one who has none.
    pub fn connect_as(&self, role: &str) -> Session {
        Session::open(&self.url_as(role))
    }

    /// [`Cluster::set_clock`] and a new session, for a database on a cluster of its own.
    pub fn set_clock(&mut self, time: &str) {
        assert!(!self.shared, "other tests are using the shared cluster's clock");
        self.cluster.set_clock(time);
        self.reconnect();
    }

    /// Replaces the session, after the server has restarted.
    pub fn reconnect(&mut self) {
        self.session = self.connect();
    }
}

impl Deref for Db {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let (log, tag) = (self.cluster.log(), format!("] {} ", self.name));
            let lines: Vec<_> =
                log.lines().filter(|l| l.contains(&tag) || l.contains("by signal")).collect();
            for line in &lines[lines.len().saturating_sub(12)..] {
                eprintln!("postgres: {line:.300}");
            }
        } else if self.shared {
            for node in std::iter::once(&self.cluster).chain(self.cluster.workers()) {
                // A worker refuses while it has a prepared transaction, which harms no other test.
                let _ = node
                    .connect("postgres")
                    .try_run(format!("DROP DATABASE {} WITH (FORCE)", self.name));
            }
        }
    }
}
