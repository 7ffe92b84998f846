//! How far long work has come.

use std::sync::{Arc, Weak};

use compeer_peering::{mesh, nntp::PullReport};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// News of a long request.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Progress {
    Mesh(mesh::Progress),
    Pull(PullReport),
    Count { done: u64, total: u64 },
}

impl Progress {
    pub(crate) fn show(&self, bar: &ProgressBar) {
        let (done, total) = match self {
            Self::Mesh(mesh::Progress::Started { theirs, ours, .. }) => {
                let lacking = bar.position() + theirs.articles.saturating_sub(ours.articles);
                (bar.position(), bar.length().max(Some(lacking)))
            }
            Self::Mesh(mesh::Progress::Fetched(count)) => (*count, bar.length()),
            Self::Mesh(mesh::Progress::Sent(count)) => {
                bar.set_message("Sending");
                (*count, None)
            }
            Self::Pull(report) => {
                bar.set_prefix(format!("{} of {} articles", report.fetched, report.lacking));
                (report.groups_done, Some(report.groups))
            }
            Self::Count { done, total } => (*done, Some(*total)),
        };
        bar.set_length(total.unwrap_or(done).max(done));
        bar.set_position(done);
    }
}

pub(crate) type Watcher<'a> = &'a (dyn Fn(Progress) + Send + Sync);

/// Those under way, for the operator's page.
#[derive(Default)]
pub(crate) struct Backfills(Mutex<Vec<(String, Weak<ProgressBar>)>>);

impl Backfills {
    /// It is listed for as long as the bar is kept, which is drawn nowhere.
    pub(crate) fn begin(&self, source: impl ToString) -> Arc<ProgressBar> {
        let (bar, mut all) = (Arc::new(ProgressBar::hidden()), self.0.lock());
        all.retain(|(_, bar)| bar.strong_count() > 0);
        all.push((source.to_string(), Arc::downgrade(&bar)));
        bar
    }

    pub(crate) fn list(&self) -> Vec<(String, Arc<ProgressBar>)> {
        self.0.lock().iter().filter_map(|(source, bar)| Some((source.clone(), bar.upgrade()?))).collect()
    }
}
