//! The index of articles: opening it, looking things up in it, and writing it to disk.

use std::hash::{BuildHasher, RandomState};

use compeer_protocol::{ArticleNumber, ContentPrefix, Edition, Grade, ShortKey};
use parking_lot::RwLock;

use super::{
    article_row::{ArticleRowStart, decode_row, encode_row},
    groups::{GroupId, Groups},
    keys::fingerprint,
    kv::{
        map::Kv,
        order::Order,
        values::{decode, decode_series},
    },
    roots::Roots,
    rows::{Held, Known, Progress, Tombstone},
    tables::{
        self, ARTICLES, COPIES, FINGERPRINTS, GROUP_SUMS, GROUPS, LOSSES, PROGRESS, TOMBSTONES, VERSION, WITHHELD,
    },
};
use crate::{
    archive::{event::Loss, record::OUTLINE_CONTENT},
    base::{
        error::{Error, Result},
        place::Place,
        position::Seq,
    },
};

/// A fact's name is part of a key, which may have at most 65,535 bytes.
pub(crate) const MAX_FACT_NAME_BYTES: usize = 64_000;

pub(crate) struct Index {
    pub(crate) kv: Kv,
    pub(crate) groups: Groups,
    pub(crate) progress: Progress,
    pub(crate) roots: Roots,
}

