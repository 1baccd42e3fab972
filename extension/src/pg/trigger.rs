//! The rows of a trigger, read without looking columns up by name.

use pgrx::{PgTrigger, pg_sys};

use super::row::{Datums, FromRow};
use super::session::raise;
use crate::error::Error;

/// The leading columns of the old and the new row of a row-level UPDATE trigger.
pub fn old_and_new<R: FromRow>(trigger: &PgTrigger) -> [R; 2] {
    let data = trigger.trigger_data();
    let descriptor = unsafe { (*data.tg_relation).rd_att };
    let columns = unsafe { pgrx::PgTupleDesc::from_pg_unchecked(descriptor) };
    let leading = columns.iter().map(|column| column.atttypid).take(R::TYPES.len());
    if data.tg_newtuple.is_null() || !leading.eq(R::TYPES.iter().copied()) {
        raise(&Error::mismatch("a trigger's table"));
    }
    let mut row = Datums::of_width(columns.len());
    [data.tg_trigtuple, data.tg_newtuple].map(|tuple| unsafe {
        pg_sys::heap_deform_tuple(
            tuple,
            descriptor,
            row.values.as_mut_ptr(),
            row.nulls.as_mut_ptr(),
        );
        R::from_row(&row).unwrap_or_else(|(at, fault)| {
            raise(&Error::guard(format!("column {} {fault}", at + 1)))
        })
    })
}
