//! The sender's config file.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    num::NonZeroU16,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use lettre::message::Mailbox;
use postage_client::{config::read_toml, secret};
use secrecy::SecretString;
use serde::Deserialize;

/// What one claim may ask for.
const MAX_CONCURRENCY: u16 = 1_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub from: String,
    pub reply_to: Option<String>,
    pub source: Option<String>,
    /// Emails in flight at once.
    #[serde(default = "default::<8>")]
    pub concurrency: NonZeroU16,
    #[serde(default = "default::<30>")]
    timeout_seconds: NonZeroU16,
    #[serde(default = "default::<120>")]
    lease_seconds: NonZeroU16,
    pub smtp: Option<Smtp>,
    pub resend: Option<Resend>,
    /// Where the file lies, and so where its relative paths start.
    #[serde(skip)]
    pub directory: PathBuf,
}

fn default<const N: u16>() -> NonZeroU16 {
    const { NonZeroU16::new(N).unwrap() }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Smtp {
    pub host: String,
    pub port: Option<u16>,
    pub tls: Option<Tls>,
    pub ca_file: Option<PathBuf>,
    pub username: Option<String>,
    pub password: Option<Secret>,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Tls {
    Starttls,
    Implicit,
    None,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resend {
    pub api_key: Secret,
    pub url: Option<String>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "{ file = \"…\" } or { env = \"…\" }")]
pub struct Secret {
    file: Option<PathBuf>,
    env: Option<String>,
}

impl Secret {
    /// Read for each use, so that a corrected file needs no restart.
    pub fn read(&self, directory: &Path) -> Result<SecretString> {
        secret::read(directory, self.file.as_deref(), self.env.as_deref())
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let mut config: Self = read_toml(path)?;
        config.directory = path.parent().map(Path::to_owned).unwrap_or_default();
        ensure!(
            config.concurrency.get() <= MAX_CONCURRENCY,
            "concurrency may be {MAX_CONCURRENCY} at most"
        );
        ensure!(
            config.lease() > config.timeout(),
            "lease_seconds must be more than timeout_seconds, to leave time to record an answer"
        );
        Ok(config)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.get().into())
    }

    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.lease_seconds.get().into())
    }

    /// `From` and `Reply-To`.
    pub fn mailboxes(&self) -> Result<(Mailbox, Option<Mailbox>)> {
        let parse = |setting: &str, text: &str| {
            text.parse()
                .with_context(|| format!("{setting} must look like: Name <name@example.com>"))
        };
        let reply_to = self.reply_to.as_ref().map(|text| parse("reply_to", text));
        Ok((parse("from", &self.from)?, reply_to.transpose()?))
    }
}

/// Only there may credentials and receipts travel without TLS.
pub fn is_this_machine(host: &str) -> bool {
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}
