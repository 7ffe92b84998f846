//! How records and events change the index: the same when they are new as when they are replayed.

use std::collections::HashMap;

use compeer_protocol::{
    Article, ArticleNumber, Editions, Key, Time,
    article::Overview,
    pyramid::{Period, Sum},
};

use super::{
    GroupId, Index, Order, Status,
    rows::{self, Card, Entry, Held, Known, Numbered, Sums, decode, encode, key},
};
use crate::{
    Result,
    archive::{Event, Frame, Header, Kind, Numbers, content_prefix},
};

/// Changes to cells, gathered so that each is read and written once for a whole batch.
#[derive(Default)]
struct CellChanges(HashMap<(Period, Option<GroupId>), Sums>);

impl CellChanges {
    fn add(&mut self, held: &Held, sum: Sum) {
        for period in Period::holding(held.day) {
            for group in held.groups() {
                self.0.entry((period, Some(group))).or_default().add(held.edition, sum);
                self.0.entry((period, None)).or_default().add(held.edition, sum);
            }
        }
    }
}

impl Index {
    pub(crate) fn apply_records<'a>(
        &mut self,
        records: impl IntoIterator<Item = (&'a Header, &'a Article, &'a Overview<'a>)>,
    ) -> Result<()> {
        let (mut cells, mut second) = (CellChanges::default(), None);
        for (header, article, overview) in records {
            if second.replace(header.arrived) != Some(header.arrived) {
                let key = key::arrival(header.arrived);
                if self.kv.get(&key)?.is_none() {
                    self.put(&key, &header.seq);
                }
            }
            if header.kind == Kind::Variant {
                self.put(&key::variant(header.id.key().short(), content_prefix(article.content_hash())), &header.seq);
                self.progress.totals.variants += 1;
            } else {
                self.add(header, article, overview, &mut cells);
            }
            self.progress.seq = header.seq;
        }
        self.update_cells(cells)
    }

    fn add(&mut self, header: &Header, article: &Article, overview: &Overview<'_>, cells: &mut CellChanges) {
        let (key, editions) = (header.id.key(), Editions::holding(header.edition));
        let numbers = self.spend(&header.numbers);
        let held = Held {
            seq: header.seq,
            content: content_prefix(article.content_hash()),
            day: header.day,
            edition: header.edition,
            live: header.origin.live,
            bytes: article.bytes().len() as u32,
            groups: article.groups().iter().map(|name| self.groups.intern(name)).collect(),
            entries: vec![Entry { editions, numbers: numbers.clone() }],
        };
        self.number(&held, editions, Card { numbers, overview: overview.borrowed() });
        held.groups().for_each(|group| self.put(&key::item(group, held.day.code(), key.short()), &held.edition));
        cells.add(&held, Sum::of(key));
        self.progress.totals.articles[held.edition as usize] += 1;
        self.progress.totals.bytes += u64::from(held.bytes);
        self.put(&key::mark(held.seq.into()), &key.short());
        self.put(&key::article(key.short()), &Known::Held(held));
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

    /// Also keeps these numbers, and all below, from articles that bring their own.
    pub(crate) fn retire(&mut self, numbers: &Numbers) {
        for (id, number) in self.spend(numbers) {
            let group = self.groups.get_mut(id);
            group.retired = group.retired.max(number);
        }
    }

    fn number(&mut self, held: &Held, editions: Editions, card: Card<'_>) {
        let mut encoded = encode(&card);
        if card.numbers.len() > rows::MAX_REPEATS {
            self.kv.set(&key::card(held.seq, editions), Some(&std::mem::take(&mut encoded)));
        }
        let row = encode(&Numbered { seq: held.seq, day: held.day, editions, card: &encoded });
        for (group, number) in card.numbers {
            self.kv.set(&key::number(group, number), Some(&row));
            let extents = &mut self.groups.get_mut(group).extents;
            for edition in editions.iter() {
                let extent = &mut extents[edition as usize];
                extent.low = if extent.count == 0 { number } else { extent.low.min(number) };
                (extent.count, extent.high) = (extent.count + 1, extent.high.max(number));
            }
        }
    }

    pub(crate) fn apply_frame(&mut self, frame: &Frame) -> Result<()> {
        let mut cells = CellChanges::default();
        for event in &frame.events {
            self.apply_event(event, frame.time, &mut cells)?;
        }
        self.progress.frame = frame.n;
        self.progress.seq = self.progress.seq.max(frame.after);
        self.update_cells(cells)
    }

    fn apply_event(&mut self, event: &Event, time: Time, cells: &mut CellChanges) -> Result<()> {
        match event {
            Event::Group { name, listing } => {
                let id = self.groups.intern(name);
                let status = &mut self.groups.get_mut(id).status;
                let since = if let Status::Listed { since, .. } = *status { since } else { time };
                *status = listing.clone().map_or(Status::Withdrawn, |listing| Status::Listed { listing, since });
            }
            Event::Remove { key, numbers, .. } => {
                self.retire(numbers);
                if let Some(Known::Held(held)) = self.known(key.short())? {
                    self.remove(*key, &held, cells)?;
                }
                self.put(&key::article(key.short()), &Known::Removed);
            }
            Event::Fact { topic, name, value } => {
                let json = (!value.is_null()).then(|| value.to_string());
                self.kv.set(&key::fact(topic, name.as_bytes()), json.as_ref().map(String::as_bytes));
            }
            Event::Spent { numbers } => self.retire(numbers),
            Event::Reserved { numbers } => drop(self.spend(numbers)),
        }
        Ok(())
    }

    fn remove(&mut self, key: Key, held: &Held, cells: &mut CellChanges) -> Result<()> {
        for entry in &held.entries {
            self.kv.set(&key::card(held.seq, entry.editions), None);
            entry.numbers.iter().try_for_each(|&(group, number)| self.unnumber(group, number, entry.editions))?;
        }
        held.groups().for_each(|group| self.kv.set(&key::item(group, held.day.code(), key.short()), None));
        self.kv.set(&key::mark(held.seq.into()), None);
        cells.add(held, -Sum::of(key));
        self.progress.totals.articles[held.edition as usize] -= 1;
        self.progress.totals.bytes -= u64::from(held.bytes);
        Ok(())
    }

    fn unnumber(&mut self, group: GroupId, number: ArticleNumber, editions: Editions) -> Result<()> {
        self.kv.set(&key::number(group, number), None);
        for edition in editions.iter() {
            let mut extent = self.groups.get(group).extents[edition as usize];
            extent.count -= 1;
            if extent.low == number && extent.count > 0 {
                for row in self.kv.range(&key::number(group, number), &key::number(group, extent.high), Order::Up) {
                    let (key, value) = row?;
                    if decode::<Numbered<'_>>(&value)?.editions.contains(edition) {
                        extent.low = key::number_in(&key);
                        break;
                    }
                }
            }
            self.groups.get_mut(group).extents[edition as usize] = extent;
        }
        Ok(())
    }

    fn update_cells(&mut self, cells: CellChanges) -> Result<()> {
        for ((period, group), change) in cells.0 {
            let key = key::cell(period.level(), period.code(), group);
            let mut sums: Sums = self.get(&key)?.unwrap_or_default();
            sums.add_all(change);
            self.kv.set(&key, (sums != Sums::default()).then(|| encode(&sums)).as_deref());
        }
        Ok(())
    }
}
