//! Fetches this node's share. A shard is fetched as the scope of its groups in its year, which any release can answer.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use compeer_protocol::{
    GroupName, Scope, Wildmat,
    keeping::{Shard, Year},
    mesh::NodeId,
};
use compeer_store::Mark;
use futures::future::try_join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::{
    asking::Asker,
    fill_plan::{FillPlan, Job, Lane, Next},
    knowledge::shared::Knowledge,
    room,
};
use crate::{
    base::{host::block_in_place, signal::Signal},
    mesh::{
        error::{MeshError, Result},
        replication::{
            contact::hints::Doubt,
            fetching::fetcher::{Fetcher, Target},
            report::Report,
        },
    },
};

pub(super) const LANES: [Lane; 3] = [Lane::Any, Lane::Any, Lane::Quick];
/// A wildmat may have 8,192 bytes, and a group's name 255.
const MAX_NAMES_BYTES: usize = 7900;
/// How soon a node without room looks again, since no signal tells it when the disk has more room.
const WHILE_FULL: Duration = Duration::from_secs(60);

pub(crate) struct Filler {
    knowledge: Arc<Knowledge>,
    asker: Arc<Asker>,
    fetcher: Arc<Fetcher>,
    plan: Mutex<FillPlan>,
    job_finished: Signal,
    /// The end of the log when room was last given back.
    tidied_at: Mutex<Option<Mark>>,
}

/// A job that a worker has taken. Dropping it ends the job, also if the worker is cancelled.
struct TakenJob<'a> {
    filler: &'a Filler,
    job: Job,
    is_level: bool,
}

impl Drop for TakenJob<'_> {
    fn drop(&mut self) {
        self.filler.plan.lock().finish(&self.job, self.is_level);
        self.filler.job_finished.raise();
    }
}

/// What a worker has done.
enum Step {
    Worked,
    /// A job has not ended level, for this reason.
    Failed(NodeId, MeshError),
    NoRoom,
    Idle(Option<Instant>),
}

impl Filler {
    pub(crate) fn new(knowledge: Arc<Knowledge>, asker: Arc<Asker>, fetcher: Arc<Fetcher>) -> Self {
        Self {
            knowledge,
            asker,
            fetcher,
            plan: Mutex::default(),
            job_finished: Signal::default(),
            tidied_at: Mutex::default(),
        }
    }

    /// A standing task for one lane.
    pub(super) async fn run(self: Arc<Self>, lane: Lane) {
        let mut reviews = self.knowledge.reviewed.listen();
        let mut finished = self.job_finished.listen();
        let mut wanted_again = self.knowledge.site.editor.wanted_again.listen();
        loop {
            let longest_wait = match self.step(lane).await {
                Ok(Step::Worked | Step::Failed(..)) => continue,
                Ok(Step::Idle(retry_at)) => {
                    retry_at.map_or(Duration::MAX, |time| time.saturating_duration_since(Instant::now()))
                }
                Ok(Step::NoRoom) => WHILE_FULL,
                Err(error) => {
                    error.log("this node's share");
                    WHILE_FULL
                }
            };
            tokio::select! {
                biased;
                () = wanted_again.changed() => self.plan.lock().forget_level(),
                () = finished.changed() => {}
                _ = timeout(longest_wait, reviews.changed()) => {}
            }
        }
    }

    /// Fetches until nothing more can be had just now. Gives a line for each reason why something is still lacking.
    pub(crate) async fn catch_up(&self) -> Result<BTreeSet<String>> {
        Ok(try_join_all(LANES.map(|lane| self.work_until_idle(lane))).await?.into_iter().flatten().collect())
    }

    async fn work_until_idle(&self, lane: Lane) -> Result<BTreeSet<String>> {
        let mut reasons = BTreeMap::new();
        loop {
            let mut finished = self.job_finished.listen();
            match self.step(lane).await? {
                Step::Worked => {}
                Step::Failed(node, error) => {
                    let has_failed_before =
                        reasons.insert(Some(node), self.knowledge.members.describe_failure(node, &error)).is_some();
                    if has_failed_before {
                        break;
                    }
                }
                Step::NoRoom => {
                    reasons.insert(None, "the rest of this node's share, for which it has no room".into());
                    break;
                }
                Step::Idle(_) if self.plan.lock().is_idle() => break,
                Step::Idle(_) => finished.changed().await,
            }
        }
        Ok(reasons.into_values().collect())
    }

