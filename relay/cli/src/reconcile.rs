//! `postage reconcile`: streams a log to the database, which compares, and shows what it found.

use std::{
    cell::RefCell,
    fs::File,
    path::{Path, PathBuf},
    time::SystemTime,
};

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use postage_client::{
    Connection,
    operator::reconciliation::{Finding, Period, Run, Upload},
};

use crate::{
    Status,
    calendar::{PeriodOptions, shown},
    connect,
    log::{self, Log},
    output::{self, count, grouped, inert, say},
};

const EXAMPLES: &str = "\
Needs the role postage_admin. Exits with 1 while any finding of this run is open.

Examples:
  postage reconcile --source mail --day yesterday activity.csv
  gunzip -c export.json.gz | postage reconcile --source sms -
  postage reconcile --source mail --status-column Ergebnis --date-order dmy log.csv
  postage reconcile --source mail --settle 'webhooks lost in the outage' activity.csv
  postage reconcile --payments billing.settled_payments --day yesterday";

const LINES_A_CALL: usize = 10_000;
const FINDINGS_A_CALL: i64 = 50_000;
const FINDINGS_SHOWN: i64 = 20;

/// Compares a provider's log with the ledger, or payments with receipts, and stores the findings
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// The source whose log it is
    #[arg(long, value_name = "NAME", required_unless_present = "payments", requires = "file")]
    source: Option<String>,
    /// CSV or JSON lines; - is standard input
    #[arg(requires = "source")]
    file: Option<PathBuf>,
    /// Instead of a log: a table or view with the columns payment, amount, currency and settled_at
    #[arg(long, value_name = "RELATION", conflicts_with_all = ["source", "file", "settle"])]
    payments: Option<String>,
    /// Then settle from the log what lost webhooks explain, for this reason. This moves money
    #[arg(long, value_name = "REASON")]
    settle: Option<String>,
    /// Write all the run's open findings to this CSV file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Print nothing unless there are findings
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    period: PeriodOptions,
    #[command(flatten)]
    reading: log::Options,
}

