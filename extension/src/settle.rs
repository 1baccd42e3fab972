//! The only writer of a message's state.

pub mod sending;

use foldhash::HashSet;
use postage_core::Vocabulary;
use postage_core::address::AddressHash;
use postage_core::event::Event;
use postage_core::ids::{self, MessageId, SourceId, WalletId};
use postage_core::matching::Candidate;
use postage_core::moment::Moment;
use postage_core::money::Amount;
use postage_core::rules::{ChargeOn, ChargeState, Fact, Seen, State, Status, Verdict};
use postage_core::wallet::{Cause, Lane, Posting};

use crate::cluster;
use crate::error::Error;
use crate::ledger::{Ledger, Note, Transfer};
use crate::pg::statement::statement;
use crate::pg::table::Table;
use crate::pg::value::{RowAddress, column};

pub const MESSAGES: Table = Table(c"messages");

/// A message as a call returns it.
pub struct Summary {
    pub reference: String,
    pub amount: Amount,
    pub state: State,
    pub outcome: &'static str,
}

/// A message that this transaction has locked.
pub struct Message {
    pub id: MessageId,
    address: RowAddress,
    pub reference: String,
    channel: String,
    amount: Amount,
    recipient: AddressHash,
    stored: State,
    state: State,
    /// Its source and provider id.
    pub sent: Option<(SourceId, String)>,
}

type Row = (
    RowAddress,
    WalletId,
    Moment,
    String,
    String,
    Amount,
    AddressHash,
    Seen,
    ChargeOn,
    ChargeState,
    Option<SourceId>,
    Option<String>,
);

impl From<Row> for Message {
    fn from(row: Row) -> Self {
        let (
            address,
            wallet,
            reserved_at,
            reference,
            channel,
            amount,
            recipient,
            seen,
            charge_on,
            charge,
            source,
            id,
        ) = row;
        let (id, sent) = (MessageId { wallet, reserved_at }, source.zip(id));
        let state = State { seen, charge_on, charge };
        Self { id, address, reference, channel, amount, recipient, stored: state, state, sent }
    }
}

impl Message {
    pub fn state(&self) -> State {
        self.state
    }

    pub fn candidate(&self) -> Candidate<'_> {
        Candidate { reference: &self.reference, recipient: self.recipient }
    }

    pub fn summary(&self, outcome: &'static str) -> Summary {
        Summary {
            reference: self.reference.clone(),
            amount: self.amount,
            state: self.state,
            outcome,
        }
    }
}

fn messages(rows: Vec<Row>) -> Vec<Message> {
    rows.into_iter().map(Message::from).collect()
}

/// Locks messages for a caller, waiting for them in one order.
pub fn lock(references: Vec<&str>) -> Vec<Message> {
    if !cluster::is_distributed() {
        return messages(statement!(messages, lock).rows((references,)));
    }
    let lock = |ids: &[MessageId]| {
        statement!(messages, lock_ids).rows((ids[0].wallet, column(ids, |id| id.reserved_at)))
    };
    messages(cluster::by_wallet(&locate(references), |id| id.wallet).flat_map(lock).collect())
}

/// Locks, for the worker, those of these messages that nobody else holds.
pub fn try_lock(references: Vec<&str>) -> Vec<Message> {
    if references.is_empty() {
        Vec::new()
    } else if cluster::is_distributed() {
        try_lock_ids(&locate(references))
    } else {
        messages(statement!(messages, try_lock).rows((references,)))
    }
}

/// As [`try_lock`], by id.
pub fn try_lock_ids(ids: &[MessageId]) -> Vec<Message> {
    let lock = |ids: &[MessageId]| {
        let keys = (column(ids, |id| id.wallet), column(ids, |id| id.reserved_at));
        statement!(messages, try_lock_ids).rows(keys)
    };
    messages(cluster::by_wallet(ids, |id| id.wallet).flat_map(lock).collect())
}

/// On Citus, the ids of these references in order.
fn locate(references: Vec<&str>) -> Vec<MessageId> {
    let rows = statement!(message_references, find).rows((references,));
    let mut ids = column(&rows, |&(wallet, reserved_at)| MessageId { wallet, reserved_at });
    ids.sort_unstable();
    ids
}

/// Those of these references that a message has.
pub fn existing(references: Vec<&str>) -> HashSet<String> {
    if references.is_empty() {
        return HashSet::default();
    }
    let rows = statement!(messages, existing).rows((references,));
    rows.into_iter().map(|(reference,)| reference).collect()
}

pub fn unknown_reference(reference: &str) -> Error {
    Error::not_found("message", reference, "Pass the reference that postage.reserve returned.")
}

