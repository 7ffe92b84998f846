//! Keeps what servers and trusted members have shown of authors, in the journal and in the graph.

use std::collections::BTreeMap;

use compeer_protocol::{GroupName, Source, keeping::KnownAuthor};
use compeer_store::{Change, Result, Store};
use data_encoding::HEXLOWER;

use super::{
    author::Id,
    curator::Curator,
    graph::Graph,
    rows::{AuthorNumber, GroupHash, GroupId, Rank, Step, Testimony},
    tables::TESTIMONIES,
};
use crate::base::host::now;

/// A fact of this topic is named by its witness, its group and its author.
const TOPIC: &str = "testimony";
/// A fact of this topic is named by a source that has been heard.
const WITNESS_TOPIC: &str = "witness";
/// This fact counts the changes to the testimonies. If the table has the same count, it has followed them all.
const CHANGES: (&str, &str) = ("curation", "testimony changes");
const FOLLOWED_CHANGES: &[u8] = b"testimony changes";
/// The most authors that are kept of one witness in one group.
const MAX_IN_GROUP: usize = 5 * KnownAuthor::MAX_IN_GROUP;

impl Testimony {
    fn fact_name(&self) -> String {
        prefix_of(&self.witness, &self.group) + &HEXLOWER.encode(&self.author.0)
    }

    fn item(&self) -> (GroupHash, Id) {
        (GroupHash::of(&self.group), Id::of("witness", &self.witness))
    }
}

fn prefix_of(witness: &str, group: &GroupName) -> String {
    format!("{witness} {} ", HEXLOWER.encode(&GroupHash::of(group).0))
}

/// The sources that have been heard.
pub(crate) fn witnesses(store: &Store) -> Result<Vec<Source>> {
    Ok(store.facts(WITNESS_TOPIC)?.into_iter().map(|(_, source)| source).collect())
}

impl Graph {
    fn count_testimony(
        &mut self,
        author: AuthorNumber,
        group: GroupId,
        testimony: &Testimony,
        step: Step,
    ) -> Result<()> {
        let item = testimony.item();
        TESTIMONIES.set(&mut self.tables.disk, author, item, step.listing().map(|()| testimony.clone()));
        step.apply_to(&mut self.author_mut(author)?.heard[testimony.rank as usize]);
        self.count_past(author, group, step)
    }

    fn change_testimonies(&mut self, gone: &[Testimony], new: &[Testimony]) -> Result<()> {
        for testimony in gone {
            let Some(author) = self.tables.find_author(testimony.author)? else { continue };
            let Some(group) = self.tables.find_group(&testimony.group)? else { continue };
            self.count_testimony(author, group, testimony, Step::Out)?;
            self.tables.remove_group_mention(group)?;
            self.tables.remove_mention(author)?;
        }
        for testimony in new {
            let author = self.tables.add_mention(testimony.author)?;
            let group = self.tables.add_group_mention(&testimony.group)?;
            self.count_testimony(author, group, testimony, Step::In)?;
        }
        self.settle()
    }
}

impl Curator {
    /// Adds to what a witness has shown of a group. Nothing that it has shown before is taken back.
    pub(crate) fn hear(&mut self, witness: &Source, group: &GroupName, known: &[KnownAuthor]) -> Result<()> {
        if !self.policy().learn_standings {
            return Ok(());
        }
        let name = witness.to_string();
        let earlier = self.store.facts_starting_with::<Testimony>(TOPIC, &prefix_of(&name, group))?;
        let earlier: BTreeMap<_, _> = earlier.into_iter().map(|(_, testimony)| (testimony.author, testimony)).collect();
        let mut room = MAX_IN_GROUP.saturating_sub(earlier.len());
        let (mut gone, mut new) = (Vec::new(), Vec::new());
        for (author, rank) in
            BTreeMap::from_iter(known.iter().map(|known| (Id(known.author), Rank::of_hops(known.hops))))
        {
            match earlier.get(&author) {
                Some(old) if old.rank < rank => gone.push(old.clone()),
                None if rank > Rank::Non && room > 0 => room -= 1,
                _ => continue,
            }
            new.push(Testimony { author, rank, group: group.clone(), witness: name.clone() });
        }
        let mut changes: Vec<_> = new.iter().map(|new| Change::fact(TOPIC, new.fact_name(), Some(new))).collect();
        if self.store.fact::<Source>(WITNESS_TOPIC, &name)?.is_none() {
            changes.push(Change::fact(WITNESS_TOPIC, &name, Some(witness)));
        }
        self.record_testimonies(changes, &gone, &new)
    }

    /// Takes back all that a witness has shown.
    pub(crate) fn forget_witness(&mut self, witness: &Source) -> Result<()> {
        if self.store.fact::<Source>(WITNESS_TOPIC, witness)?.is_none() {
            return Ok(());
        }
        let facts = self.store.facts_starting_with::<Testimony>(TOPIC, &format!("{witness} "))?;
        let mut gone: Vec<_> = facts.into_iter().map(|(_, testimony)| testimony).collect();
        let mut changes: Vec<_> = gone.iter().map(|old| Change::fact(TOPIC, old.fact_name(), None::<&()>)).collect();
        changes.push(Change::fact(WITNESS_TOPIC, witness, None::<&()>));
        if !self.policy().learn_standings {
            gone.clear();
        }
        self.record_testimonies(changes, &gone, &[])
    }

    fn record_testimonies(&mut self, mut changes: Vec<Change>, gone: &[Testimony], new: &[Testimony]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let count = self.testimony_changes()? + 1;
        changes.push(Change::fact(CHANGES.0, CHANGES.1, Some(&count)));
        self.store.change(changes, now())?;
        self.follow_testimonies(count, gone, new)
    }

    fn testimony_changes(&self) -> Result<u64> {
        Ok(self.store.fact(CHANGES.0, CHANGES.1)?.unwrap_or_default())
    }

    fn follow_testimonies(&mut self, count: u64, gone: &[Testimony], new: &[Testimony]) -> Result<()> {
        self.change_graph(|graph| graph.change_testimonies(gone, new))?;
        self.graph.tables.disk.set(FOLLOWED_CHANGES, Some(&count));
        self.has_unsaved_evidence = true;
        Ok(())
    }

    /// Brings the graph level with the testimonies in the journal.
    pub(super) fn load_testimonies(&mut self) -> Result<()> {
        let count = self.testimony_changes()?;
        let followed: u64 = self.graph.tables.disk.get(FOLLOWED_CHANGES)?.unwrap_or_default();
        if count == followed || !self.policy().learn_standings {
            return Ok(());
        }
        let mut new: BTreeMap<_, _> = self.store.facts::<Testimony>(TOPIC)?.into_iter().collect();
        let mut gone = Vec::new();
        for applied in TESTIMONIES.all(&self.graph.tables.disk)? {
            let name = applied.fact_name();
            if new.get(&name) == Some(&applied) {
                new.remove(&name);
            } else {
                gone.push(applied);
            }
        }
        self.follow_testimonies(count, &gone, &Vec::from_iter(new.into_values()))
    }
}
