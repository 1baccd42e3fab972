//! Reads request bodies within a fixed amount of memory, of which no source gets more than half.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};

use crate::{connections::Connections, outcome::Outcome, sources::SourceState};

/// A body this small is always taken: the limit on connections bounds these.
const FREE_BYTES: usize = 16 << 10;
const SOURCE_BYTES: usize = 24 << 20;

pub struct Memory {
    max_body_bytes: usize,
    source_bytes: usize,
    used: Arc<AtomicUsize>,
}

/// Counts against its source and the relay until it is dropped.
pub struct Body {
    pub bytes: Vec<u8>,
    pub source: Arc<SourceState>,
    charged: usize,
    used: Arc<AtomicUsize>,
}

impl Drop for Body {
    fn drop(&mut self) {
        self.used.fetch_sub(self.charged, Relaxed);
        self.source.body_bytes.fetch_sub(self.charged, Relaxed);
    }
}

impl Memory {
    pub fn new(max_body_bytes: usize) -> Self {
        Self {
            max_body_bytes,
            source_bytes: SOURCE_BYTES.max(2 * max_body_bytes),
            used: Arc::default(),
        }
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub async fn read(
        &self,
        mut incoming: Incoming,
        source: &Arc<SourceState>,
        connections: &Connections,
    ) -> Result<Body, Outcome> {
        let declared =
            incoming.size_hint().exact().map(|size| size.try_into().unwrap_or(usize::MAX));
        let limit = declared.unwrap_or(self.max_body_bytes);
        if limit > self.max_body_bytes {
            return Err(Outcome::TooLarge);
        }
        let (source, used) = (Arc::clone(source), Arc::clone(&self.used));
        let mut body = Body { bytes: Vec::new(), source, charged: 0, used };
        let read = async {
            while let Some(frame) = incoming.frame().await {
                let Ok(data) = frame.or(Err(Outcome::BrokenBody))?.into_data() else { continue };
                let needed = body.bytes.len() + data.len();
                if needed > limit {
                    return Err(Outcome::TooLarge);
                }
                // Memory follows what has arrived: a declared length costs its sender nothing.
                if needed > body.bytes.capacity() {
                    let capacity = if needed <= FREE_BYTES { FREE_BYTES } else { 2 * needed };
                    self.grow(&mut body, capacity.min(limit), connections).await?;
                }
                body.bytes.extend_from_slice(&data);
            }
            Ok(())
        };
        let result = read.await;
        if body.charged > 0 {
            connections.note_upload(None);
        }
        result.map(|()| body)
    }

    async fn grow(
        &self,
        body: &mut Body,
        capacity: usize,
        connections: &Connections,
    ) -> Result<(), Outcome> {
        if capacity > FREE_BYTES {
            let more = capacity - body.charged;
            loop {
                let source_is_full =
                    body.source.body_bytes.load(Relaxed) + more > self.source_bytes;
                if !source_is_full && self.used() + more <= 2 * self.source_bytes {
                    break;
                }
                if !connections.close_slow_upload(source_is_full.then_some(&body.source)) {
                    return Err(Outcome::Overloaded);
                }
                // Lets the closed connection give its memory back.
                tokio::task::yield_now().await;
            }
            self.used.fetch_add(more, Relaxed);
            body.source.body_bytes.fetch_add(more, Relaxed);
            body.charged = capacity;
            connections.note_upload(Some(&body.source));
        }
        body.bytes.reserve_exact(capacity - body.bytes.len());
        Ok(())
    }
}
