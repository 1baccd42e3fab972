//! SIGHUP and SIGTERM.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::{AtomicBool, Ordering};

use postage_tests::http::Response;
use postage_tests::process::{scratch_dir, signal};
use postage_tests::relay::RelaySetup;
use postage_tests::signing::ResendKey;
use postage_tests::{Db, Kind, Relay, eventually};

use crate::relay_admin::metric;
use crate::relay_database::{patient, stall, wait_until_ingest_waits};

/// Sends SIGHUP, and waits until the relay has reloaded or refused to.
pub fn reload(relay: &Relay) {
    let reloads = || relay.process.log().matches(" reload").count();
    let before = reloads();
    signal(relay.process.pid(), "HUP");
    eventually("the relay reloads", || reloads() > before);
}

#[test]
fn keys_rotate_without_dropping_a_request_and_a_bad_reload_keeps_the_old() {
    let (db, dir) = (Db::ready(), scratch_dir());
    let [steady, old, new] = [(); 3].map(|()| ResendKey::random());
    let file = dir.path().join("key");
    fs::write(&file, old.shown()).unwrap();
    let config = format!(
        "database_timeout_seconds = 120\n[sources.resend]\nprovider = \"resend\"\n\
         keys = [{{ id = \"rotating\", file = {file:?} }}, {{ id = \"steady\", env = \"STEADY\" }}]"
    );
    let environment = vec![("STEADY".into(), steady.shown())];
    let relay = RelaySetup { config, environment, ..RelaySetup::new(&db) }.start();
    let answers = || [&old, &new].map(|key| relay.send(&key.sign("resend", "1", "{}")).status);

    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut kept_alive = TcpStream::connect(relay.address).unwrap();
            for n in (0..10_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                kept_alive
                    .write_all(&steady.sign("resend", &n.to_string(), "{}").to_bytes())
                    .unwrap();
                assert_eq!(Response::read(&mut kept_alive).unwrap().status, 200);
            }
        });
        assert_eq!(answers(), [200, 401]);

        fs::write(&file, "not a key!").unwrap();
        reload(&relay);
        assert_eq!((answers(), metric(&relay, "reload_failed")), ([200, 401], 1));
        let log = relay.process.log();
        assert!(log.contains("key \"rotating\" must be") && !log.contains("not a key!"), "{log}");

        // As an editor on Windows saves it.
        fs::write(&file, format!("\u{feff}{}\r\n", new.shown())).unwrap();
        reload(&relay);
        assert_eq!((answers(), metric(&relay, "reload_failed")), ([401, 200], 0));
        done.store(true, Ordering::Relaxed);
    });
    assert_eq!(metric(&relay, "requests_total{source=\"resend\",outcome=\"wrong_signature\"}"), 3);
}

#[test]
fn sigterm_finishes_what_is_in_flight() {
    let db = Db::ready();
    let mut relay = patient(&db, 120).start();
    let request = |reference: &str| {
        let event = Kind::Delivered.of(reference);
        relay.keys.resend.sign("resend", &event.id, event.resend().to_string())
    };
    let [mut idle, mut uploading, mut committing] =
        [(); 3].map(|()| TcpStream::connect(relay.address).unwrap());
    // The relay's 100 shows that it has begun this request.
    let upload = request("m1").header("expect", "100-continue");
    let bytes = upload.to_bytes();
    uploading.write_all(&bytes[..bytes.len() - upload.body.len()]).unwrap();
    assert_eq!(Response::read(&mut uploading).unwrap().status, 100);
    let stalled = stall(&db);
    committing.write_all(&request("m2").to_bytes()).unwrap();
    wait_until_ingest_waits(&db, 1);

    signal(relay.process.pid(), "TERM");
    assert_eq!(idle.read(&mut [0]).unwrap(), 0);
    assert!(TcpStream::connect(relay.address).is_err());
    uploading.write_all(&upload.body).unwrap();
    drop(stalled);
    for stream in [&mut uploading, &mut committing] {
        assert_eq!(Response::read(stream).unwrap().status, 200);
    }
    assert!(relay.process.stop("TERM").success());
    assert_eq!(db.count("postage.inbox"), 2);
}
