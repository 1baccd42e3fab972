//! The data moves to another server, or comes back from a dump, while the relay keeps running.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::scope;

use postage_tests::Kind::*;
use postage_tests::installation::{private_dir, server_program};
use postage_tests::process::{free_port, output, scratch_dir};
use postage_tests::relay::RelaySetup;
use postage_tests::{Cluster, Db, Relay, eventually};

use crate::scene;

#[test]
fn pg_upgrade_keeps_everything_and_needs_no_resume() {
    let [old, new] = [(); 2].map(|()| Cluster::new(&["fsync = off"]));
    let db = old.db().stocked();
    scene::fill(&db);
    let before = scene::views(&db);
    old.stop();
    new.stop();
    let (bin, port) = (private_dir("--bindir"), free_port().to_string());
    let mut upgrade = server_program("pg_upgrade");
    upgrade.current_dir(new.dir()).args([
        "--username=postgres",
        "--no-sync",
        "-p",
        &port,
        "-P",
        &port,
    ]);
    upgrade.arg("-b").arg(&bin).arg("-B").arg(&bin);
    output(upgrade.arg("-d").arg(old.data_dir()).arg("-D").arg(new.data_dir()));
    new.start();

    let db = Db::open(&new, db.name());
    assert_eq!(scene::views(&db), before);
    assert_eq!(db.error("DELETE FROM postage_private.transfers").code, "PS007");
    db.reserve("acme", "early", "1");
    assert_eq!(Relay::start(&db).sendgrid(&[Delivered.of("held")]), 200);
    db.settle();
    for reference in ["early", "held", "waiting"] {
        assert_eq!(db.state(reference), "delivered|captured", "{reference}");
    }
    db.assert_sound();
    // Dumps of the new server must still know which tables to take.
    let dump = output(&mut new.client("pg_dump", db.name()));
    assert!(dump.contains("COPY postage_private.transfers"));
}

#[test]
fn a_restore_under_a_running_relay_takes_no_request_until_it_can_keep_it() {
    let db = scene::filled();
    let relay = Relay::start(&db);
    assert_eq!(relay.sendgrid(&[Accepted.of("held")]), 200);
    let dir = scratch_dir();
    let dump = dir.path().join("dump");
    output(
        db.cluster().client("pg_dump", db.name()).args(["--format=directory", "--file"]).arg(&dump),
    );
    db.run("SET pg_postage.allow_drop = on");
    // Like anything that locks many tables, this may lose a deadlock with the relay's workers.
    eventually("the extension is dropped", || {
        db.try_run("DROP EXTENSION pg_postage CASCADE").is_ok()
    });

    let (events, is_restored) = ([Delivered.of("held")], AtomicBool::new(false));
    scope(|scope| {
        scope.spawn(|| {
            while {
                assert_eq!(relay.sendgrid(&events), 503);
                !is_restored.load(Ordering::Relaxed)
            } {}
        });
        let mut restore = db.cluster().client("pg_restore", db.name());
        restore.args(["--exit-on-error", "--jobs=4"]).arg(&dump);
        let done = db.cluster().installing(|| restore.output().unwrap());
        is_restored.store(true, Ordering::Relaxed);
        assert!(done.status.success(), "{}", String::from_utf8_lossy(&done.stderr));
    });
    assert_eq!(db.text("SELECT postage.resume()"), "t");
    eventually("the relay takes the retry", || relay.sendgrid(&events) == 200);
    db.wait_for("SELECT status FROM postage.messages WHERE reference = 'held'", "delivered");
    assert_eq!(db.count("postage.events WHERE reference = 'held'"), 2);
    db.assert_sound();
}

#[test]
fn a_relay_that_names_both_servers_follows_a_promotion() {
    let primary = Cluster::new(&["fsync = off"]);
    let db = primary.db().stocked();
    db.reserve("acme", "m", "1");
    let (user, standby) = (primary.login("postage_relay"), primary.standby(&[]));
    let database_url = format!(
        "host={} port={} host={} port={} user={user} dbname={} target_session_attrs=read-write",
        standby.dir().display(),
        standby.port(),
        primary.dir().display(),
        primary.port(),
        db.name()
    );
    let relay = RelaySetup { database_url, ..RelaySetup::new(&db) }.start();
    primary.crash();
    let events = [Delivered.of("m")];
    assert_eq!(relay.sendgrid(&events), 503);

    let promoted = Db::open(&standby, db.name());
    promoted.run("SELECT pg_promote()");
    eventually("the relay takes the retry", || relay.sendgrid(&events) == 200);
    promoted.wait_for("SELECT charge_state FROM postage.messages", "captured");
}
