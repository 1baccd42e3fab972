//! The transition rules: what a message's status and charge become when something happens to it.

use std::collections::BTreeSet;

use crate::Vocabulary;
use crate::event::Kind;
use crate::moment::Span;
use crate::vocabulary::vocabulary;
use crate::wallet::{Posting, Step};

vocabulary! {
    /// How far a message has come, lowest first.
    Status {
        Reserved = 0 "reserved",
        Sent = 1 "sent",
        Accepted = 2 "accepted",
        Deferred = 3 "deferred",
        Cancelled = 4 "cancelled",
        Expired = 5 "expired",
        Rejected = 6 "rejected",
        Failed = 7 "failed",
        Delivered = 8 "delivered",
        Bounced = 9 "bounced",
    }
}

vocabulary! {
    ChargeOn {
        Delivered = 0 "delivered",
        Accepted = 1 "accepted",
    }
}

vocabulary! {
    /// Where a message's money stands, in the only order that it can pass through them.
    ChargeState {
        /// An unbilled message.
        None = 0 "none",
        Held = 1 "held",
        Released = 2 "released",
        Captured = 3 "captured",
        Refunded = 4 "refunded",
    }
}

vocabulary! {
    /// What was decided for an event, named by the reason.
    Verdict {
        Owed = 0 "the message is owed, so its hold was captured",
        OwedAfterAll = 1 "the message is owed after all, so it was charged after its release",
        NotOwed = 2 "the message ended without being owed, so its hold was released",
        NoLongerOwed = 3 "the message is no longer owed, so its charge was refunded",
        Advanced = 4 "the status moved on; no money was due to move",
        AlreadyKnown = 5 "the message had already come this far or further",
        Informational = 6 "this kind of event never changes status or money",
        OtherRecipient = 7 "the event is about another recipient than the message's",
        Overruled = 8 "a person had already dismissed the event or attached it elsewhere",
    }
}

impl Verdict {
    pub fn decision(self) -> &'static str {
        match self {
            Self::Owed | Self::OwedAfterAll => "capture",
            Self::NotOwed => "release",
            Self::NoLongerOwed => "refund",
            Self::Advanced | Self::AlreadyKnown | Self::Informational => "recorded",
            Self::OtherRecipient => "vetoed",
            Self::Overruled => "dismissed",
        }
    }

    /// The transfer that goes with it.
    pub fn posting(self) -> Option<Posting> {
        match self {
            Self::Owed => Some(Posting::of(Step::Capture)),
            Self::OwedAfterAll => Some(Posting::LATE_CAPTURE),
            Self::NotOwed => Some(Posting::of(Step::Release)),
            Self::NoLongerOwed => Some(Posting::of(Step::Refund)),
            _ => None,
        }
    }

    /// The fact that an event with this verdict adds to its message.
    pub fn fact(self, kind: Kind) -> Fact {
        match self {
            Self::OtherRecipient | Self::Overruled => Fact::Aside,
            _ => Fact::Reported(kind),
        }
    }
}

/// When a message is charged and how long its hold lasts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    pub charge_on: ChargeOn,
    pub hold_for: Span,
}

impl Default for Policy {
    /// SendGrid defers for 72 hours and then retries its webhook for 24.
    fn default() -> Self {
        Self { charge_on: ChargeOn::Delivered, hold_for: Span::hours(96) }
    }
}

/// Something that can become known about a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    Reported(Kind),
    Sent,
    Cancelled,
    Expired,
    /// Its timeline holds an event that does not count for it.
    Aside,
    /// The system that it was imported from had charged for it.
    Precharged,
}

impl Fact {
    pub fn all() -> impl Iterator<Item = Self> {
        let own = [Self::Sent, Self::Cancelled, Self::Expired, Self::Aside, Self::Precharged];
        Kind::ALL.iter().copied().map(Self::Reported).chain(own)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Reported(kind) => kind.name(),
            Self::Sent => "sent",
            Self::Cancelled => "cancelled",
            Self::Expired => "expired",
            Self::Aside => "aside",
            Self::Precharged => "precharged",
        }
    }

    /// Its place in [`Seen`], which is part of the stored format.
    pub fn bit(self) -> i32 {
        1 << match self {
            Self::Reported(kind) => kind.code(),
            Self::Aside => 19,
            Self::Sent => 20,
            Self::Cancelled => 21,
            Self::Expired => 22,
            Self::Precharged => 23,
        }
    }
}

/// The facts that give a status, highest first.
const RANKS: [(Fact, Status); 9] = [
    (Fact::Reported(Kind::Bounced), Status::Bounced),
    (Fact::Reported(Kind::Delivered), Status::Delivered),
    (Fact::Reported(Kind::Failed), Status::Failed),
    (Fact::Reported(Kind::Rejected), Status::Rejected),
    (Fact::Expired, Status::Expired),
    (Fact::Cancelled, Status::Cancelled),
    (Fact::Reported(Kind::Deferred), Status::Deferred),
    (Fact::Reported(Kind::Accepted), Status::Accepted),
    (Fact::Sent, Status::Sent),
];

/// The set of facts known about a message. It only grows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seen(pub i32);

impl Seen {
    pub fn has(self, fact: Fact) -> bool {
        self.0 & fact.bit() != 0
    }

