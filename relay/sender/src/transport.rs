//! The two ways to reach a provider, and what their answers have in common.

use std::{fmt::Display, sync::Mutex, time::Duration};

use anyhow::{Result, bail, ensure};
use postage_client::sender::{Claim, Outcome};
use postage_signatures::Provider;
use tokio::time::{Instant, timeout_at};

use crate::{config::Config, resend, resend::Resend, smtp::Smtp};

/// The account whose webhooks report on these emails.
pub struct Source {
    pub provider: Provider,
    pub reference_field: String,
}

pub struct Answer {
    pub outcome: Outcome,
    pub provider_message_id: Option<String>,
    /// Kept with the attempt. It may hold an address, so it is never logged.
    pub detail: String,
    /// What may be logged: a status code, or a fault from before any receipt was mentioned.
    pub summary: String,
    pub retry_after: Option<Duration>,
    /// The provider as a whole is down or overloaded, so the next email would fare no better.
    pub is_general: bool,
}

impl Answer {
    pub fn new(outcome: Outcome, summary: impl Display, detail: impl Display) -> Self {
        Self {
            outcome,
            provider_message_id: None,
            detail: format!("{detail:#}"),
            summary: format!("{summary:#}"),
            retry_after: None,
            is_general: false,
        }
    }

    /// A fault of the connection or of our own settings.
    pub fn fault(outcome: Outcome, fault: impl Display) -> Self {
        Self { is_general: true, ..Self::new(outcome, &fault, &fault) }
    }
}

/// Runs a step by the deadline. `late` is what its not ending means for the email.
pub async fn step<T>(
    deadline: Instant,
    late: Outcome,
    work: impl Future<Output = Result<T, Answer>>,
) -> Result<T, Answer> {
    // After a stall the lease may be gone, and the email must not leave.
    if Instant::now() >= deadline {
        return Err(Answer::fault(Outcome::Retry, "no time was left to send it"));
    }
    let done = timeout_at(deadline, work).await;
    done.unwrap_or_else(|_| Err(Answer::fault(late, "the provider did not answer in time")))
}

/// Connections between emails.
pub struct Idle<T>(Mutex<Vec<(Instant, T)>>);

impl<T> Idle<T> {
    /// Past this, a firewall may have dropped one without a word.
    const KEPT_FOR: Duration = Duration::from_secs(20);

    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn take(&self) -> Option<T> {
        let mut idle = self.0.lock().expect("no holder panics");
        idle.retain(|(since, _)| since.elapsed() < Self::KEPT_FOR);
        idle.pop().map(|(_, connection)| connection)
    }

    pub fn put(&self, connection: T) {
        self.0.lock().expect("no holder panics").push((Instant::now(), connection));
    }
}

pub enum Transport {
    Smtp(Box<Smtp>),
    Resend(Box<Resend>),
}

impl Transport {
    pub fn new(config: &mut Config) -> Result<Self> {
        Ok(match (config.smtp.take(), config.resend.take()) {
            (Some(smtp), None) => Self::Smtp(Smtp::new(config, smtp)?.into()),
            (None, Some(resend)) => Self::Resend(Resend::new(config, resend)?.into()),
            _ => bail!("the config file needs exactly one of [smtp] and [resend]"),
        })
    }

    pub fn check(&self, source: &Source) -> Result<()> {
        ensure!(
            matches!(self, Self::Smtp(_)) || source.provider == Provider::Resend,
            "[resend] needs a source of the provider resend, and this one is {}",
            source.provider.name()
        );
        Ok(())
    }

    pub fn idempotency_window(&self) -> Option<Duration> {
        matches!(self, Self::Resend(_)).then_some(resend::IDEMPOTENCY_WINDOW)
    }

    pub async fn send(&self, claim: &Claim, source: Option<&Source>, deadline: Instant) -> Answer {
        let answer = match self {
            Self::Smtp(smtp) => smtp.send(claim, source, deadline).await,
            Self::Resend(resend) => resend.send(claim, source, deadline).await,
        };
        answer.unwrap_or_else(|failure| failure)
    }
}
