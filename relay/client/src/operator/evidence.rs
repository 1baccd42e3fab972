//! Stored and quarantined requests, read a few megabytes at a time.

use std::time::SystemTime;

use postage_signatures::Kept;

use super::record;
use crate::{Connection, Error, Parameter, Type};

record!(
    /// Its content is `None` once erased.
    StoredRequest {
        source: String,
        provider: String,
        received_at: SystemTime,
        payload_sha256: String,
        key_id: Option<String>,
        url: Option<String>,
        query: Option<String>,
        headers: Option<String>,
        body: Option<Vec<u8>>,
    }
);

record!(Quarantined {
    id: i64,
    source: String,
    received_at: SystemTime,
    url: Option<String>,
    query: String,
    headers: String,
    body: Vec<u8>,
});

record!(
    /// When a request that was released from the quarantine had first arrived.
    Release { source: String, payload_sha256: String, received_at: SystemTime }
);

record!(
    /// A finding that was settled from a log, and that log.
    LogSettlement { id: i64, run: i64, source: String, subject: String, sha256: Option<String>, }
);

record!(
    #[derive(Clone, PartialEq)]
    ParsedEvent {
        kind: String,
        provider_type: String,
        reference: Option<String>,
        provider_message_id: Option<String>,
        recipient: Option<String>,
        occurred_at: Option<SystemTime>,
    }
);

const REQUEST: &str =
    "source, provider, received_at, payload_sha256, key_id, url, query, headers, body";

impl Connection {
    /// The next requests received later than `after`. Those of one instant stay together.
    pub async fn stored_requests(
        &mut self,
        source: Option<&str>,
        after: SystemTime,
        until: Option<SystemTime>,
    ) -> Result<Vec<StoredRequest>, Error> {
        let sql = format!(
            "SELECT {REQUEST} FROM postage.requests
             WHERE coalesce(source = $1, true) AND received_at > $2 AND received_at <= (
                 SELECT max(received_at) FROM (
                     SELECT received_at, sum(size) OVER (ORDER BY received_at ROWS UNBOUNDED PRECEDING) - size AS before
                     FROM postage.inbox
                     WHERE coalesce(source = $1, true) AND received_at > $2 AND received_at < coalesce($3, 'infinity')
                     ORDER BY received_at LIMIT 2000
                 ) page WHERE before < 16000000)
             ORDER BY received_at"
        );
        let parameters: [Parameter; 3] =
            [(&source, Type::TEXT), (&after, Type::TIMESTAMPTZ), (&until, Type::TIMESTAMPTZ)];
        self.read(&sql, &parameters, StoredRequest::read).await
    }

    /// At most two requests whose payload's hash starts so, which tells one from many.
    pub async fn requests_starting(
        &mut self,
        prefix: &str,
        source: Option<&str>,
    ) -> Result<Vec<StoredRequest>, Error> {
        let sql = format!(
            "SELECT DISTINCT ON (payload_sha256, source) {REQUEST} FROM postage.requests
             WHERE starts_with(payload_sha256, lower($1)) AND coalesce(source = $2, true) LIMIT 2"
        );
        self.read(&sql, &[(&prefix, Type::TEXT), (&source, Type::TEXT)], StoredRequest::read).await
    }

    pub async fn releases(&mut self, payloads: &[&str]) -> Result<Vec<Release>, Error> {
        let sql = "
            SELECT subject AS source, detail::jsonb ->> 'payload_sha256' AS payload_sha256,
                   (detail::jsonb ->> 'received_at')::timestamptz AS received_at
            FROM postage.changes
            WHERE action = 'release_quarantined' AND detail::jsonb ->> 'payload_sha256' IN (SELECT unnest($1))";
        self.read(sql, &[(&payloads, Type::TEXT_ARRAY)], Release::read).await
    }

    pub async fn log_settlements(&mut self, findings: &[i64]) -> Result<Vec<LogSettlement>, Error> {
        let sql = "
            SELECT f.id, run, f.source, f.subject, r.sha256
            FROM postage.findings f JOIN postage.reconciliations r USING (run)
            WHERE f.id = ANY ($1) AND f.state = 'settled'";
        self.read(sql, &[(&findings, Type::INT8_ARRAY)], LogSettlement::read).await
    }

    pub async fn quarantined(
        &mut self,
        source: Option<&str>,
        after: i64,
    ) -> Result<Vec<Quarantined>, Error> {
        let sql = "
            SELECT * FROM (
                SELECT id, source, received_at, url, query, headers, body,
                       sum(length(body)) OVER (ORDER BY id) - length(body) AS before
                FROM postage.quarantined WHERE coalesce(source = $1, true) AND id > $2 ORDER BY id LIMIT 1000
            ) page WHERE before < 16000000 ORDER BY id";
        self.read(sql, &[(&source, Type::TEXT), (&after, Type::INT8)], Quarantined::read).await
    }

    /// As `ingest` answers, or `gone`.
    pub async fn release_quarantined(
        &mut self,
        id: i64,
        key_id: &str,
        kept: &Kept,
    ) -> Result<String, Error> {
        let parameters: [Parameter; 4] = [
            (&id, Type::INT8),
            (&key_id, Type::TEXT),
            (&kept.headers, Type::TEXT),
            (&kept.url, Type::TEXT),
        ];
        let sql = "SELECT postage.release_quarantined($1, $2, $3::jsonb, $4)";
        Ok(self.call_one(sql, &parameters).await?.try_get(0)?)
    }

    pub async fn parse(
        &mut self,
        provider: &str,
        reference_field: &str,
        query: &str,
        body: &[u8],
    ) -> Result<Vec<ParsedEvent>, Error> {
        let parameters: [Parameter; 4] = [
            (&provider, Type::TEXT),
            (&body, Type::BYTEA),
            (&query, Type::TEXT),
            (&reference_field, Type::TEXT),
        ];
        let sql =
            "SELECT * FROM postage.parse($1, $2, $3, reference_field => $4) ORDER BY position";
        self.read(sql, &parameters, ParsedEvent::read).await
    }
}
