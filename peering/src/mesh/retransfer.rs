//! `X-RETRANSFER-TO` a member: this node has it pull that part, as a durable job.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::{Scope, mesh::NodeId};
use tokio::time::sleep;

use super::{Mesh, body::Body, error::Result, federation::Federation};
use crate::{
    base::host::block_in_place,
    feeds::outbound::delivery::Tallies,
    intake::jobs::{Job, JobError},
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(300);

impl Federation {
    /// Orders a job that offers a part of the archive to a member. That one takes what it wants of it, and may have.
    pub fn offer(&self, node: NodeId, scope: Scope) -> std::result::Result<Job, JobError> {
        let name = self.roster().profile(node).map(|profile| profile.name.clone());
        let name = name.unwrap_or_else(|| node.brief().parse().expect("hexadecimal digits are fit for a name"));
        if !self.is_member(node) {
            return Err(JobError::UnknownPeer(name));
        }
        self.site.order_job(&name, Some(node), scope)
    }

    /// Asks every member to send a part of the archive here, wanted or not.
    pub fn request(&self, scope: Scope) -> Result<()> {
        self.publish(Body::Retransfer(scope))
    }
}

impl Mesh {
    /// A member has asked for this to be sent to it. Only those who hold some of it answer.
    pub(super) fn answer_request(&self, node: NodeId, scope: Scope) -> Result<()> {
        let chain = self.federation.roster().chain_of(node).cloned();
        let Some(allowed) = chain.and_then(|chain| self.federation.allows(&chain).ok()) else { return Ok(()) };
        if self.site.store().view(allowed.intersect(&scope)).size()?.articles > 0
            && let Err(JobError::Store(error)) = self.federation.offer(node, scope)
        {
            return Err(error.into());
        }
        Ok(())
    }

    /// Carries out the jobs for members from now on, as a serving node does anyway.
    pub fn start_jobs(self: &Arc<Self>) {
        self.jobs_started.call_once(|| self.keep_running("starting jobs for members", Self::run_jobs));
    }

    async fn run_jobs(self: Arc<Self>) {
        let (mut orders, mut running) = (self.site.orders.listen(), BTreeMap::new());
        loop {
            let jobs = match block_in_place(|| self.site.jobs()) {
                Ok(jobs) => jobs,
                Err(error) => {
                    tracing::error!("cannot start jobs: {error}");
                    sleep(LAST_RETRY).await;
                    continue;
                }
            };
            let open = jobs.into_iter().filter(|job| job.result.is_none());
            let open: BTreeMap<_, _> = open.filter_map(|job| Some((job.id, (job.member?, job.scope)))).collect();
            running.retain(|id, _| open.contains_key(id));
            for (id, (node, scope)) in open {
                if let Entry::Vacant(place) = running.entry(id) {
                    let start = move |mesh: Arc<Self>| mesh.carry_out(id, node, scope.clone());
                    place.insert(self.keep_running_while_held(format!("job {id}"), start));
                }
            }
            orders.changed().await;
        }
    }

    async fn carry_out(self: Arc<Self>, id: u64, node: NodeId, scope: Scope) {
        let mut retry = FIRST_RETRY;
        let result = loop {
            if !self.federation.is_member(node) {
                break Tallies { error: Some("it is no longer a member".into()), ..Tallies::default() };
            }
            match self.be_pulled(node, Some(scope.clone()), &|_| ()).await {
                Ok(accepted) => break Tallies { accepted, ..Tallies::default() },
                Err(error) => self.link(node).status.lock().error = Some(error.to_string()),
            }
            sleep(retry).await;
            retry = (retry * 2).min(LAST_RETRY);
        };
        while let Err(error) = block_in_place(|| self.site.finish_job(id, result.clone())) {
            tracing::error!("job {id}: {error}");
            sleep(LAST_RETRY).await;
        }
    }
}