pub async fn run(options: Options) -> Result<Status> {
    let mut database = connect()?;
    let period = options.period.period()?;
    let (run, notes) = match (&options.source, &options.file, &options.payments) {
        (Some(source), Some(file), _) => {
            if let Some(csv) = options.csv.as_ref().and_then(|csv| csv.canonicalize().ok()) {
                anyhow::ensure!(
                    file.canonicalize().ok() != Some(csv),
                    "--csv would overwrite the log"
                );
            }
            let reconciled = reconcile_log(&mut database, &options, source, file, period).await;
            reconciled.with_context(|| file.display().to_string())?
        }
        (.., relation) => {
            let relation = relation.as_deref().unwrap_or_default();
            (database.reconcile_payments(relation, period).await?, Vec::new())
        }
    };
    if !options.quiet || run.open_findings > 0 {
        summarize(&run, if options.payments.is_some() { "payment" } else { "line" });
        notes.iter().for_each(|note| say!("{note}"));
        show_findings(&mut database, &run).await?;
    }
    if let Some(path) = &options.csv {
        let written = write_csv(&mut database, run.run, path).await;
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let Some(reason) = options.settle.as_deref().filter(|_| run.open_findings > 0) {
        let settled = settle(&mut database, run.run, reason).await?;
        say!(
            "\nSettled {} from the log. The relay's worker applies them.",
            count(settled, "finding")
        );
    }
    Ok(Status::well_if(database.findings(run.run, 0, 1).await?.is_empty()))
}

/// The run, and what is worth knowing about how the file was read.
async fn reconcile_log(
    database: &mut Connection,
    options: &Options,
    source: &str,
    file: &Path,
    period: Period,
) -> Result<(Run, Vec<String>)> {
    let sources = database.sources().await?;
    let known = sources.iter().find(|known| known.source == source).ok_or_else(|| {
        let names: Vec<&str> = sources.iter().map(|known| known.source.as_str()).collect();
        anyhow!("there is no source {source:?}; the database has: {}", names.join(", "))
    })?;
    let (input, progress) = open(file, options.quiet)?;
    let input = Box::new(progress.wrap_read(input));
    let zone = options.period.time_zone.clone();
    let log = RefCell::new(Log::open(input, &options.reading, &known.reference_field, zone)?);

    let started = SystemTime::UNIX_EPOCH.elapsed()?.as_nanos();
    let upload = Upload { source, key: &format!("{started:x}-{:x}", std::process::id()) };
    // On two connections, so that the server matches one batch while the next is read.
    let send = async |database: &mut Connection| loop {
        let lines = log.borrow_mut().take(LINES_A_CALL)?;
        let is_last = lines.len() < LINES_A_CALL;
        database.add_log_lines(upload, &lines).await?;
        if is_last {
            return anyhow::Ok(());
        }
    };
    let mut second = connect()?;
    tokio::try_join!(send(database), send(&mut second))?;

    progress.set_message("comparing");
    let log = log.into_inner();
    let name = file.file_name().unwrap_or(file.as_os_str()).to_string_lossy();
    let run = database.reconcile_log(upload, period, &name, &log.sha256()).await?;
    Ok((run, log.notes()))
}

/// The bar shows only on a terminal.
fn open(path: &Path, is_quiet: bool) -> Result<(Box<dyn std::io::Read>, ProgressBar)> {
    let (input, size): (Box<dyn std::io::Read>, _) = if path == Path::new("-") {
        (Box::new(std::io::stdin()), 0)
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        (Box::new(file), size)
    };
    let template = match size {
        0 => "{msg:9} {bytes} {elapsed}",
        _ => "{msg:9} {wide_bar} {bytes}/{total_bytes} {elapsed}",
    };
    let progress = if is_quiet { ProgressBar::hidden() } else { ProgressBar::new(size) };
    let progress = (progress.with_style(ProgressStyle::with_template(template)?))
        .with_message("reading")
        .with_finish(ProgressFinish::AndClear);
    progress.enable_steady_tick(std::time::Duration::from_millis(200));
    Ok((input, progress))
}

fn summarize(run: &Run, noun: &str) {
    let (lines, matched) = (count(run.lines, noun), grouped(run.matched));
    let findings = count(run.open_findings, "open finding");
    say!("Run {}: {lines}, {matched} matched, {findings}.", run.run);
    match run.outcome.as_str() {
        "repeated" => say!("This was reconciled before, and nothing has changed."),
        "updated" => say!("This was reconciled before, and its findings are now up to date."),
        _ => {}
    }
    if let Some((since, until)) = run.since.zip(run.until) {
        say!("Period: {} to {}.", shown(since), shown(until));
    }
}

async fn show_findings(database: &mut Connection, run: &Run) -> Result<()> {
    if run.open_findings == 0 {
        return Ok(());
    }
    let counts = database.finding_counts(run.run).await?.into_iter();
    say!("");
    output::table(
        &counts.map(|of| vec![grouped(of.count), of.sort, of.next_step]).collect::<Vec<_>>(),
    );
    let mut rows = vec![["id", "sort", "subject", "line", "detail"].map(String::from).to_vec()];
    for Finding { id, sort, subject, line, detail, .. } in
        database.findings(run.run, 0, FINDINGS_SHOWN).await?
    {
        let line = line.map(|line| line.to_string()).unwrap_or_default();
        rows.push(vec![id.to_string(), sort, subject, line, detail]);
    }
    say!("");
    output::table(&rows);
    if run.open_findings > FINDINGS_SHOWN {
        let more = grouped(run.open_findings - FINDINGS_SHOWN);
        say!("  and {more} more: use --csv FILE, or read postage.findings");
    }
    Ok(())
}

async fn write_csv(database: &mut Connection, run: i64, path: &Path) -> Result<()> {
    let mut file = csv::Writer::from_path(path)?;
    file.write_record(
        "id sort subject wallet amount currency provider_cost line detail next_step".split(' '),
    )?;
    let mut after = 0;
    while let page @ [.., last] = &database.findings(run, after, FINDINGS_A_CALL).await?[..] {
        for finding in page {
            let (id, line) = (finding.id.to_string(), finding.line.map(|line| line.to_string()));
            let Finding { sort, subject, wallet, amount, currency, provider_cost, .. } = finding;
            let optional = [wallet, amount, currency, provider_cost, &line];
            let cells = [id.as_str(), sort, subject]
                .into_iter()
                .chain(optional.map(|cell| cell.as_deref().unwrap_or_default()))
                .chain([finding.detail.as_str(), &finding.next_step]);
            file.write_record(cells.map(inert))?;
        }
        after = last.id;
    }
    Ok(file.flush()?)
}

async fn settle(database: &mut Connection, run: i64, reason: &str) -> Result<i64> {
    let (mut after, mut settled) = (0, 0);
    while let page @ [.., last] = &database.findings(run, after, FINDINGS_A_CALL).await?[..] {
        let ids: Vec<i64> = page.iter().map(|finding| finding.id).collect();
        settled += database.settle_from_log(&ids, reason).await?;
        after = last.id;
    }
    Ok(settled)
}
