//! What the pg_postage binaries share: the config file, secrets, TLS, connections and typed SQL calls.
//!
//! Each binary's calls are a module that adds methods to [`Connection`], as [`relay`] does.

pub mod config;
mod database;
pub mod http;
pub mod operator;
pub mod relay;
pub mod secret;
pub mod sender;
pub mod sns;
pub mod tls;
pub mod trouble;

use database::Parameter;
pub use database::{Connection, Database, Error};
use tokio_postgres::{Row, types::Type};
