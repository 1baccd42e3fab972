//! What a person can do with the review queue.

use postage_core::ids;
use postage_core::moment::Span;
use postage_core::wallet::Lane;
use serde_json::json;

use super::messages::{State, state};
use crate::changes::Why;
use crate::error::{Code, Error, Result};
use crate::export::export;
use crate::pg::statement::statement;
use crate::settle::{self, Settlement};
use crate::sources;
use crate::worker::unmatched;
use crate::{installation, rechecks};

export! {
    attach(id, reference, reason, changed_by);
    retry(ids, reason, changed_by);
    dismiss(ids, reason, changed_by);
    dismiss_unknown(source, provider_type, reason, changed_by);
}

/// Items in one row of `postage.changes`.
const PER_CHANGE: usize = 10_000;

fn attach(id: i64, reference: String, reason: String, changed_by: Option<String>) -> Result<State> {
    let why = Why::new(reason, changed_by)?;
    installation::writable()?;
    let (parked, report) =
        statement!(unmatched_events, lock).first((id,)).map(unmatched::read).ok_or_else(|| {
            Error::new(Code::NotFound, format!("no parked event has id {id}"))
                .hint("It may have found its message meanwhile. See postage.review_queue.")
        })?;
    let message = settle::lock(vec![&reference])
        .pop()
        .ok_or_else(|| settle::unknown_reference(&reference))?;
    let is_recorded =
        !settle::recorded(&[(message.id, ids::head(&report.event.fingerprint.0))]).is_empty();
    match (parked.is_decided, is_recorded) {
        (true, true) => return Ok(state(message.summary("repeated"))),
        (true, false) => {
            return Err(Error::new(
                Code::KeyReused,
                format!("event {id} was already dismissed or attached to another message"),
            )
            .hint("To correct the money, use postage.refund or postage.adjust."));
        }
        (false, _) => {}
    }
    let mut settlement = Settlement::begin(Lane::Applications, vec![message]);
    if !is_recorded {
        settlement.record(0, &report, None);
    }
    let summary = settlement.messages[0].summary("attached");
    settlement.save();
    statement!(unmatched_events, decide).run((vec![id], "attached", &reference));
    let detail = json!({ "id": id, "fingerprint": hex::encode(report.event.fingerprint.0) });
    why.record("attach", None, Some(&reference), detail);
    Ok(state(summary))
}

fn retry(ids: Vec<i64>, reason: String, changed_by: Option<String>) -> Result<i64> {
    let why = Why::new(reason, changed_by)?;
    installation::writable()?;
    let events: Vec<(i64,)> = statement!(unmatched_events, parked).rows((&ids,));
    rechecks::add_events(&mut events.iter().map(|(id,)| (Span(0), *id)).collect::<Vec<_>>());
    let requests = statement!(stuck_requests, retry).rows((ids,));
    Ok(record("retry", &why, &events, &requests))
}

fn dismiss(ids: Vec<i64>, reason: String, changed_by: Option<String>) -> Result<i64> {
    let why = Why::new(reason, changed_by)?;
    installation::writable()?;
    let events = statement!(unmatched_events, decide).rows((&ids, "dismissed", None::<&str>));
    let requests = statement!(stuck_requests, dismiss).rows((ids,));
    Ok(record("dismiss", &why, &events, &requests))
}

fn dismiss_unknown(
    source: String,
    provider_type: String,
    reason: String,
    changed_by: Option<String>,
) -> Result<i64> {
    let why = Why::new(reason, changed_by)?;
    installation::writable()?;
    let source = sources::find(&source)?;
    let events = statement!(unmatched_events, dismiss_unknown).rows((source.id, provider_type));
    Ok(record("dismiss", &why, &events, &[]))
}

/// Records a decision on events, by id, and on requests, by hash. Returns how many there are.
fn record(action: &str, why: &Why, events: &[(i64,)], requests: &[([u8; 32],)]) -> i64 {
    for some in events.chunks(PER_CHANGE) {
        why.record(
            action,
            None,
            None,
            json!({ "events": some.iter().map(|row| row.0).collect::<Vec<_>>() }),
        );
    }
    for some in requests.chunks(PER_CHANGE) {
        let hashes: Vec<String> = some.iter().map(|row| hex::encode(row.0)).collect();
        why.record(action, None, None, json!({ "requests": hashes }));
    }
    (events.len() + requests.len()) as i64
}
