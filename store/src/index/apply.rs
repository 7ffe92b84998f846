//! How records and events change the index: the same when they are new as when they are replayed.

use compeer_protocol::{
    Article, ArticleNumber, ContentPrefix, Edition, Editions, GroupName, Key, ShortKey, Time,
    article::{Lock, Overview},
    pyramid::{Period, Sum},
};
use foldhash::HashMap;

use super::{
    articles::{Index, MAX_FACT_NAME_BYTES},
    bar_id::BarId,
    bars::CancelRequest,
    groups::{GroupId, Status},
    rows::{Card, Entry, Held, Known, Sums, decode, encode, key},
};
use crate::{
    archive::{
        event::{Event, Frame},
        record::{Header, Kind, Numbers},
    },
    base::{
        error::Result,
        position::{Mark, Seq},
    },
};

/// Older journals have facts under this topic, for cancels that awaited their targets. The index passes over them,
/// since it learns the same from the cancels themselves.
const WAITING_CANCELS: &str = "cancel";

/// The changes to the pyramid's cells, gathered over a batch so that each cell's row is read and written once.
#[derive(Default)]
pub(super) struct Gathered {
    cells: HashMap<(Period, Option<GroupId>), Sums>,
}

impl Index {
    pub(crate) fn apply_records<'a>(
        &mut self,
        records: impl IntoIterator<Item = (&'a Header, &'a Article, &'a Overview<'a>)>,
    ) -> Result<()> {
        let mut gathered = Gathered::default();
        for (header, article, overview) in records {
            self.progress.seq = header.seq;
            self.progress.step = 0;
            let key = header.id.key().short();
            let replaced = if header.kind == Kind::Preferred { self.held(key)? } else { None };
            match (header.kind, replaced) {
                (Kind::Variant, _) => self.note_copy(key, header.seq, article.content_hash().prefix(), true)?,
                (_, Some(old)) => self.replace(old, header, article, overview, &mut gathered)?,
                (_, None) => self.add(header, article, overview, &mut gathered)?,
            }
        }
        self.update_cells(gathered)
    }

    fn add(
        &mut self,
        header: &Header,
        article: &Article,
        overview: &Overview<'_>,
        gathered: &mut Gathered,
    ) -> Result<()> {
        let key = header.id.key();
        let editions = Editions::holding(header.edition);
        let numbers = self.spend(&header.numbers);
        let content = article.content_hash().prefix();
        let head = article.head();
        let request = CancelRequest::of(key.short(), &head, &header.origin);
        if let Some(request) = &request {
            self.add_request(request)?;
        }
        self.note_succession(key.short(), content)?;
        let held = Held {
            seq: header.seq,
            content,
            day: header.day,
            edition: header.edition,
            grade: header.origin.grade,
            live: header.origin.live,
            bytes: article.bytes().len() as u32,
            groups: self.groups.intern_from(&header.origin.source, article.groups()),
            entries: vec![Entry { mark: self.mark(key.short(), header.arrived), editions, numbers: numbers.clone() }],
            locks: BarId::of_locks(key.short(), &Lock::all_on(&head)),
            requested_bars: request.map(|request| request.bars).unwrap_or_default(),
        };
        self.number(&held, editions, &Card { numbers, overview: overview.borrowed() });
        self.count(key, &held, true, gathered);
        self.put(&key::article(key.short()), &Known::Held(held));
        self.forget_loss(key.short())
    }

    /// A text that follows a cancelled one fills its vacancy. If it was a variant, it ceases to count as one.
    fn note_succession(&mut self, key: ShortKey, content: ContentPrefix) -> Result<()> {
        // Only an id with variants has a vacancy, and most archives have none.
        if self.progress.totals.variants == 0 || !matches!(self.known(key)?, Some(Known::Cancelled)) {
            return Ok(());
        }
        self.close_vacancy(key)?;
        if self.copies(key)?.iter().any(|copy| copy.1 == content) {
            self.progress.totals.variants -= 1;
        }
        Ok(())
    }

    /// Notes one of an article's several copies. `is_counted` is false for the copy that has been served so far.
    pub(super) fn note_copy(
        &mut self,
        key: ShortKey,
        seq: Seq,
        content: ContentPrefix,
        is_counted: bool,
    ) -> Result<()> {
        let is_new = !self.copies(key)?.iter().any(|copy| copy.1 == content);
        self.progress.totals.variants += u64::from(is_counted && is_new);
        self.put(&key::copy(key, seq), &content);
        Ok(())
    }

    /// Serves another copy under the same numbers.
    fn replace(
        &mut self,
        old: Held,
        header: &Header,
        article: &Article,
        overview: &Overview<'_>,
        gathered: &mut Gathered,
    ) -> Result<()> {
        let key = header.id.key();
        let content = article.content_hash().prefix();
        self.note_copy(key.short(), old.seq, old.content, false)?;
        self.note_copy(key.short(), header.seq, content, true)?;
        self.take_out(key, &old, gathered)?;
        self.put(&key::mark(old.arrival()), &key.short());
        self.mark(key.short(), header.arrived);
        let held = Held {
            seq: header.seq,
            content,
            day: header.day,
            bytes: article.bytes().len() as u32,
            groups: self.groups.intern_from(&header.origin.source, article.groups()),
            locks: BarId::of_locks(key.short(), &Lock::all_on(&article.head())),
            requested_bars: Vec::new(),
            ..old
        };
        for Entry { editions, numbers, .. } in held.entries.clone() {
            self.number(&held, editions, &Card { numbers, overview: overview.borrowed() });
        }
        self.count(key, &held, true, gathered);
        self.put(&key::article(key.short()), &Known::Held(held));
        Ok(())
    }

    /// Notes that something has become of an article, at the place that the index has reached.
    ///
    /// A time that is earlier than one before it, as an older archive may have, counts as that one.
    fn mark(&mut self, key: ShortKey, time: Time) -> Mark {
        let mark = self.progress.mark();
        if Some(time) > self.progress.latest {
            self.progress.latest = Some(time);
            self.put(&key::arrival(time), &mark);
        }
        self.put(&key::mark(mark), &key);
        mark
    }

    /// Puts an article into the pyramid and the totals, or takes it out.
    pub(super) fn count(&mut self, key: Key, held: &Held, is_in: bool, gathered: &mut Gathered) {
        let (sum, sign) = if is_in { (Sum::of(key), 1) } else { (-Sum::of(key), -1) };
        if is_in {
            self.recent.insert(key.short(), held.grade)
        } else {
            self.recent.remove(key.short())
        }
        for group in held.groups() {
            self.kv
                .set(&key::item(group, held.day.code(), key.short()), is_in.then(|| encode(&held.edition)).as_deref());
            for period in Period::holding(held.day) {
                gathered.cells.entry((period, Some(group))).or_default().add(held.edition, sum);
                gathered.cells.entry((period, None)).or_default().add(held.edition, sum);
            }
        }
        let totals = &mut self.progress.totals;
        totals.articles[held.edition as usize] = totals.articles[held.edition as usize].wrapping_add_signed(sign);
        totals.bytes = totals.bytes.wrapping_add_signed(sign * i64::from(held.bytes));
    }

    /// Moves the groups' counters past these numbers.
    fn spend(&mut self, numbers: &Numbers) -> Vec<(GroupId, ArticleNumber)> {
        let spend_one = |(name, number): &(_, ArticleNumber)| {
            let id = self.groups.intern(name);
            let group = self.groups.get_mut(id);
            group.last = group.last.max(*number);
            (id, *number)
        };
        numbers.0.iter().map(spend_one).collect()
    }

    /// Moves the groups' counters past these numbers, and also keeps them, and all below,
    /// from articles that bring their own.
    pub(crate) fn retire(&mut self, numbers: &Numbers) {
        for (id, number) in self.spend(numbers) {
            let group = self.groups.get_mut(id);
            group.retired = group.retired.max(number);
            // A newsreader takes a group whose highest number falls for one that was numbered anew.
            for extent in group.extents.iter_mut() {
                extent.high = extent.high.max(number);
            }
        }
    }

    pub(crate) fn apply_frame(&mut self, frame: &Frame) -> Result<()> {
        if frame.after > self.progress.seq {
            self.progress.seq = frame.after;
            self.progress.step = 0;
        }
        let mut gathered = Gathered::default();
        for event in &frame.events {
            self.apply_event(event, frame.time, &mut gathered)?;
        }
        self.progress.frame = frame.n;
        self.update_cells(gathered)
    }

    fn apply_event(&mut self, event: &Event, time: Time, gathered: &mut Gathered) -> Result<()> {
        let keys = event.articles();
        for &key in &keys {
            self.progress.step += 1;
            self.mark(key, time);
        }
        let held = keys.first().map(|&key| self.held(key)).transpose()?.flatten();
        match (event, held) {
            (Event::Group { name, listing }, _) => {
                let id = self.groups.intern(name);
                let status = &mut self.groups.get_mut(id).status;
                let since = if let Status::Listed { since, .. } = *status { since } else { time };
                *status = listing.clone().map_or(Status::Withdrawn, |listing| Status::Listed { listing, since });
            }
            (Event::Remove { key, reason, seq, numbers, lock, text_only }, held) => {
                if held.is_none() {
                    self.retire(numbers);
                }
                if *text_only || reason.is_by_author() && lock.as_deref() != Some(Event::ANY_LOCK) {
                    self.cancel(*key, *reason, lock.as_deref(), held, gathered)?
                } else {
                    self.remove(*key, *reason, *seq, held, gathered)?
                }
            }
            (Event::Lift { key }, _) => self.lift(key.short())?,
            (Event::Lost(loss), held) => self.lose(loss, held, gathered)?,
            (Event::Expire { keys, numbers }, _) => self.expire(keys, numbers, gathered)?,
            (Event::Lapse, _) => {
                self.progress.lapses += 1;
                self.progress.forgettings += 1;
            }
            (Event::Floor { number, forget }, _) => {
                self.progress.floor = self.progress.floor.max(*number);
                self.forget_groups(forget)?;
            }
            (Event::Move { key, edition, numbers }, Some(held)) => {
                self.move_to(*key, held, *edition, numbers, gathered)?
            }
            (Event::Grade { key, grade }, Some(held)) => {
                self.recent.insert(*key, *grade);
                self.put(&key::article(*key), &Known::Held(Held { grade: *grade, ..held }))
            }
            (Event::Grade { .. }, None) => {}
            (Event::Fact { topic, name, .. }, _) if topic == WAITING_CANCELS || name.len() > MAX_FACT_NAME_BYTES => {}
            (Event::Fact { topic, name, value }, _) => {
                let json = (!value.is_null()).then(|| value.to_string());
                self.kv.set_common(&key::fact(topic, name.as_bytes()), json.as_ref().map(String::as_bytes));
            }
            (Event::Spent { numbers } | Event::Move { numbers, .. }, _) => self.retire(numbers),
            (Event::Reserved { numbers }, _) => drop(self.spend(numbers)),
        }
        Ok(())
    }

    fn forget_groups(&mut self, names: &[GroupName]) -> Result<()> {
        for name in names {
            if let Some((id, _)) = self.groups.named(name.as_str())
                && self.articles_in(id)? == 0
            {
                self.groups.forget(id);
                // What was refused for want of names may fit now.
                self.progress.forgettings += 1;
            }
        }
        Ok(())
    }

    fn move_to(
        &mut self,
        key: Key,
        mut held: Held,
        edition: Edition,
        numbers: &Numbers,
        gathered: &mut Gathered,
    ) -> Result<()> {
        let old = Editions::holding(held.edition);
        let new = Editions::holding(edition);
        // The first entry is in Raw, which no article leaves.
        let card = self.card(&held.entries[0])?;
        let overview = decode::<Card<'_>>(&card)?.overview;
        self.count(key, &held, false, gathered);
        let mut entries = std::mem::take(&mut held.entries);
        for entry in entries.iter_mut().filter(|entry| !entry.editions.without(new).is_empty()) {
            self.unnumber(&held, entry)?;
            entry.editions = entry.editions.without(old.without(new));
            self.number(&held, entry.editions, &Card { numbers: entry.numbers.clone(), overview: overview.borrowed() });
        }
        entries.retain(|entry| !entry.editions.is_empty());
        let editions = new.without(old);
        let numbers = self.spend(numbers);
        if !editions.is_empty() && !numbers.is_empty() {
            self.number(&held, editions, &Card { numbers: numbers.clone(), overview });
            entries.push(Entry { mark: self.progress.mark(), editions, numbers });
        }
        let held = Held { edition, entries, ..held };
        self.count(key, &held, true, gathered);
        self.put(&key::article(key.short()), &Known::Held(held));
        Ok(())
    }

    pub(super) fn update_cells(&mut self, gathered: Gathered) -> Result<()> {
        for ((period, group), change) in gathered.cells {
            if let Some(id) = group.filter(|_| period.level() == Period::DAY_LEVEL) {
                self.roots.add(&self.groups.get(id).name, period, change);
            }
            let key = key::cell(period.level(), period.code(), group);
            let mut sums: Sums = self.get(&key)?.unwrap_or_default();
            sums.add_all(change);
            self.kv.set(&key, (sums != Sums::default()).then(|| encode(&sums)).as_deref());
        }
        Ok(())
    }
}
