//! Black-box tests through SQL and HTTP on real clusters: one module for each behaviour, and one
//! binary for all, so that they share a cluster and link once.

mod overload;
mod private_cluster;
mod providers;
mod providers_evidence;
mod providers_libraries;
mod providers_sns;
mod relay_admin;
mod relay_config;
mod relay_database;
mod relay_signals;
mod relay_tls;
