//! Connections that open themselves, keep no session state, and never report a doubtful commit as done.

mod connection_string;
mod server_check;

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
use tokio::{
    task::AbortHandle,
    time::{Instant, sleep_until, timeout},
};
use tokio_postgres::{
    AsyncMessage, Client, Row,
    error::{DbError, Severity, SqlState},
    types::{ToSql, Type},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::server_check::TlsOptions;

/// Spares a struggling server a storm of connections.
const RECONNECT_INTERVAL: Duration = Duration::from_millis(100);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(5);

pub type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

/// One field of each row, as an array parameter.
pub fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// None of these quotes a body, an address or a password.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was sent.
    #[error("cannot connect to the database: {0}")]
    Unreachable(String),
    /// Nothing was sent.
    #[error("{0}")]
    Incompatible(String),
    /// The call was rolled back.
    #[error("{message} (SQLSTATE {code})")]
    Refused { code: String, message: String, hint: Option<String> },
    /// The call may or may not have been committed.
    #[error("outcome unknown: {0}")]
    InDoubt(String),
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            // A FATAL error can follow a commit.
            Some(error) if error.parsed_severity() == Some(Severity::Error) => Self::Refused {
                code: error.code().code().to_owned(),
                message: message(error).to_owned(),
                hint: error.hint().map(str::to_owned),
            },
            _ => Self::InDoubt(describe(error)),
        }
    }
}

/// Postgres quotes the offending value in data exceptions, and in any error's detail.
fn message(error: &DbError) -> &str {
    if error.code().code().starts_with("22") { "invalid data" } else { error.message() }
}

fn describe(error: tokio_postgres::Error) -> String {
    match error.as_db_error() {
        Some(error) => message(error).to_owned(),
        None => format!("{:#}", anyhow::Error::from(error)),
    }
}

/// Where the database is, and how to reach it.
#[derive(Clone)]
pub struct Database {
    config: tokio_postgres::Config,
    tls: TlsOptions,
}

impl Database {
    pub fn from_env() -> anyhow::Result<Self> {
        let text = std::env::var("DATABASE_URL")
            .ok()
            .context("DATABASE_URL is not set; for example: postgres://relay@db.example.com/app")?;
        let mut database = Self::parse(&text).context("DATABASE_URL")?;
        if let (None, Ok(password)) = (database.config.get_password(), std::env::var("PGPASSWORD"))
        {
            database.config.password(password);
        }
        Ok(database)
    }

    /// Takes a URL or `key=value` pairs, as libpq does.
    fn parse(text: &str) -> anyhow::Result<Self> {
        let (config, tls) = connection_string::parse(text.trim())?;
        tls.connector()?;
        Ok(Self { config, tls })
    }

    /// A connection that opens on its first call, and again after a failure. `name` is its
    /// `application_name`, and `timeout` bounds each call, connecting included.
    pub fn connection(&self, name: &str, timeout: Duration) -> Connection {
        let mut database = self.clone();
        if database.config.get_application_name().is_none() {
            database.config.application_name(name);
        }
        Connection { database, timeout, session: None, next_attempt: Instant::now() }
    }
}

pub struct Connection {
    database: Database,
    timeout: Duration,
    session: Option<Session>,
    next_attempt: Instant,
}

