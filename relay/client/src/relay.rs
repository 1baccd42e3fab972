//! The calls that the `postage_relay` role may make.

use std::collections::BTreeMap;

use postage_signatures::{Kept, Provider};
use tokio_postgres::types::Type;

use crate::{Connection, Error, database::column};

/// A verified request.
pub struct Authentic<'a> {
    pub source: &'a str,
    pub provider: Provider,
    pub key_id: &'a str,
    pub kept: &'a Kept,
    pub body: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ingested {
    Stored,
    Repeated,
    /// Stored for review.
    Malformed,
    /// A Mailgun token that was seen with another event.
    Replayed,
    /// The database has no source of that name.
    UnknownSource,
    /// The database has the source under another provider.
    WrongProvider,
}

pub struct Metric {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

pub struct Alert {
    pub name: String,
    pub subject: Option<String>,
}

impl Connection {
    /// One outcome per request, in order.
    pub async fn ingest_many(
        &mut self,
        requests: &[Authentic<'_>],
    ) -> Result<Vec<Ingested>, Error> {
        let row = self
            .call_one(
                "SELECT postage.ingest_many($1, $2, $3, $4, $5, $6, $7)",
                &[
                    (&column(requests, |request| request.source), Type::TEXT_ARRAY),
                    (&column(requests, |request| request.provider.name()), Type::TEXT_ARRAY),
                    (&column(requests, |request| request.body), Type::BYTEA_ARRAY),
                    (&column(requests, |request| &request.kept.query), Type::TEXT_ARRAY),
                    (&column(requests, |request| &request.kept.headers), Type::TEXT_ARRAY),
                    (&column(requests, |request| request.key_id), Type::TEXT_ARRAY),
                    (&column(requests, |request| &request.kept.url), Type::TEXT_ARRAY),
                ],
            )
            .await?;
        let outcomes = row.try_get::<_, Vec<&str>>(0)?.into_iter().map(|word| match word {
            "stored" => Ok(Ingested::Stored),
            "repeated" => Ok(Ingested::Repeated),
            "malformed" => Ok(Ingested::Malformed),
            "replayed" => Ok(Ingested::Replayed),
            "unknown_source" => Ok(Ingested::UnknownSource),
            "wrong_provider" => Ok(Ingested::WrongProvider),
            other => Err(Error::InDoubt(format!("ingest_many answered {other:?}"))),
        });
        outcomes.collect()
    }

    /// Whether there was anything to do.
    pub async fn process(&mut self, max_events: i32) -> Result<bool, Error> {
        let row = self.call_one("SELECT postage.process($1)", &[(&max_events, Type::INT4)]).await?;
        Ok(row.try_get::<_, i32>(0)? > 0)
    }

    /// Whether more is waiting.
    pub async fn maintain(&mut self) -> Result<bool, Error> {
        Ok(self.call_one("SELECT more FROM postage.maintain()", &[]).await?.try_get(0)?)
    }

    /// Whether it was kept, rather than dropped by the database's cap.
    pub async fn quarantine(
        &mut self,
        source: &str,
        kept: &Kept,
        body: &[u8],
        reason: &str,
    ) -> Result<bool, Error> {
        let row = self
            .call_one(
                "SELECT postage.quarantine($1, $2, $3, $4, $5, $6)",
                &[
                    (&source, Type::TEXT),
                    (&body, Type::BYTEA),
                    (&kept.query, Type::TEXT),
                    (&kept.headers, Type::TEXT),
                    (&kept.url, Type::TEXT),
                    (&reason, Type::TEXT),
                ],
            )
            .await?;
        Ok(row.try_get(0)?)
    }

    /// Adds to the counts, given as source, reason and number.
    pub async fn count_refusals(&mut self, counts: &[(&str, &str, i64)]) -> Result<(), Error> {
        let (sources, reasons, numbers): (Vec<_>, Vec<_>, Vec<_>) =
            counts.iter().copied().collect();
        let parameters: [crate::Parameter; 3] = [
            (&sources, Type::TEXT_ARRAY),
            (&reasons, Type::TEXT_ARRAY),
            (&numbers, Type::INT8_ARRAY),
        ];
        self.call("SELECT postage.count_refusals($1, $2, $3)", &parameters).await.map(drop)
    }

    /// Sorted by name.
    pub async fn metrics(&mut self) -> Result<Vec<Metric>, Error> {
        let sql = "
            SELECT name, value,
                   ARRAY(SELECT key FROM jsonb_each_text(labels::jsonb) WHERE value IS NOT NULL),
                   ARRAY(SELECT value FROM jsonb_each_text(labels::jsonb) WHERE value IS NOT NULL)
            FROM postage.metrics WHERE value IS NOT NULL ORDER BY name";
        let read = |row: &crate::Row| {
            let (keys, values): (Vec<String>, Vec<String>) = (row.try_get(2)?, row.try_get(3)?);
            let labels = keys.into_iter().zip(values).collect();
            Ok(Metric { name: row.try_get(0)?, labels, value: row.try_get(1)? })
        };
        self.call(sql, &[]).await?.iter().map(read).collect()
    }

    pub async fn alerts(&mut self) -> Result<Vec<Alert>, Error> {
        let sql = "SELECT DISTINCT name, subject FROM postage.alerts ORDER BY 1, 2";
        let read = |row: &crate::Row| Ok(Alert { name: row.try_get(0)?, subject: row.try_get(1)? });
        self.call(sql, &[]).await?.iter().map(read).collect()
    }
}
