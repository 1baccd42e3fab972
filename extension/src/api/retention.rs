//! Retention rules, legal holds and erasure.

use std::collections::BTreeMap;

use postage_core::Vocabulary;
use postage_core::address::{Address, AddressHash};
use postage_core::ids::{SourceId, WalletId};
use postage_core::mention::Spellings;
use postage_core::retention::{Content, LegalHolds, Scope};
use serde_json::json;

use crate::changes::Why;
use crate::error::{Code, Error, Result, first_difference, quoted};
use crate::export::export;
use crate::pg::function::Rows;
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::{Bytes, Word};
use crate::retention::erasure::{self, Item};
use crate::{input, installation, settle, sources};

export! {
    set_retention(what, keep_for, source, reason, changed_by);
    place_legal_hold(name, reason, source, wallet, reference, payment, recipient, changed_by);
    release_legal_hold(name, reason, changed_by);
    preview_erasure(recipient);
    erase_recipient(recipient, reason, changed_by);
    mentions(content, recipient);
    embeds(name, recipient);
}

fn set_retention(
    Word(what): Word<Content>,
    keep_for: String,
    source: Option<String>,
    reason: Option<String>,
    changed_by: Option<String>,
) -> Result<()> {
    let why = Why::new(reason, changed_by)?;
    if source.is_some() && !what.is_per_source() {
        return Err(Error::invalid(format!(
            "the rule for {what} holds for the whole installation"
        ))
        .hint("Leave source out."));
    }
    let period = Some(keep_for.trim()).filter(|text| !text.eq_ignore_ascii_case("forever"));
    // Postgres reads '90' as seconds and '6m' as minutes, which would drop everything at once.
    let is_sound = |period| session::attempt(|| statement!(retention, read_period).one((period,)));
    if period.is_some_and(|period| is_sound(period) != Ok((true,))) {
        let message =
            format!("keep_for must be from 1 day to 1000 years, not {}", quoted(&keep_for));
        return Err(Error::invalid(message).hint("Write '90 days', '18 months' or 'forever'."));
    }
    start_change("set_retention")?;
    let id = source.as_deref().map(sources::find).transpose()?.map_or(SourceId::NONE, |s| s.id);
    if statement!(retention, set_rule).run((Word(what), id, period)) > 0 {
        statement!(retention, restart).run((Word(what), id));
        let detail = json!({ "what": what.name(), "keep_for": period.unwrap_or("forever") });
        why.record("set_retention", None, source.as_deref(), detail);
    }
    Ok(())
}

/// Waits out any deletion in progress, so that none follows the old rules after this commits.
fn start_change(function: &str) -> Result<()> {
    installation::require_read_committed(function)?;
    installation::activate()?;
    installation::stop_maintenance();
    Ok(())
}

/// Records are for ever, so the words that go into one must not name the recipient.
fn keep_out(recipient: &str, words: &[(&str, Option<&str>)]) -> Result<()> {
    let spellings = Spellings::of(&Address::parse(input::text("recipient", recipient)?));
    match words.iter().find(|(_, text)| text.is_some_and(|text| spellings.are_part_of(text))) {
        Some((argument, _)) => Err(Error::invalid(format!("{argument} must not hold the address"))
            .hint("It is kept for ever. Give a case number instead.")),
        None => Ok(()),
    }
}

type Hold = (Word<Scope>, String, Vec<AddressHash>, bool);

