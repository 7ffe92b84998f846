//! Memory of a fixed size, for bytes that wait for their clients.

use std::{cmp::Reverse, collections::HashMap, ops::Range, sync::Arc};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Nobody waits for room here. Room is made by discarding what has lain unread the longest, weighed by its size.
/// So clients that never read lose their own bytes, and hold nobody up.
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

/// Bytes in a [`Pool`], until this is dropped or the pool needs the room.
pub(super) struct Kept {
    pool: Arc<Pool>,
    id: u64,
}

impl Pool {
    pub(super) fn new(capacity_bytes: usize) -> Arc<Self> {
        Arc::new(Self { capacity_bytes, contents: Mutex::default() })
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.contents.lock().used_bytes > self.capacity_bytes / 2
    }

    /// Bytes that exceed the whole capacity are kept alone.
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
    /// A copy of as much of `range` as there is. None if there is nothing, or the bytes have been discarded.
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
