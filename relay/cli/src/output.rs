//! Showing other people's text so that it stays text: on a terminal and in a spreadsheet.

use std::{fs, io::Write, path::Path};

use anyhow::{Context, Result};

/// Prints a line. A reader that has left, such as `head`, does not stop the work.
macro_rules! say {
    ($($format:tt)*) => {{
        use std::io::Write;
        let line = $crate::output::printable(&format!($($format)*));
        let _ = writeln!(std::io::stdout(), "{line}");
    }};
}
pub(crate) use say;

/// Spells out what could move the cursor, forge a line or reverse the reading order.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        if character.is_control()
            || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// A spreadsheet would run a cell that starts like a formula.
pub fn inert(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

pub fn count(number: i64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn grouped(number: i64) -> String {
    indicatif::HumanCount(number.unsigned_abs()).to_string()
}

/// Prints rows with their columns lined up.
pub fn table(rows: &[Vec<String>]) {
    let rows: Vec<Vec<String>> =
        rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
    for row in &rows {
        let cells = row.iter().enumerate().map(|(at, cell)| format!("{cell:0$}", width(at)));
        say!("  {}", cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

/// Writes a document to a file, or else to standard output.
pub fn deliver(path: Option<&Path>, document: &str) -> Result<()> {
    match path {
        Some(path) => {
            fs::write(path, document).with_context(|| format!("cannot write {}", path.display()))
        }
        None => Ok(std::io::stdout().write_all(document.as_bytes())?),
    }
}
