//! The parsers and the rules, to try out from SQL.

use postage_core::Vocabulary;
use postage_core::event::{Fingerprint, Kind};
use postage_core::moment::Moment;
use postage_core::pricing::Funding;
use postage_core::provider::{Provider, Request};
use postage_core::rules::{ChargeOn, ChargeState, Fact, Status, Verdict};
use postage_core::wallet::Step;

use crate::error::{Code, Error, Result, quoted};
use crate::export::export;
use crate::pg::function::{Row, Rows};
use crate::pg::value::{Bytes, Json, Word};

export! {
    parse(provider, body, query, headers, reference_field);
    fingerprint(provider, fields);
    decide(event, seen, charge_on, charge_state);
}

type Parsed = (
    Word<Kind>,
    Option<String>,
    Option<String>,
    Option<String>,
    Option<Moment>,
    String,
    String,
    Option<String>,
    i32,
);

fn parse(
    provider: Word<Provider>,
    body: Bytes,
    query: String,
    headers: Json,
    reference_field: String,
) -> Result<Rows<Parsed>> {
    let request = Request {
        body: &body.0,
        query: &query,
        headers: &headers.0,
        reference_field: &reference_field,
    };
    let events =
        provider.0.parse(&request).map_err(|malformed| Error::new(Code::Malformed, malformed.0))?;
    let rows = (0..).zip(events).map(|(position, event)| {
        (
            Word(event.kind),
            event.reference,
            event.provider_message_id,
            event.recipient,
            event.occurred_at.map(Moment::from),
            hex::encode(event.fingerprint.0),
            event.provider_type,
            event.detail,
            position,
        )
    });
    Ok(rows.collect())
}

fn fingerprint(provider: Word<Provider>, fields: Vec<Option<String>>) -> Result<String> {
    let fields = fields.iter().map(|field| field.as_deref().unwrap_or(""));
    Ok(hex::encode(Fingerprint::of(provider.0.name(), fields).0))
}

fn fact(name: &str) -> Result<Fact> {
    let facts = || Fact::all().filter(|fact| *fact != Fact::Aside);
    facts().find(|fact| fact.name() == name).ok_or_else(|| {
        let choices: Vec<&str> = facts().map(Fact::name).collect();
        Error::invalid(format!("{} is not an event", quoted(name)))
            .hint(format!("Use one of: {}.", choices.join(", ")))
    })
}

type Decision =
    Row<(Word<Status>, Word<ChargeState>, Option<Word<Step>>, &'static str, Word<Verdict>)>;

fn decide(
    event: String,
    seen: String,
    charge_on: Word<ChargeOn>,
    charge_state: Option<Word<ChargeState>>,
) -> Result<Decision> {
    let names = seen.split([',', ' ', '{', '}']).filter(|name| !name.is_empty());
    let seen = names.map(fact).collect::<Result<Vec<Fact>>>()?;
    let funding =
        if seen.contains(&Fact::Precharged) { Funding::ImportedCharge } else { Funding::Amount };
    let mut state = funding.first_state(charge_on.0);
    for fact in seen {
        state.apply(fact);
    }
    if let Some(Word(charge)) = charge_state {
        state.charge = charge;
        if !state.is_settled() {
            return Err(Error::invalid(format!(
                "a message that has seen those events cannot be {charge}"
            )));
        }
    }
    let verdict = state.apply(fact(&event)?);
    let step = verdict.posting().map(|posting| Word(posting.step));
    Ok(Row((
        Word(state.seen.status()),
        Word(state.charge),
        step,
        verdict.decision(),
        Word(verdict),
    )))
}
