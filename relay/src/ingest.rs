//! Group commit: whatever arrives during one commit goes into the next, so nothing waits for a timer.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use postage_client::{Connection, relay::Authentic, trouble::Trouble};
use postage_signatures::{Kept, Provider};
use tokio::sync::{Notify, oneshot};

use crate::{body::Body, outcome::Outcome};

/// With two, one slow commit does not hold up every request. More would only split the groups.
pub const CONNECTIONS: usize = 2;

const MAX_WAITING_PER_SOURCE: usize = 1024;
const MAX_GROUP_REQUESTS: usize = 512;
/// A group ends with the request that passes this.
const MAX_GROUP_BYTES: usize = 2 << 20;

pub struct Verified {
    pub provider: Provider,
    pub key_id: String,
    pub kept: Kept,
    pub body: Body,
    pub arrived_at: Instant,
}

struct Waiting {
    request: Verified,
    answer: oneshot::Sender<Outcome>,
}

#[derive(Default)]
pub struct Ingest {
    /// One queue for each source that has requests waiting. They take turns.
    queues: Mutex<VecDeque<VecDeque<Waiting>>>,
    arrived: Notify,
    /// Connections that have nothing to store.
    idle: AtomicUsize,
    /// Wakes a worker.
    pub stored: Notify,
}

impl Ingest {
    /// Ends once the request is committed, or its commit has failed or is in doubt.
    pub async fn submit(&self, request: Verified) -> Outcome {
        let (answer, outcome) = oneshot::channel();
        {
            let mut queues = self.queues();
            let source = &request.body.source;
            match queues.iter_mut().find(|queue| Arc::ptr_eq(&queue[0].request.body.source, source))
            {
                Some(queue) if queue.len() >= MAX_WAITING_PER_SOURCE => return Outcome::Overloaded,
                Some(queue) => queue.push_back(Waiting { request, answer }),
                None => queues.push_back(VecDeque::from([Waiting { request, answer }])),
            }
        }
        self.arrived.notify_one();
        outcome.await.unwrap_or(Outcome::Unavailable)
    }

    pub async fn run(&self, mut connection: Connection, patience: Duration) {
        let mut trouble = Trouble::default();
        // Connects, and reports a database that cannot work before any request meets it.
        trouble.note("ingest", connection.ingest_many(&[]).await);
        loop {
            let group = self.take_group();
            if group.is_empty() {
                self.idle.fetch_add(1, Relaxed);
                self.arrived.notified().await;
                self.idle.fetch_sub(1, Relaxed);
                continue;
            }
            let requests: Vec<_> = group.iter().map(|waiting| waiting.request.borrowed()).collect();
            // Dropping a request answers it as unavailable.
            if let Some(outcomes) = trouble.note("ingest", connection.ingest_many(&requests).await)
            {
                for (waiting, outcome) in group.into_iter().zip(outcomes) {
                    let _ = waiting.answer.send(Outcome::Ingested(outcome));
                }
                self.stored.notify_one();
            }
            self.queues().retain_mut(|queue| {
                while queue
                    .pop_front_if(|first| first.request.arrived_at.elapsed() > patience)
                    .is_some()
                {}
                !queue.is_empty()
            });
        }
    }

    pub fn is_idle(&self) -> bool {
        self.idle.load(Relaxed) == CONNECTIONS
    }

    fn take_group(&self) -> Vec<Waiting> {
        let mut queues = self.queues();
        let (mut group, mut bytes) = (Vec::new(), 0);
        while group.len() < MAX_GROUP_REQUESTS
            && bytes < MAX_GROUP_BYTES
            && let Some(mut queue) = queues.pop_front()
        {
            let waiting = queue.pop_front().expect("no queue is empty");
            bytes += waiting.request.body.bytes.len();
            group.push(waiting);
            if !queue.is_empty() {
                queues.push_back(queue);
            }
        }
        group
    }

    fn queues(&self) -> MutexGuard<'_, VecDeque<VecDeque<Waiting>>> {
        self.queues.lock().expect("no holder panics")
    }
}

impl Verified {
    fn borrowed(&self) -> Authentic<'_> {
        let Self { provider, key_id, kept, body, .. } = self;
        Authentic {
            source: &body.source.name,
            provider: *provider,
            key_id,
            kept,
            body: &body.bytes,
        }
    }
}
