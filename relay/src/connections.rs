//! Bounds the open connections. When they run out the least useful one goes, so that idle and
//! dribbling clients cannot lock a provider out.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use tokio::task::{AbortHandle, Id};

use crate::sources::SourceState;

pub const MAX_CONNECTIONS: u64 = 2048;

/// An unfinished handshake can hold 64 KiB.
pub const MAX_TLS_CONNECTIONS: u64 = 1280;

/// For the database, the admin port, SNS and key files.
pub const SPARE_FILES: u64 = 128;

/// Longer than the 60 seconds for which load balancers keep a connection idle.
const PATIENCE: Duration = Duration::from_secs(75);

/// How much younger an authentic request makes its connection look.
const CREDIT: Duration = Duration::from_secs(10);

/// An upload that takes longer than this gives way to one that needs its memory.
const SLOW_UPLOAD: Duration = Duration::from_secs(1);

struct Slot {
    task: AbortHandle,
    /// When it opened or last began a request.
    active_at: Instant,
    /// The lowest goes first.
    rank: Instant,
    /// The source whose memory an unfinished body holds.
    upload: Option<Arc<SourceState>>,
}

pub struct Connections {
    limit: usize,
    slots: Mutex<HashMap<Id, Slot>>,
}

impl Connections {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, slots: Mutex::default() })
    }

    pub fn count(&self) -> usize {
        self.slots().len()
    }

    /// Runs a connection as a task, which the other methods know as the current one.
    pub fn spawn(self: &Arc<Self>, connection: impl Future<Output = ()> + Send + 'static) {
        if self.count() >= self.limit {
            self.close_first(|slot| Some(slot.rank));
        }
        let this = Arc::clone(self);
        let task = tokio::spawn(async move {
            connection.await;
            this.slots().remove(&tokio::task::id());
        });
        let now = Instant::now();
        let slot = Slot { task: task.abort_handle(), active_at: now, rank: now, upload: None };
        self.slots().insert(task.id(), slot);
    }

    pub fn note_request(&self, now: Instant) {
        self.update(|slot| slot.active_at = now);
    }

    pub fn note_authentic(&self) {
        self.update(|slot| slot.rank = slot.active_at + CREDIT);
    }

    pub fn note_upload(&self, source: Option<&Arc<SourceState>>) {
        self.update(|slot| slot.upload = source.cloned());
    }

    /// Closes the slowest other upload, of one source or of any. False if none is slow.
    pub fn close_slow_upload(&self, source: Option<&SourceState>) -> bool {
        let current = tokio::task::id();
        self.close_first(|slot| {
            let holder = slot.upload.as_deref().filter(|_| slot.task.id() != current)?;
            let is_eligible = source.is_none_or(|source| std::ptr::eq(source, holder));
            (is_eligible && slot.active_at.elapsed() > SLOW_UPLOAD).then_some(slot.active_at)
        })
    }

    /// One sweep stands in for a timer on every handshake, head, body and answer.
    pub fn close_overdue(&self) {
        let mut slots = self.slots();
        let overdue = slots.extract_if(|_, slot| slot.active_at.elapsed() > PATIENCE);
        overdue.for_each(|(_, slot)| slot.task.abort());
    }

    fn close_first(&self, order: impl Fn(&Slot) -> Option<Instant>) -> bool {
        let mut slots = self.slots();
        let ordered = slots.iter().filter_map(|(&id, slot)| Some((order(slot)?, id)));
        let first = ordered.min_by_key(|&(at, _)| at);
        first.and_then(|(_, id)| slots.remove(&id)).map(|slot| slot.task.abort()).is_some()
    }

    fn update(&self, change: impl FnOnce(&mut Slot)) {
        self.slots().get_mut(&tokio::task::id()).map(change);
    }

    fn slots(&self) -> MutexGuard<'_, HashMap<Id, Slot>> {
        self.slots.lock().expect("no holder panics")
    }
}
