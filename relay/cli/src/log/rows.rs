//! CSV or JSON lines as rows of the fields that matter.

use std::io::{BufRead, BufReader, Cursor, Read, Take};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value};

use super::columns::{Columns, FIELDS, Field, Finder};

/// Also how much is searched for the header.
const MAX_ROW_BYTES: u64 = 1 << 20;
const MAX_ROWS_ABOVE_HEADER: usize = 50;
const MAX_JSON_MEMBERS: usize = 2_000;
/// Blank, and added to every file. The CSV reader lets an open quote swallow the rest unreported,
/// and this shows that it has.
const LAST_LINE: &str = "\u{2029}\u{2028}";

pub struct Row {
    /// Its first line in the file, from 1.
    pub number: i64,
    pub cells: [String; FIELDS.len()],
}

impl Row {
    /// `None` for an empty cell, however that is spelled.
    pub fn get(&self, field: Field) -> Option<&str> {
        let cell = self.cells[field as usize].trim();
        // Spreadsheets' two ways to leave a value alone, and quotes after a delimiter and a space.
        let quoted = cell.strip_prefix("=\"").or(cell.strip_prefix('"'));
        let guarded = quoted.and_then(|cell| cell.strip_suffix('"'));
        let cell = guarded.or(cell.strip_prefix('\'')).unwrap_or(cell);
        let blanks = ["", "-", "null", "n/a", "#n/a", "na", "nan", "none", "\\N"];
        (!blanks.iter().any(|blank| cell.eq_ignore_ascii_case(blank))).then_some(cell)
    }
}

/// The limit is set anew for each row.
type Text = Take<Box<dyn Read>>;

pub struct Rows {
    format: Format,
    names: Vec<String>,
    columns: Columns,
    number: i64,
}

enum Format {
    Csv { reader: Box<csv::Reader<Text>>, record: csv::StringRecord, delimiter: u8 },
    Json { reader: BufReader<Text>, finder: Box<Finder> },
}

impl Rows {
    pub fn open(mut text: Box<dyn Read>, finder: Finder) -> Result<Self> {
        let mut head = Vec::new();
        text.by_ref().take(MAX_ROW_BYTES).read_to_end(&mut head)?;
        let start = String::from_utf8_lossy(&head).into_owned();
        refuse_other_formats(start.trim_start())?;
        // Old Macs end lines with a carriage return alone.
        let is_mac = start.matches('\r').count() > 2 * start.matches('\n').count();
        let end = if is_mac { b'\r' } else { b'\n' };
        let last_line = [&[end], LAST_LINE.as_bytes()].concat();
        let text: Box<dyn Read> =
            Box::new(Cursor::new(head).chain(text).chain(Cursor::new(last_line)));
        let text = text.take(MAX_ROW_BYTES);
        // Any of the first lines, so that a remark above them is named as the fault.
        let mut first_lines = start.lines().take(MAX_ROWS_ABOVE_HEADER);
        let has_object = first_lines.any(|line| serde_json::from_str::<Map<_, _>>(line).is_ok());
        if has_object || start.trim_start().starts_with('{') {
            // Members that are empty are often left out, so one line does not show them all.
            let mut names = Vec::new();
            for object in start.lines().filter_map(|line| serde_json::from_str(line).ok()) {
                add_names(&mut names, &object, "");
            }
            ensure!(
                !names.is_empty(),
                "JSON must have one whole object on each line; `jq -c` writes that"
            );
            let columns = finder.find(&names)?;
            let format = Format::Json { reader: BufReader::new(text), finder: Box::new(finder) };
            return Ok(Self { format, names, columns, number: 0 });
        }
        let (delimiter, above, names) = find_header(&start, end, &finder)?;
        let mut reader = Box::new(dialect(delimiter, end).from_reader(text));
        reader.records().take(above + 1).try_for_each(|record| record.map(drop))?;
        let (columns, number) = (finder.find(&names)?, above as i64 + 1);
        let format = Format::Csv { reader, record: csv::StringRecord::new(), delimiter };
        Ok(Self { format, names, columns, number })
    }

    /// The next row that is neither empty nor the header again.
    pub fn next(&mut self) -> Result<Option<Row>> {
        loop {
            self.number += 1;
            let cells = match self.format {
                Format::Csv { .. } => self.next_record(),
                Format::Json { .. } => self.next_object(),
            };
            let Some(cells) = cells.with_context(|| format!("line {}", self.number))? else {
                return Ok(None);
            };
            // Joined files repeat the header, with its byte order mark.
            let status = cells[Field::Status as usize].trim().trim_matches(['\u{feff}', '"']);
            let is_header = self.columns[Field::Status as usize]
                .is_some_and(|at| self.names[at].trim() == status);
            if !is_header && cells.iter().any(|cell| !cell.trim().is_empty()) {
                return Ok(Some(Row { number: self.number, cells }));
            }
        }
    }

