//! The busiest tables' rows, written as `COPY` and logical replication write them.
//!
//! For one row, setting up a statement takes longer than the write, and for many, the arrays do.
//! Guards, constraints and indexes apply as they do to a statement. A table that Citus or anybody
//! else has put a trigger on gets a statement after all.

mod direct;
mod lookup;

use std::ffi::CStr;

use pgrx::pg_sys::{self, Oid};
use postage_core::ids::WalletId;

use super::row::{Datums, FromRow, ToRow};
use super::session;
use super::statement::Statement;
use super::value::{RowAddress, Typed, array};
use direct::Open;

/// A table of `postage_private`, by name.
#[derive(Clone, Copy)]
pub struct Table(pub &'static CStr);

impl Table {
    /// Adds a row for each item. `row` gives all the table's columns, in their order.
    pub fn insert<'a, T, R: ToRow>(self, items: &'a [T], row: impl Fn(&'a T) -> R) {
        if items.is_empty() {
            return;
        }
        if let Some(table) = Open::for_writing(self) {
            return table.insert(R::TYPES, items.len(), |at| row(&items[at]).to_row());
        }
        let insert = format!("INSERT INTO postage_private.{}", self.0.to_string_lossy());
        if let [only] = items {
            // Citus sends this form straight to its shard.
            let values: Vec<String> = (1..=R::TYPES.len()).map(|n| format!("${n}")).collect();
            Statement::composed(format!("{insert} VALUES ({})", values.join(", "))).run(row(only));
        } else {
            // Unless it has rows to return Citus uses COPY, whose errors lose their SQLSTATE.
            let returning = if session::is_read_committed() { "" } else { " RETURNING 1" };
            Statement::composed(format!("{insert} SELECT {}{returning}", unnested(R::TYPES.len())))
                .execute(
                    &array_types(R::TYPES),
                    &|| arrays(R::TYPES, items.iter().map(|item| row(item).to_row())),
                    &[],
                    &mut |_| (),
                );
        }
    }

    /// Sets these columns of rows that this transaction has locked, and gives their new addresses.
    pub fn update<'a, T, R: ToRow>(
        self,
        columns: &[&CStr],
        items: &'a [T],
        row: impl Fn(&'a T) -> (WalletId, RowAddress, R),
    ) -> Vec<(WalletId, RowAddress)> {
        if items.is_empty() {
            return Vec::new();
        }
        if let Some(table) = Open::for_writing(self) {
            let (wallets, mut addresses): (Vec<_>, Vec<_>) =
                items.iter().map(&row).map(|(wallet, address, _)| (wallet, address)).unzip();
            table.update(columns, R::TYPES, &mut addresses, |at| row(&items[at]).2.to_row());
            return wallets.into_iter().zip(addresses).collect();
        }
        // An address means something within one shard, and so within one wallet.
        let names: Vec<_> = columns.iter().map(|name| name.to_string_lossy()).collect();
        let settings: Vec<String> = names.iter().map(|name| format!("{name} = u.{name}")).collect();
        let update = Statement::composed(format!(
            "UPDATE postage_private.{} t SET {} FROM (SELECT {}) u ({}, address)
             WHERE t.ctid = u.address AND t.wallet_id = ${} RETURNING t.wallet_id, t.ctid",
            self.0.to_string_lossy(),
            settings.join(", "),
            unnested(columns.len() + 1),
            names.join(", "),
            columns.len() + 2,
        ));
        let elements = [R::TYPES, &[RowAddress::TYPE.0]].concat();
        let types = [array_types(&elements), vec![WalletId::TYPE.0]].concat();
        let mut written = Vec::new();
        let mut rows: Vec<_> = items.iter().map(row).collect();
        rows.sort_by_key(|row| row.0);
        for rows in rows.chunk_by(|a, b| a.0 == b.0) {
            let parameters = || {
                let values = rows.iter().map(|(_, address, row)| row.to_row().with(address));
                arrays(&elements, values).with(&rows[0].0)
            };
            update.execute(&types, &parameters, <Written as FromRow>::TYPES, &mut |row| {
                written.push(unsafe { Written::from_row(row) }.expect("a stored row is valid"));
            });
        }
        assert_eq!(written.len(), items.len(), "a locked row stays where it is");
        written
    }

    /// Locks this version of a row for update, unless somebody else has locked or replaced it.
    pub fn try_lock(self, address: RowAddress) -> bool {
        Open::for_writing(self).is_some_and(|table| table.try_lock(address))
    }

    /// The leading columns of the rows whose entries in `index` start with `key`, as a statement
    /// that started now would see them. `None` where it takes a statement.
    pub fn lookup<R: FromRow>(self, index: &CStr, key: impl ToRow) -> Option<Vec<(RowAddress, R)>> {
        Some(Open::for_reading(self)?.lookup(index, key))
    }
}

type Written = (WalletId, RowAddress);

fn unnested(width: usize) -> String {
    (1..=width).map(|n| format!("unnest(${n})")).collect::<Vec<_>>().join(", ")
}

fn array_types(elements: &[Oid]) -> Vec<Oid> {
    elements.iter().map(|element| unsafe { pg_sys::get_array_type(*element) }).collect()
}

/// An array for each column of these rows.
fn arrays(types: &[Oid], rows: impl Iterator<Item = Datums>) -> Datums {
    let rows: Vec<Datums> = rows.collect();
    let column = |at: usize| rows.iter().map(|row| row.get(at)).collect();
    types.iter().enumerate().map(|(at, kind)| Some(array(*kind, column(at)))).collect()
}
