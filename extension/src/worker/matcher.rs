//! Finding and locking the message of each event, without ever waiting for one.

use foldhash::{HashMap, HashSet};
use postage_core::address::Address;
use postage_core::event::Kind;
use postage_core::ids::MessageId;
use postage_core::matching::Unmatched;

use crate::pg::value::column;
use crate::provider_ids::{self, Named};
use crate::settle::{self, Message, Report};

#[derive(Clone, Copy)]
pub enum Match {
    /// The message's place in the list, and whether the event is about its recipient.
    Found {
        at: usize,
        is_recipient: bool,
    },
    /// Somebody else has locked its message.
    Busy,
    None(Unmatched),
}

fn address(report: &Report) -> Option<Address> {
    report.event.recipient.as_deref().map(Address::parse)
}

/// The locked messages, and a match for each report.
pub fn find(reports: &[&Report]) -> (Vec<Message>, Vec<Match>) {
    let readable = || reports.iter().filter(|report| report.event.kind != Kind::Unknown);
    let mut references: Vec<&str> =
        readable().filter_map(|r| r.event.reference.as_deref()).collect();
    references.sort_unstable();
    references.dedup();
    let mut messages = settle::try_lock(references.clone());
    let by_reference: HashMap<&str, usize> =
        messages.iter().enumerate().map(|(at, message)| (message.reference.as_str(), at)).collect();
    references.retain(|reference| !by_reference.contains_key(reference));
    let busy = settle::existing(references);

    let mut by_provider_id = Vec::new();
    let mut matches: Vec<Match> = Vec::with_capacity(reports.len());
    for report in reports {
        let reference = report.event.reference.as_deref();
        matches.push(if report.event.kind == Kind::Unknown {
            Match::None(Unmatched::UnknownType)
        } else if let Some(&at) = reference.and_then(|reference| by_reference.get(reference)) {
            Match::Found {
                at,
                is_recipient: messages[at].candidate().fits(address(report).as_ref()),
            }
        } else if reference.is_some_and(|reference| busy.contains(reference)) {
            Match::Busy
        } else if let Some(id) = &report.event.provider_message_id {
            let recipient = report.event.recipient.as_deref();
            by_provider_id.push((matches.len(), Named { source: report.source, id, recipient }));
            Match::None(Unmatched::UnknownMessage)
        } else if reference.is_some() {
            Match::None(Unmatched::UnknownMessage)
        } else {
            Match::None(Unmatched::NoReference)
        });
    }
    if !by_provider_id.is_empty() {
        find_by_provider_id(by_provider_id, &mut messages, &mut matches);
    }
    for (report, found) in reports.iter().zip(&mut matches) {
        if report.event.kind == Kind::Ignored && matches!(found, Match::None(_)) {
            *found = Match::None(Unmatched::Irrelevant);
        }
    }
    (messages, matches)
}

fn find_by_provider_id(
    wanted: Vec<(usize, Named)>,
    messages: &mut Vec<Message>,
    matches: &mut [Match],
) {
    let aliases = column(&wanted, |(_, named)| named.alias());
    let found = provider_ids::find(aliases.clone());
    // An id of one message needs no choice, and is checked once that message is locked.
    let (mut chosen, mut shared) = (Vec::new(), Vec::new());
    for (wanted, alias) in wanted.into_iter().zip(aliases) {
        match found.get(&alias).map(Vec::as_slice) {
            Some([only]) => chosen.push((wanted, *only)),
            Some(_) => shared.push(wanted),
            None => {}
        }
    }
    if !shared.is_empty() {
        let siblings = found.into_values().filter(|ids| ids.len() > 1).flatten().collect();
        let choices = provider_ids::choose(siblings, &column(&shared, |(_, named)| *named));
        for (wanted, choice) in shared.into_iter().zip(choices) {
            match choice {
                Ok(sent) => chosen.push((wanted, sent.id)),
                Err(reason) => matches[wanted.0] = Match::None(reason),
            }
        }
    }

    let locked: HashSet<MessageId> = messages.iter().map(|message| message.id).collect();
    let mut ids: Vec<MessageId> =
        chosen.iter().map(|(_, id)| *id).filter(|id| !locked.contains(id)).collect();
    ids.sort_unstable();
    ids.dedup();
    messages.extend(settle::try_lock_ids(&ids));
    let by_id: HashMap<MessageId, usize> =
        messages.iter().enumerate().map(|(at, message)| (message.id, at)).collect();
    for ((position, named), id) in chosen {
        matches[position] = by_id.get(&id).map_or(Match::Busy, |&at| {
            let sent = messages[at].sent.as_ref().map(|(source, id)| (*source, id.as_str()));
            if sent != Some((named.source, named.id)) {
                Match::None(Unmatched::UnknownMessage)
            } else if messages[at].candidate().fits(named.recipient.map(Address::parse).as_ref()) {
                Match::Found { at, is_recipient: true }
            } else {
                Match::None(Unmatched::OtherRecipient)
            }
        });
    }
}
