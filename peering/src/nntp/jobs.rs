//! `X-RETRANSFER-TO`: durable orders to offer a part of the archive to a peer.

use compeer_protocol::{PathName, Scope, Time};
use compeer_store::{Change, Mark};
use serde::{Deserialize, Serialize};

use super::{
    DeliveryStatus, Outfeeds, Tallies,
    delivery::{CHECKPOINT, Course, Delivery},
};
use crate::now;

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
    /// What was asked for. The peer's own limits apply besides.
    pub scope: Scope,
    /// When.
    pub ordered: Time,
    end: Mark,
    /// Once it is done.
    pub result: Option<Tallies>,
}

/// Why there is no job.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum JobError {
    #[error("{0} is no peer that this node feeds: add it with `compeer peer add {0} --to HOST:PORT`")]
    UnknownPeer(PathName),
    #[error("{MAX_OPEN_PER_PEER} jobs for that peer are unfinished: wait for them, or cancel one")]
    TooMany,
    #[error("there is no job {0}: see `compeer retransfer --list`")]
    UnknownJob(u64),
    #[error(transparent)]
    Store(#[from] compeer_store::Error),
}

impl Outfeeds {
    /// Oldest first.
    pub fn jobs(&self) -> compeer_store::Result<Vec<Job>> {
        let mut jobs: Vec<Job> = self.site.store().facts(JOB)?.into_iter().map(|(_, job)| job).collect();
        jobs.sort_by_key(|job| job.id);
        Ok(jobs)
    }

    /// One of them.
    pub fn job(&self, id: u64) -> Result<Job, JobError> {
        self.site.store().fact(JOB, id)?.ok_or(JobError::UnknownJob(id))
    }

    /// Orders a job, or gives the unfinished one that is the same. The address is always the configured peer's.
    pub fn order(&self, peer: &PathName, scope: Scope) -> Result<Job, JobError> {
        let _changing = self.changing.lock();
        if self.site.settings().peers.get(peer).is_none_or(|peer| peer.to.is_none()) {
            return Err(JobError::UnknownPeer(peer.clone()));
        }
        let (finished, open): (Vec<_>, Vec<_>) = self.jobs()?.into_iter().partition(|job| job.result.is_some());
        if let Some(same) = open.iter().find(|job| job.peer == *peer && job.scope == scope) {
            return Ok(same.clone());
        } else if open.iter().filter(|job| job.peer == *peer).count() >= MAX_OPEN_PER_PEER {
            return Err(JobError::TooMany);
        }
        let id = finished.iter().chain(&open).map(|job| job.id).max().unwrap_or(0) + 1;
        let job =
            Job { id, peer: peer.clone(), scope, ordered: now(), end: self.site.store().last_mark(), result: None };
        let forgotten = finished.iter().rev().skip(MAX_FINISHED_KEPT).map(|old| Change::fact(JOB, old.id, None::<&()>));
        self.site.store().change(forgotten.chain([Change::fact(JOB, id, Some(&job))]).collect(), now())?;
        self.has_changed.notify_one();
        Ok(job)
    }

    /// Ends a job where it is.
    pub fn cancel(&self, id: u64) -> Result<(), JobError> {
        let tallies = self.job_status(&self.job(id)?)?.tallies;
        Ok(self.finish(id, Tallies { error: Some("cancelled".into()), ..tallies })?)
    }

    pub(super) fn finish(&self, id: u64, tallies: Tallies) -> compeer_store::Result<()> {
        let _changing = self.changing.lock();
        let Some(job) = self.site.store().fact::<Job>(JOB, id)?.filter(|job| job.result.is_none()) else {
            return Ok(());
        };
        let forgotten = Change::fact(CHECKPOINT, job.course_id(), None::<&()>);
        self.site
            .store()
            .change(vec![forgotten, Change::fact(JOB, id, Some(&Job { result: Some(tallies), ..job }))], now())?;
        self.has_changed.notify_one();
        Ok(())
    }

    pub(super) fn job_course(&self, job: &Job) -> Option<Course> {
        self.course(job.course_id(), &job.peer, Some((job.scope.clone(), job.end))).filter(|_| job.result.is_none())
    }

    /// What the peer has made of a job so far. Unlike [`job_status`](Self::job_status), this counts no backlog.
    pub fn job_tallies(&self, job: &Job) -> compeer_store::Result<Tallies> {
        let gone = || Tallies { error: Some(format!("{} is no longer fed", job.peer)), ..Tallies::default() };
        match self.job_course(job) {
            Some(course) => Delivery::new(self.site.clone(), course).tallies(),
            None => Ok(job.result.clone().unwrap_or_else(gone)),
        }
    }

    /// How a job stands.
    pub fn job_status(&self, job: &Job) -> compeer_store::Result<DeliveryStatus> {
        let since_ordered = |status: DeliveryStatus| DeliveryStatus {
            lag_s: status.lag_s.min((now().0 - job.ordered.0).max(0) as u64),
            ..status
        };
        match self.job_course(job) {
            Some(course) => Delivery::new(self.site.clone(), course).status().map(since_ordered),
            None => Ok(DeliveryStatus { backlog: 0, lag_s: 0, tallies: self.job_tallies(job)? }),
        }
    }
}

impl Job {
    fn course_id(&self) -> String {
        format!("job {}", self.id)
    }
}