#[expect(clippy::too_many_arguments, reason = "they are the SQL function's")]
fn place_legal_hold(
    name: String,
    reason: String,
    source: Option<String>,
    wallet: Option<String>,
    reference: Option<String>,
    payment: Option<String>,
    recipient: Option<String>,
    changed_by: Option<String>,
) -> Result<&'static str> {
    input::name("name", name.as_str())?;
    let mut hashes = Vec::new();
    if let Some(recipient) = &recipient {
        let by = changed_by.as_deref();
        keep_out(
            recipient,
            &[("name", Some(&name)), ("reason", Some(&reason)), ("changed_by", by)],
        )?;
        hashes = LegalHolds::hashes(&name, recipient);
    }
    let why = Why::new(reason, changed_by)?;
    let scopes = [
        (Scope::Source, source),
        (Scope::Wallet, wallet),
        (Scope::Reference, reference),
        (Scope::Payment, payment),
        (Scope::Recipient, recipient.map(|_| String::new())),
    ];
    let mut given = scopes.into_iter().filter_map(|(scope, subject)| Some((scope, subject?)));
    let (scope, subject) = given.next().unwrap_or((Scope::Everything, String::new()));
    if given.next().is_some() {
        return Err(Error::invalid("give one of source, wallet, reference, payment and recipient")
            .hint("Place a hold for each."));
    }
    start_change("place_legal_hold")?;
    require_subject(scope, &subject)?;
    let placed: Option<Hold> = statement!(legal_holds, named).first((&name,));
    if let Some((Word(old_scope), old_subject, old_hashes, is_released)) = placed {
        let is_same = (old_scope, &old_subject, &old_hashes) == (scope, &subject, &hashes);
        return match (first_difference([("scope", is_same)]), is_released) {
            (Some(argument), _) => Err(Error::reused(&format!("hold {}", quoted(&name)), argument)),
            (None, true) => {
                Err(Error::new(Code::WrongState, format!("hold {} was released", quoted(&name)))
                    .hint("Place a new hold under another name."))
            }
            (None, false) => Ok("repeated"),
        };
    }
    let detail = json!({ "scope": scope.name(), "subject": subject });
    statement!(legal_holds, place).run((
        &name,
        Word(scope),
        subject,
        hashes,
        &why.reason,
        why.actor(),
    ));
    why.record("place_legal_hold", None, Some(&name), detail);
    Ok("placed")
}

/// A hold on a mistyped name would protect nothing.
fn require_subject(scope: Scope, subject: &str) -> Result<()> {
    let exists = match scope {
        Scope::Everything | Scope::Recipient => true,
        Scope::Source => !sources::named([subject]).is_empty(),
        Scope::Wallet => statement!(legal_holds, wallet_exists).run((WalletId::of(subject),)) > 0,
        Scope::Payment => statement!(legal_holds, payment_exists).run((subject,)) > 0,
        Scope::Reference => {
            !settle::existing(vec![subject]).is_empty()
                || statement!(legal_holds, send_exists).run((subject,)) > 0
        }
    };
    let unknown = || Error::not_found(scope.name(), subject, "Check its spelling.");
    exists.then_some(()).ok_or_else(unknown)
}

fn release_legal_hold(
    name: String,
    reason: String,
    changed_by: Option<String>,
) -> Result<&'static str> {
    let why = Why::new(reason, changed_by)?;
    start_change("release_legal_hold")?;
    let (.., is_released): Hold = statement!(legal_holds, named)
        .first((&name,))
        .ok_or_else(|| Error::not_found("hold", &name, "See postage.legal_holds."))?;
    if is_released {
        return Ok("repeated");
    }
    statement!(legal_holds, release).run((&name,));
    statement!(retention, retry_now).run((session::clock(),));
    why.record("release_legal_hold", None, Some(&name), json!({}));
    Ok("released")
}

fn preview_erasure(recipient: String) -> Result<Rows<Item>> {
    // Chooses the statements for this installation; a preview works while paused too.
    installation::phase();
    Ok(Rows(erasure::preview(input::text("recipient", recipient.as_str())?)))
}

fn erase_recipient(
    recipient: String,
    reason: String,
    changed_by: Option<String>,
) -> Result<Rows<Item>> {
    keep_out(&recipient, &[("reason", Some(&reason)), ("changed_by", changed_by.as_deref())])?;
    let why = Why::new(reason, changed_by)?;
    installation::require_read_committed("erase_recipient")?;
    installation::activate()?;
    let items = erasure::erase(&recipient, &why);
    let mut counts = BTreeMap::<&str, BTreeMap<&str, usize>>::new();
    for (what, _, outcome, _) in &items {
        *counts.entry(outcome).or_default().entry(what).or_default() += 1;
    }
    if counts.contains_key("erased") {
        why.record("erase_recipient", None, None, json!(counts));
    }
    Ok(Rows(items))
}

fn mentions(content: Bytes, recipient: String) -> Result<bool> {
    Ok(Spellings::of(&Address::parse(&recipient)).are_in(&content.0))
}

fn embeds(name: String, recipient: String) -> Result<bool> {
    Ok(Spellings::of(&Address::parse(&recipient)).are_part_of(&name))
}
