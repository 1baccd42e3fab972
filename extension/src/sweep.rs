//! Where to start reading a queue.
//!
//! Finished rows stay in a queue's index for as long as any old snapshot can see them, so reading
//! from the start gets ever slower. Reading on from the last position stays flat, but misses rows
//! that committed late or were put back. So the start is swept too, for a twentieth of the time.

use std::cell::Cell;
use std::thread::LocalKey;
use std::time::{Duration, Instant};

/// A sweep this quick is worth making whenever there is nothing else to do.
const QUICK: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
pub struct Sweep {
    position: i64,
    last: Option<(Instant, Duration)>,
}

impl Sweep {
    pub const NEW: Self = Self { position: i64::MIN, last: None };
}

/// Reads the first rows of a round, from the position that `read` is given.
pub fn start<T>(queue: &'static LocalKey<Cell<Sweep>>, read: impl Fn(i64) -> Vec<T>) -> Vec<T> {
    let sweep = queue.get();
    if let Some((at, took)) = sweep.last
        && at.elapsed() < took * 20
    {
        let rows = read(sweep.position);
        if !rows.is_empty() || took > QUICK {
            return rows;
        }
    }
    let started = Instant::now();
    let rows = read(i64::MIN);
    queue.set(Sweep { last: Some((Instant::now(), started.elapsed())), ..sweep });
    rows
}

pub fn reached(queue: &'static LocalKey<Cell<Sweep>>, position: i64) {
    queue.set(Sweep { position, ..queue.get() });
}
