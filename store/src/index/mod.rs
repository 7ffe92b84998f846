//! Everything that can be worked out from the archive, arranged for reading.

mod apply;
mod groups;
mod kv;
mod numbering;
pub(crate) mod rows;

use std::hash::{BuildHasher, RandomState};

use compeer_protocol::{Edition, ShortKey};
pub(crate) use groups::{GroupId, GroupState, Groups, Status};
pub(crate) use kv::Kv;
pub use kv::Order;
use parking_lot::RwLock;
use rows::{Held, Known, decode, encode, key};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Mark, Result, Seq, place::Place};

/// How much change is gathered in memory before it is written.
pub(crate) const FLUSH_BYTES: usize = 24 << 20;

pub(crate) struct Index {
    pub(crate) kv: Kv,
    pub(crate) groups: Groups,
    pub(crate) progress: Progress,
}

/// How much of the archive the index has taken in.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Progress {
    version: u32,
    /// Drawn anew at each rebuild, which voids what was concluded from the old index.
    pub(crate) epoch: u64,
    pub(crate) seq: Seq,
    /// Events about articles since that record.
    pub(crate) step: u32,
    pub(crate) frame: u64,
    pub(crate) totals: Totals,
}

impl Progress {
    pub(crate) fn mark(&self) -> Mark {
        Mark { seq: self.seq, step: self.step }
    }
}

/// What a store holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// By narrowest edition.
    articles: [u64; 3],
    /// The text of the articles, before compression.
    pub bytes: u64,
    /// Copies kept because they differ from the one that is served.
    pub variants: u64,
}

impl Totals {
    /// How many articles an edition serves.
    pub fn articles(&self, edition: Edition) -> u64 {
        self.articles[..=edition as usize].iter().sum()
    }
}

impl Index {
    /// Starts afresh if the one there is unreadable or of another version.
    pub(crate) fn open(place: &Place) -> Result<Self> {
        Self::load(place).or_else(|error| {
            tracing::warn!("the index is unusable and will be rebuilt: {error}");
            Self::create(place)
        })
    }

    pub(crate) fn create(place: &Place) -> Result<Self> {
        place.discard()?;
        Self::load(place)
    }

    pub(crate) fn load(place: &Place) -> Result<Self> {
        let kv = Kv::open(place)?;
        let progress = match kv.get(key::PROGRESS)? {
            Some(bytes) if decode::<u32>(&bytes)? == rows::VERSION => decode(&bytes)?,
            Some(_) => return Err(Error::Index("it is of another version".into())),
            None => Progress { version: rows::VERSION, epoch: RandomState::new().hash_one(()), ..Progress::default() },
        };
        let states = kv.range(&key::group(GroupId(0)), &key::group(GroupId(u32::MAX)), Order::Up);
        let groups = Groups::from_states(states.map(|row| decode(&row?.1)).collect::<Result<_>>()?);
        Ok(Self { kv, groups, progress })
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.kv.get(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    pub(crate) fn known(&self, key: ShortKey) -> Result<Option<Known>> {
        self.get(&key::article(key))
    }

    pub(crate) fn held(&self, key: ShortKey) -> Result<Option<Held>> {
        Ok(if let Some(Known::Held(held)) = self.known(key)? { Some(held) } else { None })
    }

    /// Whether it has a tombstone that can be lifted.
    pub(crate) fn is_withheld(&self, key: ShortKey) -> Result<bool> {
        Ok(self.kv.get(&key::withheld(key))?.is_some() && self.held(key)?.is_none())
    }

    pub(crate) fn marks_after(&self, after: Mark, limit: usize) -> Result<Vec<(Mark, ShortKey)>> {
        let rows = self.kv.range(&key::mark(after), &key::mark(Mark::END), Order::Up).map(|row| {
            let (mark, key) = row?;
            Ok((key::mark_in(&mark).ok_or_else(|| Error::Index("a key is cut short".into()))?, decode(&key)?))
        });
        rows.filter(|row| !matches!(row, Ok((mark, _)) if *mark == after)).take(limit).collect()
    }

    fn put(&mut self, key: &[u8], value: &impl Serialize) {
        self.kv.set(key, Some(&encode(value)));
    }

    /// Writes what is pending. Nobody may change the index meanwhile, but anybody may read it.
    pub(crate) fn flush(lock: &RwLock<Self>) -> Result<()> {
        {
            let Self { kv, groups, progress } = &mut *lock.write();
            groups.take_changed().into_iter().for_each(|id| kv.set(&key::group(id), Some(&encode(groups.get(id)))));
            kv.set(key::PROGRESS, Some(&encode(progress)));
        }
        lock.read().kv.write_pending()?;
        lock.write().kv.forget_pending();
        Ok(())
    }
}
