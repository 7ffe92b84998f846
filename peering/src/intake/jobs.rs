//! Jobs: durable orders to offer a part of the archive to a peer or a member. AATU calls one `X-RETRANSFER-TO`.
//!
//! Only the list is kept here. The feeds carry out the jobs for peers, and the mesh those for members.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::{PathName, Scope, Time, mesh::NodeId};
use compeer_store::{Change, Mark, Store, follow::Checkpoint};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::base::{host::now, signal::Signal};

/// The journal has a fact under this topic for each job, named by its id.
const TOPIC: &str = "job";
const MAX_OPEN_PER_PEER: usize = 16;
const MAX_FINISHED_KEPT: usize = 100;

/// An order to offer a part of the archive to one peer or member.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    /// The job's number. The first job has 1.
    pub id: u64,
    /// The name of the peer or member that gets the articles.
    pub peer: PathName,
    /// The member's key, if the job is for a member and not for an NNTP peer.
    pub member: Option<NodeId>,
    /// The part of the archive that was asked for. The peer's own limits apply besides.
    pub scope: Scope,
    /// When the job was ordered.
    pub ordered: Time,
    /// Where the log ended when the job was ordered. Later articles are not part of it.
    pub(crate) end: Mark,
    /// What the peer made of the articles, once the job is done.
    pub result: Option<Tallies>,
}

/// What a peer has made of the articles that it was offered.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tallies {
    /// How many articles the peer took.
    pub accepted: u64,
    /// How many articles the peer did not take, for each reason.
    pub refused: BTreeMap<String, u64>,
    /// How often the peer asked to be offered an article again later.
    pub deferred: u64,
    /// Why the last try failed, if it did.
    pub error: Option<String>,
}

/// Why a job cannot be ordered or found.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum JobError {
    #[error("{0} is no peer that this node feeds, and no member: see `compeer peer list` and `compeer member list`")]
    UnknownPeer(PathName),
    #[error("{MAX_OPEN_PER_PEER} jobs for that peer are unfinished: wait for them, or cancel one")]
    TooMany,
    #[error("there is no job {0}: see `compeer retransfer --list`")]
    UnknownJob(u64),
    #[error(transparent)]
    Store(#[from] compeer_store::Error),
}

/// The list of jobs.
pub(crate) struct Jobs {
    store: Arc<Store>,
    /// Held from reading the list until a change to it is written.
    changing: Mutex<()>,
    /// Raised when a job has been ordered or has ended, or the standing feeds have changed.
    pub(crate) changed: Signal,
}

impl Jobs {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self { store, changing: Mutex::default(), changed: Signal::default() }
    }

    pub(crate) fn all(&self) -> compeer_store::Result<Vec<Job>> {
        let mut jobs: Vec<Job> = self.store.facts(TOPIC)?.into_iter().map(|(_, job)| job).collect();
        jobs.sort_by_key(|job| job.id);
        Ok(jobs)
    }

    pub(crate) fn get(&self, id: u64) -> Result<Job, JobError> {
        self.store.fact(TOPIC, id)?.ok_or(JobError::UnknownJob(id))
    }

    /// Orders a job. If the same job is ordered already and unfinished, gives that one.
    pub(crate) fn order(&self, peer: &PathName, member: Option<NodeId>, scope: Scope) -> Result<Job, JobError> {
        let _changing = self.changing.lock();
        let jobs = self.all()?;
        let is_for_this_peer = |job: &&Job| job.member == member && (member.is_some() || job.peer == *peer);
        let open: Vec<_> = jobs.iter().filter(|job| job.result.is_none()).filter(is_for_this_peer).collect();
        if let Some(&same) = open.iter().find(|job| job.scope == scope) {
            return Ok(same.clone());
        }
        if open.len() >= MAX_OPEN_PER_PEER {
            return Err(JobError::TooMany);
        }
        let id = jobs.last().map_or(1, |last| last.id + 1);
        let job =
            Job { id, peer: peer.clone(), member, scope, ordered: now(), end: self.store.last_mark(), result: None };
        let oldest_finished = jobs.iter().rev().filter(|job| job.result.is_some()).skip(MAX_FINISHED_KEPT);
        let mut changes: Vec<_> = oldest_finished.map(|old| Change::fact(TOPIC, old.id, None::<&()>)).collect();
        changes.push(Change::fact(TOPIC, id, Some(&job)));
        self.store.change(changes, now())?;
        self.changed.raise();
        Ok(job)
    }

    /// Records a job's result, unless the job has ended already.
    pub(crate) fn finish(&self, id: u64, tallies: Tallies) -> compeer_store::Result<()> {
        let _changing = self.changing.lock();
        let Some(job) = self.store.fact::<Job>(TOPIC, id)?.filter(|job| job.result.is_none()) else {
            return Ok(());
        };
        let checkpoint = Checkpoint::new(self.store.clone(), job.checkpoint_id());
        let finished = Job { result: Some(tallies), ..job };
        self.store.change(vec![checkpoint.removal(), Change::fact(TOPIC, id, Some(&finished))], now())?;
        self.changed.raise();
        Ok(())
    }
}

impl Job {
    pub(crate) fn checkpoint_id(&self) -> String {
        format!("job {}", self.id)
    }
}
