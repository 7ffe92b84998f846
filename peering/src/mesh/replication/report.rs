//! Counts what has been fetched and sent, and tells a waiting command how it is going.

use std::{
    ops::AddAssign,
    pin::pin,
    sync::atomic::{AtomicU64, Ordering},
};

use compeer_protocol::mesh::Size;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::signal::Signal;

/// What pulling from members cost and brought.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Report {
    /// Articles that were new here.
    pub fetched: u64,
    /// Articles that arrived although this node had them by then.
    pub duplicates: u64,
    /// Bytes sent and received to find out which articles were lacking, without the handshake.
    pub reconcile_bytes: u64,
    /// Bytes that carried articles, compressed.
    pub article_bytes: u64,
    /// Requests that the other side answered.
    pub round_trips: u64,
    /// Articles that were too large, or not what was asked for.
    pub refused: u64,
    /// Articles that members fetched from this node meanwhile.
    pub sent: u64,
    /// Whether this node now has everything that was on offer.
    pub level: bool,
}

impl AddAssign for Report {
    fn add_assign(&mut self, other: Self) {
        self.fetched += other.fetched;
        self.duplicates += other.duplicates;
        self.reconcile_bytes += other.reconcile_bytes;
        self.article_bytes += other.article_bytes;
        self.round_trips += other.round_trips;
        self.refused += other.refused;
        self.sent += other.sent;
        self.level &= other.level;
    }
}

/// How a sync is going.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Progress {
    /// An exchange with one other node has begun.
    Started {
        /// How much the other node holds within the scope of the exchange.
        theirs: Size,
        /// How much this node holds within that scope.
        ours: Size,
        /// The room left on this node's disk.
        free_bytes: u64,
    },
    /// The number of articles that this node has fetched so far.
    Fetched(u64),
    /// The number of articles that the other node has fetched so far. It is first reported when fetching has ended.
    Sent(u64),
}

/// A function that is told of the [`Progress`] of a sync.
pub type Watcher<'a> = &'a (dyn Fn(Progress) + Send + Sync);

/// How a sync ended.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Synced {
    /// The sum over all members and hosts.
    #[serde(flatten)]
    pub report: Report,
    /// The number of members and hosts that answered.
    pub reached: u64,
    /// A line for each member or host that did not answer, with the reason.
    pub unreached: Vec<String>,
}

/// All that has been fetched from other nodes, and sent to members, since the mesh started.
#[derive(Default)]
pub(crate) struct Totals {
    report: Mutex<Report>,
    /// How many of the fetched articles came in whole chunks.
    passed_through: AtomicU64,
    /// How many differing copies of held articles have been kept.
    variants: AtomicU64,
    batch_fetched: Signal,
}

impl Totals {
    pub(crate) fn get(&self) -> Report {
        *self.report.lock()
    }

    pub(crate) fn passed_through(&self) -> u64 {
        self.passed_through.load(Ordering::Relaxed)
    }

    pub(crate) fn variants(&self) -> u64 {
        self.variants.load(Ordering::Relaxed)
    }

    pub(crate) fn add_variants(&self, count: u64) {
        self.variants.fetch_add(count, Ordering::Relaxed);
    }

    pub(crate) fn add_batch(&self, batch: Report, passed_through: u64) {
        *self.report.lock() += batch;
        self.passed_through.fetch_add(passed_through, Ordering::Relaxed);
        self.batch_fetched.raise();
    }

    pub(crate) fn add_reconcile_bytes(&self, bytes: u64) {
        self.report.lock().reconcile_bytes += bytes;
    }

    pub(crate) fn add_sent(&self, articles: u64) {
        self.report.lock().sent += articles;
    }

    /// Does `work`, and meanwhile tells `watcher` how many articles have been fetched since the totals were `before`.
    pub(crate) async fn report_during<T>(
        &self,
        before: Report,
        watcher: Watcher<'_>,
        work: impl Future<Output = T>,
    ) -> T {
        let mut batches = self.batch_fetched.listen();
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                done = &mut work => return done,
                () = batches.changed() => watcher(Progress::Fetched(self.get().fetched - before.fetched)),
            }
        }
    }

    /// Replaces a sync's figures for articles with the growth of the totals since they were `before`.
    /// That includes what links fetched during the sync, in either direction.
    pub(crate) fn with_growth_since(&self, before: Report, synced: Synced) -> Synced {
        let after = self.get();
        let report = Report {
            fetched: after.fetched - before.fetched,
            duplicates: after.duplicates - before.duplicates,
            article_bytes: after.article_bytes - before.article_bytes,
            refused: after.refused - before.refused,
            sent: after.sent - before.sent,
            ..synced.report
        };
        Synced { report, ..synced }
    }
}
