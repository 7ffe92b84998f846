use std::{fmt, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use compeer_peering::nntp::{DeliveryStatus, Job};
use compeer_protocol::{Day, PathName, Scope, Wildmat};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::join::Part;
use crate::{
    control::{Control, Progress, Request, Watcher},
    node::Node,
    terminal::{ARTICLE_FIGURES, Output, deliveries, progress_bar},
};

const POLL: Duration = Duration::from_millis(100);
/// Polls for which a job may keep failing before the command stops waiting for it.
const PATIENT_POLLS: u32 = 50;

#[derive(clap::Args, Serialize, Deserialize)]
#[command(group = clap::ArgGroup::new("what").required(true).args(["host", "list", "again", "cancel"]))]
pub(crate) struct Args {
    /// The name of a peer that this node feeds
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
    /// What was asked for, within what the peer may have.
    scope: Scope,
    done: bool,
    #[serde(flatten)]
    status: DeliveryStatus,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    let (is_list, bar) = (args.list, progress_bar("Offering", ARTICLE_FIGURES));
    let jobs: Vec<JobStatus> = node.call_watching(Request::Retransfer(args), &|progress| progress.show(&bar)).await?;
    drop(bar);
    match &jobs[..] {
        [job] if !is_list => output.show(job),
        _ => output.show_list(&jobs, JobStatus::to_string, "There are no jobs."),
    }
}

pub(crate) async fn carry_out(node: &Arc<Node>, args: Args, watcher: Watcher<'_>) -> Result<Vec<JobStatus>> {
    let outfeeds = &node.outfeeds;
    let status = |job: Job| {
        let status = outfeeds.job_status(&job)?;
        let scope = node
            .site
            .settings()
            .peers
            .get(&job.peer)
            .iter()
            .fold(job.scope, |asked, peer| asked.intersect(&peer.scope()));
        anyhow::Ok(JobStatus { id: job.id, peer: job.peer, scope, done: job.result.is_some(), status })
    };
    let part = args.part;
    let part = Part {
        groups: args.group.unwrap_or(part.groups),
        since: args.begin.or(part.since),
        until: args.end.or(part.until),
    };
    let job = match (args.host, args.again, args.cancel) {
        (Some(host), ..) => block_in_place(|| anyhow::Ok(outfeeds.order(&host, part.scope()?)?))?,
        (_, Some(id), _) => block_in_place(|| outfeeds.job(id).and_then(|old| outfeeds.order(&old.peer, old.scope)))?,
        (.., Some(id)) => block_in_place(|| outfeeds.cancel(id).and_then(|()| outfeeds.job(id)))?,
        _ => return block_in_place(|| outfeeds.jobs()?.into_iter().map(status).collect()),
    };
    if !args.detach {
        node.start_outfeeds(false);
        wait_for(node, &job, watcher).await?;
    }
    block_in_place(|| Ok(vec![status(outfeeds.job(job.id)?)?]))
}

async fn wait_for(node: &Node, job: &Job, watcher: Watcher<'_>) -> Result<()> {
    let (total, mut failing) = (block_in_place(|| node.outfeeds.job_status(job))?.backlog, 0);
    while block_in_place(|| node.outfeeds.job(job.id))?.result.is_none() {
        let tallies = block_in_place(|| node.outfeeds.job_tallies(job))?;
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
        let Self { id, peer, scope, done, status } = self;
        write!(f, "Job {id} to {peer} ({scope}): {}\n{}", if *done { "done" } else { "unfinished" }, deliveries(status))
    }
}
