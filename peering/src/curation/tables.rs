//! Curation's tables. Changing any of them, or their rows, needs a new `VERSION` in `curator.rs`.

use std::collections::BTreeSet;

use compeer_protocol::ShortKey;
use compeer_store::{Derived, Error, Result, Store};
use serde::{Deserialize, Serialize};

use super::{
    author::Id,
    rows::{
        Applied, ArticleId, Author, Exchange, Group, GroupId, KeptPost, Month, Node, Poster, PosterId, Quality, Seat,
        Seating, Step, Testimony, Uses, Wording,
    },
    table::{Cached, Lists},
};

/// Once this many rows are cached, they are written back and their memory is freed.
const MAX_CACHED_ROWS: usize = 180_000;
const COUNTS: &[u8] = b"counts";

/// Each article's replies.
pub(super) const REPLIES: Lists<ArticleId, ArticleId> = Lists::new(b'R');
/// Each author's articles, by month.
pub(super) const WORKS: Lists<Id, (Month, ArticleId)> = Lists::new(b'W');
/// The authors that each author has answered or been answered by.
pub(super) const PARTNERS: Lists<Id, Id, Exchange> = Lists::new(b'P');
/// The posters at each address and each site, so that a verdict finds the articles that it is about.
pub(super) const POSTERS_AT: Lists<Id, PosterId> = Lists::new(b'S');
/// The articles that have each repeated body or link, by month and author.
pub(super) const REPEATERS: Lists<Id, (Month, (Id, ArticleId))> = Lists::new(b'L');
/// The groups in which each author has a seat.
pub(super) const SEATS: Lists<Id, GroupId> = Lists::new(b'Q');
/// The authors who have news in each group.
pub(super) const SEATED: Lists<GroupId, Id> = Lists::new(b'J');
/// What has been heard of each author, by group and by the hash of the witness.
pub(super) const TESTIMONIES: Lists<Id, (GroupId, Id), Testimony> = Lists::new(b'T');

/// The start of an article's key. It is enough to find the article's node, which has the whole key.
type KeyStart = [u8; 6];

/// How many numbers have been given out.
#[derive(Default, Serialize, Deserialize)]
struct Counts {
    articles: u64,
    posters: u64,
}

pub(super) struct Tables {
    pub(super) disk: Derived,
    counts: Counts,
    article_ids: Cached<KeyStart, Vec<ArticleId>>,
    nodes: Cached<ArticleId, Option<Node>>,
    poster_ids: Cached<(Id, (Id, Id)), Option<PosterId>>,
    posters: Cached<PosterId, Option<Poster>>,
    pub(super) authors: Cached<Id, Author>,
    /// How many posts in conversation each author has on each day, by the day's code.
    pub(super) conversing_days: Cached<(Id, u32), u32>,
    /// How many repeated posts each author has in each month.
    pub(super) repeated_posts: Cached<(Id, Month), u32>,
    /// How many articles have each body or link: in all, in each month, and in each month by each author.
    pub(super) uses: Cached<Id, Uses>,
    pub(super) uses_in_month: Cached<(Id, Month), u32>,
    pub(super) uses_by_author: Cached<((Id, Month), Id), u32>,
    pub(super) applied_verdicts: Cached<Id, Applied>,
    pub(super) groups: Cached<GroupId, Group>,
    pub(super) seats: Cached<(Id, GroupId), Seat>,
    pub(super) seatings: Cached<Id, Seating>,
    /// How many conversing posts of each author have arrived in each group in each week.
    pub(super) conversing_weeks: Cached<((Id, GroupId), u32), u32>,
}

fn key_start(key: ShortKey) -> KeyStart {
    *key.as_bytes().first_chunk().expect("a key has 16 bytes")
}

fn missing(what: &str) -> Error {
    Error::Index(format!("curation lacks {what} that another row names"))
}

