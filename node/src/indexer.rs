//! Keeps the search index up to date while the web reader runs, with what time intake and readers leave.

use std::{sync::Arc, thread, time::Duration};

use compeer_peering::Site;
use compeer_store::Error;
use tokio::{
    sync::{Mutex, oneshot},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

/// Between updates, so that a trickle of news does not keep the disk busy.
const PAUSE: Duration = Duration::from_millis(500);
const AFTER_FAILURE: Duration = Duration::from_secs(60);
/// Not every change is announced.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A node that stops waits this long for work to be saved. The rest is done again.
const GRACE: Duration = Duration::from_secs(3);
const NICENESS: i32 = 19;

#[derive(Default)]
pub(crate) struct Indexer {
    stopping: CancellationToken,
    working: Arc<Mutex<()>>,
}

impl Indexer {
    pub(crate) fn start(&self, site: Arc<Site>) {
        let (stopping, working) = (self.stopping.clone(), self.working.clone());
        tokio::spawn(async move {
            let (_working, mut news) = (working.lock().await, site.news());
            while !stopping.is_cancelled() {
                let pause = match update(site.clone(), stopping.clone()).await {
                    Ok(Ok(()) | Err(Error::Interrupted)) => PAUSE,
                    Ok(Err(error)) => {
                        tracing::warn!("search is behind: {error}");
                        AFTER_FAILURE
                    }
                    Err(_) => AFTER_FAILURE,
                };
                stopping
                    .run_until_cancelled(async { tokio::join!(sleep(pause), timeout(LONGEST_WAIT, news.changed())) })
                    .await;
            }
        });
    }

    pub(crate) async fn stop(&self) {
        self.stopping.cancel();
        timeout(GRACE, self.working.lock()).await.ok();
    }
}

/// On a thread of its own, since a thread cannot get its priority back.
fn update(site: Arc<Site>, stopping: CancellationToken) -> oneshot::Receiver<compeer_store::Result<()>> {
    let (sender, outcome) = oneshot::channel();
    thread::spawn(move || {
        rustix::process::nice(NICENESS).ok();
        let result = site.store().update_search(&|_, _| !stopping.is_cancelled());
        drop(site);
        sender.send(result).ok();
    });
    outcome
}
