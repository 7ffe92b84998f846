//! Decides each article's edition, from the graph of who answers whom and from what the other files have detected.
//!
//! [`Graph::quality`] combines an article's exclusion (`rules.rs`), its repeats (`repeats.rs`) and any verdict
//! (`verdict.rs`). [`Graph::rerank`] ranks its author by the replies. [`Graph::edition`] decides from those two.
//! A rule that looks at one article by itself needs no change here, and belongs in `rules.rs`.
//!
//! Every count is kept by taking an article's old share out and putting its new share in, so the result
//! depends only on which articles are there. Call [`Graph::set`] for any number of articles, then [`Graph::settle`].

use std::collections::BTreeSet;

use compeer_protocol::{Edition, Grade, ShortKey};
use compeer_store::{Derived, Result};
use serde::{Deserialize, Serialize};

use super::{
    author::Id,
    post::{Month, Post},
    repeats::{self, Heat, bump, key_ending},
    verdict::{Verdict, Verdicts},
};
use crate::base::settings::curation::Policy;

/// This many repeated posts in a month make an unknown author Bad, for that month and the next.
pub(super) const FLOODER_FROM: u32 = 5;
pub(super) const NODE: &[u8] = b"n";
pub(super) const AUTHOR: &[u8] = b"a";
/// The rows of nodes, authors and counters each start with one of these bytes. They are seldom scanned.
pub(super) const SELDOM_SCANNED: &[u8] = b"nadfemu";

/// An article, or the place of one that has replies but is not here.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Node {
    pub(super) post: Option<Post>,
    pub(super) quality: Quality,
    replies: u32,
    /// How many clean replies by other authors this article has. It is 0 unless the article is clean itself.
    answers: u32,
    /// The author whom this article answers, if both articles are clean and their authors differ.
    answered: Option<Id>,
}

/// What speaks against an article, if anything. Only a clean article counts as evidence about its author, so a flood
/// can neither raise nor ruin anybody's standing.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Quality {
    #[default]
    Excluded,
    Flood,
    Repeated,
    FromBadSource,
    Clean,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Rank {
    #[default]
    Non,
    /// The author is New by conversing with a [`Near`](Self::Near) author. Conversing with this one makes nobody New.
    Far,
    /// The author is New by conversing with an Old author, or by the operator's vouch.
    Near,
    Old,
}

/// An author's rank, and the counts that decide it. Only clean articles are counted.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Author {
    pub(super) rank: Rank,
    pub(super) posts: u32,
    /// How many of the author's posts answer, or are answered by, someone else.
    pub(super) conversing: u32,
    /// On how many different days the author has posts that are in conversation.
    pub(super) days: u32,
    pub(super) has_answered: u32,
    pub(super) answered_by: u32,
    /// How many other authors this one has answered or been answered by, for each [`Rank`].
    pub(super) partners: [u32; 4],
}

pub(super) struct Graph {
    pub(super) table: Derived,
    pub(super) policy: Policy,
    pub(super) verdicts: Verdicts,
    unsettled: BTreeSet<ShortKey>,
    unranked: BTreeSet<Id>,
    /// The articles whose edition may have changed. The curator empties this set once it has dealt with them.
    pub(super) touched: BTreeSet<ShortKey>,
}

fn row(kind: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let mut row = Vec::with_capacity(40);
    [kind].iter().chain(parts).for_each(|part| row.extend_from_slice(part));
    row
}

fn add(count: &mut u32, change: i32) {
    *count = count.saturating_add_signed(change);
}

/// Returns 1 if a count has risen from zero, -1 if it has fallen to zero, and otherwise 0.
fn presence([old, new]: [u32; 2]) -> i32 {
    i32::from(new > 0) - i32::from(old > 0)
}

impl Node {
    /// Returns what the article adds to its author's counts: its post, its quality, and whether it is in conversation.
    fn share(&self) -> Option<(&Post, Quality, bool)> {
        self.post.as_ref().map(|post| (post, self.quality, self.answered.is_some() || self.answers > 0))
    }

    fn clean_author(&self) -> Option<Id> {
        self.post.as_ref().filter(|_| self.quality == Quality::Clean).map(Post::author)
    }
}

impl Graph {
    pub(super) fn new(table: Derived, policy: Policy, verdicts: Verdicts) -> Self {
        let (unsettled, unranked, touched) = Default::default();
        Self { table, policy, verdicts, unsettled, unranked, touched }
    }

    pub(super) fn node(&self, key: ShortKey) -> Result<Node> {
        Ok(self.table.get(&row(NODE, &[key.as_bytes()]))?.unwrap_or_default())
    }

    pub(super) fn author(&self, id: Id) -> Result<Author> {
        Ok(self.table.get(&row(AUTHOR, &[&id.0]))?.unwrap_or_default())
    }

    /// Returns an author's articles, oldest month first, or only those of one month.
    pub(super) fn articles_of(&self, author: Id, month: Option<Month>) -> Result<Vec<ShortKey>> {
        let prefix = row(b"w", &[&author.0, month.map(Month::to_be_bytes).as_ref().map_or(&[], |month| month)]);
        self.table
            .scan::<()>(&prefix, b"")
            .filter_map(|row| row.map(|(row, ())| key_ending(&row)).transpose())
            .collect()
    }

