//! Reading rows straight from an index.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Oid};

use super::direct::{Open, find, mismatch};
use crate::pg::row::{Datums, FromRow, ToRow, column_types};
use crate::pg::value::RowAddress;

fn equality(kind: Oid) -> Oid {
    Oid::from(match kind {
        pg_sys::INT8OID => pg_sys::F_INT8EQ,
        pg_sys::TEXTOID => pg_sys::F_TEXTEQ,
        _ => unimplemented!("a key of type {kind}"),
    })
}

impl Open {
    pub fn lookup<R: FromRow, K: ToRow>(self, index: &CStr, key: K) -> Vec<(RowAddress, R)> {
        unsafe {
            let (table, index) =
                (self.0, pg_sys::index_open(find(index), pg_sys::AccessShareLock as i32));
            let columns = column_types((*table).rd_att);
            if !columns.starts_with(R::TYPES)
                || !column_types((*index).rd_att).starts_with(K::TYPES)
            {
                mismatch();
            }
            let mut keys = vec![pg_sys::ScanKeyData::default(); K::TYPES.len()];
            for (at, (scan_key, value)) in keys.iter_mut().zip(key.to_row().values).enumerate() {
                let column = *(*(*index).rd_index).indkey.values.as_ptr().add(at);
                let equal = pg_sys::BTEqualStrategyNumber as u16;
                pg_sys::ScanKeyInit(scan_key, column, equal, equality(K::TYPES[at]), value);
                scan_key.sk_collation = *(*index).rd_indcollation.add(at);
            }

            pg_sys::CommandCounterIncrement();
            let snapshot = pg_sys::RegisterSnapshot(pg_sys::GetTransactionSnapshot());
            let (count, keys) = (keys.len() as i32, keys.as_mut_ptr());
            let scan =
                pg_sys::systable_beginscan(table, (*index).rd_id, true, snapshot, count, keys);
            let (mut rows, mut row) = (Vec::new(), Datums::of_width(columns.len()));
            while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
                let (values, nulls) = (row.values.as_mut_ptr(), row.nulls.as_mut_ptr());
                pg_sys::heap_deform_tuple(tuple, (*table).rd_att, values, nulls);
                rows.push((tuple.t_self, R::from_row(&row).expect("a stored row is valid")));
            }
            pg_sys::systable_endscan(scan);
            pg_sys::UnregisterSnapshot(snapshot);
            pg_sys::index_close(index, pg_sys::NoLock as i32);
            self.close();
            rows
        }
    }
}
