//! Any number of callers of `process`, and what happens when one of them fails.

use postage_tests::Kind::*;
use postage_tests::webhook::sendgrid;
use postage_tests::{Cluster, Db, eventually, in_parallel};

/// 600 messages at 10 cents over three wallets, every tenth bouncing late, all in the backlog twice.
fn backlog(db: &Db) {
    let mut events = Vec::new();
    for wallet in 0..3 {
        db.fund(&format!("w{wallet}"), "100");
    }
    for n in 0..600 {
        let reference = format!("m{n}");
        db.reserve(&format!("w{}", n % 3), &reference, "0.1");
        events.extend(
            [Accepted, Delivered, Bounced]
                .iter()
                .take(if n % 10 == 0 { 3 } else { 2 })
                .map(|k| k.of(&reference)),
        );
    }
    events.extend(events.clone());
    fastrand::Rng::with_seed(7).shuffle(&mut events);
    events.chunks(20).for_each(|batch| drop(db.ingest("sendgrid", sendgrid(batch))));
}

fn assert_settled_once(db: &Db) {
    assert_eq!(["w0", "w1", "w2"].map(|wallet| db.wallet(wallet)), ["82|0|82"; 3]);
    assert_eq!((db.count("postage.events"), db.count("postage.review_queue")), (1_260, 0));
    db.assert_sound();
}

fn drain(db: &Db, workers: usize) {
    in_parallel(workers, |_| {
        let worker = db.connect_as("postage_relay");
        eventually("the backlog is empty", || {
            while worker.one::<i32>("SELECT postage.process(50)") > 0 {}
            worker.run("SELECT postage.maintain()");
            db.count("postage.backlog") == 0
        });
    });
}

#[test]
fn concurrent_workers_settle_each_event_once() {
    for workers in [2, 8] {
        let db = Db::ready();
        backlog(&db);
        drain(&db, workers);
        assert_settled_once(&db);
    }
}

#[test]
fn a_second_worker_passes_over_what_the_first_has_taken() {
    let db = Db::ready();
    db.fund("other", "100");
    db.reserve("acme", "first", "1");
    db.reserve("other", "second", "1");
    db.ingest("sendgrid", sendgrid(&[Delivered.of("first")]));
    let slow = db.connect();
    assert_eq!(slow.text("BEGIN; SELECT postage.process() > 0"), "t");

    db.run("SET lock_timeout = '5s'");
    db.report(&[Delivered.of("second")]);
    assert_eq!([db.state("first"), db.state("second")], ["reserved|held", "delivered|captured"]);

    slow.run("ROLLBACK");
    drain(&db, 1);
    assert_eq!(db.steps("first"), "hold, capture");
}

#[test]
fn a_crash_in_the_middle_of_a_batch_loses_nothing() {
    let cluster = Cluster::new(&["fsync = off"]);
    let mut db = cluster.db().stocked();
    backlog(&db);
    db.run("SELECT postage.process(500)");
    db.run("BEGIN; SELECT postage.process(500)");
    cluster.crash();
    cluster.start();
    db.reconnect();
    assert_ne!(db.count("postage.backlog"), 0);
    drain(&db, 2);
    assert_settled_once(&db);
}

#[test]
fn a_request_that_keeps_failing_goes_to_review_and_blocks_no_other() {
    let cluster = Cluster::new(&["fsync = off"]);
    let mut db = cluster.db().stocked();
    db.run("ALTER TABLE postage_private.transfers ADD CONSTRAINT fault CHECK (amount <> 13000000)");
    for (reference, amount) in [("before", "1"), ("unlucky", "13"), ("after", "1")] {
        db.reserve("acme", reference, amount);
        db.ingest("sendgrid", sendgrid(&[Delivered.of(reference)]));
    }
    eventually("the other requests are settled", || {
        db.settle();
        db.wallet("acme") == "98|13|85"
    });

    // The worker pauses between attempts, so the clock is moved on for it.
    for _ in 0..20 {
        if db.count("postage.backlog") > 0 {
            db.set_clock(&db.text("SELECT now() + interval '1 hour'"));
            db.settle();
        }
    }
    assert_eq!(db.text("SELECT reason FROM postage.review_queue"), "failing");

    db.run("ALTER TABLE postage_private.transfers DROP CONSTRAINT fault");
    db.run("SELECT postage.retry(id, 'constraint dropped') FROM postage.review_queue");
    db.settle();
    assert_eq!((db.wallet("acme").as_str(), db.count("postage.review_queue")), ("85|0|85", 0));
    db.assert_sound();
}
