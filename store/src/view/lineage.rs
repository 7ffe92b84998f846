//! Works out which thread an article is in. Lists, pages and exports all go by this.
//!
//! An article is in the thread of the nearest of its ancestors that is held. If none is, the first that it names is the
//! thread's root. So nobody can change the thread of another's article by answering it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use compeer_protocol::{
    Day, MessageId, ShortKey, Time,
    article::{Overview, text::topic},
};

use super::scoped::View;
use crate::{
    base::{error::Result, position::Seq},
    index::{
        groups::GroupId,
        keys::Posting,
        rows::Held,
        tables::{OUTLINES, POSTINGS},
    },
    store::state::Store,
};

/// Until then, many programs and gateways wrote replies without naming their parents.
const END_OF_EARLY_YEARS: Time = Time(820_454_400);
/// Such a reply answers the first article on its subject in this many days before it.
const DAYS_TO_REPLY: i64 = 28;
const MAX_ARTICLES_OF_A_DAY: usize = 20_000;
/// No more ancestors than this are followed.
const MAX_DEPTH: usize = 20_000;
const MAX_REMEMBERED: usize = 200_000;

/// What threading needs to know of one article.
pub(crate) struct Kin {
    id: MessageId,
    references: Vec<MessageId>,
    early: Option<Early>,
}

/// An article of the early years, which can be told to be a parent or a reply by its subject.
#[derive(Clone, Copy)]
struct Early {
    group: GroupId,
    /// A hash of the subject, without any `Re:`.
    topic: u64,
    rank: Rank,
    /// Whether the article is a reply that names no parent.
    is_orphan: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    time: Time,
    is_reply: bool,
    key: ShortKey,
}

/// The first articles on one subject, in one group on one day.
struct Firsts {
    any: Rank,
    orphan: Option<Rank>,
}

impl Kin {
    pub(crate) fn of(id: MessageId, overview: &Overview<'_>, held: &Held) -> Self {
        let references: Vec<_> = overview.references().flat_map(str::parse).filter(|other| *other != id).collect();
        Self { early: Early::of(overview, held, references.is_empty()), id, references }
    }

    pub(crate) fn id(&self) -> &MessageId {
        &self.id
    }

    pub(crate) fn named_parent(&self) -> Option<&MessageId> {
        self.references.last()
    }
}

impl Early {
    fn of(overview: &Overview<'_>, held: &Held, names_no_parent: bool) -> Option<Self> {
        let time = overview.time().filter(|&time| time < END_OF_EARLY_YEARS)?;
        // The gateway from notesfiles marked each subject at its end.
        let subject = String::from_utf8_lossy(overview.subject()).to_lowercase();
        let subject = subject.trim().trim_end_matches("- (nf)");
        let words: Vec<_> = topic(subject).split_whitespace().collect();
        if matches!(words[..], [] | ["(no", "subject)"] | ["(none)"] | ["orphaned", "response"]) {
            return None;
        }
        let is_reply = subject.starts_with("re:");
        Some(Self {
            group: held.groups().next()?,
            topic: xxhash_rust::xxh3::xxh3_64(words.join(" ").as_bytes()),
            rank: Rank { time, is_reply, key: held.key },
            is_orphan: is_reply && names_no_parent,
        })
    }

    /// The article's day, and then the others in its reach, going back or forth.
    fn days(&self, direction: i64) -> impl DoubleEndedIterator<Item = Day> + use<> {
        let time = self.rank.time;
        (0..=DAYS_TO_REPLY).map(move |days| time.plus(direction * days * Time::DAY_S).day())
    }
}

/// Remembers what it has worked out, and so should be used only for one piece of work.
pub(crate) struct Lineage<'a> {
    store: &'a Store,
    roots: HashMap<ShortKey, Arc<MessageId>>,
    topics: HashMap<(GroupId, Day), HashMap<u64, Firsts>>,
    topic_count: usize,
}

impl<'a> Lineage<'a> {
    pub(crate) fn new(store: &'a Store) -> Self {
        Self { store, roots: HashMap::new(), topics: HashMap::new(), topic_count: 0 }
    }

    pub(crate) fn kin(&self, key: ShortKey) -> Result<Option<Kin>> {
        let index = self.store.index.read();
        let Some(held) = index.held(key)? else { return Ok(None) };
        let stored = index.overview(&held, None)?;
        let overview = stored.decode()?;
        Ok(overview.id().map(|id| Kin::of(id, &overview, &held)))
    }

    /// The id of the article that the thread starts with, which need not be held.
    pub(crate) fn root_of(&mut self, article: &Kin) -> Result<Arc<MessageId>> {
        if self.roots.len() > MAX_REMEMBERED {
            self.roots.clear();
        }
        let mut path = HashSet::from([article.id.key().short()]);
        let mut ancestor = None;
        let root = loop {
            let current = ancestor.as_ref().unwrap_or(article);
            let top = || Arc::new(current.references.first().unwrap_or(&current.id).clone());
            let Some(parent) = self.nearest_held_ancestor(current)? else { break top() };
            if let Some(root) = self.roots.get(&parent) {
                break root.clone();
            }
            let is_new = path.insert(parent);
            match self.kin(parent)? {
                Some(kin) if is_new && path.len() < MAX_DEPTH => ancestor = Some(kin),
                _ => break top(),
            }
        };
        self.roots.extend(path.into_iter().map(|key| (key, root.clone())));
        Ok(root)
    }

