//! Keeps the lists from which a review works: each volume's answers, its banned articles and its articles on trial.
//!
//! With these a review looks up only its sample and the articles that it judges, and not the whole volume.

use compeer_store::Result;

use super::{
    graph::Graph,
    rows::{ArticleId, GroupId, KeptPost, Node, Quality, Rank, SampleHash, Step, Trial, Wording},
    table::Lists,
    tables::{ANSWERS, BANNED, TRIALS},
    tags::KeyStart,
    vocabulary::MIN_ANSWERS,
    volumes::{Volume, is_judged_by_words},
};

impl KeptPost {
    /// A cross-post is compared with its first group.
    fn first_volume(&self) -> Volume {
        (self.groups[0], self.year())
    }
}

impl Graph {
    /// Puts a reply among the answers of its volumes, or takes it out.
    pub(super) fn set_teaching(&mut self, id: ArticleId, teaches: bool) -> Result<()> {
        let Node { teaches: used_to_teach, is_on_trial, .. } = *self.tables.node(id)?;
        if used_to_teach == teaches {
            return Ok(());
        }
        self.tables.node_mut(id)?.teaches = teaches;
        // Answers are not judged by their words, so the reply's trial may have to begin or end.
        if used_to_teach || is_on_trial {
            self.touched.insert(id);
        }
        self.list_as_example(&ANSWERS, id, if teaches { Step::In } else { Step::Out })
    }

    /// Puts an article among the banned ones of its volumes, or takes it out.
    pub(super) fn set_banned(&mut self, id: ArticleId, is_banned: bool) -> Result<()> {
        if self.tables.node(id)?.is_banned == is_banned {
            return Ok(());
        }
        self.tables.node_mut(id)?.is_banned = is_banned;
        self.list_as_example(&BANNED, id, if is_banned { Step::In } else { Step::Out })
    }

    /// Puts an article on a list from which samples are taken, or takes it off. Queues the reviews that use that list.
    fn list_as_example(&mut self, list: &Lists<Volume, KeyStart>, id: ArticleId, step: Step) -> Result<()> {
        if !self.policy.judge_words {
            return Ok(());
        }
        let Node { tag, post: Some(ref post), .. } = *self.tables.node(id)? else { return Ok(()) };
        let year = post.year();
        for group in post.groups.clone() {
            list.set(&mut self.tables.disk, (group, year), tag.start, step.listing());
            if self.is_worth_reviewing(group)? {
                self.unreviewed.note_evidence((group, year), &self.policy);
            }
        }
        Ok(())
    }

    /// Begins or ends an article's trial. An article is on trial while it is clean, is by an unknown author, and does not teach.
    pub(super) fn update_trial(&mut self, id: ArticleId) -> Result<()> {
        let Some(post) = self.tables.post(id)? else { return Ok(()) };
        let author = post.author;
        let is_judged = is_judged_by_words(post.year(), &self.policy);
        let Node { quality, teaches, .. } = *self.tables.node(id)?;
        let is_due =
            is_judged && quality == Quality::Clean && !teaches && self.tables.author(author)?.rank == Rank::Non;
        self.set_on_trial(id, is_due)
    }

    pub(super) fn set_on_trial(&mut self, id: ArticleId, is_due: bool) -> Result<()> {
        let Node { tag, is_on_trial, post: Some(ref post), .. } = *self.tables.node(id)? else { return Ok(()) };
        if is_on_trial == is_due {
            return Ok(());
        }
        let volume @ (group, _) = post.first_volume();
        if is_due && self.is_worth_reviewing(group)? {
            self.unreviewed.note(volume, &self.policy);
        }
        self.tables.node_mut(id)?.is_on_trial = is_due;
        let trial = Trial { tag, wording: Wording::Ordinary, judged_by: SampleHash::default() };
        TRIALS.set(&mut self.tables.disk, volume, id, is_due.then_some(trial));
        Ok(())
    }

    /// What an article's words have shown so far.
    pub(super) fn wording(&self, id: ArticleId, post: &KeptPost) -> Result<Wording> {
        Ok(TRIALS.get(&self.tables.disk, post.first_volume(), id)?.map(|trial| trial.wording).unwrap_or_default())
    }

    /// Most groups are too small to judge words by, and are never queued. That misses no review, since a year can be
    /// judged only once it and the year before have enough answers, and the last of those answers queues it.
    fn is_worth_reviewing(&mut self, group: GroupId) -> Result<bool> {
        let group = self.tables.group(group)?;
        Ok(group.has_wordings || group.posts as usize >= MIN_ANSWERS)
    }
}
