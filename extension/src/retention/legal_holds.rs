//! Reading the legal holds, and following events to the messages that they cover.

use postage_core::address::AddressHash;
use postage_core::event::Event;
use postage_core::ids::{Alias, SourceId, WalletId};
use postage_core::retention::{LegalHolds, Scope};

use crate::pg::statement::statement;
use crate::pg::value::{Word, column};
use crate::provider_ids;
use crate::sources;

/// They stay as read for as long as the caller holds the maintenance lock.
pub fn in_force() -> LegalHolds {
    let rows: Vec<(String, Word<Scope>, String, Vec<AddressHash>)> =
        statement!(legal_holds, in_force).rows(());
    let mut holds = LegalHolds::default();
    for (name, Word(scope), subject, hashes) in rows {
        match scope {
            Scope::Everything => holds.everything = true,
            Scope::Source => holds.sources.extend(sources::named([&*subject]).pop().map(|s| s.id)),
            Scope::Wallet => holds.wallets.extend([WalletId::of(&subject)]),
            Scope::Reference => holds.references.extend([subject]),
            Scope::Payment => {
                let sends: Vec<(String,)> =
                    statement!(legal_holds, references_of_payment).rows((subject,));
                holds.references.extend(sends.into_iter().map(|(reference,)| reference));
            }
            Scope::Recipient => {
                holds.recipients.extend(hashes.into_iter().map(|hash| (name.clone(), hash)));
            }
        }
    }
    holds
}

type Message = (WalletId, String, Option<String>);

fn cover_any(holds: &LegalHolds, messages: Vec<Message>) -> bool {
    messages.iter().any(|(wallet, reference, recipient)| {
        holds.cover(Some(*wallet), Some(reference), recipient.as_deref())
    })
}

pub fn cover_references(holds: &LegalHolds, references: Vec<&str>) -> bool {
    holds.depend_on_messages()
        && cover_any(holds, statement!(legal_holds, messages_named).rows((references,)))
}

/// Whether any event of a request is, or may be, about something held.
pub fn cover_events(
    holds: &LegalHolds,
    source: SourceId,
    payload_sha256: &[u8; 32],
    events: &[Event],
) -> bool {
    let by_id = || {
        let ids = events.iter().filter_map(|event| event.provider_message_id.as_deref());
        let aliases: Vec<Alias> = ids.map(|id| Alias::provider_id(source, id)).collect();
        let found: Vec<_> = provider_ids::find(aliases).into_values().flatten().collect();
        let keys = (column(&found, |id| id.wallet), column(&found, |id| id.reserved_at));
        statement!(legal_holds, messages_with_ids).rows(keys)
    };
    let attached: Vec<(String,)> = statement!(legal_holds, attached_to).rows((payload_sha256,));
    let references = (events.iter().filter_map(|event| event.reference.as_deref()))
        .chain(attached.iter().map(|(reference,)| reference.as_str()));
    events.iter().any(|e| holds.cover(None, e.reference.as_deref(), e.recipient.as_deref()))
        || cover_references(holds, references.collect())
        || cover_any(holds, by_id())
}
