//! HTTPS for providers, and TLS to Postgres.

use std::fs;

use postage_tests::installation::give_to_server;
use postage_tests::pki::{Authority, Identity};
use postage_tests::process::scratch_dir;
use postage_tests::relay::{RelaySetup, SOURCES};
use postage_tests::{Cluster, Db, Kind, eventually};

use crate::providers::settled_wallet;
use crate::relay_signals::reload;

#[test]
fn https_takes_a_renewed_certificate_and_keeps_it_through_a_bad_reload() {
    let (db, dir) = (Db::ready(), scratch_dir());
    db.reserve("acme", "m1", "1");
    let (certificate, key) = (dir.path().join("tls.pem"), dir.path().join("tls.key"));
    let install = |identity: Identity| {
        fs::copy(identity.certificate, &certificate).unwrap();
        fs::copy(identity.key, &key).unwrap();
    };
    let [first, second] = [Authority::random(), Authority::random()];
    install(first.issue("localhost"));
    let config = format!("tls = {{ certificate = {certificate:?}, key = {key:?} }}\n{SOURCES}");
    let relay = RelaySetup { config, ..RelaySetup::new(&db) }.start();
    let event = Kind::Delivered.of("m1");
    let request = relay.keys.resend.sign("resend", &event.id, event.resend().to_string());

    let mut open = first.connect(relay.address).unwrap();
    assert_eq!(open.send(&request).unwrap().status, 200);
    assert_eq!(settled_wallet(&db), "99|0|99");
    assert!(request.send(relay.address).is_err(), "plain HTTP is not served");
    assert!(second.connect(relay.address).is_err());

    install(second.issue("localhost"));
    reload(&relay);
    assert!(first.connect(relay.address).is_err());
    assert_eq!(open.send(&request).unwrap().status, 200);

    install(Identity { key: first.issue("localhost").key, ..second.issue("localhost") });
    reload(&relay);
    assert!(relay.process.log().contains("does not fit the certificate"));
    assert_eq!(second.connect(relay.address).unwrap().send(&request).unwrap().status, 200);
}

/// Makes the server present `identity` from now on.
fn present(db: &Db, identity: &Identity) {
    for (from, name) in [(&identity.certificate, "server.crt"), (&identity.key, "server.key")] {
        let to = db.cluster().data_dir().join(name);
        fs::copy(from, &to).unwrap();
        give_to_server(&to);
    }
    db.cluster().configure(&["ssl = on"]);
    db.cluster().stop();
    db.cluster().start();
}

#[test]
fn sslmode_means_what_it_means_to_libpq() {
    let mut db = Cluster::new(&["fsync = off"]).db().stocked();
    let setup = RelaySetup::new(&db);
    let by_address = db.cluster().tcp_url(&db.cluster().login("postage_relay"), db.name());
    let by_name = by_address.replace("@127.0.0.1", "@localhost");
    let (authority, stranger, dir) = (Authority::random(), Authority::random(), scratch_dir());
    let root = dir.path().join("our root.pem");
    fs::copy(authority.certificate(), &root).unwrap();
    let (root, other_root) =
        (root.display().to_string(), stranger.certificate().display().to_string());
    let url = |base: &str, mode: &str, root: &str| {
        format!("{base}?sslmode={mode}&connect_timeout=60&sslrootcert={}", root.replace(' ', "%20"))
    };
    let start = |database_url: &str| {
        RelaySetup { database_url: database_url.into(), ..setup.clone() }.listening()
    };
    let refused = |database_url: &str, why: &str| {
        let relay = start(database_url);
        assert_eq!(relay.resend(&Kind::Delivered.of("m1")), 503, "{database_url}");
        eventually(&format!("/readyz says {why}"), || relay.get("/readyz").body.contains(why));
    };
    let encrypted = |db: &Db, database_url: &str| {
        let (relay, event) = (start(database_url), Kind::Delivered.of("m1"));
        eventually(database_url, || relay.resend(&event) == 200);
        let sessions =
            "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE client_addr IS NOT NULL";
        db.wait_for(format!("SELECT bool_and(ssl) FROM {sessions}"), "t");
    };

    refused(&url(&by_name, "verify-full", &root), "does not support TLS");
    refused(&format!("{by_name}?sslmode=require"), "does not support TLS");

    present(&db, &authority.issue("localhost"));
    db.reconnect();
    let (user, password) =
        by_name["postgresql://".len()..].split_once('@').unwrap().0.split_once(':').unwrap();
    let (port, name) = (db.cluster().port(), db.name());
    let pairs = format!(
        "host=localhost sslmode = verify-full port={port} sslrootcert='{root}' dbname={name} \
         user={user} password='{password}' channel_binding=require"
    );
    encrypted(&db, &pairs);
    encrypted(&db, &url(&by_name, "verify-full", &root));
    encrypted(&db, &url(&by_address, "verify-ca", &root));
    encrypted(&db, &format!("{by_address}?sslmode=require"));
    encrypted(&db, &by_address);
    refused(&url(&by_address, "verify-full", &root), "not valid for name");
    for mode in ["verify-full", "verify-ca", "require"] {
        refused(&url(&by_name, mode, &other_root), "invalid peer certificate");
    }

    let own = authority.self_signed("localhost");
    present(&db, &own);
    db.reconnect();
    let own_root = own.certificate.display().to_string();
    encrypted(&db, &url(&by_name, "verify-full", &own_root));
    refused(&url(&by_address, "verify-full", &own_root), "not valid for name");
    refused(&url(&by_name, "verify-full", &root), "invalid peer certificate");
}
