//! Counts and costs as spreadsheets write them.

use anyhow::{Context, Result, bail, ensure};

pub fn whole(cell: &str) -> Result<i32> {
    let digits = match cell.split_once(['.', ',']) {
        Some((digits, zeros)) if zeros.bytes().all(|digit| digit == b'0') => digits,
        _ => cell,
    };
    let number = digits.parse().ok().filter(|number| *number >= 0);
    number
        .with_context(|| format!("{cell:.40} is not a number of segments; check --segments-column"))
}

/// A provider's cost without its sign or currency. It is only shown and never posted, so it may
/// be rounded, though never to nothing.
pub fn millionths(cell: &str, decimal_mark: Option<char>) -> Result<i64> {
    let unreadable = || format!("{cell:.40} is not a cost; check --cost-column");
    // A spreadsheet's error may hold a digit, as #DIV/0! does.
    ensure!(!cell.starts_with('#'), unreadable());
    let number = cell.trim_start_matches(|c: char| !c.is_ascii_digit() && !matches!(c, '.' | ','));
    // The first point in `Rs. 0.25` ends an abbreviation.
    let follows_word = cell[..cell.len() - number.len()].ends_with(char::is_alphabetic);
    let number = number.strip_prefix('.').filter(|_| follows_word).unwrap_or(number);
    let number = number.trim_end_matches(|c: char| !c.is_ascii_digit());
    let number = number.replace(|c: char| c.is_whitespace() || matches!(c, '\'' | '’'), "");
    let plain = match number.rfind(['.', ',']).map(|at| number.split_at(at)) {
        None => number,
        Some((whole, rest)) => {
            let (mark, fraction) = (char::from(rest.as_bytes()[0]), &rest[1..]);
            let could_group =
                fraction.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
            let groups = match decimal_mark {
                _ if whole.contains(mark) => true,
                _ if !could_group => false,
                Some(decimal_mark) => decimal_mark != mark,
                None => bail!(
                    "the cost {cell} could have decimals or thousands; say which with --decimal-mark"
                ),
            };
            format!("{}{}{fraction}", whole.replace(['.', ','], ""), if groups { "" } else { "." })
        }
    };
    let cost: f64 = plain.parse().ok().filter(|cost| *cost < 1e9).with_context(unreadable)?;
    Ok(((cost * 1e6).round() as i64).max(i64::from(cost > 0.0)))
}
