//! Comparing the ledger with a provider's log or the user's payments, and dealing with findings.

use postage_core::moment::Moment;
use postage_core::money::{Amount, Money};
use postage_core::reconciliation::Sort;
use serde_json::json;

use crate::changes::Why;
use crate::error::{Error, Result};
use crate::export::export;
use crate::pg::function::Row;
use crate::pg::value::Word;
use crate::reconciliation::findings::{self, Closing};
use crate::reconciliation::upload::{self, GivenLine};
use crate::reconciliation::{self, Origin, RunRow, log, lost_webhooks, payments};
use crate::sources;
use crate::{input, installation};

export! {
    add_log_lines(source, upload, lines, statuses, refs, provider_message_ids, recipients, times, units, costs);
    reconcile_log(source, upload, since, until, name, sha256);
    record_payment_findings(name, since, until, lines, matched, payments, sorts, details);
    settle_from_log(ids, reason, changed_by);
    dismiss_findings(ids, reason, changed_by);
}

/// An array that may be left out, of values that may be.
type Optional<T> = Option<Vec<Option<T>>>;

fn cell<T>(column: &Optional<T>, at: usize) -> Option<&T> {
    column.as_ref()?[at].as_ref()
}

fn text(column: &Optional<String>, at: usize) -> Option<&str> {
    cell(column, at).map(|text| text.trim()).filter(|text| !text.is_empty())
}

#[expect(clippy::too_many_arguments, reason = "one for each column of a log")]
fn add_log_lines(
    source: String,
    upload: String,
    lines: Vec<i64>,
    statuses: Vec<Option<String>>,
    refs: Optional<String>,
    ids: Optional<String>,
    recipients: Optional<String>,
    times: Optional<Moment>,
    units: Optional<i32>,
    costs: Optional<Money>,
) -> Result<i64> {
    let lengths = [
        ("statuses", Some(statuses.len())),
        ("refs", refs.as_ref().map(Vec::len)),
        ("provider_message_ids", ids.as_ref().map(Vec::len)),
        ("recipients", recipients.as_ref().map(Vec::len)),
        ("times", times.as_ref().map(Vec::len)),
        ("units", units.as_ref().map(Vec::len)),
        ("costs", costs.as_ref().map(Vec::len)),
    ];
    input::parallel(lines.len(), &lengths)?;
    if refs.is_none() && ids.is_none() {
        return Err(Error::invalid("refs and provider_message_ids are both NULL")
            .hint("A line finds its message by one of them, never by its address."));
    }
    let upload = input::name("upload", upload.as_str())?;
    installation::writable()?;
    let source = sources::find(&source)?;
    let given = lines.iter().enumerate().map(|(at, &number)| {
        let id = |column| {
            let id = text(column, at).map(|id| input::name("an id", id)).transpose();
            id.map_err(|fault| Error::new(fault.code, format!("line {number}: {}", fault.message)))
        };
        // Some providers write what they bill as a negative number.
        let cost = cell(&costs, at).map(|cost| Amount::try_from(cost.abs())).transpose();
        // A column chosen by mistake may hold the address, and findings show ids and are sealed.
        let recipient = text(&recipients, at);
        let provider_id = id(&ids)?.filter(|id| Some(*id) != recipient);
        Ok(GivenLine {
            number,
            word: statuses[at].as_deref().unwrap_or_default(),
            reference: id(&refs)?,
            provider_id: provider_id.map(|id| source.provider.canonical_message_id(id)),
            recipient,
            time: cell(&times, at).copied(),
            units: cell(&units, at).copied(),
            cost: cost
                .map_err(|fault| Error::invalid(format!("line {number}: its cost {fault}")))?,
        })
    });
    upload::add(&source, upload, &given.collect::<Result<Vec<_>>>()?)
}

fn reconcile_log(
    source: String,
    upload: String,
    since: Option<Moment>,
    until: Option<Moment>,
    name: Option<String>,
    sha256: Option<String>,
) -> Result<Row<RunRow>> {
    let upload = input::name("upload", upload.as_str())?;
    if since.zip(until).is_some_and(|(since, until)| since >= until) {
        return Err(Error::invalid("since must be earlier than until"));
    }
    if sha256.as_deref().is_some_and(|hex| hex::decode_to_slice(hex, &mut [0; 32]).is_err()) {
        return Err(Error::invalid("sha256 must be 64 hex digits"));
    }
    let name = input::text("name", name.as_deref().unwrap_or(upload))?;
    reconciliation::take_turn("reconcile_log")?;
    let origin = Origin { name, sha256: sha256.as_deref(), upload: Some(upload) };
    log::reconcile(&sources::find(&source)?, upload, origin, since, until).map(Row)
}

#[expect(clippy::too_many_arguments, reason = "a run and its findings")]
fn record_payment_findings(
    name: String,
    since: Option<Moment>,
    until: Option<Moment>,
    lines: i64,
    matched: i64,
    payments: Vec<String>,
    sorts: Vec<Word<Sort>>,
    details: Vec<String>,
) -> Result<Row<RunRow>> {
    let lengths = [("sorts", Some(sorts.len())), ("details", Some(details.len()))];
    input::parallel(payments.len(), &lengths)
        .map_err(|fault| fault.hint("Each row is a finding. Reconcile a shorter period."))?;
    if let Some(Word(sort)) = sorts.iter().find(|sort| !sort.0.is_about_payment()) {
        return Err(Error::invalid(format!("{sort} is not a finding about a payment")));
    }
    let mut found = Vec::new();
    for ((payment, Word(sort)), detail) in payments.into_iter().zip(sorts).zip(details) {
        input::text("payment", payment.as_str())?;
        found.push(findings::Finding::plain(sort, payment, detail));
    }
    let origin = Origin { name: input::text("name", name.as_str())?, sha256: None, upload: None };
    installation::activate()?;
    reconciliation::take_turn("reconcile_payments")?;
    Ok(Row(payments::record(origin, (since, until), (lines, matched), found)))
}

fn settle_from_log(ids: Vec<i64>, reason: String, changed_by: Option<String>) -> Result<i64> {
    decide("settle_from_log", ids, reason, changed_by, lost_webhooks::settle)
}

fn dismiss_findings(ids: Vec<i64>, reason: String, changed_by: Option<String>) -> Result<i64> {
    decide("dismiss_findings", ids, reason, changed_by, |ids, why| {
        Ok(findings::close(ids.to_vec(), Closing::Dismissed, why))
    })
}

fn decide(
    action: &str,
    ids: Vec<i64>,
    reason: String,
    changed_by: Option<String>,
    close: impl Fn(&[i64], &Why) -> Result<i64>,
) -> Result<i64> {
    let why = Why::new(reason, changed_by)?;
    input::parallel(ids.len(), &[])?;
    reconciliation::take_turn(action)?;
    let closed =
        ids.chunks(reconciliation::PAGE).map(|ids| close(ids, &why)).sum::<Result<i64>>()?;
    if closed > 0 {
        why.record(action, None, None, json!({ "findings": closed }));
    }
    Ok(closed)
}
