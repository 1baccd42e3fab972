//! The core's words and rules, for views and audits.

use postage_core::Vocabulary;
use postage_core::address::{Address, AddressHash};
use postage_core::chain::{self, Entry, Link};
use postage_core::event::Kind;
use postage_core::ids::{Alias, SourceId, WalletId};
use postage_core::matching::Unmatched;
use postage_core::pricing::Funding;
use postage_core::provider::Provider;
use postage_core::rules::{self, ChargeOn, ChargeState, Fact, Seen, State, Status, Verdict};
use postage_core::wallet::{Account, Cause, Posting, Step, WalletState};

use crate::error::{Error, Result};
use crate::export::export;
use crate::inbox;
use crate::pg::function::Rows;
use crate::pg::value::{Bytes, Word};

export! {
    word(vocabulary, code);
    code(vocabulary, word);
    status(seen);
    facts(seen);
    has_left(seen);
    balance_sign(step, debit, credit);
    held_sign(step, debit, credit);
    has_hold(funding);
    fact_bit(kind, verdict);
    follows_rules(seen, charge_on, charge_state, by_events);
    is_recipient(address, reference, recipient_hash);
    provider_alias(source_id, provider_message_id);
    envelope_hash(query, headers, url);
    wallet_id(wallet);
    next_link(link, start, entry);
    transitions();
}

type Lookup = fn(i16) -> Option<&'static str>;

fn lookup(vocabulary: &str) -> Result<Lookup> {
    fn name<T: Vocabulary>(code: i16) -> Option<&'static str> {
        T::from_code(code).map(T::name)
    }
    Ok(match vocabulary {
        "account" => name::<Account>,
        "cause" => name::<Cause>,
        "charge_on" => name::<ChargeOn>,
        "charge_state" => name::<ChargeState>,
        "decision" => |code| Verdict::from_code(code).map(Verdict::decision),
        "funding" => name::<Funding>,
        "kind" => name::<Kind>,
        "provider" => name::<Provider>,
        "status" => name::<Status>,
        "step" => name::<Step>,
        "unmatched" => name::<Unmatched>,
        "verdict" => name::<Verdict>,
        "wallet_state" => name::<WalletState>,
        _ => return Err(Error::invalid(format!("there is no vocabulary {vocabulary:?}"))),
    })
}

fn word(vocabulary: String, code: i16) -> Result<Option<&'static str>> {
    Ok(lookup(&vocabulary)?(code))
}

fn code(vocabulary: String, word: String) -> Result<i16> {
    let lookup = lookup(&vocabulary)?;
    (0..)
        .map_while(|code| Some((code, lookup(code)?)))
        .find_map(|(code, name)| (name == word).then_some(code))
        .ok_or_else(|| Error::invalid(format!("{word:?} is not in the vocabulary {vocabulary}")))
}

fn status(seen: Seen) -> Result<Word<Status>> {
    Ok(Word(seen.status()))
}

fn has_left(seen: Seen) -> Result<bool> {
    Ok(seen.provider_has_reported())
}

fn facts(seen: Seen) -> Result<Vec<&'static str>> {
    Ok(seen.facts().filter(|fact| *fact != Fact::Aside).map(Fact::name).collect())
}

// These take bare codes, so that `audit()` reports a forged one instead of failing on it.

fn posting(step: i16, debit: i16, credit: i16) -> Option<Posting> {
    let (debit, credit) = (Account::from_code(debit)?, Account::from_code(credit)?);
    Some(Posting { step: Step::from_code(step)?, debit, credit })
}

fn balance_sign(step: i16, debit: i16, credit: i16) -> Result<Option<i32>> {
    Ok(posting(step, debit, credit).map(Posting::balance_sign))
}

fn held_sign(step: i16, debit: i16, credit: i16) -> Result<Option<i32>> {
    Ok(posting(step, debit, credit).map(Posting::held_sign))
}

fn has_hold(funding: i16) -> Result<Option<bool>> {
    Ok(Funding::from_code(funding).map(Funding::has_hold))
}

fn fact_bit(kind: i16, verdict: i16) -> Result<Option<i32>> {
    let known = Kind::from_code(kind).zip(Verdict::from_code(verdict));
    Ok(known.map(|(kind, verdict)| verdict.fact(kind).bit()))
}

fn follows_rules(seen: Seen, charge_on: i16, charge_state: i16, by_events: Seen) -> Result<bool> {
    let known = ChargeOn::from_code(charge_on).zip(ChargeState::from_code(charge_state));
    Ok(seen.by_events() == by_events
        && known.is_some_and(|(charge_on, charge)| State { seen, charge_on, charge }.is_settled()))
}

fn is_recipient(address: String, reference: String, recipient_hash: AddressHash) -> Result<bool> {
    Ok(Address::parse(&address).is_recipient(&reference, recipient_hash))
}

fn provider_alias(source_id: SourceId, provider_message_id: String) -> Result<Alias> {
    Ok(Alias::provider_id(source_id, &provider_message_id))
}

fn envelope_hash(query: String, headers: String, url: String) -> Result<i64> {
    Ok(inbox::envelope_hash(&query, &headers, &url))
}

fn wallet_id(wallet: String) -> Result<WalletId> {
    Ok(WalletId::of(&wallet))
}

fn next_link(link: Option<Bytes>, start: Option<Bytes>, entry: Option<Bytes>) -> Result<Link> {
    let previous = link.or(start).and_then(|link| link.0.try_into().ok());
    let mut next = Entry::after(&previous.unwrap_or(chain::START));
    next.raw(entry.as_ref().map_or(&[], |entry| &entry.0));
    Ok(next.link())
}

type Rule = (
    Word<ChargeOn>,
    Word<Status>,
    Word<ChargeState>,
    &'static str,
    Word<Status>,
    Word<ChargeState>,
    Option<Word<Step>>,
    Word<Verdict>,
);

fn transitions() -> Result<Rows<Rule>> {
    let rule = |rules::Transition { charge_on, from, event, to, verdict }| {
        let step = verdict.posting().map(|posting| Word(posting.step));
        (
            Word(charge_on),
            Word(from.0),
            Word(from.1),
            event,
            Word(to.0),
            Word(to.1),
            step,
            Word(verdict),
        )
    };
    Ok(rules::transitions().into_iter().map(rule).collect())
}
