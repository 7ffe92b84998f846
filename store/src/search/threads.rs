//! Lists the threads that match a query, finds what they are about, and gathers the articles of one thread.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap, HashSet},
    ops::Range,
};

use compeer_protocol::{MessageId, ShortKey, Time, article::text::topic};
use rustc_hash::FxHashMap;
use tantivy::Term;

use super::{
    matching::Matcher,
    query::{Query, ThreadId},
    results::first_by,
};
use crate::{
    base::error::Result,
    index::search::{
        columns::Match,
        schema::{FIELDS, NO_TIME, halves},
        thread_members::root_value,
        words::words_of,
    },
    view::{
        heading::Heading,
        lineage::Lineage,
        scoped::{Handle, Row, View},
    },
};

/// The most articles that are gathered as one thread.
pub const MAX_THREAD: usize = 20_000;
const MAX_TERMS: usize = 24;
/// A word in more than one article in this many says nothing about any.
const COMMON_ONE_IN: u64 = 8;

/// The order of threads.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ThreadOrder {
    /// The thread with the latest article comes first.
    Latest,
    /// The thread with the most articles comes first.
    Longest,
}

/// The articles that match a query and are in one thread.
#[derive(Debug)]
pub struct Conversation {
    /// The earliest of the articles.
    pub first: Heading,
    /// How many articles there are.
    pub articles: u64,
    /// When the last of the articles was written.
    pub latest: Time,
}

/// The threads of a query.
#[derive(Debug)]
pub struct Conversations {
    /// How many threads have a match.
    pub total: u64,
    /// The page of threads that was asked for.
    pub list: Vec<Conversation>,
}

/// One article of a thread.
#[derive(Debug)]
pub struct Relative {
    /// Pass this to [`View::read`] to get the text.
    pub handle: Handle,
    /// The article's Message-ID.
    pub id: MessageId,
    /// Whether the article names no parent, and has been given one by its subject.
    pub has_inferred_parent: bool,
    time: Option<Time>,
    references: Vec<u8>,
}

impl Relative {
    fn of(row: &Row<'_>) -> Option<Self> {
        let overview = row.overview();
        let handle = row.handle;
        Some(Self {
            handle,
            id: overview.id()?,
            has_inferred_parent: false,
            time: overview.time(),
            references: overview.references_text().into(),
        })
    }

    /// The ids of the article's ancestors, with its parent last.
    pub fn references(&self) -> impl DoubleEndedIterator<Item = &str> {
        MessageId::all_in(&self.references)
    }
}

/// The matches that have been seen so far of one thread.
pub(super) struct ThreadTally<'a> {
    pub(super) first: Match<'a>,
    earliest: Time,
    pub(super) latest: Time,
    pub(super) articles: u64,
}

impl<'a> ThreadTally<'a> {
    pub(super) fn starting_with(first: Match<'a>) -> Self {
        let time = first.time();
        Self { first, earliest: time, latest: time, articles: 0 }
    }

    pub(super) fn add(&mut self, found: Match<'a>) {
        let time = found.time();
        if undated_last(time) < undated_last(self.earliest) {
            self.first = found;
            self.earliest = time;
        }
        self.latest = self.latest.max(time);
        self.articles += 1;
    }

    /// Adds the matches that another segment has of the same thread.
    pub(super) fn absorb(&mut self, other: &Self) {
        if undated_last(other.earliest) < undated_last(self.earliest) {
            self.first = other.first;
            self.earliest = other.earliest;
        }
        self.latest = self.latest.max(other.latest);
        self.articles += other.articles;
    }
}

fn undated_last(time: Time) -> (bool, Time) {
    (time == NO_TIME, time)
}

/// Tells which articles of a view are in which thread, as the search index has them at one moment.
pub struct Threads<'a> {
    view: &'a View,
    matcher: Matcher<'a>,
}

impl Threads<'_> {
    /// The thread of an article. The article need not be held, if it is the one that the thread starts with.
    pub fn id_of(&self, key: ShortKey) -> Result<ThreadId> {
        if let Some(root) = self.matcher.root_in_index(key) {
            return Ok(ThreadId(root));
        }
        let mut lineage = Lineage::new(&self.view.store);
        Ok(ThreadId(match lineage.kin(key)? {
            Some(article) => root_value(&*lineage.root_of(&article)?),
            None => halves(key)[0],
        }))
    }

    /// The keys of a thread's articles. Past [`MAX_THREAD`], some are left out.
    pub fn members(&self, thread: ThreadId) -> Result<BTreeSet<ShortKey>> {
        self.matcher.thread(thread.0)
    }
}

