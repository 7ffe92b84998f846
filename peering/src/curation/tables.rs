//! Curation's tables. Changing any of them, or their rows, needs a new `VERSION` in `curator.rs`.

use std::collections::BTreeSet;

use compeer_protocol::{GroupName, ShortKey};
use compeer_store::{Access, Derived, Error, Result, Store};
use serde::{Deserialize, Serialize};

use super::{
    author::Id,
    fingerprint::TextHash,
    rows::{
        Applied, ArticleId, Author, AuthorNumber, Exchange, Group, GroupHash, GroupId, KeptPost, Month, Node,
        PosterCount, PosterId, Quality, Seat, Seating, Step, Testimony, Trial, Uses,
    },
    table::{Cache, Cached, Lists, Plain, Series},
    tags::{Bucket, KeyStart, Tag, Tagger},
    volumes::Volume,
};

const COUNTS: &[u8] = b"counts";
/// All groups of Usenet fit in the cache, since a backfill goes through them again and again.
const MAX_CACHED_GROUPS: usize = 56_000;

/// The articles in each bucket. There is nearly always just one.
const ARTICLE_IDS: Series<Bucket, ArticleId> = Series::new(b'K');
/// How many posts in conversation each author has on each day, by the day's code.
pub(super) const CONVERSING_DAYS: Plain<(AuthorNumber, u32), u32> = Plain::new(b'D');
/// How many articles have each body or link.
pub(super) const USES: Plain<TextHash, Uses> = Plain::new(b'E');

/// Each article's replies.
pub(super) const REPLIES: Lists<ArticleId, ArticleId> = Lists::new(b'R');
/// Each author's articles, by month.
pub(super) const WORKS: Lists<AuthorNumber, (Month, ArticleId)> = Lists::new(b'W');
/// The authors that each author has answered or been answered by.
pub(super) const PARTNERS: Lists<AuthorNumber, AuthorNumber, Exchange> = Lists::new(b'P');
/// The posters at each address and each site, so that a verdict finds the articles that it is about.
pub(super) const POSTERS_AT: Lists<Id, PosterId> = Lists::new(b'S');
/// The articles that have each repeated body or link, by month and author.
pub(super) const REPEATERS: Lists<TextHash, (Month, (AuthorNumber, ArticleId))> = Lists::new(b'L');
/// Each author's seats.
pub(super) const SEATS: Lists<AuthorNumber, GroupId, Seat> = Lists::new(b'Q');
/// The authors who have news in each group.
pub(super) const SEATED: Lists<GroupId, AuthorNumber> = Lists::new(b'J');
/// What has been heard of each author, by group and by the hash of the witness.
pub(super) const TESTIMONIES: Lists<AuthorNumber, (GroupHash, Id), Testimony> = Lists::new(b'T');
/// The answers in each volume that [teach](Node::teaches) its words. They are in order of key, which is random.
pub(super) const ANSWERS: Lists<Volume, KeyStart> = Lists::new(b'H');
/// The articles in each volume that a ban is about.
pub(super) const BANNED: Lists<Volume, KeyStart> = Lists::new(b'Y');
/// The articles that are judged by their words, in the volume of their first group.
pub(super) const TRIALS: Lists<Volume, ArticleId, Trial> = Lists::new(b'Z');

/// How many numbers have been given out.
#[derive(Default, Serialize, Deserialize)]
struct Counts {
    articles: u64,
    authors: u64,
    groups: u64,
}