    fn next_record(&mut self) -> Result<Option<[String; FIELDS.len()]>> {
        let Format::Csv { reader, record, .. } = &mut self.format else { return Ok(None) };
        reader.get_mut().set_limit(MAX_ROW_BYTES);
        let has_record = reader.read_record(record);
        ensure!(
            reader.get_ref().limit() > 0,
            "the row is over 1 MiB, or has a quote that is never closed"
        );
        if !has_record? {
            return Ok(None);
        }
        let swallows_end = |cell: &str| cell.len() > LAST_LINE.len() && cell.ends_with(LAST_LINE);
        ensure!(!record.iter().next_back().is_some_and(swallows_end), "a quote is never closed");
        // The reader's own number for a record is off after empty lines.
        let inner_lines = record.as_slice().matches('\n').count() as i64;
        self.number = self.number.max(reader.position().line().cast_signed() - 1 - inner_lines);
        let width = self.names.len();
        if record.iter().skip(width).any(|cell| !cell.trim().is_empty()) {
            bail!(
                "it has {} cells and the header has {width}; is a delimiter in a cell not quoted?",
                record.len()
            );
        }
        Ok(Some(self.columns.map(|at| at.and_then(|at| record.get(at)).unwrap_or_default().into())))
    }

    fn next_object(&mut self) -> Result<Option<[String; FIELDS.len()]>> {
        let Format::Json { reader, finder } = &mut self.format else { return Ok(None) };
        let mut line = String::new();
        reader.get_mut().set_limit(MAX_ROW_BYTES);
        let size = reader.read_line(&mut line);
        ensure!(reader.get_ref().limit() > 0, "it is over 1 MiB");
        if size? == 0 {
            return Ok(None);
        }
        // Files that were joined keep their byte order marks.
        let line = line.trim().trim_start_matches('\u{feff}');
        if line.is_empty() {
            return Ok(Some(Default::default()));
        }
        let object: Map<String, Value> =
            serde_json::from_str(line).ok().context("it is not one JSON object")?;
        let known = self.names.len();
        add_names(&mut self.names, &object, "");
        if self.names.len() > known {
            // A member that first shows late may fill a gap, but replaces none that is in use.
            for (column, found) in self.columns.iter_mut().zip(finder.find(&self.names)?) {
                *column = column.or(found);
            }
        }
        let cell = |at: usize| member(&object, &self.names[at]).map(text);
        Ok(Some(self.columns.map(|at| at.and_then(cell).unwrap_or_default())))
    }

    /// Where commas part cells or members, numbers have points.
    pub fn usual_decimal_mark(&self) -> Option<char> {
        matches!(self.format, Format::Json { .. } | Format::Csv { delimiter: b',', .. })
            .then_some('.')
    }

    pub fn columns(&self) -> String {
        let used = FIELDS.iter().zip(self.columns).filter_map(|(field, at)| {
            Some(format!("{} = {}", field.name(), self.names[at?].trim()))
        });
        used.collect::<Vec<_>>().join(", ")
    }
}

fn refuse_other_formats(start: &str) -> Result<()> {
    ensure!(!start.is_empty(), "the file is empty");
    ensure!(
        !start.starts_with('\u{1f}'),
        "it is compressed; use `gunzip -c FILE | postage reconcile … -`"
    );
    ensure!(
        !start.starts_with("PK\u{3}"),
        "it is a zip archive or a workbook; unpack it, or save it as CSV"
    );
    let is_array =
        start.strip_prefix('[').is_some_and(|rest| rest.trim_start().starts_with(['{', ']']));
    ensure!(!is_array, "it is a JSON array; `jq -c '.[]'` makes JSON lines of it");
    let is_text = !start.lines().next().is_some_and(|line| line.contains('\0'));
    ensure!(
        is_text,
        "it is not UTF-8 text; save it as CSV, or name its encoding, such as --encoding utf-16le"
    );
    Ok(())
}

fn dialect(delimiter: u8, end: u8) -> csv::ReaderBuilder {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .terminator(csv::Terminator::Any(end))
        .has_headers(false)
        .flexible(true);
    builder
}

/// The delimiter, the number of rows above the header, and the header: of all readings of the first
/// rows, the earliest with the most known names, or with none the widest.
fn find_header(start: &str, end: u8, finder: &Finder) -> Result<(u8, usize, Vec<String>)> {
    let readings = b",;\t|".iter().flat_map(|&delimiter| {
        let records = dialect(delimiter, end).from_reader(start.as_bytes()).into_records();
        records.take(MAX_ROWS_ABOVE_HEADER).flatten().enumerate().map(move |(above, record)| {
            let name = |cell: &str| cell.trim().trim_matches('"').to_owned();
            (delimiter, above, record.iter().map(name).collect::<Vec<_>>())
        })
    });
    let best = readings.max_by_key(|(_, above, names)| {
        let score = finder.score(names);
        (score, if score == 0 { names.len() } else { 0 }, std::cmp::Reverse(*above), names.len())
    });
    best.context("the file has no header")
}

fn add_names(names: &mut Vec<String>, object: &Map<String, Value>, prefix: &str) {
    for (key, value) in object {
        match value {
            Value::Object(inner) => add_names(names, inner, &format!("{prefix}{key}.")),
            _ if names.len() >= MAX_JSON_MEMBERS => {}
            _ if names.iter().any(|name| name.strip_prefix(prefix) == Some(key)) => {}
            _ => names.push(format!("{prefix}{key}")),
        }
    }
}

fn member<'a>(object: &'a Map<String, Value>, path: &str) -> Option<&'a Value> {
    object.get(path).or_else(|| {
        let (key, rest) = path.split_once('.')?;
        member(object.get(key)?.as_object()?, rest)
    })
}

/// A list counts only when it has one element, as a message's recipients often do.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        Value::Array(list) if list.len() == 1 => text(&list[0]),
        _ => String::new(),
    }
}
