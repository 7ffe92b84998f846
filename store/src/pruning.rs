//! Finds what a flood of cross-posts has left behind: its articles, and the group names that only they used.

use std::collections::{BTreeSet, HashMap};

use compeer_protocol::{ArticleNumber, Edition, GroupName, ShortKey, Time};

use crate::{
    Listing, Order, Result, Store,
    archive::Event,
    index::{
        GroupId, GroupState, Index, MAX_ORDINARY_NAMES, Status,
        rows::{Held, Known, decode, key},
    },
};

/// Rows that are read, or names that are forgotten, under one lock.
const AT_ONCE: usize = 4096;
/// A name that has had more articles is kept. Its numbers must not be used again, and a forgotten name's are
/// protected only by numbering every new group above them.
const MAX_FORGOTTEN_NUMBER: ArticleNumber = ArticleNumber(100);

/// What pruning would take away.
#[derive(Debug, Default)]
pub struct Overgrowth {
    /// The articles that are in Raw alone, and in over 12 groups that have nothing in Pur.
    pub articles: Vec<ShortKey>,
    /// The names that have no other articles.
    pub groups: Vec<GroupName>,
}

impl Store {
    /// Looks through all articles and names, and changes nothing.
    pub fn overgrowth(&self) -> Result<Overgrowth> {
        let mut found = Overgrowth::default();
        let mut flooded = HashMap::<GroupId, u64>::new();
        let mut first = key::article([0; 16].into());
        let end = [key::article([0xff; 16].into()), vec![0]].concat();
        loop {
            let index = self.index.read();
            let rows = index.kv.range(&first, &end, Order::Up).take(AT_ONCE).collect::<Result<Vec<_>>>()?;
            let Some((last, _)) = rows.last() else { break };
            first = [last, &[0][..]].concat();
            for (row, known) in &rows {
                if let Known::Held(held) = decode(known)?
                    && is_of_a_flood(&index, &held)
                {
                    found.articles.push(key::short_key_ending(row));
                    held.groups().for_each(|group| *flooded.entry(group).or_default() += 1);
                }
            }
        }
        let places = self.index.read().groups.places();
        for id in (0..places).map(GroupId) {
            let index = self.index.read();
            let Some(group) = index.groups.find(id).filter(|group| is_dispensable(group)) else { continue };
            if index.articles_in(id)? == flooded.get(&id).copied().unwrap_or_default() {
                found.groups.push(group.name.clone());
            }
        }
        Ok(found)
    }

    /// Forgets those of these names that have no articles, which gives them back to whoever brought them.
    /// Gives the names that it forgot.
    pub fn forget_groups(&self, names: &[GroupName], now: Time) -> Result<Vec<GroupName>> {
        let mut forgotten = Vec::new();
        for some in names.chunks(AT_ONCE) {
            let writer = &mut *self.writer.lock();
            self.prepare(writer)?;
            let mut floor = ArticleNumber(0);
            let mut forget = BTreeSet::new();
            {
                let index = self.index.read();
                for (id, group) in some.iter().filter_map(|name| index.groups.named(name.as_str())) {
                    if is_dispensable(group) && index.articles_in(id)? == 0 {
                        floor = floor.max(group.last);
                        forget.insert(group.name.clone());
                    }
                }
            }
            forgotten.extend(forget.iter().cloned());
            if !forget.is_empty() {
                self.journal(writer, vec![Event::Floor { number: floor, forget: Vec::from_iter(forget) }], now)?;
            }
        }
        Ok(forgotten)
    }
}

fn is_of_a_flood(index: &Index, held: &Held) -> bool {
    let has_no_readers = |&id: &GroupId| index.groups.get(id).extents[Edition::Pur as usize].count == 0;
    held.edition == Edition::Raw && held.groups().filter(has_no_readers).count() > MAX_ORDINARY_NAMES
}

/// Whether the name is known only from a few articles, and not by the operator's choice.
fn is_dispensable(group: &GroupState) -> bool {
    let is_from_articles = match &group.status {
        Status::Unlisted => true,
        Status::Listed { listing, .. } => *listing == Listing::default() && group.last > ArticleNumber(0),
        Status::Withdrawn => false,
    };
    is_from_articles && group.last <= MAX_FORGOTTEN_NUMBER
}
