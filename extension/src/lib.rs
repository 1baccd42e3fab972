//! Provider webhooks as evidence and as money, inside Postgres.
//!
//! Calls run one way: `api` to the modules below it, `settle` and `holds` to `ledger`, and all of
//! them to `pg`. The rules themselves are in `postage_core`.

mod api;
mod backlog;
mod cache;
mod changes;
mod cluster;
mod error;
mod export;
mod guards;
mod holds;
mod inbox;
mod input;
mod installation;
mod ledger;
mod pg;
mod prices;
mod provider_ids;
mod quarantine;
mod receipts;
mod rechecks;
mod reconciliation;
mod retention;
mod settle;
mod sources;
mod sweep;
mod tally;
mod wallets;
mod worker;

pgrx::pg_module_magic!();

#[cfg(feature = "install-script")]
#[allow(unsafe_code)] // in what `extension_sql_file` expands to
mod install_script {
    include!(concat!(env!("OUT_DIR"), "/install_script.rs"));
}
