//! Citus nodes on loopback, for `make test-citus`.

use std::sync::Arc;

use crate::{Cluster, Db};

/// Few, so that a test's database is quick to make, yet enough to rebalance over three workers.
pub const SHARDS: usize = 6;

/// Whether the shared cluster is a coordinator with two workers.
pub fn is_wanted() -> bool {
    std::env::var_os("POSTAGE_TEST_CITUS").is_some()
}

pub(crate) fn settings<'a>(own: &[&'a str]) -> Vec<&'a str> {
    let citus = [
        "shared_preload_libraries = 'citus'",
        "citus.node_conninfo = 'sslmode=disable'",
        "citus.local_hostname = '127.0.0.1'",
        "citus.recover_2pc_interval = '1s'",
        "wal_level = logical",
        "max_worker_processes = 64",
    ];
    [&citus, own].concat()
}

/// A running server that can be made a worker.
pub fn node(own: &[&str]) -> Arc<Cluster> {
    Cluster::new(&settings(own))
}

/// Makes `worker` a node of this database's Citus cluster.
pub fn add_worker(db: &Db, worker: &Cluster) {
    worker.connect("postgres").run(format!("CREATE DATABASE {}", db.name()));
    worker.connect(db.name()).run("CREATE EXTENSION citus");
    db.run("CREATE EXTENSION IF NOT EXISTS citus");
    db.run(format!("SELECT citus_set_coordinator_host('127.0.0.1', {})", db.cluster().port()));
    db.run(format!("SELECT citus_add_node('127.0.0.1', {})", worker.port()));
}

/// How many rows of a distributed table each worker that has shards of it holds.
pub fn rows_per_node(db: &Db, table: &str) -> Vec<String> {
    db.column(format!(
        "SELECT sum(result::bigint) FROM run_command_on_placements('postage_private.{table}', 'SELECT count(*) FROM %s')
         GROUP BY nodeport ORDER BY nodeport"
    ))
}
