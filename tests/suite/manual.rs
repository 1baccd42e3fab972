//! The manual's examples are run, so that they stay true.
//!
//! Each page gets a fresh database and one psql session for its `sql` blocks. Where a `text` block
//! follows directly, it is what psql has to print, without row counts. A block that is not meant to
//! be run, such as a signature, is fenced as `pgsql`. A line `<!-- clock: 2027-03-01 09:00Z -->`
//! sets the server's clock for the blocks after it, and starts a new session.

use std::fs;

use postage_tests::process::scratch_dir;
use postage_tests::{Cluster, Db, repository};

const SEPARATOR: &str = "-- end of block --";

struct Example {
    line: usize,
    sql: String,
    expected: Option<String>,
    clock: Option<String>,
}

fn examples(page: &str) -> Vec<Example> {
    let (mut found, mut after_sql, mut clock) = (Vec::<Example>::new(), false, None);
    let mut lines = page.lines().zip(1..).filter(|(text, _)| !text.trim().is_empty());
    while let Some((text, line)) = lines.next() {
        if let Some(time) =
            text.strip_prefix("<!-- clock:").and_then(|rest| rest.strip_suffix("-->"))
        {
            clock = Some(time.trim().to_owned());
        }
        let language = text.trim().strip_prefix("```");
        let inside = lines.by_ref().map(|(text, _)| text).take_while(|text| text.trim() != "```");
        let body =
            if language.is_some() { inside.collect::<Vec<_>>().join("\n") } else { String::new() };
        match (language, found.last_mut()) {
            (Some("sql"), _) => {
                found.push(Example { line, sql: body, expected: None, clock: clock.take() })
            }
            (Some("text"), Some(example)) if after_sql => example.expected = Some(body),
            _ => {}
        }
        after_sql = language == Some("sql");
    }
    found
}

/// Editors strip the spaces that psql leaves at the ends of lines.
fn tidy(output: &str) -> String {
    output.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// What is wrong with a page's examples.
fn faults(page: &str) -> Vec<String> {
    let examples = examples(page);
    // A page may create roles or set the clock, so it cannot share a cluster.
    let cluster = Cluster::new(&["fsync = off"]);
    let installs = examples.iter().any(|example| example.sql.contains("CREATE EXTENSION"));
    let db = if installs { cluster.empty_db() } else { cluster.db() };
    let mut faults = Vec::new();
    for session in examples.chunk_by(|_, next| next.clock.is_none()) {
        if let Some(time) = &session[0].clock {
            cluster.set_clock(time);
        }
        faults.extend(run(&db, session));
    }
    faults
}

fn run(db: &Db, examples: &[Example]) -> Vec<String> {
    let dir = scratch_dir();
    let script: String = examples
        .iter()
        .map(|example| format!("{}\n;\n\\echo '{SEPARATOR}'\n", example.sql))
        .collect();
    fs::write(dir.path().join("page.sql"), script).unwrap();
    let mut psql = db.cluster().client("psql", db.name());
    psql.args([
        "--no-psqlrc",
        "--quiet",
        "--pset=footer=off",
        "--set=ON_ERROR_STOP=1",
        "--file=page.sql",
    ]);
    let done = psql.current_dir(dir.path()).env("PGCLIENTENCODING", "UTF8").output().unwrap();

    let printed = String::from_utf8_lossy(&done.stdout);
    let outputs: Vec<_> = printed.split(SEPARATOR).map(tidy).collect();
    if !done.status.success() {
        return vec![format!(
            "line {}: {}",
            examples[outputs.len() - 1].line,
            String::from_utf8_lossy(&done.stderr)
        )];
    }
    let differs = |(example, output): &(&Example, String)| {
        example.expected.as_ref().is_some_and(|e| tidy(e) != *output)
    };
    examples
        .iter()
        .zip(outputs)
        .filter(differs)
        .map(|(e, output)| format!("line {} prints\n{output}", e.line))
        .collect()
}

#[test]
fn every_example_runs_and_prints_what_the_page_says() {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let top = fs::read_dir(repository()).unwrap().map(|entry| entry.unwrap().path());
    let (mut report, mut blocks) = (String::new(), 0);
    for path in
        top.chain(docs).filter(|path| path.extension().is_some_and(|extension| extension == "md"))
    {
        let page = fs::read_to_string(&path).unwrap();
        let count = examples(&page).len();
        if count > 0 {
            report.extend(
                faults(&page).iter().map(|fault| format!("{}, {fault}\n\n", path.display())),
            );
        }
        blocks += count;
    }
    assert!(blocks > 0 && report.is_empty(), "{report}");
}

#[test]
fn a_wrong_example_is_noticed() {
    let page = |sql, shown| {
        format!("```sql\nSELECT {sql} AS n;\n```\n\n```text\n n\n---\n {shown}\n```\n")
    };
    assert_eq!(faults(&page("1 + 1", "2")), [""; 0]);
    assert_eq!(faults(&page("1 + 1", "3")).len(), 1);
    assert!(faults(&page("1 / 0", "2"))[0].contains("division by zero"));
}
