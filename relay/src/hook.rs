//! `/hooks/<source>`: read, verify, commit, answer.

use std::{
    sync::atomic::Ordering::Relaxed,
    time::{Instant, SystemTime},
};

use anyhow::anyhow;
use http_body_util::Full;
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE},
};
use postage_client::{relay::Ingested, sns::Sns};
use postage_signatures::{self as signatures, Verdict};

use crate::{ingest::Verified, outcome::Outcome, server::Relay, sources::Source};

pub type Answer = Response<Full<Bytes>>;

pub fn plain(status: StatusCode, text: impl Into<Bytes>) -> Answer {
    let mut answer = Response::new(Full::new(text.into()));
    *answer.status_mut() = status;
    answer
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    answer
}

pub async fn handle(relay: &Relay, request: Request<Incoming>) -> Answer {
    relay.connections.note_request(Instant::now());
    let loaded = relay.loaded();
    let name = request.uri().path().strip_prefix("/hooks/").unwrap_or_default();
    let Some(source) = loaded.sources.get(name.trim_end_matches('/')) else {
        relay.not_found.fetch_add(1, Relaxed);
        return plain(StatusCode::NOT_FOUND, "unknown_source");
    };
    let outcome = receive(relay, source, &loaded.sns, request).await.unwrap_or_else(|early| early);
    let Source { state, verifier } = source;
    state.counts.add(outcome, 1);
    if outcome.is_refusal() {
        state.unreported.add(outcome, 1);
    }
    let provider = verifier.provider();
    if let Outcome::Ingested(Ingested::UnknownSource | Ingested::WrongProvider) = outcome {
        let call = format!("postage.create_source('{}', '{provider}')", state.name);
        state.note::<()>(Err(anyhow!("the database has no such {provider} source: call {call}")));
    }

    let status = outcome.status(provider);
    let mut answer = plain(status, outcome.name());
    let (name, value) = match status {
        StatusCode::UNAUTHORIZED if verifier.wants_credentials() => {
            (WWW_AUTHENTICATE, "Basic realm=\"postage\"")
        }
        StatusCode::METHOD_NOT_ALLOWED => (ALLOW, "HEAD, POST"),
        _ if status == provider.retry_status() => (RETRY_AFTER, "5"),
        _ => return answer,
    };
    answer.headers_mut().insert(name, HeaderValue::from_static(value));
    answer
}

async fn receive(
    relay: &Relay,
    Source { verifier, state }: &Source,
    sns: &Sns,
    request: Request<Incoming>,
) -> Result<Outcome, Outcome> {
    let (head, incoming) = request.into_parts();
    let (provider, query) = (verifier.provider(), head.uri.query().unwrap_or_default());
    if provider.is_probe(&head.method, query) {
        return Ok(Outcome::Probe);
    }
    if head.method != Method::POST && !(head.method == Method::GET && provider.reports_in_query()) {
        return Err(Outcome::WrongMethod);
    }
    let body = relay.memory.read(incoming, state, &relay.connections).await?;

    let request = signatures::Request { query, headers: &head.headers, body: &body.bytes };
    let verify = || verifier.verify(&request, unix_time());
    let mut verdict = verify();
    // Boxed, since every request would otherwise carry the room for a TLS client.
    if let Verdict::NeedsCertificate { .. } = verdict {
        let fetched = Box::pin(sns.with_certificate(verifier, verify)).await;
        verdict = state.note(fetched).ok_or(Outcome::Unavailable)?;
    }
    match verdict {
        Verdict::Authentic { key_id, kept } => {
            relay.connections.note_authentic();
            // Frees the connection's read buffer, which the headers point into.
            drop(head);
            let verified = Verified { provider, key_id, kept, body, arrived_at: Instant::now() };
            Ok(relay.ingest.submit(verified).await)
        }
        Verdict::Refused(refusal) => {
            if refusal.is_recoverable() {
                relay
                    .quarantine
                    .offer(state, refusal, &body.bytes, || verifier.for_quarantine(&request));
            }
            Err(Outcome::Refused(refusal))
        }
        Verdict::Subscribe { url } => {
            state.note(Box::pin(sns.subscribe(&url)).await).ok_or(Outcome::Unavailable)?;
            tracing::info!("source {}: confirmed the SNS subscription", state.name);
            Ok(Outcome::Probe)
        }
        Verdict::Probe => Ok(Outcome::Probe),
        Verdict::NeedsCertificate { .. } | Verdict::Unsigned => Err(Outcome::Unavailable),
    }
}

fn unix_time() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs().cast_signed())
}
