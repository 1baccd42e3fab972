//! Any order and any repetition of the same events ends in the same status and the same balance.

use fastrand::Rng;
use postage_tests::model::{self, ChargeOn, Message, Money};
use postage_tests::webhook::{provider_id, sendgrid};
use postage_tests::{Db, Event, Kind, seeds};

const MESSAGES: usize = 150;
const PAID_IN: Money = Money::dollars(1_000);

#[derive(Clone)]
enum Step {
    Reserve(usize),
    MarkSent(usize),
    Arrive(Event),
}

#[test]
fn any_order_and_repetition_ends_as_the_model_says() {
    let db = Db::ready();
    for seed in seeds(4) {
        let mut rng = Rng::with_seed(seed);
        let messages: Vec<_> = (0..MESSAGES).map(|_| random_message(&mut rng)).collect();
        // The same messages play out in three wallets, each in an order of its own.
        for wallet in ["a", "b", "c"].map(|copy| format!("{copy}{seed}")) {
            db.fund(&wallet, &PAID_IN.to_string());
            db.run(format!("SELECT postage.set_policy('carrier', charge_on => 'accepted', wallet => '{wallet}')"));
            play(&db, &wallet, &messages, &mut rng);
            compare(&db, &wallet, &messages);
        }
    }
    assert_eq!((db.count("postage.review_queue"), db.count("postage.backlog")), (0, 0));
    db.assert_sound();
}

fn random_message(rng: &mut Rng) -> Message {
    let charge_on = if rng.bool() { ChargeOn::Delivered } else { ChargeOn::Accepted };
    let seen = Kind::ALL.into_iter().filter(|_| rng.u8(..10) < 3).collect();
    Message { seen, sent: true, ..Message::new(Money(rng.i64(0..2_000_000)), charge_on) }
}

fn play(db: &Db, wallet: &str, messages: &[Message], rng: &mut Rng) {
    let reference = |n: usize| format!("{wallet}-{n}");
    let mut steps = Vec::new();
    for (n, message) in messages.iter().enumerate() {
        // Events may come before `reserve` and `mark_sent`, which only keep their order to each other.
        let reserved_at = rng.u32(..500);
        steps.extend([
            (reserved_at, Step::Reserve(n)),
            (reserved_at + rng.u32(1..500), Step::MarkSent(n)),
        ]);
        for kind in &message.seen {
            let event = kind.of(&reference(n));
            let event = if rng.u8(..4) == 0 { event.without_reference() } else { event };
            steps.extend(
                (0..rng.u8(1..=3)).map(|_| (rng.u32(..1_000), Step::Arrive(event.clone()))),
            );
        }
    }
    steps.sort_by_key(|(moment, _)| *moment);

    let mut batch = Vec::new();
    for (_, step) in steps {
        match step {
            Step::Reserve(n) => db.run(format!(
                "SELECT postage.reserve('{wallet}', '{0}', '{1}', '{0}@example.com', {2}, reference => '{0}')",
                reference(n),
                if messages[n].charge_on == ChargeOn::Accepted { "carrier" } else { "email" },
                messages[n].amount,
            )),
            Step::MarkSent(n) => {
                db.run(format!("SELECT postage.mark_sent('{}', 'sendgrid', '{}')", reference(n), provider_id(&reference(n))));
            }
            Step::Arrive(event) => batch.push(event),
        }
        if rng.u8(..10) == 0 {
            db.ingest("sendgrid", sendgrid(&std::mem::take(&mut batch)));
        }
        if rng.u8(..30) == 0 {
            db.run(format!("SELECT postage.process({})", rng.u32(1..60)));
        }
    }
    db.report(&batch);
}

fn compare(db: &Db, wallet: &str, messages: &[Message]) {
    let rows = db.rows(format!(
        "SELECT m.status, -sum(l.balance_delta), sum(l.held_delta),
                (SELECT count(*) FROM postage.events e WHERE e.reference = m.reference)
         FROM postage.messages m JOIN postage.ledger l USING (reference) WHERE m.wallet = '{wallet}'
         GROUP BY m.reference, m.status ORDER BY split_part(m.reference, '-', 2)::integer"
    ));
    assert_eq!(rows.len(), messages.len());
    for (row, message) in rows.iter().zip(messages) {
        assert_eq!(
            (
                row[0].as_str(),
                Money::parse(&row[1]),
                Money::parse(&row[2]),
                row[3].parse().unwrap()
            ),
            (message.status(), message.charged(), message.held(), message.seen.len()),
            "status, charge, hold and number of events of {message:?}"
        );
    }
    let total = |column| {
        db.money(format!("SELECT {column} FROM postage.wallets WHERE wallet = '{wallet}'"))
    };
    assert_eq!((total("balance"), total("held")), model::totals(PAID_IN, messages));
}