impl Tables {
    pub(super) fn open(store: &Store, name: &str, version: &[u8]) -> Result<Self> {
        let article_ids = Cached::new(b'K');
        let nodes = Cached::new(b'N');
        let poster_ids = Cached::new(b'I');
        let posters = Cached::new(b'O');
        let authors = Cached::new(b'A');
        let conversing_days = Cached::new(b'D');
        let repeated_posts = Cached::new(b'F');
        let uses = Cached::new(b'E');
        let uses_in_month = Cached::new(b'M');
        let uses_by_author = Cached::new(b'U');
        let groups = Cached::new(b'G');
        let seats = Cached::new(b'H');
        let seatings = Cached::new(b'B');
        let conversing_weeks = Cached::new(b'C');
        let hashed = [
            groups.kind,
            seats.kind,
            seatings.kind,
            conversing_weeks.kind,
            article_ids.kind,
            nodes.kind,
            poster_ids.kind,
            posters.kind,
            authors.kind,
            conversing_days.kind,
            repeated_posts.kind,
            uses.kind,
            uses_in_month.kind,
            uses_by_author.kind,
        ];
        let lists = [REPLIES.kind, WORKS.kind, POSTERS_AT.kind, REPEATERS.kind, SEATS.kind, SEATED.kind];
        let disk = Derived::open_with_lists(store, name, version, &hashed, &lists)?;
        Ok(Self {
            counts: disk.get(COUNTS)?.unwrap_or_default(),
            disk,
            article_ids,
            nodes,
            poster_ids,
            posters,
            authors,
            conversing_days,
            repeated_posts,
            uses,
            uses_in_month,
            uses_by_author,
            applied_verdicts: Cached::new(b'V'),
            groups,
            seats,
            seatings,
            conversing_weeks,
        })
    }

    /// Hands all cached changes to the table, where they stay in memory until it is flushed.
    pub(super) fn write_back(&mut self) {
        let disk = &mut self.disk;
        disk.set(COUNTS, Some(&self.counts));
        self.article_ids.write_back(disk);
        self.nodes.write_back(disk);
        self.poster_ids.write_back(disk);
        self.posters.write_back(disk);
        self.authors.write_back(disk);
        self.conversing_days.write_back(disk);
        self.repeated_posts.write_back(disk);
        self.uses.write_back(disk);
        self.uses_in_month.write_back(disk);
        self.uses_by_author.write_back(disk);
        self.applied_verdicts.write_back(disk);
        self.groups.write_back(disk);
        self.seats.write_back(disk);
        self.seatings.write_back(disk);
        self.conversing_weeks.write_back(disk);
    }

    /// Frees the caches if they have grown large. The tables that grow fastest stand for all.
    pub(super) fn trim_caches(&mut self) {
        let cached = self.article_ids.rows_in_memory()
            + self.nodes.rows_in_memory()
            + self.uses.rows_in_memory()
            + self.seats.rows_in_memory()
            + self.authors.rows_in_memory();
        if cached > MAX_CACHED_ROWS {
            self.write_back();
        }
    }

    /// Every article's number is below this.
    pub(super) fn article_count(&self) -> u64 {
        self.counts.articles
    }

