//! Carries out the plans of a serving node: it starts and stops links, and visits the members that have none.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use compeer_protocol::{Scope, mesh::NodeId};
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    contact::status::Contacts,
    fetching::fetcher::{Fetcher, Target},
    link::LinkRunner,
    notice_trade::NoticeTrader,
    planning::{
        link_plan::LinkAction,
        planner::Planner,
        visit_plan::{NextVisit, VisitReason},
    },
    report::Report,
};
use crate::{
    base::host::on_this_machine,
    intake::site::Site,
    mesh::{
        error::Result,
        membership::{guest_hosts::GuestHosts, members::Members},
        tasks::MeshTasks,
        transport::network::Network,
    },
};

/// The pause after a change to the roster, so that a fast-growing federation is not ranked anew for each newcomer.
const SETTLING_TIME: Duration = Duration::from_millis(20);
const MAX_VISITS_AT_ONCE: usize = 4;

pub(crate) struct PlanRunner {
    pub(crate) site: Arc<Site>,
    pub(crate) tasks: MeshTasks,
    pub(crate) network: Arc<dyn Network>,
    pub(crate) members: Arc<Members>,
    pub(crate) hosts: Arc<GuestHosts>,
    pub(crate) contacts: Arc<Contacts>,
    pub(crate) planner: Arc<Planner>,
    pub(crate) trader: Arc<NoticeTrader>,
    pub(crate) fetcher: Arc<Fetcher>,
    pub(crate) links: Arc<LinkRunner>,
}

impl PlanRunner {
    /// A standing task that tells the network and the planner of each change to the roster or the settings.
    pub(crate) async fn track_roster(self: Arc<Self>) {
        let mut member_changes = self.members.changes();
        let mut settings_changes = self.site.settings_changes();
        let mut last_wanted = None;
        loop {
            self.network.follow(self.members.own_chain().federation()).await;
            let wanted = self.members.wanted();
            let members = self.members_and_whether_they_cover(&wanted);
            let wants_other_articles = last_wanted.as_ref() != Some(&wanted);
            let wants_articles = !wanted.is_nothing();
            last_wanted = Some(wanted);
            self.planner.change(|plans| {
                plans.links.set_members(&members, self.site.settings().mesh.links.into());
                plans.visits.set_members(members.into_keys());
                plans.visits.set_wants_articles(wants_articles);
                if wants_other_articles {
                    plans.visits.sweep();
                }
            });
            self.contacts.prune(&self.hosts.all(), &self.members.roster());
            tokio::select! {
                biased;
                _ = member_changes.changed() => {}
                _ = settings_changes.changed() => {}
            }
            sleep(SETTLING_TIME).await;
            member_changes.catch_up();
        }
    }

    /// Gives each member with whether it wants all of `wanted`. There are none if this node itself is no longer in.
    fn members_and_whether_they_cover(&self, wanted: &Scope) -> BTreeMap<NodeId, bool> {
        let members = self.members.current();
        let roster = self.members.roster();
        if !roster.is_in() {
            return BTreeMap::new();
        }
        let covers = |node| roster.profile(node).is_some_and(|profile| profile.wanted.covers(wanted));
        members.into_iter().map(|node| (node, covers(node))).collect()
    }

    /// A standing task that starts and stops links and visits as the planner says.
    pub(crate) async fn run(self: Arc<Self>) {
        self.planner.note_restart();
        let mut links = BTreeMap::new();
        let mut visits = JoinSet::new();
        loop {
            let now = self.planner.clock();
            let (actions, mut poll_again_at) = self.planner.poll_links(now);
            for action in actions {
                match action {
                    LinkAction::Watch { node, is_chosen } => links.insert(node, self.start_link(node, is_chosen)),
                    LinkAction::StopWatching(node) => links.remove(&node),
                };
            }
            while visits.len() < MAX_VISITS_AT_ONCE {
                match self.planner.poll_visits(now) {
                    NextVisit::Now(node, reason) => {
                        let runner = self.clone();
                        visits.spawn(on_this_machine(async move {
                            runner.tasks.report_panic("a visit to a member", pin!(runner.visit(node, reason))).await
                        }));
                    }
                    NextVisit::NotBefore(time) => {
                        poll_again_at = poll_again_at.min(time);
                        break;
                    }
                }
            }
            tokio::select! {
                biased;
                Some(_) = visits.join_next() => {}
                _ = timeout(poll_again_at.saturating_sub(now), self.planner.wait_for_change()) => {}
            }
        }
    }

    fn start_link(&self, node: NodeId, is_chosen: bool) -> AbortOnDropHandle<()> {
        let name = format!("the link with member {}", node.brief());
        self.tasks.keep_running_while_held(name, &self.links, move |links| links.run(node, is_chosen))
    }

    async fn visit(&self, node: NodeId, reason: VisitReason) {
        let mut report = Report::default();
        if let Err(error) = self.trade_and_pull(node, reason, &mut report).await {
            self.contacts.note_failure(node, &error);
        }
        // If the member's news could not be fetched from it, other members may have got it in time.
        if reason == VisitReason::News && !report.level {
            self.planner.change(|plans| plans.visits.sweep());
        }
    }

    async fn trade_and_pull(&self, node: NodeId, reason: VisitReason, report: &mut Report) -> Result<()> {
        // Links nearly always bring every notice, so a node that has one trades only on a routine visit.
        if reason == VisitReason::Routine || !self.planner.has_any_link() {
            self.trader.trade(node).await?;
        }
        self.fetcher.pull_until_level(node, &Target::Wanted, report, None).await?;
        if reason == VisitReason::Routine && report.level {
            self.fetcher.compare_wanted_copies(node, report).await?;
        }
        Ok(())
    }
}
