//! One data directory, and the two ways to change it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::File,
    path::Path,
    sync::Arc,
};

use compeer_protocol::{ArticleNumber, Edition, Grade, GroupName, Key, Scope, ShortKey, Time};
use parking_lot::{Mutex, RwLock};
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Arrival, BucketSettings, Error, Listing, Mark, MemoryDisk, Outcome, Removal, Result, Seq, Totals, View,
    archive::{Archive, CopyNote, Event, Files, Follower, Frame, Numbers},
    arrival::Plan,
    disk,
    index::{
        FLUSH_BYTES, GroupId, Index, MAX_FACT_NAME_BYTES, Order, Status,
        rows::{Known, key},
    },
    ledger::Ledger,
    place::Place,
    recovery,
    search::Search,
};

pub(crate) const INDEX: &str = "articles";

/// The archive, its index and the ledger. One process has it at a time.
pub struct Store {
    /// Of the index, and of whatever else is derived.
    pub(crate) tables: Place,
    pub(crate) writer: Mutex<Writer>,
    pub(crate) index: RwLock<Index>,
    pub(crate) archive: Box<dyn Archive>,
    pub(crate) ledger: Ledger,
    /// Records that reading has found damaged, and that nobody has looked into.
    pub(crate) suspects: Mutex<BTreeSet<Seq>>,
    pub(crate) search: Search,
    /// Last, so that it is released last.
    _lock: Option<File>,
}

pub(crate) struct Writer {
    /// The index lacks part of something durable, so its counters cannot be trusted until a restart.
    pub(crate) is_index_behind: bool,
}

impl Writer {
    /// An index that is behind must be neither added to nor written. The next start goes on from its last sound state.
    pub(crate) fn check_index(&self) -> Result<()> {
        if self.is_index_behind { Err(Error::Index("it missed a change".into())) } else { Ok(()) }
    }

    /// Makes something durable, then indexes it. Should either step panic, or the second fail, the index stays marked
    /// as behind, so that no number is drawn twice.
    fn append_and_index(
        &mut self,
        append: impl FnOnce() -> Result<()>,
        index: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let was_behind = std::mem::replace(&mut self.is_index_behind, true);
        let appended = append();
        if appended.is_ok() {
            index()?;
        }
        self.is_index_behind = was_behind;
        appended
    }
}

/// What has become of an article here.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It would be taken.
    Unknown,
    /// It is served.
    Held,
    /// It was cancelled, superseded or taken down. Only a takedown also keeps other texts from its id.
    Removed,
    /// It is refused until retention is widened.
    Expired,
    /// It is withheld until a sound copy comes.
    Damaged,
}

/// A change other than a new article.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// Lists a group or changes its listing; with `None`, withdraws it.
    Group(GroupName, Option<Listing>),
    /// Stops serving an article, and refuses it from now on. It need not have arrived.
    Remove(Key, Removal),
    /// Undoes a removal by notice. Commit the article's [`withheld_copy`](Store::withheld_copy) first.
    Lift(Key),
    /// Puts a held article into another edition. It gets new numbers in those that it enters.
    Move(ShortKey, Edition),
    /// Raises a held article's grade.
    Grade(ShortKey, Grade),
    /// Numbers a group's new articles above this, leaving the rest to those that [bring theirs](Arrival::keeping_numbers).
    Reserve(GroupName, ArticleNumber),
    /// Stops serving these, and refuses them until the next [`Lapse`](Self::Lapse). [`Store::reclaim`] erases them.
    Expire(Vec<ShortKey>),
    /// Lets what has expired come again.
    Lapse,
    /// See [`Change::fact`].
    Fact(&'static str, String, serde_json::Value),
}

impl Change {
    /// Keeps a value under a topic and a name, as durably as an article. `None` forgets it.
    pub fn fact(topic: &'static str, name: impl ToString, value: Option<&impl Serialize>) -> Self {
        Self::Fact(topic, name.to_string(), serde_json::to_value(value).expect("a fact has only text for keys"))
    }
}

