//! How far long work has come, for a command's progress bar and for the operator's page.

use std::sync::{Arc, Weak};

use compeer_peering::{mesh, nntp::PullReport};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// One report from an operation that is under way.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Progress {
    Mesh(mesh::Progress),
    Pull(PullReport),
    Count { done: u64, total: u64 },
}

/// A callback that gets each report of an operation.
pub(crate) type Watcher<'a> = &'a (dyn Fn(Progress) + Send + Sync);

/// The reports of one operation so far, reduced to what a progress bar shows.
#[derive(Clone, Default)]
pub(crate) struct Completion {
    pub(crate) done: u64,
    pub(crate) total: u64,
    /// The articles of a pull, as in "3 of 10 articles". For a pull, `done` and `total` count groups.
    pub(crate) pulled: Option<String>,
    /// Whether a sync has gone on from fetching to sending.
    pub(crate) is_sending: bool,
}

impl Completion {
    pub(crate) fn update(&mut self, progress: &Progress) {
        match progress {
            Progress::Mesh(mesh::Progress::Started { theirs, ours, .. }) => {
                let lacking = theirs.articles.saturating_sub(ours.articles);
                self.total = self.total.max(self.done + lacking);
            }
            Progress::Mesh(mesh::Progress::Fetched(count)) => self.done = *count,
            // The bar goes on showing what was fetched, until there is something to send.
            Progress::Mesh(mesh::Progress::Sent(0)) => {}
            Progress::Mesh(mesh::Progress::Sent(count)) => {
                self.is_sending = true;
                self.done = *count;
                self.total = *count;
            }
            Progress::Pull(report) => {
                self.pulled = Some(format!("{} of {} articles", report.fetched, report.lacking));
                self.done = report.groups_done;
                self.total = report.groups;
            }
            Progress::Count { done, total } => {
                self.done = *done;
                self.total = *total;
            }
        }
        self.total = self.total.max(self.done);
    }
}

/// A pull or a sync that is under way.
pub(crate) struct Backfill {
    source: String,
    completion: Mutex<Completion>,
}

impl Backfill {
    pub(crate) fn record(&self, progress: &Progress) {
        self.completion.lock().update(progress);
    }
}

/// The pulls and syncs that are under way, for the operator's page.
#[derive(Default)]
pub(crate) struct Backfills(Mutex<Vec<Weak<Backfill>>>);

impl Backfills {
    /// Adds a backfill, which stays on the list until the caller drops it.
    pub(crate) fn begin(&self, source: impl ToString) -> Arc<Backfill> {
        let backfill = Arc::new(Backfill { source: source.to_string(), completion: Mutex::default() });
        let mut all = self.0.lock();
        all.retain(|earlier| earlier.strong_count() > 0);
        all.push(Arc::downgrade(&backfill));
        backfill
    }

    /// Gives the source of each backfill, and how far it has come.
    pub(crate) fn list(&self) -> Vec<(String, Completion)> {
        let all = self.0.lock();
        let running = all.iter().filter_map(Weak::upgrade);
        running.map(|backfill| (backfill.source.clone(), backfill.completion.lock().clone())).collect()
    }
}
