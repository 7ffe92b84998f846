//! Decides each article's edition, from the graph of who answers whom and from what the other files have detected.
//!
//! [`Graph::quality`] combines an article's exclusion (`rules.rs`), its repeats (`repeats.rs`) and any verdict
//! (`verdict.rs`). [`Graph::rerank`] ranks its author by the replies. [`Graph::edition`] decides from those two.
//! A rule that looks at one article by itself needs no change here, and belongs in `rules.rs`.
//!
//! Every count is kept by taking an article's old share out and putting its new share in, so the result
//! depends only on which articles are there. Call [`Graph::set`] for any number of articles, then [`Graph::settle`].

use std::{collections::BTreeSet, sync::Arc};

use compeer_protocol::{Edition, Grade, ShortKey};
use compeer_store::Result;

use super::{
    author::Id,
    post::Post,
    repeats::{self, RepeatLevel},
    reprieves::Reprieves,
    rows::{ArticleId, Author, Exchange, KeptPost, Month, Node, PosterId, Quality, Rank, Step},
    tables::{PARTNERS, REPLIES, Tables, WORKS},
    verdict::{Verdict, Verdicts},
};
use crate::base::settings::curation::Policy;

/// This many repeated posts in a month make an unknown author Bad, for that month and the next.
pub(super) const FLOODER_FROM: u32 = 5;

pub(super) struct Graph {
    pub(super) tables: Tables,
    pub(super) policy: Arc<Policy>,
    pub(super) verdicts: Verdicts,
    /// The articles whose quality may have changed.
    unjudged: BTreeSet<ArticleId>,
    /// The authors whose rank may have changed.
    unranked: BTreeSet<Id>,
    /// The articles whose edition may have changed. The curator empties this set once it has dealt with them.
    pub(super) touched: BTreeSet<ArticleId>,
    pub(super) reprieves: Reprieves,
}

/// When the earlier articles of an author who loses their rank are demoted.
#[derive(Clone, Copy, PartialEq)]
enum Demotion {
    AtOnce,
    AfterReprieve,
}

/// What one article adds to its author's counts.
#[derive(Clone, Copy, PartialEq)]
enum Share {
    Nothing,
    RepeatedPost,
    LonePost,
    PostInConversation,
}

impl Share {
    fn of(node: &Node) -> Self {
        match node.quality {
            Quality::Clean if node.is_in_conversation() => Self::PostInConversation,
            Quality::Clean => Self::LonePost,
            Quality::Repeated | Quality::Flood => Self::RepeatedPost,
            Quality::Excluded | Quality::FromBadSource => Self::Nothing,
        }
    }
}

impl Graph {
    pub(super) fn new(tables: Tables, policy: Arc<Policy>, verdicts: Verdicts) -> Self {
        Self {
            tables,
            policy,
            verdicts,
            unjudged: BTreeSet::new(),
            unranked: BTreeSet::new(),
            touched: BTreeSet::new(),
            reprieves: Reprieves::default(),
        }
    }

    /// Gives the edition that an article is to be put in, and remembers the article if its author has a reprieve.
    pub(super) fn place(&mut self, id: ArticleId) -> Result<Edition> {
        if let Some(&KeptPost { poster, .. }) = self.tables.post(id)? {
            self.reprieves.note_placed(self.tables.author_of(poster)?, id);
        }
        self.edition(id)
    }

    /// Decides the narrowest edition that an article belongs in. Every curation rule takes effect here.
    fn edition(&mut self, id: ArticleId) -> Result<Edition> {
        let node = self.tables.node(id)?;
        let quality = node.quality;
        let Some(post) = &node.post else { return Ok(Edition::Raw) };
        if matches!(quality, Quality::Excluded | Quality::Flood) {
            return Ok(Edition::Raw);
        }
        let KeptPost { poster, grade, .. } = *post;
        let subjects = self.tables.subjects(poster)?;
        let is_vouched = grade == Grade::Good || self.verdicts.on(&subjects) == Some(&Verdict::Vouch);
        Ok(if is_vouched || self.tables.author(subjects[0])?.rank > Rank::Non {
            Edition::Cur
        } else if quality == Quality::Clean && !self.is_by_a_flooder(id)? {
            Edition::Pur
        } else {
            Edition::Raw
        })
    }

