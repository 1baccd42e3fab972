//! Storing requests: once per content, durably, and with no work per event.

use std::collections::BTreeMap;

use postage_core::ids::{self, hash64};
use postage_core::provider::{Provider, Request};

use crate::backlog::{self, Key};
use crate::error::{Code, Error, Result};
use crate::installation;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::column;
use crate::sources::Source;
use crate::tally::{Figure, Tally};

const MAX_BODY: usize = 64 << 20;
/// Starts the key id of a request that was written from a log.
pub const LOG_KEY: &str = "log:";

/// A verified request.
pub struct Arrival<'a> {
    pub source: &'a Source,
    /// Whose format it is in: the source's provider, unless it is a line of a log.
    pub provider: Provider,
    pub body: &'a [u8],
    pub query: &'a str,
    pub headers: &'a str,
    pub key_id: Option<&'a str>,
    pub url: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Stored,
    Repeated,
    Malformed,
    /// Its signature covers no body, and came before with another event.
    Replayed,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stored => "stored",
            Self::Repeated => "repeated",
            Self::Malformed => "malformed",
            Self::Replayed => "replayed",
        }
    }
}

pub fn payload_sha256(body: &[u8], query: &str) -> [u8; 32] {
    ids::sha256(if body.is_empty() { query.as_bytes() } else { body })
}

pub fn envelope_hash(query: &str, headers: &str, url: &str) -> i64 {
    hash64(&[query.as_bytes(), headers.as_bytes(), url.as_bytes()])
}

impl Arrival<'_> {
    fn request(&self) -> Request<'_> {
        let Self { body, query, headers, .. } = *self;
        Request { body, query, headers, reference_field: &self.source.reference_field }
    }

    fn key(&self) -> Key {
        let event_id = self.provider.event_id(&self.request()).unwrap_or_default();
        let rest = [&self.source.id.0.to_be_bytes(), self.query.as_bytes(), event_id.as_bytes()];
        (payload_sha256(self.body, self.query), hash64(&rest))
    }
}

pub fn ingest(arrivals: &[Arrival]) -> Result<Vec<Outcome>> {
    if let Some(size) =
        arrivals.iter().map(|arrival| arrival.body.len()).find(|size| *size > MAX_BODY)
    {
        return Err(Error::new(
            Code::Limit,
            format!("a body has {size} bytes, and the limit is 64 MiB"),
        ));
    }
    if arrivals.is_empty() {
        return Ok(Vec::new());
    }
    session::require_durable_commit();
    let mut outcomes = vec![Outcome::Repeated; arrivals.len()];
    refuse_replays(arrivals, &mut outcomes);

    // Repeats are merged and keys sorted, so that one group cannot fail and two cannot deadlock.
    let mut contents: BTreeMap<Key, Vec<usize>> = BTreeMap::new();
    for (at, arrival) in
        arrivals.iter().enumerate().filter(|(at, _)| outcomes[*at] != Outcome::Replayed)
    {
        contents.entry(arrival.key()).or_default().push(at);
    }
    let rows: Vec<(&Key, &Arrival, i32)> =
        contents.iter().map(|(key, all)| (key, &arrivals[all[0]], all.len() as i32)).collect();
    let received_at = installation::stamp();
    let written: Vec<([u8; 32], i64, bool)> = statement!(requests, upsert).rows((
        received_at,
        column(&rows, |row| &row.0.0),
        column(&rows, |row| row.0.1),
        column(&rows, |row| row.2),
        column(&rows, |row| envelope_hash(row.1.query, row.1.headers, row.1.url.unwrap_or(""))),
        column(&rows, |row| row.1.body.len() as i32),
        column(&rows, |row| row.1.source.id),
        column(&rows, |row| row.1.provider),
        column(&rows, |row| row.1.key_id),
        column(&rows, |row| row.1.query),
        column(&rows, |row| row.1.headers),
        column(&rows, |row| row.1.url),
        column(&rows, |row| row.1.body),
    ));

    let mut queued: Vec<(usize, backlog::Request)> = Vec::new();
    for (payload_sha256, variant, is_new) in written {
        let key = (payload_sha256, variant);
        let (all, arrival) = (&contents[&key], &arrivals[contents[&key][0]]);
        let (source, size) = (arrival.source.id, arrival.body.len() as i32);
        let request = backlog::Request { key, source, received_at, size };
        if let Err(malformed) = arrival.provider.check(&arrival.request()) {
            all.iter().for_each(|at| outcomes[*at] = Outcome::Malformed);
            if is_new {
                backlog::send_to_review(&request, "malformed", &malformed.0);
            }
        } else if is_new {
            outcomes[all[0]] = Outcome::Stored;
            queued.push((all[0], request));
        }
    }
    queued.sort_unstable_by_key(|(arrival, _)| *arrival);
    backlog::add(queued.into_iter().map(|(_, request)| request).collect());
    count(arrivals, &outcomes);
    Ok(outcomes)
}

/// Binds each signature that covers no body to the first event that it came with.
fn refuse_replays(arrivals: &[Arrival], outcomes: &mut [Outcome]) {
    let tokens: Vec<(usize, [u8; 32], [u8; 32])> = (arrivals.iter().enumerate())
        .filter_map(|(at, arrival)| {
            let (token, event) = arrival.provider.token(&arrival.request())?;
            Some((at, ids::sha256(token.as_bytes()), event))
        })
        .collect();
    if tokens.is_empty() {
        return;
    }
    let first: BTreeMap<_, _> =
        tokens.iter().rev().map(|(_, token, event)| (token, event)).collect();
    let (keys, events): (Vec<[u8; 32]>, Vec<[u8; 32]>) = first.into_iter().unzip();
    statement!(tokens, bind).run((&keys, events));
    let bound: BTreeMap<[u8; 32], [u8; 32]> =
        statement!(tokens, find).rows((keys,)).into_iter().collect();
    for (at, token, event) in &tokens {
        if bound.get(token) != Some(event) {
            outcomes[*at] = Outcome::Replayed;
        }
    }
}

fn count(arrivals: &[Arrival], outcomes: &[Outcome]) {
    let mut tally = Tally::default();
    // Lines of a log are not the provider calling, and must not make a silent source look alive.
    for (arrival, outcome) in arrivals
        .iter()
        .zip(outcomes)
        .filter(|(a, _)| !a.key_id.is_some_and(|id| id.starts_with(LOG_KEY)))
    {
        tally.add(arrival.source.id, Figure::Requests, outcome.name(), 1);
        if let Some(key_id) = arrival.key_id {
            tally.add(arrival.source.id, Figure::Verified, key_id, 1);
        }
    }
    tally.save();
}
