//! Applying the retention rules, a small batch at a time.
//!
//! Each rule's cursor hands the time that has become due to a queue of ranges. A range with rows
//! that must stay for now goes back on the queue, so the cursor never waits and never returns.

use postage_core::ids::{MessageId, SourceId, WalletId};
use postage_core::moment::{Moment, Span};
use postage_core::retention::Content;

use super::purge::{Addressed, Fate, Mode, Purge, StoredRequest, firsts};
use crate::pg::session;
use crate::pg::statement::statement;
use crate::pg::value::{Word, column};

const ROWS_PER_BATCH: i64 = 500;
const BATCHES_PER_ROUND: usize = 8;
const CHECKPOINTS_PER_ROUND: i64 = 20_000;
const FIRST_RETRY: Span = Span::seconds(60);
const LAST_RETRY: Span = Span::hours(24);

/// Rows after `after`, up to and including `until`.
#[derive(Clone, Copy)]
struct Range {
    what: Content,
    source: SourceId,
    wallet: WalletId,
    after: Moment,
    until: Moment,
    tries: i32,
}

/// One round. Returns whether more is due.
pub fn apply() -> bool {
    let is_behind = advance_cursors();
    let mut purge = None;
    for _ in 0..BATCHES_PER_ROUND {
        let now = session::clock();
        let Some((Word(what), source, wallet, after, until, tries)) =
            statement!(retention, take_range).first((now,))
        else {
            return is_behind;
        };
        let range = Range { what, source, wallet, after, until, tries };
        let batch = Range { until: range.end_of_batch(), ..range };
        if batch.until < until {
            Range { after: batch.until, ..range }.queue(now);
        }
        let purge = purge.get_or_insert_with(|| Purge::new(Mode::Retention, session::actor(None)));
        if batch.sweep(purge).iter().any(|fate| *fate != Fate::Dropped) {
            let delay = Span(FIRST_RETRY.0 << tries.min(20)).min(LAST_RETRY);
            Range { tries: tries + 1, ..batch }.queue(now + delay);
        }
    }
    true
}

/// Returns whether a cursor could go further at once.
fn advance_cursors() -> bool {
    let now = session::clock();
    let behind: Vec<(Word<Content>, SourceId, Moment, Moment)> =
        statement!(retention, behind).rows((now,));
    if behind.is_empty() {
        return false;
    }
    // A transaction that is still open may yet commit rows as old as itself.
    let (oldest,): (Option<Moment>,) = statement!(retention, oldest_transaction).one(());
    let mut is_behind = false;
    for (Word(what), source, after, cutoff) in behind {
        let mut until = oldest.map_or(cutoff, |oldest| oldest.min(cutoff));
        if until <= after {
            continue;
        }
        let spans: Vec<(WalletId, Moment, Moment)> = if what == Content::Addresses {
            let nth = (after, until, CHECKPOINTS_PER_ROUND);
            if let Some((end,)) = statement!(retention, nth_checkpoint).first(nth) {
                (until, is_behind) = (end, true);
            }
            statement!(retention, reserved_between).rows((after, until))
        } else {
            vec![(WalletId::NONE, after, until)]
        };
        queue(what, source, now, 0, &spans);
        statement!(retention, advance).run((Word(what), source, until));
    }
    is_behind
}

fn queue(
    what: Content,
    source: SourceId,
    due_at: Moment,
    tries: i32,
    spans: &[(WalletId, Moment, Moment)],
) {
    statement!(retention, add_ranges).run((
        Word(what),
        source,
        due_at,
        tries,
        column(spans, |span| span.0),
        column(spans, |span| span.1),
        column(spans, |span| span.2),
    ));
}

impl Range {
    fn queue(self, due_at: Moment) {
        queue(self.what, self.source, due_at, self.tries, &[(self.wallet, self.after, self.until)]);
    }

    fn end_of_batch(self) -> Moment {
        let nth = (self.after, self.until, ROWS_PER_BATCH - 1);
        let end: Option<(Moment,)> = match self.what {
            Content::Bodies => statement!(retention, nth_request).first(nth),
            Content::Receipts => statement!(retention, nth_send).first(nth),
            Content::DismissedEvents => statement!(retention, nth_event).first(nth),
            Content::Addresses => {
                statement!(retention, nth_message).first((nth.0, nth.1, nth.2, self.wallet))
            }
        };
        end.map_or(self.until, |(end,)| end)
    }

    fn sweep(self, purge: &Purge) -> Vec<Fate> {
        let Self { source, wallet, after, until, .. } = self;
        match self.what {
            Content::Bodies => {
                let mut requests: Vec<StoredRequest> =
                    statement!(retention, requests).rows((after, until, source));
                requests.sort_unstable();
                purge.bodies(&requests)
            }
            Content::Addresses => {
                let rows = statement!(retention, messages).rows((after, until, wallet));
                let message =
                    |(wallet, reserved_at, reference, recipient, is_unapplied)| Addressed {
                        id: MessageId { wallet, reserved_at },
                        reference,
                        recipient,
                        is_unapplied,
                    };
                purge.addresses(&rows.into_iter().map(message).collect::<Vec<_>>())
            }
            Content::Receipts => {
                purge.receipts(&firsts(statement!(retention, sends).rows((after, until))))
            }
            Content::DismissedEvents => {
                let ids = firsts(statement!(retention, events).rows((after, until, source)));
                purge.unmatched_events(&ids)
            }
        }
    }
}
