//! Dropping content while keeping hashes, decisions and the ledger.

pub mod erasure;
pub mod legal_holds;
mod purge;
pub mod schedule;