pub(super) struct Tables {
    pub(super) disk: Derived,
    pub(super) tagger: Tagger,
    counts: Counts,
    nodes: Cached<ArticleId, Option<Node>>,
    poster_counts: Cached<(Id, Id), Option<PosterCount>>,
    /// Each poster's author, address and site, in that order. Verdicts name these.
    posters: Cached<PosterId, Option<[Id; 3]>>,
    author_numbers: Cached<Id, Option<AuthorNumber>>,
    pub(super) authors: Cached<AuthorNumber, Author>,
    /// How many repeated posts each author has in each month.
    pub(super) repeated_posts: Cached<(AuthorNumber, Month), u32>,
    /// How many articles have each repeated body or link: in each month, and in each month by each author.
    pub(super) uses_in_month: Cached<(TextHash, Month), u32>,
    pub(super) uses_by_author: Cached<((TextHash, Month), AuthorNumber), u32>,
    pub(super) applied_verdicts: Cached<Id, Applied>,
    group_ids: Cached<GroupHash, Option<GroupId>>,
    pub(super) groups: Cached<GroupId, Group>,
    pub(super) seatings: Cached<AuthorNumber, Seating>,
    /// How many conversing posts of each author have arrived in each group in each week.
    pub(super) conversing_weeks: Cached<((AuthorNumber, GroupId), u32), u32>,
}

/// The author is kept apart, so that no sender can make its poster share a row with another author's.
fn poster_key([author, address, site]: [Id; 3]) -> (Id, Id) {
    (author, Id::of_pair(address, site))
}

fn missing(what: &str) -> Error {
    Error::Index(format!("curation lacks {what} that another row names"))
}

impl Tables {
    pub(super) fn open(store: &Store, name: &str, version: &[u8], tagger: Tagger) -> Result<Self> {
        let nodes = Cached::new(b'N');
        let poster_counts = Cached::new(b'I');
        let posters = Cached::new(b'O');
        let author_numbers = Cached::new(b'X');
        let authors = Cached::new(b'A');
        let repeated_posts = Cached::new(b'F');
        let uses_in_month = Cached::new(b'M');
        let uses_by_author = Cached::new(b'U');
        let group_ids = Cached::new(b'g').holding(MAX_CACHED_GROUPS);
        let groups = Cached::new(b'G').holding(MAX_CACHED_GROUPS);
        let seatings = Cached::new(b'B');
        let conversing_weeks = Cached::new(b'C');
        let looked_up = [
            group_ids.kind(),
            groups.kind(),
            seatings.kind(),
            ARTICLE_IDS.kind,
            poster_counts.kind(),
            posters.kind(),
            author_numbers.kind(),
            authors.kind(),
            repeated_posts.kind(),
            USES.kind,
            uses_in_month.kind(),
            uses_by_author.kind(),
        ];
        let others = [
            (nodes.kind(), Access::Numbered),
            (CONVERSING_DAYS.kind, Access::Recent),
            (conversing_weeks.kind(), Access::Recent),
            REPLIES.scanned(),
            WORKS.scanned(),
            POSTERS_AT.scanned(),
            REPEATERS.scanned(),
            SEATED.scanned(),
            ANSWERS.scanned(),
            BANNED.scanned(),
            PARTNERS.looked_up(),
            SEATS.looked_up(),
            TESTIMONIES.looked_up(),
            TRIALS.looked_up(),
        ];
        let kinds = looked_up.into_iter().map(|kind| (kind, Access::LookedUp)).chain(others);
        let disk = Derived::open_for(store, name, version, kinds)?;
        Ok(Self {
            counts: disk.get(COUNTS)?.unwrap_or_default(),
            disk,
            tagger,
            nodes,
            poster_counts,
            posters,
            author_numbers,
            authors,
            repeated_posts,
            uses_in_month,
            uses_by_author,
            applied_verdicts: Cached::new(b'V'),
            group_ids,
            groups,
            seatings,
            conversing_weeks,
        })
    }

    /// Hands all cached changes to the table, where they stay in memory until it is flushed.
    pub(super) fn write_back(&mut self) {
        self.disk.set(COUNTS, Some(&self.counts));
        let (caches, disk) = self.caches();
        for cache in caches {
            cache.write_back(disk);
        }
    }

    /// Empties the caches that have grown large.
    pub(super) fn trim_caches(&mut self) {
        let (caches, disk) = self.caches();
        for cache in caches {
            cache.trim(disk);
        }
    }

