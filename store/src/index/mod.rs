//! Everything that can be worked out from the archive, arranged for reading.

mod apply;
mod departure;
mod groups;
mod kv;
mod numbering;
mod pending;
mod recent;
mod roots;
pub(crate) mod rows;

use std::hash::{BuildHasher, RandomState};

use compeer_protocol::{ArticleNumber, ContentPrefix, Edition, ShortKey};
pub(crate) use groups::{GroupId, GroupState, Groups, Status};
pub(crate) use kv::Kv;
pub use kv::Order;
use parking_lot::RwLock;
use recent::Recent;
use roots::Roots;
use rows::{Held, Known, decode, encode, key};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Mark, Result, Seq, archive::Loss, place::Place};

/// How much change is gathered in memory before it is written.
pub(crate) const FLUSH_BYTES: usize = 24 << 20;

pub(crate) struct Index {
    pub(crate) kv: Kv,
    pub(crate) groups: Groups,
    pub(crate) progress: Progress,
    pub(crate) recent: Recent,
    pub(crate) roots: Roots,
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
    /// In every group, new numbers are above this.
    pub(crate) floor: ArticleNumber,
    lapses: u32,
    /// Times that an article which was known has ceased to be.
    pub(crate) forgettings: u64,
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
    /// Articles that are withheld until a sound copy comes.
    pub damaged: u64,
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
        let kv = Kv::open(place, key::ARTICLE)?;
        let progress = match kv.get(key::PROGRESS)? {
            Some(bytes) if decode::<u32>(&bytes)? == rows::VERSION => decode(&bytes)?,
            Some(_) => return Err(Error::Index("it is of another version".into())),
            None => Progress { version: rows::VERSION, epoch: RandomState::new().hash_one(()), ..Progress::default() },
        };
        let states = kv.range(&key::group(GroupId(0)), &key::group(GroupId(u32::MAX)), Order::Up);
        let groups = Groups::from_states(states.map(|row| decode(&row?.1)).collect::<Result<_>>()?);
        Ok(Self { kv, groups, progress, recent: Recent::default(), roots: Roots::default() })
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.kv.get(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    pub(crate) fn known(&self, key: ShortKey) -> Result<Option<Known>> {
        let is_lapsed = |known: &Known| matches!(known, Known::Expired(lapses) if *lapses < self.progress.lapses);
        Ok(self.get(&key::article(key))?.filter(|known| !is_lapsed(known)))
    }

    pub(crate) fn loss(&self, key: ShortKey) -> Result<Option<Loss>> {
        if self.progress.totals.damaged == 0 { Ok(None) } else { self.get(&key::loss(key)) }
    }

    /// The records of an article that has had more than one, oldest first. The served one may be left out.
    pub(crate) fn copies(&self, key: ShortKey) -> Result<Vec<(Seq, ContentPrefix)>> {
        let rows = self.kv.range(&key::copy(key, Seq(0)), &key::copy(key, Seq(u64::MAX)), Order::Up);
        rows.map(|row| row.and_then(|(key, content)| Ok((key::seq_ending(&key), decode(&content)?)))).collect()
    }

    /// The last number drawn in a group, or passed over.
    pub(crate) fn last_number(&self, name: &str) -> ArticleNumber {
        self.groups.named(name).map(|(_, state)| state.last).unwrap_or_default().max(self.progress.floor)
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

    /// Whether any record, or much else, has come since the last flush.
    pub(crate) fn has_much_pending(&self) -> bool {
        let flushed = self.get::<Progress>(key::PROGRESS).ok().flatten();
        !self.kv.is_nearly_flushed() || flushed.is_none_or(|flushed| flushed.seq < self.progress.seq)
    }

    fn put(&mut self, key: &[u8], value: &impl Serialize) {
        self.kv.set(key, Some(&encode(value)));
    }

    /// Writes what is pending. Nobody may change the index meanwhile, but anybody may read it.
    pub(crate) fn flush(lock: &RwLock<Self>) -> Result<()> {
        {
            let Self { kv, groups, progress, .. } = &mut *lock.write();
            groups.take_changed().into_iter().for_each(|id| kv.set(&key::group(id), Some(&encode(groups.get(id)))));
            kv.set(key::PROGRESS, Some(&encode(progress)));
        }
        lock.read().kv.write_pending()?;
        lock.write().kv.forget_pending();
        Ok(())
    }
}
