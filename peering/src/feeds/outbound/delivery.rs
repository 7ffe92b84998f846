//! Drives the [`Backlog`] of one standing feed or job: it follows the log, sends batches, and saves its position.

use std::{
    panic::resume_unwind,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use compeer_protocol::Time;
use compeer_store::{
    Error, Found, Mark,
    follow::{Checkpoint, Follower, Saved},
};
use serde::{Deserialize, Serialize};
use tokio::{
    task::{JoinError, JoinSet},
    time::{Instant, sleep_until},
};

use super::{
    backlog::{Backlog, Ending, Entry, Verdict},
    batch::{BatchSender, Failure, SentBatch},
    offer::Channel,
    plan::FeedPlan,
};
use crate::{
    base::host::{block_in_place, now, on_this_machine},
    feeds::{client::dialer::Dialer, worker::DURABLE_SAVE_INTERVAL},
    intake::{jobs::Tallies, site::Site},
};

/// An idle connection is closed after this time, which is shorter than servers let a connection idle.
const LINGER: Duration = Duration::from_secs(120);
const SCANNED_AT_ONCE: usize = 2048;
/// A backlog is counted among this many arrivals at most.
const MAX_COUNTED: usize = 1_000_000;
/// This many reasons for refusal are counted apart. Further ones are counted as "other".
const MAX_REASONS: usize = 24;

/// How a standing feed or a job stands.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DeliveryStatus {
    /// How many articles wait, from the first that the peer has not answered. Some may turn out not to be for the peer.
    pub backlog: u64,
    /// How many seconds ago the first of the waiting articles came.
    pub lag_s: u64,
    /// What the peer has made of the articles so far.
    #[serde(flatten)]
    pub tallies: Tallies,
}

pub(super) struct Delivery {
    sender: Arc<BatchSender>,
    checkpoint: Checkpoint,
}

/// The state of a delivery while it runs.
struct Running {
    backlog: Backlog,
    saved: Saved<Tallies>,
    sending: JoinSet<SentBatch>,
    idle: Vec<Channel>,
    /// The backlog counts time from here.
    started: Instant,
    last_sent: Instant,
    last_durable_save: Instant,
}

impl Delivery {
    pub(super) fn new(site: Arc<Site>, plan: FeedPlan) -> Self {
        let checkpoint = Checkpoint::new(site.store().clone(), &plan.checkpoint_id);
        let view = site.store().view(plan.scope());
        Self { sender: Arc::new(BatchSender { site, plan, view }), checkpoint }
    }

    fn plan(&self) -> &FeedPlan {
        &self.sender.plan
    }

    fn saved(&self) -> Result<Saved<Tallies>, Error> {
        self.checkpoint.load()
    }

    pub(super) fn tallies(&self) -> Result<Tallies, Error> {
        Ok(self.saved()?.record)
    }

    /// Shows in the delivery's status why it is not running.
    pub(super) fn note_pause(&self, cause: &str) {
        let noted = block_in_place(|| {
            let mut saved = self.saved()?;
            saved.record.error = Some(cause.into());
            self.checkpoint.save(&saved)
        });
        if let Err(error) = noted {
            tracing::error!("cannot note why {} pauses: {error}", self.plan());
        }
    }

    fn follower_after(&self, mark: Mark) -> Follower {
        match &self.plan().job {
            Some(job) => Follower::after(mark).up_to(job.end),
            None => Follower::after(mark),
        }
    }

    /// The next articles that may be for the peer, or `None` once the follower has caught up.
    fn next_arrivals(&self, follower: &mut Follower) -> Result<Option<Vec<(Mark, Found)>>, Error> {
        let Some(mut arrivals) = follower.next_arrivals(&self.sender.view, SCANNED_AT_ONCE)? else { return Ok(None) };
        let FeedPlan { peer, job, .. } = self.plan();
        let takes_history = peer.history || job.is_some();
        let fits = |article: &Found| peer.max_article.is_none_or(|limit| article.bytes as u64 <= limit.as_u64());
        arrivals.retain(|(_, article)| fits(article) && (article.live || takes_history));
        Ok(Some(arrivals))
    }

    pub(super) fn status(&self) -> Result<DeliveryStatus, Error> {
        let Saved { mark, record: tallies } = self.saved()?;
        let mut follower = self.follower_after(mark);
        let mut backlog = 0;
        let mut oldest = None;
        for _ in 0..MAX_COUNTED / SCANNED_AT_ONCE {
            let Some(waiting) = self.next_arrivals(&mut follower)? else { break };
            backlog += waiting.len() as u64;
            oldest = oldest.or(waiting.first().map(|(_, article)| article.handle));
        }
        let oldest = oldest.and_then(|handle| self.sender.view.read(handle).ok());
        let Time(since) = oldest.map_or(now(), |stored| stored.arrived);
        Ok(DeliveryStatus { backlog, lag_s: (now().0 - since).max(0) as u64, tallies })
    }

    /// Returns when a job is done. For a standing feed it returns only if the store fails.
    pub(super) async fn run(self: Arc<Self>, dialer: Arc<dyn Dialer>) -> Result<Tallies, Error> {
        let site = &self.sender.site;
        let mut running = Running::new(block_in_place(|| self.saved())?, self.plan());
        let mut news = site.news();
        let connections = site.traffic().connections(&self.plan().name);
        loop {
            let may_have_more = block_in_place(|| self.refill(&mut running.backlog))?;
            block_in_place(|| self.save(&mut running))?;
            while let Some(batch) = running.backlog.poll_batch(running.started.elapsed()) {
                let sending = self.sender.clone().send(batch, running.idle.pop(), dialer.clone());
                running.sending.spawn(on_this_machine(sending));
            }
            let is_done = self.plan().job.is_some() && running.backlog.is_empty() && !may_have_more;
            running.close_spare_connections(is_done);
            connections.store(running.sending.len() + running.idle.len(), Ordering::Relaxed);
            if is_done {
                return Ok(running.saved.record);
            }
            let wake = running.next_wake();
            tokio::select! {
                biased;
                Some(joined) = running.sending.join_next() => running.handle_sent(sent_batch(joined).await, self.plan()),
                () = tokio::task::yield_now(), if may_have_more => {}
                () = news.changed() => {}
                () = sleep_until(wake) => {}
            }
        }
    }