    fn caches(&mut self) -> ([&mut dyn Cache; 13], &mut Derived) {
        let caches: [&mut dyn Cache; _] = [
            &mut self.nodes,
            &mut self.poster_counts,
            &mut self.posters,
            &mut self.author_numbers,
            &mut self.authors,
            &mut self.repeated_posts,
            &mut self.uses_in_month,
            &mut self.uses_by_author,
            &mut self.applied_verdicts,
            &mut self.group_ids,
            &mut self.groups,
            &mut self.seatings,
            &mut self.conversing_weeks,
        ];
        (caches, &mut self.disk)
    }

    /// Every article's number is below this.
    pub(super) fn article_count(&self) -> u64 {
        self.counts.articles
    }

    pub(super) fn find(&mut self, key: ShortKey) -> Result<Option<ArticleId>> {
        let tag = self.tagger.tag(key);
        self.find_among(&ARTICLE_IDS.get(&self.disk, tag.bucket())?, tag)
    }

    fn find_among(&mut self, ids: &[ArticleId], tag: Tag) -> Result<Option<ArticleId>> {
        for &id in ids {
            if self.node(id)?.tag == tag {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// Makes an empty node for an article that has none.
    pub(super) fn find_or_create(&mut self, key: ShortKey) -> Result<ArticleId> {
        let tag = self.tagger.tag(key);
        let mut ids = ARTICLE_IDS.get(&self.disk, tag.bucket())?;
        if let Some(id) = self.find_among(&ids, tag)? {
            return Ok(id);
        }
        let id = ArticleId(self.counts.articles);
        self.counts.articles += 1;
        ids.push(id);
        ARTICLE_IDS.set(&mut self.disk, tag.bucket(), &ids);
        let node = Node {
            post: None,
            quality: Quality::Excluded,
            replies: 0,
            linked_replies: 0,
            is_linked: false,
            may_teach: false,
            teaches: false,
            is_banned: false,
            is_on_trial: false,
            tag,
        };
        self.nodes.set(id, Some(node));
        Ok(id)
    }

    /// Deletes the node of an article that is not here and has no replies.
    pub(super) fn delete_if_unused(&mut self, id: ArticleId) -> Result<()> {
        let node = self.node(id)?;
        if node.post.is_none() && node.replies == 0 {
            let bucket = node.tag.bucket();
            let mut ids = ARTICLE_IDS.get(&self.disk, bucket)?;
            ids.retain(|&other| other != id);
            ARTICLE_IDS.set(&mut self.disk, bucket, &ids);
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

    /// Counts one more article by a combination of author, address and site, and gives that poster.
    pub(super) fn add_post_by(&mut self, subjects: [Id; 3]) -> Result<PosterId> {
        let count = match self.poster_counts.edit(&self.disk, poster_key(subjects))? {
            Some(count) => {
                count.posts += 1;
                *count
            }
            None => self.add_poster(subjects)?,
        };
        self.posters.remember(count.id, Some(subjects));
        Ok(count.id)
    }

    fn add_poster(&mut self, subjects: [Id; 3]) -> Result<PosterCount> {
        let author = self.add_mention(subjects[0])?;
        let next_poster = &mut self.authors.edit(&self.disk, author)?.next_poster;
        let id = PosterId { author, ordinal: *next_poster };
        *next_poster += 1;
        let count = PosterCount { id, posts: 1 };
        self.poster_counts.set(poster_key(subjects), Some(count));
        self.posters.set(id, Some(subjects));
        self.list_poster(id, subjects, Step::In);
        Ok(count)
    }

    pub(super) fn remove_post_by(&mut self, id: PosterId) -> Result<()> {
        let subjects = self.subjects(id)?;
        let row = self.poster_counts.edit(&self.disk, poster_key(subjects))?;
        let count = row.as_mut().ok_or_else(|| missing("a poster"))?;
        count.posts -= 1;
        if count.posts == 0 {
            *row = None;
            self.posters.set(id, None);
            self.list_poster(id, subjects, Step::Out);
            self.remove_mention(id.author)?;
        }
        Ok(())
    }

    /// Writes or deletes the rows by which a verdict finds a poster.
    fn list_poster(&mut self, id: PosterId, [_, address, site]: [Id; 3], step: Step) {
        POSTERS_AT.set(&mut self.disk, address, id, step.listing());
        POSTERS_AT.set(&mut self.disk, site, id, step.listing());
    }

    /// A poster's author, address and site, in that order.
    pub(super) fn subjects(&mut self, id: PosterId) -> Result<[Id; 3]> {
        self.posters.get(&self.disk, id)?.ok_or_else(|| missing("a poster"))
    }

    /// The authors whose articles a verdict on an author, an address or a site may be about.
    pub(super) fn authors_under(&mut self, subject: Id) -> Result<BTreeSet<AuthorNumber>> {
        let mut authors = BTreeSet::from_iter(self.find_author(subject)?);
        authors.extend(POSTERS_AT.of(&self.disk, subject)?.into_iter().map(|(poster, ())| poster.author));
        Ok(authors)
    }

    pub(super) fn find_author(&mut self, id: Id) -> Result<Option<AuthorNumber>> {
        self.author_numbers.get(&self.disk, id).copied()
    }

    /// Counts one more poster or testimony that names an author, and gives the author's number.
    pub(super) fn add_mention(&mut self, id: Id) -> Result<AuthorNumber> {
        if let Some(number) = self.find_author(id)? {
            self.authors.edit(&self.disk, number)?.mentions += 1;
            return Ok(number);
        }
        let number = AuthorNumber(self.counts.authors);
        self.counts.authors += 1;
        self.author_numbers.set(id, Some(number));
        self.authors.set(number, Author { id: Some(id), mentions: 1, ..Author::default() });
        Ok(number)
    }

    pub(super) fn remove_mention(&mut self, number: AuthorNumber) -> Result<()> {
        let author = self.authors.edit(&self.disk, number)?;
        author.mentions -= 1;
        if author.mentions == 0 {
            let id = author.id.take().ok_or_else(|| missing("an author"))?;
            author.next_poster = 0;
            self.author_numbers.set(id, None);
        }
        Ok(())
    }

    pub(super) fn author(&mut self, number: AuthorNumber) -> Result<Author> {
        self.authors.get(&self.disk, number).copied()
    }

    pub(super) fn find_group(&mut self, name: &GroupName) -> Result<Option<GroupId>> {
        self.group_ids.get(&self.disk, GroupHash::of(name)).copied()
    }

    /// Counts one more post or testimony that names a group, and gives the group's number.
    pub(super) fn add_group_mention(&mut self, name: &GroupName) -> Result<GroupId> {
        if let Some(id) = self.find_group(name)? {
            self.groups.edit(&self.disk, id)?.mentions += 1;
            return Ok(id);
        }
        let id = GroupId(self.counts.groups);
        self.counts.groups += 1;
        self.group_ids.set(GroupHash::of(name), Some(id));
        self.groups.set(id, Group { name: Some(name.clone()), mentions: 1, ..Group::default() });
        Ok(id)
    }

    pub(super) fn remove_group_mention(&mut self, id: GroupId) -> Result<()> {
        let group = self.groups.edit(&self.disk, id)?;
        group.mentions -= 1;
        if group.mentions == 0 {
            let name = group.name.take().ok_or_else(|| missing("a group"))?;
            self.group_ids.set(GroupHash::of(&name), None);
        }
        Ok(())
    }

    pub(super) fn group(&mut self, id: GroupId) -> Result<&Group> {
        self.groups.get(&self.disk, id)
    }

    pub(super) fn seat(&self, author: AuthorNumber, group: GroupId) -> Result<Seat> {
        Ok(SEATS.get(&self.disk, author, group)?.unwrap_or_default())
    }

    pub(super) fn seating(&mut self, author: AuthorNumber) -> Result<&Seating> {
        self.seatings.get(&self.disk, author)
    }

    /// An author's articles, oldest month first.
    pub(super) fn articles_of(&self, author: AuthorNumber) -> Result<Vec<ArticleId>> {
        Ok(WORKS.of(&self.disk, author)?.into_iter().map(|((_, article), ())| article).collect())
    }
}
