//! How records and events change the index: the same when they are new as when they are replayed.

use std::collections::BTreeSet;

use compeer_protocol::{Article, ArticleNumber, ContentPrefix, Edition, Editions, GroupName, Key, ShortKey, Time};

use super::{
    articles::{Index, MAX_FACT_NAME_BYTES},
    bar_id::BarId,
    digest::Digest,
    groups::{GroupId, Status},
    pyramid::Gathered,
    rows::{Entry, Held, Known},
    tables::{CHOICES, COPIES, TOMBSTONES, fact_key},
};
use crate::{
    archive::{
        event::{Event, Frame},
        record::{Header, Kind, Numbers},
    },
    base::{error::Result, position::Seq},
};

/// Older journals have facts under this topic, for cancels that awaited their targets. The index passes over them,
/// since it learns the same from the cancels themselves.
const WAITING_CANCELS: &str = "cancel";

/// The key of a record's id. The article has it ready, unless an older program read another id from its header.
fn key_of(header: &Header, article: &Article) -> Key {
    if header.id == *article.id() { article.key() } else { header.id.key() }
}

impl Index {
    pub(crate) fn apply_records<'a>(
        &mut self,
        records: impl IntoIterator<Item = (&'a Header, &'a Article, &'a Digest)>,
    ) -> Result<()> {
        let mut gathered = Gathered::default();
        for (header, article, digest) in records {
            self.progress.seq = header.seq;
            self.progress.step = 0;
            let key = key_of(header, article).short();
            let replaced = if header.kind.is_replacement() { self.held(key)? } else { None };
            if header.kind == Kind::Preferred {
                CHOICES.put(&mut self.kv, key, &digest.content);
            }
            match (header.kind, replaced) {
                (Kind::Variant, _) => {
                    self.add_variant(key_of(header, article), header.seq, digest.content, &mut gathered)?
                }
                (_, Some(old)) => self.replace(old, header, article, digest, &mut gathered)?,
                (_, None) => self.add(header, article, digest, &mut gathered)?,
            }
        }
        self.update_cells(gathered)
    }

    fn add(&mut self, header: &Header, article: &Article, digest: &Digest, gathered: &mut Gathered) -> Result<()> {
        let key = key_of(header, article);
        let editions = Editions::holding(header.edition);
        let numbers = self.spend(&header.numbers);
        let content = digest.content;
        if let Some(request) = &digest.request {
            self.add_request(request)?;
        }
        let variants = self.earlier_copies(key.short(), content)?;
        self.note_succession(key.short(), content)?;
        self.note_time(header.arrived);
        let held = Held {
            key: key.short(),
            seq: header.seq,
            content,
            day: article.day(),
            edition: header.edition,
            grade: header.origin.grade,
            live: header.origin.live,
            bytes: article.bytes().len() as u32,
            groups: self.groups.intern_from(&header.origin.source, article.groups()),
            entries: vec![Entry { mark: header.seq.into(), editions, numbers }],
            locks: BarId::of_locks(key.short(), &digest.locks),
            requested_bars: digest.request.as_ref().map(|request| request.bars.clone()).unwrap_or_default(),
            variants,
        };
        self.number_first_entry(&held, &digest.overview);
        self.count_in(key, &held, gathered);
        self.insert_held(held)?;
        self.forget_loss(key.short())
    }

    /// The other copies that have been kept of an article which returns after a removal or damage.
    fn earlier_copies(&self, key: ShortKey, content: ContentPrefix) -> Result<Vec<ContentPrefix>> {
        if self.progress.totals.variants == 0 || !(TOMBSTONES.has(&self.kv, key)? || self.loss(key)?.is_some()) {
            return Ok(Vec::new());
        }
        let contents: BTreeSet<_> = self.copies(key)?.into_iter().map(|(_, content)| content).collect();
        Ok(contents.into_iter().filter(|&other| other != content).collect())
    }

    fn add_variant(&mut self, key: Key, seq: Seq, content: ContentPrefix, gathered: &mut Gathered) -> Result<()> {
        self.note_copy(key.short(), seq, content, true)?;
        let Some(mut held) = self.held(key.short())?.filter(|held| !held.is_outline()) else { return Ok(()) };
        if held.contents().all(|other| other != content) {
            self.count_out(key, &held, gathered);
            held.variants.push(content);
            self.count_in(key, &held, gathered);
            self.update_held(held);
        }
        Ok(())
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
        COPIES.put(&mut self.kv, (key, seq), &content);
        Ok(())
    }

