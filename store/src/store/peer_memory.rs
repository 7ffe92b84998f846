//! What the ledger remembers of each peer, so that a sync does not repeat the work of the last one.

use std::{io, sync::Arc};

use compeer_protocol::{
    ShortKey,
    mesh::NodeId,
    pyramid::{Cell, Tally},
    reconcile::Memory,
};
use serde::Serialize;

use super::{
    ledger::{COPIES_OF_PEER, PEER, Rows},
    state::Store,
};
use crate::{base::error::Result, index::kv::values::encode};

/// At most this many cells and refusals are remembered of one peer. Further ones are compared, or asked for, again.
const MAX_ROWS_OF_A_PEER: u64 = 1_000_000;

/// The kinds of row that the ledger has for a peer. The byte follows the peer's id in the key.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum RowKind {
    /// The peer's tally of a cell in which it has nothing more for this node.
    Settled = b'S',
    /// An article that is not to be asked of the peer.
    Refused = b'R',
    /// How many settled cells and refusals there are.
    Count = b'N',
    /// The mark up to which this node's cancels have been followed.
    Followed = b'M',
    /// All articles that are put off.
    PutOff = b'P',
}

/// What a node has learnt in pulling from one peer: settled cells, and articles that it refused.
pub struct PeerMemory {
    pub(super) store: Arc<Store>,
    prefix: Vec<u8>,
}

impl PeerMemory {
    /// Opens the memory of one peer.
    /// It is emptied if it was learnt under other `terms`, or if an article has since ceased to be known.
    pub fn open(store: Arc<Store>, peer: NodeId, terms: &impl Serialize) -> Result<Self> {
        Self::open_at(store, [PEER, peer.as_bytes()].concat(), terms)
    }

    /// Opens a second memory of one peer, for comparing copies and not articles.
    pub fn open_for_copies(store: Arc<Store>, peer: NodeId, terms: &impl Serialize) -> Result<Self> {
        Self::open_at(store, [COPIES_OF_PEER, peer.as_bytes()].concat(), terms)
    }

    fn open_at(store: Arc<Store>, prefix: Vec<u8>, terms: &impl Serialize) -> Result<Self> {
        let forgettings = store.index.read().progress.forgettings;
        let memory = Self { store, prefix };
        let rows = memory.rows();
        let terms = blake3::hash(&encode(&(forgettings, terms))).as_bytes()[..16].to_vec();
        if rows.get(&memory.prefix)?.is_none_or(|old| old != terms) {
            rows.remove_all(&memory.prefix)?;
            rows.insert(memory.prefix.clone(), terms)?;
        }
        Ok(memory)
    }

    pub(super) fn rows(&self) -> &Rows {
        &self.store.ledger.rows
    }

    pub(super) fn key(&self, kind: RowKind, value: &impl Serialize) -> Vec<u8> {
        [&self.prefix[..], &[kind as u8], &encode(value)].concat()
    }

    fn count_key(&self) -> Vec<u8> {
        self.key(RowKind::Count, &())
    }

    fn count(&self) -> Result<u64> {
        let bytes = self.rows().get(&self.count_key())?;
        Ok(bytes.and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default())
    }

    pub(super) fn forget(&self, key: &[u8]) -> Result<()> {
        if self.rows().remove(key)? {
            self.rows().insert(self.count_key(), encode(&self.count()?.saturating_sub(1)))?;
        }
        Ok(())
    }

    /// Writes a row, unless the peer has its full number of them. There is a limit since the peer chooses the keys.
    fn remember(&self, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
        let count = self.count()?;
        if count >= MAX_ROWS_OF_A_PEER && self.rows().get(&key)?.is_none() {
            return Ok(());
        }
        let is_new = self.store.ledger.write(key, value, self.store.last_seq())?;
        if is_new {
            self.rows().insert(self.count_key(), encode(&(count + 1)))?;
        }
        Ok(())
    }

    /// Records cells with the peer's tally of each.
    pub fn settle(&self, cells: &[(Cell, Tally)]) -> Result<()> {
        for (cell, tally) in cells {
            self.remember(self.key(RowKind::Settled, cell), encode(tally))?;
        }
        Ok(())
    }

    /// Keeps an article from being asked of this peer again.
    pub fn refuse(&self, key: ShortKey) -> Result<()> {
        self.remember(self.key(RowKind::Refused, &key), Vec::new())
    }
}

impl Memory for PeerMemory {
    fn knows(&self, key: ShortKey) -> io::Result<bool> {
        Ok(self.store.knows(key)? || self.rows().get(&self.key(RowKind::Refused, &key))?.is_some())
    }

    fn settled(&self, cell: Cell) -> io::Result<Option<Tally>> {
        Ok(self.rows().get(&self.key(RowKind::Settled, &cell))?.and_then(|bytes| postcard::from_bytes(&bytes).ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::{NOW, key};

    #[test]
    fn one_peer_cannot_fill_the_ledger() {
        let store = Store::in_memory(&Arc::default(), NOW).unwrap();
        let [greedy, other] = [1, 2].map(|peer| PeerMemory::open(store.clone(), [peer; 32].into(), &"terms").unwrap());
        greedy.rows().insert(greedy.count_key(), encode(&(MAX_ROWS_OF_A_PEER - 2))).unwrap();
        for id in [1, 1, 2, 3] {
            greedy.refuse(key(id).short()).unwrap();
            other.refuse(key(id).short()).unwrap();
        }
        assert_eq!([1, 2, 3].map(|id| greedy.knows(key(id).short()).unwrap()), [true, true, false]);
        assert!(other.knows(key(3).short()).unwrap());
    }
}
