//! Calls the members for their inventories, as the plan says, and notes in the census what comes of it.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use compeer_protocol::{
    keeping::{Fingerprint, Holding, InventoryUpdate, Question, Shard},
    mesh::{NodeId, Refusal},
};
use futures::{
    StreamExt,
    stream::{self, FuturesUnordered},
};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    asking::{Asker, Cells, Opened, PATIENCE, SHORT_PATIENCE, group_years, receive_cells},
    call_plan::{CallPlan, Pace},
    knowledge::{own_inventory::holdings_of, shared::Knowledge},
};
use crate::{
    base::host::block_in_place,
    mesh::{
        error::{MeshError, Result},
        replication::{contact::hints::Sign, roll_call::CALLS_AT_ONCE},
    },
};

/// An old release does not tell how large its articles are.
const USUAL_ARTICLE_BYTES: u64 = 2200;
/// An old release sends all its coverage at each call, so it is left alone for this long for each cell.
const REST_PER_CELL: Duration = Duration::from_millis(1);

pub(crate) struct Caller {
    pub(crate) knowledge: Arc<Knowledge>,
    pub(crate) asker: Arc<Asker>,
    started: Instant,
    plan: Mutex<CallPlan>,
    plan_changed: Notify,
}

impl Caller {
    pub(crate) fn new(knowledge: Arc<Knowledge>, asker: Arc<Asker>) -> Self {
        Self { knowledge, asker, started: Instant::now(), plan: Mutex::default(), plan_changed: Notify::new() }
    }

    /// Changes the plan, given the time, and wakes the task that carries it out.
    pub(crate) fn change_plan(&self, change: impl FnOnce(&mut CallPlan, Duration)) {
        change(&mut self.plan.lock(), self.started.elapsed());
        self.plan_changed.notify_one();
    }

    /// Notes that a member has called, and what its inventory's fingerprint is.
    pub(super) fn note_call_from(&self, node: NodeId, fingerprint: Fingerprint) {
        let is_known = self.knowledge.census.read(node, |record| {
            record.away.is_none()
                && record.inventory.as_ref().is_some_and(|known| known.head.fingerprint == fingerprint)
        });
        self.change_plan(
            |plan, now| if is_known { plan.handle_unchanged(node, now) } else { plan.call_soon(node, now) },
        );
    }

    /// A standing task that calls each member when that is due.
    pub(crate) async fn run(self: Arc<Self>) {
        let mut member_changes = self.knowledge.members.changes();
        let mut calls = FuturesUnordered::new();
        self.follow_members();
        loop {
            let mut longest_wait = Duration::MAX;
            let patience = (self.knowledge.members.rules().grace() / 2).clamp(SHORT_PATIENCE, PATIENCE);
            while calls.len() < CALLS_AT_ONCE {
                let now = self.started.elapsed();
                match self.plan.lock().poll(now) {
                    Ok(node) => calls.push(self.call(node, patience)),
                    Err(due) => {
                        longest_wait = due - now;
                        break;
                    }
                }
            }
            tokio::select! {
                biased;
                Some(called) = calls.next() => {
                    if let Err(error) = called {
                        error.log("a call on a member");
                    }
                }
                () = member_changes.changed() => self.follow_members(),
                signs = self.asker.opener.contacts.signs.take() => {
                    for (node, sign) in signs {
                        self.follow_sign(node, sign);
                    }
                }
                _ = timeout(longest_wait, self.plan_changed.notified()) => {}
            }
        }
    }

    fn follow_members(&self) {
        let members = &self.knowledge.members;
        let mut current = if members.roster().is_in() { members.current() } else { Vec::new() };
        // Each node starts after its own key, so that a member is not called by all at once.
        let before_own = current.partition_point(|&node| node < members.own_id());
        current.rotate_left(before_own);
        let pace = Pace::new(current.len(), members.rules().grace(), self.knowledge.has_pledges_or_reads_through());
        self.change_plan(|plan, now| plan.set_members(&current, pace, now));
    }

    fn follow_sign(&self, node: NodeId, sign: Sign) {
        let (is_away, is_old) = self.knowledge.census.read(node, |record| (record.away.is_some(), record.is_old));
        // A member of this release calls by itself when it has something new.
        let is_urgent = is_away || sign == Sign::Unlinked || (is_old && self.knowledge.takes_part());
        if is_urgent {
            self.change_plan(|plan, now| plan.call_soon(node, now));
        } else if is_old {
            self.change_plan(|plan, now| plan.call_without_hurry(node, now));
        }
    }

