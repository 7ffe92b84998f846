//! Reviews who is to hold what whenever anything has changed, and has the members told of changes at this node.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use compeer_protocol::{keeping::Shard, mesh::NodeId};
use tokio::time::{Instant, sleep, timeout};

use super::{
    call_plan::{CallPlan, Pace},
    calling::Caller,
    knowledge::{census::Presence, own_inventory::Snapshot, shared::Knowledge},
};
use crate::{base::host::block_in_place, mesh::error::Result};

/// The least pause between two reviews. A long review is followed by a pause that is [`REST_FACTOR`] times as long.
const PAUSE: Duration = Duration::from_millis(200);
const REST_FACTOR: u32 = 10;
const AFTER_FAILURE: Duration = Duration::from_secs(60);
/// A change to shards in which this node has no part waits this long for each pair of members, so that the answers of
/// many members are reviewed together. It waits for no more than a small part of the grace period.
const LEISURE_PER_PAIR: Duration = Duration::from_millis(100);
const LEISURES_IN_GRACE: u32 = 64;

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
        knowledge.census.take_changes();
        let mut due = match block_in_place(|| steer(&caller, &mut told)) {
            Ok(due) => due,
            Err(error) => {
                error.log("keeping");
                Some(Instant::now() + AFTER_FAILURE)
            }
        };
        sleep(PAUSE.max(started.elapsed() * REST_FACTOR)).await;
        let delay_of_news = leisure_for_news(knowledge);
        loop {
            let longest_wait = due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now()));
            let longest_delay = tokio::select! {
                biased;
                () = own_changes.changed() => break,
                () = member_changes.changed() => break,
                () = other_reasons.changed() => break,
                outcome = timeout(longest_wait, news.changed()) => match outcome {
                    Ok(()) if !knowledge.has_pledges_or_reads_through() => delay_of_news,
                    _ => break,
                },
                () = census_changes.changed() => leisure(knowledge, told.as_deref()),
            };
            // A steady stream of news would keep the wait above from ever timing out.
            if due.is_some_and(|due| due <= Instant::now()) {
                break;
            }
            let latest = Instant::now() + longest_delay;
            due = Some(due.map_or(latest, |due| due.min(latest)));
        }
        for listener in [&mut census_changes, &mut own_changes, &mut member_changes, &mut other_reasons, &mut news] {
            listener.catch_up();
        }
    }
}

/// How long the latest changes to the census can wait for a review.
fn leisure(knowledge: &Knowledge, own: Option<&Snapshot>) -> Duration {
    let changes = knowledge.census.take_changes();
    let deal = knowledge.deal();
    let has_part_in = |shard: &Shard| {
        let is_new = !deal.keepers.contains_key(shard);
        is_new || deal.own.contains_key(shard) || own.is_none_or(|own| own.listed.contains_key(shard))
    };
    if changes.is_about_members || changes.shards.iter().any(has_part_in) {
        return Duration::ZERO;
    }
    let members = knowledge.members.roster().all().count() as u32;
    (LEISURE_PER_PAIR * members * members).min(knowledge.members.rules().grace() / LEISURES_IN_GRACE)
}

/// How long new articles can wait for a review, in a federation without pledges. It is at most the time between two
/// calls to members.
fn leisure_for_news(knowledge: &Knowledge) -> Duration {
    Pace::between_calls(knowledge.members.current().len()).min(knowledge.members.rules().grace() / LEISURES_IN_GRACE)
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
    let state_in = |snapshot: &Snapshot, shard: &Shard| snapshot.listed.get(shard).map(|held| (held.tally, held.texts));
    for (shard, keepers) in deal.keepers.iter().filter(|(shard, _)| state_in(earlier, shard) != state_in(latest, shard))
    {
        nodes.extend(keepers.whole.iter().chain(&keepers.partial));
        nodes.extend(atlas.holders(*shard).here().map(|holder| holder.node));
    }
    nodes.retain(|node| {
        atlas.members.get(node).is_some_and(|member| member.pledge.is_some() && member.presence == Presence::Here)
    });
    Ok(nodes)
}