    /// Serves another copy. In the groups that both copies have, the numbers stay.
    fn replace(
        &mut self,
        old: Held,
        header: &Header,
        article: &Article,
        digest: &Digest,
        gathered: &mut Gathered,
    ) -> Result<()> {
        let key = key_of(header, article);
        let content = digest.content;
        self.note_copy(key.short(), old.seq, old.content, false)?;
        self.note_copy(key.short(), header.seq, content, true)?;
        self.take_out(key, &old, gathered)?;
        self.log_change(key.short(), header.arrived);
        let variants = old.contents().filter(|&other| other != content).collect();
        let mut held = Held {
            variants,
            seq: header.seq,
            content,
            day: article.day(),
            bytes: article.bytes().len() as u32,
            groups: self.groups.intern_from(&header.origin.source, article.groups()),
            locks: BarId::of_locks(key.short(), &digest.locks),
            requested_bars: Vec::new(),
            ..old
        };
        if self.named(&held.entries[0]) != header.numbers {
            // The copy is in other groups. The moves that follow its record give it the rest of its numbers.
            let editions = Editions::holding(header.edition);
            held.entries = vec![Entry { mark: held.arrival(), editions, numbers: self.spend(&header.numbers) }];
            held.edition = header.edition;
            self.lose_trace(key.short());
        }
        self.number_first_entry(&held, &digest.overview);
        for entry in &held.entries[1..] {
            self.number_later_entry(&held, entry);
        }
        self.count_in(key, &held, gathered);
        self.insert_held(held)
    }

    /// Moves the groups' counters past these numbers.
    pub(super) fn spend(&mut self, numbers: &Numbers) -> Vec<(GroupId, ArticleNumber)> {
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
            self.log_change(key, time);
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
            (Event::Shed { articles, outlines }, _) => {
                self.progress.dropped_outlines += if *outlines { articles.len() as u64 } else { 0 };
                self.shed(articles, gathered)?
            }
            (Event::Gave { source, copies }, _) => self.add_giver(source, copies)?,
            (Event::Undo { articles }, _) => self.undo(articles, gathered)?,
            (Event::Retract { key, content }, held) => self.retract(*key, *content, held, gathered)?,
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
            (Event::Grade { grade, .. }, Some(held)) => self.update_held(Held { grade: *grade, ..held }),
            (Event::Grade { .. }, None) => {}
            (Event::Fact { topic, name, .. }, _) if topic == WAITING_CANCELS || name.len() > MAX_FACT_NAME_BYTES => {}
            (Event::Fact { topic, name, value }, _) => {
                let json = (!value.is_null()).then(|| value.to_string());
                self.kv.set_common(&fact_key(topic, name.as_bytes()), json.as_ref().map(String::as_bytes));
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
                self.progress.forgotten_names += 1;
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
        let left = Editions::holding(held.edition).without(Editions::holding(edition));
        let entered = Editions::holding(edition).without(Editions::holding(held.edition));
        self.count_out(key, &held, gathered);
        for place in 0..held.entries.len() {
            let remaining = held.entries[place].editions.without(left);
            if remaining != held.entries[place].editions {
                self.narrow_entry(&mut held, place, remaining)?;
            }
        }
        held.entries.retain(|entry| !entry.editions.is_empty());
        let numbers = self.spend(numbers);
        if !entered.is_empty() && !numbers.is_empty() {
            let entry = Entry { mark: self.progress.mark(), editions: entered, numbers };
            self.number_later_entry(&held, &entry);
            held.entries.push(entry);
        }
        held.edition = edition;
        self.count_in(key, &held, gathered);
        self.update_held(held);
        Ok(())
    }

    /// Leaves the numbers of one entry in fewer editions. The first entry always stays in Raw.
    fn narrow_entry(&mut self, held: &mut Held, place: usize, remaining: Editions) -> Result<()> {
        let overview = if place == 0 { Some(self.overview(held, None)?) } else { None };
        self.unnumber(held, &held.entries[place])?;
        held.entries[place].editions = remaining;
        match overview {
            Some(overview) => self.number_first_entry(held, &overview.decode()?),
            None => self.number_later_entry(held, &held.entries[place]),
        }
        Ok(())
    }
}