    pub fn with(self, fact: Fact) -> Self {
        Self(self.0 | fact.bit())
    }

    pub fn facts(self) -> impl Iterator<Item = Fact> {
        Fact::all().filter(move |fact| self.has(*fact))
    }

    /// The part that the message's timeline accounts for.
    pub fn by_events(self) -> Self {
        Self(self.0 & (Fact::Sent.bit() - 1))
    }

    pub fn status(self) -> Status {
        RANKS.iter().find(|(fact, _)| self.has(*fact)).map_or(Status::Reserved, |rank| rank.1)
    }

    /// Whether the provider has said anything that shows the message has left.
    pub fn provider_has_reported(self) -> bool {
        self.facts().any(|fact| matches!(fact, Fact::Reported(kind) if kind != Kind::Ignored))
    }

    fn owed(self, charge_on: ChargeOn) -> bool {
        use Kind::*;
        let any = |kinds: &[Kind]| kinds.iter().any(|kind| self.has(Fact::Reported(*kind)));
        match charge_on {
            // The old system's charge stands unless the message proves never to have arrived.
            _ if self.has(Fact::Precharged) => !any(&[Bounced, Rejected]),
            ChargeOn::Delivered => any(&[Delivered]) && !any(&[Bounced]),
            ChargeOn::Accepted => {
                any(&[Accepted, Deferred, Failed, Delivered]) && !any(&[Bounced, Rejected])
            }
        }
    }
}

/// All that the rules need to know about a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct State {
    pub seen: Seen,
    pub charge_on: ChargeOn,
    pub charge: ChargeState,
}

impl State {
    pub fn held(charge_on: ChargeOn) -> Self {
        Self { seen: Seen::default(), charge_on, charge: ChargeState::Held }
    }

    /// Learns one fact and takes the step, if any, that it makes due.
    pub fn apply(&mut self, fact: Fact) -> Verdict {
        let before = self.seen.status();
        self.seen = self.seen.with(fact);
        if let Some((charge, verdict)) = self.due() {
            self.charge = charge;
            verdict
        } else if self.seen.status() > before {
            Verdict::Advanced
        } else if RANKS.iter().any(|rank| rank.0 == fact) {
            Verdict::AlreadyKnown
        } else {
            Verdict::Informational
        }
    }

    /// An operator's refund, which only a captured message can have.
    pub fn refund(&mut self) -> Option<Posting> {
        (self.charge == ChargeState::Captured).then(|| {
            self.charge = ChargeState::Refunded;
            Posting::of(Step::Refund)
        })
    }

    fn due(self) -> Option<(ChargeState, Verdict)> {
        use ChargeState::*;
        match (self.charge, self.seen.owed(self.charge_on)) {
            (Held, true) => Some((Captured, Verdict::Owed)),
            (Held, false) if self.seen.status() >= Status::Cancelled => {
                Some((Released, Verdict::NotOwed))
            }
            (Released, true) => Some((Captured, Verdict::OwedAfterAll)),
            (Captured, false) => Some((Refunded, Verdict::NoLongerOwed)),
            _ => Option::None,
        }
    }

    /// Whether some run of facts leads here and leaves no step due.
    pub fn is_settled(self) -> bool {
        let without = |kind| Seen(self.seen.0 & !Fact::Reported(kind).bit());
        let earned = match self.charge {
            ChargeState::Released => self.seen.status() >= Status::Cancelled,
            ChargeState::Refunded => {
                Seen(without(Kind::Bounced).0 & without(Kind::Rejected).0).owed(self.charge_on)
            }
            _ => true,
        };
        earned && self.due().is_none()
    }

    /// Whether the rules can take a message from here to `next`, in any number of steps.
    pub fn may_become(self, next: Self) -> bool {
        let unbilled = |state: Self| state.charge == ChargeState::None;
        next.charge_on == self.charge_on
            && next.seen.0 & self.seen.0 == self.seen.0
            && next.seen.has(Fact::Precharged) == self.seen.has(Fact::Precharged)
            && next.charge >= self.charge
            && unbilled(next) == unbilled(self)
            && next.is_settled()
    }
}

/// One rule, as the `transitions` view shows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Transition {
    pub charge_on: ChargeOn,
    pub from: (Status, ChargeState),
    pub event: &'static str,
    pub to: (Status, ChargeState),
    pub verdict: Verdict,
}

/// Every rule, found by applying every fact to every state that a held message can reach.
pub fn transitions() -> BTreeSet<Transition> {
    let mut rules = BTreeSet::new();
    let mut reached = BTreeSet::new();
    let mut open: Vec<State> = ChargeOn::ALL.iter().copied().map(State::held).collect();
    while let Some(state) = open.pop() {
        if !reached.insert(state) {
            continue;
        }
        for fact in Fact::all().filter(|fact| !matches!(fact, Fact::Aside | Fact::Precharged)) {
            let mut next = state;
            let verdict = next.apply(fact);
            rules.insert(Transition {
                charge_on: state.charge_on,
                from: (state.seen.status(), state.charge),
                event: fact.name(),
                to: (next.seen.status(), next.charge),
                verdict,
            });
            if verdict != Verdict::Informational {
                open.push(next);
            }
        }
        let mut refunded = state;
        open.extend(refunded.refund().map(|_| refunded));
    }
    rules
}