impl Store {
    /// Opens or creates a store, and recovers from whatever stopped it last.
    pub fn open(folder: &Path, bucket: Option<&BucketSettings>, now: Time) -> Result<Arc<Self>> {
        let (lock, place) = (disk::lock(folder)?, folder.join("archive"));
        bucket.filter(|bucket| !bucket.read_only).map_or(Ok(()), |bucket| Follower::hand_over(&place, bucket))?;
        let archive: Box<dyn Archive> = match bucket.filter(|bucket| bucket.read_only) {
            Some(bucket) => Box::new(Follower::open(&place, bucket)?),
            None => Box::new(Files::open(&place, bucket)?),
        };
        let store = Self::on(archive, &Place::Folder(folder.to_owned()), Some(lock), now)?;
        if let Some(note) = CopyNote::load(&place)?.filter(|_| !store.is_read_only()) {
            store.skip_numbers(note.skip, now)?;
            CopyNote::remove(&place)?;
        }
        Ok(store)
    }

    /// Has every group go on that far above the highest number in any. That covers groups which are not known here.
    fn skip_numbers(&self, count: u32, now: Time) -> Result<()> {
        let highest = {
            let index = self.index.read();
            index.groups.by_name().map(|(_, group)| group.last).fold(index.progress.floor, Ord::max)
        };
        let number = ArticleNumber(highest.0.saturating_add(count)).min(ArticleNumber::MAX);
        let floor = Event::Floor { number, forget: Vec::new() };
        self.journal(&mut self.writer.lock(), Vec::from_iter((count > 0).then_some(floor)), now)
    }

    /// The same without a disk, for simulations.
    pub fn in_memory(disk: &Arc<MemoryDisk>, now: Time) -> Result<Arc<Self>> {
        Self::on(disk.open()?, &Place::Memory(disk.pool.clone()), None, now)
    }

    fn on(archive: Box<dyn Archive>, home: &Place, lock: Option<File>, now: Time) -> Result<Arc<Self>> {
        let tables = home.join("index");
        let index = recovery::open_index(&tables.join(INDEX), &*archive, now)?;
        let (last, epoch) = (index.read().progress.seq, index.read().progress.epoch);
        archive.resume_after(last)?;
        let (writer, ledger) =
            (Mutex::new(Writer { is_index_behind: false }), Ledger::open(&home.join("ledger"), last, epoch)?);
        let store = Arc::new(Self {
            tables,
            writer,
            index,
            archive,
            ledger,
            suspects: Mutex::default(),
            search: Search::default(),
            _lock: lock,
        });
        if let Err(error) = store.finish_purges(now) {
            tracing::warn!("a purge is unfinished: {error}");
        }
        Ok(store)
    }

    /// Stores what is new, in order, with one `fsync`. Nothing is shown, or returned, before it is durable.
    ///
    /// The time that it records is `now`, unless an earlier article has a later one.
    pub fn commit(&self, arrivals: &[Arrival], now: Time) -> Result<Vec<Outcome>> {
        let writer = &mut *self.writer.lock();
        self.prepare(writer)?;
        let now = self.index.read().progress.stamp(now);
        let plan = Plan::new(&self.index.read(), arrivals, self.archive.last_seq().next(), now)?;
        let listed = |&name: &&GroupName| Event::Group { name: name.clone(), listing: Some(Listing::default()) };
        self.journal(writer, plan.groups_to_list.iter().map(listed).collect(), now)?;
        if !plan.records.is_empty() {
            let records = plan.records.iter().map(|(header, arrival)| (header, arrival.article(), &arrival.overview));
            let texts: Vec<_> = records.clone().map(|(header, article, _)| (header, article.bytes())).collect();
            writer.append_and_index(|| self.archive.append(&texts), || self.index.write().apply_records(records))?;
        }
        for (arrival, _) in arrivals.iter().zip(&plan.outcomes).filter(|(_, outcome)| **outcome == Outcome::NoRoom) {
            // If it was to succeed a cancelled text, it would otherwise be tried again after every cancel.
            self.index.write().close_vacancy(arrival.article().key().short()).ok();
        }
        // The articles are durable, so their sender must hear that.
        if let Err(error) = self.journal(writer, plan.moves, now) {
            tracing::warn!("repaired articles will have new numbers in some editions: {error}");
        }
        Ok(plan.outcomes)
    }

