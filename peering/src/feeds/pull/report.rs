//! What a pull reports: its counts, and the articles and groups that it could not get.

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::feeds::client::error::Shortfall;

/// A report names up to this many failed groups, and as many missing articles. It only counts the rest.
const MAX_NAMED: usize = 10;

/// The counts of what a pull has done so far.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PullReport {
    /// How many of the fetched articles were new to this node.
    pub fetched: u64,
    /// How many bytes of articles the server has sent.
    pub bytes: u64,
    /// How many of the articles that the server listed were lacking on this node.
    pub lacking: u64,
    /// The total size of the lacking articles. Where the server states no size, a typical one is assumed.
    pub lacking_bytes: u64,
    /// How many articles this node did not take: they were too large, malformed, declined by policy, or put off.
    pub refused: u64,
    /// How many articles the server listed but would not give. A later run asks for them again.
    pub missing: u64,
    /// How many groups the pull has to read in all.
    pub groups: u64,
    /// How many groups the pull has finished.
    pub groups_done: u64,
    /// How many groups were left out because their names mark them as binary.
    pub binary_groups: u64,
    /// Whether the pull ended early because it had used up its quota.
    pub quota_reached: bool,
}

/// The articles and groups that a pull had to skip.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shortfalls {
    /// How many of the refused articles this node has no room for just now. A later run asks for them again.
    pub put_off: u64,
    /// The first few articles that the server listed but would not give.
    pub first_missing: Vec<Shortfall>,
    /// How many groups could not be read to the end. The next run tries them again.
    pub groups_failed: u64,
    /// The first few groups that could not be read to the end.
    pub first_failed: Vec<Shortfall>,
    /// Whether the server has more of the wanted groups than one pull takes.
    pub too_many_groups: bool,
}

/// Collects the report of a running pull, and shows each update of the counts to whoever watches the pull.
pub(super) struct Reporter<'a> {
    report: Mutex<PullReport>,
    shortfalls: Mutex<Shortfalls>,
    watcher: &'a (dyn Fn(&PullReport) + Send + Sync),
}

impl<'a> Reporter<'a> {
    pub(super) fn new(watcher: &'a (dyn Fn(&PullReport) + Send + Sync)) -> Self {
        Self { report: Mutex::default(), shortfalls: Mutex::default(), watcher }
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut PullReport)) {
        let mut report = self.report.lock();
        change(&mut report);
        (self.watcher)(&report);
    }

    pub(super) fn is_quota_reached(&self) -> bool {
        self.report.lock().quota_reached
    }

    pub(super) fn bytes_received(&self) -> u64 {
        self.report.lock().bytes
    }

    pub(super) fn note_missing_article(&self, article: Shortfall) {
        push_unless_full(&mut self.shortfalls.lock().first_missing, article);
        self.update(|report| report.missing += 1);
    }

    pub(super) fn note_failed_group(&self, group: Shortfall) {
        let mut shortfalls = self.shortfalls.lock();
        shortfalls.groups_failed += 1;
        push_unless_full(&mut shortfalls.first_failed, group);
    }

    pub(super) fn note_put_off(&self, articles: u64) {
        self.shortfalls.lock().put_off += articles;
    }

    pub(super) fn note_too_many_groups(&self) {
        self.shortfalls.lock().too_many_groups = true;
    }

    pub(super) fn finish(self) -> (PullReport, Shortfalls) {
        (self.report.into_inner(), self.shortfalls.into_inner())
    }
}

fn push_unless_full(named: &mut Vec<Shortfall>, shortfall: Shortfall) {
    if named.len() < MAX_NAMED {
        named.push(shortfall);
    }
}
