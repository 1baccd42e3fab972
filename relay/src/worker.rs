//! Calls `process` and `maintain`. Any number of relays may do so at once.

use std::time::Duration;

use postage_client::{Connection, Error, trouble::Trouble};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::ingest::Ingest;

/// These calls hold up no request, so this only has to notice a server that is gone.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// Two workers collide on the messages at the edges of their batches, so long batches waste less.
const MAX_EVENTS: i32 = 25_000;

/// From one batch's start to the next. A batch has a fixed cost, so under load they should grow.
const BATCH_INTERVAL: Duration = Duration::from_millis(40);

/// For work that this relay did not store.
const IDLE_INTERVAL: Duration = Duration::from_millis(500);
const SPARE_INTERVAL: Duration = Duration::from_secs(2);
const RETRY_INTERVAL: Duration = Duration::from_millis(250);
const MAINTAIN_INTERVAL: Duration = Duration::from_secs(2);

/// The first worker does all that it can keep up with. The others are spares, which join in only
/// while batches outlast their interval: split between workers, small batches would cost more.
pub async fn process(mut connection: Connection, ingest: &Ingest, is_spare: bool) {
    static BEHIND: Notify = Notify::const_new();
    let mut trouble = Trouble::default();
    let mut max_events = MAX_EVENTS;
    loop {
        let started = Instant::now();
        let result = connection.process(max_events).await;
        max_events = match &result {
            // Growing slowly keeps most batches under a statement_timeout that one has met.
            Ok(_) => (max_events + max_events / 8 + 1).min(MAX_EVENTS),
            Err(Error::Refused { code, .. }) if code.starts_with("PS") => max_events,
            Err(Error::Refused { .. } | Error::InDoubt(_)) => (max_events / 4).max(1),
            Err(Error::Unreachable(_) | Error::Incompatible(_)) => max_events,
        };
        let is_behind = matches!(result, Ok(true)) && started.elapsed() >= BATCH_INTERVAL;
        // While providers wait for answers, a spare keeps to its timer and leaves them the processor.
        if is_behind && ingest.is_idle() {
            BEHIND.notify_waiters();
        }
        match trouble.note("process", result) {
            // Should the first worker be stuck, a spare's own timer finds the backlog.
            _ if is_spare && !is_behind => drop(timeout(SPARE_INTERVAL, BEHIND.notified()).await),
            Some(true) if max_events < MAX_EVENTS => continue,
            Some(true) => {}
            Some(false) => drop(timeout(IDLE_INTERVAL, ingest.stored.notified()).await),
            None => sleep(RETRY_INTERVAL).await,
        }
        if started.elapsed() < BATCH_INTERVAL {
            sleep_until(started + BATCH_INTERVAL).await;
        }
    }
}

pub async fn maintain(mut connection: Connection) {
    let mut trouble = Trouble::default();
    loop {
        if trouble.note("maintain", connection.maintain().await) != Some(true) {
            sleep(MAINTAIN_INTERVAL).await;
        }
    }
}
