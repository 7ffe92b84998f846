//! Remembers which years of which groups need a review of their words.

use std::collections::BTreeSet;

use compeer_protocol::keeping::Year;

use super::rows::GroupId;
use crate::base::settings::curation::Policy;

/// One year of one group.
pub(crate) type Volume = (GroupId, Year);

pub(super) fn is_judged_by_words(year: Year, policy: &Policy) -> bool {
    policy.judge_words && year.number() >= policy.spam_free_before
}

/// The volumes in which a review may come to another result than the last.
#[derive(Default)]
pub(super) struct Unreviewed {
    pub(super) waiting: BTreeSet<Volume>,
    /// A volume stays here until its review has ended well, so that a failure or a crash does not lose it.
    pub(super) begun: BTreeSet<Volume>,
}

impl Unreviewed {
    /// Notes a change to an article that may teach a group's words, to its own year and to the next.
    pub(super) fn note_evidence(&mut self, (group, year): Volume, policy: &Policy) {
        self.note((group, year), policy);
        if let Ok(next_year) = Year::try_from(year.number() + 1) {
            self.note((group, next_year), policy);
        }
    }

    pub(super) fn note(&mut self, volume @ (_, year): Volume, policy: &Policy) {
        if is_judged_by_words(year, policy) {
            self.waiting.insert(volume);
        }
    }

    pub(super) fn all(&self) -> Vec<Volume> {
        self.waiting.union(&self.begun).copied().collect()
    }
}
