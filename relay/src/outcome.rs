//! What can become of a request, and how often each did.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use hyper::StatusCode;
use postage_client::relay::Ingested;
use postage_signatures::{Provider, Refusal};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Ingested(Ingested),
    Refused(Refusal),
    Probe,
    WrongMethod,
    TooLarge,
    BrokenBody,
    /// The relay holds as many bytes or requests as it may.
    Overloaded,
    /// The database or SNS failed.
    Unavailable,
}

impl Outcome {
    pub const ALL: [Self; 17] = [
        Self::Ingested(Ingested::Stored),
        Self::Ingested(Ingested::Repeated),
        Self::Ingested(Ingested::Malformed),
        Self::Ingested(Ingested::Replayed),
        Self::Ingested(Ingested::UnknownSource),
        Self::Ingested(Ingested::WrongProvider),
        Self::Refused(Refusal::Missing),
        Self::Refused(Refusal::Wrong),
        Self::Refused(Refusal::Stale),
        Self::Refused(Refusal::OtherBody),
        Self::Refused(Refusal::OtherTopic),
        Self::Probe,
        Self::WrongMethod,
        Self::TooLarge,
        Self::BrokenBody,
        Self::Overloaded,
        Self::Unavailable,
    ];

    /// The metric's label, and the answer's body.
    pub fn name(self) -> &'static str {
        match self {
            Self::Ingested(Ingested::Stored) => "stored",
            Self::Ingested(Ingested::Repeated) => "repeated",
            Self::Ingested(Ingested::Malformed) => "malformed",
            Self::Ingested(Ingested::Replayed) => "replayed",
            Self::Ingested(Ingested::UnknownSource) => "source_not_in_database",
            Self::Ingested(Ingested::WrongProvider) => "wrong_provider",
            Self::Refused(refusal) => refusal.name(),
            Self::Probe => "probe",
            Self::WrongMethod => "wrong_method",
            Self::TooLarge => "too_large",
            Self::BrokenBody => "broken_body",
            Self::Overloaded => "overloaded",
            Self::Unavailable => "unavailable",
        }
    }

    pub fn status(self, provider: Provider) -> StatusCode {
        match self {
            Self::Ingested(Ingested::Stored | Ingested::Repeated) | Self::Probe => StatusCode::OK,
            Self::Ingested(Ingested::Malformed) => StatusCode::BAD_REQUEST,
            Self::Ingested(Ingested::Replayed) => StatusCode::UNAUTHORIZED,
            Self::Refused(refusal) => provider.refusal_status(refusal),
            Self::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Ingested(Ingested::UnknownSource | Ingested::WrongProvider)
            | Self::BrokenBody
            | Self::Overloaded
            | Self::Unavailable => provider.retry_status(),
        }
    }

    /// Whether the request itself was at fault. The database counts these too, for its alerts.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Refused(_) | Self::Ingested(Ingested::Replayed) | Self::TooLarge)
    }
}

#[derive(Default)]
pub struct Counts([AtomicI64; Outcome::ALL.len()]);

impl Counts {
    pub fn add(&self, outcome: Outcome, number: i64) {
        let index = Outcome::ALL.iter().position(|&listed| listed == outcome);
        self.0[index.expect("every outcome is listed")].fetch_add(number, Relaxed);
    }

    pub fn read(&self) -> impl Iterator<Item = (Outcome, i64)> {
        Outcome::ALL.into_iter().zip(self.0.iter().map(|count| count.load(Relaxed)))
    }
}
