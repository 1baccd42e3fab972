//! A relay with no worker stores a backlog. Then another drains it.

use std::sync::Arc;
use std::time::Instant;

use postage_tests::process::megabytes;
use postage_tests::signing::Keys;

use crate::stack::{Product, Stack};
use crate::webhooks::{bulk_workload, single_workload};
use crate::workload::Workload;
use crate::{Options, floor, report};

struct Figures {
    stored_per_second: f64,
    drained_per_second: f64,
    worker_megabytes: f64,
}

pub fn section(options: &Options) {
    let runs = |workload: Workload| -> Vec<Figures> {
        (0..options.rounds).map(|_| measure(&workload)).collect()
    };
    let bulk = bulk_workload(options);
    let sizes = [options.scaled(1_000_000), options.scaled(100_000)];
    let [large, small] = sizes.map(|messages| runs(Workload { messages, ..bulk }));
    let [many, few] = sizes.map(|messages| (2 * messages).to_string());
    report::heading("a bulk backlog of about so many events", &many, &few);
    let row = |label, figure: fn(&Figures) -> f64| {
        report::row(label, large.iter().map(figure), small.iter().map(figure));
    };
    row("events stored per second, with no worker", |run| run.stored_per_second);
    row("events drained per second", |run| run.drained_per_second);
    row("MB in a worker", |run| run.worker_megabytes);

    let single = runs(single_workload(options));
    report::heading("a backlog of single events", "drained", "stored");
    report::row(
        "events per second",
        single.iter().map(|run| run.drained_per_second),
        single.iter().map(|run| run.stored_per_second),
    );
}

fn measure(workload: &Workload) -> Figures {
    let (product, keys) = (Product::new(workload.wallets), Arc::new(Keys::random()));
    let traffic = product.prepare(workload, 0..workload.messages, &mut Vec::new(), &keys);
    let events = traffic.events as f64;
    let stored_per_second = floor::store(&product, traffic, &keys);

    let (started, mut worker_megabytes) = (Instant::now(), 0.0);
    let relay = product.relay(&keys).listening();
    product.until_settled(|| {
        let backends = "SELECT pid FROM pg_stat_activity WHERE usename = 'postage_relay_user'";
        for pid in product.db().column(backends) {
            worker_megabytes = megabytes(&pid, "RssAnon:").max(worker_megabytes);
        }
    });
    let drained_in = started.elapsed();
    drop(relay);
    product.check(&workload.expected_totals());
    Figures {
        stored_per_second,
        drained_per_second: events / drained_in.as_secs_f64(),
        worker_megabytes,
    }
}
