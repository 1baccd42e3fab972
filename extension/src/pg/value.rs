//! Rust values as Postgres datums, each with the SQL type that it must have.

use std::ffi::{CStr, CString};

use pgrx::pg_sys::{self, Datum, Oid};
use pgrx::{FromDatum, IntoDatum};
use postage_core::Vocabulary;
use postage_core::address::AddressHash;
use postage_core::ids::{Alias, SourceId, WalletId};
use postage_core::moment::{Moment, Span};
use postage_core::money::{Amount, Money};
use postage_core::{event, matching, pricing, provider, rules, wallet};

use super::row::Datums;

/// A SQL type, and the type of its arrays.
#[derive(Clone, Copy)]
pub struct Type(pub Oid, Oid);

pub trait Typed {
    const TYPE: Type;
}

pub trait ToSql: Typed {
    /// `None` is NULL. The datum lives in the current memory context.
    fn to_sql(&self) -> Option<Datum>;
}

/// What is wrong with a value, as the end of a sentence that starts with its name.
pub type Fault = String;

pub trait FromSql: Typed + Sized {
    /// # Safety
    /// The datum must be of type [`Typed::TYPE`].
    unsafe fn from_datum(datum: Datum) -> Result<Self, Fault>;

    fn from_null() -> Result<Self, Fault> {
        Err("must not be NULL".into())
    }

    /// # Safety
    /// As for [`Self::from_datum`].
    unsafe fn from_sql(datum: Datum, is_null: bool) -> Result<Self, Fault> {
        if is_null { Self::from_null() } else { unsafe { Self::from_datum(datum) } }
    }
}

macro_rules! native {
    ($($rust:ty: $element:ident $array:ident,)+) => {$(
        impl Typed for $rust {
            const TYPE: Type = Type(pg_sys::$element, pg_sys::$array);
        }
        impl ToSql for $rust {
            fn to_sql(&self) -> Option<Datum> {
                (*self).into_datum()
            }
        }
        impl FromSql for $rust {
            unsafe fn from_datum(datum: Datum) -> Result<Self, Fault> {
                unsafe { <$rust as FromDatum>::from_datum(datum, false) }.map_or_else(Self::from_null, Ok)
            }
        }
    )+};
}

native! {
    bool: BOOLOID BOOLARRAYOID,
    f64: FLOAT8OID FLOAT8ARRAYOID,
    i16: INT2OID INT2ARRAYOID,
    i32: INT4OID INT4ARRAYOID,
    i64: INT8OID INT8ARRAYOID,
    Oid: OIDOID OIDARRAYOID,
    RowAddress: TIDOID TIDARRAYOID,
}

/// Where a version of a row is stored: its `ctid`.
pub type RowAddress = pg_sys::ItemPointerData;

/// A value that is stored as another one.
macro_rules! stored_as {
    ($rust:ty, $sql:ty, $kind:expr, |$this:ident| $to:expr, |$raw:ident| $from:expr) => {
        impl Typed for $rust {
            const TYPE: Type = $kind;
        }
        impl ToSql for $rust {
            fn to_sql(&self) -> Option<Datum> {
                let $this = self;
                $to.to_sql()
            }
        }
        impl FromSql for $rust {
            unsafe fn from_datum(datum: Datum) -> Result<Self, Fault> {
                let $raw = unsafe { <$sql as FromSql>::from_datum(datum) }?;
                $from
            }
        }
    };
}

macro_rules! newtypes {
    ($($rust:path: $sql:ty,)+) => {$(
        stored_as!($rust, $sql, <$sql>::TYPE, |this| this.0, |raw| Ok(Self(raw)));
    )+};
}

newtypes! { WalletId: i64, Alias: i64, AddressHash: i64, SourceId: i16, rules::Seen: i32, }

macro_rules! vocabularies {
    ($($rust:ty),+) => {$(
        stored_as!($rust, i16, i16::TYPE, |this| this.code(), |code| {
            Self::from_code(code).ok_or_else(|| format!("has the unknown code {code}"))
        });
    )+};
}

vocabularies!(event::Kind, matching::Unmatched, pricing::Funding, provider::Provider);
vocabularies!(rules::ChargeOn, rules::ChargeState, rules::Status, rules::Verdict);
vocabularies!(wallet::Account, wallet::Cause, wallet::Step, wallet::WalletState);

