//! Making up for lost webhooks: a finding's log lines go into the inbox as requests of their own.

use std::cmp::Reverse;

use foldhash::HashMap;
use postage_core::provider::Provider;
use postage_core::reconciliation::{Booked, compare, rank};
use postage_core::rules::{Fact, Status};
use serde_json::json;

use super::booked::Message;
use super::findings::{self, Closing, Stored, kind_of};
use crate::changes::Why;
use crate::error::Result;
use crate::inbox::{self, Arrival, LOG_KEY};
use crate::pg::statement::statement;
use crate::pg::value::column;
use crate::sources;

/// Returns how many findings it settled.
///
/// Other open findings about the same messages go with them: yesterday's delivery must not be
/// charged while today's log has its bounce.
pub fn settle(ids: &[i64], why: &Why) -> Result<i64> {
    let mut open = findings::open_beside(ids);
    open.retain(|open| open.finding.sort.is_lost_webhook());
    let messages = Message::with_ids(open.iter().filter_map(|open| open.finding.message));
    let (mut lost, mut gone): (Vec<(&Stored, &Message)>, _) = Default::default();
    for open in &open {
        let Some(message) = open.finding.message.and_then(|id| messages.get(&id)) else { continue };
        let shows = |booked| compare(booked, open.finding.logged).any(|s| s == open.finding.sort);
        if shows(Booked { is_overdue: false, ..message.booked }) {
            lost.push((open, message));
        } else if !shows(message.booked) {
            Vec::push(&mut gone, open.id);
        }
    }
    findings::close(gone, Closing::Cleared, why);

    let ids = column(&lost, |(open, _)| open.id);
    let rows: Vec<(i64, i64, String, Option<String>)> = statement!(findings, origins).rows((&ids,));
    let origins: HashMap<i64, _> = rows.iter().map(|row| (row.0, row)).collect();
    let sources = sources::with_ids(column(&lost, |(open, _)| open.source));
    let mut requests = Vec::new();
    for (open, message) in lost {
        let (_, run, name, sha256) = origins[&open.id];
        let source = sources.iter().find(|source| source.id == open.source).expect("sources stay");
        for line in &open.finding.lines {
            let kind = kind_of(line);
            if rank(kind) == Status::Reserved || message.booked.state.seen.has(Fact::Reported(kind))
            {
                continue;
            }
            let body = json!({
                "type": format!("message.{kind}"),
                "timestamp": line["time"],
                "data": { "reference": message.reference, "detail": line["status"] },
                "log": { "run": run, "name": name, "sha256": sha256, "finding": open.id, "line": line },
            });
            let headers = json!({ "webhook-id": format!("log:{run}:{}", line["line"]) });
            requests.push((
                kind,
                source,
                body.to_string(),
                headers.to_string(),
                format!("{LOG_KEY}{run}"),
            ));
        }
    }
    // The last word first, so that a delivery which later bounced is never charged on the way.
    requests.sort_by_key(|(kind, ..)| Reverse(rank(*kind)));
    inbox::ingest(&column(&requests, |(_, source, body, headers, key_id)| Arrival {
        source,
        provider: Provider::StandardWebhooks,
        body: body.as_bytes(),
        query: "",
        headers,
        key_id: Some(key_id),
        url: None,
    }))?;
    Ok(findings::close(ids, Closing::Settled, why))
}
