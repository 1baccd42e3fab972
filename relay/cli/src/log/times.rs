//! Times as providers and spreadsheets spell them.

use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use jiff::{
    SignedDuration, Timestamp, civil,
    fmt::{rfc2822, strtime},
    tz::TimeZone,
};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    Dmy,
    Mdy,
}

/// `%y` comes before `%Y`, which would take 27 for the year 27.
const DATES: &[(&str, Option<DateOrder>)] = {
    use DateOrder::*;
    &[
        ("%d/%m/%y", Some(Dmy)),
        ("%m/%d/%y", Some(Mdy)),
        ("%d/%m/%Y", Some(Dmy)),
        ("%m/%d/%Y", Some(Mdy)),
        ("%d-%m-%Y", Some(Dmy)),
        ("%m-%d-%Y", Some(Mdy)),
        ("%d.%m.%y", None),
        ("%d.%m.%Y", None),
        ("%Y-%m-%d", None),
        ("%Y/%m/%d", None),
        ("%Y.%m.%d", None),
        ("%d-%b-%y", None),
        ("%d-%b-%Y", None),
        ("%d %b %Y", None),
        ("%d %B %Y", None),
        ("%b %d %Y", None),
        ("%B %d %Y", None),
        ("%a %d %b %Y", None),
        ("%a %b %d %Y", None),
        ("%A %B %d %Y", None),
        ("%A %d %B %Y", None),
    ]
};
const CLOCKS: &[&str] =
    &[" %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p", "T%H:%M:%S%.f", ""];
const OFFSETS: &[&str] = &["", " %z", " %:z"];

pub struct Times {
    order: Option<DateOrder>,
    zone: Option<TimeZone>,
    /// Tried first, since a file seldom changes its spelling.
    last_format: String,
    pub assumed_utc: bool,
}

/// Only one spelling of each kind of space and of UTC.
fn tidy(cell: &str) -> String {
    let words = cell
        .split(|c: char| c.is_whitespace() || c == ',')
        .filter(|word| !matches!(*word, "" | "at"));
    let words = words.map(|word| match word {
        "UTC" | "GMT" | "Z" => "+0000",
        _ => word.strip_prefix("UTC").or(word.strip_prefix("GMT")).unwrap_or(word),
    });
    words.collect::<Vec<_>>().join(" ")
}

fn parse(format: &str, text: &str) -> Option<strtime::BrokenDownTime> {
    strtime::parse(format, text)
        .ok()
        .filter(|time| time.to_date().is_ok_and(|date| date.year() >= 1970))
}

/// Every format that fits.
fn formats(text: &str) -> impl Iterator<Item = (String, Option<DateOrder>)> {
    let dates = DATES
        .iter()
        .filter(move |(date, _)| strtime::BrokenDownTime::parse_prefix(date, text).is_ok());
    dates.filter_map(move |(date, order)| {
        let all = CLOCKS
            .iter()
            .flat_map(|clock| OFFSETS.iter().map(move |offset| format!("{date}{clock}{offset}")));
        Some((all.into_iter().find(|format| parse(format, text).is_some())?, *order))
    })
}

impl Times {
    pub fn new(order: Option<DateOrder>, zone: Option<TimeZone>) -> Self {
        Self { order, zone, last_format: String::new(), assumed_utc: false }
    }

    /// Takes the order of day and month from a date that only one order fits.
    pub fn learn(&mut self, cell: &str) {
        if self.order.is_none() && cell.parse::<civil::DateTime>().is_err() {
            let orders: Vec<_> = formats(&tidy(cell)).filter_map(|(_, order)| order).collect();
            self.order =
                orders.first().copied().filter(|first| orders.iter().all(|order| order == first));
        }
    }

    pub fn read(&mut self, cell: &str) -> Result<SystemTime> {
        let time = self.spelled(cell)?.filter(|time| (0..1 << 33).contains(&time.as_second()));
        time.and_then(|time| time.try_into().ok()).with_context(|| {
            let order =
                if self.order.is_some() { " in the file's order of day and month" } else { "" };
            format!(
                "{cell:.60} is not a date or time{order}; see --time-column, where '' means none"
            )
        })
    }

    fn spelled(&mut self, cell: &str) -> Result<Option<Timestamp>> {
        if let Ok(time) = cell.parse() {
            return Ok(Some(time));
        }
        if let Ok(local) = cell.parse() {
            return Ok(self.in_zone(local));
        }
        if let Ok(number) = cell.replace(',', ".").parse() {
            return Ok(self.numeric(number));
        }
        let text = tidy(cell);
        let time = match parse(&self.last_format, &text) {
            Some(time) => time,
            None => {
                if let Ok(time) = rfc2822::DateTimeParser::new().parse_timestamp(cell) {
                    return Ok(Some(time));
                }
                let Some(time) = self.search(cell, &text)? else { return Ok(None) };
                time
            }
        };
        let local = time.to_datetime()?;
        Ok(match time.offset() {
            Some(offset) => offset.to_timestamp(local).ok(),
            None => self.in_zone(local),
        })
    }

    fn search(&mut self, cell: &str, text: &str) -> Result<Option<strtime::BrokenDownTime>> {
        self.learn(cell);
        let mut fitting =
            formats(text).filter(|(_, order)| order.zip(self.order).is_none_or(|(a, b)| a == b));
        let Some((format, order)) = fitting.next() else { return Ok(None) };
        let date = |format: &str| parse(format, text).and_then(|time| time.to_date().ok());
        if fitting.any(|(other, _)| date(&other) != date(&format)) {
            bail!(
                "{cell} could have the day or the month first; say which with --date-order dmy or mdy"
            );
        }
        let time = parse(&format, text);
        // 03/03 fits both orders, and must not choose one for the dates after it.
        if order.is_none() || self.order.is_some() {
            self.last_format = format;
        }
        Ok(time)
    }

    /// A spreadsheet's days since 1899, or Unix seconds, milliseconds or microseconds.
    fn numeric(&mut self, number: f64) -> Option<Timestamp> {
        let micros = match number {
            30_000.0..80_000.0 => {
                let since = SignedDuration::from_secs((number * 86_400.0).round() as i64);
                return self
                    .in_zone(civil::datetime(1899, 12, 30, 0, 0, 0, 0).checked_add(since).ok()?);
            }
            1e9..1e10 => number * 1e6,
            1e12..1e13 => number * 1e3,
            1e15..1e16 => number,
            _ => return None,
        };
        Timestamp::from_microsecond(micros.round() as i64).ok()
    }

    fn in_zone(&mut self, local: civil::DateTime) -> Option<Timestamp> {
        self.assumed_utc = self.zone.is_none();
        self.zone.as_ref().unwrap_or(&TimeZone::UTC).to_timestamp(local).ok()
    }
}
