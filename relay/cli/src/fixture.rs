//! `postage fixture`: a stored request that can be shared, and that still means the same.

mod document;
mod redaction;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use postage_client::{operator::evidence::StoredRequest, secret};
use serde::{Deserialize, Serialize};

use crate::{Status, connect, output};

const EXAMPLES: &str = "\
Needs the role postage_auditor. References and message ids stay; addresses are replaced, and so is
every other value that the parser can do without.

Examples:
  psql -c \"SELECT kind, payload_sha256 FROM postage.events WHERE reference = 'order-1042'\"
  postage fixture 9f2c41d07be3 --output late-bounce.json";

const SCHEMA_VERSION: u64 = 1;

/// Exports a stored request, redacted, for a bug report or for `postage replay`
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Its payload_sha256, or the start of that
    payload: String,
    /// Where two sources got the same bytes
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct Fixture {
    schema_version: u64,
    pub provider: String,
    pub reference_field: String,
    /// Stands for the id that the provider gave the delivery.
    pub id: String,
    pub query: String,
    pub body: String,
    /// What the parser read from it, in order.
    pub kinds: Vec<String>,
}

impl Fixture {
    pub fn load(path: &Path) -> Result<Self> {
        let value: serde_json::Value =
            serde_json::from_str(&secret::read_text(path)?).context("it is not JSON")?;
        let version = &value["schema_version"];
        ensure!(
            *version == SCHEMA_VERSION,
            "its schema_version is {version}, and this program reads {SCHEMA_VERSION}"
        );
        Ok(serde_json::from_value(value)?)
    }
}

pub async fn run(options: Options) -> Result<Status> {
    let mut database = connect()?;
    let found =
        database.requests_starting(options.payload.trim(), options.source.as_deref()).await?;
    let request = match &found[..] {
        [] => bail!("no stored request has that payload_sha256; see postage.inbox"),
        [request] => request,
        _ => bail!("several requests fit; give more of the payload_sha256, or --source"),
    };
    let StoredRequest { provider, query: Some(query), body: Some(body), .. } = request else {
        bail!("that request was erased, and only its hash is left");
    };
    let source =
        database.sources().await?.into_iter().find(|source| source.source == request.source);
    let reference_field = source.context("its source is gone")?.reference_field;
    let mut parser =
        redaction::Parser { database: &mut database, provider, reference_field: &reference_field };
    let redacted = redaction::redact(&mut parser, query, body).await?;
    let fixture = Fixture {
        schema_version: SCHEMA_VERSION,
        provider: provider.clone(),
        reference_field,
        id: format!("fixture-{:.16}", request.payload_sha256),
        query: redacted.query,
        body: redacted.body,
        kinds: redacted.kinds,
    };
    output::deliver(options.output.as_deref(), &(serde_json::to_string_pretty(&fixture)? + "\n"))?;
    Ok(Status::Well)
}
