//! Rows of values, to and from Postgres.

use pgrx::pg_sys::{self, Datum, Oid};
use smallvec::SmallVec;

use super::value::{Fault, FromSql, ToSql};

/// One of something for each column. Rows are many and short, so they are kept off the heap.
pub type Columns<T> = SmallVec<T, 20>;

/// Datums beside their NULL flags, as Postgres takes and gives them.
#[derive(Default)]
pub struct Datums {
    pub values: Columns<Datum>,
    pub nulls: Columns<bool>,
}

impl Datums {
    pub fn of_width(width: usize) -> Self {
        std::iter::repeat_n(None, width).collect()
    }

    pub(super) fn get(&self, at: usize) -> Option<Datum> {
        (!self.nulls[at]).then_some(self.values[at])
    }

    pub(super) fn with(self, last: &impl ToSql) -> Self {
        (0..self.values.len()).map(|at| self.get(at)).chain([last.to_sql()]).collect()
    }
}

impl FromIterator<Option<Datum>> for Datums {
    fn from_iter<I: IntoIterator<Item = Option<Datum>>>(items: I) -> Self {
        let mut row = Self::default();
        for item in items {
            row.values.push(item.unwrap_or(Datum::null()));
            row.nulls.push(item.is_none());
        }
        row
    }
}

/// A tuple of values going out: a statement's parameters or a result's row.
pub trait ToRow {
    const TYPES: &'static [Oid];

    fn to_row(&self) -> Datums;
}

/// A tuple of values coming in: a function's arguments or a statement's row.
pub trait FromRow: Sized {
    const TYPES: &'static [Oid];

    /// An error gives the position of the value at fault.
    ///
    /// # Safety
    /// The datums must start with ones of [`Self::TYPES`].
    unsafe fn from_row(row: &Datums) -> Result<Self, (usize, Fault)>;
}

impl ToRow for () {
    const TYPES: &'static [Oid] = &[];

    fn to_row(&self) -> Datums {
        Datums::default()
    }
}

impl FromRow for () {
    const TYPES: &'static [Oid] = &[];

    unsafe fn from_row(_: &Datums) -> Result<Self, (usize, Fault)> {
        Ok(())
    }
}

/// Calls a macro for tuples of every width up to 17.
macro_rules! for_tuples {
    ($each:ident) => {
        for_tuples!($each [] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11 M 12 N 13 O 14 P 15 Q 16);
    };
    ($each:ident [$($done:tt)*]) => {};
    ($each:ident [$($done:tt)*] $name:ident $index:tt $($rest:tt)*) => {
        $each!($($done)* $name $index);
        for_tuples!($each [$($done)* $name $index] $($rest)*);
    };
}
pub(super) use for_tuples;

macro_rules! row {
    ($($name:ident $index:tt)+) => {
        impl<$($name: ToSql),+> ToRow for ($($name,)+) {
            const TYPES: &'static [Oid] = &[$($name::TYPE.0),+];

            fn to_row(&self) -> Datums {
                [$(self.$index.to_sql()),+].into_iter().collect()
            }
        }

        impl<$($name: FromSql),+> FromRow for ($($name,)+) {
            const TYPES: &'static [Oid] = &[$($name::TYPE.0),+];

            unsafe fn from_row(row: &Datums) -> Result<Self, (usize, Fault)> {
                Ok(($(
                    unsafe { $name::from_sql(row.values[$index], row.nulls[$index]) }
                        .map_err(|fault| ($index, fault))?,
                )+))
            }
        }
    };
}
for_tuples!(row);

/// The types of a row's columns.
///
/// # Safety
/// The descriptor must be valid.
pub(super) unsafe fn column_types(descriptor: pg_sys::TupleDesc) -> Columns<Oid> {
    let descriptor = unsafe { pgrx::PgTupleDesc::from_pg_unchecked(descriptor) };
    descriptor.iter().map(|column| column.atttypid).collect()
}
