//! Changes other than new articles, which go to the journal.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use compeer_protocol::{ArticleNumber, ContentPrefix, Edition, Grade, GroupName, Key, ShortKey, Source, Time};
use serde::Serialize;

use super::state::Store;
use crate::{
    archive::{
        event::{Event, Listing, Removal, ShedArticle},
        record::Numbers,
    },
    base::error::{Error, Result},
    index::{articles::MAX_FACT_NAME_BYTES, groups::GroupId},
};

/// A change other than a new article.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Change {
    /// Lists a group or changes its listing; with `None`, withdraws it.
    Group(GroupName, Option<Listing>),
    /// Stops serving an article, and refuses it from now on. It need not have arrived.
    Remove(Key, Removal),
    /// Undoes a removal by notice. Commit the article's [`withheld_copy`](Store::withheld_copy) first.
    Lift(Key),
    /// Puts a held article into another edition. It gets new numbers in those that it enters.
    Move(ShortKey, Edition),
    /// Raises a held article's grade.
    Grade(ShortKey, Grade),
    /// Numbers a group's new articles above this,
    /// leaving the rest to those that [bring theirs](super::arrival::Arrival::keeping_numbers).
    Reserve(GroupName, ArticleNumber),
    /// Stops serving these articles, and refuses them until the next [`Lapse`](Self::Lapse).
    /// [`Store::reclaim`] erases them.
    Expire(Vec<ShortKey>),
    /// Lets articles that have expired be stored again.
    Lapse,
    /// Gives up these articles, which other members keep. They can be stored again, and then get their numbers back.
    /// [`Store::reclaim`] erases them. An article that has variants stays, since no other member has those.
    Shed(Vec<ShortKey>),
    /// Does for the outlines with these keys what [`Shed`](Self::Shed) does for articles.
    ForgetOutlines(Vec<ShortKey>),
    /// Notes that a source has given these held copies too. Each is named by [its own key](ShortKey::of_copy).
    Gave(Source, Vec<ShortKey>),
    /// Takes back these articles with all their copies. They can be stored again, and then get their numbers back.
    Undo(Vec<ShortKey>),
    /// Takes back one copy of an article, unless it is the served one.
    Retract(ShortKey, ContentPrefix),
    /// Keeps a value under a topic and a name. Make one with [`Change::fact`].
    Fact(&'static str, String, serde_json::Value),
}

impl Change {
    /// Keeps a value under a topic and a name, as durably as an article. `None` forgets it.
    pub fn fact(topic: &'static str, name: impl ToString, value: Option<&impl Serialize>) -> Self {
        Self::Fact(topic, name.to_string(), serde_json::to_value(value).expect("a fact has only text for keys"))
    }
}

impl Store {
    /// Makes all of the changes durably, or none.
    pub fn change(&self, changes: Vec<Change>, now: Time) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let writer = &mut *self.writer.lock();
        self.prepare(writer)?;
        let mut events = Vec::new();
        let mut last_numbers = HashMap::new();
        for change in changes {
            events.push(match change {
                Change::Group(name, listing) => Event::Group { name, listing },
                Change::Remove(key, reason) => {
                    let lock = if reason.is_by_author() { Some(Event::ANY_LOCK.into()) } else { None };
                    self.index.read().tombstone(key, reason, lock)?
                }
                Change::Lift(key) => Event::Lift { key },
                Change::Move(key, edition) => match self.movement(key, edition, &mut last_numbers)? {
                    Some(event) => event,
                    None => continue,
                },
                Change::Grade(key, grade) => Event::Grade { key, grade },
                Change::Reserve(name, number) => Event::Reserved { numbers: Numbers(vec![(name, number)]) },
                Change::Expire(keys) => self.expiry(keys)?,
                Change::Lapse => Event::Lapse,
                Change::Shed(keys) => match self.shedding(keys, false)? {
                    Some(event) => event,
                    None => continue,
                },
                Change::ForgetOutlines(keys) => match self.shedding(keys, true)? {
                    Some(event) => event,
                    None => continue,
                },
                Change::Gave(source, copies) => Event::Gave { source, copies },
                Change::Undo(keys) => self.undoing(keys)?,
                Change::Retract(key, content) => Event::Retract { key, content },
                Change::Fact(topic, name, _) if name.len() > MAX_FACT_NAME_BYTES => {
                    return Err(Error::Refused(format!("the name of a {topic} is over {MAX_FACT_NAME_BYTES} bytes")));
                }
                Change::Fact(topic, name, value) => Event::Fact { topic: topic.into(), name, value },
            });
        }
        self.journal(writer, events, now)
    }

    /// The event that moves an article to an edition, or `None` if it is not held, is there already, or a group has no
    /// numbers left. `last_numbers` has the numbers that earlier moves of the same batch have drawn.
    fn movement(
        &self,
        key: ShortKey,
        edition: Edition,
        last_numbers: &mut HashMap<GroupId, ArticleNumber>,
    ) -> Result<Option<Event>> {
        let index = self.index.read();
        let Some(held) = index.held(key)?.filter(|held| held.edition != edition) else { return Ok(None) };
        let mut numbers = Numbers::default();
        let enters_editions = edition < held.edition;
        if enters_editions {
            for &(id, _) in &held.entries[0].numbers {
                let group = index.groups.get(id);
                let last = last_numbers.entry(id).or_insert(index.last_number(group.name.as_str()));
                if *last >= ArticleNumber::MAX {
                    return Ok(None);
                }
                *last = last.next();
                numbers.0.push((group.name.clone(), *last));
            }
        }
        Ok(Some(Event::Move { key: index.full_key(&held)?, edition, numbers }))
    }

    /// The event that sheds the articles with these keys, or else the outlines. It is `None` if there are none.
    pub(super) fn shedding(&self, keys: Vec<ShortKey>, are_outlines: bool) -> Result<Option<Event>> {
        let index = self.index.read();
        let mut articles = Vec::new();
        for key in BTreeSet::from_iter(keys) {
            let Some(held) = index.held(key)?.filter(|held| held.is_outline() == are_outlines) else { continue };
            if are_outlines || index.copies(key)?.is_empty() {
                articles.push(ShedArticle { key, entries: index.named_entries(&held) });
            }
        }
        Ok(if articles.is_empty() { None } else { Some(Event::Shed { articles, outlines: are_outlines }) })
    }

    fn undoing(&self, keys: Vec<ShortKey>) -> Result<Event> {
        let index = self.index.read();
        let mut articles = Vec::new();
        for key in BTreeSet::from_iter(keys) {
            articles.extend(index.held(key)?.map(|held| ShedArticle { key, entries: index.named_entries(&held) }));
        }
        Ok(Event::Undo { articles })
    }

    /// The event that expires those of these articles that are held.
    fn expiry(&self, wanted: Vec<ShortKey>) -> Result<Event> {
        let index = self.index.read();
        let mut keys = Vec::new();
        let mut highest = BTreeMap::new();
        for key in BTreeSet::from_iter(wanted) {
            let Some(held) = index.held(key)?.filter(|held| !held.is_outline()) else { continue };
            for (group, number) in held.entries.iter().flat_map(|entry| index.named(entry).0) {
                let in_group = highest.entry(group).or_insert(number);
                *in_group = number.max(*in_group);
            }
            keys.push(key);
        }
        Ok(Event::Expire { keys, numbers: Numbers(highest.into_iter().collect()) })
    }
}
