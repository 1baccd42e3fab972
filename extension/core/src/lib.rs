//! The rules of pg_postage, free of Postgres, I/O and clocks.

pub mod event;
pub mod provider;
pub mod segments;
mod vocabulary;

pub use vocabulary::Vocabulary;
