//! A fixed amount of memory, for replies that their clients have not read yet.

use std::{cmp::Reverse, collections::HashMap, ops::Range, sync::Arc};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Memory that never makes a caller wait: when it is full, it discards the entry with the largest product of size
/// and time unread. So a client that never reads loses its own reply, and holds nobody up.
pub(super) struct Pool {
    capacity_bytes: usize,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    entries: HashMap<u64, Entry>,
    used_bytes: usize,
    last_id: u64,
}

struct Entry {
    bytes: Box<[u8]>,
    last_read: Instant,
}

/// A handle on bytes in a [`Pool`]. They stay until the handle is dropped or the pool needs the room.
pub(super) struct Kept {
    pool: Arc<Pool>,
    id: u64,
}

impl Pool {
    pub(super) fn new(capacity_bytes: usize) -> Arc<Self> {
        Arc::new(Self { capacity_bytes, contents: Mutex::default() })
    }

    pub(super) fn used_bytes(&self) -> usize {
        self.contents.lock().used_bytes
    }

    /// Keeps `bytes`, and discards other entries to make room. If they exceed the capacity, all others are discarded.
    pub(super) fn keep(self: &Arc<Self>, bytes: Vec<u8>) -> Kept {
        let entry = Entry { bytes: bytes.into(), last_read: Instant::now() };
        let mut contents = self.contents.lock();
        while contents.used_bytes + entry.bytes.len() > self.capacity_bytes
            && let Some(id) = contents.most_wasteful()
        {
            contents.remove(id);
        }
        contents.used_bytes += entry.bytes.len();
        contents.last_id += 1;
        let id = contents.last_id;
        contents.entries.insert(id, entry);
        Kept { pool: self.clone(), id }
    }
}

impl Contents {
    fn most_wasteful(&self) -> Option<u64> {
        let now = Instant::now();
        let waste = |entry: &Entry| entry.bytes.len() as u128 * (now - entry.last_read).as_nanos();
        self.entries.iter().max_by_key(|&(&id, entry)| (waste(entry), Reverse(id))).map(|(&id, _)| id)
    }

    fn remove(&mut self, id: u64) {
        if let Some(entry) = self.entries.remove(&id) {
            self.used_bytes -= entry.bytes.len();
        }
    }
}

impl Kept {
    /// Copies the kept bytes that lie in `range`. Returns `None` if there are none, or the pool has discarded them.
    pub(super) fn read(&self, range: Range<usize>) -> Option<Vec<u8>> {
        let mut contents = self.pool.contents.lock();
        let entry = contents.entries.get_mut(&self.id)?;
        entry.last_read = Instant::now();
        let piece = entry.bytes.get(range.start..range.end.min(entry.bytes.len()))?;
        if piece.is_empty() { None } else { Some(piece.to_vec()) }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        self.pool.contents.lock().remove(self.id);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn what_is_kept_stays_within_the_capacity(steps in vec((1..150usize, any::<bool>()), 1..40)) {
            let pool = Pool::new(100);
            let mut all = Vec::new();
            for (size, drops_the_oldest) in steps {
                let kept = pool.keep(vec![7; size]);
                prop_assert_eq!(kept.read(0..usize::MAX), Some(vec![7; size]));
                all.push(kept);
                let held_bytes: usize = all.iter().filter_map(|kept| kept.read(0..usize::MAX)).map(|bytes| bytes.len()).sum();
                prop_assert!(held_bytes <= size.max(100));
                prop_assert_eq!(held_bytes, pool.contents.lock().used_bytes);
                if drops_the_oldest {
                    all.remove(0);
                }
            }
        }
    }
}
