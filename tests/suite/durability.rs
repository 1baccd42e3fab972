//! A 200 means that the request outlives a crash.

use std::thread::scope;

use postage_tests::Kind::*;
use postage_tests::{Cluster, Db, Relay, eventually};

#[test]
fn a_200_survives_a_crash_even_with_synchronous_commit_off() {
    // With a WAL writer this lazy, only a synchronous commit gets anything out of memory.
    let cluster =
        Cluster::new(&["synchronous_commit = off", "wal_writer_delay = 10s", "autovacuum = off"]);
    let mut db = cluster.db().stocked();
    let events = [Delivered.of("m")];
    for arrivals in ["1", "2"] {
        let relay = Relay::start(&db);
        db.run("CHECKPOINT");
        assert_eq!(relay.sendgrid(&events), 200);
        cluster.crash();
        drop(relay);
        cluster.start();
        db.reconnect();
        assert_eq!(db.text("SELECT arrivals FROM postage.inbox"), arrivals);
    }
}

#[test]
fn ingest_raises_synchronous_commit_and_never_lowers_it() {
    let db = Db::ready();
    for (set, at_commit) in [("off", ["on", "local"]), ("remote_apply", ["remote_apply"; 2])] {
        db.run(format!("SET synchronous_commit = {set}"));
        db.run("BEGIN");
        db.ingest("sendgrid", "[]");
        assert!(at_commit.contains(&db.text("SHOW synchronous_commit").as_str()), "from {set}");
        db.run("COMMIT");
        assert_eq!(db.text("SHOW synchronous_commit"), set);
    }
}

#[test]
fn a_cancelled_wait_for_the_standby_is_no_200() {
    let cluster = Cluster::new(&["fsync = off"]);
    let db = cluster.db().stocked();
    let relay = Relay::start(&db);
    let require_standby = |name: &str| {
        db.run(format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'"));
        db.run("SELECT pg_reload_conf()");
    };
    let cancel_waits =
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let status_while_cancelling = || {
        scope(|scope| {
            let post = scope.spawn(|| relay.sendgrid(&[Delivered.of("m")]));
            eventually("the relay answers", || {
                db.try_run(cancel_waits).is_ok() && post.is_finished()
            });
            post.join().unwrap()
        })
    };

    require_standby("absent");
    // The setting reaches commits by way of the checkpointer, a moment after the reload.
    let probe = db.connect();
    scope(|scope| {
        let mut commit = scope.spawn(|| ());
        eventually("commits wait for the standby", || {
            if commit.is_finished() {
                commit = scope.spawn(|| probe.run("CREATE TABLE probe (); DROP TABLE probe"));
            }
            !db.rows(format!("{cancel_waits} AND pid = {}", probe.pid())).is_empty()
        });
    });
    assert_eq!(status_while_cancelling(), 503);

    require_standby("");
    eventually("the retry is taken", || relay.sendgrid(&[Delivered.of("m")]) == 200);
}

#[test]
fn views_and_audit_work_on_a_hot_standby() {
    let cluster = Cluster::new(&["fsync = off"]);
    let db = cluster.db().stocked();
    crate::scene::fill(&db);
    let replica = Db::open(&cluster.standby(&[]), db.name());
    assert_eq!(crate::scene::views(&replica), crate::scene::views(&db));
    replica.run("SELECT postage.statement('acme', '2000-01-01', now()), postage.quote('acme', 'sms', '+4520123456')");
    replica.assert_sound();
}
