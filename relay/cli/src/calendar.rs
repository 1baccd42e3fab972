//! Days and periods as they are given on the command line.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use jiff::{Timestamp, civil, tz::TimeZone};
use postage_client::operator::reconciliation::Period;

#[derive(clap::Args)]
#[command(next_help_heading = "Period")]
pub struct PeriodOptions {
    /// One day: YYYY-MM-DD, today or yesterday
    #[arg(long, conflicts_with_all = ["since", "until"])]
    day: Option<String>,
    /// From this date or time on, such as 2027-03-01 or 2027-03-01T08:00Z
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Up to but not including this date or time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,
    /// The zone of dates and times that name none, such as Europe/Berlin [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = |name: &str| TimeZone::get(name))]
    pub time_zone: Option<TimeZone>,
}

impl PeriodOptions {
    pub fn zone(&self) -> TimeZone {
        self.time_zone.clone().unwrap_or(TimeZone::UTC)
    }

    pub fn period(&self) -> Result<Period> {
        let start = |time: civil::DateTime| {
            anyhow::Ok(SystemTime::try_from(self.zone().to_timestamp(time)?)?)
        };
        if let Some(day) = &self.day {
            let day = self::day(day, self.zone().to_datetime(Timestamp::now()).date())?;
            let (since, until) = (start(day.into())?, start(day.tomorrow()?.into())?);
            return Ok(Period { since: Some(since), until: Some(until) });
        }
        let read = |text: &String| match text.parse::<Timestamp>() {
            Ok(time) => Ok(time.try_into()?),
            Err(_) => start(text.parse().ok().with_context(|| {
                format!("{text:?} is not a time such as 2027-03-01 or 2027-03-01T08:00Z")
            })?),
        };
        let [since, until] =
            [&self.since, &self.until].map(|text| text.as_ref().map(read).transpose());
        let (since, until) = (since?, until?);
        ensure!(
            since.zip(until).is_none_or(|(a, b)| a < b),
            "--since must be earlier than --until"
        );
        Ok(Period { since, until })
    }
}

pub fn day(text: &str, today: civil::Date) -> Result<civil::Date> {
    match text {
        "today" => Ok(today),
        "yesterday" => Ok(today.yesterday()?),
        _ => text.parse().ok().with_context(|| format!("{text:?} is not a day such as 2027-03-01")),
    }
}

pub fn unix_seconds(time: SystemTime) -> i64 {
    Timestamp::try_from(time).map_or(0, Timestamp::as_second)
}

pub fn shown(time: SystemTime) -> String {
    Timestamp::try_from(time).map_or("?".into(), |time| format!("{time:.0}"))
}
