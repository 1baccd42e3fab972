//! Recording settled payments, and what people decide about their receipts.

use postage_core::Vocabulary;
use postage_core::moment::Moment;
use postage_core::money::Amount;
use postage_core::receipt::Stage;
use postage_core::receipt::amounts::{self, Units};
use serde_json::json;

use crate::changes::Why;
use crate::error::{Error, Result, quoted};
use crate::export::export;
use crate::input;
use crate::installation::{self, Phase};
use crate::pg::function::Row;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::{Decimal, Json, Word, column};
use crate::receipts::decisions;
use crate::receipts::intent::{Payment, Receipt};
use crate::receipts::sends::Wording;

export! {
    record_payment(payment, amount, currency, recipient, settled_at, initiated_by, wallet, template,
                   data, subject, text_body, html_body);
    record_settled_row(payment, amount, units, currency, recipient, settled_at, initiated_by, wallet,
                       template, data, problem);
    import_payments(payments, amounts, currencies, settled_at);
    resend_receipt(payment, idempotency_key, reason, changed_by, recipient, template, data, subject,
                   text_body, html_body);
    resolve_receipt(payment, was_sent, reason, changed_by);
    cancel_receipt(payment, reason, changed_by);
}

type Text = Option<String>;
pub type State = Row<(String, Word<Stage>, Text, &'static str)>;

pub fn state(receipt: Receipt) -> State {
    Row((receipt.payment, Word(receipt.stage), receipt.reference, receipt.outcome))
}

fn optional_name<'a>(argument: &str, value: &'a Text) -> Result<Option<&'a str>> {
    value.as_deref().map(|value| input::name(argument, value)).transpose()
}

fn calendar_time(settled_at: Moment) -> Result<Moment> {
    let time = settled_at.timestamp().map(|_| settled_at);
    time.ok_or_else(|| Error::invalid("settled_at must be a finite time before the year 9999"))
}

#[expect(clippy::too_many_arguments, reason = "they are the SQL function's")]
fn record_payment(
    payment: String,
    Decimal(amount): Decimal,
    currency: String,
    recipient: Text,
    settled_at: Moment,
    initiated_by: Text,
    wallet: Text,
    template: Text,
    data: Option<Json>,
    subject: Text,
    text: Text,
    html: Text,
) -> Result<State> {
    let payment = Payment {
        id: input::name("payment", &*payment)?,
        amount,
        currency: input::currency(&currency)?,
        recipient: recipient.as_deref(),
        settled_at: calendar_time(settled_at)?,
        initiated_by: optional_name("initiated_by", &initiated_by)?,
        wallet: optional_name("wallet", &wallet)?,
        wording: Wording::new(template, data, subject, text, html)?,
        origin: "call",
    };
    installation::activate()?;
    payment.record().map(state)
}

/// Whatever the row holds, this raises no error: the user's payment depends on it.
#[expect(clippy::too_many_arguments, reason = "they are the SQL function's")]
fn record_settled_row(
    payment: Text,
    amount: Text,
    units: Text,
    currency: Text,
    recipient: Text,
    settled_at: Option<Moment>,
    initiated_by: Text,
    wallet: Text,
    template: Text,
    data: Option<Json>,
    problem: Text,
) -> Result<()> {
    // While paused nothing is sent, and `resume` will leave the receipt to a person.
    if installation::phase() == Phase::Empty {
        installation::go_live();
    }
    let id = input::name("payment", payment.as_deref());
    let [initiated_by, wallet, template] =
        [initiated_by, wallet, template].map(|text| text.filter(|text| !text.trim().is_empty()));
    let read = || {
        if let Some(problem) = &problem {
            return Err(Error::invalid(input::text("problem", &**problem)?));
        }
        let units = units.as_deref().and_then(Units::from_name).ok_or_else(|| {
            Error::invalid("the trigger does not say whether amounts are in major or minor units")
        })?;
        // The error would quote a column that may hold anything.
        let currency = input::currency(input::name("currency", currency.as_deref())?)
            .map_err(|_| Error::invalid("currency is not a three-letter code such as USD"))?;
        let amount = amounts::read(input::name("amount", amount.as_deref())?, units, &currency);
        Ok(Payment {
            id: id.clone()?,
            amount: amount.map_err(|fault| Error::invalid(format!("amount {fault}")))?,
            currency,
            recipient: recipient.as_deref(),
            settled_at: calendar_time(settled_at.unwrap_or_else(session::transaction_start))?,
            initiated_by: optional_name("initiated_by", &initiated_by)?,
            wallet: optional_name("wallet", &wallet)?,
            wording: Wording::new(template, data, None, None, None)?,
            origin: "trigger",
        })
    };
    match read() {
        Ok(payment) => {
            if let Err(error) = payment.record() {
                payment.note_repeat(&format!("{}; no second receipt was made", error.message));
            }
        }
        Err(error) => {
            let now = installation::stamp();
            let id = id.map_or_else(|_| format!("(no usable id, {})", now.0), str::to_owned);
            let problem = format!("{}: record it with postage.record_payment", error.message);
            statement!(payments, add_unreadable).run((now, id, problem, session::actor(None)));
        }
    }
    Ok(())
}

