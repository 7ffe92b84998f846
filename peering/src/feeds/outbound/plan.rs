//! What is to be sent to which peer.

use std::fmt;

use compeer_protocol::{PathName, Scope};
use compeer_store::Mark;

use crate::{
    base::settings::{endpoint::Endpoint, in_force::Settings, peer::NntpPeer},
    intake::jobs::Job,
};

/// The plan of a standing feed or of a job. When a plan changes, its delivery is started again.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct FeedPlan {
    pub(super) checkpoint_id: String,
    pub(super) name: PathName,
    pub(super) peer: NntpPeer,
    pub(super) endpoint: Endpoint,
    /// This is `None` for a standing feed.
    pub(super) job: Option<JobPlan>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct JobPlan {
    pub(super) id: u64,
    pub(super) scope: Scope,
    /// Where the log ended when the job was ordered.
    pub(super) end: Mark,
}

impl FeedPlan {
    /// The plan of a peer's standing feed, or `None` if the settings do not have that peer fed.
    pub(super) fn of_feed(settings: &Settings, name: &PathName, checkpoint_id: String) -> Option<Self> {
        let peer = settings.peers.get(name)?.clone();
        let endpoint = Endpoint { address: peer.to.clone()?, credentials: peer.credentials.clone() };
        Some(Self { checkpoint_id, name: name.clone(), peer, endpoint, job: None })
    }

    /// The plan of a job, or `None` if the job has ended, is for a member, or is for a peer that is no longer fed.
    pub(super) fn of_job(settings: &Settings, job: &Job) -> Option<Self> {
        if job.result.is_some() || job.member.is_some() {
            return None;
        }
        let feed = Self::of_feed(settings, &job.peer, job.checkpoint_id())?;
        Some(Self { job: Some(JobPlan { id: job.id, scope: job.scope.clone(), end: job.end }), ..feed })
    }

    /// What the peer may have, and for a job what was asked for of that.
    pub(super) fn scope(&self) -> Scope {
        match &self.job {
            Some(job) => self.peer.scope().intersect(&job.scope),
            None => self.peer.scope(),
        }
    }
}

impl fmt::Display for FeedPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.job {
            Some(job) => write!(f, "job {} to {}", job.id, self.name),
            None => write!(f, "the feed to {}", self.name),
        }
    }
}