    pub(super) fn is_flooding(&self, post: &Post) -> Result<bool> {
        let floods = |month: Month| self.table.get::<u32>(&row(b"f", &[&post.author().0, &month.to_be_bytes()]));
        Ok(floods(post.month())?.max(floods(post.month() - 1)?) >= Some(FLOODER_FROM))
    }

    /// Decides the narrowest edition that an article belongs in. Every curation rule takes effect here.
    pub(super) fn edition(&self, node: &Node) -> Result<Edition> {
        let Some(post) = node.post.as_ref().filter(|_| !matches!(node.quality, Quality::Excluded | Quality::Flood))
        else {
            return Ok(Edition::Raw);
        };
        let is_vouched = post.grade == Grade::Good || self.verdicts.on(&post.subjects) == Some(&Verdict::Vouch);
        Ok(if is_vouched || self.author(post.author())?.rank > Rank::Non {
            Edition::Cur
        } else if node.quality == Quality::Clean && !self.is_flooding(post)? {
            Edition::Pur
        } else {
            Edition::Raw
        })
    }

    /// Adds, replaces or removes an article.
    pub(super) fn set(&mut self, key: ShortKey, post: Option<Post>) -> Result<()> {
        let mut node = self.node(key)?;
        if let Some(old) = &node.post {
            self.set_quality(key, Quality::Excluded)?;
            self.file(key, old, -1)?;
            node = self.node(key)?;
        }
        post.as_ref().map_or(Ok(()), |post| self.file(key, post, 1))?;
        self.replace_node(key, &node, &Node { post, ..node.clone() })?;
        self.touched.insert(key);
        // The article is judged at once, and not in `settle`, since it has no replies to go through yet.
        self.judge(key)
    }

    /// Queues an article to be judged again, for example after a verdict on its author.
    pub(super) fn reconsider(&mut self, key: ShortKey) {
        self.unsettled.insert(key);
        self.touched.insert(key);
    }

    fn file(&mut self, key: ShortKey, post: &Post, change: i32) -> Result<()> {
        let mark = (change > 0).then_some(&());
        self.table.set(&row(b"w", &[&post.author().0, &post.month().to_be_bytes(), key.as_bytes()]), mark);
        if let Some(parent) = post.parent {
            self.table.set(&row(b"r", &[parent.as_bytes(), key.as_bytes()]), mark);
            self.edit_node(parent, |node| add(&mut node.replies, change))?;
        }
        repeats::count(&mut self.table, &self.policy, key, post, change, &mut self.unsettled)
    }

    /// Judges the articles, and then ranks the authors, that the changes since the last call may have affected.
    pub(super) fn settle(&mut self) -> Result<()> {
        while let Some(key) = self.unsettled.pop_first() {
            self.judge(key)?;
        }
        while let Some(id) = self.unranked.pop_first() {
            self.rerank(id)?;
        }
        Ok(())
    }

    fn judge(&mut self, key: ShortKey) -> Result<()> {
        let Some(post) = self.node(key)?.post else { return Ok(()) };
        self.unranked.insert(post.author());
        self.set_quality(key, self.quality(key, &post)?)
    }

    fn quality(&self, key: ShortKey, post: &Post) -> Result<Quality> {
        if post.exclusion.is_some() || matches!(self.verdicts.on(&post.subjects), Some(Verdict::Ban | Verdict::Bot)) {
            return Ok(Quality::Excluded);
        }
        Ok(match repeats::heat(&self.table, &self.policy, key, post)?.0 {
            Heat::Hot => Quality::Flood,
            Heat::Warm => Quality::Repeated,
            Heat::Cold if post.grade == Grade::Bad => Quality::FromBadSource,
            Heat::Cold => Quality::Clean,
        })
    }

    fn set_quality(&mut self, key: ShortKey, quality: Quality) -> Result<()> {
        let old = self.node(key)?;
        if old.quality == quality {
            return Ok(());
        }
        self.touched.insert(key);
        self.replace_node(key, &old, &Node { quality, ..old.clone() })?;
        if old.quality == Quality::Clean || quality == Quality::Clean {
            let replies = (old.replies > 0).then(|| self.table.scan::<()>(&row(b"r", &[key.as_bytes()]), b""));
            let replies = replies.into_iter().flatten().collect::<Result<Vec<_>>>()?;
            replies
                .iter()
                .filter_map(|(row, ())| key_ending(row))
                .chain([key])
                .try_for_each(|reply| self.relink(reply))?;
        }
        Ok(())
    }

