//! The one path by which articles enter, whatever their route.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, OnceLock},
};

use bytesize::ByteSize;
use compeer_store::{Arrival, Outcome};
use parking_lot::Mutex;

use super::{
    cancels,
    editor::{Editor, Turn},
    traffic::Traffic,
};
use crate::{
    base::{
        settings::{in_force::NoArchive, live::LiveSettings},
        tasks::{self, Tasks},
    },
    curation::curator::Curator,
};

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

/// Gathers the articles of all callers that wait at the same time, so that they share one `fsync`.
pub(super) struct Pipeline {
    editor: Arc<Editor>,
    settings: Arc<LiveSettings>,
    traffic: Arc<Traffic>,
    tasks: Tasks,
    waiting: Mutex<Vec<Waiter>>,
}

/// One caller's articles, and the place for its answer.
struct Waiter {
    arrivals: Vec<Arrival>,
    answer: Arc<OnceLock<Result<Vec<Outcome>, IntakeError>>>,
}

impl Pipeline {
    pub(super) fn new(editor: Arc<Editor>, settings: Arc<LiveSettings>, traffic: Arc<Traffic>, tasks: Tasks) -> Self {
        Self { editor, settings, traffic, tasks, waiting: Mutex::default() }
    }

    /// Whichever caller gets the next turn commits for all that wait. The others then find their answers ready.
    pub(super) fn admit(&self, arrivals: Vec<Arrival>) -> Result<Vec<Outcome>, IntakeError> {
        if self.editor.store().is_read_only() {
            return Err(compeer_store::Error::ReadOnly.into());
        }
        let answer = Arc::new(OnceLock::new());
        self.waiting.lock().push(Waiter { arrivals, answer: answer.clone() });
        let mut turn = self.editor.take_turn();
        if answer.get().is_none() {
            self.answer_all_waiting(&mut turn);
        }
        answer.get().expect("this waiter was answered in this turn or an earlier one").clone()
    }

    fn answer_all_waiting(&self, turn: &mut Turn<'_>) {
        let waiters = std::mem::take(&mut *self.waiting.lock());
        let mut arrivals = Vec::new();
        let mut answers = Vec::new();
        for waiter in waiters {
            answers.push((waiter.answer, waiter.arrivals.len()));
            arrivals.extend(waiter.arrivals);
        }
        let mut committed = self.commit_surviving_panics(turn, arrivals).map_err(IntakeError::from);
        for (answer, count) in answers {
            let own = match &mut committed {
                Ok(outcomes) => Ok(outcomes.drain(..count).collect()),
                Err(error) => Err(error.clone()),
            };
            answer.set(own).expect("each waiter is answered once");
        }
    }

    fn commit_surviving_panics(
        &self,
        turn: &mut Turn<'_>,
        arrivals: Vec<Arrival>,
    ) -> compeer_store::Result<Vec<Outcome>> {
        let committing = AssertUnwindSafe(|| turn.curate(|curator| self.commit(curator, arrivals)));
        match catch_unwind(committing) {
            Ok(committed) => committed,
            Err(panic) => {
                self.tasks.note_failure("intake", &tasks::message_of(panic));
                turn.abandon_curator();
                Err(compeer_store::Error::Refused("a fault in Compeer kept the articles out: see the log".into()))
            }
        }
    }

    /// Gives an outcome for each arrival, in their order.
    fn commit(&self, curator: &mut Curator, arrivals: Vec<Arrival>) -> compeer_store::Result<Vec<Outcome>> {
        let are_cancelled = cancels::obey(&self.editor, curator, &arrivals)?;
        let refuses_no_archive = self.settings.get().policy.x_no_archive == NoArchive::Refuse;
        let mut outcomes = vec![Outcome::Removed; arrivals.len()];
        let mut wanted = Vec::with_capacity(arrivals.len());
        let mut places_of_wanted = Vec::with_capacity(arrivals.len());
        for (place, arrival) in arrivals.into_iter().enumerate() {
            if refuses_no_archive && arrival.article().head().asks_no_archive() {
                outcomes[place] = Outcome::Declined;
            } else if !are_cancelled[place] {
                wanted.push(arrival);
                places_of_wanted.push(place);
            }
        }
        let samples = self.traffic.samples(&wanted);
        let committed = curator.commit(wanted)?;
        self.traffic.note_received(samples, &committed);
        for (place, outcome) in places_of_wanted.into_iter().zip(committed) {
            outcomes[place] = outcome;
        }
        Ok(outcomes)
    }
}
