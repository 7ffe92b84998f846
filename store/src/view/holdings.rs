//! The partition pyramid of a view: the counts and sums by which two nodes compare what they hold.

use std::{collections::BTreeMap, io, iter, ops::RangeInclusive};

use compeer_protocol::{
    Day, Edition, GroupName, Scope, ShortKey,
    pyramid::{Cell, Item, Period, Sum, Tally},
    reconcile::Holdings,
};

use super::scoped::{Found, Lens, View};
use crate::{
    base::error::Result,
    index::{
        groups::GroupId,
        kv::Order,
        rows::{Sums, decode, key},
    },
};

/// This many rows are read under one hold of the index lock, so that a long listing does not hold up commits.
const PAGE_ROWS: usize = 8192;

impl View {
    /// Goes through the rows from one key to another in pages, and lets go of the index between them.
    fn pages<T>(
        &self,
        first: Vec<u8>,
        last: Vec<u8>,
        read: impl Fn(&Lens<'_>, &[u8], &[u8]) -> Result<Option<T>>,
    ) -> impl Iterator<Item = Result<Vec<T>>> {
        let mut next = Some(first);
        iter::from_fn(move || {
            let first = next.take().filter(|first| *first <= last)?;
            match self.lens().page(&first, &last, &read) {
                Ok(page) => {
                    next = page.next;
                    Some(Ok(page.items))
                }
                Err(error) => Some(Err(error)),
            }
        })
    }

    /// The sum at the top of the pyramid.
    pub fn root(&self) -> Result<Sum> {
        self.lens().sum(Period::ALL)
    }

    /// The tally of each group in each year, whatever the scope's dates.
    pub fn group_years(&self) -> Result<Vec<(GroupName, Period, Tally)>> {
        concatenate(self.group_year_pages())
    }

    /// Gives what [`group_years`](Self::group_years) does, a page at a time. A page may be empty.
    pub fn group_year_pages(&self) -> impl Iterator<Item = Result<Vec<(GroupName, Period, Tally)>>> {
        let codes = Period::ALL.codes();
        let first = key::cell(1, *codes.start(), Some(GroupId(0)));
        let last = key::cell(1, *codes.end(), Some(GroupId(u32::MAX)));
        self.pages(first, last, |lens, key, value| {
            let Some((year, Some(group))) = key::cell_in(key) else { return Ok(None) };
            let tally = decode::<Sums>(value)?.within(lens.scope.edition).tally();
            let is_in_view = tally.count > 0 && lens.has_group(group);
            if !is_in_view {
                return Ok(None);
            }
            Ok(Some((lens.index.groups.get(group).name.clone(), year, tally)))
        })
    }

    /// The days that have articles, in order.
    pub(crate) fn days(&self) -> Result<Vec<Day>> {
        let codes = self.scope().day_codes();
        if codes.is_empty() {
            return Ok(Vec::new());
        }
        let sums = self.lens().sums_at(Period::DAY_LEVEL, codes)?;
        let with_articles = sums.into_iter().filter(|(_, sum)| sum.tally().count > 0);
        Ok(with_articles.filter_map(|(day, _)| Day::from_code(day.code())).collect())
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
        let groups = self.lens().groups_in(cell.period())?;
        for page in groups.into_iter().flat_map(|group| self.pages_of_group(cell, group)) {
            for key in page? {
                visit(key);
            }
        }
        Ok(())
    }

    fn pages_of_group(&self, cell: Cell, group: GroupId) -> impl Iterator<Item = Result<Vec<ShortKey>>> {
        let days = codes_in_scope(self.scope(), cell.period());
        let first = key::item(group, *days.start(), *cell.keys().start());
        let last = key::item(group, *days.end(), *cell.keys().end());
        self.pages(first, last, |lens, key, edition| {
            let is_in_view = lens.scope.edition.holds(decode::<Edition>(edition)?);
            Ok(key.last_chunk().copied().map(ShortKey::from).filter(|_| is_in_view))
        })
    }

    /// The keys of one group's articles in a period.
    pub fn keys_in(&self, group: &GroupName, period: Period) -> Result<Vec<ShortKey>> {
        concatenate(self.key_pages(group, period))
    }

    /// Gives what [`keys_in`](Self::keys_in) does, a page at a time. A page may be empty.
    pub fn key_pages(&self, group: &GroupName, period: Period) -> impl Iterator<Item = Result<Vec<ShortKey>>> {
        let lens = self.lens();
        let id = lens.index.groups.named(group.as_str()).map(|(id, _)| id).filter(|&id| lens.has_group(id));
        id.into_iter().flat_map(move |id| self.pages_of_group(period.into(), id))
    }
}

struct Page<T> {
    items: Vec<T>,
    /// The key that the next page starts with, if there is one.
    next: Option<Vec<u8>>,
}

fn concatenate<T>(pages: impl Iterator<Item = Result<Vec<T>>>) -> Result<Vec<T>> {
    let mut all = Vec::new();
    for page in pages {
        all.extend(page?);
    }
    Ok(all)
}

/// The codes of the period's days that are in scope. The range may be empty.
fn codes_in_scope(scope: &Scope, period: Period) -> RangeInclusive<u32> {
    let all = period.codes();
    let wanted = scope.day_codes();
    *all.start().max(wanted.start())..=*all.end().min(wanted.end())
}

impl Holdings for View {
    fn tally(&self, cell: Cell) -> io::Result<Tally> {
        if !cell.is_slice() {
            return Ok(self.lens().sum(cell.period())?.tally());
        }
        let mut tally = Tally::default();
        self.visit_keys(cell, |key| tally = tally + Item { key, weight: 1 }.into())?;
        Ok(tally)
    }

    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        let Some(day) = Day::from_code(cell.period().code()) else {
            let parts = self.lens().parts(cell.period())?;
            return Ok(parts.into_iter().map(|(period, sum)| (period.into(), sum.tally())).collect());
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
        Ok(lens.held(item.key)?.is_some_and(|held| {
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
}

impl Lens<'_> {
    fn sum(&self, period: Period) -> Result<Sum> {
        if period == Period::ALL && !self.scope.groups.is_empty() {
            self.index.roots.of(self.scope, || self.add_up(period))
        } else {
            self.add_up(period)
        }
    }

    fn add_up(&self, period: Period) -> Result<Sum> {
        let codes = codes_in_scope(self.scope, period);
        Ok(if codes.is_empty() {
            Sum::default()
        } else if codes == period.codes() {
            self.sums_at(period.level(), period.code()..=period.code())?.into_values().sum()
        } else {
            self.parts(period)?.into_iter().map(|(_, sum)| sum).sum()
        })
    }

    /// The period's years, months or days that have something in scope.
    fn parts(&self, period: Period) -> Result<Vec<(Period, Sum)>> {
        let mut parts = Vec::new();
        for (part, whole) in self.sums_at(period.level() + 1, period.codes())? {
            let sum = if codes_in_scope(self.scope, part) == part.codes() { whole } else { self.sum(part)? };
            if sum.tally().count > 0 {
                parts.push((part, sum));
            }
        }
        Ok(parts)
    }

    /// Gives the sum of each period at one level, over the scope's groups and edition, whatever the scope's dates.
    fn sums_at(&self, level: usize, codes: RangeInclusive<u32>) -> Result<BTreeMap<Period, Sum>> {
        let mut sums = BTreeMap::<Period, Sum>::new();
        self.visit_cells(level, codes, !self.scope.groups.is_empty(), |period, _, sum| {
            *sums.entry(period).or_default() += sum
        })?;
        Ok(sums)
    }

    fn groups_in(&self, period: Period) -> Result<Vec<GroupId>> {
        let mut groups = Vec::new();
        self.visit_cells(period.level(), period.code()..=period.code(), true, |_, group, _| groups.extend(group))?;
        Ok(groups)
    }

    /// Visits the cells of one level: with `by_group` one for each group in view, and otherwise those over all groups.
    fn visit_cells(
        &self,
        level: usize,
        codes: RangeInclusive<u32>,
        by_group: bool,
        mut visit: impl FnMut(Period, Option<GroupId>, Sum),
    ) -> Result<()> {
        let first = key::cell(level, *codes.start(), by_group.then_some(GroupId(0)));
        let last = key::cell(level, *codes.end(), by_group.then_some(GroupId(u32::MAX)));
        for row in self.index.kv.range(&first, &last, Order::Up) {
            let (key, value) = row?;
            if let Some((period, group)) = key::cell_in(&key)
                && group.is_none_or(|id| self.has_group(id))
            {
                visit(period, group, decode::<Sums>(&value)?.within(self.scope.edition));
            }
        }
        Ok(())
    }

    fn page<T>(
        &self,
        first: &[u8],
        last: &[u8],
        read: impl Fn(&Self, &[u8], &[u8]) -> Result<Option<T>>,
    ) -> Result<Page<T>> {
        let mut items = Vec::new();
        for (count, row) in self.index.kv.range(first, last, Order::Up).enumerate() {
            let (key, value) = row?;
            if count == PAGE_ROWS {
                return Ok(Page { items, next: Some(key.to_vec()) });
            }
            items.extend(read(self, &key, &value)?);
        }
        Ok(Page { items, next: None })
    }
}
