//! Remembers which years of which groups need a review of their words.

use std::collections::BTreeSet;

use compeer_protocol::keeping::Year;

use super::rows::{GroupId, KeptPost};
use crate::base::settings::curation::Policy;

/// One year of one group.
pub(crate) type Volume = (GroupId, Year);

/// The volumes in which a review may come to another result than the last.
#[derive(Default)]
pub(super) struct Unreviewed {
    pub(super) waiting: BTreeSet<Volume>,
    /// A volume stays here until its review has ended well, so that a failure or a crash does not lose it.
    pub(super) begun: BTreeSet<Volume>,
}

impl Unreviewed {
    /// Notes a change to an article that may teach a group's words, to its own year and to the next.
    pub(super) fn note_evidence(&mut self, post: &KeptPost, policy: &Policy) {
        let next_year = Year::try_from(post.year().number() + 1).ok();
        for year in [post.year()].into_iter().chain(next_year).filter(|&year| is_judged(year, policy)) {
            self.waiting.extend(post.groups.iter().map(|&group| (group, year)));
        }
    }

    pub(super) fn note_stranger(&mut self, post: &KeptPost, policy: &Policy) {
        if is_judged(post.year(), policy) {
            self.waiting.insert((post.groups[0], post.year()));
        }
    }

    pub(super) fn all(&self) -> Vec<Volume> {
        self.waiting.union(&self.begun).copied().collect()
    }
}

fn is_judged(year: Year, policy: &Policy) -> bool {
    policy.judge_words && year.number() >= policy.spam_free_before
}