    /// Whether an article's author has too many repeated posts in its month or the one before.
    pub(super) fn is_by_a_flooder(&mut self, id: ArticleId) -> Result<bool> {
        let Some(post) = self.tables.post(id)? else { return Ok(false) };
        let poster = post.poster;
        let own_month = post.month();
        let author = self.tables.author_of(poster)?;
        for month in [own_month, own_month - 1] {
            if *self.tables.repeated_posts.get(&self.tables.disk, (author, month))? >= FLOODER_FROM {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Adds an article, or replaces what is known of it.
    pub(super) fn set(&mut self, key: ShortKey, post: Post) -> Result<ArticleId> {
        let id = self.tables.find_or_create(key)?;
        self.take_post_out(id)?;
        let Post { subjects, day, parent, grade, exclusion, fingerprints } = post;
        let poster = self.tables.add_post_by(subjects)?;
        let parent = parent.map(|parent| self.tables.find_or_create(parent)).transpose()?;
        let post = KeptPost { poster, day, parent, grade, exclusion, fingerprints };
        self.file(id, &post, Step::In)?;
        let quality = self.quality(&post)?;
        self.tables.node_mut(id)?.post = Some(post);
        self.touched.insert(id);
        self.unranked.insert(subjects[0]);
        // The article is judged here and not in `settle`, so that the replies which follow it in a batch link at once.
        self.set_quality(id, quality)?;
        Ok(id)
    }

    pub(super) fn remove(&mut self, key: ShortKey) -> Result<()> {
        let Some(id) = self.tables.find(key)? else { return Ok(()) };
        self.take_post_out(id)?;
        self.tables.delete_if_unused(id)
    }

    fn take_post_out(&mut self, id: ArticleId) -> Result<()> {
        let Some(post) = self.tables.post(id)?.cloned() else { return Ok(()) };
        // An excluded article has no links, and no share in its author's counts.
        self.set_quality(id, Quality::Excluded)?;
        self.file(id, &post, Step::Out)?;
        self.tables.node_mut(id)?.post = None;
        self.tables.remove_post_by(post.poster)?;
        match post.parent {
            Some(parent) => self.tables.delete_if_unused(parent),
            None => Ok(()),
        }
    }

    /// Notes that a better source has offered an article.
    pub(super) fn set_grade(&mut self, id: ArticleId, grade: Grade) -> Result<()> {
        if let Some(post) = &mut self.tables.node_mut(id)?.post {
            post.grade = grade;
        }
        self.reconsider(id);
        Ok(())
    }

    /// Queues an article to be judged again, for example after a verdict on its author.
    pub(super) fn reconsider(&mut self, id: ArticleId) {
        self.unjudged.insert(id);
        self.touched.insert(id);
    }

    /// Puts an article on the lists of its author, its parent and its fingerprints, or takes it off them.
    fn file(&mut self, id: ArticleId, post: &KeptPost, step: Step) -> Result<()> {
        let author = self.tables.author_of(post.poster)?;
        WORKS.set(&mut self.tables.disk, author, (post.month(), id), step.listing());
        if let Some(parent) = post.parent {
            REPLIES.set(&mut self.tables.disk, parent, id, step.listing());
            step.apply_to(&mut self.tables.node_mut(parent)?.replies);
        }
        repeats::count(&mut self.tables, &self.policy, id, post, step, &mut self.unjudged)
    }

    /// Judges the articles, and then ranks the authors, that the changes since the last call may have affected.
    pub(super) fn settle(&mut self) -> Result<()> {
        self.judge_and_rank(Demotion::AtOnce)
    }

    /// Does what [`settle`](Self::settle) does, for changes that come from new articles. See `reprieves.rs`.
    pub(super) fn settle_with_reprieves(&mut self) -> Result<()> {
        self.judge_and_rank(Demotion::AfterReprieve)
    }

    fn judge_and_rank(&mut self, demotion: Demotion) -> Result<()> {
        while let Some(id) = self.unjudged.pop_first() {
            let Some(post) = self.tables.post(id)?.cloned() else { continue };
            self.unranked.insert(self.tables.author_of(post.poster)?);
            let quality = self.quality(&post)?;
            self.set_quality(id, quality)?;
        }
        while let Some(id) = self.unranked.pop_first() {
            self.rerank(id, demotion)?;
        }
        Ok(())
    }

    fn quality(&mut self, post: &KeptPost) -> Result<Quality> {
        let subjects = self.tables.subjects(post.poster)?;
        if post.exclusion.is_some() || matches!(self.verdicts.on(&subjects), Some(Verdict::Ban | Verdict::Bot)) {
            return Ok(Quality::Excluded);
        }
        let repetition = repeats::worst_repetition(&mut self.tables, &self.policy, post)?;
        Ok(match repetition.map(|repetition| repetition.level) {
            Some(RepeatLevel::Flood) => Quality::Flood,
            Some(RepeatLevel::Common) => Quality::Repeated,
            None if post.grade == Grade::Bad => Quality::FromBadSource,
            None => Quality::Clean,
        })
    }

    fn set_quality(&mut self, id: ArticleId, quality: Quality) -> Result<()> {
        let Node { quality: old_quality, replies, .. } = *self.tables.node(id)?;
        if old_quality == quality {
            return Ok(());
        }
        self.touched.insert(id);
        self.edit_node(id, |node| node.quality = quality)?;
        if old_quality != Quality::Clean && quality != Quality::Clean {
            return Ok(());
        }
        if replies > 0 {
            for (reply, ()) in REPLIES.of(&self.tables.disk, id)? {
                self.relink(reply)?;
            }
        }
        self.relink(id)
    }

    /// Makes or breaks the link from a reply to its parent.
    fn relink(&mut self, id: ArticleId) -> Result<()> {
        let reply = self.tables.node(id)?;
        let Node { quality, is_linked, .. } = *reply;
        let Some(KeptPost { poster, parent: Some(parent_id), .. }) = reply.post else { return Ok(()) };
        let parent = self.tables.node(parent_id)?;
        let are_both_clean = quality == Quality::Clean && parent.quality == Quality::Clean;
        // A link is always broken before either of its posts is taken out, so a parent without a post has none.
        let Some(KeptPost { poster: parent_poster, .. }) = parent.post else { return Ok(()) };
        let author = self.tables.author_of(poster)?;
        let parent_author = self.tables.author_of(parent_poster)?;
        let should_link = are_both_clean && author != parent_author;
        if should_link == is_linked {
            return Ok(());
        }
        let step = if should_link { Step::In } else { Step::Out };
        self.edit_node(parent_id, |parent| {
            step.apply_to(&mut parent.linked_replies);
        })?;
        self.edit_node(id, |reply| reply.is_linked = should_link)?;
        self.count_answer(author, parent_author, step)
    }

    /// Counts one answer by `author` to `other`, in the rows of both.
    fn count_answer(&mut self, author: Id, other: Id, step: Step) -> Result<()> {
        let mut exchange = PARTNERS.get(&self.tables.disk, author, other)?.unwrap_or_default();
        let is_first_or_last = step.apply_to(&mut exchange.given).crosses(1);
        let mirrored = Exchange { given: exchange.received, received: exchange.given };
        let are_partners = exchange != Exchange::default();
        PARTNERS.set(&mut self.tables.disk, author, other, are_partners.then_some(exchange));
        PARTNERS.set(&mut self.tables.disk, other, author, are_partners.then_some(mirrored));
        if !is_first_or_last {
            return Ok(());
        }
        step.apply_to(&mut self.author_mut(author)?.has_answered);
        step.apply_to(&mut self.author_mut(other)?.answered_by);
        // With answers the other way, the two are partners both before and after this step.
        if exchange.received == 0 {
            for (one, partner) in [(author, other), (other, author)] {
                let rank = self.tables.author(partner)?.rank;
                step.apply_to(&mut self.author_mut(one)?.partners[rank as usize]);
            }
        }
        Ok(())
    }

    /// Changes a node, and with it the share that its article has in its author's counts.
    fn edit_node(&mut self, id: ArticleId, edit: impl FnOnce(&mut Node)) -> Result<()> {
        let node = self.tables.node_mut(id)?;
        let old_share = Share::of(node);
        edit(node);
        let new_share = Share::of(node);
        let Some(post) = node.post.as_ref().filter(|_| new_share != old_share) else { return Ok(()) };
        let dated = DatedPoster { poster: post.poster, day_code: post.day.code(), month: post.month() };
        self.count_share(dated, old_share, Step::Out)?;
        self.count_share(dated, new_share, Step::In)
    }

    fn count_share(&mut self, post: DatedPoster, share: Share, step: Step) -> Result<()> {
        let author = self.tables.author_of(post.poster)?;
        let tables = &mut self.tables;
        match share {
            Share::Nothing => {}
            Share::LonePost => {
                step.apply_to(&mut self.author_mut(author)?.posts);
            }
            Share::PostInConversation => {
                let on_that_day = step.apply_to(tables.conversing_days.edit(&tables.disk, (author, post.day_code))?);
                let counts = self.author_mut(author)?;
                step.apply_to(&mut counts.posts);
                step.apply_to(&mut counts.conversing);
                if on_that_day.crosses(1) {
                    step.apply_to(&mut counts.days);
                }
            }
            Share::RepeatedPost => {
                let in_month = step.apply_to(tables.repeated_posts.edit(&tables.disk, (author, post.month))?);
                if in_month.crosses(FLOODER_FROM) {
                    for month in [post.month, post.month + 1] {
                        self.touched.extend(WORKS.part_of(&tables.disk, author, month)?);
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives an author's counts to be changed, and queues the author to be ranked again.
    fn author_mut(&mut self, id: Id) -> Result<&mut Author> {
        self.unranked.insert(id);
        self.tables.authors.edit(&self.tables.disk, id)
    }

    /// Works out an author's rank again, and queues their partners if it has changed.
    /// That cannot go on for ever, because each rank depends only on the ranks above it.
    fn rerank(&mut self, id: Id, demotion: Demotion) -> Result<()> {
        let author = self.tables.author(id)?;
        let rank = self.due_rank(id, &author);
        if rank == author.rank {
            return Ok(());
        }
        self.tables.authors.edit(&self.tables.disk, id)?.rank = rank;
        for (partner, _) in PARTNERS.of(&self.tables.disk, id)? {
            let partners = &mut self.author_mut(partner)?.partners;
            Step::Out.apply_to(&mut partners[author.rank as usize]);
            Step::In.apply_to(&mut partners[rank as usize]);
        }
        match (author.rank, rank) {
            (Rank::Non, _) => self.promote(id),
            (_, Rank::Non) => self.demote(id, demotion),
            _ => Ok(()),
        }
    }

    fn promote(&mut self, author: Id) -> Result<()> {
        match self.reprieves.pardon(author) {
            Some(placed_meanwhile) => self.touched.extend(placed_meanwhile),
            None => self.touched.extend(self.tables.articles_of(author)?),
        }
        Ok(())
    }

    fn demote(&mut self, author: Id, demotion: Demotion) -> Result<()> {
        if demotion == Demotion::AfterReprieve {
            let is_reprieved = self.reprieves.grant(author);
            if is_reprieved {
                return Ok(());
            }
        }
        self.touched.extend(self.tables.articles_of(author)?);
        Ok(())
    }

    fn due_rank(&self, id: Id, author: &Author) -> Rank {
        let correspondents = author.has_answered.min(author.answered_by);
        if correspondents >= self.policy.old_correspondents && author.days >= self.policy.old_days {
            return Rank::Old;
        }
        // Regulars scold spammers, so an author who never answers must be answered more to count as conversing.
        let one_post_in = if author.has_answered > 0 { 4 } else { 2 };
        let converses = u64::from(author.conversing) * one_post_in >= u64::from(author.posts);
        let converses_with = |rank: Rank| converses && author.partners[rank as usize] > 0;
        if converses_with(Rank::Old) || self.verdicts.on(&[id]) == Some(&Verdict::Vouch) {
            Rank::OneHop
        } else if converses_with(Rank::OneHop) {
            Rank::TwoHops
        } else {
            Rank::Non
        }
    }
}

/// Who posted an article and when, which says whose counts its share goes to.
#[derive(Clone, Copy)]
struct DatedPoster {
    poster: PosterId,
    day_code: u32,
    month: Month,
}
