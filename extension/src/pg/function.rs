//! Entry points for the functions that `sql/` declares by hand.
//!
//! On its first call each one compares its declaration with its Rust signature, so a wrong
//! declaration, or a library of another version, gives an error and never a crash.

use std::ffi::CStr;
use std::sync::atomic::{AtomicU32, Ordering};

use pgrx::PgMemoryContexts;
use pgrx::pg_sys::{self, Datum, FunctionCallInfo, Oid};

use super::row::{Datums, FromRow, ToRow, column_types, for_tuples};
use super::session::raise;
use super::statement;
use super::value::{FromSql, ToSql};
use crate::error::{Code, Error, Result};

pub struct Signature {
    names: &'static [&'static str],
    /// The declaration that was last found to match.
    checked: AtomicU32,
}

impl Signature {
    pub const fn new(names: &'static [&'static str]) -> Self {
        Self { names, checked: AtomicU32::new(0) }
    }

    /// # Safety
    /// `call` must come from the function manager.
    pub unsafe fn call<A: FromRow, R: Output>(
        &self,
        call: FunctionCallInfo,
        body: impl FnOnce(A) -> Result<R>,
    ) -> Datum {
        unsafe {
            let declaration = (*(*call).flinfo).fn_oid;
            if self.checked.load(Ordering::Relaxed) != declaration.to_u32() {
                self.check(declaration, A::TYPES, R::SHAPE);
                self.checked.store(declaration.to_u32(), Ordering::Relaxed);
            }
            let given = (*call).args.as_slice(A::TYPES.len());
            let given: Datums = given.iter().map(|a| (!a.isnull).then_some(a.value)).collect();
            let arguments = A::from_row(&given)
                .map_err(|(at, fault)| Error::invalid(format!("{} {fault}", self.names[at])));
            match arguments.and_then(body) {
                Ok(output) => {
                    statement::end_call();
                    output.give(call)
                }
                Err(error) => raise(&error),
            }
        }
    }

    unsafe fn check(&self, declaration: Oid, arguments: &[Oid], result: Shape) {
        use std::ptr::null_mut;
        let (mut types, mut names, mut modes) = (null_mut(), null_mut(), null_mut());
        let (mut returned, mut columns) = (Oid::INVALID, null_mut());
        let matches = unsafe {
            let cache = pg_sys::SysCacheIdentifier::PROCOID as i32;
            let row = pg_sys::SearchSysCache1(cache, declaration.into());
            let count = pg_sys::get_func_arg_info(row, &mut types, &mut names, &mut modes);
            pg_sys::ReleaseSysCache(row);
            let declared = (0..count as usize)
                .filter(|i| modes.is_null() || b"iv".contains(&(*modes.add(*i) as u8)))
                .map(|i| {
                    let name = if names.is_null() { c"" } else { CStr::from_ptr(*names.add(i)) };
                    (name.to_bytes(), *types.add(i))
                });
            let names = self.names.iter().map(|name| name.as_bytes());
            pg_sys::get_func_result_type(declaration, &mut returned, &mut columns);
            let has = |types: &[Oid]| !columns.is_null() && *column_types(columns) == *types;
            self.names.len() == arguments.len()
                && declared.eq(names.zip(arguments.iter().copied()))
                && match (result, pg_sys::get_func_retset(declaration)) {
                    (Shape::Value(kind), false) => kind == returned,
                    (Shape::Row(types), false) | (Shape::Rows(types), true) => has(types),
                    _ => false,
                }
        };
        if !matches {
            raise(&Error::mismatch("a function's declaration"));
        }
    }
}

impl Error {
    pub(super) fn mismatch(what: &str) -> Self {
        Self::new(Code::Mismatch, format!("{what} does not match the pg_postage library"))
            .hint("Run ALTER EXTENSION pg_postage UPDATE and reconnect.")
    }
}

/// A Rust function whose arguments are the tuple `A`.
pub trait Function<A> {
    type Output: Output;

    fn call(self, arguments: A) -> Result<Self::Output>;
}

impl<R: Output, Body: FnOnce() -> Result<R>> Function<()> for Body {
    type Output = R;

    fn call(self, (): ()) -> Result<R> {
        self()
    }
}

macro_rules! function {
    ($($name:ident $index:tt)+) => {
        impl<$($name: FromSql,)+ R: Output, Body: FnOnce($($name),+) -> Result<R>>
            Function<($($name,)+)> for Body
        {
            type Output = R;

            fn call(self, arguments: ($($name,)+)) -> Result<R> {
                self($(arguments.$index),+)
            }
        }
    };
}
for_tuples!(function);

#[derive(Clone, Copy)]
pub enum Shape {
    Value(Oid),
    Row(&'static [Oid]),
    Rows(&'static [Oid]),
}

/// What a function can return.
pub trait Output {
    const SHAPE: Shape;

    /// # Safety
    /// The call's declared result must have [`Self::SHAPE`].
    unsafe fn give(self, call: FunctionCallInfo) -> Datum;
}

impl<T: ToSql> Output for T {
    const SHAPE: Shape = Shape::Value(T::TYPE.0);

    unsafe fn give(self, call: FunctionCallInfo) -> Datum {
        let value = self.to_sql();
        unsafe { (*call).isnull = value.is_none() };
        value.unwrap_or(Datum::null())
    }
}

/// One row of a composite type or of OUT parameters.
pub struct Row<T>(pub T);

impl<T: ToRow> Output for Row<T> {
    const SHAPE: Shape = Shape::Row(T::TYPES);

    unsafe fn give(self, call: FunctionCallInfo) -> Datum {
        let (mut columns, mut row) = (std::ptr::null_mut(), self.0.to_row());
        unsafe {
            pg_sys::get_call_result_type(call, std::ptr::null_mut(), &mut columns);
            let columns = pg_sys::BlessTupleDesc(columns);
            let row =
                pg_sys::heap_form_tuple(columns, row.values.as_mut_ptr(), row.nulls.as_mut_ptr());
            pg_sys::HeapTupleHeaderGetDatum((*row).t_data)
        }
    }
}

/// A set of rows.
pub struct Rows<T>(pub Vec<T>);

impl<T> FromIterator<T> for Rows<T> {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        Self(rows.into_iter().collect())
    }
}

impl<T: ToRow> Output for Rows<T> {
    const SHAPE: Shape = Shape::Rows(T::TYPES);

    unsafe fn give(self, call: FunctionCallInfo) -> Datum {
        let mut scratch = PgMemoryContexts::new("pg_postage row");
        unsafe {
            pg_sys::InitMaterializedSRF(call, pg_sys::MAT_SRF_BLESS);
            let set = *(*call).resultinfo.cast::<pg_sys::ReturnSetInfo>();
            for row in self.0 {
                scratch.switch_to(|_| {
                    let mut row = row.to_row();
                    let (values, nulls) = (row.values.as_mut_ptr(), row.nulls.as_mut_ptr());
                    pg_sys::tuplestore_putvalues(set.setResult, set.setDesc, values, nulls);
                });
                scratch.reset();
            }
        }
        Datum::null()
    }
}
