//! Picks out the matches that one member counts in a search that several members answer.

use std::collections::{BTreeMap, HashSet};

use compeer_protocol::{
    ShortKey,
    keeping::{Band, SearchPart, Year},
};
use tantivy::DocId;

use crate::{
    base::error::Result,
    index::{
        groups::GroupId,
        search::columns::{Columns, Match},
    },
    view::scoped::View,
};

/// Who counts the matches of a shard.
#[derive(Clone, Copy, PartialEq)]
enum Duty {
    Another,
    ThisMember,
    /// Whichever member is the first to find a match counts it.
    Shared,
}

/// What the groups that an article is numbered in say about its band.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Clue {
    /// A control message counts in other groups than it is numbered in, so it must be looked up.
    Control,
    InBand(Band),
    OutOfView,
}

pub(super) struct PartFilter<'a> {
    view: &'a View,
    duties: BTreeMap<Year, [Duty; 256]>,
    counted: HashSet<ShortKey>,
    clues_by_group: Vec<Clue>,
}

/// The filter for one segment of the search index.
pub(super) struct SegmentFilter<'a> {
    filter: &'a PartFilter<'a>,
    columns: &'a Columns,
    duties_by_month: Vec<Option<&'a [Duty; 256]>>,
    /// The matches in shared shards that have been let through.
    pub(super) shared: Vec<ShortKey>,
}

impl<'a> PartFilter<'a> {
    pub(super) fn new(view: &'a View, part: &SearchPart) -> Self {
        let mut duties = BTreeMap::new();
        for (shards, duty) in [(&part.own, Duty::ThisMember), (&part.shared, Duty::Shared)] {
            for shard in shards {
                duties.entry(shard.year).or_insert([Duty::Another; 256])[usize::from(shard.band.0)] = duty;
            }
        }
        let lens = view.lens();
        let clue = |id| match lens.index.groups.get(id) {
            group if matches!(group.name.as_str(), "control" | "control.cancel") => Clue::Control,
            group if lens.has_group(id) => Clue::InBand(group.band),
            _ => Clue::OutOfView,
        };
        let clues_by_group = (0..lens.index.groups.places()).map(GroupId).map(clue).collect();
        Self { view, duties, counted: part.counted.iter().copied().collect(), clues_by_group }
    }

    pub(super) fn for_segment(&'a self, columns: &'a Columns) -> SegmentFilter<'a> {
        let duties_of = |position| self.duties.get(&Year::of_period(columns.rows.month(position)?)?);
        let duties_by_month = (0..columns.rows.month_count()).map(duties_of).collect();
        SegmentFilter { filter: self, columns, duties_by_month, shared: Vec::new() }
    }

    fn look_up_band(&self, key: ShortKey) -> Result<Option<Band>> {
        let lens = self.view.lens();
        let Some(held) = lens.held(key)? else { return Ok(None) };
        Ok(held.groups().filter(|&id| lens.has_group(id)).map(|id| lens.index.groups.get(id).band).min())
    }
}

impl SegmentFilter<'_> {
    /// Gives whether this member counts a match.
    pub(super) fn admit(&mut self, doc: DocId) -> Result<bool> {
        let rows = &self.columns.rows;
        let row = rows.get(doc);
        let Some(duties) = self.duties_by_month[usize::from(row.month)] else { return Ok(false) };
        let found = Match { columns: self.columns, doc };
        let clue_of = |id: GroupId| self.filter.clues_by_group.get(id.0 as usize).copied();
        let band = match rows.filing(row.filing as usize).filter_map(clue_of).min() {
            Some(Clue::InBand(band)) => Some(band),
            Some(Clue::Control) => self.filter.look_up_band(found.key())?,
            Some(Clue::OutOfView) | None => None,
        };
        match band.map_or(Duty::Another, |band| duties[usize::from(band.0)]) {
            Duty::ThisMember => Ok(true),
            Duty::Shared if !self.filter.counted.contains(&found.key()) => {
                self.shared.push(found.key());
                Ok(true)
            }
            Duty::Shared | Duty::Another => Ok(false),
        }
    }
}