    /// Calls these members at once, for somebody who waits. Gives those that did not answer, with the reasons.
    pub(crate) async fn call_each(&self, nodes: Vec<NodeId>, patience: Duration) -> Result<Vec<(NodeId, MeshError)>> {
        let call = |node| async move { (node, self.call(node, patience).await) };
        let mut calls = stream::iter(nodes).map(call).buffer_unordered(CALLS_AT_ONCE);
        let mut failures = Vec::new();
        while let Some((node, called)) = calls.next().await {
            match called {
                Ok(()) => {}
                Err(error) if error.is_local() => return Err(error),
                Err(error) => failures.push((node, error)),
            }
        }
        Ok(failures)
    }

    pub(crate) async fn call(&self, node: NodeId, patience: Duration) -> Result<()> {
        let was_gone =
            self.knowledge.census.read(node, |record| record.away >= Some(self.knowledge.members.rules().grace()));
        match self.fetch_inventory(node, patience).await {
            Ok(rest) => {
                block_in_place(|| self.knowledge.census.save_if_due(node));
                self.change_plan(|plan, now| plan.handle_answer(node, rest, now));
                // It may be this node that has been cut off, and then the others are back too.
                if was_gone {
                    self.change_plan(CallPlan::call_all_without_hurry);
                }
                Ok(())
            }
            Err(error) => {
                self.note_failure(node, &error);
                Err(error)
            }
        }
    }

    /// Notes that a member has failed to answer anything. It counts as away until it answers a call.
    pub(crate) fn note_failure(&self, node: NodeId, error: &MeshError) {
        if error.is_local()
            || matches!(error, MeshError::Refused(Refusal::Busy) | MeshError::QuotaSpent | MeshError::TooOld)
        {
            self.change_plan(|plan, now| plan.handle_answer(node, PATIENCE, now));
            return;
        }
        let grace = self.knowledge.members.rules().grace();
        let away = self.knowledge.census.note_silence(node, error, grace);
        block_in_place(|| self.knowledge.census.save_if_due(node));
        self.change_plan(|plan, now| plan.handle_silence(node, away, grace, now));
    }

    /// Gives for how long the member is to be left alone.
    async fn fetch_inventory(&self, node: NodeId, patience: Duration) -> Result<Duration> {
        let Knowledge { census, members, own, .. } = &*self.knowledge;
        let mut conversation = match self.asker.open(node, &members.granted(), patience).await? {
            Opened::Answering(conversation) => conversation,
            Opened::Old(wire) => {
                let cells = receive_cells(wire).await?;
                let rest = REST_PER_CELL * cells.len() as u32;
                let names_groups =
                    members.roster().profile(node).is_none_or(|profile| !profile.wanted.groups.is_empty());
                block_in_place(|| {
                    census.note_answer(node, &census.known_years(node), inventory_of(cells, names_groups), true)
                })?;
                return Ok(rest);
            }
        };
        // Another call may change the record meanwhile, and the answer then fits it no longer.
        let mut is_noted = false;
        while !is_noted {
            let known = census.known_years(node);
            let own = block_in_place(|| own.snapshot())?.head.fingerprint;
            let update = conversation.ask(&Question::Inventory { known: known.clone(), own }).await?;
            is_noted = census.note_answer(node, &known, update, false)?;
        }
        conversation.close().await;
        Ok(Duration::ZERO)
    }
}

/// Makes an inventory from the coverage of a member that is too old to send one.
fn inventory_of(cells: Cells, names_groups: bool) -> InventoryUpdate {
    let mut holdings = holdings_of(group_years(cells));
    for holding in holdings.values_mut() {
        let count = holding.tally.count;
        let groups = if names_groups { holding.groups.clone() } else { Default::default() };
        *holding = Holding { firsts: count, bytes: count.saturating_mul(USUAL_ARTICLE_BYTES), groups, ..*holding };
    }
    let years = BTreeSet::from_iter(holdings.keys().map(|shard| shard.year));
    let years =
        years.into_iter().map(|year| (year, Fingerprint::of(&Vec::from_iter(holdings.range(Shard::all_in(year))))));
    InventoryUpdate { years: years.collect(), holdings: holdings.into_iter().collect(), ..InventoryUpdate::default() }
}