/// An event, and where it stands in which request.
pub struct Report {
    pub event: Event,
    pub source: SourceId,
    pub payload_sha256: [u8; 32],
    pub received_at: Moment,
    pub position: i32,
}

struct Recorded<'a> {
    message: MessageId,
    recorded_at: Moment,
    report: &'a Report,
    verdict: Verdict,
    status: Status,
}

/// Changes to locked messages, with their events and transfers, to be written together.
pub struct Settlement<'a> {
    pub messages: Vec<Message>,
    lane: Lane,
    ledger: Ledger,
    events: Vec<Recorded<'a>>,
}

impl<'a> Settlement<'a> {
    /// Messages are always locked before wallets.
    pub fn begin(lane: Lane, messages: Vec<Message>) -> Self {
        let ledger = Ledger::lock(lane, messages.iter().map(|message| message.id.wallet));
        Self { messages, lane, ledger, events: Vec::new() }
    }

    /// Applies a fact that no provider reported.
    pub fn apply(&mut self, at: usize, fact: Fact, cause: Cause) {
        if let Some(posting) = self.messages[at].state.apply(fact).posting() {
            self.post(at, posting, cause, None, None);
        }
    }

    /// False when the message is not captured.
    pub fn refund(&mut self, at: usize, note: Note) -> bool {
        let posting = self.messages[at].state.refund();
        posting
            .map(|posting| self.post(at, posting, Cause::Call, None, Some(note.into())))
            .is_some()
    }

    /// Puts a new event on a timeline. Unless it is set `aside`, the rules decide what it does.
    pub fn record(&mut self, at: usize, report: &'a Report, aside: Option<Verdict>) {
        let (message, event) = (&mut self.messages[at], &report.event);
        let decided =
            message.state.apply(aside.map_or(Fact::Reported(event.kind), |_| Fact::Aside));
        let (verdict, status, id) =
            (aside.unwrap_or(decided), message.state.seen.status(), message.id);
        let recorded_at = self.ledger.append(id.wallet, b'E', Some(id.reserved_at), |entry, _| {
            entry
                .number(id.reserved_at.0)
                .number(report.received_at.0)
                .number(event.occurred_at.map_or(0, |at| Moment::from(at).0))
                .number(report.position.into())
                .code(report.source.0)
                .code(event.kind.code())
                .code(verdict.code())
                .code(status.code())
                .raw(&event.fingerprint.0)
                .raw(&report.payload_sha256)
                .text(&event.provider_type);
        });
        self.events.push(Recorded { message: id, recorded_at, report, verdict, status });
        if let Some(posting) = verdict.posting() {
            self.post(at, posting, Cause::Event, Some(ids::head(&event.fingerprint.0)), None);
        }
    }

    fn post(
        &mut self,
        at: usize,
        posting: Posting,
        cause: Cause,
        fingerprint_head: Option<i64>,
        note: Option<Box<Note>>,
    ) {
        let Message { id, amount, channel, .. } = &self.messages[at];
        let message = Some((id.reserved_at, channel.clone()));
        let transfer =
            Transfer { posting, amount: *amount, cause, message, fingerprint_head, note };
        self.ledger.post(id.wallet, transfer);
    }

    pub fn save(self) {
        let changed: Vec<&Message> = self.messages.iter().filter(|m| m.state != m.stored).collect();
        MESSAGES.update(&[c"seen", c"charge_state"], &changed, |message| {
            (message.id.wallet, message.address, (message.state.seen, message.state.charge))
        });
        Table(c"events").insert(&self.events, |row| {
            let (report, event) = (row.report, &row.report.event);
            (
                row.message.wallet,
                row.message.reserved_at,
                ids::head(&event.fingerprint.0),
                row.recorded_at,
                report.received_at,
                event.occurred_at.map(Moment::from),
                report.position,
                self.lane,
                report.source,
                event.kind,
                row.verdict,
                row.status,
                &event.fingerprint.0[8..],
                &report.payload_sha256,
                &event.provider_type,
            )
        });
        self.ledger.save();
    }
}

/// Those of these events, each a message and the head of a fingerprint, that are on its timeline.
pub fn recorded(events: &[(MessageId, i64)]) -> HashSet<(MessageId, i64)> {
    if events.is_empty() {
        return HashSet::default();
    }
    let rows = statement!(events, existing).rows((
        column(events, |event| event.0.wallet),
        column(events, |event| event.0.reserved_at),
        column(events, |event| event.1),
    ));
    rows.into_iter()
        .map(|(wallet, reserved_at, head)| (MessageId { wallet, reserved_at }, head))
        .collect()
}
