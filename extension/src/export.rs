//! What makes a plain Rust function callable from SQL.

/// Exports Rust functions as `postage_<name>`, given the SQL names of their arguments.
macro_rules! export {
    ($($name:ident($($argument:ident),* $(,)?);)+) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            use pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};

            #[unsafe(export_name = concat!("pg_finfo_postage_", stringify!($name)))]
            extern "C" fn info() -> &'static Pg_finfo_record {
                &Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = concat!("postage_", stringify!($name)))]
            unsafe extern "C-unwind" fn entry(call: FunctionCallInfo) -> Datum {
                use $crate::installation::confirming;
                use $crate::pg::function::{Function, Signature};
                static SIGNATURE: Signature = Signature::new(&[$(stringify!($argument)),*]);
                let body = |arguments| confirming(|| Function::call($name, arguments));
                unsafe { pgrx::pgrx_extern_c_guard(|| SIGNATURE.call(call, body)) }
            }
        };
    )+};
}
pub(crate) use export;
