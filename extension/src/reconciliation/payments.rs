//! Keeping what `postage.reconcile_payments` found. It reads the user's table itself, in SQL,
//! because it must do so with the caller's rights.

use foldhash::HashSet;
use postage_core::Vocabulary;
use postage_core::ids::{SourceId, hash64};
use postage_core::reconciliation::Sort;

use super::findings::Finding;
use super::{Origin, PAGE, Period, Run, RunRow};

/// No source has this id.
const PAYMENTS: SourceId = SourceId::NONE;

/// `found` is all that holds now, within the period and among the open findings.
pub fn record(origin: Origin, period: Period, counts: (i64, i64), found: Vec<Finding>) -> RunRow {
    let compared = [origin.name.as_bytes(), &counts.0.to_be_bytes(), &counts.1.to_be_bytes()];
    let content = (found.iter())
        .map(|finding| hash64(&[finding.subject.as_bytes(), finding.detail.as_bytes()]))
        .fold(hash64(&compared), i64::wrapping_add);
    let mut run = Run::of(PAYMENTS, origin, content, period, counts);
    let holding: HashSet<_> = found.iter().map(Finding::identity).collect();
    run.recheck(Sort::ALL, |open| {
        let gone = open.iter().filter(|open| !holding.contains(&open.finding.identity()));
        gone.map(|open| open.id).collect()
    });
    for page in found.chunks(PAGE) {
        run.record(page, Vec::new(), |_| false);
    }
    run.result()
}
