//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    fmt::{Display, Write},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use hyper::StatusCode;
use postage_client::{Connection, Database, Error, trouble::Trouble};
use tokio::{sync::Mutex, time::timeout};

use crate::{
    hook::{Answer, plain},
    server::Relay,
};

pub struct Admin {
    database: Mutex<(Connection, Trouble)>,
    patience: Duration,
}

impl Admin {
    pub fn new(database: &Database, patience: Duration) -> Self {
        let connection = database.connection("postage-relay admin", patience);
        Self { database: Mutex::new((connection, Trouble::default())), patience }
    }

    pub async fn handle(&self, relay: &Relay, path: &str) -> Answer {
        match path {
            "/healthz" => plain(StatusCode::OK, "ok\n"),
            // Storing nothing fails for every reason that storing something would.
            "/readyz" => match self.ask(async |database| database.ingest_many(&[]).await).await {
                Ok(_) => plain(StatusCode::OK, "ok\n"),
                Err(reason) => plain(StatusCode::SERVICE_UNAVAILABLE, reason + "\n"),
            },
            "/metrics" => plain(StatusCode::OK, self.metrics(relay).await),
            _ => plain(StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n"),
        }
    }

    async fn ask<T>(
        &self,
        call: impl AsyncFnOnce(&mut Connection) -> Result<T, Error>,
    ) -> Result<T, String> {
        let turn = timeout(self.patience, self.database.lock()).await;
        let (connection, trouble) = &mut *turn.or(Err("the database is slow to answer"))?;
        let result = call(connection).await.map_err(|error| error.to_string());
        trouble.note("admin", result.as_ref());
        result
    }

    async fn metrics(&self, relay: &Relay) -> String {
        let mut page = Page::default();
        let loaded = relay.loaded();
        for (name, source) in &loaded.sources {
            for (outcome, count) in source.state.counts.read() {
                let labels = [("source", &**name), ("outcome", outcome.name())];
                page.add("relay_requests_total", labels, count);
            }
        }
        for (name, source) in &loaded.sources {
            let quarantine = &source.state.quarantine;
            for (outcome, count) in [("kept", &quarantine.kept), ("dropped", &quarantine.dropped)] {
                let labels = [("source", &**name), ("outcome", outcome)];
                page.add("relay_quarantine_total", labels, count.load(Relaxed));
            }
        }
        page.add("relay_not_found_total", [], relay.not_found.load(Relaxed));
        page.add("relay_reload_failed", [], u8::from(relay.reload_failed.load(Relaxed)));
        page.add("relay_connections", [], relay.connections.count());
        page.add("relay_body_bytes", [], relay.memory.used());

        let views = self
            .ask(async |database| Ok((database.metrics().await?, database.alerts().await?)))
            .await;
        page.add("relay_database_up", [], u8::from(views.is_ok()));
        let (metrics, alerts) = views.unwrap_or_default();
        for metric in &metrics {
            let labels = metric.labels.iter().map(|(name, value)| (&**name, &**value));
            page.add(metric.name.trim_start_matches("postage_"), labels, metric.value);
        }
        for alert in &alerts {
            let subject = alert.subject.as_deref().unwrap_or_default();
            page.add("alert", [("name", &*alert.name), ("subject", subject)], 1);
        }
        page.text
    }
}

/// Prometheus's text format. The samples of one name must be added together.
#[derive(Default)]
struct Page {
    text: String,
    last_name: String,
}

impl Page {
    fn add<'a>(
        &mut self,
        name: &str,
        labels: impl IntoIterator<Item = (&'a str, &'a str)>,
        value: impl Display,
    ) {
        if self.last_name != name {
            let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
            let _ = writeln!(self.text, "# TYPE postage_{name} {kind}");
            name.clone_into(&mut self.last_name);
        }
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> =
            labels.into_iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text))).collect();
        let labels =
            if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        let _ = writeln!(self.text, "postage_{name}{labels} {value}");
    }
}
