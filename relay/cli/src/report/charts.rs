//! Groups of messages as the bars of the page's two charts.

use std::ops::RangeInclusive;

use postage_client::operator::report::MessageGroup;
use serde::Serialize;

/// From the bottom of a bar up, each with the statuses that it stands for.
const SERIES: [(&str, &[&str]); 6] = [
    ("delivered", &["delivered"]),
    ("bounced", &["bounced"]),
    ("failed", &["failed"]),
    ("rejected", &["rejected"]),
    ("expired or cancelled", &["expired", "cancelled"]),
    ("under way", &["reserved", "sent", "accepted", "deferred"]),
];

fn sum(groups: &[MessageGroup], is_counted: impl Fn(&MessageGroup) -> bool) -> i64 {
    groups.iter().filter(|group| is_counted(group)).map(|group| group.count).sum()
}

#[derive(Serialize)]
pub struct Part {
    name: &'static str,
    count: i64,
    /// Of the whole. Rounded down, so that 100.0 means all.
    percent: String,
    /// In percent of the chart, unrounded.
    size: f64,
}

impl Part {
    fn new(name: &'static str, count: i64, whole: i64) -> Self {
        let tenths = count * 1000 / whole.max(1);
        let size = count as f64 * 100.0 / whole.max(1) as f64;
        Self { name, count, percent: format!("{}.{}", tenths / 10, tenths % 10), size }
    }
}

/// The last stage can exceed the one before it, since a policy may charge on acceptance.
pub fn funnel(groups: &[MessageGroup]) -> Vec<Part> {
    type Stage = (&'static str, fn(&MessageGroup) -> bool);
    let stages: [Stage; 5] = [
        ("Reserved", |_| true),
        ("Accepted by the provider", |group| group.was_accepted),
        ("Outcome reported", |group| matches!(&*group.status, "delivered" | "bounced" | "failed")),
        ("Delivered", |group| group.status == "delivered"),
        ("Settled as a charge", |group| group.charge_state == "captured"),
    ];
    let whole = sum(groups, |_| true);
    stages.map(|(name, has_reached)| Part::new(name, sum(groups, has_reached), whole)).into()
}

#[derive(Serialize)]
pub struct Timeline {
    /// From the top down.
    ticks: Vec<i64>,
    totals: Vec<Part>,
    bars: Vec<(i32, Vec<Part>)>,
}

pub fn timeline(groups: &[MessageGroup], slots: RangeInclusive<i32>) -> Timeline {
    let tallest = slots.clone().map(|slot| sum(groups, |group| group.slot == slot)).max();
    let steps = (0..18).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_i64.pow(power)));
    let tallest = tallest.unwrap_or(0).max(1);
    let step = steps.into_iter().find(|step| step * 5 >= tallest).unwrap_or(tallest);
    let lines = (tallest + step - 1) / step;
    let parts = |slot: Option<i32>, whole: i64| -> Vec<Part> {
        let count = |statuses: &[&str]| {
            sum(groups, |group| {
                slot.is_none_or(|slot| slot == group.slot) && statuses.contains(&&*group.status)
            })
        };
        SERIES.iter().map(|(name, statuses)| Part::new(name, count(statuses), whole)).collect()
    };
    Timeline {
        ticks: (0..=lines).rev().map(|line| line * step).collect(),
        totals: parts(None, sum(groups, |_| true)),
        bars: slots.map(|slot| (slot, parts(Some(slot), lines * step))).collect(),
    }
}
