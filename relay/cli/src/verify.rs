//! `postage verify`: judges stored evidence again, as of the time that it arrived.

mod quarantine;

use std::{collections::BTreeMap, path::PathBuf, time::SystemTime};

use anyhow::{Result, ensure};
use postage_client::{
    Connection,
    config::{Config, Keys, LOG_KEY},
    operator::evidence::{LogSettlement, StoredRequest},
    sns::Sns,
};
use postage_signatures::{Kept, Refusal, Verdict, Verifier};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::{
    Status,
    calendar::{PeriodOptions, shown, unix_seconds},
    connect,
    output::{self, count, grouped, say},
};

const EXAMPLES: &str = "\
Needs the role postage_auditor, or with --quarantine postage_admin. Exits with 1 if any request
does not verify.

Examples:
  postage verify --config relay.toml --since 2027-01-01
  postage verify --config relay.toml --quarantine --dry-run   # after correcting a wrong key
  postage verify --config relay.toml --quarantine";

const FAILURES_SHOWN: i64 = 50;

/// Verifies stored requests again, or recovers the ones that a wrong key refused
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The relay's config file, with its keys and retired_keys
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Only this source
    #[arg(long, value_name = "NAME")]
    source: Option<String>,
    /// Verify refused requests with the current keys, and store those that pass
    #[arg(long, conflicts_with_all = ["day", "since", "until"])]
    quarantine: bool,
    /// With --quarantine: only count
    #[arg(long, requires = "quarantine")]
    dry_run: bool,
    #[command(flatten)]
    period: PeriodOptions,
}

/// The keys of the sources that are being verified.
pub struct Judge {
    config: Config,
    verifiers: BTreeMap<String, Verifier>,
    sns: Sns,
}

impl Judge {
    fn new(config: Config, only: Option<&str>, keys: Keys) -> Result<Self> {
        let names =
            only.map_or(config.sources.keys().map(String::as_str).collect(), |name| vec![name]);
        let verifiers =
            names.into_iter().map(|name| Ok((name.into(), config.verifier(name, keys)?)));
        Ok(Self { verifiers: verifiers.collect::<Result<_>>()?, sns: Sns::new(&config), config })
    }

    /// `None` for a source that the config lacks.
    pub async fn verdict(
        &self,
        source: &str,
        verify: impl Fn(&Verifier) -> Verdict,
    ) -> Result<Option<Verdict>> {
        let Some(verifier) = self.verifiers.get(source) else { return Ok(None) };
        Ok(Some(match verify(verifier) {
            Verdict::NeedsCertificate { .. } => {
                self.sns.with_certificate(verifier, || verify(verifier)).await?
            }
            verdict => verdict,
        }))
    }

    fn has_key(&self, source: &str, id: &str) -> bool {
        let source = &self.config.sources[source];
        source.topic.is_some()
            || source.keys.iter().chain(&source.retired_keys).any(|key| key.id == id)
    }

    fn has_password(&self, source: &str, id: &str) -> bool {
        self.config.sources[source].credentials.iter().any(|key| key.id == id)
    }
}

/// How many requests of each source came to which end.
#[derive(Default)]
pub struct Tally(BTreeMap<(String, String), i64>);

impl Tally {
    pub fn add(&mut self, source: &str, outcome: &str) {
        *self.0.entry((source.into(), outcome.into())).or_default() += 1;
    }

    pub fn total(&self) -> i64 {
        self.0.values().sum()
    }

    pub fn show(self) {
        let rows =
            self.0.into_iter().map(|((source, outcome), n)| vec![source, grouped(n), outcome]);
        output::table(&rows.collect::<Vec<_>>());
    }
}

pub async fn run(options: Options) -> Result<Status> {
    let (config, source) = (Config::load(&options.config)?, options.source.as_deref());
    let mut database = connect()?;
    if let Some(name) = source {
        let sources = database.sources().await?;
        ensure!(
            sources.iter().any(|known| known.source == name),
            "the database has no source {name:?}"
        );
    }
    if options.quarantine {
        // Never retired keys: one that leaked must not get a forgery in by this door.
        let judge = Judge::new(config, source, Keys::Current)?;
        return quarantine::recover(&mut database, &judge, source, options.dry_run).await;
    }
    let judge = Judge::new(config, source, Keys::AlsoRetired)?;
    let period = options.period.period()?;
    let tick = std::time::Duration::from_micros(1);
    let mut after = period.since.unwrap_or(SystemTime::UNIX_EPOCH) - tick;
    let (mut tally, mut failures) = (Tally::default(), 0);
    while let page @ [.., last] = &database.stored_requests(source, after, period.until).await?[..]
    {
        for (request, outcome) in page.iter().zip(judge_page(&mut database, &judge, page).await?) {
            let (Ok(said) | Err(said)) = &outcome;
            tally.add(
                &request.source,
                &if outcome.is_ok() { said.clone() } else { format!("FAILED: {said}") },
            );
            failures += i64::from(outcome.is_err());
            if outcome.is_err() && failures <= FAILURES_SHOWN {
                let StoredRequest { source, payload_sha256, received_at, .. } = request;
                say!("FAILED {source} {payload_sha256} {}: {said}", shown(*received_at));
            }
        }
        after = last.received_at;
    }
    say!("{}, {} failed.", count(tally.total(), "stored request"), grouped(failures));
    tally.show();
    Ok(Status::well_if(failures == 0))
}

