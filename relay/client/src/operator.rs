//! The calls that the `postage` command makes, a module for each of its jobs.

pub mod evidence;
pub mod health;
pub mod reconciliation;
pub mod replay;
pub mod report;

use crate::{Connection, Error, Parameter, Row};

impl Connection {
    async fn read<T>(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
        read: impl Fn(&Row) -> Result<T, tokio_postgres::Error>,
    ) -> Result<Vec<T>, Error> {
        self.call(sql, parameters).await?.iter().map(|row| Ok(read(row)?)).collect()
    }
}

/// Declares a struct whose fields are the columns of a result, by name.
macro_rules! record {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty),+ $(,)? }) => {
        $(#[$meta])*
        pub struct $name { $($(#[$doc])* pub $field: $kind,)+ }

        impl $name {
            pub(super) fn read(row: &$crate::Row) -> Result<Self, tokio_postgres::Error> {
                Ok(Self { $($field: row.try_get(stringify!($field))?,)+ })
            }
        }
    };
}
use record;
