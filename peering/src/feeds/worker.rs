//! Hands each article that comes into a scope to some work, one at a time and at least once, also across restarts.

use std::{sync::Arc, time::Duration};

use compeer_protocol::{Scope, ShortKey};
use compeer_store::{
    Error, Found, Mark, Stored, View,
    follow::{Checkpoint, Follower, Saved},
};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::{
    base::{
        host::{block_in_place, now},
        tasks::retry,
    },
    intake::site::Site,
};

/// How often a follower's position is saved durably. Losing the ledger repeats no more work than was done in this time.
pub(super) const DURABLE_SAVE_INTERVAL: Duration = Duration::from_secs(600);
const SCANNED_AT_ONCE: usize = 1024;
/// A backlog is counted among this many arrivals at most.
const MAX_COUNTED: usize = 100_000;
/// The pause before an article is tried again. It doubles with each try, up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Why the work on an article has not been done.
pub(crate) enum Setback {
    /// The article is tried again later, and the articles behind it wait.
    Passing(String),
    /// The work can never be done, so the article is passed over.
    Lasting(String),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        if let Error::Damaged(_) = error { Self::Lasting(error.to_string()) } else { Self::Passing(error.to_string()) }
    }
}

/// How far work that follows the archive has come, such as a subscriber's.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CursorStatus {
    /// How many articles wait, among the next 100,000 arrivals.
    pub backlog: u64,
    /// How many articles have been dealt with.
    pub delivered: u64,
    /// How many articles have been passed over for good.
    pub refused: u64,
    /// Why the work is held up, if it is.
    pub error: Option<String>,
}

pub(super) struct Worker {
    site: Arc<Site>,
    /// What the log calls this work, such as "subscriber weather".
    label: String,
    checkpoint: Checkpoint,
    view: View,
    /// Whether articles from imports and backfills are handed over too, besides news.
    takes_history: bool,
}

impl Worker {
    pub(super) fn new(
        site: Arc<Site>,
        label: String,
        checkpoint: Checkpoint,
        scope: Scope,
        takes_history: bool,
    ) -> Self {
        Self { view: site.store().view(scope), site, label, checkpoint, takes_history }
    }

    fn saved(&self) -> Result<Saved<CursorStatus>, Error> {
        self.checkpoint.load()
    }

    /// The next articles for this work, or `None` once the follower has caught up.
    fn next_batch(&self, follower: &mut Follower) -> Result<Option<Vec<(Mark, Found)>>, Error> {
        let Some(mut arrivals) = follower.next_arrivals(&self.view, SCANNED_AT_ONCE)? else { return Ok(None) };
        arrivals.retain(|(_, article)| article.live || self.takes_history);
        Ok(Some(arrivals))
    }

    pub(super) fn status(&self) -> Result<CursorStatus, Error> {
        let Saved { mark, record: mut status } = self.saved()?;
        let mut follower = Follower::after(mark);
        for _ in 0..MAX_COUNTED / SCANNED_AT_ONCE {
            let Some(waiting) = self.next_batch(&mut follower)? else { break };
            status.backlog += waiting.len() as u64;
        }
        Ok(status)
    }

    /// Passes over the first article that waits, and gives whether there was one.
    pub(super) fn skip(&self) -> Result<bool, Error> {
        let mut follower = Follower::after(self.saved()?.mark);
        while let Some(waiting) = self.next_batch(&mut follower)? {
            if let Some(&(mark, _)) = waiting.first() {
                self.checkpoint.save_durably(mark, now())?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs for ever. `work` gives whether it has delivered the article, or found that it was none of its business.
    pub(super) async fn run<Work>(&self, work: impl Fn(Stored) -> Work)
    where
        Work: Future<Output = Result<bool, Setback>>,
    {
        retry(&self.label, LONGEST_PAUSE, || self.follow_log(&work)).await;
    }

    /// Returns only if the store fails.
    async fn follow_log<Work>(&self, work: &impl Fn(Stored) -> Work) -> Result<(), Error>
    where
        Work: Future<Output = Result<bool, Setback>>,
    {
        let mut news = self.site.news();
        let mut saved = block_in_place(|| self.saved())?;
        let mut follower = Follower::after(saved.mark);
        let mut last_durable_save = Instant::now();
        loop {
            let Some(arrivals) = block_in_place(|| self.next_batch(&mut follower))? else {
                news.changed().await;
                continue;
            };
            for (mark, article) in arrivals {
                self.settle(mark, article.key, &mut saved, work).await?;
            }
            saved.mark = follower.position();
            block_in_place(|| self.checkpoint.save(&saved))?;
            if last_durable_save.elapsed() >= DURABLE_SAVE_INTERVAL {
                block_in_place(|| self.checkpoint.save_durably(saved.mark, now()))?;
                last_durable_save = Instant::now();
            }
            tokio::task::yield_now().await;
        }
    }

    /// Tries one article until it is delivered or passed over.
    async fn settle<Work>(
        &self,
        mark: Mark,
        key: ShortKey,
        saved: &mut Saved<CursorStatus>,
        work: &impl Fn(Stored) -> Work,
    ) -> Result<(), Error>
    where
        Work: Future<Output = Result<bool, Setback>>,
    {
        let mut pause = FIRST_PAUSE;
        loop {
            let is_skipped = block_in_place(|| self.saved())?.mark >= mark;
            let outcome = if is_skipped {
                Err(Setback::Lasting("the operator has skipped it".into()))
            } else {
                match block_in_place(|| self.read(key)) {
                    Ok(Some(stored)) => work(stored).await,
                    // The article has left the view while it waited.
                    Ok(None) => Ok(false),
                    Err(error) => Err(error.into()),
                }
            };
            saved.record.note(outcome, &self.label);
            if saved.record.error.is_none() {
                saved.mark = mark;
                return block_in_place(|| self.checkpoint.save(saved));
            }
            block_in_place(|| self.checkpoint.save(saved))?;
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    fn read(&self, key: ShortKey) -> Result<Option<Stored>, Error> {
        self.view.find(key)?.map(|found| self.view.read(found.handle)).transpose()
    }
}

impl CursorStatus {
    /// Counts and logs one try. Afterwards `error` is set only if the article must be tried again.
    fn note(&mut self, outcome: Result<bool, Setback>, label: &str) {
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
    }
}
