//! The index of articles: opening it, looking things up in it, and writing it to disk.

use std::hash::{BuildHasher, RandomState};

use compeer_protocol::{ArticleNumber, ContentPrefix, Edition, ShortKey, Time, pyramid::Period};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    groups::{GroupId, Groups},
    kv::{Kv, Order},
    recent::Recent,
    roots::Roots,
    rows::{self, Held, Known, Sums, decode, encode, key},
};
use crate::{
    archive::event::Loss,
    base::{
        error::{Error, Result},
        place::Place,
        position::{Mark, Seq},
    },
};

/// How much change is gathered in memory before it is written.
pub(crate) const FLUSH_BYTES: usize = 24 << 20;
/// A fact's name is part of a key, which fjall limits to 65,535 bytes.
pub(crate) const MAX_FACT_NAME_BYTES: usize = 64_000;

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
    /// A random number that is drawn anew at each rebuild, which voids whatever was concluded from the old index.
    pub(crate) epoch: u64,
    /// The last record that has been indexed.
    pub(crate) seq: Seq,
    /// How many changes to articles have been indexed since that record.
    pub(crate) step: u32,
    /// The last frame of the journal that has been indexed.
    pub(crate) frame: u64,
    pub(crate) totals: Totals,
    /// In every group, new numbers are above this.
    pub(crate) floor: ArticleNumber,
    /// How often retention has been widened, which lets expired articles come again.
    pub(super) lapses: u32,
    /// How many ids of groups have been given out. A forgotten name leaves no row, and its id must not be used again.
    group_places: u32,
    /// The latest time at which an article came, moved or went. Nothing is recorded as earlier.
    pub(crate) latest: Option<Time>,
    /// Goes up whenever an article that was refused may be wanted again. What the ledger knows of peers is then void.
    pub(crate) forgettings: u64,
}

impl Progress {
    /// The time to record, when the clock says `now`.
    pub(crate) fn stamp(&self, now: Time) -> Time {
        self.latest.map_or(now, |latest| latest.max(now))
    }

    pub(crate) fn mark(&self) -> Mark {
        Mark { seq: self.seq, step: self.step }
    }
}

/// What a store holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    /// The number of articles, by the narrowest edition that holds them.
    pub(super) articles: [u64; 3],
    /// The size of the articles' text, before compression.
    pub bytes: u64,
    /// How many copies are kept because they differ from the one that is served.
    pub variants: u64,
    /// How many articles are withheld until a sound copy comes.
    pub damaged: u64,
}

impl Totals {
    /// How many articles an edition serves.
    pub fn articles(&self, edition: Edition) -> u64 {
        self.articles[..=edition as usize].iter().sum()
    }
}

impl Index {
    /// Opens the index, or starts an empty one if it is corrupt or of another version.
    /// Any other error leaves it as it is.
    pub(crate) fn open(place: &Place) -> Result<Self> {
        match Self::load(place) {
            Err(Error::Index(cause)) => {
                tracing::warn!("the index is being rebuilt from the archive: {cause}");
                Self::create(place)
            }
            loaded => loaded,
        }
    }

    pub(crate) fn create(place: &Place) -> Result<Self> {
        place.discard()?;
        Self::load(place)
    }

    pub(crate) fn load(place: &Place) -> Result<Self> {
        let kv = Kv::open(place, key::ARTICLE)?;
        let progress: Progress = match kv.get(key::PROGRESS)? {
            Some(bytes) if decode::<u32>(&bytes)? == rows::VERSION => decode(&bytes)?,
            Some(_) => return Err(Error::Index("it is of another version".into())),
            None => Progress { version: rows::VERSION, epoch: RandomState::new().hash_one(()), ..Progress::default() },
        };
        let mut groups = Groups::default();
        for row in kv.range(&key::group(GroupId(0)), &key::group(GroupId(u32::MAX)), Order::Up) {
            let (row, state) = row?;
            groups.load(key::group_in(&row), decode(&state)?);
        }
        groups.extend_places(progress.group_places);
        Ok(Self { kv, groups, progress, recent: Recent::default(), roots: Roots::default() })
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        self.kv.get(key)?.map(|bytes| decode(&bytes)).transpose()
    }

    /// What the index has under an article's key. An expiry that has lapsed counts as nothing.
    pub(crate) fn known(&self, key: ShortKey) -> Result<Option<Known>> {
        let is_lapsed = |known: &Known| matches!(known, Known::Expired(lapses) if *lapses < self.progress.lapses);
        Ok(self.get(&key::article(key))?.filter(|known| !is_lapsed(known)))
    }

    /// Whether no further text would be served under that id.
    pub(crate) fn knows(&self, key: ShortKey) -> Result<bool> {
        Ok(!matches!(self.known(key)?, None | Some(Known::Cancelled)))
    }

    /// What is known of an article whose record is damaged, if it is one.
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

    /// How many articles use a group's name.
    /// A control message counts in the groups that it names, but is numbered in another.
    pub(crate) fn articles_in(&self, id: GroupId) -> Result<u64> {
        let sums: Sums = self.get(&key::cell(Period::ALL.level(), Period::ALL.code(), Some(id)))?.unwrap_or_default();
        let numbered = self.groups.get(id).extents[Edition::Raw as usize].count;
        Ok(sums.within(Edition::Raw).tally().count.max(numbered.into()))
    }

    /// Whether an article has been removed by a notice alone, so that the removal can be undone.
    pub(crate) fn is_withheld(&self, key: ShortKey) -> Result<bool> {
        Ok(self.kv.get(&key::withheld(key))?.is_some() && self.held(key)?.is_none())
    }

    /// Reads up to `limit` entries of the log after a mark.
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

    pub(super) fn put(&mut self, key: &[u8], value: &impl Serialize) {
        self.kv.set(key, Some(&encode(value)));
    }

    /// Writes the pending changes to disk. Nobody may change the index meanwhile, but anybody may read it.
    pub(crate) fn flush(lock: &RwLock<Self>) -> Result<()> {
        {
            let Self { kv, groups, progress, .. } = &mut *lock.write();
            for id in groups.take_changed() {
                kv.set(&key::group(id), groups.find(id).map(encode).as_deref());
            }
            progress.group_places = groups.places();
            kv.set(key::PROGRESS, Some(&encode(progress)));
        }
        lock.read().kv.write_pending()?;
        lock.write().kv.forget_pending();
        Ok(())
    }
}
