//! One installation's life on Citus. All but the first test run only under `make test-citus`.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use postage_tests::db::reserve_sql;
use postage_tests::model::{ChargeOn, Message, Money};
use postage_tests::{Cluster, Db, Event, Kind, Relay, Session, citus, eventually, mail, webhook};

use crate::{releases, scene};

const WALLETS: usize = 12;
const PRICE: Money = Money(12_500);

#[test]
fn distribute_says_what_is_missing() {
    let db = Db::single();
    let error = db.refusal("SELECT postage.distribute()");
    assert!(error.message.contains("Citus is not installed"), "{error:?}");
    assert_eq!(db.text("SELECT distributed FROM postage.installation"), "f");
}

#[test]
#[ignore = "needs Citus"]
fn distribute_wants_a_registered_coordinator_and_a_worker() {
    let db = citus::node(&["fsync = off"]).empty_db();
    db.run("CREATE EXTENSION citus; CREATE EXTENSION pg_postage");
    let said = db.refusal("SELECT postage.distribute()").message;
    assert!(
        said.contains("citus_set_coordinator_host") && said.contains("citus_add_node"),
        "{said}"
    );
}

#[test]
#[ignore = "needs Citus"]
fn a_queue_of_calls_is_not_taken_for_a_deadlock() {
    let db = Db::ready();
    // Not in a transaction block, where any read of a Citus table would give it a number.
    let stays_here = "SELECT postage.set_time_zone('UTC'), pg_advisory_xact_lock(1)";
    let visits_shards = "SELECT postage.erase_recipient('a@example.com', 'why')";
    let waiting =
        "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";
    db.run("SELECT pg_advisory_lock(1)");
    std::thread::scope(|scope| {
        for (ahead, call) in (0..).zip([stays_here, visits_shards, stays_here, visits_shards]) {
            let session = db.connect();
            scope.spawn(move || session.run(call));
            eventually("the call waits", || db.count(waiting) > ahead);
        }
        // Citus looks for deadlocks every two seconds.
        db.run("SELECT pg_sleep(5), pg_advisory_unlock(1)");
    });
}

#[test]
#[ignore = "needs Citus"]
fn distributing_changes_no_view_and_no_evidence() {
    let db = Cluster::citus(2, &["fsync = off"]).undistributed_db();
    releases::restore(&db, releases::VERSION);
    db.run("SELECT postage.resume()");
    // The outbox still has it as uncertain, so views must ask the message's shard.
    let reference = mail::reference(&db, "uncertain");
    db.report(&[Kind::Delivered.of(&reference).to("uncertain@example.com")]);
    let read = || {
        let mut all = scene::views(&db);
        for (view, key) in [("messages", "reference"), ("receipts", "payment")] {
            for name in db.column(format!("SELECT {key} FROM postage.{view}")) {
                let evidence = db.text(format!("SELECT postage.evidence({key} => '{name}')"));
                all.insert(format!("the evidence of {key} {name}"), evidence);
            }
        }
        all
    };
    let before = read();
    db.run(format!("SELECT postage.distribute({})", citus::SHARDS));
    let differences: Vec<_> = (read().into_iter())
        .filter(|(name, after)| name != "postage.changes" && before[name] != *after)
        .map(|(name, after)| format!("{name}:\n{}\nbecame\n{after}", before[&name]))
        .collect();
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    db.assert_sound();
}

fn fate(number: usize) -> &'static [Kind] {
    match number % 10 {
        0 => &[Kind::Bounced, Kind::Accepted],
        1 => &[Kind::Delivered, Kind::Bounced],
        2 => &[Kind::Deferred],
        _ => &[Kind::Delivered, Kind::Accepted],
    }
}

/// An application and its provider, which both retry until they have an answer.
fn send(db: &Db, relay: &Relay, session: &mut Session, number: usize) {
    let reference = format!("m{number}");
    let mut retry = |sql: String| {
        eventually(&sql, || session.try_run(&sql).inspect_err(|_| *session = db.connect()).is_ok());
    };
    // Every third message is known to the provider by its id alone, and reported before it is marked.
    let by_id = number.is_multiple_of(3);
    let event = |kind: &Kind| {
        if by_id { kind.of(&reference).without_reference() } else { kind.of(&reference) }
    };
    let events: Vec<Event> = fate(number).iter().map(event).collect();
    retry(reserve_sql(&format!("w{}", number % WALLETS), &reference, &PRICE.to_string()));
    for batch in [&events[..1], &events[..]] {
        eventually("the relay answers 200", || relay.sendgrid(batch) == 200);
    }
    if by_id {
        let id = webhook::provider_id(&reference);
        retry(format!("SELECT postage.mark_sent('{reference}', 'sendgrid', '{id}')"));
    }
}