impl View {
    /// Prepares to look up the threads of several articles.
    pub fn threads(&self) -> Result<Threads<'_>> {
        Ok(Threads { view: self, matcher: Matcher::of(self)? })
    }

    /// Counts the threads that have a match, and gives those whose positions in the order are in `wanted`.
    pub fn conversations(&self, query: &Query, order: ThreadOrder, wanted: Range<usize>) -> Result<Conversations> {
        let matcher = Matcher::of(self)?;
        let plan = matcher.plan(query, false)?;
        let mut threads = FxHashMap::default();
        for segment in matcher.segments() {
            matcher.each_window(&plan, segment, |docs, _| {
                for &doc in docs {
                    let found = Match { columns: segment.columns, doc };
                    threads.entry(found.root()).or_insert_with(|| ThreadTally::starting_with(found)).add(found);
                }
            })?;
        }
        let rank = |&(root, tally): &(&u64, &ThreadTally<'_>)| {
            Reverse((if order == ThreadOrder::Longest { tally.articles } else { 0 }, tally.latest, *root))
        };
        let mut list = Vec::new();
        let leading = first_by(threads.iter().collect(), wanted.end, rank);
        for (_, tally) in leading.into_iter().skip(wanted.start) {
            if let Some(first) = self.heading(tally.first.key())? {
                list.push(Conversation { first, articles: tally.articles, latest: tally.latest });
            }
        }
        Ok(Conversations { total: threads.len() as u64, list })
    }

    /// The words that recur in these threads' subjects, and are rare in the archive.
    pub fn distinctive_terms(&self, threads: &[Conversation]) -> Result<Vec<String>> {
        let mut counts = HashMap::<String, u32>::new();
        for subject in threads.iter().map(|thread| topic(&thread.first.subject)).collect::<HashSet<_>>() {
            let words =
                words_of(subject).into_iter().filter(|word| word.len() > 2 && !word.starts_with(char::is_numeric));
            for word in words.collect::<BTreeSet<_>>() {
                *counts.entry(word).or_default() += 1;
            }
        }
        let searcher = Matcher::of(self)?.snapshot.searcher;
        let mut scored = Vec::new();
        for (word, count) in counts.into_iter().filter(|&(_, count)| count > 1) {
            let uses = searcher.doc_freq(&Term::from_field_text(FIELDS.own, &word))?.max(1);
            let score = f64::from(count).sqrt() * (searcher.num_docs() as f64 / uses as f64).ln();
            if uses * COMMON_ONE_IN <= searcher.num_docs() {
                scored.push((Reverse(score.to_bits()), word));
            }
        }
        Ok(first_by(scored, MAX_TERMS, Clone::clone).into_iter().map(|(_, word)| word).collect())
    }

    /// The articles of one article's thread, oldest first. Past [`MAX_THREAD`], some are left out.
    ///
    /// The article need not be held, if it is the one that the thread starts with.
    pub fn thread(&self, key: ShortKey) -> Result<Vec<Relative>> {
        let threads = self.threads()?;
        let mut lineage = Lineage::new(&self.store);
        let mut keys = threads.members(threads.id_of(key)?)?;
        keys.insert(key);
        let mut articles = Vec::new();
        for key in keys {
            let Some(mut article) = self.row(key, Relative::of)?.flatten() else { continue };
            if article.references.is_empty()
                && let Some(parent) = self.inferred_parent_by(&mut lineage, key)?
            {
                article.references = parent.as_str().into();
                article.has_inferred_parent = true;
            }
            articles.push(article);
        }
        articles.sort_by_key(|article| (undated_last(article.time.unwrap_or(NO_TIME)), article.handle));
        Ok(articles)
    }
}

impl Matcher<'_> {
    fn root_in_index(&self, key: ShortKey) -> Option<u64> {
        for segment in self.segments() {
            if let Some(doc) = segment.columns.docs_with_key(key).find(|&doc| !segment.reader.is_deleted(doc)) {
                return Some(Match { columns: segment.columns, doc }.root());
            }
        }
        None
    }

    /// The articles in view that have this root.
    fn thread(&self, root: u64) -> Result<BTreeSet<ShortKey>> {
        let mut keys = BTreeSet::new();
        for segment in self.segments() {
            let mut all = segment.columns.docs_with_root(root).peekable();
            while all.peek().is_some() && keys.len() < MAX_THREAD {
                let mut docs = Vec::from_iter(all.by_ref().take(MAX_THREAD - keys.len()));
                self.keep_in_view(segment, &mut docs)?;
                keys.extend(docs.into_iter().map(|doc| Match { columns: segment.columns, doc }.key()));
            }
        }
        Ok(keys)
    }
}
