//! Sessions that get in each other's way.

use std::sync::Barrier;
use std::thread::scope;

use postage_tests::Kind::*;
use postage_tests::db::reserve_sql;
use postage_tests::webhook::{provider_id, sendgrid};
use postage_tests::{Db, Relay, eventually, in_parallel};

fn mark_sent(reference: &str) -> String {
    format!("SELECT postage.mark_sent('{reference}', 'sendgrid', '{}')", provider_id(reference))
}

/// Runs `sql(n)` on 64 connections at once and gives each one's rows or SQLSTATE, sorted.
fn race(db: &Db, sql: impl Fn(usize) -> String + Sync) -> Vec<String> {
    let (sessions, start) = (in_parallel(64, |_| db.connect()), Barrier::new(64));
    let mut results = in_parallel(64, |n| {
        start.wait();
        sessions[n].try_rows(sql(n)).map_or_else(|error| error.code, |rows| rows.concat().concat())
    });
    results.sort();
    results
}

#[test]
fn one_of_64_connections_gets_the_last_cent() {
    let db = Db::fresh();
    db.fund("acme", "20.01");
    let results = race(&db, |n| reserve_sql("acme", &format!("m{n}"), "0.01"));
    assert_eq!(results, [vec!["PS001"; 63], vec!["reserved"]].concat());
    assert_eq!(db.wallet("acme"), "20.01|0.01|20");
    db.assert_sound();
}

#[test]
fn one_key_on_64_connections_holds_once_and_tops_up_once() {
    let db = Db::ready();
    assert_eq!(
        race(&db, |_| reserve_sql("acme", "m", "80")),
        [vec!["repeated"; 63], vec!["reserved"]].concat()
    );
    assert_eq!(
        race(&db, |_| "SELECT count(*) FROM postage.top_up('acme', 'k', 5)".into()),
        ["1"; 64]
    );
    assert_eq!(
        race(&db, |_| "SELECT count(*) FROM postage.create_wallet('new')".into()),
        ["1"; 64]
    );
    assert_eq!(db.wallet("acme"), "105|80|25");
    db.assert_sound();
}

#[test]
fn one_reference_on_many_wallets_is_taken_once() {
    let db = Db::fresh();
    (0..64).for_each(|n| db.fund(&format!("w{n}"), "100"));
    let results = race(&db, |n| reserve_sql(&format!("w{n}"), "m", "1"));
    assert_eq!(results, [vec!["PS002"; 63], vec!["reserved"]].concat());
    db.assert_sound();
}

#[test]
fn an_open_transaction_of_the_application_does_not_hold_up_the_worker() {
    for open_call in
        [mark_sent("busy"), "SELECT postage.cancel('busy')".into(), reserve_sql("acme", "new", "0")]
    {
        let db = Db::ready();
        db.reserve("acme", "busy", "1");
        db.reserve("acme", "free", "1");
        let application = db.connect();
        application.run(format!("BEGIN; {open_call}"));

        db.run("SET lock_timeout = '5s'");
        db.report(&[Delivered.of("busy"), Delivered.of("free")]);
        assert_eq!(db.state("free"), "delivered|captured", "beside {open_call}");

        application.run(format!("{}; COMMIT", mark_sent("free")));
        eventually("the event that was set aside is applied", || {
            db.settle();
            db.state("busy") == "delivered|captured"
        });
        assert_eq!(db.wallet("acme"), "98|0|98");
        assert_eq!((db.count("postage.backlog"), db.count("postage.review_queue")), (0, 0));
        db.assert_sound();
    }
}

#[test]
fn an_open_batch_does_not_hold_up_a_sender() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    db.ingest("sendgrid", sendgrid(&[Delivered.of("m")]));
    let worker = db.connect();
    worker.run("BEGIN; SELECT postage.process()");
    db.run("SET lock_timeout = '5s'");
    db.reserve("acme", "next", "1");
    worker.run("COMMIT");
    assert_eq!(db.wallet("acme"), "99|1|98");
}

#[test]
fn an_event_and_its_message_find_each_other_whichever_commits_first() {
    for (by_reference, worker_first) in [(true, true), (true, false), (false, true), (false, false)]
    {
        let db = Db::ready();
        let (application, worker) = (db.connect(), db.connect());
        let (event, call) = if by_reference {
            (Delivered.of("m"), reserve_sql("acme", "m", "1"))
        } else {
            db.reserve("acme", "m", "1");
            (Delivered.of("m").without_reference(), mark_sent("m"))
        };
        db.ingest("sendgrid", sendgrid(&[event]));
        application.run(format!("BEGIN; {call}"));
        worker.run("BEGIN; SELECT postage.process()");

        // A third session looks for work in between, and must not use up the second look.
        for session in if worker_first { [&worker, &application] } else { [&application, &worker] }
        {
            session.run("COMMIT");
            db.settle();
        }
        eventually("the parked event is applied", || {
            db.settle();
            db.state("m") == "delivered|captured"
        });
        assert_eq!(db.count("postage.review_queue"), 0);
        db.assert_sound();
    }
}

