//! The calls that the `postage_sender` role may make.

use std::time::Duration;

use tokio_postgres::types::Type;

use crate::{Connection, Error, database::column};

/// How a sender asks for receipts.
pub struct Terms {
    pub source: Option<String>,
    pub lease: Duration,
    /// How long the provider remembers the reference as an idempotency key.
    pub idempotency_window: Option<Duration>,
    pub from: String,
}

/// A receipt whose attempt is committed.
pub struct Claim {
    pub reference: String,
    pub attempt: i32,
    pub recipient: String,
    pub subject: String,
    pub text: String,
    pub html: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Sent,
    Retry,
    Refused,
    Unknown,
    Unauthorized,
    OverQuota,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sent => "sent",
            Self::Retry => "retry",
            Self::Refused => "refused",
            Self::Unknown => "unknown",
            Self::Unauthorized => "unauthorized",
            Self::OverQuota => "over_quota",
        }
    }
}

pub struct Report {
    pub reference: String,
    pub attempt: i32,
    pub outcome: Outcome,
    pub provider_message_id: Option<String>,
    /// The provider's words, which may hold an address.
    pub detail: String,
    pub retry_after: Option<Duration>,
}

impl Connection {
    /// After an error nothing may be sent, even though the claim may have been committed.
    pub async fn claim_receipts(&mut self, count: u16, terms: &Terms) -> Result<Vec<Claim>, Error> {
        let window = terms.idempotency_window.map(|window| window.as_secs_f64());
        let rows = self
            .call(
                "SELECT reference, attempt, recipient, subject, text_body, html_body
                 FROM postage.claim_receipts($1, $2, $3 * interval '1 s', $4 * interval '1 s', $5)",
                &[
                    (&i32::from(count), Type::INT4),
                    (&terms.source, Type::TEXT),
                    (&terms.lease.as_secs_f64(), Type::FLOAT8),
                    (&window, Type::FLOAT8),
                    (&terms.from, Type::TEXT),
                ],
            )
            .await?;
        let claims = rows.iter().map(|row| Claim {
            reference: row.get(0),
            attempt: row.get(1),
            recipient: row.get(2),
            subject: row.get(3),
            text: row.get(4),
            html: row.get(5),
        });
        Ok(claims.collect())
    }

    /// Safe to repeat. Returns what became of each report, in order.
    pub async fn finish_attempts(&mut self, reports: &[Report]) -> Result<Vec<String>, Error> {
        // Postgres takes no NUL in text, and one odd answer must not cost the others.
        let ids =
            column(reports, |report| Some(report.provider_message_id.as_ref()?.replace('\0', "")));
        let waits = column(reports, |report| {
            Some(i32::try_from(report.retry_after?.as_secs()).unwrap_or(i32::MAX))
        });
        let row = self
            .call_one(
                "SELECT postage.finish_attempts($1, $2, $3, $4, $5,
                                                ARRAY(SELECT wait * interval '1 s' FROM unnest($6) wait))",
                &[
                    (&column(reports, |report| &report.reference), Type::TEXT_ARRAY),
                    (&column(reports, |report| report.attempt), Type::INT4_ARRAY),
                    (&column(reports, |report| report.outcome.name()), Type::TEXT_ARRAY),
                    (&ids, Type::TEXT_ARRAY),
                    (&column(reports, |report| report.detail.replace('\0', "")), Type::TEXT_ARRAY),
                    (&waits, Type::INT4_ARRAY),
                ],
            )
            .await?;
        Ok(row.get(0))
    }
}
