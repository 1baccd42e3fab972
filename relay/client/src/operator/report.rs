//! The figures of `postage report`, all from views that a reporter may read.

use serde::Serialize;

use super::reconciliation::{FINDING, Finding, SortCount};
use super::record;
use crate::{Connection, Error, Parameter, Type};

/// A day or a month in the time zone of the books.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    /// `YYYY-MM-DD`
    pub first_day: &'a str,
    pub is_month: bool,
}

impl Span<'_> {
    fn parameters(&self) -> [Parameter<'_>; 2] {
        [(&self.first_day, Type::TEXT), (&self.is_month, Type::BOOL)]
    }
}

const SPAN: &str = "
    WITH days AS (SELECT $1::date AS first, ($1::date + CASE WHEN $2 THEN interval '1 month' ELSE '1 day' END)::date AS next),
    span AS (SELECT first, next, time_zone, first::timestamp AT TIME ZONE time_zone AS since,
                    next::timestamp AT TIME ZONE time_zone AS until FROM days, postage.installation)";

record!(
    /// Messages that were reserved in one hour of the day or day of the month, and stand alike now.
    MessageGroup {
        slot: i32,
        status: String,
        charge_state: String,
        was_accepted: bool,
        count: i64,
    }
);

record!(
    #[derive(Serialize)]
    Usage {
        currency: String,
        channel: String,
        messages: i64,
        holds: String,
        captures: String,
        releases: String,
        refunds: String,
        charged: String,
    }
);

record!(
    #[derive(Serialize)]
    LowWallet {
        wallet: String,
        currency: String,
        available: String,
        floor: String,
        held: String,
        /// `overdrawn`, `at the floor`, `low balance` or `under a week left`.
        why: String,
        /// How many such wallets there are, listed or not.
        total: i64,
    }
);

/// At least two decimals, and more only where they are not zero.
fn money(amount: &str, name: &str) -> String {
    format!("round({amount}, greatest(min_scale({amount}), 2))::text AS {name}")
}

impl Connection {
    /// In the time zone of the books, as `YYYY-MM-DD`.
    pub async fn today(&mut self) -> Result<String, Error> {
        let sql =
            "SELECT to_char(now() AT TIME ZONE time_zone, 'YYYY-MM-DD') FROM postage.installation";
        Ok(self.call_one(sql, &[]).await?.try_get(0)?)
    }

    pub async fn message_groups(&mut self, span: Span<'_>) -> Result<Vec<MessageGroup>, Error> {
        let sql = format!(
            "{SPAN}
             SELECT date_part(CASE WHEN $2 THEN 'day' ELSE 'hour' END,
                              reserved_at AT TIME ZONE (SELECT time_zone FROM span))::integer AS slot,
                    status, charge_state, seen ~ 'accepted|deferred|failed|delivered|bounced' AS was_accepted, count(*)
             FROM postage.messages
             WHERE reserved_at >= (SELECT since FROM span) AND reserved_at < (SELECT until FROM span)
             GROUP BY 1, 2, 3, 4"
        );
        self.read(&sql, &span.parameters(), MessageGroup::read).await
    }

    pub async fn usage(&mut self, span: Span<'_>) -> Result<Vec<Usage>, Error> {
        let sums = ["holds", "captures", "releases", "refunds", "charged"]
            .map(|name| money(&format!("sum({name})"), name));
        let sql = format!(
            "{SPAN}
             SELECT currency, channel, sum(messages)::bigint AS messages, {} FROM postage.daily_usage
             WHERE day >= (SELECT first FROM span) AND day < (SELECT next FROM span) GROUP BY 1, 2 ORDER BY 1, 2",
            sums.join(", ")
        );
        self.read(&sql, &span.parameters(), Usage::read).await
    }

    /// As they stand now, the worst first.
    pub async fn low_wallets(&mut self, limit: i64) -> Result<Vec<LowWallet>, Error> {
        let figures = ["available", "floor", "held"].map(|name| money(name, name)).join(", ");
        let sql = format!(
            "SELECT wallet, currency, {figures}, count(*) OVER () AS total,
                    CASE WHEN available < 0 THEN 'overdrawn' WHEN available <= floor THEN 'at the floor'
                         WHEN available < low_balance THEN 'low balance' ELSE 'under a week left' END AS why
             FROM postage.wallets w
             LEFT JOIN (SELECT wallet, sum(charged) AS week FROM postage.daily_usage
                        WHERE day > current_date - 7 GROUP BY wallet) spent USING (wallet)
             WHERE state <> 'closed' AND (available < 0 OR available < low_balance OR available - floor <= greatest(week, 0))
             ORDER BY w.available - w.floor, wallet LIMIT $1"
        );
        self.read(&sql, &[(&limit, Type::INT8)], LowWallet::read).await
    }

    /// Those open now, by sort.
    pub async fn open_finding_counts(&mut self) -> Result<Vec<SortCount>, Error> {
        let sql = "SELECT sort, count(*), next_step FROM postage.findings WHERE state = 'open'
                   GROUP BY sort, next_step ORDER BY 2 DESC, 1";
        self.read(sql, &[], SortCount::read).await
    }

    /// Those open now, then those that were found in the span and are closed.
    pub async fn findings_to_report(
        &mut self,
        span: Span<'_>,
        limit: i64,
    ) -> Result<Vec<Finding>, Error> {
        let sql = format!(
            "{SPAN}
             SELECT {FINDING} FROM postage.findings
             WHERE state = 'open' OR found_at >= (SELECT since FROM span) AND found_at < (SELECT until FROM span)
             ORDER BY state <> 'open', id DESC LIMIT {limit}"
        );
        self.read(&sql, &span.parameters(), Finding::read).await
    }
}
