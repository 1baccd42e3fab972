//! A message's life as its sender sees it. Each single call is its many-row form with one row.

use postage_core::pricing::Funding;
use postage_core::rules::{ChargeState, Status};
use postage_core::wallet::{Lane, Step};

use crate::changes::Why;
use crate::error::{Code, Error, Result, quoted};
use crate::export::export;
use crate::holds::{self, Order};
use crate::ledger::Note;
use crate::pg::function::{Row, Rows};
use crate::pg::statement::statement;
use crate::pg::value::{Decimal, Word};
use crate::settle::{self, Settlement, Summary, sending};
use crate::{input, installation, sources};

export! {
    reserve(wallet, idempotency_key, channel, recipient, amount, units, reference);
    reserve_many(wallet, idempotency_keys, channel, recipients, amounts, units, refs, all_or_nothing);
    import_message(
        wallet, idempotency_key, channel, recipient, amount, reference, source, provider_message_id, charged, units,
    );
    mark_sent(reference, source, provider_message_id);
    mark_sent_many(refs, source, provider_message_ids);
    cancel(reference);
    cancel_many(refs);
    refund(reference, reason, changed_by);
}

pub type State = Row<(String, Decimal, Word<Status>, Word<ChargeState>, &'static str)>;

type Line = (
    Option<String>,
    Option<String>,
    Option<Decimal>,
    Option<Word<Status>>,
    Option<Word<ChargeState>>,
    &'static str,
    Option<String>,
);

type Texts = Vec<Option<String>>;

pub fn state(Summary { reference, amount, state, outcome }: Summary) -> State {
    Row((reference, Decimal(amount), Word(state.seen.status()), Word(state.charge), outcome))
}

fn only(mut results: Vec<Result<Summary>>) -> Result<State> {
    results.pop().expect("one row in, one row out").map(state)
}

fn line(key: Option<String>, reference: Option<String>, result: Result<Summary>) -> Line {
    match result.map(state) {
        Ok(Row((reference, amount, status, charge, outcome))) => {
            (key, Some(reference), Some(amount), Some(status), Some(charge), outcome, None)
        }
        Err(error) => (key, reference, None, None, None, error.code.outcome(), Some(error.message)),
    }
}

fn lines(references: Texts, results: Vec<Result<Summary>>) -> Rows<Line> {
    references
        .into_iter()
        .zip(results)
        .map(|(reference, result)| line(None, reference, result))
        .collect()
}

fn borrowed(texts: &Texts) -> Vec<Option<&str>> {
    texts.iter().map(Option::as_deref).collect()
}

fn reserve(
    wallet: String,
    key: String,
    channel: String,
    recipient: String,
    amount: Option<Decimal>,
    units: i32,
    reference: Option<String>,
) -> Result<State> {
    let order =
        Order::new(Some(&key), Some(&recipient), amount.map(|a| a.0), units, reference.as_deref())?;
    installation::writable()?;
    only(holds::reserve(&wallet, &channel, &[Ok(order)])?)
}

#[expect(clippy::too_many_arguments, reason = "the SQL function's own")]
fn reserve_many(
    wallet: String,
    keys: Texts,
    channel: String,
    recipients: Texts,
    amounts: Option<Vec<Option<Decimal>>>,
    units: Option<Vec<i32>>,
    references: Option<Texts>,
    all_or_nothing: bool,
) -> Result<Rows<Line>> {
    let lengths = [
        ("recipients", Some(recipients.len())),
        ("amounts", amounts.as_ref().map(Vec::len)),
        ("units", units.as_ref().map(Vec::len)),
        ("refs", references.as_ref().map(Vec::len)),
    ];
    input::parallel(keys.len(), &lengths)?;
    installation::writable()?;
    let orders: Vec<Result<Order>> = (0..keys.len())
        .map(|i| {
            let amount = amounts.as_ref().and_then(|amounts| amounts[i]).map(|amount| amount.0);
            let reference = references.as_ref().and_then(|references| references[i].as_deref());
            let units = units.as_ref().map_or(1, |units| units[i]);
            Order::new(keys[i].as_deref(), recipients[i].as_deref(), amount, units, reference)
        })
        .collect();
    let results = holds::reserve(&wallet, &channel, &orders)?;
    if all_or_nothing
        && let Some((row, error)) =
            (1..).zip(&results).find_map(|(row, r)| Some((row, r.as_ref().err()?)))
    {
        return Err(Error { message: format!("row {row}: {}", error.message), ..error.clone() });
    }
    Ok(keys.into_iter().zip(results).map(|(key, result)| line(key, None, result)).collect())
}

#[expect(clippy::too_many_arguments, reason = "the SQL function's own")]
fn import_message(
    wallet: String,
    key: String,
    channel: String,
    recipient: String,
    amount: Decimal,
    reference: Option<String>,
    source: Option<String>,
    provider_message_id: Option<String>,
    charged: bool,
    units: i32,
) -> Result<State> {
    let order =
        Order::new(Some(&key), Some(&recipient), Some(amount.0), units, reference.as_deref())?;
    installation::writable()?;
    let sent = match (source.as_deref().map(sources::find).transpose()?, &provider_message_id) {
        (Some(source), Some(id)) => Some((
            source.id,
            input::name("provider_message_id", source.provider.canonical_message_id(id))?,
        )),
        (_, None) if reference.is_some() => None,
        _ => {
            return Err(Error::invalid("no event could find this message").hint(
                "Pass the reference that it was sent with, or its source and provider_message_id.",
            ));
        }
    };
    let funding = if charged { Funding::ImportedCharge } else { Funding::ImportedHold };
    only(holds::reserve(&wallet, &channel, &[Ok(Order { funding, sent, ..order })])?)
}

fn mark_sent(reference: String, source: String, id: String) -> Result<State> {
    installation::writable()?;
    only(sending::mark_sent(&sources::find(&source)?, &[Some(&reference)], &[Some(&id)]))
}

fn mark_sent_many(references: Texts, source: String, ids: Texts) -> Result<Rows<Line>> {
    input::parallel(references.len(), &[("provider_message_ids", Some(ids.len()))])?;
    installation::writable()?;
    let results =
        sending::mark_sent(&sources::find(&source)?, &borrowed(&references), &borrowed(&ids));
    Ok(lines(references, results))
}

fn cancel(reference: String) -> Result<State> {
    installation::writable()?;
    only(sending::cancel(&[Some(&reference)]))
}

fn cancel_many(references: Texts) -> Result<Rows<Line>> {
    input::parallel(references.len(), &[])?;
    installation::writable()?;
    let results = sending::cancel(&borrowed(&references));
    Ok(lines(references, results))
}

fn refund(reference: String, reason: String, changed_by: Option<String>) -> Result<State> {
    let why = Why::new(reason, changed_by)?;
    installation::writable()?;
    let message = settle::lock(vec![&reference])
        .pop()
        .ok_or_else(|| settle::unknown_reference(&reference))?;
    let (id, charge) = (message.id, message.state().charge);
    if charge == ChargeState::Refunded {
        let (first,): (Option<String>,) =
            statement!(transfers, reason).one((id.wallet, id.reserved_at, Step::Refund));
        // A refund that a bounce caused has no reason to differ from.
        if first.is_some() && first != why.reason {
            return Err(Error::reused("this reference", "reason for its refund"));
        }
        return Ok(state(message.summary("repeated")));
    }
    let mut settlement = Settlement::begin(Lane::Applications, vec![message]);
    if !settlement
        .refund(0, Note { idempotency_key: None, posted_by: why.actor(), reason: why.reason })
    {
        let text =
            format!("message {} was not charged: its charge state is {charge}", quoted(&reference));
        return Err(
            Error::new(Code::WrongState, text).hint("To release a hold, use postage.cancel.")
        );
    }
    let summary = settlement.messages[0].summary("refunded");
    settlement.save();
    Ok(state(summary))
}
