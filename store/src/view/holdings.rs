//! The partition pyramid of a view: the counts and sums by which two nodes compare what they hold.

use std::{collections::BTreeMap, io, iter, ops::RangeInclusive};

use compeer_protocol::{
    Day, GroupName, ShortKey,
    keeping::Year,
    pyramid::{Cell, Item, Period, Sum, Tally},
    reconcile::Holdings,
};
use serde::{Serialize, de::DeserializeOwned};

use super::{
    scoped::{Found, Lens, View},
    tallies::codes_in_scope,
};
use crate::{
    base::{error::Result, position::Seq},
    index::{
        cell_rows::Counted,
        groups::GroupId,
        keys::Posting,
        kv::{row_key::RowKey, table::Table},
        pyramid::of_all_groups,
        rows::Held,
        tables::{GROUP_SUMS, GROUP_YEARS, POSTINGS},
    },
};

/// This many rows are read under one hold of the index lock, so that a long listing does not hold up commits.
const PAGE_ROWS: usize = 8192;

impl View {
    /// Goes through a range of a table's rows in pages, and lets go of the index between them.
    pub(super) fn pages<K: RowKey + PartialOrd, V: Serialize + DeserializeOwned, T>(
        &self,
        table: &'static Table<K, V>,
        keys: RangeInclusive<K>,
        read: impl Fn(&Lens<'_>, K, V) -> Result<Option<T>>,
    ) -> impl Iterator<Item = Result<Vec<T>>> {
        let (first, last) = keys.into_inner();
        let mut next = Some(first);
        iter::from_fn(move || {
            let first = next.take().filter(|first| *first <= last)?;
            match self.lens().page(table, first..=last, &read) {
                Ok(page) => {
                    next = page.next;
                    Some(Ok(page.items))
                }
                Err(error) => Some(Err(error)),
            }
        })
    }

    /// The sum at the top of the pyramid. For a view that is limited to dates, this reads each of its articles' rows.
    pub fn root(&self) -> Result<Sum> {
        let scope = self.scope();
        if scope.since.is_some() || scope.until.is_some() {
            return self.sum_of_articles();
        }
        let lens = self.lens();
        if scope.groups.is_empty() {
            return Ok(lens.index.progress.sum.articles.within(scope.edition));
        }
        let mut sum = Sum::default();
        for row in GROUP_SUMS.scan_all(&lens.index.kv) {
            let (group, sums) = row?;
            if lens.has_group(group) {
                sum += sums.articles.within(scope.edition);
            }
        }
        Ok(sum)
    }

    /// Adds up whole keys, which the index has only at the top of the pyramid and, as ids, in the overviews.
    fn sum_of_articles(&self) -> Result<Sum> {
        let mut sum = Sum::default();
        for day in self.days()? {
            for key in self.sorted_keys(Period::holding(day)[Period::DAY_LEVEL].into())? {
                let lens = self.lens();
                if let Some(held) = lens.held(key)? {
                    sum += Sum::of(lens.index.full_key(&held)?);
                }
            }
        }
        Ok(sum)
    }

    /// The tally of each group in each year, whatever the scope's dates.
    pub fn group_years(&self) -> Result<Vec<(GroupName, Period, Tally)>> {
        concatenate(self.group_year_pages())
    }

    /// Gives what [`group_years`](Self::group_years) does, a page at a time. A page may be empty.
    pub fn group_year_pages(&self) -> impl Iterator<Item = Result<Vec<(GroupName, Period, Tally)>>> {
        self.pages(&GROUP_YEARS, of_all_groups(Period::ALL.codes()), |lens, (code, group), tallies| {
            let Some(year) = Period::from_code(code) else { return Ok(None) };
            let tally = tallies.articles.within(lens.scope.edition);
            let is_in_view = tally.count > 0 && lens.has_group(group);
            if !is_in_view {
                return Ok(None);
            }
            Ok(Some((lens.index.groups.get(group).name.clone(), year, tally)))
        })
    }

    /// How many articles one group has in a year, whatever the scope's dates.
    pub fn count_in(&self, group: &GroupName, year: Year) -> Result<u64> {
        let lens = self.lens();
        let Some(id) = lens.id_of(group) else { return Ok(0) };
        let tallies = GROUP_YEARS.get(&lens.index.kv, (year.period().code(), id))?;
        Ok(tallies.map_or(0, |tallies| tallies.articles.within(lens.scope.edition).count))
    }

    /// The days that have articles, in order.
    pub(crate) fn days(&self) -> Result<Vec<Day>> {
        let mut periods = vec![Period::ALL];
        for _ in 0..Period::DAY_LEVEL {
            let parts = concatenate(periods.iter().map(|&period| self.parts(period)))?;
            periods = parts.into_iter().map(|(part, _)| part).collect();
        }
        Ok(periods.into_iter().filter_map(|day| Day::from_code(day.code())).collect())
    }

    /// The period's years, months or days that have something in view.
    fn parts(&self, period: Period) -> Result<Vec<(Period, Tally)>> {
        let candidates = self.lens().index.periods_within(period)?;
        let mut parts = Vec::new();
        for part in candidates {
            let tally = self.tally_in(part)?;
            if tally.count > 0 {
                parts.push((part, tally));
            }
        }
        Ok(parts)
    }

    /// The keys of the articles in view, a day at a time. A key comes once for each of its article's groups in view.
    pub fn keys_by_day(&self) -> Result<impl Iterator<Item = Result<Vec<ShortKey>>>> {
        Ok(self.days()?.into_iter().map(|day| self.sorted_keys(Period::holding(day)[Period::DAY_LEVEL].into())))
    }

    /// The articles of a day, in order of arrival.
    pub(crate) fn of_day(&self, day: Day) -> Result<Vec<Found>> {
        let keys = self.sorted_keys(Period::holding(day)[Period::DAY_LEVEL].into())?;
        let found = keys.chunk_by(|a, b| a == b).filter_map(|same| self.find(same[0]).transpose());
        let mut found = found.collect::<Result<Vec<_>>>()?;
        found.sort_unstable_by_key(|article| article.arrival);
        Ok(found)
    }

    /// Gives a cell's keys in order, each as often as its article has groups in view.
    fn sorted_keys(&self, cell: Cell) -> Result<Vec<ShortKey>> {
        let mut keys = Vec::new();
        self.visit_keys(cell, |key| keys.push(key))?;
        keys.sort_unstable();
        Ok(keys)
    }

    /// Visits a cell's keys, each as often as its article has groups in view.
    fn visit_keys(&self, cell: Cell, mut visit: impl FnMut(ShortKey)) -> Result<()> {
        for page in self.pages_of_cell(cell)? {
            for (_, key) in page? {
                match self.counted {
                    Counted::Articles => visit(key),
                    Counted::Copies => {
                        let held = self.lens().index.held(key)?;
                        held.iter().flat_map(Held::copy_keys).for_each(&mut visit);
                    }
                }
            }
        }
        Ok(())
    }

    fn pages_of_cell(&self, cell: Cell) -> Result<impl Iterator<Item = Result<Vec<(Posting, ShortKey)>>>> {
        let groups = self.lens().groups_in(cell.period())?;
        Ok(groups.into_iter().flat_map(move |group| self.pages_of_group(cell, group)))
    }

    fn pages_of_group(&self, cell: Cell, group: GroupId) -> impl Iterator<Item = Result<Vec<(Posting, ShortKey)>>> {
        let days = codes_in_scope(self.scope(), cell.period());
        let keys = cell.keys();
        let first = Posting { group, day_code: *days.start(), key_start: keys.start().as_bytes()[0], arrival: Seq(0) };
        let last =
            Posting { group, day_code: *days.end(), key_start: keys.end().as_bytes()[0], arrival: Seq(u64::MAX) };
        self.pages(&POSTINGS, first..=last, move |lens, posting, edition| {
            if !lens.scope.edition.holds(edition) {
                return Ok(None);
            }
            let key = lens.index.start_of_row(posting.arrival)?.key;
            Ok(keys.contains(&key).then_some((posting, key)))
        })
    }

    /// The keys of one group's articles in a period.
    pub fn keys_in(&self, group: &GroupName, period: Period) -> Result<Vec<ShortKey>> {
        concatenate(self.key_pages(group, period))
    }

    /// Gives what [`keys_in`](Self::keys_in) does, a page at a time. A page may be empty.
    pub fn key_pages(&self, group: &GroupName, period: Period) -> impl Iterator<Item = Result<Vec<ShortKey>>> {
        let id = self.lens().id_of(group);
        let pages = id.into_iter().flat_map(move |id| self.pages_of_group(period.into(), id));
        pages.map(|page| Ok(page?.into_iter().map(|(_, key)| key).collect()))
    }
}

struct Page<K, T> {
    items: Vec<T>,
    /// The key that the next page starts with, if there is one.
    next: Option<K>,
}

fn concatenate<T>(pages: impl Iterator<Item = Result<Vec<T>>>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for page in pages {
        all.extend(page?);
    }
    Ok(all)
}

impl Holdings for View {
    fn tally(&self, cell: Cell) -> io::Result<Tally> {
        if !cell.is_slice() {
            return Ok(self.tally_in(cell.period())?);
        }
        let mut tally = Tally::default();
        self.visit_keys(cell, |key| tally = tally + Item { key, weight: 1 }.into())?;
        Ok(tally)
    }

    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        let Some(day) = Day::from_code(cell.period().code()) else {
            let parts = self.parts(cell.period())?;
            return Ok(parts.into_iter().map(|(period, tally)| (period.into(), tally)).collect());
        };
        let mut slices = BTreeMap::<Cell, Tally>::new();
        self.visit_keys(cell, |key| {
            if let Some(slice) = cell.child_holding(day, key) {
                let tally = slices.entry(slice).or_default();
                *tally = *tally + Item { key, weight: 1 }.into();
            }
        })?;
        Ok(slices.into_iter().collect())
    }

