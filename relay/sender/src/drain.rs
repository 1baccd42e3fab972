//! The loop: report what has ended, claim as many as there is room for, and send them.
//!
//! Nothing is claimed ahead, so a crash leaves in doubt only the emails that were in flight.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use postage_client::{
    Connection, Database, Error,
    sender::{Claim, Outcome, Report, Terms},
    trouble::Trouble,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::{Instant, sleep},
};

use crate::{
    config::Config,
    transport::{Answer, Source, Transport},
};

const POLL: Duration = Duration::from_millis(250);
const DATABASE_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(24 * 3_600);

/// Slows the whole sender down while the provider is down or overloaded.
struct Pace {
    most: u16,
    window: u16,
    backoff: Duration,
    not_before: Instant,
}

impl Pace {
    fn note(&mut self, answer: &Answer) {
        let now = Instant::now();
        if answer.outcome == Outcome::Sent {
            (self.window, self.backoff) = (self.most.min(self.window + 1), Duration::ZERO);
        } else if answer.is_general && matches!(answer.outcome, Outcome::Retry | Outcome::Unknown) {
            // Emails that were in flight together count as one setback.
            if now >= self.not_before {
                self.window = self.window.div_ceil(2);
                self.backoff = (self.backoff * 2).clamp(POLL, LONGEST_BACKOFF);
            }
            let asked = answer.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER);
            let wait = asked.max(self.backoff / 2) + self.backoff.mul_f32(fastrand::f32() / 2.0);
            self.not_before = self.not_before.max(now + wait);
        }
    }
}

struct Drain {
    database: Connection,
    trouble: Trouble,
    terms: Terms,
    timeout: Duration,
    provider: Arc<(Transport, Option<Source>)>,
    pace: Pace,
    in_flight: JoinSet<(Claim, Answer)>,
    /// Kept until the database has taken them.
    reports: Vec<Report>,
}

pub async fn run(path: &Path) -> Result<()> {
    let mut config = Config::load(path)?;
    let transport = Transport::new(&mut config)?;
    let mut database = Database::from_env()?.connection("postage-sender", DATABASE_TIMEOUT);
    let source = match &config.source {
        Some(name) => Some(find_source(&mut database, name).await?),
        None => None,
    };
    source.iter().try_for_each(|source| transport.check(source))?;
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let most = config.concurrency.get();
    let mut drain = Drain {
        database,
        trouble: Trouble::default(),
        timeout: config.timeout(),
        terms: Terms {
            lease: config.lease(),
            idempotency_window: transport.idempotency_window(),
            source: config.source,
            from: config.from,
        },
        provider: Arc::new((transport, source)),
        pace: Pace { most, window: most, backoff: Duration::ZERO, not_before: Instant::now() },
        in_flight: JoinSet::new(),
        reports: Vec::new(),
    };
    tracing::info!("sending receipts, up to {most} at once");
    let mut give_up_at = None;
    loop {
        if drain.report().await && give_up_at.is_none() {
            drain.claim().await;
        }
        match (give_up_at, drain.in_flight.len() + drain.reports.len()) {
            (Some(_), 0) => return Ok(()),
            (Some(at), left) if Instant::now() > at => {
                bail!("stopped with {left} attempts unrecorded: see postage.duplicate_risks")
            }
            _ => {}
        }
        let stop = async {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        };
        tokio::select! {
            biased;
            () = stop, if give_up_at.is_none() => give_up_at = Some(Instant::now() + drain.terms.lease),
            Some(done) = drain.in_flight.join_next() => drain.collect(done?),
            () = sleep(POLL) => {}
        }
        while let Some(done) = drain.in_flight.try_join_next() {
            drain.collect(done?);
        }
    }
}

async fn find_source(database: &mut Connection, name: &str) -> Result<Source> {
    let mut trouble = Trouble::default();
    loop {
        let sources = match database.sources().await {
            // A cancel or a shutdown says nothing about the config.
            Err(Error::Refused { code, .. }) if code.starts_with("57") => None,
            Err(error @ (Error::Refused { .. } | Error::Incompatible(_))) => bail!(error),
            result => trouble.note("reading the source", result),
        };
        if let Some(sources) = sources {
            let found =
                sources.into_iter().find(|known| known.source == name).with_context(|| {
                    format!(
                        "the database has no source {name:?}: create it with postage.create_source"
                    )
                })?;
            return Ok(Source {
                provider: found.provider.parse()?,
                reference_field: found.reference_field,
            });
        }
        sleep(POLL).await;
    }
}

impl Drain {
    async fn claim(&mut self) {
        let room = self.pace.window.saturating_sub(self.in_flight.len() as u16);
        // The lease starts no earlier than this.
        let asked_at = Instant::now();
        if room == 0 || asked_at < self.pace.not_before {
            return;
        }
        let claims = self.database.claim_receipts(room, &self.terms).await;
        let deadline = (Instant::now() + self.timeout).min(asked_at + self.terms.lease);
        for claim in self.trouble.note("claiming", claims).unwrap_or_default() {
            let provider = Arc::clone(&self.provider);
            self.in_flight.spawn(async move {
                let answer = provider.0.send(&claim, provider.1.as_ref(), deadline).await;
                (claim, answer)
            });
        }
    }

    fn collect(&mut self, (claim, answer): (Claim, Answer)) {
        self.pace.note(&answer);
        let Claim { reference, attempt, .. } = claim;
        let Answer { outcome, provider_message_id, detail, summary, retry_after, .. } = answer;
        if outcome != Outcome::Sent {
            tracing::warn!("attempt {attempt} of {reference}: {} ({summary})", outcome.name());
        }
        self.reports.push(Report {
            reference,
            attempt,
            outcome,
            provider_message_id,
            detail,
            retry_after,
        });
    }

    /// False when some are still unrecorded.
    async fn report(&mut self) -> bool {
        if self.reports.is_empty() {
            return true;
        }
        let results = self.database.finish_attempts(&self.reports).await;
        let Some(results) = self.trouble.note("recording attempts", results) else { return false };
        for (Report { reference, attempt, outcome, .. }, result) in
            self.reports.drain(..).zip(results)
        {
            if !matches!(result.as_str(), "finished" | "repeated") {
                tracing::warn!(
                    "attempt {attempt} of {reference} was {}, but: {result}",
                    outcome.name()
                );
            }
        }
        true
    }
}