fn no_article_row() -> Error {
    Error::Index("an article has no row".into())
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
        let kv = Kv::open(place, tables::layouts())?;
        // The version comes first in the row, whatever the rest looks like.
        let progress: Progress = match PROGRESS.get_encoded(&kv, [])? {
            Some(bytes) if decode::<u32>(&bytes)? == VERSION => decode(&bytes)?,
            Some(_) => return Err(Error::Index("it is of another version".into())),
            None => Progress { version: VERSION, epoch: RandomState::new().hash_one(()), ..Progress::default() },
        };
        let mut groups = Groups::default();
        for row in GROUPS.scan_all(&kv) {
            let (id, state) = row?;
            groups.load(id, state);
        }
        groups.extend_places(progress.group_places);
        Ok(Self { kv, groups, progress, roots: Roots::default() })
    }

    /// What the index has under an article's key. An outline, and an expiry that has lapsed, count as nothing.
    pub(crate) fn known(&self, key: ShortKey) -> Result<Option<Known>> {
        if let Some(held) = self.held(key)?.filter(|held| !held.is_outline()) {
            return Ok(Some(Known::Held(held)));
        }
        Ok(match TOMBSTONES.get(&self.kv, key)? {
            Some(Tombstone::Removed) => Some(Known::Removed),
            Some(Tombstone::Cancelled) => Some(Known::Cancelled),
            Some(Tombstone::Expired(lapses)) if lapses >= self.progress.lapses => Some(Known::Expired),
            Some(Tombstone::Expired(_)) | None => None,
        })
    }

    /// The article or the outline with that key.
    pub(crate) fn held(&self, key: ShortKey) -> Result<Option<Held>> {
        for arrival in FINGERPRINTS.get_series(&self.kv, fingerprint(key))? {
            let held = self.arrived_with(arrival)?;
            if held.key == key {
                return Ok(Some(held));
            }
        }
        Ok(None)
    }

    /// The held article of which this could be the key of a copy. A copy's key has the first half of its article's.
    pub(crate) fn held_for_copy(&self, copy: ShortKey) -> Result<Option<Held>> {
        Ok(self.held_with_start(&copy.as_bytes()[..8])?.into_iter().next())
    }

    /// The held articles whose keys start with these bytes. If `start` is shorter than a fingerprint, none is found.
    pub(crate) fn held_with_start(&self, start: &[u8]) -> Result<Vec<Held>> {
        let mut articles = Vec::new();
        let Some(&fingerprint) = start.first_chunk() else { return Ok(articles) };
        for arrival in FINGERPRINTS.get_series(&self.kv, fingerprint)? {
            let held = self.arrived_with(arrival)?;
            if held.key.as_bytes().starts_with(start) && !held.is_outline() {
                articles.push(held);
            }
        }
        Ok(articles)
    }

    /// The held article that first arrived with a record. Another row must have named that record.
    pub(crate) fn arrived_with(&self, arrival: Seq) -> Result<Held> {
        decode_row(&ARTICLES.get_encoded(&self.kv, arrival)?.ok_or_else(no_article_row)?, arrival)
    }

    /// Does what [`arrived_with`](Self::arrived_with) does, but decodes only the start of the row.
    pub(crate) fn start_of_row(&self, arrival: Seq) -> Result<ArticleRowStart> {
        ARTICLES.get(&self.kv, arrival)?.ok_or_else(no_article_row)
    }

    /// The grade of a held article. Every offer by a peer asks for this.
    pub(crate) fn grade(&self, key: ShortKey) -> Result<Option<Grade>> {
        for arrival in FINGERPRINTS.get_series(&self.kv, fingerprint(key))? {
            let start = self.start_of_row(arrival)?;
            if start.key == key && *start.content.as_bytes() != OUTLINE_CONTENT {
                return start.grade().map(Some);
            }
        }
        Ok(None)
    }

    /// Up to `limit` held articles in order of key, starting after `after`.
    pub(crate) fn held_after(&self, after: Option<ShortKey>, limit: usize) -> Result<Vec<Held>> {
        let first = after.map(fingerprint).unwrap_or_default();
        let mut articles = Vec::new();
        let mut rows = FINGERPRINTS.scan_encoded(&self.kv, first..=[u8::MAX; _], Order::Up);
        while articles.len() < limit {
            let Some((_, arrivals)) = rows.next_row()? else { break };
            for arrival in decode_series(arrivals)? {
                let held = self.arrived_with(arrival)?;
                if Some(held.key) > after {
                    articles.push(held);
                }
            }
        }
        // Articles with one fingerprint are listed in order of arrival.
        articles.sort_by_key(|held| held.key);
        articles.truncate(limit);
        Ok(articles)
    }

    /// Writes the row of an article that is not held yet, and makes it findable by its key.
    pub(super) fn insert_held(&mut self, held: Held) -> Result<()> {
        let mut arrivals = FINGERPRINTS.get_series(&self.kv, fingerprint(held.key))?;
        arrivals.push(held.arrival().seq);
        FINGERPRINTS.put_series(&mut self.kv, fingerprint(held.key), &arrivals);
        self.update_held(held);
        Ok(())
    }

    pub(super) fn update_held(&mut self, held: Held) {
        ARTICLES.put_encoded(&mut self.kv, held.arrival().seq, &encode_row(held));
    }

    pub(super) fn delete_held(&mut self, held: &Held) -> Result<()> {
        let mut arrivals = FINGERPRINTS.get_series(&self.kv, fingerprint(held.key))?;
        arrivals.retain(|&arrival| arrival != held.arrival().seq);
        FINGERPRINTS.put_series(&mut self.kv, fingerprint(held.key), &arrivals);
        ARTICLES.delete(&mut self.kv, held.arrival().seq);
        Ok(())
    }

    /// Whether no further text would be served under that id.
    pub(crate) fn knows(&self, key: ShortKey) -> Result<bool> {
        Ok(!matches!(self.known(key)?, None | Some(Known::Cancelled)))
    }

    /// What is known of an article whose record is damaged, if it is one.
    pub(crate) fn loss(&self, key: ShortKey) -> Result<Option<Loss>> {
        if self.progress.totals.damaged == 0 { Ok(None) } else { LOSSES.get(&self.kv, key) }
    }

    /// The records of an article that has had more than one, oldest first. The served one may be left out.
    pub(crate) fn copies(&self, key: ShortKey) -> Result<Vec<(Seq, ContentPrefix)>> {
        let rows = COPIES.scan(&self.kv, (key, Seq(0))..=(key, Seq(u64::MAX)));
        rows.map(|row| row.map(|((_, seq), content)| (seq, content))).collect()
    }

    /// The last number drawn in a group, or passed over.
    pub(crate) fn last_number(&self, name: &str) -> ArticleNumber {
        self.groups.named(name).map(|(_, state)| state.last).unwrap_or_default().max(self.progress.floor)
    }

    /// How many articles use a group's name.
    /// A control message counts in the groups that it names, but is numbered in another.
    pub(crate) fn articles_in(&self, id: GroupId) -> Result<u64> {
        let sums = GROUP_SUMS.get(&self.kv, id)?.unwrap_or_default();
        let numbered = self.groups.get(id).extents[Edition::Raw as usize].count;
        Ok(sums.articles.within(Edition::Raw).tally().count.max(numbered.into()))
    }

    /// Whether an article has been removed by a notice alone, so that the removal can be undone.
    pub(crate) fn is_withheld(&self, key: ShortKey) -> Result<bool> {
        Ok(WITHHELD.has(&self.kv, key)? && self.held(key)?.is_none())
    }

    /// Whether any record, or much else, has come since the last flush.
    pub(crate) fn has_much_pending(&self) -> bool {
        let flushed = PROGRESS.get(&self.kv, []).ok().flatten();
        !self.kv.is_nearly_flushed() || flushed.is_none_or(|flushed| flushed.seq < self.progress.seq)
    }

    /// Writes the pending changes to disk. Nobody may change the index meanwhile, but anybody may read it.
    pub(crate) fn flush(lock: &RwLock<Self>) -> Result<()> {
        lock.read().kv.write_frozen()?;
        lock.write().with_own_rows().freeze()?;
        lock.read().kv.write_frozen()?;
        lock.write().kv.forget_frozen()
    }

    /// Keeps the index's memory within bounds, by flushes in the background. It fails if the last of those has failed.
    pub(crate) fn relieve(lock: &RwLock<Self>) -> Result<()> {
        let is_full = lock.read().kv.is_full();
        let has_flush_ended = lock.read().kv.has_flush_ended();
        if is_full {
            lock.read().kv.write_frozen()?;
            lock.write().with_own_rows().flush_in_background()?;
        } else if has_flush_ended {
            lock.write().kv.forget_frozen()?;
        }
        Ok(())
    }

    /// Gives the map, after putting into it what the index otherwise keeps in its own fields.
    fn with_own_rows(&mut self) -> &mut Kv {
        let Self { kv, groups, progress, .. } = self;
        for id in groups.take_changed() {
            match groups.find(id) {
                Some(state) => GROUPS.put(kv, id, state),
                None => GROUPS.delete(kv, id),
            }
        }
        progress.group_places = groups.places();
        PROGRESS.put(kv, [], progress);
        kv
    }
}