const TIMESTAMPTZ: Type = Type(pg_sys::TIMESTAMPTZOID, pg_sys::TIMESTAMPTZARRAYOID);
const BYTEA: Type = Type(pg_sys::BYTEAOID, pg_sys::BYTEAARRAYOID);
const TEXT: Type = Type(pg_sys::TEXTOID, pg_sys::TEXTARRAYOID);

stored_as!(Moment, i64, TIMESTAMPTZ, |this| this.0, |micros| Ok(Self(micros)));
stored_as!(wallet::Lane, i16, i16::TYPE, |this| this.number(), |number| Ok(Self::from_number(
    number
)));
stored_as!(Amount, i64, i64::TYPE, |this| this.millionths(), |millionths| {
    Self::from_millionths(millionths).map_err(|fault| fault.to_string())
});
stored_as!([u8; 32], Bytes, BYTEA, |this| this[..], |bytes| {
    bytes.0.try_into().map_err(|_| "is not 32 bytes long".into())
});

/// A vocabulary's member as its public word.
#[derive(Clone, Copy)]
pub struct Word<T>(pub T);

impl<T> Typed for Word<T> {
    const TYPE: Type = TEXT;
}

impl<T: Vocabulary> ToSql for Word<T> {
    fn to_sql(&self) -> Option<Datum> {
        self.0.name().to_sql()
    }
}

impl<T: Vocabulary> FromSql for Word<T> {
    unsafe fn from_datum(datum: Datum) -> Result<Self, Fault> {
        let word = unsafe { <String as FromSql>::from_datum(datum) }?;
        T::from_name(&word).map(Self).ok_or_else(|| format!("must be one of: {}", T::choices()))
    }
}

/// An owned `bytea`.
pub struct Bytes(pub Vec<u8>);

macro_rules! varlena {
    ($kind:expr, $borrowed:ty, $owned:ty, $read:ty, $wrap:expr, |$this:ident| $borrow:expr) => {
        impl Typed for $borrowed {
            const TYPE: Type = $kind;
        }
        impl ToSql for $borrowed {
            fn to_sql(&self) -> Option<Datum> {
                self.into_datum()
            }
        }
        impl Typed for $owned {
            const TYPE: Type = $kind;
        }
        impl ToSql for $owned {
            fn to_sql(&self) -> Option<Datum> {
                let $this = self;
                $borrow.to_sql()
            }
        }
        impl FromSql for $owned {
            unsafe fn from_datum(datum: Datum) -> Result<Self, Fault> {
                let value = unsafe { <$read as FromDatum>::from_datum(datum, false) };
                value.map($wrap).map_or_else(Self::from_null, Ok)
            }
        }
    };
}

varlena!(TEXT, str, String, String, String::from, |this| this.as_str());
varlena!(BYTEA, [u8], Bytes, Vec<u8>, Bytes, |this| this.0[..]);

/// The text of a `jsonb` value.
pub struct Json(pub String);

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self(value.to_string())
    }
}

/// A value that crosses the border as text, through its type's own input and output functions.
macro_rules! textual {
    ($rust:ty, $kind:expr, $input:ident, $output:ident, |$this:ident| $to:expr, |$text:ident| $from:expr) => {
        impl Typed for $rust {
            const TYPE: Type = $kind;
        }
        impl ToSql for $rust {
            fn to_sql(&self) -> Option<Datum> {
                let $this = self;
                let text = CString::new($to).expect("numbers and JSON hold no NUL");
                let (function, text) = (pg_sys::$input.into(), text.as_ptr().cast_mut());
                Some(unsafe { pg_sys::OidInputFunctionCall(function, text, Self::TYPE.0, -1) })
            }
        }
        impl FromSql for $rust {
            unsafe fn from_datum(datum: Datum) -> Result<Self, Fault> {
                let printed =
                    unsafe { pg_sys::OidOutputFunctionCall(pg_sys::$output.into(), datum) };
                let $text = unsafe { CStr::from_ptr(printed) }.to_string_lossy();
                $from
            }
        }
    };
}

const NUMERIC: Type = Type(pg_sys::NUMERICOID, pg_sys::NUMERICARRAYOID);
const JSONB: Type = Type(pg_sys::JSONBOID, pg_sys::JSONBARRAYOID);

textual!(Json, JSONB, F_JSONB_IN, F_JSONB_OUT, |this| this.0.as_str(), |text| {
    Ok(Self(text.into_owned()))
});
textual!(Money, NUMERIC, F_NUMERIC_IN, F_NUMERIC_OUT, |this| this.to_string(), |text| {
    Self::parse(&text).map_err(|fault| fault.to_string())
});

