//! Reading a provider's log as people save it, one row at a time.

mod columns;
mod input;
mod numbers;
mod rows;
mod times;

use std::{borrow::Cow, collections::VecDeque, io::Read};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;
use jiff::tz::TimeZone;
use postage_client::operator::reconciliation::LogLine;

use self::{
    columns::{ColumnOptions, Field, Finder},
    input::Input,
    rows::{Row, Rows},
    times::{DateOrder, Times},
};
use crate::output::count;

/// How many rows are searched for a date that shows whether the day or the month comes first.
const LOOK_AHEAD: usize = 10_000;

#[derive(clap::Args)]
#[group(id = "reading")]
#[command(next_help_heading = "Reading the file")]
pub struct Options {
    /// Which comes first in a date such as 03/04/2027, where the file does not show it
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// The decimal mark of a cost such as 1,234
    #[arg(long, value_name = "MARK", value_parser = [".", ","])]
    decimal_mark: Option<String>,
    /// Of a file without a byte order mark, such as windows-1252
    #[arg(long, default_value = "utf-8", value_parser = encoding)]
    encoding: &'static Encoding,
    #[command(flatten)]
    columns: ColumnOptions,
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label(label.as_bytes()).context("no encoding has that name")
}

pub struct Log {
    rows: Rows,
    ahead: VecDeque<Row>,
    input: Input,
    times: Times,
    decimal_mark: Option<char>,
    reference_field: String,
    skipped: i64,
}

impl Log {
    pub fn open(
        bytes: Box<dyn Read>,
        options: &Options,
        reference_field: &str,
        zone: Option<TimeZone>,
    ) -> Result<Self> {
        let (input, text) = Input::open(bytes, options.encoding);
        let mut rows = Rows::open(text, Finder::new(&options.columns, reference_field))?;
        let mut ahead = VecDeque::new();
        let mut size = 0;
        while ahead.len() < LOOK_AHEAD
            && size < 16 << 20
            && let Some(row) = rows.next()?
        {
            size += row.cells.iter().map(String::len).sum::<usize>();
            ahead.push_back(row);
        }
        let mut times = Times::new(options.date_order, zone);
        ahead.iter().filter_map(|row| row.get(Field::Time)).for_each(|time| times.learn(time));
        let given_mark = options.decimal_mark.as_ref().and_then(|mark| mark.chars().next());
        let decimal_mark = given_mark.or(rows.usual_decimal_mark());
        let reference_field = reference_field.to_owned();
        Ok(Self { rows, ahead, input, times, decimal_mark, reference_field, skipped: 0 })
    }

    /// Fewer than `limit` lines only at the end.
    pub fn take(&mut self, limit: usize) -> Result<Vec<LogLine>> {
        let mut lines = Vec::new();
        while lines.len() < limit {
            let row = match self.ahead.pop_front() {
                Some(row) => Some(row),
                None => self.rows.next()?,
            };
            let Some(row) = row else { break };
            match self.line(&row).with_context(|| format!("line {}", row.number))? {
                Some(line) => lines.push(line),
                None => self.skipped += 1,
            }
        }
        Ok(lines)
    }

    /// `None` for a row that reports nothing, such as a total or a footnote.
    fn line(&mut self, row: &Row) -> Result<Option<LogLine>> {
        let about = [Field::Reference, Field::MessageId, Field::Recipient, Field::Time];
        let Some(status) = row.get(Field::Status) else { return Ok(None) };
        if about.iter().all(|field| row.get(*field).is_none()) {
            return Ok(None);
        }
        let text = |field| row.get(field).map(|cell| exact(field, cell)).transpose();
        let status = match row.get(Field::Subtype) {
            Some(subtype) => format!("{status}/{subtype}"),
            None => status.to_owned(),
        };
        let cost = |cell| numbers::millionths(cell, self.decimal_mark);
        Ok(Some(LogLine {
            number: row.number,
            status: status.chars().filter(|character| *character != '\0').take(200).collect(),
            reference: match row.get(Field::Reference) {
                Some(cell) if cell.starts_with('{') => self.member(cell)?,
                _ => text(Field::Reference)?,
            },
            message_id: text(Field::MessageId)?,
            recipient: text(Field::Recipient)?,
            time: when(row).map(|text| self.times.read(&text)).transpose()?,
            segments: row.get(Field::Segments).map(numbers::whole).transpose()?,
            cost_millionths: row.get(Field::Cost).map(cost).transpose()?,
        }))
    }

    /// The reference among a message's custom arguments, which some exports put in one cell.
    fn member(&self, cell: &str) -> Result<Option<String>> {
        let arguments: serde_json::Value =
            serde_json::from_str(cell).context("its custom arguments are not JSON")?;
        let reference = rows::text(&arguments[&self.reference_field]);
        (!reference.is_empty()).then(|| exact(Field::Reference, &reference)).transpose()
    }

    /// Of the file's bytes, once it is read to its end.
    pub fn sha256(&self) -> String {
        self.input.sha256()
    }

    pub fn notes(&self) -> Vec<String> {
        let skipped =
            format!("Skipped {} with no status or no message.", count(self.skipped, "row"));
        let zone = "The file's times name no zone and were read as UTC; see --time-zone.";
        let columns = format!("Columns: {}.", self.rows.columns());
        let notes =
            [(true, columns), (self.skipped > 0, skipped), (self.times.assumed_utc, zone.into())];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
    }
}

/// The time's cell, with the time of day where that has a column of its own.
fn when(row: &Row) -> Option<Cow<'_, str>> {
    let cell = row.get(Field::Time)?;
    let is_date = !cell.contains(':') && cell.parse::<f64>().is_err();
    let clock = row.get(Field::Clock).filter(|clock| is_date && clock.contains(':'));
    Some(clock.map_or(cell.into(), |clock| format!("{cell} {clock}").into()))
}

/// Text that finds a message, so that damage to it would silently find none.
fn exact(field: Field, cell: &str) -> Result<String> {
    let name = field.name();
    ensure!(cell.len() <= 1000, "its {name} is longer than 1000 bytes; check --{name}-column");
    if cell.contains(['\u{fffd}', '\0']) {
        bail!(
            "its {name} is not in the expected encoding; name that, such as --encoding windows-1252"
        );
    }
    if cell.contains("E+") && cell.replace(',', ".").parse::<f64>().is_ok() {
        bail!(
            "a spreadsheet has rounded its {name} to {cell}; \
             use the provider's own export, or import that column as text"
        );
    }
    Ok(cell.to_owned())
}
