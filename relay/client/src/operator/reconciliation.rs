//! Uploading a log, reconciling, and reading findings.

use std::time::SystemTime;

use serde::Serialize;

use super::record;
use crate::{Connection, Error, Type, database::column};

pub struct LogLine {
    pub number: i64,
    pub status: String,
    pub reference: Option<String>,
    pub message_id: Option<String>,
    pub recipient: Option<String>,
    pub time: Option<SystemTime>,
    pub segments: Option<i32>,
    pub cost_millionths: Option<i64>,
}

#[derive(Clone, Copy, Default)]
pub struct Period {
    pub since: Option<SystemTime>,
    pub until: Option<SystemTime>,
}

/// Lines on their way to one reconciliation.
#[derive(Clone, Copy)]
pub struct Upload<'a> {
    pub source: &'a str,
    pub key: &'a str,
}

record!(Run {
    run: i64,
    lines: i64,
    matched: i64,
    since: Option<SystemTime>,
    until: Option<SystemTime>,
    open_findings: i64,
    outcome: String,
});

record!(#[derive(Serialize)] Finding {
    id: i64,
    sort: String,
    state: String,
    subject: String,
    wallet: Option<String>,
    amount: Option<String>,
    currency: Option<String>,
    provider_cost: Option<String>,
    line: Option<i64>,
    detail: String,
    next_step: String,
});

record!(
    #[derive(Serialize)]
    SortCount { sort: String, count: i64, next_step: String }
);

pub(super) const FINDING: &str =
    "id, sort, state, subject, wallet, trim_scale(amount)::text AS amount,
    currency, trim_scale(provider_cost)::text AS provider_cost, line, detail, next_step";

impl Connection {
    pub async fn add_log_lines(
        &mut self,
        upload: Upload<'_>,
        lines: &[LogLine],
    ) -> Result<(), Error> {
        let sql = "SELECT postage.add_log_lines($1, $2, $3, $4, $5, $6, $7, $8, $9,
                                                ARRAY(SELECT unnest($10) * 0.000001))";
        let parameters: [crate::Parameter; 10] = [
            (&upload.source, Type::TEXT),
            (&upload.key, Type::TEXT),
            (&column(lines, |line| line.number), Type::INT8_ARRAY),
            (&column(lines, |line| &line.status), Type::TEXT_ARRAY),
            (&column(lines, |line| &line.reference), Type::TEXT_ARRAY),
            (&column(lines, |line| &line.message_id), Type::TEXT_ARRAY),
            (&column(lines, |line| &line.recipient), Type::TEXT_ARRAY),
            (&column(lines, |line| line.time), Type::TIMESTAMPTZ_ARRAY),
            (&column(lines, |line| line.segments), Type::INT4_ARRAY),
            (&column(lines, |line| line.cost_millionths), Type::INT8_ARRAY),
        ];
        self.call(sql, &parameters).await.map(drop)
    }

    pub async fn reconcile_log(
        &mut self,
        upload: Upload<'_>,
        period: Period,
        name: &str,
        sha256: &str,
    ) -> Result<Run, Error> {
        let parameters: [crate::Parameter; 6] = [
            (&upload.source, Type::TEXT),
            (&upload.key, Type::TEXT),
            (&period.since, Type::TIMESTAMPTZ),
            (&period.until, Type::TIMESTAMPTZ),
            (&name, Type::TEXT),
            (&sha256, Type::TEXT),
        ];
        let sql = "SELECT * FROM postage.reconcile_log($1, $2, $3, $4, $5, $6)";
        Ok(Run::read(&self.call_one(sql, &parameters).await?)?)
    }

    pub async fn reconcile_payments(
        &mut self,
        relation: &str,
        period: Period,
    ) -> Result<Run, Error> {
        let parameters: [crate::Parameter; 3] = [
            (&relation, Type::TEXT),
            (&period.since, Type::TIMESTAMPTZ),
            (&period.until, Type::TIMESTAMPTZ),
        ];
        let sql = "SELECT * FROM postage.reconcile_payments($1::regclass, $2, $3)";
        Ok(Run::read(&self.call_one(sql, &parameters).await?)?)
    }

    /// The open findings that a run showed, counted by sort.
    pub async fn finding_counts(&mut self, run: i64) -> Result<Vec<SortCount>, Error> {
        let sql = "SELECT sort, count(*), next_step FROM postage.findings WHERE last_run = $1
                   GROUP BY sort, next_step ORDER BY sort";
        self.read(sql, &[(&run, Type::INT8)], SortCount::read).await
    }

    /// The open findings that a run showed, in the order of their ids.
    pub async fn findings(
        &mut self,
        run: i64,
        after: i64,
        limit: i64,
    ) -> Result<Vec<Finding>, Error> {
        let sql = format!(
            "SELECT {FINDING} FROM postage.findings WHERE last_run = $1 AND id > $2 ORDER BY id LIMIT $3"
        );
        let parameters: [crate::Parameter; 3] =
            [(&run, Type::INT8), (&after, Type::INT8), (&limit, Type::INT8)];
        self.read(&sql, &parameters, Finding::read).await
    }

    /// How many it settled.
    pub async fn settle_from_log(&mut self, ids: &[i64], reason: &str) -> Result<i64, Error> {
        let parameters: [crate::Parameter; 2] = [(&ids, Type::INT8_ARRAY), (&reason, Type::TEXT)];
        Ok(self
            .call_one("SELECT postage.settle_from_log($1, $2)", &parameters)
            .await?
            .try_get(0)?)
    }
}
