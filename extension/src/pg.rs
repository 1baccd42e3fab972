//! The border with Postgres: values, statements, calls and errors. All `unsafe` code but `export!`.
#![allow(unsafe_code)]

pub mod drops;
pub mod function;
pub mod row;
pub mod session;
pub mod statement;
pub mod table;
pub mod trigger;
pub mod value;
