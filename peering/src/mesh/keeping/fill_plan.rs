//! Chooses what to fetch next of this node's share, and from whom. The shards with the fewest copies come first.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use compeer_protocol::{
    keeping::{Fingerprint, Shard},
    mesh::NodeId,
    pyramid::Tally,
};
use tokio::time::Instant;

use super::knowledge::{
    atlas::Atlas,
    census::Presence,
    dealer::{Deal, Share},
    holders::Holder,
};

/// A job takes no further shard once it has this many bytes, so that the order is soon decided anew.
const JOB_BYTES: u64 = 64 << 20;
/// A shard that lacks less than this can go by the quick lane.
const QUICK_BYTES: u64 = 2 << 20;
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(3600);

/// Which jobs a worker takes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lane {
    Any,
    /// Only small jobs, the latest year first, so that new articles do not wait behind a long backfill.
    Quick,
}

/// Shards of one year that are to be fetched from one member.
pub(super) struct Job {
    pub(super) source: NodeId,
    /// Each shard with the member's tally of it.
    pub(super) shards: BTreeMap<Shard, Tally>,
    bytes: u64,
}

pub(super) enum Next {
    Fetch(Job),
    /// Something is lacking, but none of it fits.
    NoRoom,
    /// There is nothing to do, at least until a member that has failed is due to be tried again.
    Wait(Option<Instant>),
}

/// A shard that a member has more of, or other articles of.
struct Lack {
    shard: Shard,
    source: NodeId,
    tally: Tally,
    bytes: u64,
    copies: usize,
}

/// A member from which fetching has failed.
struct Setback {
    retry_at: Instant,
    pause: Duration,
}

#[derive(Default)]
pub(super) struct FillPlan {
    /// For each shard and member, the member's tally when this node last had all that it could get from it.
    level_with: BTreeMap<(Shard, NodeId), Tally>,
    setbacks: BTreeMap<NodeId, Setback>,
    under_way: BTreeSet<Shard>,
    bytes_under_way: u64,
}

impl FillPlan {
    pub(super) fn is_idle(&self) -> bool {
        self.under_way.is_empty()
    }

    /// Has every member that differs compared again, since articles that were refused may be wanted now.
    pub(super) fn forget_level(&mut self) {
        self.level_with.clear();
    }

    /// `free_bytes` is asked only if something is lacking. Report the end of a job to [`finish`](Self::finish).
    pub(super) fn next<E>(
        &mut self,
        atlas: &Atlas,
        deal: &Deal,
        lane: Lane,
        free_bytes: impl FnOnce() -> Result<u64, E>,
    ) -> Result<Next, E> {
        self.level_with.retain(|(shard, _), _| deal.own.contains_key(shard));
        let idle = deal.own.iter().filter(|(shard, _)| !self.under_way.contains(shard));
        let mut lacks: Vec<_> = idle.filter_map(|(&shard, &share)| self.lack_of(atlas, shard, share)).collect();
        match lane {
            Lane::Any => lacks.sort_by_key(|lack| (lack.copies, lack.shard)),
            Lane::Quick => {
                lacks.retain(|lack| lack.bytes < QUICK_BYTES);
                lacks.sort_by_key(|lack| (Reverse(lack.shard.year), lack.copies));
            }
        }
        let retries = self.setbacks.values().map(|setback| setback.retry_at);
        let wait = Next::Wait(retries.filter(|&time| time > Instant::now()).min());
        if lacks.is_empty() {
            return Ok(wait);
        }
        let free_bytes = free_bytes()?.saturating_sub(self.bytes_under_way);
        let Some(first) = lacks.iter().find(|lack| lack.bytes < free_bytes) else {
            return Ok(if self.is_idle() && lane == Lane::Any { Next::NoRoom } else { wait });
        };
        let mut job = Job { source: first.source, shards: BTreeMap::new(), bytes: 0 };
        let class_of = |lack: &Lack| (lack.source, lack.shard.year, lack.copies);
        let most_bytes = if lane == Lane::Quick { QUICK_BYTES } else { JOB_BYTES };
        for lack in lacks.iter().filter(|lack| class_of(lack) == class_of(first)) {
            if job.bytes < most_bytes && job.bytes + lack.bytes < free_bytes {
                job.shards.insert(lack.shard, lack.tally);
                job.bytes += lack.bytes;
            }
        }
        self.under_way.extend(job.shards.keys());
        self.bytes_under_way += job.bytes;
        Ok(Next::Fetch(job))
    }

    /// Ends a job, given whether this node now has all of it that the member can send.
    pub(super) fn finish(&mut self, job: &Job, is_level: bool) {
        self.under_way.retain(|shard| !job.shards.contains_key(shard));
        self.bytes_under_way -= job.bytes;
        if is_level {
            self.setbacks.remove(&job.source);
            self.level_with.extend(job.shards.iter().map(|(&shard, &tally)| ((shard, job.source), tally)));
        } else {
            let pause = self.setbacks.get(&job.source).map_or(FIRST_RETRY, |last| LONGEST_RETRY.min(last.pause * 2));
            self.setbacks.insert(job.source, Setback { retry_at: Instant::now() + pause, pause });
        }
    }

    /// Finds the best member that may have articles of a shard that this node lacks.
    fn lack_of(&self, atlas: &Atlas, shard: Shard, share: Share) -> Option<Lack> {
        let holders = atlas.holders(shard);
        let own = holders.of(atlas.own).map(|own| &own.holding);
        let may_have_more = |holder: &&Holder| {
            let tally = holder.holding.tally;
            // A member that has failed an audit may still have the only copy of something.
            matches!(holder.presence, Presence::Here | Presence::Failed)
                && own.is_none_or(|own| own.tally != tally)
                && self.level_with.get(&(shard, holder.node)) != Some(&tally)
                && self.setbacks.get(&holder.node).is_none_or(|setback| setback.retry_at <= Instant::now())
        };
        // Nodes choose differently among equal holders, so that those share the work.
        let draw = |holder: &Holder| Fingerprint::of(&(atlas.own, holder.node, shard.year));
        let source = holders
            .0
            .iter()
            .filter(may_have_more)
            .max_by_key(|holder| (holder.is_here(), holder.count(), draw(holder)))?;
        Some(Lack {
            shard,
            source: source.node,
            tally: source.holding.tally,
            bytes: source.holding.cost().saturating_sub(own.map_or(0, |own| own.cost())).min(share.bytes),
            copies: holders.here().filter(|holder| holder.count() >= source.count()).count(),
        })
    }
}
