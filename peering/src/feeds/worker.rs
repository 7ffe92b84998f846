//! Hands each article that comes into a scope to some work, at least once, also across restarts.

use std::{sync::Arc, time::Duration};

use compeer_protocol::Scope;
use compeer_store::{Change, Error, Found, Mark, Result, Stored, View};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use super::outbound::delivery::CHECKPOINT;
use crate::{
    base::host::{block_in_place, now},
    intake::site::Site,
};

const SCANNED_AT_ONCE: usize = 1024;
/// A backlog is counted no further.
const MAX_COUNTED: usize = 100_000;
/// Losing the ledger repeats no more than this much.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(600);
const RETRY: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(60)];

/// Why work on an article is not done.
pub(crate) enum Setback {
    /// It is tried again, and those behind it wait.
    Passing(String),
    /// It never will be.
    Lasting(String),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        if let Error::Damaged(_) = error { Self::Lasting(error.to_string()) } else { Self::Passing(error.to_string()) }
    }
}

/// How work that follows the archive stands.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CursorStatus {
    /// Articles that wait, among the next 100,000 arrivals.
    pub backlog: u64,
    /// Articles dealt with.
    pub delivered: u64,
    /// Articles passed over for good.
    pub refused: u64,
    /// Why it is held up, if it is.
    pub error: Option<String>,
}

/// A note in the ledger.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    mark: Mark,
    status: CursorStatus,
}

pub(crate) struct Cursor {
    site: Arc<Site>,
    /// Unique for all time.
    id: String,
    view: View,
    /// Whether imports and backfills count too.
    has_history: bool,
}

impl Cursor {
    pub(crate) fn new(site: Arc<Site>, id: String, scope: Scope, has_history: bool) -> Self {
        Self { view: site.store().view(scope), site, id, has_history }
    }

    fn progress(&self) -> Result<Progress> {
        let mut progress: Progress = self.site.store().note(&self.id)?.unwrap_or_default();
        progress.mark = progress.mark.max(self.site.store().fact(CHECKPOINT, &self.id)?.unwrap_or_default());
        Ok(progress)
    }

    fn scan(&self, after: Mark) -> Result<(Vec<(Mark, Found)>, Mark)> {
        let (mut found, scanned) = self.view.arrivals(after, SCANNED_AT_ONCE)?;
        found.retain(|(_, article)| article.live || self.has_history);
        Ok((found, scanned))
    }

    pub(crate) fn status(&self) -> Result<CursorStatus> {
        let Progress { mut mark, mut status } = self.progress()?;
        for _ in 0..MAX_COUNTED / SCANNED_AT_ONCE {
            let (found, scanned) = self.scan(mark)?;
            status.backlog += found.len() as u64;
            if std::mem::replace(&mut mark, scanned) == scanned {
                break;
            }
        }
        Ok(status)
    }

    /// Passes over the first article that waits, and gives whether there was one.
    pub(crate) fn skip(&self) -> Result<bool> {
        let mut after = self.progress()?.mark;
        loop {
            let (found, scanned) = self.scan(after)?;
            if let Some((mark, _)) = found.first() {
                return self.checkpoint(*mark).map(|()| true);
            } else if std::mem::replace(&mut after, scanned) == scanned {
                return Ok(false);
            }
        }
    }

    fn checkpoint(&self, mark: Mark) -> Result<()> {
        self.site.store().change(vec![Change::fact(CHECKPOINT, &self.id, Some(&mark))], now())
    }

    /// Never returns. `work` gives whether the article was any of its business.
    pub(crate) async fn follow<F>(&self, label: &str, work: impl Fn(Stored) -> F)
    where
        F: Future<Output = std::result::Result<bool, Setback>>,
    {
        self.site.tasks().supervise(label.into(), || self.keep_running(label, &work)).await;
    }

    async fn keep_running<F>(&self, label: &str, work: &impl Fn(Stored) -> F)
    where
        F: Future<Output = std::result::Result<bool, Setback>>,
    {
        while let Err(error) = self.run(label, work).await {
            tracing::error!("{label} pauses: {error}");
            sleep(RETRY[1]).await;
        }
    }

    async fn run<F>(&self, label: &str, work: &impl Fn(Stored) -> F) -> Result<()>
    where
        F: Future<Output = std::result::Result<bool, Setback>>,
    {
        let (store, mut news, mut progress) =
            (self.site.store(), self.site.news(), block_in_place(|| self.progress())?);
        let (mut checkpoint, save) =
            (Instant::now(), |progress: &Progress| block_in_place(|| store.set_note(&self.id, progress)));
        loop {
            let (found, scanned) = block_in_place(|| self.scan(progress.mark))?;
            if scanned == progress.mark {
                news.changed().await;
                continue;
            }
            for (mark, Found { key, .. }) in found {
                let mut pause = RETRY[0];
                loop {
                    // It may have left the view while it waited.
                    let read = || self.view.find(key)?.map(|found| self.view.read(found.handle)).transpose();
                    let outcome = match block_in_place(read) {
                        _ if block_in_place(|| self.progress())?.mark >= mark => {
                            Err(Setback::Lasting("the operator has skipped it".into()))
                        }
                        Ok(Some(stored)) => work(stored).await,
                        other => other.map(|_| false).map_err(Setback::from),
                    };
                    if progress.status.note(outcome, label) {
                        break;
                    }
                    save(&progress)?;
                    sleep(pause).await;
                    pause = RETRY[1].min(2 * pause);
                }
                progress.mark = mark;
                save(&progress)?;
            }
            progress.mark = scanned;
            save(&progress)?;
            if checkpoint.elapsed() >= CHECKPOINT_INTERVAL {
                block_in_place(|| self.checkpoint(scanned))?;
                checkpoint = Instant::now();
            }
            tokio::task::yield_now().await;
        }
    }
}

impl CursorStatus {
    /// Gives whether the article is settled.
    fn note(&mut self, outcome: std::result::Result<bool, Setback>, label: &str) -> bool {
        let last_error = self.error.take();
        match outcome {
            Ok(is_delivered) => self.delivered += u64::from(is_delivered),
            Err(Setback::Lasting(reason)) => {
                tracing::warn!("{label} passes over an article: {reason}");
                self.refused += 1;
            }
            Err(Setback::Passing(reason)) => {
                if last_error.as_ref() != Some(&reason) {
                    tracing::warn!("{label} will try again: {reason}");
                }
                self.error = Some(reason);
            }
        }
        self.error.is_none()
    }
}