    /// Reads on in the log if the backlog has room. Gives whether to do so again without waiting for news.
    fn refill(&self, backlog: &mut Backlog) -> Result<bool, Error> {
        let Some(after) = backlog.wants_after() else { return Ok(false) };
        let mut follower = self.follower_after(after);
        let Some(arrivals) = self.next_arrivals(&mut follower)? else { return Ok(false) };
        let entries = arrivals.into_iter().map(|(mark, Found { key, bytes, .. })| Entry { mark, key, bytes });
        backlog.extend(entries, follower.position());
        Ok(true)
    }

    fn save(&self, running: &mut Running) -> Result<(), Error> {
        running.saved.mark = running.backlog.settled_up_to();
        if running.last_durable_save.elapsed() >= DURABLE_SAVE_INTERVAL {
            self.checkpoint.save_durably(running.saved.mark, now())?;
            running.last_durable_save = Instant::now();
        }
        self.checkpoint.save(&running.saved)
    }
}

/// Passes a batch's panic on to the supervisor.
async fn sent_batch(joined: Result<SentBatch, JoinError>) -> SentBatch {
    match joined.map_err(JoinError::try_into_panic) {
        Ok(sent) => sent,
        Err(Ok(panic)) => resume_unwind(panic),
        // The batch was cancelled because the runtime is shutting down, which ends this task too.
        Err(Err(_)) => std::future::pending().await,
    }
}

impl Running {
    fn new(mut saved: Saved<Tallies>, plan: &FeedPlan) -> Self {
        // If the cause of the last error is still there, the first try shows it again.
        saved.record.error = None;
        let started = Instant::now();
        Self {
            backlog: Backlog::new(saved.mark, plan.peer.connections.into()),
            saved,
            sending: JoinSet::new(),
            idle: Vec::new(),
            started,
            last_sent: started,
            last_durable_save: started,
        }
    }

    fn close_spare_connections(&mut self, is_done: bool) {
        let worth_keeping = if is_done || self.last_sent.elapsed() >= LINGER {
            0
        } else {
            self.backlog.connections().saturating_sub(self.sending.len())
        };
        for channel in self.idle.drain(worth_keeping.min(self.idle.len())..) {
            tokio::spawn(channel.client.quit());
        }
    }

    fn next_wake(&self) -> Instant {
        match self.backlog.next_try(self.started.elapsed()) {
            Some(time) => self.started + time,
            None => Instant::now() + LINGER,
        }
    }

    fn handle_sent(&mut self, SentBatch { verdicts, result }: SentBatch, plan: &FeedPlan) {
        let ending = result.as_ref().err().map_or(Ending::Finished, |failure| failure.ending);
        self.backlog.handle_batch(&verdicts, ending, self.started.elapsed());
        let tallies = &mut self.saved.record;
        for verdict in verdicts.into_iter().filter_map(|(_, verdict)| verdict) {
            count(tallies, verdict);
        }
        match result {
            Ok(channel) => {
                self.idle.extend(channel);
                self.last_sent = Instant::now();
                tallies.error = None;
            }
            // A peer that takes no further connection beside those that are sending is not at fault.
            Err(Failure { ending: Ending::NeverConnected, .. }) if !self.sending.is_empty() => {}
            Err(Failure { error, .. }) => {
                let text = format!("{}: {error}", plan.endpoint.address);
                if tallies.error.as_ref() != Some(&text) {
                    tracing::info!("peer {} at {text}", plan.name);
                }
                tallies.error = Some(text);
            }
        }
    }
}

fn count(tallies: &mut Tallies, verdict: Verdict) {
    match verdict {
        Verdict::Accepted => tallies.accepted += 1,
        Verdict::Later => tallies.deferred += 1,
        Verdict::Withheld => {}
        Verdict::AlreadyHeld => count_refusal(tallies, "already held".into()),
        Verdict::Rejected(reason) => {
            // After " -- " INN quotes from the article, which would make each reason differ from all others.
            let general_part = reason.split(" -- ").next().unwrap_or_default();
            count_refusal(tallies, shortened(general_part));
        }
    }
}

/// Cuts a long reason after a word, and shows that it is cut.
fn shortened(reason: &str) -> String {
    const MAX_BYTES: usize = 60;
    if reason.len() <= MAX_BYTES {
        return reason.into();
    }
    let start = &reason[..reason.floor_char_boundary(MAX_BYTES)];
    format!("{}...", start.rsplit_once(' ').map_or(start, |(words, _)| words))
}

fn count_refusal(tallies: &mut Tallies, reason: String) {
    let has_room = tallies.refused.len() < MAX_REASONS || tallies.refused.contains_key(&reason);
    *tallies.refused.entry(if has_room { reason } else { "other".into() }).or_default() += 1;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_reason_is_cut_after_a_word_or_else_a_character() {
        assert_eq!(shortened("Unwanted group"), "Unwanted group");
        assert_eq!(shortened(&"too old ".repeat(9)), "too old ".repeat(7) + "too...");
        assert_eq!(shortened(&format!("x{}", "é".repeat(40))), format!("x{}...", "é".repeat(29)));
    }
}
