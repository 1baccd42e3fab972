//! Finding and locking the message of each event, without ever waiting for one.

use foldhash::{HashMap, HashSet};
use postage_core::address::Address;
use postage_core::event::Kind;
use postage_core::ids::{Alias, MessageId, WalletId};
use postage_core::matching::{self, Unmatched};
use postage_core::moment::Moment;

use crate::pg::statement::statement;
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
            by_provider_id.push((matches.len(), Alias::provider_id(report.source, id)));
            Match::None(Unmatched::UnknownMessage)
        } else if reference.is_some() {
            Match::None(Unmatched::UnknownMessage)
        } else {
            Match::None(Unmatched::NoReference)
        });
    }
    if !by_provider_id.is_empty() {
        find_by_provider_id(reports, &by_provider_id, &mut messages, &mut matches);
    }
    for (report, found) in reports.iter().zip(&mut matches) {
        if report.event.kind == Kind::Ignored && matches!(found, Match::None(_)) {
            *found = Match::None(Unmatched::Irrelevant);
        }
    }
    (messages, matches)
}

fn find_by_provider_id(
    reports: &[&Report],
    wanted: &[(usize, Alias)],
    messages: &mut Vec<Message>,
    matches: &mut [Match],
) {
    let aliases: Vec<Alias> = wanted.iter().map(|(_, alias)| *alias).collect();
    let rows: Vec<(Alias, WalletId, Moment)> = statement!(provider_ids, find).rows((aliases,));
    let mut sharing: HashMap<Alias, Vec<MessageId>> = HashMap::default();
    for (alias, wallet, reserved_at) in rows {
        sharing.entry(alias).or_default().push(MessageId { wallet, reserved_at });
    }
    let locked: HashSet<MessageId> = messages.iter().map(|message| message.id).collect();
    let mut ids: Vec<MessageId> =
        sharing.values().flatten().copied().filter(|id| !locked.contains(id)).collect();
    ids.sort_unstable();
    ids.dedup();
    messages.extend(settle::try_lock_ids(&ids));
    let by_id: HashMap<MessageId, usize> =
        messages.iter().enumerate().map(|(at, message)| (message.id, at)).collect();

    for (position, alias) in wanted {
        let (report, Some(ids)) = (reports[*position], sharing.get(alias)) else { continue };
        let Some(places) = ids.iter().map(|id| by_id.get(id).copied()).collect::<Option<Vec<_>>>()
        else {
            matches[*position] = Match::Busy;
            continue;
        };
        let named = report.event.provider_message_id.as_ref().map(|id| (report.source, id));
        let candidates = (places.into_iter())
            .filter(|at| messages[*at].sent.as_ref().map(|(source, id)| (*source, id)) == named)
            .map(|at| (at, messages[at].candidate()));
        matches[*position] = match matching::choose(candidates, address(report).as_ref()) {
            Ok(at) => Match::Found { at, is_recipient: true },
            Err(reason) => Match::None(reason),
        };
    }
}
