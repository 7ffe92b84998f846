//! What a pull tells of itself.

use serde::{Deserialize, Serialize};

use crate::feeds::client::error::Shortfall;

/// So many groups, and so many articles, are named. The rest are only counted.
const MAX_NAMED: usize = 10;

/// What a pull has done.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PullReport {
    /// Articles that were new here.
    pub fetched: u64,
    /// Bytes of articles received.
    pub bytes: u64,
    /// Articles found to be lacking.
    pub lacking: u64,
    /// Their size, as far as the server tells.
    pub lacking_bytes: u64,
    /// Too large, no articles, declined by policy, or put off.
    pub refused: u64,
    /// Listed by the server, but not to be had from it. A later run asks for them again.
    pub missing: u64,
    /// Groups to be pulled.
    pub groups: u64,
    /// Groups done.
    pub groups_done: u64,
    /// Groups left out for being binary.
    pub binary_groups: u64,
    /// Whether the quota ended it early.
    pub quota_reached: bool,
}

/// What a pull has gone on past.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shortfalls {
    /// Those of the refused articles that this node cannot take just now. A later run asks for them again.
    pub put_off: u64,
    /// The first of the missing articles.
    pub first_missing: Vec<Shortfall>,
    /// Groups that could not be read to the end. The next run tries them again.
    pub groups_failed: u64,
    /// The first of the failed groups.
    pub first_failed: Vec<Shortfall>,
    /// Whether the server has more of the wanted groups than one pull takes.
    pub too_many_groups: bool,
}

impl Shortfalls {
    pub(super) fn name_missing(&mut self, article: Shortfall) {
        if self.first_missing.len() < MAX_NAMED {
            self.first_missing.push(article);
        }
    }

    pub(super) fn note_failed(&mut self, group: Shortfall) {
        self.groups_failed += 1;
        if self.first_failed.len() < MAX_NAMED {
            self.first_failed.push(group);
        }
    }
}
