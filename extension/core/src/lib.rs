//! The rules of pg_postage, free of Postgres, I/O and clocks.

pub mod address;
pub mod chain;
pub mod event;
pub mod ids;
pub mod matching;
pub mod mention;
pub mod moment;
pub mod money;
pub mod pricing;
pub mod provider;
pub mod receipt;
pub mod reconciliation;
pub mod retention;
pub mod rules;
pub mod segments;
mod vocabulary;
pub mod wallet;

pub use vocabulary::Vocabulary;