/// What vouches for a request, or why nothing does.
type Outcome = Result<String, String>;

async fn judge_page(
    database: &mut Connection,
    judge: &Judge,
    page: &[StoredRequest],
) -> Result<Vec<Outcome>> {
    let findings: Vec<i64> =
        page.iter().filter_map(|r| log_entry(r)?["log"]["finding"].as_i64()).collect();
    let settlements = database.log_settlements(&findings).await?;
    let settlements: BTreeMap<i64, &LogSettlement> =
        settlements.iter().map(|s| (s.id, s)).collect();
    let mut outcomes = Vec::new();
    for request in page {
        outcomes.push(judge_one(judge, request, request.received_at, &settlements).await?);
    }
    // A request from the quarantine was stored on its release, long after it was signed.
    let stale = Err(Refusal::Stale.name().to_owned());
    let late = page.iter().zip(&outcomes).filter(|(_, outcome)| **outcome == stale);
    let late: Vec<&str> = late.map(|(request, _)| request.payload_sha256.as_str()).collect();
    if !late.is_empty() {
        let releases = database.releases(&late).await?;
        for (request, outcome) in page.iter().zip(&mut outcomes) {
            let own = releases.iter().filter(|r| {
                r.payload_sha256 == request.payload_sha256 && r.source == request.source
            });
            for release in own {
                if *outcome == stale {
                    *outcome = judge_one(judge, request, release.received_at, &settlements).await?;
                }
            }
        }
    }
    Ok(outcomes)
}

/// The body of a request that `settle_from_log` wrote.
fn log_entry(request: &StoredRequest) -> Option<Value> {
    let is_ours =
        request.key_id.as_ref()?.starts_with(LOG_KEY) && request.provider == "standard_webhooks";
    is_ours.then(|| serde_json::from_slice(request.body.as_ref()?).ok())?
}

async fn judge_one(
    judge: &Judge,
    request: &StoredRequest,
    arrived_at: SystemTime,
    settlements: &BTreeMap<i64, &LogSettlement>,
) -> Result<Outcome> {
    let (Some(body), Some(query), Some(headers)) =
        (&request.body, &request.query, &request.headers)
    else {
        return Ok(Ok("erased, so only its hash is left".into()));
    };
    let payload = if body.is_empty() { query.as_bytes() } else { body };
    if hex::encode(Sha256::digest(payload)) != request.payload_sha256 {
        return Ok(Err("its bytes no longer have their hash".into()));
    }
    let (source, Some(key_id)) = (&request.source, &request.key_id) else {
        return Ok(Ok("stored through SQL with no key, so only its hash was checked".into()));
    };
    if let Some(entry) = log_entry(request) {
        let settlement = entry["log"]["finding"].as_i64().and_then(|id| settlements.get(&id));
        let settlement = settlement.filter(|settlement| {
            (&settlement.source, &format!("{LOG_KEY}{}", settlement.run)) == (source, key_id)
                && entry["data"]["reference"] == settlement.subject
                && entry["log"]["sha256"].as_str() == settlement.sha256.as_deref()
        });
        let written =
            settlement.map(|settlement| format!("written from the log of run {}", settlement.run));
        return Ok(
            written.ok_or("it claims to be from a log, but no settled finding says so".into())
        );
    }
    let kept = Kept { query: query.clone(), headers: headers.clone(), url: request.url.clone() };
    let verify =
        |verifier: &Verifier| verifier.verify_evidence(&kept, body, unix_seconds(arrived_at));
    let by_password = || Ok("came with a password, so only its hash was checked".into());
    Ok(match judge.verdict(source, verify).await? {
        None => Err("its source is not in the config file".into()),
        Some(Verdict::Authentic { key_id, .. }) => Ok(format!("signed with key {key_id}")),
        Some(Verdict::Unsigned) => by_password(),
        Some(Verdict::Refused(Refusal::Missing)) if judge.has_password(source, key_id) => {
            by_password()
        }
        Some(Verdict::Refused(Refusal::Wrong)) if !judge.has_key(source, key_id) => {
            Err(format!("key {key_id} is not in the config file; add it to retired_keys"))
        }
        Some(Verdict::Refused(refusal)) => Err(refusal.name().into()),
        Some(_) => Err("it is no report".into()),
    })
}
