//! `X-RETRANSFER-TO`: durable orders to offer a part of the archive to a peer or a member.

use compeer_protocol::{PathName, Scope, Time, mesh::NodeId};
use compeer_store::{Change, Mark};
use serde::{Deserialize, Serialize};

use super::site::Site;
use crate::{
    base::host::now,
    feeds::outbound::delivery::{CHECKPOINT, Tallies},
};

const JOB: &str = "job";
const MAX_OPEN_PER_PEER: usize = 16;
const MAX_FINISHED_KEPT: usize = 100;

/// One order.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    /// From 1.
    pub id: u64,
    /// To whom.
    pub peer: PathName,
    /// Its key, if it is a member and no NNTP peer.
    pub member: Option<NodeId>,
    /// What was asked for. The peer's own limits apply besides.
    pub scope: Scope,
    /// When.
    pub ordered: Time,
    pub(crate) end: Mark,
    /// Once it is done.
    pub result: Option<Tallies>,
}

/// Why there is no job.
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

impl Site {
    /// Oldest first.
    pub fn jobs(&self) -> compeer_store::Result<Vec<Job>> {
        let mut jobs: Vec<Job> = self.store().facts(JOB)?.into_iter().map(|(_, job)| job).collect();
        jobs.sort_by_key(|job| job.id);
        Ok(jobs)
    }

    /// One of them.
    pub fn job(&self, id: u64) -> Result<Job, JobError> {
        self.store().fact(JOB, id)?.ok_or(JobError::UnknownJob(id))
    }

    /// Orders a job, or gives the unfinished one that is the same.
    pub(crate) fn order_job(&self, peer: &PathName, member: Option<NodeId>, scope: Scope) -> Result<Job, JobError> {
        let _changing = self.ordering.lock();
        let (finished, open): (Vec<_>, Vec<_>) = self.jobs()?.into_iter().partition(|job| job.result.is_some());
        let is_for = |job: &Job| job.member == member && (member.is_some() || job.peer == *peer);
        if let Some(same) = open.iter().find(|job| is_for(job) && job.scope == scope) {
            return Ok(same.clone());
        } else if open.iter().filter(|job| is_for(job)).count() >= MAX_OPEN_PER_PEER {
            return Err(JobError::TooMany);
        }
        let id = finished.iter().chain(&open).map(|job| job.id).max().unwrap_or(0) + 1;
        let job =
            Job { id, peer: peer.clone(), member, scope, ordered: now(), end: self.store().last_mark(), result: None };
        let forgotten = finished.iter().rev().skip(MAX_FINISHED_KEPT).map(|old| Change::fact(JOB, old.id, None::<&()>));
        self.store().change(forgotten.chain([Change::fact(JOB, id, Some(&job))]).collect(), now())?;
        self.orders.raise();
        Ok(job)
    }

    pub(crate) fn finish_job(&self, id: u64, tallies: Tallies) -> compeer_store::Result<()> {
        let _changing = self.ordering.lock();
        let Some(job) = self.store().fact::<Job>(JOB, id)?.filter(|job| job.result.is_none()) else {
            return Ok(());
        };
        let forgotten = Change::fact(CHECKPOINT, job.course_id(), None::<&()>);
        self.store()
            .change(vec![forgotten, Change::fact(JOB, id, Some(&Job { result: Some(tallies), ..job }))], now())?;
        self.orders.raise();
        Ok(())
    }
}

impl Job {
    pub(crate) fn course_id(&self) -> String {
        format!("job {}", self.id)
    }
}