    fn items(&self, cell: Cell) -> io::Result<Vec<Item>> {
        let keys = self.sorted_keys(cell)?;
        Ok(keys.chunk_by(|a, b| a == b).map(|same| Item { key: same[0], weight: same.len() as u16 }).collect())
    }

    fn has(&self, cell: Cell, item: Item) -> io::Result<bool> {
        let lens = self.lens();
        let held = match self.counted {
            Counted::Articles => lens.held(item.key)?,
            Counted::Copies => lens.held_with_copy(item.key)?,
        };
        Ok(held.is_some_and(|held| {
            cell.holds(held.day, item.key)
                && held.groups().filter(|&id| lens.has_group(id)).count() == usize::from(item.weight)
        }))
    }

    fn oldest_first(&self, items: Vec<Item>) -> io::Result<Vec<Item>> {
        let dated = |item: Item| Ok((self.find(item.key)?.map(|found| (found.day, found.handle)), item));
        let mut items = items.into_iter().map(dated).collect::<Result<Vec<_>>>()?;
        items.sort_unstable_by_key(|&(age, _)| age);
        Ok(items.into_iter().map(|(_, item)| item).collect())
    }

    /// The postings have each article's day and arrival, so no article is looked up by its key.
    fn items_oldest_first(&self, cell: Cell) -> io::Result<Vec<Item>> {
        if self.counted == Counted::Copies {
            return self.oldest_first(self.items(cell)?);
        }
        let mut postings = concatenate(self.pages_of_cell(cell)?)?;
        postings.sort_unstable_by_key(|(posting, _)| (posting.day_code, posting.arrival));
        let of_one_article = postings.chunk_by(|a, b| a.1 == b.1);
        Ok(of_one_article.map(|same| Item { key: same[0].1, weight: same.len() as u16 }).collect())
    }
}

impl Lens<'_> {
    /// The groups in scope that have articles in a period, in any edition.
    fn groups_in(&self, period: Period) -> Result<Vec<GroupId>> {
        let mut groups = self.index.groups_in(period)?;
        groups.retain(|&group| self.has_group(group));
        Ok(groups)
    }

    fn page<K: RowKey, V: Serialize + DeserializeOwned, T>(
        &self,
        table: &Table<K, V>,
        keys: RangeInclusive<K>,
        read: impl Fn(&Self, K, V) -> Result<Option<T>>,
    ) -> Result<Page<K, T>> {
        let mut items = Vec::new();
        for (count, row) in table.scan(&self.index.kv, keys).enumerate() {
            let (key, value) = row?;
            if count == PAGE_ROWS {
                return Ok(Page { items, next: Some(key) });
            }
            items.extend(read(self, key, value)?);
        }
        Ok(Page { items, next: None })
    }
}