#[test]
fn two_workers_that_each_miss_half_still_join_event_and_message() {
    let db = Db::ready();
    let (application, parking, checking) = (db.connect(), db.connect(), db.connect());
    db.reserve("acme", "m", "1");
    db.ingest("sendgrid", sendgrid(&[Delivered.of("m").without_reference()]));
    application.run(format!("BEGIN; {}", mark_sent("m")));
    parking.run("BEGIN; SELECT postage.process()");
    application.run("COMMIT");
    checking.run("BEGIN; SELECT postage.process(); SELECT postage.maintain()");
    parking.run("COMMIT");
    checking.run("COMMIT");
    eventually("the parked event is applied", || {
        db.settle();
        db.state("m") == "delivered|captured"
    });
}

#[test]
fn a_cancel_that_waits_for_a_delivery_is_refused() {
    let db = Db::ready();
    db.reserve("acme", "m", "1");
    db.ingest("sendgrid", sendgrid(&[Delivered.of("m")]));
    let (worker, application) = (db.connect(), db.connect());
    worker.run("BEGIN; SELECT postage.process()");
    scope(|scope| {
        let cancel = scope.spawn(|| application.error("SELECT postage.cancel('m')"));
        eventually("the cancel waits", || db.sees_blocked(&application) || cancel.is_finished());
        worker.run("COMMIT");
        assert_eq!(cancel.join().unwrap().code, "PS005");
    });
    assert_eq!(db.steps("m"), "hold, capture");
}

fn ingest_many(bodies: &[String]) -> String {
    let each = |value: &str| format!("array_fill({value}, ARRAY[{}])", bodies.len());
    format!(
        "SELECT array_to_string(postage.ingest_many({0}, {0}, ARRAY['{1}']::bytea[], {2}, {3}, {4}, {5}), ' ')",
        each("'sendgrid'::text"),
        bodies.join("', '"),
        each("''::text"),
        each("'{}'::text"),
        each("'key'::text"),
        each("NULL::text"),
    )
}

#[test]
fn the_same_body_twice_in_one_group_is_stored_once() {
    let db = Db::ready();
    let bodies = ["[]", "[ ]", "[]", "[", "[]"].map(String::from);
    assert_eq!(db.text(ingest_many(&bodies)), "stored stored repeated malformed repeated");
    assert_eq!(db.text("SELECT arrivals FROM postage.inbox ORDER BY 1"), "1\n1\n3");
}

#[test]
fn groups_of_the_same_bodies_in_any_order_do_not_deadlock() {
    let db = Db::ready();
    let rounds: Vec<Vec<_>> =
        (0..10).map(|_| (0..100).map(|_| sendgrid(&[Opened.of("m")])).collect()).collect();
    let start = Barrier::new(4);
    let failures = in_parallel(4, |n| {
        let (session, mut rng) = (db.connect(), fastrand::Rng::with_seed(n as u64));
        let ingest = |mut bodies: Vec<String>| {
            rng.shuffle(&mut bodies);
            start.wait();
            session.try_run(ingest_many(&bodies)).err()
        };
        rounds.iter().cloned().filter_map(ingest).collect::<Vec<_>>()
    });
    assert_eq!(failures.concat(), []);
    assert_eq!(db.text("SELECT arrivals, count(*) FROM postage.inbox GROUP BY 1"), "4|1000");
}

#[test]
fn two_relays_take_the_same_traffic_at_once() {
    let db = Db::ready();
    let relays = [Relay::start(&db), Relay::start(&db)];
    let events: Vec<_> = (0..50).map(|n| Delivered.of(&format!("m{n}"))).collect();
    (0..50).for_each(|n| db.reserve("acme", &format!("m{n}"), "1"));
    in_parallel(8, |n| {
        let mut events = events.clone();
        fastrand::Rng::with_seed(n as u64).shuffle(&mut events);
        events.iter().for_each(|event| assert_eq!(relays[n % 2].resend(event), 200));
    });
    db.wait_for("SELECT count(*) FROM postage.ledger WHERE step = 'capture'", "50");
    assert_eq!(db.text("SELECT arrivals, count(*) FROM postage.inbox GROUP BY 1"), "8|50");
    assert_eq!(db.wallet("acme"), "50|0|50");
    db.assert_sound();
}

/// Two calls in one microsecond must get different stamps, or one would wait for the other's commit,
/// and could then add rows under a stamp that is already sealed.
#[test]
fn open_transactions_that_write_evidence_never_share_a_stamp() {
    let db = Db::ready();
    let sessions = in_parallel(4, |caller| {
        let session = db.connect();
        session.run(format!(
            "BEGIN; SET LOCAL lock_timeout = '20s';
             SELECT count(postage.record_payment('{caller}-' || n, 1, 'USD', 'a@example.com'))
             FROM generate_series(1, 1000) n"
        ));
        session
    });
    sessions.iter().for_each(|session| session.run("COMMIT"));
    assert_eq!(db.text("SELECT count(DISTINCT recorded_at) FROM postage.receipts"), "4000");
}
