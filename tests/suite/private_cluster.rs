//! The clusters that tests, `make demo` and `make run` start.

use std::os::unix::fs::MetadataExt;

use postage_tests::{Cluster, SqlError};
use postgres::{Client, NoTls};

#[test]
fn is_closed_to_other_local_users() {
    let cluster = Cluster::shared();
    assert_eq!(cluster.dir().metadata().unwrap().mode() & 0o077, 0);
    assert_eq!(cluster.connect("postgres").text("SHOW listen_addresses"), "127.0.0.1");

    let guess = format!("postgresql://postgres:postgres@127.0.0.1:{}/postgres", cluster.port());
    assert_eq!(SqlError::from(Client::connect(&guess, NoTls).err().unwrap()).code, "28P01");
    assert!(Client::connect(&cluster.tcp_url("postgres", "postgres"), NoTls).is_ok());
}

#[test]
fn replicates_and_recovers_from_a_kill() {
    let cluster = Cluster::new(&["fsync = off"]);
    let mut db = cluster.empty_db();
    db.run("CREATE TABLE kept AS SELECT 1 AS n");
    let standby = cluster.standby(&[]);

    cluster.kill();
    cluster.start();
    db.reconnect();
    db.run("INSERT INTO kept VALUES (2)");

    standby.connect(db.name()).wait_for("SELECT sum(n), pg_is_in_recovery() FROM kept", "3|t");
}

#[test]
fn runs_from_a_copy_of_the_installation() {
    let shared_files = Cluster::shared()
        .connect("postgres")
        .text("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'");
    assert!(shared_files.starts_with(postage_tests::process::SCRATCH_PARENT), "{shared_files}");
}
