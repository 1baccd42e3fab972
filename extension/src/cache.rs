//! Settings that a connection keeps between calls, since each lookup costs a tenth of a `reserve`.

use std::cell::RefCell;
use std::hash::Hash;

use foldhash::HashMap;

use crate::pg::session;

const MAX_ENTRIES: usize = 10_000;

/// Emptied whenever any connection commits [`session::settings_changed`].
pub struct Cache<K, V>(RefCell<(u64, HashMap<K, V>)>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn get<E>(&self, key: K, read: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        // A transaction that keeps its snapshot must neither see newer values nor leave older ones.
        if !session::is_read_committed() {
            return read();
        }
        let generation = session::generation();
        {
            let (of, entries) = &mut *self.0.borrow_mut();
            if *of != generation || entries.len() >= MAX_ENTRIES {
                *of = generation;
                entries.clear();
            }
            if let Some(value) = entries.get(&key) {
                return Ok(value.clone());
            }
        }
        let value = read()?;
        self.0.borrow_mut().1.insert(key, value.clone());
        Ok(value)
    }
}
