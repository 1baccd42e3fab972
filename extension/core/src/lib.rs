//! The rules of pg_postage, free of Postgres, I/O and clocks.

pub mod event;
pub mod provider;
mod vocabulary;

pub use vocabulary::Vocabulary;
