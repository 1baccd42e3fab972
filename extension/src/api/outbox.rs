//! What senders call, and the operator's switch over them.

use postage_core::moment::{Moment, Span};
use postage_core::receipt::Outcome;
use serde_json::json;

use super::payments::{State, state};
use crate::changes::Why;
use crate::error::{Code, Error, Result};
use crate::export::export;
use crate::pg::function::Rows;
use crate::pg::statement::statement;
use crate::pg::value::Word;
use crate::receipts::claim::{self, Sender};
use crate::receipts::finish::{self, Report};
use crate::receipts::intent::Receipt;
use crate::{input, installation, sources};

export! {
    claim_receipts(max_receipts, source, lease, idempotency_window, sent_from);
    finish_attempt(reference, attempt, outcome, provider_message_id, detail, retry_after);
    finish_attempts(refs, attempts, outcomes, provider_message_ids, details, retry_after);
    pause_sending(reason, changed_by);
    resume_sending(reason, changed_by);
}

const MAX_RECEIPTS: i32 = 1_000;
const MAX_DETAIL: usize = 1_000;
/// Of a lease, and of what a provider may ask us to wait.
const LONGEST: Span = Span::hours(24);

type Text = Option<String>;
type Claimed = (String, i32, String, String, String, String, Text, Moment);

fn claim_receipts(
    max_receipts: i32,
    source: Text,
    lease: Span,
    key_window: Option<Span>,
    sent_from: Text,
) -> Result<Rows<Claimed>> {
    if !(1..=MAX_RECEIPTS).contains(&max_receipts) {
        let code = if max_receipts < 1 { Code::Invalid } else { Code::Limit };
        return Err(Error::new(code, format!("max_receipts must be from 1 to {MAX_RECEIPTS}")));
    }
    if lease <= Span(0) || lease > LONGEST {
        return Err(Error::invalid("lease must be more than zero and at most 24 hours"));
    }
    if key_window.is_some_and(|window| window <= Span(0) || window > Span::hours(365 * 24)) {
        return Err(Error::invalid("idempotency_window must be more than zero and at most a year"));
    }
    let sent_from = sent_from.as_deref().map(|from| input::text("sent_from", from)).transpose()?;
    installation::require_read_committed("claim_receipts")?;
    let is_live = installation::pollable()?;
    let source = source.map(|name| sources::find(&name)).transpose()?.map(|source| source.id);
    let sender = Sender { source, lease, key_window, sent_from };
    let claimed = if is_live { claim::claim(&sender, max_receipts as usize) } else { Vec::new() };
    let rows = claimed.into_iter().map(|row| {
        let (subject, text, html) = (row.content.subject, row.content.text, row.content.html);
        (
            row.reference,
            row.attempt,
            row.payment,
            row.recipient,
            subject,
            text,
            html,
            row.lease_until,
        )
    });
    Ok(rows.collect())
}

/// What comes from the provider is cut to size, since an error would lose the outcome with it.
fn report<'a>(
    reference: &'a str,
    attempt: i32,
    outcome: Outcome,
    id: Option<&'a str>,
    detail: Option<&'a str>,
    retry_after: Option<Span>,
) -> Report<'a> {
    Report {
        reference,
        attempt,
        outcome,
        provider_message_id: input::name("provider_message_id", id).ok(),
        detail: detail.map(|detail| &detail[..detail.floor_char_boundary(MAX_DETAIL)]),
        retry_after: retry_after.map(|wait| wait.clamp(Span(0), LONGEST)),
    }
}

fn finish_attempt(
    reference: String,
    attempt: i32,
    Word(outcome): Word<Outcome>,
    id: Text,
    detail: Text,
    retry_after: Option<Span>,
) -> Result<State> {
    installation::writable()?;
    let report =
        report(&reference, attempt, outcome, id.as_deref(), detail.as_deref(), retry_after);
    let finished = finish::finish(&[report]).remove(0)?;
    Ok(state(Receipt::current(&finished.payment, finished.outcome)))
}

fn finish_attempts(
    references: Vec<String>,
    attempts: Vec<i32>,
    outcomes: Vec<Word<Outcome>>,
    ids: Option<Vec<Text>>,
    details: Option<Vec<Text>>,
    retry_after: Option<Vec<Option<Span>>>,
) -> Result<Vec<&'static str>> {
    input::parallel(
        references.len(),
        &[
            ("attempts", Some(attempts.len())),
            ("outcomes", Some(outcomes.len())),
            ("provider_message_ids", ids.as_ref().map(Vec::len)),
            ("details", details.as_ref().map(Vec::len)),
            ("retry_after", retry_after.as_ref().map(Vec::len)),
        ],
    )?;
    installation::writable()?;
    let reports = references.iter().enumerate().map(|(at, reference)| {
        let [id, detail] = [&ids, &details].map(|texts| texts.as_ref()?[at].as_deref());
        let retry_after = retry_after.as_ref().and_then(|waits| waits[at]);
        report(reference, attempts[at], outcomes[at].0, id, detail, retry_after)
    });
    let results = finish::finish(&reports.collect::<Vec<_>>()).into_iter();
    Ok(results
        .map(|result| result.map_or_else(|e| e.code.outcome(), |done| done.outcome))
        .collect())
}

fn pause_sending(reason: String, by: Text) -> Result<bool> {
    let why = Why::new(reason, by)?;
    installation::activate()?;
    let is_new = statement!(sending_pauses, by_operator).run((&why.reason, why.actor())) == 1;
    if is_new {
        why.record("pause_sending", None, None, json!({}));
    }
    Ok(is_new)
}

fn resume_sending(reason: Text, by: Text) -> Result<bool> {
    let why = Why::new(reason, by)?;
    let was_paused = installation::writable()? && statement!(sending_pauses, lift_all).run(()) > 0;
    if was_paused {
        why.record("resume_sending", None, None, json!({}));
    }
    Ok(was_paused)
}
