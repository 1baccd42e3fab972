//! Finding all that is stored about one recipient, and erasing it.

use foldhash::HashSet;
use postage_core::address::Address;
use postage_core::event::Event;
use postage_core::ids::{MessageId, WalletId};
use postage_core::mention::Spellings;
use postage_core::moment::Moment;

use super::purge::{self, Addressed, Fate, Mode, Purge, StoredRequest, firsts};
use crate::changes::Why;
use crate::pg::statement::statement;
use crate::pg::value::column;
use crate::{installation, quarantine};

/// What it is, which one, what became of it, and for a request its events about other people.
pub type Item = (&'static str, String, &'static str, Option<i32>);

struct Found {
    messages: Vec<Addressed>,
    events: Vec<i64>,
    requests: Vec<StoredRequest>,
    /// For each request.
    other_events: Vec<i32>,
    sends: Vec<String>,
    quarantined: Vec<i64>,
    permanent: Vec<String>,
}

pub fn preview(recipient: &str) -> Vec<Item> {
    find(recipient).purge(Mode::Preview, String::new())
}

pub fn erase(recipient: &str, why: &Why) -> Vec<Item> {
    let found = find(recipient);
    // Only after the search, which can be long. From here on no legal hold can be placed.
    installation::stop_maintenance();
    found.purge(Mode::Erasure, why.actor())
}

fn find(recipient: &str) -> Found {
    let address = Address::parse(recipient);
    let messages: Vec<(WalletId, Moment, String, Option<String>)> =
        statement!(erasure, messages).rows((recipient,));
    let events: Vec<(i64, [u8; 32], [u8; 32])> =
        statement!(erasure, events).rows((recipient, address.hash("")));

    // A request can be about a person without spelling the address in any way that we know.
    let mut theirs: Vec<([u8; 32], [u8; 32])> = statement!(erasure, timelines)
        .rows((column(&messages, |row| row.0), column(&messages, |row| row.1)));
    theirs.extend(events.iter().map(|row| (row.1, row.2)));
    let (fingerprints, mut payloads): (Vec<_>, Vec<_>) = theirs.into_iter().unzip();
    payloads.extend(firsts::<[u8; 32]>(statement!(erasure, repeats).rows((&fingerprints,))));
    let requests: Vec<StoredRequest> = statement!(erasure, requests).rows((recipient, payloads));

    let (fingerprints, spellings) = (HashSet::from_iter(fingerprints), Spellings::of(&address));
    let is_other = |event: &&Event| {
        !fingerprints.contains(&event.fingerprint.0)
            && !event.recipient.as_ref().is_some_and(|to| spellings.are_in(to.as_bytes()))
    };
    let addressed = |(wallet, reserved_at, reference, recipient): (_, _, _, Option<String>)| {
        let id = MessageId { wallet, reserved_at };
        Some(Addressed { id, reference, recipient: recipient?, is_unapplied: false })
    };
    Found {
        messages: messages.into_iter().filter_map(addressed).collect(),
        events: column(&events, |row| row.0),
        other_events: column(&requests, |r| {
            purge::events(r).iter().filter(is_other).count() as i32
        }),
        requests,
        sends: firsts(statement!(erasure, sends).rows((recipient,))),
        quarantined: firsts(statement!(erasure, quarantined).rows((recipient,))),
        permanent: firsts(statement!(erasure, permanent).rows((recipient,))),
    }
}

impl Found {
    fn purge(self, mode: Mode, actor: String) -> Vec<Item> {
        let purge = Purge::new(mode, actor);
        let outcome = |fate| match fate {
            Fate::Dropped if mode == Mode::Preview => "erasable",
            Fate::Dropped => "erased",
            Fate::LegalHold => "legal_hold",
            Fate::Unapplied | Fate::Busy => "unapplied",
        };
        let mut items = Vec::new();
        let mut list = |what, names: Vec<String>, fates: Vec<Fate>, others: &[i32]| {
            let rows = names.into_iter().zip(fates).enumerate();
            items.extend(
                rows.map(|(at, (name, fate))| (what, name, outcome(fate), others.get(at).copied())),
            );
        };
        // In the order in which `attach` and the sender lock these.
        let ids = |ids: &[i64]| column(ids, i64::to_string);
        list("event", ids(&self.events), purge.unmatched_events(&self.events), &[]);
        list("receipt", self.sends.clone(), purge.receipts(&self.sends), &[]);
        let references = column(&self.messages, |message| message.reference.clone());
        list("message", references, purge.addresses(&self.messages), &[]);
        let fates = vec![Fate::Dropped; self.quarantined.len()];
        list("quarantined", ids(&self.quarantined), fates, &[]);
        if mode == Mode::Erasure {
            quarantine::remove(self.quarantined.clone());
            purge.record("quarantined", self.quarantined);
        }
        let hashes = column(&self.requests, |request| hex::encode(request.0));
        list("request", hashes, purge.bodies(&self.requests), &self.other_events);
        items.extend(self.permanent.into_iter().map(|name| ("record", name, "permanent", None)));
        items
    }
}
