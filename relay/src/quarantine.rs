//! Tells the database of refused requests, after the answer and on a connection of its own.
//!
//! Several providers never retry a 401, so a wrong key on our side would lose their events.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use postage_client::{Connection, trouble::Trouble};
use postage_signatures::{Kept, Refusal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::{server::Relay, sources::SourceState};

const REQUESTS_PER_SECOND: u32 = 50;
const BYTES_PER_SECOND: u32 = 512 << 10;
/// How many seconds' allowance may be spent at once.
const BURST: Duration = Duration::from_secs(20);
const MAX_WAITING_BYTES: usize = 16 << 20;
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// One source's share of the quarantine.
#[derive(Default)]
pub struct Allowance {
    /// Until when the allowance is spent.
    spent_until: Mutex<Option<Instant>>,
    pub kept: AtomicI64,
    pub dropped: AtomicI64,
}

impl Allowance {
    fn spend(&self, bytes: u32) -> bool {
        let second = Duration::from_secs(1);
        let cost = (second / REQUESTS_PER_SECOND).max(second * bytes / BYTES_PER_SECOND);
        let now = Instant::now();
        let mut spent_until = self.spent_until.lock().expect("no holder panics");
        let until = spent_until.unwrap_or(now).max(now) + cost;
        let is_allowed = until <= now + BURST;
        if is_allowed {
            *spent_until = Some(until);
        }
        is_allowed
    }
}

pub struct Suspect {
    source: Arc<SourceState>,
    refusal: Refusal,
    kept: Kept,
    body: Vec<u8>,
    _room: OwnedSemaphorePermit,
}

pub struct Quarantine {
    room: Arc<Semaphore>,
    /// `None` asks the writer to finish.
    sender: mpsc::UnboundedSender<Option<Suspect>>,
}

impl Quarantine {
    pub fn new() -> (Self, mpsc::UnboundedReceiver<Option<Suspect>>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self { room: Arc::new(Semaphore::new(MAX_WAITING_BYTES)), sender }, receiver)
    }

    /// Never waits. `kept` is only called for a request that fits the caps.
    pub fn offer(
        &self,
        source: &Arc<SourceState>,
        refusal: Refusal,
        body: &[u8],
        kept: impl FnOnce() -> Kept,
    ) {
        let size = |bytes: usize| u32::try_from(bytes).unwrap_or(u32::MAX);
        let admit = || {
            let kept = source.quarantine.spend(size(body.len())).then(kept)?;
            let bytes = size_of::<Suspect>() + body.len() + kept.query.len() + kept.headers.len();
            let _room = Arc::clone(&self.room).try_acquire_many_owned(size(bytes)).ok()?;
            let source = Arc::clone(source);
            self.sender
                .send(Some(Suspect { source, refusal, kept, body: body.to_vec(), _room }))
                .ok()
        };
        if admit().is_none() {
            source.quarantine.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Makes [`run`] end once it has written what is waiting.
    pub fn finish(&self) {
        let _ = self.sender.send(None);
    }
}

pub async fn run(
    relay: &Relay,
    mut suspects: mpsc::UnboundedReceiver<Option<Suspect>>,
    mut connection: Connection,
) {
    let mut trouble = Trouble::default();
    let mut ticks = tokio::time::interval(REPORT_INTERVAL);
    loop {
        tokio::select! {
            suspect = suspects.recv() => {
                let Some(Suspect { source, refusal, kept, body, _room }) = suspect.flatten() else {
                    return report_refusals(relay, &mut connection, &mut trouble).await;
                };
                let result = connection.quarantine(&source.name, &kept, &body, refusal.name()).await;
                let is_kept = trouble.note("quarantine", result) == Some(true);
                let Allowance { kept, dropped, .. } = &source.quarantine;
                if is_kept { kept } else { dropped }.fetch_add(1, Relaxed);
            }
            _ = ticks.tick() => report_refusals(relay, &mut connection, &mut trouble).await,
        }
    }
}

async fn report_refusals(relay: &Relay, connection: &mut Connection, trouble: &mut Trouble) {
    let loaded = relay.loaded();
    let states = loaded.sources.values().map(|source| &source.state);
    let pending: Vec<_> = states
        .flat_map(|state| {
            state.unreported.read().map(move |(outcome, count)| (state, outcome, count))
        })
        .filter(|&(_, _, count)| count > 0)
        .collect();
    let rows: Vec<_> = pending
        .iter()
        .map(|&(state, outcome, count)| (&*state.name, outcome.name(), count))
        .collect();
    if !rows.is_empty()
        && trouble.note("quarantine", connection.count_refusals(&rows).await).is_some()
    {
        for (state, outcome, count) in pending {
            tracing::warn!("source {}: refused {count} as {}", state.name, outcome.name());
            state.unreported.add(outcome, -count);
        }
    }
}
