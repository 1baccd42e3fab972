//! The functions that `sql/` declares, in modules named like its files.

mod books;
mod citus;
mod events;
mod inbox;
mod installation;
mod internal;
mod messages;
mod outbox;
mod payments;
mod prices;
mod reconciliation;
mod retention;
mod review;
mod signals;
mod templates;
mod wallets;
