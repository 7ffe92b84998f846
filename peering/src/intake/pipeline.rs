//! The one path by which articles enter, whatever their route.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    thread,
};

use bytesize::ByteSize;
use compeer_protocol::{Grade, ShortKey};
use compeer_store::{Arrival, Outcome};
use parking_lot::Mutex;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::{
    cancels, choosing,
    editor::{Editor, Turn},
    traffic::{Sample, Traffic},
};
use crate::{
    base::{
        host::spawn_blocking,
        settings::{in_force::NoArchive, live::LiveSettings},
        tasks::{self, Tasks},
    },
    curation::{
        commit::{Committed, Reading},
        curator::Curator,
    },
};

/// A turn takes no further batch once it has this many articles, so that it holds no lock for long.
const TURN_ARTICLES: usize = 4096;
/// While this many batches wait, no sender should read ahead.
const CROWD: usize = 32;
/// Moving older articles costs two more `fsync`s, so a steady stream has them moved only after this many commits.
const COMMITS_BETWEEN_MOVES: u32 = 8;
/// A caller that waits for its commit has a batch of this many articles or more read on two threads.
const WORTH_A_THREAD: usize = 64;

/// Why articles cannot be taken just now. The fault is this node's, not theirs.
#[derive(Debug, Clone, thiserror::Error)]
pub enum IntakeError {
    /// The store failed, and no article of the batch was acknowledged.
    #[error(transparent)]
    Store(Arc<compeer_store::Error>),
    /// The disk has less room than backfills must leave.
    #[error(
        "only {free} of disk is free, under the {floor} that min_free in compeer.toml keeps: make room or lower it"
    )]
    LowSpace {
        /// The room that the disk has.
        free: ByteSize,
        /// The room that `min_free` keeps.
        floor: ByteSize,
    },
}

impl From<compeer_store::Error> for IntakeError {
    fn from(error: compeer_store::Error) -> Self {
        Self::Store(Arc::new(error))
    }
}

fn fault() -> compeer_store::Error {
    compeer_store::Error::Refused("a fault in Compeer kept the articles out: see the log".into())
}

type Answer = Result<Vec<Outcome>, IntakeError>;

/// Articles that are on their way to the disk. They are committed even if this is dropped.
pub struct Submission(oneshot::Receiver<Answer>);

impl Submission {
    /// Waits until the articles are durable, and gives what became of each. The wait may be cancelled and begun again.
    pub async fn outcomes(&mut self) -> Result<Vec<Outcome>, IntakeError> {
        (&mut self.0).await.unwrap_or_else(|_| Err(fault().into()))
    }
}

/// What one sender has for one commit.
#[derive(Default)]
pub(crate) struct Batch {
    pub(crate) arrivals: Vec<Arrival>,
    /// Offers of articles that are held already, but came from a source of a worse grade.
    pub(crate) better_offers: Vec<(ShortKey, Grade)>,
}

impl From<Vec<Arrival>> for Batch {
    fn from(arrivals: Vec<Arrival>) -> Self {
        Self { arrivals, better_offers: Vec::new() }
    }
}

/// Gathers the articles of all senders that wait at the same time, so that small batches share one `fsync`.
///
/// Each sender reads its articles on its own thread. One thread at a time then commits them, in the order that they came.
pub(super) struct Pipeline {
    editor: Arc<Editor>,
    settings: Arc<LiveSettings>,
    traffic: Arc<Traffic>,
    tasks: Tasks,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    waiters: VecDeque<Waiter>,
    /// Whether a thread is at work that will commit until nobody waits.
    has_committer: bool,
    commits_since_moves: u32,
}

/// What is worked out from an article on its sender's thread, before the commit.
struct Findings {
    reading: Reading,
    sample: Option<Sample>,
}

/// One sender's articles, and the place for its answer.
struct Waiter {
    batch: Batch,
    findings: Vec<Findings>,
    /// Whether the sender's thread is blocked until the answer comes.
    is_blocked: bool,
    answer: oneshot::Sender<Answer>,
}

impl Queue {
    /// Takes the waiters for one turn.
    fn take_some(&mut self) -> Vec<Waiter> {
        let mut taken = Vec::new();
        let mut articles = 0;
        while articles < TURN_ARTICLES {
            let Some(waiter) = self.waiters.pop_front() else { break };
            articles += waiter.batch.arrivals.len();
            taken.push(waiter);
        }
        taken
    }
}

