//! What a sender says about its messages: sent, or cancelled.

use foldhash::HashMap;
use postage_core::ids::Alias;
use postage_core::rules::Fact;
use postage_core::wallet::{Cause, Lane};

use super::{MESSAGES, Message, Settlement, Summary, unknown_reference};
use crate::error::{Code, Error, Result, quoted};
use crate::input;
use crate::pg::session;
use crate::pg::value::column;
use crate::provider_ids;
use crate::sources::Source;

/// Locks the messages, and tells for each reference where its message is among them.
fn locate(references: &[Option<&str>]) -> (Vec<Message>, Vec<Result<usize>>) {
    let messages = super::lock(references.iter().flatten().copied().collect());
    let index: HashMap<&str, usize> =
        messages.iter().enumerate().map(|(at, message)| (message.reference.as_str(), at)).collect();
    let places = references.iter().map(|reference| {
        let reference = input::name("reference", *reference)?;
        index.get(reference).copied().ok_or_else(|| unknown_reference(reference))
    });
    let places = places.collect();
    (messages, places)
}

/// Touches no wallet, so a long transaction of these holds up only its own messages.
pub fn mark_sent(
    source: &Source,
    references: &[Option<&str>],
    ids: &[Option<&str>],
) -> Vec<Result<Summary>> {
    let (mut messages, places) = locate(references);
    let mut marked = Vec::new();
    let results = places.into_iter().zip(ids).map(|(at, id)| {
        let (at, id) = (at?, id.map(|id| source.provider.canonical_message_id(id)));
        let (message, id) = (&mut messages[at], input::name("provider_message_id", id)?);
        match &message.sent {
            Some(sent) if (sent.0, sent.1.as_str()) == (source.id, id) => {
                Ok(message.summary("repeated"))
            }
            Some(_) => Err(Error::reused("this reference", "source or provider message id")
                .hint("A resend is a message of its own: reserve it under a new key.")),
            None => {
                message.state.apply(Fact::Sent);
                message.sent = Some((source.id, id.to_owned()));
                marked.push((at, id));
                Ok(message.summary("sent"))
            }
        }
    });
    let results = results.collect();
    marked.sort_unstable();
    let (columns, now) =
        ([c"seen", c"source_id", c"provider_message_id", c"sent_at"], session::clock());
    MESSAGES.update(&columns, &marked, |(at, id)| {
        let message = &messages[*at];
        (message.id.wallet, message.address, (message.state.seen, source.id, id, now))
    });
    provider_ids::add(column(&marked, |(at, id)| {
        (Alias::provider_id(source.id, id), messages[*at].id)
    }));
    results
}

/// For messages that left without the provider naming them.
pub fn mark_sent_without_ids(references: Vec<&str>) {
    if references.is_empty() {
        return;
    }
    // Being sent moves no money, so no wallet is locked.
    let mut settlement = Settlement::begin(Lane::Applications, Vec::new());
    settlement.messages = super::lock(references);
    (0..settlement.messages.len()).for_each(|at| settlement.apply(at, Fact::Sent, Cause::Call));
    settlement.save();
}

pub fn cancel(references: &[Option<&str>]) -> Vec<Result<Summary>> {
    let (messages, places) = locate(references);
    let mut settlement = Settlement::begin(Lane::Applications, messages);
    let results = places.into_iter().map(|at| {
        let at = at?;
        let message = &settlement.messages[at];
        let seen = message.state.seen;
        if seen.has(Fact::Cancelled) {
            return Ok(message.summary("repeated"));
        }
        if seen.provider_has_reported() || seen.has(Fact::Precharged) {
            let reference = quoted(&message.reference);
            let text = format!(
                "message {reference} has left and cannot be cancelled: it is {}",
                seen.status()
            );
            return Err(Error::new(Code::WrongState, text)
                .hint("Its events settle it. To give back a charge, use postage.refund."));
        }
        settlement.apply(at, Fact::Cancelled, Cause::Cancel);
        Ok(settlement.messages[at].summary("cancelled"))
    });
    let results = results.collect();
    settlement.save();
    results
}