impl Connection {
    /// Runs one statement as a READ COMMITTED transaction of its own. `Ok` means committed.
    pub(crate) async fn call(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<Row>, Error> {
        let deadline = Instant::now() + self.timeout;
        let late = |limit: Duration| format!("no answer in {} seconds", limit.as_secs());
        // Taking it means that a caller who gives up midway closes it.
        let session = match self.session.take().filter(|session| !session.client.is_closed()) {
            Some(session) => session,
            None => {
                let opened = timeout(self.timeout, self.open()).await;
                opened.map_err(|_| Error::Unreachable(late(self.timeout)))??
            }
        };
        let Ok(result) = tokio::time::timeout_at(deadline, session.run(sql, parameters)).await
        else {
            session.cancel();
            return Err(Error::InDoubt(late(self.timeout)));
        };
        // After a foreign error, a new connection may find a new primary or other defaults.
        let is_sound = match &result {
            Ok(_) => true,
            Err(Error::Refused { code, .. }) => {
                code.starts_with("PS") || code == SqlState::QUERY_CANCELED.code()
            }
            Err(_) => false,
        };
        self.session = is_sound.then_some(session);
        result
    }

    /// As [`Self::call`], for a statement that gives exactly one row.
    pub(crate) async fn call_one(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Row, Error> {
        let row = self.call(sql, parameters).await?.pop();
        row.ok_or_else(|| Error::InDoubt("the call gave no row".into()))
    }

    async fn open(&mut self) -> Result<Session, Error> {
        sleep_until(self.next_attempt).await;
        self.next_attempt = Instant::now() + RECONNECT_INTERVAL;
        Session::open(&self.database).await
    }
}

struct Session {
    client: Client,
    tls: MakeRustlsConnect,
    driver: AbortHandle,
    warned: Arc<AtomicBool>,
    /// Whether the server's defaults need [`BEGIN`]. Without it a call is cheaper.
    needs_begin: bool,
}

impl Session {
    async fn open(database: &Database) -> Result<Self, Error> {
        // Read anew each time, so that a renewed certificate needs no restart.
        let tls =
            database.tls.connector().map_err(|error| Error::Unreachable(format!("{error:#}")))?;
        let unreachable = |error| Error::Unreachable(describe(error));
        let (client, mut connection) =
            database.config.connect(tls.clone()).await.map_err(unreachable)?;
        let warned = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&warned);
        let driver = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if matches!(message, AsyncMessage::Notice(notice) if casts_doubt(&notice)) {
                    flag.store(true, Ordering::Relaxed);
                }
            }
        });
        let mut session =
            Self { client, tls, driver: driver.abort_handle(), warned, needs_begin: false };
        let row = session.client.query_typed_one(SETTINGS, &[]).await.map_err(unreachable)?;
        check_version(row.get(0))?;
        session.needs_begin = row.get(1);
        Ok(session)
    }

    async fn run(&self, sql: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>, Error> {
        self.warned.store(false, Ordering::Relaxed);
        let statement = self.client.query_typed(sql, parameters);
        let rows = if self.needs_begin {
            // Polled in this order, the three go out together and cost one round trip.
            let (begun, rows, committed) = tokio::join!(
                biased;
                self.client.batch_execute(BEGIN),
                statement,
                self.client.batch_execute("COMMIT"),
            );
            begun.and(rows).and_then(|rows| committed.map(|()| rows))?
        } else {
            statement.await?
        };
        if self.warned.load(Ordering::Relaxed) {
            return Err(Error::InDoubt(
                "the wait for the synchronous standby was cancelled".into(),
            ));
        }
        Ok(rows)
    }

    /// Otherwise a backend that waits for a lock would stay, and each retry would add another.
    fn cancel(self) {
        let token = self.client.cancel_token();
        tokio::spawn(async move {
            let _ = timeout(CANCEL_TIMEOUT, token.cancel_query(self.tls.clone())).await;
            drop(self);
        });
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

const SETTINGS: &str = "
    SELECT (SELECT extversion FROM pg_catalog.pg_extension WHERE extname = 'pg_postage'),
           pg_catalog.current_setting('default_transaction_isolation') <> 'read committed'
           OR pg_catalog.current_setting('client_min_messages') = 'error'";

/// A server that hides warnings would hide the one that puts a commit in doubt.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL client_min_messages = warning";

/// Postgres reports a cancelled or terminated wait for a standby as a mere warning, in the server's
/// language. What marks it in every language is where it was raised.
fn casts_doubt(notice: &DbError) -> bool {
    notice.parsed_severity() == Some(Severity::Warning)
        && notice.routine().is_none_or(|routine| routine == "SyncRepWaitForLSN")
}

/// Releases that differ only in their last number have the same calls.
fn check_version(installed: Option<&str>) -> Result<(), Error> {
    let series =
        concat!(env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"), ".");
    match installed {
        Some(version) if version.starts_with(series) => Ok(()),
        Some(version) => Err(Error::Incompatible(format!(
            "the database has pg_postage {version}, but this program needs {series}x: \
             run ALTER EXTENSION pg_postage UPDATE, or use the program of that release"
        ))),
        None => Err(Error::Incompatible(
            "the database has no pg_postage: run CREATE EXTENSION pg_postage there".into(),
        )),
    }
}