impl Pipeline {
    pub(super) fn new(editor: Arc<Editor>, settings: Arc<LiveSettings>, traffic: Arc<Traffic>, tasks: Tasks) -> Self {
        Self { editor, settings, traffic, tasks, queue: Mutex::default() }
    }

    /// Commits a batch, and blocks until it is durable. It needs no other thread, so a simulation can call it.
    pub(super) fn admit(&self, batch: Batch) -> Answer {
        let findings = self.read_on_two_threads(&batch.arrivals);
        let (answer, mut receiver) = oneshot::channel();
        self.queue.lock().waiters.push_back(Waiter { batch, findings, is_blocked: true, answer });
        // Whoever gets the next turn commits for the others that wait, who then find their answers ready.
        let (answer, has_backlog) = loop {
            let mut turn = self.editor.take_turn();
            if receiver.is_empty() {
                self.answer_some(&mut turn);
            }
            match receiver.try_recv() {
                Ok(answer) => break (answer, turn.has_backlog()),
                Err(TryRecvError::Closed) => return Err(fault().into()),
                Err(TryRecvError::Empty) => {}
            }
        };
        if has_backlog {
            self.see_to_backlog();
        }
        answer
    }

    /// Queues a batch for another thread to commit, so that the sender can read its next batch meanwhile.
    pub(super) fn submit(self: &Arc<Self>, batch: Batch) -> Submission {
        let findings = self.read(&batch.arrivals);
        let (answer, receiver) = oneshot::channel();
        let mut queue = self.queue.lock();
        queue.waiters.push_back(Waiter { batch, findings, is_blocked: false, answer });
        if !queue.has_committer {
            queue.has_committer = true;
            drop(queue);
            let pipeline = self.clone();
            spawn_blocking(move || pipeline.keep_committing());
        }
        Submission(receiver)
    }

    pub(super) fn is_crowded(&self) -> bool {
        self.queue.lock().waiters.len() >= CROWD
    }

    fn read(&self, arrivals: &[Arrival]) -> Vec<Findings> {
        let policy = self.editor.applied_policy();
        let read = |arrival| Findings { reading: Reading::of(arrival, &policy), sample: self.traffic.sample(arrival) };
        arrivals.iter().map(read).collect()
    }

