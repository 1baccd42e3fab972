//! Any order and any repetition of the same facts ends in the same status and the same balance.

use std::collections::HashMap;

use postage_core::Vocabulary;
use postage_core::event::Kind::*;
use postage_core::money::{Amount, Money};
use postage_core::rules::{ChargeOn, ChargeState, Fact, Seen, State, Status};
use postage_core::wallet::{Posting, Step, Totals};

const FACTS: [Fact; 9] = [
    Fact::Sent,
    Fact::Cancelled,
    Fact::Expired,
    Fact::Reported(Accepted),
    Fact::Reported(Deferred),
    Fact::Reported(Rejected),
    Fact::Reported(Failed),
    Fact::Reported(Delivered),
    Fact::Reported(Bounced),
];

fn price() -> Amount {
    Amount::from_millionths(1_000_000).unwrap()
}

/// Tries every order of every subset of the facts not yet seen, and counts them.
fn walk(
    state: State,
    totals: Totals,
    steps: u32,
    ends: &mut HashMap<i32, (Status, Totals)>,
) -> u64 {
    let mut orders = 0;
    for fact in FACTS {
        let (mut next, mut totals, mut steps) = (state, totals, steps);
        let posting = next.apply(fact).posting();
        if state.seen.has(fact) {
            assert_eq!((next, posting), (state, None), "a repeat changes nothing");
            continue;
        }
        assert!(state.may_become(next), "the guard allows {state:?} to {next:?}");
        if let Some(posting) = posting {
            assert_eq!(steps & 1 << posting.step.code(), 0, "each step happens once");
            steps |= 1 << posting.step.code();
            totals.post(posting, price());
        }
        let end = (next.seen.status(), totals);
        assert_eq!(*ends.entry(next.seen.0).or_insert(end), end, "{next:?}");
        orders += 1 + walk(next, totals, steps, ends);
    }
    orders
}

#[test]
fn every_order_of_a_held_message_ends_alike() {
    let mut held = Totals::default();
    held.post(Posting::of(Step::Hold), price());
    let mut orders = 0;
    for charge_on in ChargeOn::ALL {
        let mut ends = HashMap::new();
        orders += walk(State::held(*charge_on), held, 0, &mut ends);
        for (seen, (_, totals)) in ends {
            let has = |kind| Seen(seen).has(Fact::Reported(kind));
            let owed = match charge_on {
                ChargeOn::Delivered => has(Delivered) && !has(Bounced),
                ChargeOn::Accepted => {
                    (has(Accepted) || has(Deferred) || has(Failed) || has(Delivered))
                        && !(has(Bounced) || has(Rejected))
                }
            };
            assert_eq!(totals.balance, Money::whole(-i64::from(owed)));
        }
    }
    assert_eq!(orders, 1_972_818);
}

#[test]
fn every_order_of_an_imported_charge_ends_alike() {
    let seen = Seen::default().with(Fact::Precharged);
    let state = State { seen, charge_on: ChargeOn::Delivered, charge: ChargeState::Captured };
    assert_eq!(walk(state, Totals::default(), 0, &mut HashMap::new()), 986_409);
}

#[test]
fn the_guard_refuses_states_off_the_rules() {
    let held = State::held(ChargeOn::Delivered);
    let mut delivered = held;
    delivered.apply(Fact::Reported(Delivered));
    for charge in [ChargeState::None, ChargeState::Released, ChargeState::Captured] {
        assert!(!held.may_become(State { charge, ..held }));
    }
    assert!(!held.may_become(State { charge: ChargeState::Refunded, ..held }));
    assert!(!held.may_become(State { seen: delivered.seen, ..held }));
    assert!(!delivered.may_become(held));
}