    async fn step(&self, lane: Lane) -> Result<Step> {
        let mut taken = match block_in_place(|| self.next(lane))? {
            Next::Fetch(job) => TakenJob { filler: self, job, is_level: false },
            Next::NoRoom => return block_in_place(|| self.make_room()),
            Next::Wait(retry_at) => return Ok(Step::Idle(retry_at)),
        };
        self.knowledge.is_out_of_room.store(false, Ordering::Relaxed);
        let source = taken.job.source;
        match self.fetch(&taken.job).await {
            Ok(()) => {
                taken.is_level = true;
                Ok(Step::Worked)
            }
            Err(error) => {
                self.asker.opener.contacts.note_failure(source, &error);
                if !error.is_local() && !matches!(error, MeshError::QuotaSpent) {
                    self.asker.opener.contacts.doubts.give(source, Doubt::OwnExperience);
                }
                Ok(Step::Failed(source, error))
            }
        }
    }

    fn next(&self, lane: Lane) -> Result<Next> {
        let Some(pledge) = self.knowledge.members.pledge() else { return Ok(Next::Wait(None)) };
        let mut plan = self.plan.lock();
        plan.next(&*self.knowledge.atlas()?, &self.knowledge.deal(), lane, || {
            room::free_for_share(&self.knowledge.site, &pledge)
        })
    }

    /// Gives back the room of what has been shed. If that has been done already, this node has less room than it said.
    fn make_room(&self) -> Result<Step> {
        let site = &self.knowledge.site;
        let mut tidied_at = self.tidied_at.lock();
        if *tidied_at == Some(site.store().last_mark()) {
            self.knowledge.note_no_room()?;
            self.knowledge.is_out_of_room.store(true, Ordering::Relaxed);
            return Ok(Step::NoRoom);
        }
        *tidied_at = Some(site.store().last_mark());
        room::give_back(site, true)?;
        Ok(Step::Worked)
    }

    async fn fetch(&self, job: &Job) -> Result<()> {
        let Knowledge { site, members, .. } = &*self.knowledge;
        let keepable = members.keepable();
        let shards: BTreeSet<_> = job.shards.keys().copied().collect();
        let theirs = self.asker.groups_in(job.source, &shards).await?;
        let view = site.store().view(keepable.clone());
        let ours = block_in_place(|| view.groups_in_shards(shards.iter().copied()))?;
        let ours: BTreeMap<_, _> = ours.iter().map(|cell| (&cell.group, cell.tally)).collect();
        let differing =
            theirs.iter().filter(|cell| keepable.has_group(&cell.group) && ours.get(&cell.group) != Some(&cell.tally));
        let Some(&Shard { year, .. }) = shards.first() else { return Ok(()) };

        for scope in scopes_of(year, differing.map(|cell| &cell.group).collect()) {
            let mut report = Report::default();
            self.fetcher.pull_until_level(job.source, &Target::Share(scope), &mut report, None).await?;
            if !report.level {
                return Err(MeshError::PeerMisbehaved("less than it offered"));
            }
        }
        // What has not come may be held here under the same id, as a rival with other groups or another date.
        let ours = block_in_place(|| view.groups_in_shards(shards.iter().copied()))?;
        let ours: BTreeMap<_, _> = ours.iter().map(|cell| (&cell.group, cell.tally.count)).collect();
        let short = theirs
            .iter()
            .filter(|cell| keepable.has_group(&cell.group) && ours.get(&cell.group) < Some(&cell.tally.count));
        for scope in scopes_of(year, short.map(|cell| &cell.group).collect()) {
            self.fetcher.compare_share_copies(job.source, &scope).await?;
        }
        // A member may offer far less than its inventory says, and so take up the others' room with shards that it made up.
        let claimed: u64 = job.shards.values().map(|tally| tally.count).sum();
        let offered = theirs.iter().map(|cell| cell.tally.count).fold(0, u64::saturating_add);
        if offered < claimed / 2 {
            self.asker.opener.contacts.doubts.give(job.source, Doubt::OwnExperience);
        }
        Ok(())
    }
}

/// Gives scopes that together have exactly these groups in a year.
pub(super) fn scopes_of(year: Year, groups: Vec<&GroupName>) -> Vec<Scope> {
    let mut lists = Vec::<String>::new();
    for group in groups {
        match lists.last_mut().filter(|list| list.len() < MAX_NAMES_BYTES) {
            Some(list) => *list += &format!(",{group}"),
            None => lists.push(group.to_string()),
        }
    }
    let wildmat_of = |list: String| list.parse::<Wildmat>().expect("a group's name is a pattern for just that group");
    lists.into_iter().map(|list| year.scope().in_groups(&wildmat_of(list))).collect()
}