    pub(super) fn find(&mut self, key: ShortKey) -> Result<Option<ArticleId>> {
        for &id in self.article_ids.get(&self.disk, key_start(key))? {
            if self.nodes.get(&self.disk, id)?.as_ref().is_some_and(|node| node.key == key) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Makes an empty node for an article that has none.
    pub(super) fn find_or_create(&mut self, key: ShortKey) -> Result<ArticleId> {
        if let Some(id) = self.find(key)? {
            return Ok(id);
        }
        let id = ArticleId(self.counts.articles);
        self.counts.articles += 1;
        self.article_ids.edit(&self.disk, key_start(key))?.push(id);
        let node = Node {
            key,
            post: None,
            quality: Quality::Excluded,
            replies: 0,
            linked_replies: 0,
            is_linked: false,
            wording: Wording::Ordinary,
        };
        self.nodes.set(id, Some(node));
        Ok(id)
    }

    /// Deletes the node of an article that is not here and has no replies.
    pub(super) fn delete_if_unused(&mut self, id: ArticleId) -> Result<()> {
        let node = self.node(id)?;
        if node.post.is_none() && node.replies == 0 {
            let key = node.key;
            self.article_ids.edit(&self.disk, key_start(key))?.retain(|&other| other != id);
            self.nodes.set(id, None);
        }
        Ok(())
    }

    /// The node must exist.
    pub(super) fn node(&mut self, id: ArticleId) -> Result<&Node> {
        self.nodes.get(&self.disk, id)?.as_ref().ok_or_else(|| missing("an article"))
    }

    pub(super) fn node_mut(&mut self, id: ArticleId) -> Result<&mut Node> {
        self.nodes.edit(&self.disk, id)?.as_mut().ok_or_else(|| missing("an article"))
    }

    /// Gives `None` if the article is not here, or its node has been deleted.
    pub(super) fn post(&mut self, id: ArticleId) -> Result<Option<&KeptPost>> {
        Ok(self.nodes.get(&self.disk, id)?.as_ref().and_then(|node| node.post.as_ref()))
    }

    /// Counts one more article by a combination of author, address and site, and gives the number of that poster.
    pub(super) fn add_post_by(&mut self, subjects: [Id; 3]) -> Result<PosterId> {
        let [author, address, site] = subjects;
        if let Some(id) = *self.poster_ids.get(&self.disk, (author, (address, site)))? {
            self.poster_mut(id)?.posts += 1;
            return Ok(id);
        }
        let id = PosterId(self.counts.posters);
        self.counts.posters += 1;
        self.posters.set(id, Some(Poster { subjects, posts: 1 }));
        self.list_poster(id, subjects, Step::In);
        Ok(id)
    }

    pub(super) fn remove_post_by(&mut self, id: PosterId) -> Result<()> {
        let poster = self.poster_mut(id)?;
        poster.posts -= 1;
        if let Poster { subjects, posts: 0 } = *poster {
            self.posters.set(id, None);
            self.list_poster(id, subjects, Step::Out);
        }
        Ok(())
    }

    /// Writes or deletes the rows by which a poster is found.
    fn list_poster(&mut self, id: PosterId, [author, address, site]: [Id; 3], step: Step) {
        self.poster_ids.set((author, (address, site)), (step == Step::In).then_some(id));
        POSTERS_AT.set(&mut self.disk, address, id, step.listing());
        POSTERS_AT.set(&mut self.disk, site, id, step.listing());
    }

    fn poster_mut(&mut self, id: PosterId) -> Result<&mut Poster> {
        self.posters.edit(&self.disk, id)?.as_mut().ok_or_else(|| missing("a poster"))
    }

    /// A poster's author, address and site, in that order.
    pub(super) fn subjects(&mut self, id: PosterId) -> Result<[Id; 3]> {
        Ok(self.posters.get(&self.disk, id)?.ok_or_else(|| missing("a poster"))?.subjects)
    }

    /// The authors whose articles a verdict on an author, an address or a site may be about.
    pub(super) fn authors_under(&mut self, subject: Id) -> Result<BTreeSet<Id>> {
        let mut authors = BTreeSet::from([subject]);
        for (poster, ()) in POSTERS_AT.of(&self.disk, subject)? {
            authors.insert(self.author_of(poster)?);
        }
        Ok(authors)
    }

    pub(super) fn author_of(&mut self, poster: PosterId) -> Result<Id> {
        Ok(self.subjects(poster)?[0])
    }

    pub(super) fn author(&mut self, id: Id) -> Result<Author> {
        self.authors.get(&self.disk, id).copied()
    }

    pub(super) fn group(&mut self, id: GroupId) -> Result<&Group> {
        self.groups.get(&self.disk, id)
    }

    pub(super) fn seat(&mut self, author: Id, group: GroupId) -> Result<Seat> {
        self.seats.get(&self.disk, (author, group)).copied()
    }

    pub(super) fn seating(&mut self, author: Id) -> Result<&Seating> {
        self.seatings.get(&self.disk, author)
    }

    /// An author's articles, oldest month first.
    pub(super) fn articles_of(&self, author: Id) -> Result<Vec<ArticleId>> {
        Ok(WORKS.of(&self.disk, author)?.into_iter().map(|((_, article), ())| article).collect())
    }
}
