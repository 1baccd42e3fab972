//! Black-box tests through SQL and HTTP on real clusters: one module for each behaviour, and one
//! binary for all, so that they share a cluster and link once.

mod answers;
mod books;
mod campaigns;
mod declarations;
mod duplicates;
mod durability;
mod guards;
mod isolation;
mod manual;
mod matching;
mod odd_bytes;
mod order_promise;
mod overload;
mod prices;
mod private_cluster;
mod providers;
mod providers_evidence;
mod providers_libraries;
mod providers_sns;
mod races;
mod random_operations;
mod relay_admin;
mod relay_config;
mod relay_database;
mod relay_signals;
mod relay_tls;
mod restore;
mod roles;
mod rules;
mod scene;
mod settlement;
mod wallet_life;
mod wallets;
mod workers;
