//! Checks on what callers pass, and the limits that they must keep to.

use postage_core::money::Currency;

use crate::error::{Code, Error, Result, quoted};

/// Of names, keys, references and provider ids, in bytes.
const MAX_NAME: usize = 255;
/// Of recipients and reasons, in bytes.
const MAX_TEXT: usize = 1_000;
/// Of the arrays of a many-row call.
const MAX_ROWS: usize = 250_000;

pub fn bounded<'a>(argument: &str, value: Option<&'a str>, limit: usize) -> Result<&'a str> {
    match value {
        None => Err(Error::invalid(format!("{argument} must not be NULL"))),
        Some(text) if text.trim().is_empty() => {
            Err(Error::invalid(format!("{argument} must not be empty")))
        }
        Some(text) if text.len() > limit => Err(Error::new(
            Code::Limit,
            format!("{argument} has {} bytes, and the limit is {limit}", text.len()),
        )),
        Some(text) => Ok(text),
    }
}

pub fn name<'a>(argument: &str, value: impl Into<Option<&'a str>>) -> Result<&'a str> {
    bounded(argument, value.into(), MAX_NAME)
}

pub fn text<'a>(argument: &str, value: impl Into<Option<&'a str>>) -> Result<&'a str> {
    bounded(argument, value.into(), MAX_TEXT)
}

pub fn currency(currency: &str) -> Result<Currency> {
    Currency::parse(currency).ok_or_else(|| {
        Error::invalid(format!(
            "currency {} is not a three-letter code such as USD",
            quoted(currency)
        ))
    })
}

pub fn units(units: i32) -> Result<i32> {
    if units < 1 {
        return Err(Error::invalid(format!("units must be at least 1, not {units}")));
    }
    Ok(units)
}

/// Checks that the arrays of a many-row call, as far as given, are of one permitted length.
pub fn parallel(rows: usize, others: &[(&str, Option<usize>)]) -> Result<()> {
    if rows > MAX_ROWS {
        let message = format!("the call has {rows} rows, and the limit is {MAX_ROWS}");
        return Err(Error::new(Code::Limit, message).hint("Split it into several calls."));
    }
    match others.iter().find(|(_, length)| length.is_some_and(|length| length != rows)) {
        Some((argument, length)) => Err(Error::invalid(format!(
            "{argument} has {} elements, and the first array has {rows}",
            length.unwrap_or_default()
        ))),
        None => Ok(()),
    }
}
