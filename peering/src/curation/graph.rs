//! Keeps the graph of who answers whom, and ranks the authors by it.
//!
//! [`Graph::rerank`] ranks an author by the replies between clean articles, and `assessment.rs` says which are clean.
//! `grounds.rs` decides an article's edition from its quality and its author's rank.
//!
//! Every count is kept by taking an article's old share out and putting its new share in, so the result
//! depends only on which articles are there. Call [`Graph::set`] for any number of articles, then [`Graph::settle`].

use std::{collections::BTreeSet, sync::Arc};

use compeer_protocol::{Grade, GroupName, ShortKey};
use compeer_store::Result;

use super::{
    assessment::Assessment,
    post::Post,
    repeats,
    reprieves::Reprieves,
    rows::{
        ArticleId, Author, AuthorNumber, Coming, Distance, Exchange, GroupId, KeptPost, Node, PosterId, Quality, Rank,
        Step,
    },
    tables::{CONVERSING_DAYS, PARTNERS, REPLIES, Tables, WORKS},
    verdict::{Verdict, Verdicts},
    volumes::Unreviewed,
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
    unranked: BTreeSet<AuthorNumber>,
    /// The seats that may have become established, or ceased to be.
    pub(super) seats_to_check: BTreeSet<(AuthorNumber, GroupId)>,
    /// The articles whose edition may have changed. The curator empties this set once it has dealt with them.
    pub(super) touched: BTreeSet<ArticleId>,
    pub(super) reprieves: Reprieves,
    pub(super) unreviewed: Unreviewed,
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
            seats_to_check: BTreeSet::new(),
            touched: BTreeSet::new(),
            reprieves: Reprieves::default(),
            unreviewed: Unreviewed::default(),
        }
    }

    /// Whether an article's author has too many repeated posts in its month or the one before.
    pub(super) fn is_by_a_flooder(&mut self, id: ArticleId) -> Result<bool> {
        let Some(post) = self.tables.post(id)? else { return Ok(false) };
        let author = post.author;
        let own_month = post.month();
        for month in [own_month, own_month - 1] {
            if *self.tables.repeated_posts.get(&self.tables.disk, (author, month))? >= FLOODER_FROM {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Adds an article, or replaces what is known of it.
    pub(super) fn set(&mut self, key: ShortKey, post: Post, coming: Coming) -> Result<ArticleId> {
        let id = self.tables.find_or_create(key)?;
        self.take_post_out(id)?;
        let Post { subjects, day, parent, grade, exclusion, fingerprints, groups } = post;
        let groups = groups.iter().map(|name| self.add_post_in(name)).collect::<Result<_>>()?;

        let PosterId { author, ordinal: poster_ordinal } = self.tables.add_post_by(subjects)?;
        let parent = parent.map(|parent| self.tables.find_or_create(parent)).transpose()?;
        // An article may name itself, or another Message-ID that was made to have the same tag.
        let parent = parent.filter(|&parent| parent != id).map(|parent| Distance::between(parent, id));
        let (fingerprints, unrepeated) = repeats::record_unrepeated(&mut self.tables, id, fingerprints)?;
        let post = KeptPost {
            author,
            poster_ordinal,
            day,
            parent,
            grade,
            exclusion,
            fingerprints,
            unrepeated,
            groups,
            coming,
        };
        self.file(id, &post, Step::In)?;
        let assessment = self.assess(&post)?;
        self.tables.node_mut(id)?.post = Some(post);
        self.touched.insert(id);
        self.unranked.insert(author);
        // The article is judged here and not in `settle`, so that the replies which follow it in a batch link at once.
        self.set_assessment(id, assessment)?;
        Ok(id)
    }

    fn add_post_in(&mut self, name: &GroupName) -> Result<GroupId> {
        let id = self.tables.add_group_mention(name)?;
        self.tables.groups.edit(&self.tables.disk, id)?.posts += 1;
        Ok(id)
    }

    pub(super) fn remove(&mut self, key: ShortKey) -> Result<()> {
        let Some(id) = self.tables.find(key)? else { return Ok(()) };
        self.take_post_out(id)?;
        self.tables.delete_if_unused(id)
    }

    fn take_post_out(&mut self, id: ArticleId) -> Result<()> {
        let Some(post) = self.tables.post(id)?.cloned() else { return Ok(()) };
        self.set_assessment(id, Assessment::EXCLUDED)?;
        self.file(id, &post, Step::Out)?;
        repeats::forget_unrepeated(&mut self.tables, id, &post)?;
        self.set_on_trial(id, false)?;
        self.tables.node_mut(id)?.post = None;
        for &group in &post.groups {
            let row = self.tables.groups.edit(&self.tables.disk, group)?;
            if Step::Out.apply_to(&mut row.posts).crosses(1) {
                row.has_wordings = false;
            }
            self.tables.remove_group_mention(group)?;
        }
        self.unranked.insert(post.author);
        self.tables.remove_post_by(post.poster())?;
        match post.parent {
            Some(distance) => self.tables.delete_if_unused(distance.back_from(id)),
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
        WORKS.set(&mut self.tables.disk, post.author, (post.month(), id), step.listing());
        if let Some(distance) = post.parent {
            let parent = distance.back_from(id);
            REPLIES.set(&mut self.tables.disk, parent, id, step.listing());
            step.apply_to(&mut self.tables.node_mut(parent)?.replies);
        }
        self.count_news(post, step)?;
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
            self.unranked.insert(post.author);
            let assessment = self.assess(&post)?;
            self.set_assessment(id, assessment)?;
        }
        let mut reranked = BTreeSet::new();
        while let Some(author) = self.unranked.pop_first() {
            self.rerank(author, demotion)?;
            reranked.insert(author);
        }
        self.reseat(reranked)
    }

    fn assess(&mut self, post: &KeptPost) -> Result<Assessment> {
        Assessment::of(post, &mut self.tables, &self.policy, &self.verdicts)
    }

    fn set_assessment(&mut self, id: ArticleId, assessment: Assessment) -> Result<()> {
        let Assessment { quality, may_teach, is_banned } = assessment;
        self.set_banned(id, is_banned)?;
        let Node { quality: old_quality, may_teach: old_may_teach, replies, .. } = *self.tables.node(id)?;
        if old_quality == quality && old_may_teach == may_teach {
            return Ok(());
        }
        self.touched.insert(id);
        self.edit_node(id, |node| {
            node.quality = quality;
            node.may_teach = may_teach;
        })?;
        if old_quality != Quality::Clean && quality != Quality::Clean && old_may_teach == may_teach {
            return Ok(());
        }
        if replies > 0 {
            for (reply, ()) in REPLIES.of(&self.tables.disk, id)? {
                self.relink(reply)?;
            }
        }
        self.relink(id)
    }

    /// Makes or breaks the link from a reply to its parent, and decides whether the reply teaches words.
    fn relink(&mut self, id: ArticleId) -> Result<()> {
        let reply = self.tables.node(id)?;
        let Node { quality, is_linked, may_teach, .. } = *reply;
        let Some(KeptPost { author, parent: Some(distance), coming, .. }) = reply.post else { return Ok(()) };
        let parent_id = distance.back_from(id);
        let parent = self.tables.node(parent_id)?;
        let are_both_clean = quality == Quality::Clean && parent.quality == Quality::Clean;
        let may_both_teach = may_teach && parent.may_teach;
        // A link is always broken before either of its posts is taken out, so a parent without a post has none.
        let Some(KeptPost { author: parent_author, coming: parent_coming, .. }) = parent.post else { return Ok(()) };
        self.set_teaching(id, may_both_teach && author != parent_author)?;
        let should_link = are_both_clean && author != parent_author;
        if should_link == is_linked {
            return Ok(());
        }
        let step = if should_link { Step::In } else { Step::Out };
        self.edit_node(parent_id, |parent| {
            step.apply_to(&mut parent.linked_replies);
        })?;
        self.edit_node(id, |reply| reply.is_linked = should_link)?;
        for (own_coming, other) in [(coming, parent_author), (parent_coming, author)] {
            if self.policy.trace_standing && matches!(own_coming, Coming::Posted { .. }) {
                step.apply_to(&mut self.author_mut(other)?.local_answers);
            }
        }
        self.count_answer(author, parent_author, step)
    }

    /// Counts one answer by `author` to `other`, in the rows of both.
    fn count_answer(&mut self, author: AuthorNumber, other: AuthorNumber, step: Step) -> Result<()> {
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
        let post = post.without_fingerprints();
        self.count_share(&post, old_share, Step::Out)?;
        self.count_share(&post, new_share, Step::In)
    }

    fn count_share(&mut self, post: &KeptPost, share: Share, step: Step) -> Result<()> {
        let author = post.author;
        let tables = &mut self.tables;
        match share {
            Share::Nothing => {}
            Share::LonePost => {
                step.apply_to(&mut self.author_mut(author)?.posts);
            }
            Share::PostInConversation => {
                let day = if self.policy.trace_standing { post.counted_day() } else { post.day };
                let on_that_day = CONVERSING_DAYS.count(&mut tables.disk, (author, day.code()), step)?;
                let counts = self.author_mut(author)?;
                step.apply_to(&mut counts.posts);
                step.apply_to(&mut counts.conversing);
                if on_that_day.crosses(1) {
                    step.apply_to(&mut counts.days);
                }
                self.count_conversing(post, step)?;
            }
            Share::RepeatedPost => {
                let in_month = step.apply_to(tables.repeated_posts.edit(&tables.disk, (author, post.month()))?);
                if in_month.crosses(FLOODER_FROM) {
                    for month in [post.month(), post.month() + 1] {
                        self.touched.extend(WORKS.part_of(&tables.disk, author, month)?);
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives an author's counts to be changed, and queues the author to be ranked again.
    pub(super) fn author_mut(&mut self, number: AuthorNumber) -> Result<&mut Author> {
        self.unranked.insert(number);
        self.tables.authors.edit(&self.tables.disk, number)
    }

    /// Works out an author's rank again, and queues their partners if it has changed.
    /// That cannot go on for ever, because each rank depends only on the ranks above it.
    fn rerank(&mut self, number: AuthorNumber, demotion: Demotion) -> Result<()> {
        let author = self.tables.author(number)?;
        let rank = self.due_rank(&author);
        if rank == author.rank {
            return Ok(());
        }
        self.tables.authors.edit(&self.tables.disk, number)?.rank = rank;
        for (partner, _) in PARTNERS.of(&self.tables.disk, number)? {
            let partners = &mut self.author_mut(partner)?.partners;
            Step::Out.apply_to(&mut partners[author.rank as usize]);
            Step::In.apply_to(&mut partners[rank as usize]);
        }
        match (author.rank, rank) {
            (Rank::Non, _) => self.promote(number),
            (_, Rank::Non) => self.demote(number, demotion),
            _ => Ok(()),
        }
    }

    fn promote(&mut self, author: AuthorNumber) -> Result<()> {
        match self.reprieves.pardon(author) {
            Some(placed_meanwhile) => self.touched.extend(placed_meanwhile),
            None => self.touched.extend(self.tables.articles_of(author)?),
        }
        Ok(())
    }

    fn demote(&mut self, author: AuthorNumber, demotion: Demotion) -> Result<()> {
        if demotion == Demotion::AfterReprieve {
            let is_reprieved = self.reprieves.grant(author);
            if is_reprieved {
                return Ok(());
            }
        }
        self.touched.extend(self.tables.articles_of(author)?);
        Ok(())
    }

    fn due_rank(&self, author: &Author) -> Rank {
        let by_word = if self.is_vouched_for(author) {
            Rank::OneHop
        } else if author.local_answers > 0 {
            Rank::TwoHops
        } else {
            Rank::Non
        };
        author.rank_by_conversation(&self.policy).max(author.rank_by_testimony()).max(by_word)
    }

    pub(super) fn is_vouched_for(&self, author: &Author) -> bool {
        self.verdicts.on(author.id.as_slice()) == Some(&Verdict::Vouch)
    }
}
