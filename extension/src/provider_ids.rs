//! Finding messages by the ids that providers gave them.

use foldhash::HashMap;
use postage_core::address::{Address, AddressHash};
use postage_core::ids::{Alias, MessageId, SourceId, WalletId};
use postage_core::matching::{Candidate, Siblings, Unmatched};
use postage_core::moment::Moment;

use crate::pg::statement::statement;
use crate::pg::table::Table;
use crate::pg::value::column;
use crate::rechecks;

pub fn add(mut rows: Vec<(Alias, MessageId)>) {
    rows.sort_unstable();
    Table(c"provider_ids").insert(&rows, |(alias, id)| (alias, id.wallet, id.reserved_at));
    rechecks::add_aliases(&column(&rows, |row| row.0));
}

/// The messages that may have each of these ids.
pub fn find(mut aliases: Vec<Alias>) -> HashMap<Alias, Vec<MessageId>> {
    aliases.sort_unstable();
    aliases.dedup();
    let rows: Vec<(Alias, WalletId, Moment)> = statement!(provider_ids, find).rows((aliases,));
    let mut found: HashMap<Alias, Vec<MessageId>> = HashMap::default();
    for (alias, wallet, reserved_at) in rows {
        found.entry(alias).or_default().push(MessageId { wallet, reserved_at });
    }
    found
}

/// What an event or a line of a log says about its message.
#[derive(Clone, Copy)]
pub struct Named<'a> {
    pub source: SourceId,
    pub id: &'a str,
    pub recipient: Option<&'a str>,
}

impl Named<'_> {
    pub fn alias(&self) -> Alias {
        Alias::provider_id(self.source, self.id)
    }
}

#[derive(Clone, Copy)]
pub struct Sent {
    pub id: MessageId,
    pub sent_at: Moment,
}

type Row = (WalletId, Moment, Moment, SourceId, String, String, AddressHash, Option<String>);

/// Which of these messages each one is about. It locks nothing.
pub fn choose(mut among: Vec<MessageId>, named: &[Named]) -> Vec<Result<Sent, Unmatched>> {
    among.sort_unstable();
    among.dedup();
    let keys = (column(&among, |id| id.wallet), column(&among, |id| id.reserved_at));
    let rows: Vec<Row> = statement!(provider_ids, messages).rows(keys);
    let mut sharing: HashMap<(SourceId, &str), Siblings<Sent>> = HashMap::default();
    for (wallet, reserved_at, sent_at, source, id, reference, recipient, address) in &rows {
        let message = MessageId { wallet: *wallet, reserved_at: *reserved_at };
        sharing.entry((*source, id)).or_default().add(
            Sent { id: message, sent_at: *sent_at },
            Candidate { reference, recipient: *recipient },
            address.as_deref(),
        );
    }
    column(named, |Named { source, id, recipient }| {
        let siblings = sharing.get(&(*source, *id)).ok_or(Unmatched::UnknownMessage)?;
        siblings.choose(recipient.map(Address::parse).as_ref())
    })
}