/// An amount as callers give it: a `numeric`.
#[derive(Clone, Copy)]
pub struct Decimal(pub Amount);

stored_as!(Decimal, Money, NUMERIC, |this| Money::from(this.0), |money| {
    Amount::try_from(money).map(Self).map_err(|fault| fault.to_string())
});

impl Typed for Span {
    const TYPE: Type = Type(pg_sys::INTERVALOID, pg_sys::INTERVALARRAYOID);
}

impl ToSql for Span {
    fn to_sql(&self) -> Option<Datum> {
        pgrx::datum::Interval::new(0, 0, self.0).ok().into_datum()
    }
}

impl FromSql for Span {
    unsafe fn from_datum(datum: Datum) -> Result<Self, Fault> {
        let interval = unsafe { &*datum.cast_mut_ptr::<pg_sys::Interval>() };
        let days = i128::from(interval.month) * 30 + i128::from(interval.day);
        let micros = days * i128::from(Self::hours(24).0) + i128::from(interval.time);
        micros.try_into().map(Self).map_err(|_| "is too long".into())
    }
}

impl Typed for () {
    const TYPE: Type = Type(pg_sys::VOIDOID, Oid::INVALID);
}

impl ToSql for () {
    fn to_sql(&self) -> Option<Datum> {
        Some(Datum::from(0))
    }
}

impl<T: Typed + ?Sized> Typed for &T {
    const TYPE: Type = T::TYPE;
}

impl<T: ToSql + ?Sized> ToSql for &T {
    fn to_sql(&self) -> Option<Datum> {
        (**self).to_sql()
    }
}

impl<T: Typed> Typed for Option<T> {
    const TYPE: Type = T::TYPE;
}

impl<T: ToSql> ToSql for Option<T> {
    fn to_sql(&self) -> Option<Datum> {
        self.as_ref()?.to_sql()
    }
}

impl<T: FromSql> FromSql for Option<T> {
    unsafe fn from_datum(datum: Datum) -> Result<Self, Fault> {
        unsafe { T::from_datum(datum) }.map(Some)
    }

    fn from_null() -> Result<Self, Fault> {
        Ok(None)
    }
}

/// One field of many rows, as an array.
pub fn column<'a, R, T>(rows: &'a [R], field: impl FnMut(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// The length, pass-by-value flag and alignment of a type.
fn layout(element: Oid) -> (i32, bool, std::ffi::c_char) {
    let (mut length, mut by_value, mut align) = (0, false, 0);
    unsafe { pg_sys::get_typlenbyvalalign(element, &mut length, &mut by_value, &mut align) };
    (length.into(), by_value, align)
}

impl<T: Typed> Typed for Vec<T> {
    const TYPE: Type = Type(T::TYPE.1, Oid::INVALID);
}

impl<T: ToSql> ToSql for Vec<T> {
    fn to_sql(&self) -> Option<Datum> {
        Some(array(T::TYPE.0, Datums::from_iter(self.iter().map(T::to_sql))))
    }
}

pub(super) fn array(element: Oid, mut items: Datums) -> Datum {
    let (length, by_value, align) = layout(element);
    let mut count = i32::try_from(items.values.len()).expect("batches are bounded");
    let (values, nulls) = (items.values.as_mut_ptr(), items.nulls.as_mut_ptr());
    let array = unsafe {
        pg_sys::construct_md_array(
            values, nulls, 1, &mut count, &mut 1, element, length, by_value, align,
        )
    };
    Datum::from(array)
}

impl<T: FromSql> FromSql for Vec<T> {
    unsafe fn from_datum(datum: Datum) -> Result<Self, Fault> {
        let (length, by_value, align) = layout(T::TYPE.0);
        let (mut values, mut nulls, mut count) = (std::ptr::null_mut(), std::ptr::null_mut(), 0);
        unsafe {
            let array = pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            if (*array).ndim > 1 {
                return Err("must have one dimension".into());
            }
            pg_sys::deconstruct_array(
                array,
                T::TYPE.0,
                length,
                by_value,
                align,
                &mut values,
                &mut nulls,
                &mut count,
            );
            (0..count as usize)
                .map(|i| {
                    T::from_sql(*values.add(i), *nulls.add(i))
                        .map_err(|fault| format!("has an element ({}) that {fault}", i + 1))
                })
                .collect()
        }
    }
}
