//! `X-RETRANSFER-TO` a member: a durable job in which this node has that member fetch a part of the archive.

use std::{
    fmt,
    sync::{Arc, Once},
    time::Duration,
};

use compeer_protocol::{Scope, mesh::NodeId};
use tokio::time::sleep;

use super::{
    contact::{opener::StreamOpener, status::Contacts},
    offering::have_member_pull,
};
use crate::{
    base::{host::block_in_place, tasks},
    intake::{
        jobs::{Job, JobError, Tallies},
        site::Site,
    },
    mesh::{error::Result, membership::members::Members, tasks::MeshTasks},
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(300);

/// Orders a job that offers a part of the archive to a member.
pub(crate) fn order_member_job(
    site: &Site,
    members: &Members,
    node: NodeId,
    scope: Scope,
) -> std::result::Result<Job, JobError> {
    let name = members.roster().profile(node).map(|profile| profile.name.clone());
    let name = name.unwrap_or_else(|| node.brief().parse().expect("hexadecimal digits are fit for a name"));
    if !members.is_member(node) {
        return Err(JobError::UnknownPeer(name));
    }
    site.jobs.order(&name, Some(node), scope)
}

/// Orders a job for a member that has asked for a part of the archive, if this node holds any of it.
pub(crate) fn answer_retransfer_request(site: &Site, members: &Members, node: NodeId, scope: Scope) -> Result<()> {
    let Some(chain) = members.roster().chain_of(node).cloned() else { return Ok(()) };
    let Ok(allowed) = members.allowed_scope(&chain) else { return Ok(()) };
    if site.store().view(allowed.intersect(&scope)).size()?.articles == 0 {
        return Ok(());
    }
    match order_member_job(site, members, node, scope) {
        Err(JobError::Store(error)) => Err(error.into()),
        // A member that has too many jobs open already gets no further one.
        _ => Ok(()),
    }
}

/// An unfinished job for a member.
#[derive(Clone, PartialEq)]
struct MemberJob {
    id: u64,
    member: NodeId,
    scope: Scope,
}

impl fmt::Display for MemberJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job {}", self.id)
    }
}

/// Keeps a task running for each unfinished job that is for a member.
pub(crate) struct MemberJobs {
    pub(crate) site: Arc<Site>,
    pub(crate) members: Arc<Members>,
    pub(crate) opener: Arc<StreamOpener>,
    pub(crate) contacts: Arc<Contacts>,
    pub(crate) tasks: MeshTasks,
    pub(crate) started: Once,
}

impl MemberJobs {
    /// Starts carrying out jobs. A second call does nothing.
    pub(crate) fn start(self: &Arc<Self>) {
        self.started.call_once(|| self.tasks.spawn(self.clone().run()));
    }

    async fn run(self: Arc<Self>) {
        let jobs = self.clone();
        let start = move |job| jobs.clone().carry_out(job);
        let listen = || self.site.jobs.changed.listen();
        self.site.tasks().supervise_each("starting jobs for members", listen, || self.open_jobs(), start).await;
    }

    fn open_jobs(&self) -> compeer_store::Result<Vec<MemberJob>> {
        let open = self.site.jobs()?.into_iter().filter(|job| job.result.is_none());
        Ok(open.filter_map(|job| Some(MemberJob { id: job.id, member: job.member?, scope: job.scope })).collect())
    }

    async fn carry_out(self: Arc<Self>, job: MemberJob) {
        let result = self.offer_until_taken(job.member, &job.scope).await;
        let finish = || async { block_in_place(|| self.site.jobs.finish(job.id, result.clone())) };
        tasks::retry(&job.to_string(), LONGEST_RETRY, finish).await;
    }

    async fn offer_until_taken(&self, node: NodeId, scope: &Scope) -> Tallies {
        let mut retry = FIRST_RETRY;
        while self.members.is_member(node) {
            match have_member_pull(&self.opener, node, Some(scope.clone()), &|_| ()).await {
                Ok(accepted) => return Tallies { accepted, ..Tallies::default() },
                Err(error) => self.contacts.get(node).status.lock().error = Some(error.to_string()),
            }
            sleep(retry).await;
            retry = (retry * 2).min(LONGEST_RETRY);
        }
        Tallies { error: Some("it is no longer a member".into()), ..Tallies::default() }
    }
}
