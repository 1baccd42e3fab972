//! The relay before a database that is stalled, down, in doubt or set up unusually.

use postage_tests::relay::{RelaySetup, SOURCES};
use postage_tests::{Cluster, Db, Kind, Relay, Session, eventually, in_parallel, quote};

use crate::providers::settled_wallet;
use crate::relay_admin::metric;

const INGEST: &str = "pg_stat_activity WHERE application_name = 'postage-relay ingest' AND datname = current_database()";

/// A relay with no worker, which waits for the database for `seconds`.
pub fn patient(db: &Db, seconds: u32) -> RelaySetup {
    let config = format!("workers = 0\ndatabase_timeout_seconds = {seconds}\n{SOURCES}");
    RelaySetup { config, ..RelaySetup::new(db) }
}

/// Makes every write wait until the session is dropped.
pub fn stall(db: &Db) -> Session {
    let session = db.connect();
    let tables = "SELECT 'postage_private.' || tablename FROM pg_tables WHERE schemaname = 'postage_private'";
    session.run(format!("BEGIN; LOCK {} IN SHARE MODE", session.column(tables).join(", ")));
    session
}

pub fn wait_until_ingest_waits(db: &Db, connections: usize) {
    db.wait_for(
        format!("SELECT count(*) FROM {INGEST} AND wait_event_type = 'Lock'"),
        &connections.to_string(),
    );
}

fn eventually_takes(relay: &Relay, reference: &str) {
    let event = Kind::Delivered.of(reference);
    eventually("the relay answers 200", || relay.resend(&event) == 200);
}

#[test]
fn a_stalled_database_gives_503_and_collects_no_backends() {
    let db = Db::ready();
    let relay = patient(&db, 1).start();
    let stalled = stall(&db);
    assert_eq!(in_parallel(4, |n| relay.resend(&Kind::Delivered.of(&format!("m{n}")))), [503; 4]);
    wait_until_ingest_waits(&db, 0);
    assert_eq!(relay.get("/healthz").status, 200);

    drop(stalled);
    eventually_takes(&relay, "m1");
}

#[test]
fn it_starts_without_the_database_and_finds_it_again() {
    let mut db = Cluster::new(&["fsync = off"]).db().stocked();
    db.reserve("acme", "m1", "1");
    let setup = RelaySetup::new(&db);
    db.cluster().stop();
    let relay = setup.listening();
    assert_eq!(relay.resend(&Kind::Delivered.of("m1")), 503);
    assert_eq!([relay.get("/healthz").status, relay.get("/readyz").status], [200, 503]);
    assert_eq!(metric(&relay, "database_up"), 0);

    db.cluster().start();
    db.reconnect();
    eventually_takes(&relay, "m1");
    assert_eq!(settled_wallet(&db), "99|0|99");
    assert_eq!(relay.get("/readyz").status, 200);
}

#[test]
fn a_cancelled_wait_for_the_standby_is_no_200() {
    let db = Cluster::new(&["fsync = off"]).db().stocked();
    let plain = patient(&db, 120).start();
    eventually_takes(&plain, "m0");
    // A server that hides warnings must not hide this one.
    db.run(format!("ALTER DATABASE {} SET client_min_messages = error", db.name()));
    let hushed = patient(&db, 120).start();
    db.run("ALTER SYSTEM SET synchronous_standby_names = 'absent'");
    db.run("SELECT pg_reload_conf()");
    let cancel = format!("SELECT pg_cancel_backend(pid) FROM {INGEST} AND wait_event = 'SyncRep'");
    let answer = |relay: &Relay, event: &postage_tests::Event| {
        std::thread::scope(|scope| {
            let posting = scope.spawn(|| relay.resend(event));
            eventually("the relay answers", || {
                db.run(&cancel);
                posting.is_finished()
            });
            posting.join().unwrap()
        })
    };

    // The setting takes a moment to reach every process.
    eventually("commits wait", || answer(&plain, &Kind::Delivered.of("m1")) == 503);
    for relay in [&plain, &hushed] {
        // The retry finds the request stored, but no more replicated than before.
        let event = Kind::Delivered.of("m2");
        assert_eq!([answer(relay, &event), answer(relay, &event)], [503, 503]);
        assert!(relay.process.log().contains("synchronous standby"));
    }
}

#[test]
fn a_serializable_default_and_an_empty_search_path_change_nothing() {
    let db = Db::ready();
    (0..32).for_each(|n| db.reserve("acme", &format!("m{n}"), "1"));
    for setting in ["default_transaction_isolation = serializable", "search_path = ''"] {
        db.run(format!("ALTER DATABASE {} SET {setting}", db.name()));
    }
    let relays = [Relay::start(&db), Relay::start(&db)];
    let events: Vec<_> = (0..32).map(|n| Kind::Delivered.of(&format!("m{n}"))).collect();
    in_parallel(4, |n| {
        events.iter().for_each(|event| assert_eq!(relays[n % 2].resend(event), 200))
    });
    assert_eq!(settled_wallet(&db), "68|0|68");
    for relay in &relays {
        assert_eq!(relay.get("/readyz").status, 200);
        assert!(!relay.process.log().contains("ERROR"), "{}", relay.process.log());
    }
}

#[test]
fn the_worker_shrinks_its_batches_under_a_statement_timeout() {
    let db = Db::single().stocked();
    db.reserve("acme", "m1", "1");
    // Stands in for a server on which only small batches end in time.
    db.run(
        "ALTER FUNCTION postage.process RENAME TO process_in_time;
         CREATE FUNCTION postage.process(max_events integer) RETURNS integer LANGUAGE plpgsql AS $$
         BEGIN
             IF max_events > 1000 THEN RAISE query_canceled; END IF;
             RETURN postage.process_in_time(max_events);
         END $$",
    );
    let relay = Relay::start(&db);
    assert_eq!(relay.resend(&Kind::Delivered.of("m1")), 200);
    assert_eq!(settled_wallet(&db), "99|0|99");
}

#[test]
fn an_extension_that_it_cannot_work_with_is_named() {
    let db = Db::ready();
    let set_version = |version: &str| {
        db.run(format!(
            "UPDATE pg_extension SET extversion = {} WHERE extname = 'pg_postage'",
            quote(version)
        ));
    };
    let installed = db.text("SELECT postage.version()");
    set_version("99.0.0");
    let relay = RelaySetup::new(&db).listening();
    assert_eq!(relay.resend(&Kind::Delivered.of("m1")), 503);
    for said in [relay.get("/readyz").body, relay.process.log()] {
        assert!(
            said.contains("has pg_postage 99.0.0") && said.contains("ALTER EXTENSION"),
            "{said}"
        );
    }
    set_version(&installed);
    eventually_takes(&relay, "m1");
}

#[test]
fn a_source_that_the_database_lacks_gives_503_and_the_fix() {
    let db = Db::fresh();
    db.run("SELECT postage.create_source('sendgrid', 'mailgun')");
    let relay = Relay::start(&db);
    let event = Kind::Delivered.of("m1");
    assert_eq!([relay.resend(&event), relay.sendgrid(std::slice::from_ref(&event))], [503, 503]);
    assert!(relay.process.log().contains("postage.create_source('resend', 'resend')"));

    db.run("SELECT postage.create_source('resend', 'resend')");
    assert_eq!(relay.resend(&event), 200);
}