/// Ends the load when the test does, however it does.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "needs Citus"]
fn nothing_is_lost_or_doubled_by_distributing_rebalancing_and_losing_a_worker() {
    let cluster = Cluster::citus(2, &[]);
    let db = cluster.undistributed_db();
    db.create_sources();
    (0..WALLETS).for_each(|wallet| db.fund(&format!("w{wallet}"), "1000"));
    let relay = Relay::start(&db);
    let (next, stopped, third) = (AtomicUsize::new(0), AtomicBool::new(false), citus::node(&[]));

    std::thread::scope(|scope| {
        let _stop = Stop(&stopped);
        for _ in 0..3 {
            scope.spawn(|| {
                let mut session = db.connect();
                while !stopped.load(Relaxed) {
                    send(&db, &relay, &mut session, next.fetch_add(1, Relaxed));
                }
            });
        }
        let carry_on = || {
            let start = next.load(Relaxed);
            eventually("more messages are sent", || next.load(Relaxed) > start + 40);
        };
        carry_on();
        assert_eq!(db.text(format!("SELECT postage.distribute({})", citus::SHARDS)), "t");
        assert_eq!(db.text("SELECT postage.distribute()"), "f");
        carry_on();
        db.assert_sound();

        citus::add_worker(&db, &third);
        db.run("SELECT rebalance_table_shards(rebalance_strategy => 'by_shard_count')");
        carry_on();
        db.assert_sound();

        for worker in [&cluster.workers()[0], &third] {
            worker.kill();
            worker.start();
            carry_on();
        }
    });

    let sent = next.into_inner();
    let unsettled =
        "SELECT (SELECT count(*) FROM postage.backlog) + count(*) FROM postage.review_queue";
    db.wait_for(unsettled, "0");
    for wallet in 0..WALLETS {
        let (mut balance, mut held) = (Money::dollars(1000), Money::ZERO);
        for number in (wallet..sent).step_by(WALLETS) {
            let seen = fate(number).iter().copied().collect();
            let message = Message { seen, ..Message::new(PRICE, ChargeOn::Delivered) };
            balance += -message.charged();
            held += message.held();
        }
        let total = |column| {
            db.money(format!("SELECT {column} FROM postage.wallets WHERE wallet = 'w{wallet}'"))
        };
        assert_eq!((total("balance"), total("held")), (balance, held), "wallet {wallet}");
    }
    let events: usize = (0..sent).map(|number| fate(number).len()).sum();
    assert_eq!(
        (db.count("postage.messages"), db.count("postage.events")),
        (sent as i64, events as i64)
    );
    db.assert_sound();

    assert_eq!(citus::rows_per_node(&db, "messages").len(), 3, "the new worker has its share");
    third.login("postage_reporter");
    assert_eq!(db.connect_as("postage_reporter").count("postage.messages"), sent as i64);
    for node in [&cluster.workers()[0], &third] {
        shards_are_guarded(&node.connect(db.name()));
    }
}

/// Even a superuser on a worker meets the guards, and no call is taken there.
fn shards_are_guarded(worker: &Session) {
    let call = worker.refusal("SELECT postage.top_up('w0', 'from a worker', 1)");
    assert!(call.said().contains("coordinator"), "{call:?}");
    assert!(worker.refusal("SELECT postage.resume()").said().contains("coordinator"));
    worker.run(
        "SET citus.override_table_visibility = off; SET citus.enable_manual_changes_to_shards = on",
    );
    worker.run("SET citus.show_shards_for_app_name_prefixes = '*'");
    let shards = worker.column("SELECT oid::regclass FROM pg_class WHERE relkind = 'r' AND relname ~ '^(transfers|events)_[0-9]+$'");
    assert_ne!(shards.len(), 0);
    for shard in shards {
        for change in [
            format!("DELETE FROM {shard}"),
            format!("UPDATE {shard} SET lane = 0"),
            format!("INSERT INTO {shard} TABLE {shard}"),
        ] {
            assert_eq!(worker.refusal(&change).code, "PS007", "{change}");
        }
    }
}

#[test]
#[ignore = "needs Citus"]
fn audit_finds_a_change_made_on_a_shard() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    db.report(&[Kind::Delivered.of("m")]);
    db.assert_sound();
    db.run("BEGIN; SET LOCAL citus.propagate_set_commands = local");
    db.run("SET LOCAL session_replication_role = replica");
    db.run("UPDATE postage_private.events SET provider_type = 'bounce'; COMMIT");
    assert_eq!(db.text("SELECT invariant, subject FROM postage.audit()"), "lane_hash|wallet acme");
}
