//! The relay's config file, which the `postage` command reads too.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    num::{NonZeroU32, NonZeroUsize},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use postage_signatures::{Key, Provider, Settings, Verifier};
use serde::{Deserialize, de::DeserializeOwned};

use crate::secret;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub listen: SocketAddr,
    pub admin_listen: Option<SocketAddr>,
    pub max_body_bytes: NonZeroUsize,
    pub database_timeout_seconds: NonZeroU32,
    /// Connections that call `process`. With none, `maintain` is not called either.
    pub workers: usize,
    pub tls: Option<TlsFiles>,
    pub sns: SnsRoute,
    pub sources: BTreeMap<String, Source>,
    /// Where the file lies, and so where its relative paths start.
    #[serde(skip)]
    pub directory: PathBuf,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: SocketAddr::from(([127, 0, 0, 1], 8080)),
            admin_listen: None,
            max_body_bytes: const { NonZeroUsize::new(10 << 20).unwrap() },
            database_timeout_seconds: const { NonZeroU32::new(5).unwrap() },
            workers: 2,
            tls: None,
            sns: SnsRoute::default(),
            sources: BTreeMap::new(),
            directory: PathBuf::new(),
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// How to reach SNS where not directly. The peer must still prove that it is the topic's host.
#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SnsRoute {
    /// `host:port`
    pub connect_to: Option<String>,
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub provider: Provider,
    #[serde(default)]
    pub keys: Vec<KeyLocation>,
    /// No longer accepted by the relay, but still needed to verify old evidence.
    #[serde(default)]
    pub retired_keys: Vec<KeyLocation>,
    #[serde(default)]
    pub credentials: Vec<KeyLocation>,
    pub public_url: Option<String>,
    pub topic: Option<String>,
}

#[derive(Debug, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "{ id = \"…\", file = \"…\" } or { id = \"…\", env = \"…\" }"
)]
pub struct KeyLocation {
    pub id: String,
    pub file: Option<PathBuf>,
    pub env: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keys {
    Current,
    AlsoRetired,
}

/// Starts the key id of a request that `settle_from_log` wrote.
pub const LOG_KEY: &str = "log:";

/// The most that `ingest` takes. A larger body would fail every request that is committed with it.
const MAX_BODY_BYTES: usize = 64 << 20;

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        let mut config: Self = read_toml(path)?;
        config.directory = path.parent().map(Path::to_owned).unwrap_or_default();
        ensure!(!config.sources.is_empty(), "{} has no [sources.<name>]", path.display());
        ensure!(
            config.max_body_bytes.get() <= MAX_BODY_BYTES,
            "max_body_bytes may be {MAX_BODY_BYTES} at most"
        );
        for name in config.sources.keys() {
            let fits_url = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
            ensure!(
                !name.is_empty() && name.bytes().all(fits_url),
                "source {name:?}: a name may hold letters, digits, '-', '_' and '.'"
            );
        }
        Ok(config)
    }

    /// Reads a source's keys.
    pub fn verifier(&self, name: &str, keys: Keys) -> Result<Verifier> {
        let build = || {
            let source = self.sources.get(name).context("it is not in the config file")?;
            let retired = if keys == Keys::AlsoRetired { &source.retired_keys[..] } else { &[] };
            let settings = Settings {
                keys: self.read_keys(&source.keys)?,
                retired_keys: self.read_keys(retired)?,
                credentials: self.read_keys(&source.credentials)?,
                public_url: source.public_url.as_deref().map(|url| hook_url(url, name)),
                topic: source.topic.as_deref().map(str::parse).transpose()?,
            };
            anyhow::Ok(Verifier::new(source.provider, settings)?)
        };
        build().with_context(|| format!("source {name:?}"))
    }

    fn read_keys(&self, locations: &[KeyLocation]) -> Result<Vec<Key>> {
        let read = |KeyLocation { id, file, env }: &KeyLocation| {
            ensure!(!id.is_empty() && !id.contains(char::is_control), "{id:?} cannot be a key id");
            ensure!(
                !id.starts_with(LOG_KEY),
                "a key id that starts with {LOG_KEY} marks a log's line"
            );
            let text = secret::read(&self.directory, file.as_deref(), env.as_deref());
            Ok(Key { id: id.clone(), text: text.with_context(|| format!("key {id:?}"))? })
        };
        locations.iter().map(read).collect()
    }
}

/// An origin alone stands for the source's own path there.
fn hook_url(url: &str, source: &str) -> String {
    match url.trim_end_matches('/') {
        origin if origin.matches('/').count() == 2 => format!("{origin}/hooks/{source}"),
        _ => url.to_owned(),
    }
}

/// Reads a TOML file. An error names the line but quotes no value, since that may be a key.
pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = secret::read_text(path)?;
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let reason = match error.message().rsplit_once(", expected ") {
            Some((found, expected)) if found.starts_with("invalid") => {
                format!("expected {expected}")
            }
            _ => error.message().to_owned(),
        };
        anyhow!("{}, line {line}: {reason}", path.display())
    })
}
