//! Finds what a flood of cross-posts has left behind: its articles, and the group names that only they used.

use std::collections::{BTreeSet, HashMap};

use compeer_protocol::{ArticleNumber, Edition, GroupName, ShortKey, Time};

use crate::{
    archive::event::{Event, Listing, Removal},
    base::error::Result,
    index::{
        articles::Index,
        groups::{GroupId, GroupState, Status},
        name_shares::MAX_ORDINARY_NAMES,
        rows::Held,
    },
    store::state::Store,
};

/// This many rows are read, or names forgotten, under one hold of a lock.
const AT_ONCE: usize = 4096;
/// A forgotten name's numbers are protected by numbering every group above them. A name is kept if that would raise
/// the floor by more than this.
const MAX_FLOOR_RISE: u32 = 100;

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
        let mut after = None;
        loop {
            let index = self.index.read();
            let articles = index.held_after(after, AT_ONCE)?;
            let Some(last) = articles.last() else { break };
            after = Some(last.key);
            for held in articles.iter().filter(|held| is_of_a_flood(&index, held)) {
                found.articles.push(held.key);
                for group in held.groups() {
                    *flooded.entry(group).or_default() += 1;
                }
            }
        }
        let places = self.index.read().groups.places();
        for id in (0..places).map(GroupId) {
            let index = self.index.read();
            let Some(group) = index.groups.find(id).filter(|group| is_dispensable(&index, group)) else { continue };
            if index.articles_in(id)? == flooded.get(&id).copied().unwrap_or_default() {
                found.groups.push(group.name.clone());
            }
        }
        Ok(found)
    }

    /// Takes down the served texts of these articles. Their ids stay free, since a flood may have used other people's.
    pub fn remove_texts(&self, keys: &[ShortKey], now: Time) -> Result<()> {
        let writer = &mut *self.writer.lock();
        self.prepare(writer)?;
        let mut events = Vec::new();
        for &key in keys {
            let index = self.index.read();
            let Some(held) = index.held(key)? else { continue };
            let mut event = index.tombstone(index.full_key(&held)?, Removal::Takedown, None)?;
            if let Event::Remove { text_only, .. } = &mut event {
                *text_only = true;
            }
            events.push(event);
        }
        self.journal(writer, events, now)
    }

    /// Forgets those of these names that have no articles, which gives them back to whoever brought them.
    /// Gives the names that it forgot.
    pub fn forget_groups(&self, names: &[GroupName], now: Time) -> Result<Vec<GroupName>> {
        let mut forgotten = Vec::new();
        for batch in names.chunks(AT_ONCE) {
            let writer = &mut *self.writer.lock();
            self.prepare(writer)?;
            let mut floor = ArticleNumber(0);
            let mut forget = BTreeSet::new();
            {
                let index = self.index.read();
                for (id, group) in batch.iter().filter_map(|name| index.groups.named(name.as_str())) {
                    if is_dispensable(&index, group) && index.articles_in(id)? == 0 {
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
        // Without a flush, each start would load all the names and then forget them again.
        let writer = self.writer.lock();
        writer.check_index()?;
        Index::flush(&self.index)?;
        Ok(forgotten)
    }
}

/// Whether an article is in Raw alone, and in more groups without anything in Pur than an ordinary article would be.
fn is_of_a_flood(index: &Index, held: &Held) -> bool {
    let has_no_readers = |&id: &GroupId| index.groups.get(id).extents[Edition::Pur as usize].count == 0;
    !held.is_outline()
        && held.edition == Edition::Raw
        && held.groups().filter(has_no_readers).count() > MAX_ORDINARY_NAMES
}

/// Whether the name is known only from a few articles, and not by the operator's choice.
fn is_dispensable(index: &Index, group: &GroupState) -> bool {
    let is_from_articles = match &group.status {
        Status::Unlisted => true,
        Status::Listed { listing, .. } => {
            let has_had_articles = group.extents[Edition::Raw as usize].high > ArticleNumber(0);
            *listing == Listing::default() && has_had_articles
        }
        Status::Withdrawn => false,
    };
    is_from_articles && group.last.0 <= index.progress.floor.0.saturating_add(MAX_FLOOR_RISE)
}
