//! `postage report`: the views as one HTML page that needs no script and no network.

mod charts;

use std::path::PathBuf;

use anyhow::{Context, Result};
use jiff::{Timestamp, civil::Date};
use minijinja::{Environment, UndefinedBehavior, context, value::Serde};
use postage_client::operator::report::Span;

use crate::{Status, calendar, connect, output};

const EXAMPLES: &str = "\
Needs the role postage_reporter. Days and months are those of the books' time zone.

Examples:
  postage report --output yesterday.html
  postage report --day today --output today.html
  postage report --month 2027-03 > march.html";

const WALLETS_SHOWN: i64 = 50;
const FINDINGS_SHOWN: i64 = 100;

/// Draws a day or a month as one self-contained HTML page
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// YYYY-MM-DD, today or yesterday
    #[arg(long, default_value = "yesterday")]
    day: String,
    /// YYYY-MM
    #[arg(long, conflicts_with = "day", value_parser = month)]
    month: Option<Date>,
    /// Instead of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

fn month(text: &str) -> Result<Date> {
    format!("{text}-01").parse().ok().context("it is not a month such as 2027-03")
}

pub async fn run(options: Options) -> Result<Status> {
    let mut database = connect()?;
    let first = match options.month {
        Some(first) => first,
        None => calendar::day(&options.day, database.today().await?.parse()?)?,
    };
    let span = Span { first_day: &first.to_string(), is_month: options.month.is_some() };
    let (title, slots, slot_name) = match span.is_month {
        true => (first.strftime("%B %Y"), 1..=i32::from(first.days_in_month()), "day"),
        false => (first.strftime("%A, %-d %B %Y"), 0..=23, "hour"),
    };
    let groups = database.message_groups(span).await?;
    let figures = context! {
        title => title.to_string(),
        slot_name,
        time_zone => database.installation().await?.time_zone,
        drawn_at => Timestamp::now().strftime("%F %R UTC").to_string(),
        funnel => Serde(charts::funnel(&groups)),
        timeline => Serde(charts::timeline(&groups, slots)),
        usage => Serde(database.usage(span).await?),
        wallets => Serde(database.low_wallets(WALLETS_SHOWN).await?),
        sorts => Serde(database.open_finding_counts().await?),
        findings => Serde(database.findings_to_report(span, FINDINGS_SHOWN).await?),
    };
    let mut templates = Environment::new();
    templates.set_undefined_behavior(UndefinedBehavior::Strict);
    templates.add_filter("grouped", output::grouped);
    templates
        .add_filter("text", |text: Option<String>| output::printable(&text.unwrap_or_default()));
    // The name's ending is what makes every value be escaped.
    let page =
        templates.render_named_str("page.html", include_str!("report/page.html"), figures)?;
    output::deliver(options.output.as_deref(), &page)?;
    Ok(Status::Well)
}
