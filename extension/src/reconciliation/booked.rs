//! The ledger's side of a comparison.

use foldhash::HashMap;
use postage_core::ids::{MessageId, WalletId};
use postage_core::moment::{Moment, Span};
use postage_core::money::Amount;
use postage_core::reconciliation::Booked;
use postage_core::rules::{ChargeOn, ChargeState, Seen, State};

use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::column;

/// `maintain()` gets this long to release an expired hold.
const GRACE: Span = Span::seconds(600);

pub type MessageRow = (WalletId, Moment, String, Amount, i32, Seen, ChargeOn, ChargeState, Moment);

pub struct Message {
    pub id: MessageId,
    pub reference: String,
    pub amount: Amount,
    pub booked: Booked,
}

impl Message {
    pub fn all(rows: Vec<MessageRow>) -> impl Iterator<Item = Self> {
        let now = session::clock();
        rows.into_iter().map(move |row| {
            let (wallet, reserved_at, reference, amount, units, seen, charge_on, charge, due) = row;
            let state = State { seen, charge_on, charge };
            let booked = Booked { state, units, is_overdue: due + GRACE < now };
            Self { id: MessageId { wallet, reserved_at }, reference, amount, booked }
        })
    }

    pub fn with_ids(ids: impl Iterator<Item = MessageId>) -> HashMap<MessageId, Self> {
        let ids: Vec<MessageId> = ids.collect();
        let keys = (column(&ids, |id| id.wallet), column(&ids, |id| id.reserved_at));
        let rows = statement!(reconciliations, messages).rows(keys);
        Self::all(rows).map(|message| (message.id, message)).collect()
    }

    pub fn describe(&self) -> String {
        let State { seen, charge, .. } = self.booked.state;
        match charge {
            ChargeState::None => format!("{} and unbilled", seen.status()),
            ChargeState::Held if self.booked.is_overdue => {
                format!("{} and held past its expiry", seen.status())
            }
            _ => format!("{} and {charge}", seen.status()),
        }
    }
}