    fn nearest_held_ancestor(&mut self, article: &Kin) -> Result<Option<ShortKey>> {
        for key in article.references.iter().rev().map(|id| id.key().short()) {
            if self.is_held(key)? {
                return Ok(Some(key));
            }
        }
        self.inferred_parent(article)
    }

    fn is_held(&self, key: ShortKey) -> Result<bool> {
        Ok(self.roots.contains_key(&key) || self.store.index.read().held(key)?.is_some())
    }

    pub(crate) fn missing_parent<'k>(&self, article: &'k Kin) -> Result<Option<&'k MessageId>> {
        let Some(parent) = article.named_parent() else { return Ok(None) };
        Ok(if self.is_held(parent.key().short())? { None } else { Some(parent) })
    }

    /// For an early reply that names no parent, the article that it is taken to answer.
    pub(crate) fn inferred_parent(&mut self, article: &Kin) -> Result<Option<ShortKey>> {
        let Some(reply) = article.early.filter(|early| early.is_orphan) else { return Ok(None) };
        for day in reply.days(-1).rev() {
            if let Some(firsts) = self.firsts(&reply, day)?.filter(|firsts| firsts.any < reply.rank) {
                return Ok(Some(firsts.any.key));
            }
        }
        Ok(None)
    }

    /// The roots that other articles may have been given for lack of this one.
    pub(crate) fn roots_without(&mut self, article: &Kin) -> Result<Vec<ShortKey>> {
        let mut roots = vec![article.id.key().short()];
        for key in article.references.iter().map(|id| id.key().short()) {
            if !self.is_held(key)? {
                roots.push(key);
            }
        }
        if let Some(early) = &article.early {
            for day in early.days(1) {
                let orphan = self.firsts(early, day)?.and_then(|firsts| firsts.orphan);
                roots.extend(orphan.filter(|&orphan| orphan > early.rank).map(|orphan| orphan.key));
            }
        }
        Ok(roots)
    }

    fn firsts(&mut self, about: &Early, day: Day) -> Result<Option<&Firsts>> {
        let place = (about.group, day);
        if !self.topics.contains_key(&place) {
            if self.topic_count > MAX_REMEMBERED {
                self.topics.clear();
                self.topic_count = 0;
            }
            let topics = self.read_topics(about.group, day)?;
            self.topic_count += 1 + topics.len();
            self.topics.insert(place, topics);
        }
        Ok(self.topics[&place].get(&about.topic))
    }

    fn read_topics(&self, group: GroupId, day: Day) -> Result<HashMap<u64, Firsts>> {
        let mut topics = HashMap::new();
        for key in self.keys_of_day(group, day)? {
            let Some(Early { topic, rank, is_orphan, .. }) = self.kin(key)?.and_then(|kin| kin.early) else { continue };
            let firsts = topics.entry(topic).or_insert(Firsts { any: rank, orphan: None });
            firsts.any = firsts.any.min(rank);
            firsts.orphan = firsts.orphan.into_iter().chain(is_orphan.then_some(rank)).min();
        }
        Ok(topics)
    }

    fn keys_of_day(&self, group: GroupId, day: Day) -> Result<Vec<ShortKey>> {
        let first = Posting { group, day_code: day.code(), key_start: 0, arrival: Seq(0) };
        let last = Posting { key_start: u8::MAX, arrival: Seq(u64::MAX), ..first };
        let index = self.store.index.read();
        let articles = POSTINGS.scan(&index.kv, first..=last).map(|row| row.map(|(posting, _)| posting));
        let outlines = OUTLINES.scan(&index.kv, first..=last).map(|row| row.map(|(posting, ())| posting));
        let postings = articles.chain(outlines).take(MAX_ARTICLES_OF_A_DAY);
        postings.map(|posting| Ok(index.start_of_row(posting?.arrival)?.key)).collect()
    }
}

impl View {
    /// If an article names no parent, gives the one that its subject points to, as far as that is in view.
    pub fn inferred_parent(&self, key: ShortKey) -> Result<Option<MessageId>> {
        self.inferred_parent_by(&mut Lineage::new(&self.store), key)
    }

    pub(crate) fn inferred_parent_by(&self, lineage: &mut Lineage<'_>, key: ShortKey) -> Result<Option<MessageId>> {
        let Some(article) = lineage.kin(key)? else { return Ok(None) };
        let Some(parent) = lineage.inferred_parent(&article)? else { return Ok(None) };
        Ok(self.row(parent, |row| row.overview().id())?.flatten())
    }
}
