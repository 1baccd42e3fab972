//! `postage reconcile` at two sizes: time should grow with the log, and memory should not.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use postage_tests::Db;
use postage_tests::cli::Postage;
use postage_tests::process::megabytes;

use crate::{Options, cluster, report};

const WALLETS: usize = 100;
/// One line in this many reports a delivery whose webhook was lost.
const LOST: usize = 1_000;

struct Measured {
    seconds: f64,
    command_megabytes: f64,
    server_megabytes: f64,
}

pub fn section(options: &Options) {
    let large = options.scaled(1_000_000).next_multiple_of(WALLETS * 10);
    let sizes = [large, large / 10];
    let [large, small] = sizes.map(|lines| {
        let db = with_messages(lines);
        ["postage_ref", "message_id"].map(|column| {
            (0..options.rounds)
                .map(|round| reconcile(&db, lines, column, round))
                .collect::<Vec<_>>()
        })
    });
    let [first, second] = sizes.map(|lines| lines.to_string());
    report::heading("postage reconcile, a shuffled CSV file of so many lines", &first, &second);
    for (way, (large, small)) in
        ["by reference", "by provider id"].iter().zip(large.iter().zip(&small))
    {
        let row = |label: &str, figure: fn(&Measured) -> f64| {
            report::row(
                &format!("{way}: {label}"),
                large.iter().map(figure),
                small.iter().map(figure),
            );
        };
        row("seconds", |measured| measured.seconds);
        row("MB in the command", |measured| measured.command_megabytes);
        row("MB in a backend", |measured| measured.server_megabytes);
    }
}

fn with_messages(count: usize) -> Db {
    let db = cluster().db();
    db.create_sources();
    for wallet in 0..WALLETS {
        db.fund(&wallet.to_string(), "1000000");
        db.run(format!(
            "SELECT count(*)
             FROM (SELECT array_agg(md5(n::text)) AS keys, array_agg(n || '@example.com') AS recipients,
                          array_agg(0.001) AS amounts, array_agg(md5('id' || n)) AS ids
                   FROM generate_series({wallet}, {count} - 1, {WALLETS}) n) campaign,
             LATERAL (SELECT array_agg(reference) AS refs
                      FROM postage.reserve_many('{wallet}', keys, 'email', recipients, amounts, refs => keys)) held,
             postage.mark_sent_many(refs, 'sendgrid', ids)"
        ));
    }
    db.settle();
    db.run("VACUUM ANALYZE");
    db
}

fn reconcile(db: &Db, lines: usize, column: &str, round: u64) -> Measured {
    let postage = Postage::new(db, "postage_admin");
    let prefix = if column == "message_id" { "id" } else { "" };
    let copy = format!(
        "COPY (SELECT md5('{prefix}' || n) AS {column}, n || '@example.com' AS email,
                      CASE n % {LOST} WHEN 0 THEN 'delivered' ELSE 'processed' END AS event, now() AS timestamp,
                      1 AS segments, 0.0007 AS price
               FROM generate_series(0, {lines} - 1) n ORDER BY md5(n || ' {round}')) TO STDOUT (FORMAT csv, HEADER)"
    );
    let mut file = fs::File::create(postage.path("log.csv")).expect("a scratch file");
    std::io::copy(&mut db.client().copy_out(&copy).expect("a log"), &mut file).expect("a log");

    let start = Instant::now();
    let mut command = postage
        .command("reconcile --source sendgrid --since 2000-01-01 --until 2999-01-01 log.csv");
    let mut child = command.stdout(Stdio::null()).spawn().expect("postage starts");
    let (mut command_megabytes, mut server_megabytes) = (0.0, 0.0);
    let status = loop {
        if let Some(status) = child.try_wait().expect("its status") {
            break status;
        }
        command_megabytes = megabytes(&child.id().to_string(), "VmHWM:").max(command_megabytes);
        for pid in db.column("SELECT pid FROM pg_stat_activity WHERE application_name = 'postage'")
        {
            // Its own memory, without the shared buffers that it has touched.
            server_megabytes = megabytes(&pid, "RssAnon:").max(server_megabytes);
        }
        std::thread::sleep(Duration::from_millis(25));
    };
    let seconds = start.elapsed().as_secs_f64();
    assert_eq!(status.code(), Some(1));
    let found = db.text("SELECT sort, count(*) FROM postage.findings GROUP BY 1");
    assert_eq!(found, format!("delivered_not_charged|{}", lines.div_ceil(LOST)));
    Measured { seconds, command_megabytes, server_megabytes }
}
