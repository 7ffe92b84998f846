//! A view's partition pyramid.

use std::{collections::BTreeMap, io, ops::RangeInclusive};

use compeer_protocol::{
    Day, Edition, GroupName, ShortKey,
    pyramid::{Cell, Item, Period, Sum, Tally},
    reconcile::Holdings,
};

use crate::{
    Found, Order, Result, View,
    index::{
        GroupId,
        rows::{Sums, decode, key},
    },
    view::Lens,
};

impl View {
    /// The sum at the top of the pyramid.
    pub fn root(&self) -> Result<Sum> {
        self.lens().sum(Period::ALL)
    }

    /// The tally of each group in each year, whatever the scope's dates.
    pub fn group_years(&self) -> Result<Vec<(GroupName, Period, Tally)>> {
        let (lens, mut cells) = (self.lens(), Vec::new());
        lens.visit_cells(1, Period::ALL.codes(), true, |year, group, sum| {
            let group = group.filter(|_| sum.tally().count > 0);
            cells.extend(group.map(|id| (lens.index.groups.get(id).name.clone(), year, sum.tally())));
        })?;
        Ok(cells)
    }

    /// The days that have articles, in order.
    pub(crate) fn days(&self) -> Result<Vec<Day>> {
        let days = self.scope().day_codes();
        let sums = if days.is_empty() { BTreeMap::new() } else { self.lens().sums_at(Period::DAY_LEVEL, days)? };
        Ok(sums
            .into_iter()
            .filter(|(_, sum)| sum.tally().count > 0)
            .filter_map(|(day, _)| Day::from_code(day.code()))
            .collect())
    }

    /// The articles of a day, in order of arrival.
    pub(crate) fn of_day(&self, day: Day) -> Result<Vec<Found>> {
        let keys = self.sorted_keys(Period::holding(day)[Period::DAY_LEVEL].into())?;
        let found = keys.chunk_by(|a, b| a == b).filter_map(|same| self.find(same[0]).transpose());
        let mut found = found.collect::<Result<Vec<_>>>()?;
        found.sort_unstable_by_key(|article| article.arrival);
        Ok(found)
    }

    /// Each as often as it has groups in view.
    fn sorted_keys(&self, cell: Cell) -> Result<Vec<ShortKey>> {
        let mut keys = Vec::new();
        // The lock is taken for each group, so that a long listing does not hold up commits.
        let groups = self.lens().groups_in(cell.period())?;
        groups.into_iter().try_for_each(|group| self.lens().collect_keys(cell, group, &mut keys))?;
        keys.sort_unstable();
        Ok(keys)
    }

    /// The keys of one group's articles in a period.
    pub fn keys_in(&self, group: &GroupName, period: Period) -> Result<Vec<ShortKey>> {
        let (lens, mut keys) = (self.lens(), Vec::new());
        if let Some((id, _)) = lens.index.groups.named(group.as_str()).filter(|&(id, _)| lens.has_group(id)) {
            lens.collect_keys(period.into(), id, &mut keys)?;
        }
        Ok(keys)
    }
}

impl Holdings for View {
    fn tally(&self, cell: Cell) -> io::Result<Tally> {
        Ok(if cell.is_slice() { self.items(cell)?.into_iter().sum() } else { self.lens().sum(cell.period())?.tally() })
    }

    fn children(&self, cell: Cell) -> io::Result<Vec<(Cell, Tally)>> {
        let Some(day) = Day::from_code(cell.period().code()) else {
            let parts = self.lens().parts(cell.period())?;
            return Ok(parts.into_iter().map(|(period, sum)| (period.into(), sum.tally())).collect());
        };
        let mut slices = BTreeMap::<Cell, Tally>::new();
        for item in self.items(cell)? {
            if let Some(slice) = cell.child_holding(day, item.key) {
                let tally = slices.entry(slice).or_default();
                *tally = *tally + item.into();
            }
        }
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
    /// The codes of the period's days that are in scope. It may be empty.
    fn codes_in_scope(&self, period: Period) -> RangeInclusive<u32> {
        let (all, wanted) = (period.codes(), self.scope.day_codes());
        *all.start().max(wanted.start())..=*all.end().min(wanted.end())
    }

    fn sum(&self, period: Period) -> Result<Sum> {
        if period == Period::ALL && !self.scope.groups.is_empty() {
            self.index.roots.of(self.scope, || self.add_up(period))
        } else {
            self.add_up(period)
        }
    }

    fn add_up(&self, period: Period) -> Result<Sum> {
        let codes = self.codes_in_scope(period);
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
            let sum = if self.codes_in_scope(part) == part.codes() { whole } else { self.sum(part)? };
            parts.extend((sum.tally().count > 0).then_some((part, sum)));
        }
        Ok(parts)
    }

    /// Sums over the scope's groups and edition, whatever its dates.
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
            if let Some((period, group)) = key::cell_in(&key).filter(|cell| cell.1.is_none_or(|id| self.has_group(id)))
            {
                visit(period, group, decode::<Sums>(&value)?.within(self.scope.edition));
            }
        }
        Ok(())
    }

    fn collect_keys(&self, cell: Cell, group: GroupId, keys: &mut Vec<ShortKey>) -> Result<()> {
        let days = self.codes_in_scope(cell.period());
        if days.is_empty() {
            return Ok(());
        }
        let first = key::item(group, *days.start(), *cell.keys().start());
        for row in self.index.kv.range(&first, &key::item(group, *days.end(), *cell.keys().end()), Order::Up) {
            let (key, edition) = row?;
            if self.scope.edition.holds(decode::<Edition>(&edition)?) {
                keys.extend(key.last_chunk().copied().map(ShortKey::from));
            }
        }
        Ok(())
    }
}
