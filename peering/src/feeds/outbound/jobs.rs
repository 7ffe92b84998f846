//! The jobs that go to NNTP peers.

use compeer_protocol::{PathName, Scope};

use super::{
    delivery::{Course, Delivery, DeliveryStatus, Tallies},
    outfeeds::Outfeeds,
};
use crate::{
    base::host::now,
    intake::jobs::{Job, JobError},
};

impl Outfeeds {
    /// Orders a job. The address is always the configured peer's.
    pub fn order(&self, peer: &PathName, scope: Scope) -> Result<Job, JobError> {
        if self.site.settings().peers.get(peer).is_none_or(|peer| peer.to.is_none()) {
            return Err(JobError::UnknownPeer(peer.clone()));
        }
        self.site.order_job(peer, None, scope)
    }

    /// Ends a job where it is.
    pub fn cancel(&self, id: u64) -> Result<(), JobError> {
        let tallies = self.job_status(&self.site.job(id)?)?.tallies;
        Ok(self.site.finish_job(id, Tallies { error: Some("cancelled".into()), ..tallies })?)
    }

    pub(super) fn job_course(&self, job: &Job) -> Option<Course> {
        self.course(job.course_id(), &job.peer, Some((job.scope.clone(), job.end)))
            .filter(|_| job.result.is_none() && job.member.is_none())
    }

    /// What the peer has made of a job so far. Unlike [`job_status`](Self::job_status), this counts no backlog.
    pub fn job_tallies(&self, job: &Job) -> compeer_store::Result<Tallies> {
        let gone = || Tallies {
            error: job.member.is_none().then(|| format!("{} is no longer fed", job.peer)),
            ..Tallies::default()
        };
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
