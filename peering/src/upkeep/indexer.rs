//! Keeps the search index up to date, at a priority that leaves the processor to intake and readers.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::Arc,
    thread,
    time::Duration,
};

use compeer_store::Error;
use tokio::{
    sync::{Mutex, oneshot},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::burst;
use crate::intake::site::Site;

/// The pause between two updates, so that a trickle of news does not keep the disk busy.
const PAUSE: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(60);
/// An update runs after this time even without news, since not every change is announced.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A node that stops waits this long for the indexer to save its work. What is not saved is indexed again later.
const GRACE: Duration = Duration::from_secs(3);
const NICENESS: i32 = 19;

#[derive(Default)]
pub(super) struct Indexer {
    stopping: CancellationToken,
    /// The task holds this lock while it runs, so that stopping can wait for it.
    working: Arc<Mutex<()>>,
}

impl Indexer {
    pub(super) fn start(&self, site: Arc<Site>) {
        let stopping = self.stopping.clone();
        let working = self.working.clone();
        let tasks = site.tasks().clone();
        let start = move || keep_indexing(site.clone(), stopping.clone(), working.clone());
        tokio::spawn(tasks.supervise("indexing for search".into(), start));
    }

    pub(super) async fn stop(&self) {
        self.stopping.cancel();
        timeout(GRACE, self.working.lock()).await.ok();
    }
}

async fn keep_indexing(site: Arc<Site>, stopping: CancellationToken, working: Arc<Mutex<()>>) {
    let _working = working.lock().await;
    let mut news = site.news();
    while !stopping.is_cancelled() {
        let pause = match update(site.clone(), stopping.clone()).await {
            Ok(()) | Err(Error::Interrupted) => PAUSE,
            Err(error) => {
                tracing::warn!("search is behind: {error}");
                AFTER_FAILURE
            }
        };
        let wait = async {
            let before = site.store().last_seq();
            _ = tokio::join!(sleep(pause), timeout(LONGEST_WAIT, news.changed()));
            burst::give_way(&site, before).await;
        };
        stopping.run_until_cancelled(wait).await;
    }
}

/// Runs one update on a thread of its own, since a thread that has lowered its priority cannot raise it again.
/// A panic on that thread is passed on to the supervisor.
async fn update(site: Arc<Site>, stopping: CancellationToken) -> compeer_store::Result<()> {
    let (sender, outcome) = oneshot::channel();
    thread::spawn(move || {
        rustix::process::nice(NICENESS).ok();
        let work = AssertUnwindSafe(|| site.store().update_search(&|_, _| !stopping.is_cancelled()));
        let outcome = panic::catch_unwind(work);
        drop(site);
        sender.send(outcome).ok();
    });
    match outcome.await {
        Ok(Ok(result)) => result,
        Ok(Err(cause)) => panic::resume_unwind(cause),
        Err(_) => Err(Error::Interrupted),
    }
}
