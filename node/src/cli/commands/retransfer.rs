use std::{fmt, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use compeer_peering::{Job, NntpPeer, nntp::DeliveryStatus};
use compeer_protocol::{Day, PathName, Scope, Wildmat, mesh::NodeId};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{
    invite::check_mesh_groups,
    part::Part,
    sync::{self, SyncResult},
};
use crate::{
    cli::terminal::{ARTICLE_FIGURES, Output, deliveries, progress_bar},
    control::{Control, request::Request},
    service::{
        node::Node,
        progress::{Progress, Watcher},
    },
};

const POLL: Duration = Duration::from_millis(100);
/// Polls for which a job may keep failing before the command stops waiting for it.
const PATIENT_POLLS: u32 = 50;

#[derive(clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["host", "here", "list", "again", "cancel"]))]
pub(crate) struct Args {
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
    part: Part,
    /// Ask every member to send that part to this node, also those that are away now
    #[arg(long, conflicts_with = "detach")]
    here: bool,
    /// Return at once, and leave the job to `compeer serve`
    #[arg(long)]
    detach: bool,
    /// Show the jobs, also those that peers asked for
    #[arg(long)]
    list: bool,
    /// Run a job again
    #[arg(long, value_name = "JOB")]
    again: Option<u64>,
    /// End a job where it is
    #[arg(long, value_name = "JOB")]
    cancel: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct JobStatus {
    id: u64,
    peer: PathName,
    member: Option<NodeId>,
    /// What was asked for, within what the peer may have.
    scope: Scope,
    done: bool,
    #[serde(flatten)]
    status: DeliveryStatus,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    if args.here {
        return sync::run(node, Request::RetransferHere(args.part), output).await;
    }
    let (is_list, bar) = (args.list, progress_bar("Offering", ARTICLE_FIGURES));
    let jobs: Vec<JobStatus> = node.call_watching(Request::Retransfer(args), &|progress| progress.show(&bar)).await?;
    drop(bar);
    match &jobs[..] {
        [job] if !is_list => output.show(job),
        _ => output.show_list(&jobs, JobStatus::to_string, "There are no jobs."),
    }
}

pub(crate) async fn to_here(
    node: &Node,
    part: &Part,
    watcher: compeer_peering::mesh::Watcher<'_>,
) -> Result<SyncResult> {
    check_mesh_groups(&part.groups)?;
    sync::check_membership(node)?;
    let mesh = node.mesh().await?;
    Ok(SyncResult::of(mesh, mesh.request(part.scope()?, watcher).await?))
}

pub(crate) async fn carry_out(node: &Arc<Node>, args: Args, watcher: Watcher<'_>) -> Result<Vec<JobStatus>> {
    let (site, outfeeds) = (&node.site, &node.outfeeds);
    let status = |job: Job| {
        let status = outfeeds.job_status(&job)?;
        let settings = node.site.settings();
        let allowed = match job.member {
            Some(id) => node.federation.roster().get(id).and_then(|(member, _)| settings.allows(&member.chain)),
            None => settings.peers.get(&job.peer).map(NntpPeer::scope),
        };
        let (scope, done) =
            (allowed.iter().fold(job.scope, |asked, allowed| asked.intersect(allowed)), job.result.is_some());
        anyhow::Ok(JobStatus { id: job.id, peer: job.peer, member: job.member, scope, done, status })
    };
    let part = args.part;
    let part = Part {
        groups: args.group.unwrap_or(part.groups),
        since: args.begin.or(part.since),
        until: args.end.or(part.until),
    };
    let job = match (args.host, args.again, args.cancel) {
        (Some(host), ..) if host == site.settings().name => bail!("{host} is this node: use --here, with --groups"),
        (Some(host), ..) => block_in_place(|| anyhow::Ok(node.order_job(&host, part.scope()?)?))?,
        (_, Some(id), _) => block_in_place(|| match site.job(id)? {
            Job { member: Some(member), scope, .. } => node.federation.offer(member, scope),
            old => outfeeds.order(&old.peer, old.scope),
        })?,
        (.., Some(id)) => block_in_place(|| outfeeds.cancel(id).and_then(|()| site.job(id)))?,
        _ => return block_in_place(|| site.jobs()?.into_iter().map(status).collect()),
    };
    if !args.detach {
        if job.member.is_some() {
            node.mesh().await?.start_jobs()
        } else {
            node.start_outfeeds(false)
        }
        wait_for(node, &job, watcher).await?;
    }
    block_in_place(|| Ok(vec![status(site.job(job.id)?)?]))
}

async fn wait_for(node: &Node, job: &Job, watcher: Watcher<'_>) -> Result<()> {
    let (total, mut failing) = (block_in_place(|| node.outfeeds.job_status(job))?.backlog, 0);
    while block_in_place(|| node.site.job(job.id))?.result.is_none() {
        let mut tallies = block_in_place(|| node.outfeeds.job_tallies(job))?;
        if let Some((member, mesh)) = job.member.zip(node.mesh.get()) {
            tallies.error = mesh.status(member)?.error;
        }
        watcher(Progress::Count { done: tallies.accepted + tallies.refused.values().sum::<u64>(), total });
        failing = if tallies.error.is_some() { failing + 1 } else { 0 };
        if let Some(error) = tallies.error.filter(|_| failing > PATIENT_POLLS) {
            bail!("{error}; job {} stays queued, and `compeer serve` will keep trying", job.id);
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

impl fmt::Display for JobStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { id, peer, scope, done, status, .. } = self;
        let state = match (done, &status.tallies.error) {
            (false, _) => "unfinished",
            (true, Some(_)) => "ended early",
            (true, None) => "done",
        };
        write!(f, "Job {id} to {peer} ({scope}): {state}\n{}", deliveries(status))
    }
}