fn import_payments(
    payments: Vec<String>,
    amounts: Vec<Decimal>,
    currencies: Vec<String>,
    settled_at: Vec<Moment>,
) -> Result<i64> {
    let lengths = [
        ("amounts", amounts.len()),
        ("currencies", currencies.len()),
        ("settled_at", settled_at.len()),
    ];
    input::parallel(payments.len(), &lengths.map(|(name, length)| (name, Some(length))))?;
    let rows = (0..payments.len()).map(|at| {
        let (payment, currency) = (input::name("payment", &*payments[at])?, &currencies[at]);
        Ok((payment, amounts[at].0, input::currency(currency)?, calendar_time(settled_at[at])?))
    });
    let mut rows: Vec<(&str, Amount, _, Moment)> = rows.collect::<Result<_>>()?;
    // In key order, so that two imports cannot deadlock.
    rows.sort_by_key(|row| row.0);
    installation::activate()?;
    let (ids, amounts) = (column(&rows, |row| row.0), column(&rows, |row| row.1));
    let (currencies, times) = (column(&rows, |row| row.2.as_str()), column(&rows, |row| row.3));
    let (stamp, actor) = (installation::stamp(), session::actor(None));
    let added =
        statement!(payments, import).run((stamp, actor, &ids, &amounts, &currencies, times));
    if added < rows.len() as u64
        && let Some((payment,)) =
            statement!(payments, first_different).first::<(String,), _>((&ids, amounts, currencies))
    {
        return Err(Error::reused(
            &format!("the payment id {}", quoted(&payment)),
            "amount or currency",
        ));
    }
    statement!(payments, remove_unreadable).run((ids,));
    Ok(added as i64)
}

/// Runs a person's decision, and records it among the changes unless it was a repeat.
fn decide(action: &str, why: Why, decision: impl FnOnce(&Why) -> Result<Receipt>) -> Result<State> {
    installation::writable()?;
    let receipt = decision(&why)?;
    if receipt.outcome != "repeated" {
        let detail = json!({ "state": receipt.stage.name(), "reference": receipt.reference });
        why.record(action, None, Some(&receipt.payment), detail);
    }
    Ok(state(receipt))
}

#[expect(clippy::too_many_arguments, reason = "they are the SQL function's")]
fn resend_receipt(
    payment: String,
    key: String,
    reason: String,
    by: Text,
    recipient: Text,
    template: Text,
    data: Option<Json>,
    subject: Text,
    text: Text,
    html: Text,
) -> Result<State> {
    let key = input::name("idempotency_key", &*key)?;
    let recipient = recipient.as_deref().map(|to| input::text("recipient", to)).transpose()?;
    let wording = Wording::new(template, data, subject, text, html)?;
    decide("resend_receipt", Why::new(reason, by)?, |why| {
        decisions::resend(&payment, key, why, recipient, &wording)
    })
}

fn resolve_receipt(payment: String, was_sent: bool, reason: String, by: Text) -> Result<State> {
    decide("resolve_receipt", Why::new(reason, by)?, |why| {
        decisions::resolve(&payment, was_sent, why)
    })
}

fn cancel_receipt(payment: String, reason: String, by: Text) -> Result<State> {
    decide("cancel_receipt", Why::new(reason, by)?, |why| decisions::cancel(&payment, why))
}