    /// Makes or breaks the edge from a reply to its parent.
    fn relink(&mut self, key: ShortKey) -> Result<()> {
        let reply = self.node(key)?;
        let Some((author, parent)) = reply.post.as_ref().and_then(|post| Some((post.author(), post.parent?))) else {
            return Ok(());
        };
        let answered = reply.clean_author().and(self.node(parent)?.clean_author()).filter(|&other| other != author);
        if answered == reply.answered {
            return Ok(());
        }
        for (other, change) in
            [(reply.answered, -1), (answered, 1)].into_iter().filter_map(|(other, change)| Some((other?, change)))
        {
            self.edit_node(parent, |node| add(&mut node.answers, change))?;
            let [to, from] = self.table.get(&row(b"p", &[&author.0, &other.0]))?.unwrap_or_default();
            self.count_edge(author, other, [to, from], 0, change)?;
            self.count_edge(other, author, [from, to], 1, change)?;
        }
        self.edit_node(key, |node| node.answered = answered)
    }

    /// Updates the row that counts the answers from author `id` to `other` (side 0), and from `other` to `id` (side 1).
    fn count_edge(&mut self, id: Id, other: Id, old: [u32; 2], side: usize, change: i32) -> Result<()> {
        let mut new = old;
        add(&mut new[side], change);
        self.table.set(&row(b"p", &[&id.0, &other.0]), Some(&new).filter(|_| new != [0; 2]));
        if presence([old[side], new[side]]) == 0 {
            return Ok(());
        }
        let rank = self.author(other)?.rank;
        self.edit_author(id, |author| {
            add(if side == 0 { &mut author.has_answered } else { &mut author.answered_by }, change);
            add(&mut author.partners[rank as usize], presence([old[0] + old[1], new[0] + new[1]]));
        })
    }

    fn edit_node(&mut self, key: ShortKey, edit: impl FnOnce(&mut Node)) -> Result<()> {
        let old = self.node(key)?;
        let mut new = old.clone();
        edit(&mut new);
        self.replace_node(key, &old, &new)
    }

    fn replace_node(&mut self, key: ShortKey, old: &Node, new: &Node) -> Result<()> {
        self.table.set(&row(NODE, &[key.as_bytes()]), Some(new).filter(|node| **node != Node::default()));
        if old.share() != new.share() {
            self.count_share(old, -1)?;
            self.count_share(new, 1)?;
        }
        Ok(())
    }

    fn count_share(&mut self, node: &Node, change: i32) -> Result<()> {
        match node.share() {
            Some((post, Quality::Clean, is_conversing)) => {
                let day = row(b"d", &[&post.author().0, &post.day.code().to_be_bytes()]);
                let days = if is_conversing { presence(bump(&mut self.table, &day, change)?) } else { 0 };
                self.edit_author(post.author(), |author| {
                    add(&mut author.posts, change);
                    add(&mut author.conversing, change * i32::from(is_conversing));
                    add(&mut author.days, days);
                })
            }
            Some((post, Quality::Repeated | Quality::Flood, _)) => {
                let [old, new] =
                    bump(&mut self.table, &row(b"f", &[&post.author().0, &post.month().to_be_bytes()]), change)?;
                for month in [post.month(), post.month() + 1].into_iter().filter(|_| old.max(new) == FLOODER_FROM) {
                    self.touched.extend(self.articles_of(post.author(), Some(month))?);
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn edit_author(&mut self, id: Id, edit: impl FnOnce(&mut Author)) -> Result<()> {
        let mut author = self.author(id)?;
        edit(&mut author);
        self.table.set(&row(AUTHOR, &[&id.0]), Some(&author).filter(|author| **author != Author::default()));
        self.unranked.insert(id);
        Ok(())
    }

    /// Works out an author's rank again, and queues their partners if it has changed.
    /// That cannot go on for ever, because each rank depends only on the ranks above it.
    fn rerank(&mut self, id: Id) -> Result<()> {
        let (author, policy) = (self.author(id)?, &self.policy);
        // Regulars scold spammers, so an author who never answers must be answered more to count as conversing.
        let converses =
            u64::from(author.conversing) * if author.has_answered > 0 { 4 } else { 2 } >= author.posts.into();
        let rank = if author.has_answered.min(author.answered_by) >= policy.old_correspondents
            && author.days >= policy.old_days
        {
            Rank::Old
        } else if converses && author.partners[Rank::Old as usize] > 0
            || self.verdicts.on(&[id]) == Some(&Verdict::Vouch)
        {
            Rank::Near
        } else if converses && author.partners[Rank::Near as usize] > 0 {
            Rank::Far
        } else {
            Rank::Non
        };
        if rank == author.rank {
            return Ok(());
        }
        self.edit_author(id, |author| author.rank = rank)?;
        let partners = self.table.scan::<[u32; 2]>(&row(b"p", &[&id.0]), b"").collect::<Result<Vec<_>>>()?;
        for other in partners.into_iter().filter_map(|(other, _)| other.try_into().ok().map(Id)) {
            self.edit_author(other, |other| {
                add(&mut other.partners[author.rank as usize], -1);
                add(&mut other.partners[rank as usize], 1);
            })?;
        }
        if rank.min(author.rank) == Rank::Non {
            self.touched.extend(self.articles_of(id, None)?);
        }
        Ok(())
    }
}