    /// Makes all of the changes durably, or none.
    pub fn change(&self, changes: Vec<Change>, now: Time) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let writer = &mut *self.writer.lock();
        self.prepare(writer)?;
        let (mut events, mut last_numbers) = (Vec::new(), HashMap::new());
        for change in changes {
            events.push(match change {
                Change::Group(name, listing) => Event::Group { name, listing },
                Change::Remove(key, reason) => {
                    let lock = reason.is_by_author().then(|| Event::ANY_LOCK.into());
                    self.index.read().tombstone(key, reason, lock)?
                }
                Change::Lift(key) => Event::Lift { key },
                Change::Move(key, edition) => match self.movement(key, edition, &mut last_numbers)? {
                    Some(event) => event,
                    None => continue,
                },
                Change::Grade(key, grade) => Event::Grade { key, grade },
                Change::Reserve(name, number) => Event::Reserved { numbers: Numbers(vec![(name, number)]) },
                Change::Expire(keys) => self.expiry(keys)?,
                Change::Lapse => Event::Lapse,
                Change::Fact(topic, name, _) if name.len() > MAX_FACT_NAME_BYTES => {
                    return Err(Error::Refused(format!("the name of a {topic} is over {MAX_FACT_NAME_BYTES} bytes")));
                }
                Change::Fact(topic, name, value) => Event::Fact { topic: topic.into(), name, value },
            });
        }
        self.journal(writer, events, now)
    }

    fn movement(
        &self,
        key: ShortKey,
        edition: Edition,
        last_numbers: &mut HashMap<GroupId, ArticleNumber>,
    ) -> Result<Option<Event>> {
        let index = self.index.read();
        let Some(held) = index.held(key)?.filter(|held| held.edition != edition) else { return Ok(None) };
        let mut numbers = Numbers::default();
        for &(id, _) in held.entries[0].numbers.iter().filter(|_| edition < held.edition) {
            let group = index.groups.get(id);
            let last = last_numbers.entry(id).or_insert(index.last_number(group.name.as_str()));
            if *last >= ArticleNumber::MAX {
                return Ok(None);
            }
            *last = last.next();
            numbers.0.push((group.name.clone(), *last));
        }
        Ok(Some(Event::Move { key: index.full_key(&held)?, edition, numbers }))
    }

    fn expiry(&self, wanted: Vec<ShortKey>) -> Result<Event> {
        let (index, mut keys, mut highest) = (self.index.read(), Vec::new(), BTreeMap::new());
        for key in BTreeSet::from_iter(wanted) {
            let Some(held) = index.held(key)? else { continue };
            for (group, number) in held.entries.iter().flat_map(|entry| index.named(entry).0) {
                highest.entry(group).and_modify(|highest| *highest = number.max(*highest)).or_insert(number);
            }
            keys.push(key);
        }
        Ok(Event::Expire { keys, numbers: Numbers(highest.into_iter().collect()) })
    }

    /// Housekeeping comes before a write, so that its failure never hides that the write succeeded.
    pub(crate) fn prepare(&self, writer: &Writer) -> Result<()> {
        writer.check_index()?;
        let is_due = self.index.read().kv.pending_bytes() >= FLUSH_BYTES;
        if is_due { Index::flush(&self.index) } else { Ok(()) }
    }

    pub(crate) fn journal(&self, writer: &mut Writer, events: Vec<Event>, time: Time) -> Result<()> {
        if events.is_empty() {
            return Ok(());
        }
        let time = self.index.read().progress.stamp(time);
        let frame = Frame { n: self.archive.last_frame() + 1, after: self.archive.last_seq(), time, events };
        writer.append_and_index(|| self.archive.append_frame(&frame), || self.index.write().apply_frame(&frame))
    }

    /// Compresses everything committed so far, and returns when that is done.
    pub fn seal(&self) -> Result<()> {
        self.flush(&self.writer.lock())?;
        self.archive.seal()
    }

    fn flush(&self, writer: &Writer) -> Result<()> {
        // Only the index can name what is lost from a pack that has no table yet.
        let is_due = !writer.is_index_behind && self.index.read().has_much_pending();
        if is_due { Index::flush(&self.index) } else { Ok(()) }
    }

    /// The only way for articles to leave.
    pub fn view(self: &Arc<Self>, scope: Scope) -> View {
        View::new(self.clone(), scope)
    }

    /// Whether the article is held, or its id has a tombstone. After a cancel it is wanted again, since what was
    /// cancelled may have been a forgery.
    pub fn knows(&self, key: ShortKey) -> Result<bool> {
        self.index.read().knows(key)
    }

    /// Whether every text is refused under that id, as after a takedown.
    pub fn is_taken_down(&self, key: ShortKey) -> Result<bool> {
        Ok(matches!(self.index.read().known(key)?, Some(Known::Removed)))
    }

    /// The grade of an article that is held.
    pub fn grade(&self, key: ShortKey) -> Result<Option<Grade>> {
        let index = self.index.read();
        match index.recent.grade(key) {
            None => Ok(index.held(key)?.map(|held| held.grade)),
            grade => Ok(grade),
        }
    }

    /// What [`knows`](Self::knows) says, in more detail.
    pub fn fate(&self, key: ShortKey) -> Result<Fate> {
        let index = self.index.read();
        Ok(match index.known(key)? {
            Some(Known::Held(_)) => Fate::Held,
            Some(Known::Removed | Known::Cancelled) => Fate::Removed,
            Some(Known::Expired(_)) => Fate::Expired,
            None => index.loss(key)?.map_or(Fate::Unknown, |_| Fate::Damaged),
        })
    }

    /// Whether it serves what another node keeps in a bucket.
    pub fn is_read_only(&self) -> bool {
        self.archive.is_read_only()
    }

    /// One value kept by [`Change::fact`].
    pub fn fact<T: DeserializeOwned>(&self, topic: &str, name: impl ToString) -> Result<Option<T>> {
        let name = name.to_string();
        if name.len() > MAX_FACT_NAME_BYTES {
            return Ok(None);
        }
        let json = self.index.read().kv.get(&key::fact(topic, name.as_bytes()))?;
        json.map(|json| parse_fact(&json)).transpose()
    }

    /// Every name and value under a topic, by name.
    pub fn facts<T: DeserializeOwned>(&self, topic: &str) -> Result<Vec<(String, T)>> {
        let (index, first) = (self.index.read(), key::fact(topic, b""));
        let rows = index.kv.range(&first, &key::fact(topic, b"\xff"), Order::Up);
        rows.map(|row| {
            let (key, json) = row?;
            Ok((String::from_utf8_lossy(&key[first.len()..]).into_owned(), parse_fact(&json)?))
        })
        .collect()
    }

    /// How much it holds.
    pub fn totals(&self) -> Totals {
        self.index.read().progress.totals
    }

    /// The last record committed.
    pub fn last_seq(&self) -> Seq {
        self.index.read().progress.seq
    }

    /// The end of the order of arrival.
    pub fn last_mark(&self) -> Mark {
        self.index.read().progress.mark()
    }

    /// The keys of up to `limit` articles that came, changed or went after a mark, and the last one's mark.
    pub fn changes_after(&self, after: Mark, limit: usize) -> Result<(Vec<ShortKey>, Mark)> {
        let changes = self.index.read().marks_after(after, limit)?;
        Ok((changes.iter().map(|&(_, key)| key).collect(), changes.last().map_or(after, |&(mark, _)| mark)))
    }

    /// Changes whenever the index is rebuilt.
    pub fn epoch(&self) -> u64 {
        self.index.read().progress.epoch
    }

    /// Whether a group has been neither listed nor withdrawn.
    pub fn is_unlisted(&self, group: &GroupName) -> bool {
        self.index.read().groups.named(group.as_str()).is_none_or(|(_, state)| state.status == Status::Unlisted)
    }

    /// Room left on the archive's disk.
    pub fn free_bytes(&self) -> Result<u64> {
        self.archive.free_bytes()
    }
}

fn parse_fact<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|_| Error::Newer("archive".into()))
}

impl Drop for Store {
    fn drop(&mut self) {
        if let Err(error) = self.flush(&self.writer.lock()) {
            tracing::warn!("the index will catch up at the next start: {error}");
        }
    }
}
