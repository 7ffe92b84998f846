//! Carries out the plans of a serving node: whom it keeps links with, and whom it visits.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compeer_protocol::mesh::{NodeId, Refusal};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{
    Mesh,
    error::{MeshError, Result},
    links::{Links, Order},
    pull::{Aim, Report},
    rounds::{Errand, Rounds},
};
use crate::base::host::{block_in_place, on_this_machine};

/// So that a federation that grows quickly is not ranked anew for every newcomer.
const SETTLING: Duration = Duration::from_millis(20);
const MAX_VISITS: usize = 4;
/// How soon tickets are dated anew after the clock has been set back.
const TICKET_CHECK: Duration = Duration::from_secs(3600);

pub(super) struct Plans {
    pub(super) links: Links,
    pub(super) rounds: Rounds,
}

impl Mesh {
    /// Changes the plans, and has them looked at again.
    pub(super) fn plan<T>(&self, change: impl FnOnce(&mut Plans) -> T) -> T {
        let result = change(&mut self.plans.lock());
        self.replan.notify_one();
        result
    }

    pub(super) fn note_news(&self, node: NodeId) {
        if self.plans.lock().rounds.handle_news(node) {
            self.replan.notify_one();
        }
    }

    /// Keeps the network and the plans level with the roster and the settings.
    pub(super) async fn follow_roster(self: Arc<Self>) {
        let (mut changes, mut settings) = (self.federation.changes.listen(), self.site.settings_changes());
        let mut last_wanted = None;
        loop {
            self.network.follow(self.federation.chain().federation()).await;
            let (wanted, members) = (self.federation.wanted(), self.federation.members());
            let members: BTreeMap<_, _> = {
                let roster = self.federation.roster();
                let covers = |node| roster.profile(node).is_some_and(|profile| profile.wanted.covers(&wanted));
                members.into_iter().filter(|_| roster.is_in()).map(|node| (node, covers(node))).collect()
            };
            self.plan(|plans| {
                plans.links.set_members(&members, self.site.settings().mesh.links.into());
                plans.rounds.set_members(members.into_keys());
                if last_wanted.replace(wanted) != last_wanted {
                    plans.rounds.sweep();
                }
            });
            self.prune_links();
            tokio::select! { biased; _ = changes.changed() => {}, _ = settings.changed() => {} }
            sleep(SETTLING).await;
            changes.catch_up();
        }
    }

    pub(super) async fn tend_tickets(self: Arc<Self>) {
        loop {
            block_in_place(|| self.federation.redate_tickets()).unwrap_or_else(|error| error.log("tickets"));
            sleep(TICKET_CHECK).await;
        }
    }

    pub(super) async fn keep_plans(self: Arc<Self>) {
        self.plans.lock().links.handle_restart();
        let (mut following, mut visits) = (BTreeMap::new(), JoinSet::new());
        loop {
            let now = self.clock();
            let (orders, mut again) = self.plans.lock().links.poll(now);
            for order in orders {
                match order {
                    Order::Follow { node, is_chosen } => {
                        let name = format!("the link with member {}", node.brief());
                        following.insert(
                            node,
                            self.keep_running_while_held(name, move |mesh| mesh.keep_link(node, is_chosen)),
                        )
                    }
                    Order::Unfollow(node) => following.remove(&node),
                };
            }
            while visits.len() < MAX_VISITS {
                let Plans { links, rounds } = &mut *self.plans.lock();
                match rounds.poll(|node| links.is_up(node), links.is_covered(), now) {
                    Ok((node, errand)) => {
                        let mesh = self.clone();
                        visits.spawn(on_this_machine(async move {
                            mesh.report_panic("a visit to a member", mesh.visit(node, errand)).await
                        }));
                    }
                    Err(time) => {
                        again = again.min(time);
                        break;
                    }
                }
            }
            tokio::select! {
                biased;
                Some(_) = visits.join_next() => {}
                _ = timeout(again.saturating_sub(now), self.replan.notified()) => {}
            }
        }
    }

    async fn keep_link(self: Arc<Self>, node: NodeId, is_chosen: bool) {
        let followed = self.follow(node, is_chosen).await.inspect_err(|error| self.note_failure(node, error));
        self.plan(|plans| {
            // News may have been on its way.
            if plans.links.is_up(node) {
                plans.rounds.handle_news(node);
            }
            match followed {
                Err(MeshError::Refused(Refusal::Busy)) if is_chosen => plans.links.handle_full(node, self.clock()),
                _ => plans.links.handle_down(node, self.clock()),
            }
        });
    }

    async fn visit(&self, node: NodeId, errand: Errand) {
        let mut report = Report::default();
        let visited: Result<()> = async {
            // For the other errands, the links' trades have been recent enough.
            if errand == Errand::Routine || !self.plans.lock().links.is_any_up() {
                self.trade(node).await?;
            }
            self.pull_until_level(node, &Aim::Wanted, &mut report, None).await
        }
        .await;
        visited.unwrap_or_else(|error| self.note_failure(node, &error));
        // Others may have had its news in time.
        if errand == Errand::News && !report.level {
            self.plan(|plans| plans.rounds.sweep());
        }
    }
}