    fn read_on_two_threads(&self, arrivals: &[Arrival]) -> Vec<Findings> {
        if arrivals.len() < WORTH_A_THREAD {
            return self.read(arrivals);
        }
        let (first, second) = arrivals.split_at(arrivals.len() / 2);
        thread::scope(|scope| {
            let helper = scope.spawn(|| self.read(second));
            let mut findings = self.read(first);
            findings.extend(helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            findings
        })
    }

    fn keep_committing(&self) {
        loop {
            let mut turn = self.editor.take_turn();
            self.answer_some(&mut turn);
            let has_backlog = turn.has_backlog();
            drop(turn);
            let mut queue = self.queue.lock();
            if queue.waiters.is_empty() {
                queue.has_committer = false;
                drop(queue);
                if has_backlog {
                    self.see_to_backlog();
                }
                return;
            }
        }
    }

    fn see_to_backlog(&self) {
        if let Err(error) = self.editor.see_to_backlog() {
            tracing::warn!("editions are not up to date: {error}");
        }
    }

    /// Commits for the first waiters, and answers them.
    fn answer_some(&self, turn: &mut Turn<'_>) {
        let waiters = self.queue.lock().take_some();
        if waiters.is_empty() {
            return;
        }
        let is_any_blocked = waiters.iter().any(|waiter| waiter.is_blocked);
        let mut all = Batch::default();
        let mut findings = Vec::new();
        let mut answers = Vec::new();
        let mut batch_ends = Vec::new();
        for waiter in waiters {
            answers.push((waiter.answer, waiter.batch.arrivals.len()));
            all.arrivals.extend(waiter.batch.arrivals);
            batch_ends.push(all.arrivals.len());
            all.better_offers.extend(waiter.batch.better_offers);
            findings.extend(waiter.findings);
        }
        let Committed { outcomes, failure } = self
            .surviving_panics(turn, |curator| self.commit(curator, all, findings, &batch_ends))
            .unwrap_or_else(|error| Committed { outcomes: Vec::new(), failure: Some(error) });
        if failure.is_none()
            && let Err(error) = self.surviving_panics(turn, |curator| self.move_older(curator, is_any_blocked))
        {
            tracing::warn!("editions are not up to date: {error}");
        }
        let failure = failure.map(IntakeError::from);
        let mut outcomes = outcomes.into_iter();
        for (answer, count) in answers {
            let is_before_failure = outcomes.len() > 0;
            let own = match &failure {
                Some(error) if !is_before_failure => Err(error.clone()),
                _ => Ok(outcomes.by_ref().take(count).collect()),
            };
            // The sender may have gone.
            answer.send(own).ok();
        }
    }

    /// Moves the older articles whose editions have changed, unless that can wait for a commit that is about to follow.
    fn move_older(&self, curator: &mut Curator, is_any_blocked: bool) -> compeer_store::Result<()> {
        let mut queue = self.queue.lock();
        queue.commits_since_moves += 1;
        let can_wait = !is_any_blocked
            && !queue.waiters.is_empty()
            && queue.commits_since_moves < COMMITS_BETWEEN_MOVES
            && curator.has_little_to_move();
        if can_wait {
            return Ok(());
        }
        queue.commits_since_moves = 0;
        drop(queue);
        curator.work_some()
    }

    fn surviving_panics<T>(
        &self,
        turn: &mut Turn<'_>,
        work: impl FnOnce(&mut Curator) -> compeer_store::Result<T>,
    ) -> compeer_store::Result<T> {
        if self.editor.store().is_read_only() {
            return Err(compeer_store::Error::ReadOnly);
        }
        match catch_unwind(AssertUnwindSafe(|| turn.curate(work))) {
            Ok(result) => result,
            Err(panic) => {
                self.tasks.note_failure("intake", &tasks::message_of(panic));
                turn.abandon_curator();
                Err(fault())
            }
        }
    }

    /// Gives an outcome for each arrival, in their order, up to the first batch that has failed.
    fn commit(
        &self,
        curator: &mut Curator,
        batch: Batch,
        findings: Vec<Findings>,
        batch_ends: &[usize],
    ) -> compeer_store::Result<Committed> {
        let Batch { arrivals, better_offers } = batch;
        if let Err(error) = curator.regrade(&better_offers) {
            tracing::warn!("cannot raise the grade of articles: {error}");
        }
        if arrivals.is_empty() {
            return Ok(Committed { outcomes: Vec::new(), failure: None });
        }
        let are_cancelled = cancels::obey(&self.editor, curator, &arrivals)?;
        let refuses_no_archive = self.settings.get().policy.x_no_archive == NoArchive::Refuse;
        let mut outcomes = vec![Outcome::Removed; arrivals.len()];
        let mut wanted = Vec::with_capacity(arrivals.len());
        let mut readings = Vec::with_capacity(arrivals.len());
        let mut samples = Vec::with_capacity(arrivals.len());
        let mut places_of_wanted = Vec::with_capacity(arrivals.len());
        for (place, (arrival, Findings { reading, sample })) in arrivals.into_iter().zip(findings).enumerate() {
            if refuses_no_archive && arrival.article().head().asks_no_archive() {
                outcomes[place] = Outcome::Declined;
            } else if !are_cancelled[place] {
                wanted.push(arrival);
                readings.push(reading);
                samples.push(sample);
                places_of_wanted.push(place);
            }
        }
        let copies: Vec<_> =
            wanted.iter().map(|arrival| (arrival.article().key().short(), arrival.content())).collect();
        let wanted_before = |&end: &usize| places_of_wanted.partition_point(|&place| place < end);
        let ends_of_wanted: Vec<_> = batch_ends.iter().map(wanted_before).collect();
        let Committed { outcomes: mut committed, failure } = curator.commit(wanted, readings, &ends_of_wanted)?;
        if let Err(error) = choosing::follow_commit(&self.editor, curator, &copies, &mut committed) {
            tracing::warn!("a better copy of an article is not served yet: {error}");
        }
        self.traffic.note_received(samples, &committed);
        if let Some(&first_failed) = places_of_wanted.get(committed.len()) {
            let whole_batches = batch_ends.iter().copied().filter(|&end| end <= first_failed).max();
            outcomes.truncate(whole_batches.unwrap_or_default());
        }
        for (place, outcome) in places_of_wanted.into_iter().zip(committed) {
            outcomes[place] = outcome;
        }
        Ok(Committed { outcomes, failure })
    }
}

#[cfg(test)]
mod tests;
