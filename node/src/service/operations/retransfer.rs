//! Starts, lists and cancels jobs that offer a part of the archive again, and asks the members for one.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use compeer_peering::{Job, NntpPeer, nntp::DeliveryStatus};
use compeer_protocol::{Day, PathName, Scope, Wildmat, mesh::NodeId};
use serde::{Deserialize, Serialize};
use tokio::{task::block_in_place, time::sleep};

use super::{
    operation::Operation,
    part::{Part, check_mesh_groups},
    sync::{SyncResult, backfill_watcher, check_membership},
};
use crate::service::{
    node::Node,
    progress::{Progress, Watcher},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The command stops waiting for a job that has had an error at more than this many polls in a row.
const MAX_FAILING_POLLS: u32 = 50;

#[derive(clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["host", "here", "list", "again", "cancel"]))]
pub(crate) struct Retransfer {
    /// The name of a peer that this node feeds, or the name or key of a member
    host: Option<PathName>,
    /// As --groups
    #[arg(conflicts_with = "groups")]
    group: Option<Wildmat>,
    /// As --since
    #[arg(conflicts_with = "since")]
    begin: Option<Day>,
    /// As --until
    #[arg(conflicts_with = "until")]
    end: Option<Day>,
    #[command(flatten)]
    pub(crate) part: Part,
    /// Ask every member to send that part to this node, also those that are away now
    #[arg(long, conflicts_with = "detach")]
    pub(crate) here: bool,
    /// Return at once, and leave the job to `compeer serve`
    #[arg(long)]
    detach: bool,
    /// Show the jobs, also those that peers asked for
    #[arg(long)]
    pub(crate) list: bool,
    /// Run a job again
    #[arg(long, value_name = "JOB")]
    again: Option<u64>,
    /// End a job where it is
    #[arg(long, value_name = "JOB")]
    cancel: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct JobStatus {
    pub(crate) id: u64,
    pub(crate) peer: PathName,
    member: Option<NodeId>,
    /// The part that was asked for, narrowed to what the receiver may have.
    pub(crate) scope: Scope,
    pub(crate) done: bool,
    #[serde(flatten)]
    pub(crate) status: DeliveryStatus,
}

impl Operation for Retransfer {
    /// The response has all jobs for `--list`, and otherwise the one job that the request was about.
    type Response = Vec<JobStatus>;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Vec<JobStatus>> {
        let Some(job) = block_in_place(|| self.start_or_cancel(node))? else {
            return block_in_place(|| node.site.jobs()?.into_iter().map(|job| status_of(node, job)).collect());
        };
        if !self.detach {
            if job.member.is_some() {
                node.mesh().await?.start_jobs();
            } else {
                node.start_outfeeds(false);
            }
            wait_for(node, &job, watcher).await?;
        }
        block_in_place(|| Ok(vec![status_of(node, node.site.job(job.id)?)?]))
    }
}

impl Retransfer {
    /// Queues, repeats or cancels a job, and gives that job. It gives `None` if the request only lists the jobs.
    fn start_or_cancel(&self, node: &Node) -> Result<Option<Job>> {
        let job = if let Some(host) = &self.host {
            ensure!(*host != node.site.settings().name, "{host} is this node: use --here, with --groups");
            node.order_job(host, self.scope()?)?
        } else if let Some(id) = self.again {
            let old = node.site.job(id)?;
            match old.member {
                Some(member) => node.federation.offer(member, old.scope)?,
                None => node.outfeeds.order(&old.peer, old.scope)?,
            }
        } else if let Some(id) = self.cancel {
            node.outfeeds.cancel(id)?;
            node.site.job(id)?
        } else {
            return Ok(None);
        };
        Ok(Some(job))
    }

    /// Gives the groups and dates, which may have come by position or by flag.
    fn scope(&self) -> Result<Scope> {
        let part = Part {
            groups: self.group.as_ref().unwrap_or(&self.part.groups).clone(),
            since: self.begin.or(self.part.since),
            until: self.end.or(self.part.until),
        };
        part.scope()
    }
}

fn status_of(node: &Node, job: Job) -> Result<JobStatus> {
    let status = node.outfeeds.job_status(&job)?;
    let settings = node.site.settings();
    let allowed = match job.member {
        Some(id) => node.federation.roster().get(id).and_then(|(member, _)| settings.allows(&member.chain)),
        None => settings.peers.get(&job.peer).map(NntpPeer::scope),
    };
    let scope = match allowed {
        Some(allowed) => job.scope.intersect(&allowed),
        None => job.scope,
    };
    Ok(JobStatus { id: job.id, peer: job.peer, member: job.member, scope, done: job.result.is_some(), status })
}

async fn wait_for(node: &Node, job: &Job, watcher: Watcher<'_>) -> Result<()> {
    let total = block_in_place(|| node.outfeeds.job_status(job))?.backlog;
    let mut failing_polls = 0;
    while block_in_place(|| node.site.job(job.id))?.result.is_none() {
        let mut tallies = block_in_place(|| node.outfeeds.job_tallies(job))?;
        if let (Some(member), Some(mesh)) = (job.member, node.mesh.get()) {
            tallies.error = mesh.status(member)?.error;
        }
        let refused: u64 = tallies.refused.values().sum();
        watcher(Progress::Count { done: tallies.accepted + refused, total });
        if let Some(error) = tallies.error {
            failing_polls += 1;
            ensure!(
                failing_polls <= MAX_FAILING_POLLS,
                "{error}; job {} stays queued, and `compeer serve` will keep trying",
                job.id
            );
        } else {
            failing_polls = 0;
        }
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

/// A request that every member send a part of its archive to this node.
#[derive(Serialize, Deserialize)]
pub(crate) struct RetransferHere(pub(crate) Part);

impl Operation for RetransferHere {
    type Response = SyncResult;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<SyncResult> {
        let Self(part) = self;
        let watcher = backfill_watcher(node, watcher);
        check_mesh_groups(&part.groups)?;
        check_membership(node)?;
        let mesh = node.mesh().await?;
        SyncResult::of(mesh, mesh.request(part.scope()?, &watcher)).await
    }
}
