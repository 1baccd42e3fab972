//! What the relay calls, and putting stored requests back to work.

use postage_core::Vocabulary;
use postage_core::ids::SourceId;
use postage_core::moment::Moment;
use serde_json::json;

use crate::changes::Why;
use crate::error::{Code, Error, Result};
use crate::export::export;
use crate::inbox::{self, Arrival};
use crate::pg::statement::statement;
use crate::pg::value::{Bytes, Json};
use crate::quarantine::Refused;
use crate::sources::{self, Source};
use crate::tally::{Figure, Tally};
use crate::{input, installation, worker};

export! {
    ingest(source, body, query, headers, key_id, url);
    ingest_many(sources, providers, bodies, queries, headers, key_ids, urls);
    process(max_events);
    quarantine(source, body, query, headers, url, reason);
    release_quarantined(id, key_id, headers, url);
    count_refusals(sources, reasons, counts);
    reprocess(source, since, until, payload_sha256, reason, changed_by);
}

const MAX_BATCH: i32 = 100_000;

fn ingest(
    source: String,
    body: Bytes,
    query: String,
    headers: Json,
    key_id: Option<String>,
    url: Option<String>,
) -> Result<&'static str> {
    installation::writable()?;
    ingest_one(
        &sources::find(&source)?,
        &body.0,
        &query,
        &headers,
        key_id.as_deref(),
        url.as_deref(),
    )
}

fn ingest_one(
    source: &Source,
    body: &[u8],
    query: &str,
    Json(headers): &Json,
    key_id: Option<&str>,
    url: Option<&str>,
) -> Result<&'static str> {
    if !headers.starts_with('{') {
        return Err(Error::invalid("headers must be a JSON object of names and values"));
    }
    let key_id = key_id.map(|id| input::name("key_id", id)).transpose()?;
    let arrival = Arrival { source, provider: source.provider, body, query, headers, key_id, url };
    Ok(inbox::ingest(&[arrival])?[0].name())
}

fn ingest_many(
    names: Vec<String>,
    providers: Vec<String>,
    bodies: Vec<Bytes>,
    queries: Vec<String>,
    headers: Vec<String>,
    key_ids: Vec<Option<String>>,
    urls: Vec<Option<String>>,
) -> Result<Vec<&'static str>> {
    let lengths = [
        ("providers", providers.len()),
        ("bodies", bodies.len()),
        ("queries", queries.len()),
        ("headers", headers.len()),
        ("key_ids", key_ids.len()),
        ("urls", urls.len()),
    ];
    input::parallel(names.len(), &lengths.map(|(argument, length)| (argument, Some(length))))?;
    key_ids.iter().flatten().try_for_each(|id| input::name("key_id", id.as_str()).map(drop))?;
    installation::pollable()?;
    let known = sources::named(names.iter().map(String::as_str));
    let mut arrivals = Vec::new();
    let refusals: Vec<Option<&str>> = (0..names.len())
        .map(|i| match known.iter().find(|source| source.name == names[i]) {
            None => Some("unknown_source"),
            Some(source) if source.provider.name() != providers[i] => Some("wrong_provider"),
            Some(source) => {
                let (body, query, headers) = (&bodies[i].0, &queries[i], &headers[i]);
                let (key_id, url) = (key_ids[i].as_deref(), urls[i].as_deref());
                arrivals.push(Arrival {
                    source,
                    provider: source.provider,
                    body,
                    query,
                    headers,
                    key_id,
                    url,
                });
                None
            }
        })
        .collect();
    let mut outcomes = inbox::ingest(&arrivals)?.into_iter().map(inbox::Outcome::name);
    Ok(refusals.into_iter().filter_map(|refusal| refusal.or_else(|| outcomes.next())).collect())
}

fn process(max_events: i32) -> Result<i32> {
    if !(1..=MAX_BATCH).contains(&max_events) {
        return Err(Error::new(Code::Limit, format!("max_events must be from 1 to {MAX_BATCH}")));
    }
    installation::require_read_committed("process")?;
    Ok(if installation::pollable()? { worker::process(max_events as usize) } else { 0 })
}

fn quarantine(
    source: String,
    body: Bytes,
    query: String,
    headers: String,
    url: Option<String>,
    reason: String,
) -> Result<bool> {
    installation::writable()?;
    let reason = input::name("reason", reason.as_str())?;
    let Some(source) = sources::named([source.as_str()]).pop() else { return Ok(false) };
    let (source, query, headers, url) = (source.id, &query, &headers, url.as_deref());
    Ok(crate::quarantine::keep(Refused { source, reason, query, headers, url, body }))
}

fn release_quarantined(
    id: i64,
    key_id: String,
    headers: Json,
    url: Option<String>,
) -> Result<&'static str> {
    installation::writable()?;
    let taken: Option<(SourceId, String, Bytes, Moment)> =
        statement!(quarantine, lock).first((id,));
    let Some((source, query, body, received_at)) = taken else { return Ok("gone") };
    crate::quarantine::remove(vec![id]);
    let source = &sources::with_ids(vec![source])[0];
    let outcome = ingest_one(source, &body.0, &query, &headers, Some(&key_id), url.as_deref())?;
    // Its signature was fresh when it first arrived, so verifying it again needs that time.
    let detail = json!({
        "id": id, "key_id": key_id, "outcome": outcome,
        "payload_sha256": hex::encode(inbox::payload_sha256(&body.0, &query)),
        "received_at": received_at.text(),
    });
    Why::default().record("release_quarantined", None, Some(&source.name), detail);
    Ok(outcome)
}

fn count_refusals(names: Vec<String>, reasons: Vec<String>, counts: Vec<i64>) -> Result<()> {
    input::parallel(
        names.len(),
        &[("reasons", Some(reasons.len())), ("counts", Some(counts.len()))],
    )?;
    installation::writable()?;
    let known = sources::named(names.iter().map(String::as_str));
    let mut tally = Tally::default();
    for ((name, reason), count) in names.iter().zip(&reasons).zip(counts) {
        if let Some(source) = known.iter().find(|source| source.name == *name) {
            tally.add(
                source.id,
                Figure::Refused,
                input::name("reason", reason.as_str())?,
                count.clamp(0, i32::MAX.into()),
            );
        }
    }
    tally.save();
    Ok(())
}

fn reprocess(
    source: Option<String>,
    since: Option<Moment>,
    until: Option<Moment>,
    payload_sha256: Option<String>,
    reason: Option<String>,
    changed_by: Option<String>,
) -> Result<i64> {
    let why = Why::new(reason, changed_by)?;
    let payload = payload_sha256.as_deref().map(hex::decode).transpose();
    let payload = payload
        .map_err(|_| Error::invalid("payload_sha256 must be hex, as postage.inbox shows it"))?;
    installation::writable()?;
    let id = source.as_deref().map(sources::find).transpose()?.map(|source| source.id);
    let (last_id,): (i64,) = statement!(backlog, last_id).one(());
    let queued = statement!(backlog, add_replays).run((id, since, until, payload.map(Bytes)));
    // What no person has decided is read afresh from those requests.
    statement!(unmatched_events, forget_replayed).run((last_id,));
    statement!(stuck_requests, forget_replayed).run(());
    let time = |at: Option<Moment>| at.and_then(Moment::text);
    let detail = json!({ "since": time(since), "until": time(until), "payload_sha256": payload_sha256, "requests": queued });
    why.record("reprocess", None, source.as_deref(), detail);
    Ok(queued as i64)
}
