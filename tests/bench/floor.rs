//! The whole job beside the least that it can cost: verifying requests and storing their bodies.

use std::sync::Arc;

use postage_tests::signing::Keys;

use crate::stack::{Product, Stack};
use crate::webhooks::{bulk_workload, measure, single_workload};
use crate::workload::{Traffic, Workload};
use crate::{Options, load, report};

pub fn section(options: &Options) {
    report::heading("distance to the floor: events per second", "settled", "only stored");
    for (name, workload) in [("bulk", bulk_workload(options)), ("single", single_workload(options))]
    {
        let round = |_| {
            let whole = measure(&Product::new(workload.wallets), &workload, &mut Vec::new());
            (whole.events_per_second, stored_per_second(&workload))
        };
        let (settled, stored): (Vec<f64>, Vec<f64>) = (0..options.rounds).map(round).unzip();
        report::row(name, settled, stored);
    }
}

fn stored_per_second(workload: &Workload) -> f64 {
    let (product, keys) = (Product::new(workload.wallets), Arc::new(Keys::random()));
    let traffic = product.prepare(workload, 0..workload.messages, &mut Vec::new(), &keys);
    store(&product, traffic, &keys)
}

/// Posts to a relay that has no worker, and gives the events stored per second.
pub fn store(product: &Product, traffic: Traffic, keys: &Arc<Keys>) -> f64 {
    let mut setup = product.relay(keys);
    setup.config.insert_str(0, "workers = 0\n");
    let relay = setup.start();
    let posted = load::post(relay.address, traffic.requests, None);
    traffic.events as f64 / posted.first_post.elapsed().as_secs_f64()
}
