//! Shares the table of assignments among all running exchanges, and wakes those that wait for one to end.

use std::{collections::VecDeque, io, time::Duration};

use compeer_protocol::{ShortKey, reconcile::Want};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::assignments::{AssignmentId, Assignments, NextFetch, Pace};
use crate::{
    base::{
        host::block_in_place,
        signal::{Listener, Signal},
    },
    mesh::error::{MeshError, Result},
};

/// How often an exchange that waits for others checks whether their members have been too slow.
pub(super) const CHECK_INTERVAL: Duration = Duration::from_millis(250);

/// The articles that an exchange has still to ask for, oldest first.
pub(super) type Lacking = VecDeque<(Want, ShortKey)>;
/// Says whether there is no need to fetch an article.
pub(super) type Knows<'a> = &'a (dyn Fn(ShortKey) -> io::Result<bool> + Sync);

/// The articles for one request.
pub(super) struct Assigned<'a> {
    pub(super) assignment: HeldAssignment<'a>,
    pub(super) wants: Vec<Want>,
    /// The key of each article in `wants`.
    pub(super) keys: Vec<ShortKey>,
}

pub(crate) struct InFlight {
    started: Instant,
    assignments: Mutex<Assignments>,
    finished: Signal,
}

/// An assignment that one exchange is working on. Dropping it finishes the assignment.
pub(super) struct HeldAssignment<'a> {
    in_flight: &'a InFlight,
    id: AssignmentId,
}

impl InFlight {
    pub(crate) fn new() -> Self {
        Self { started: Instant::now(), assignments: Mutex::default(), finished: Signal::default() }
    }

    /// The time since the mesh started, which is the clock that assignments go by.
    pub(super) fn clock(&self) -> Duration {
        self.started.elapsed()
    }

    pub(super) fn listen_for_finished(&self) -> Listener {
        self.finished.listen()
    }

    /// Takes the next assignment from `lacking`, and gives it with its articles. While all of them are on their way
    /// from other members, it waits. It gives `None` once nothing is lacking.
    pub(super) async fn next_assignment(
        &self,
        lacking: &mut Lacking,
        pace: &Pace,
        knows: Knows<'_>,
    ) -> Result<Option<Assigned<'_>>> {
        loop {
            let mut finished = self.finished.listen();
            let assigned = self.assignment_at_once(lacking, pace, knows)?;
            if assigned.is_some() || lacking.is_empty() {
                return Ok(assigned);
            }
            timeout(CHECK_INTERVAL, finished.changed()).await.ok();
        }
    }

    /// Does what [`next_assignment`](Self::next_assignment) does, but gives `None` where that would wait.
    pub(super) fn assignment_at_once(
        &self,
        lacking: &mut Lacking,
        pace: &Pace,
        knows: Knows<'_>,
    ) -> Result<Option<Assigned<'_>>> {
        loop {
            // `knows` reads the disk, so it is never asked while the table is locked.
            block_in_place(|| drop_leading_known(lacking, knows)).map_err(MeshError::Local)?;
            let NextFetch::Assigned(id, wants) = self.assignments.lock().take(lacking, pace, self.clock()) else {
                return Ok(None);
            };
            let assignment = HeldAssignment { in_flight: self, id };
            let wants = block_in_place(|| without_known(wants, knows)).map_err(MeshError::Local)?;
            if !wants.is_empty() {
                let (wants, keys) = wants.into_iter().unzip();
                return Ok(Some(Assigned { assignment, wants, keys }));
            }
        }
    }
}

/// Other members bring articles in the same order, so nearly all that have come meanwhile are at the front.
fn drop_leading_known(lacking: &mut Lacking, knows: Knows<'_>) -> io::Result<()> {
    while let Some(&(_, key)) = lacking.front()
        && knows(key)?
    {
        lacking.pop_front();
    }
    Ok(())
}

fn without_known(wants: Vec<(Want, ShortKey)>, knows: Knows<'_>) -> io::Result<Vec<(Want, ShortKey)>> {
    let mut unknown = Vec::with_capacity(wants.len());
    for (want, key) in wants {
        if !knows(key)? {
            unknown.push((want, key));
        }
    }
    Ok(unknown)
}

impl HeldAssignment<'_> {
    /// Says whether this node is waiting for the member. Only that time counts towards the assignment's lapsing.
    pub(super) fn set_waiting(&self, is_waiting: bool) {
        self.in_flight.assignments.lock().set_waiting(self.id, is_waiting, self.in_flight.clock());
    }

    /// Says that the same member will answer for this assignment only after that one.
    pub(super) fn queue_behind(&self, earlier: &Self) {
        self.in_flight.assignments.lock().queue_behind(self.id, earlier.id);
    }

    /// Whether an assignment with older articles is still open, and so must be committed before this one.
    pub(super) fn is_behind(&self) -> bool {
        self.in_flight.assignments.lock().is_behind(self.id, self.in_flight.clock())
    }

    /// Whether the member has been so slow that others may be asked for these articles.
    pub(super) fn has_lapsed(&self) -> bool {
        self.in_flight.assignments.lock().has_lapsed(self.id)
    }
}

impl Drop for HeldAssignment<'_> {
    fn drop(&mut self) {
        self.in_flight.assignments.lock().finish(self.id);
        self.in_flight.finished.raise();
    }
}
