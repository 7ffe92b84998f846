//! Reviews who is to hold what whenever anything has changed, and has the members told of changes at this node.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use compeer_protocol::{keeping::Shard, mesh::NodeId};
use tokio::time::{Instant, sleep, timeout};

use super::{
    call_plan::CallPlan,
    calling::Caller,
    knowledge::{census::Presence, own_inventory::Snapshot},
};
use crate::{base::host::block_in_place, mesh::error::Result};

/// The least pause between two reviews. A long review is followed by a pause that is [`REST_FACTOR`] times as long.
const PAUSE: Duration = Duration::from_millis(200);
const REST_FACTOR: u32 = 10;
const AFTER_FAILURE: Duration = Duration::from_secs(60);

/// A standing task.
pub(crate) async fn keep_steering(caller: Arc<Caller>) {
    let knowledge = &caller.knowledge;
    let mut census_changes = knowledge.census.changed.listen();
    let mut own_changes = knowledge.own.changed.listen();
    let mut member_changes = knowledge.members.changes();
    let mut other_reasons = knowledge.review_due.listen();
    let mut news = knowledge.site.news();
    let mut told = None;
    loop {
        let started = Instant::now();
        let due = match block_in_place(|| steer(&caller, &mut told)) {
            Ok(due) => due,
            Err(error) => {
                error.log("keeping");
                Some(Instant::now() + AFTER_FAILURE)
            }
        };
        sleep(PAUSE.max(started.elapsed() * REST_FACTOR)).await;
        let longest_wait = due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
        tokio::select! {
            biased;
            () = census_changes.changed() => {}
            () = own_changes.changed() => {}
            () = member_changes.changed() => {}
            () = other_reasons.changed() => {}
            _ = timeout(longest_wait, news.changed()) => {}
        }
        for listener in [&mut census_changes, &mut own_changes, &mut member_changes, &mut other_reasons, &mut news] {
            listener.catch_up();
        }
    }
}

/// `told` is the inventory of which the members were last told. Gives when the next review is due in any case.
fn steer(caller: &Caller, told: &mut Option<Arc<Snapshot>>) -> Result<Option<Instant>> {
    let knowledge = &caller.knowledge;
    if !knowledge.members.roster().has_others() {
        return Ok(None);
    }
    let due = if knowledge.has_anything_to_review() { knowledge.review()? } else { None };
    let snapshot = knowledge.own.snapshot()?;
    if let Some(earlier) = told.replace(snapshot.clone())
        && earlier.head.fingerprint != snapshot.head.fingerprint
    {
        for node in concerned(caller, &earlier, &snapshot)? {
            caller.change_plan(|plan, now| plan.call_soon(node, now));
        }
        caller.change_plan(CallPlan::call_all_without_hurry);
    }
    Ok(due)
}

/// The members that should hear at once of the shards that have changed here: those that are to fetch what is new,
/// and those that wait to shed their copies.
fn concerned(caller: &Caller, earlier: &Snapshot, latest: &Snapshot) -> Result<BTreeSet<NodeId>> {
    let deal = caller.knowledge.deal();
    let mut nodes = BTreeSet::new();
    if deal.keepers.is_empty() {
        return Ok(nodes);
    }
    let atlas = caller.knowledge.atlas()?;
    let tally_in = |snapshot: &Snapshot, shard: &Shard| snapshot.listed.get(shard).map(|holding| holding.tally);
    for (shard, keepers) in deal.keepers.iter().filter(|(shard, _)| tally_in(earlier, shard) != tally_in(latest, shard))
    {
        nodes.extend(keepers.whole.iter().chain(&keepers.partial));
        nodes.extend(atlas.holders(*shard).here().map(|holder| holder.node));
    }
    nodes.retain(|node| {
        atlas.members.get(node).is_some_and(|member| member.pledge.is_some() && member.presence == Presence::Here)
    });
    Ok(nodes)
}
