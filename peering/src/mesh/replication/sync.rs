//! A sync that the operator asks for: this node fetches from every member and host, and has each member fetch from it.

use std::{sync::Arc, time::Duration};

use compeer_protocol::{Edition, Scope, ShortKey, mesh::NodeId};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SetOnce},
    time::timeout,
};

use super::{
    contact::{liveness::unless_silent, opener::StreamOpener, status::Contacts},
    fetching::fetcher::{Fetcher, Target},
    offering::have_member_pull,
    report::{Progress, Report, Synced, Totals, Watcher},
    roll_call::RollCall,
};
use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        membership::{
            guest_hosts::{GuestHosts, Host},
            members::Members,
        },
        notices::{kinds::Body, shared::Notices},
    },
};

/// How many members are fetched from at the same time.
const PULLS_AT_ONCE: usize = 4;
/// A member that has sent no article for this long no longer counts towards [`PULLS_AT_ONCE`], so that members that
/// stall cannot keep the rest waiting.
const PULL_PLACE_TIMEOUT: Duration = Duration::from_secs(10);

/// Whether a sync also has the members fetch from this node.
#[derive(Clone, Copy, PartialEq)]
enum Direction {
    BothWays,
    FetchOnly,
}

pub(crate) struct Syncer {
    pub(crate) site: Arc<Site>,
    pub(crate) members: Arc<Members>,
    pub(crate) notices: Arc<Notices>,
    pub(crate) hosts: Arc<GuestHosts>,
    pub(crate) opener: Arc<StreamOpener>,
    pub(crate) contacts: Arc<Contacts>,
    pub(crate) totals: Arc<Totals>,
    pub(crate) fetcher: Arc<Fetcher>,
    pub(crate) roll_call: Arc<RollCall>,
    /// A line for each member that answered the last sync but did not finish fetching from this node.
    pub(crate) unsent: Mutex<Vec<String>>,
}

impl Syncer {
    pub(crate) async fn sync(&self, watcher: Watcher<'_>) -> Result<Synced> {
        let before = self.totals.get();
        if self.hosts.all().is_empty() {
            return self.sync_members(before, &Target::Wanted, Direction::BothWays, watcher).await;
        }
        let mut synced = self.totals.report_during(before, watcher, self.sync_hosts(watcher)).await?;
        match self.sync_members(before, &Target::Wanted, Direction::BothWays, watcher).await {
            Ok(with_members) => {
                if with_members.reached > 0 {
                    synced.report += with_members.report;
                }
                synced.reached += with_members.reached;
                synced.unreached.extend(with_members.unreached);
            }
            Err(MeshError::NobodyReached(reasons)) => synced.unreached.push(reasons),
            Err(error) => return Err(error),
        }
        if synced.reached == 0 {
            return Err(MeshError::NobodyReached(synced.unreached.join("; ")));
        }
        Ok(self.totals.with_growth_since(before, synced))
    }

    /// Publishes a request for a part of the archive, and fetches that part from the members in reach.
    pub(crate) async fn request(&self, scope: Scope, watcher: Watcher<'_>) -> Result<Synced> {
        block_in_place(|| self.notices.publish(Body::Retransfer(scope.clone())))?;
        self.fetch(scope, watcher).await
    }

    pub(crate) async fn fetch(&self, scope: Scope, watcher: Watcher<'_>) -> Result<Synced> {
        self.sync_members(self.totals.get(), &Target::Part(scope), Direction::BothWays, watcher).await
    }

    /// Asks every member in reach for the articles that are damaged here. Gives a line for each member that failed.
    pub(crate) async fn repair(&self) -> Result<Vec<String>> {
        let damaged = block_in_place(|| self.site.store().damaged())?;
        self.seek(damaged.into_iter().map(|article| article.key).collect()).await
    }

    /// Asks one member after another for those of these articles that have not come yet.
    pub(crate) async fn seek(&self, keys: Vec<ShortKey>) -> Result<Vec<String>> {
        let calls = self.roll_call.trade_with_all().await?;
        let mut unreached = calls.unreached();
        let target = Target::Sought(keys);
        for node in calls.reached() {
            match self.fetcher.pull(node, &target, &mut Report::default(), None).await {
                Ok(()) => {}
                Err(error) if error.is_local() => return Err(error),
                Err(error) => unreached.push(self.members.describe_failure(node, &error)),
            }
        }
        Ok(unreached)
    }

    pub(crate) fn take_unsent(&self) -> Vec<String> {
        std::mem::take(&mut self.unsent.lock())
    }

    /// Fetches from one host until level. Articles are counted from when the totals were `before`.
    pub(super) async fn sync_host(&self, before: Report, host: Host, watcher: Watcher<'_>) -> Result<Synced> {
        let node = host.node;
        let target = Target::AsGuest(host);
        let mut report = Report::default();
        let pull = self.fetcher.pull_until_level(node, &target, &mut report, Some(watcher));
        self.totals.report_during(before, watcher, pull).await?;
        Ok(self.totals.with_growth_since(before, Synced { report, reached: 1, ..Synced::default() }))
    }

    async fn sync_hosts(&self, watcher: Watcher<'_>) -> Result<Synced> {
        let mut synced = Synced { report: Report { level: true, ..Report::default() }, ..Synced::default() };
        for host in self.hosts.all() {
            let node = host.node;
            let mut report = Report::default();
            match self.fetcher.pull_until_level(node, &Target::AsGuest(host), &mut report, Some(watcher)).await {
                Ok(()) => {
                    synced.report += report;
                    synced.reached += 1;
                }
                Err(error) if error.is_local() => return Err(error),
                Err(error) => synced.unreached.push(format!("host {}: {error}", node.brief())),
            }
        }
        Ok(synced)
    }

    /// Syncs with the members of a federation that this node has just joined.
    pub(super) async fn sync_as_newcomer(&self, before: Report, watcher: Watcher<'_>) -> Result<Synced> {
        // Each member in turn would need eight round trips to find out that an empty node has brought nothing.
        let is_empty = self.site.store().totals().articles(Edition::Raw) == 0;
        let direction = if is_empty { Direction::FetchOnly } else { Direction::BothWays };
        self.sync_members(before, &Target::Wanted, direction, watcher).await
    }

    /// Fetches from all members and then, if the sync goes both ways, has each fetch from here.
    /// Articles are counted from when the totals were `before`.
    async fn sync_members(
        &self,
        before: Report,
        target: &Target,
        direction: Direction,
        watcher: Watcher<'_>,
    ) -> Result<Synced> {
        let places = Semaphore::new(PULLS_AT_ONCE);
        let one_has_finished = SetOnce::new();
        let pull = |node| self.pull_when_place_is_free(node, target, &places, &one_has_finished, watcher);
        let calling = self.roll_call.call_on_all(&one_has_finished, pull);
        let mut calls = self.totals.report_during(before, watcher, calling).await?;
        // Nothing is wrong with a member that has no address because it only ever dials.
        let has_real_failure = calls.failed.iter().any(|call| !matches!(call.error, MeshError::NoAddress));
        let unreached = calls.unreached();
        if calls.answered.is_empty() && has_real_failure {
            return Err(MeshError::NobodyReached(unreached.join("; ")));
        }
        let nodes = calls.reached();
        let reached = nodes.len() as u64;
        watcher(Progress::Sent(0));
        if direction == Direction::BothWays {
            self.have_each_member_pull(&mut calls.answered, target, watcher).await;
        }
        let mut report = Report { level: reached > 0, ..Report::default() };
        for (_, of_member) in calls.answered {
            report += of_member;
        }
        // Copies are compared last, when both sides have the same articles and so only their texts can differ.
        if matches!(target, Target::Wanted) && self.compare_copies(&nodes, &mut report).await? > 0 && nodes.len() > 1 {
            let mut again: Vec<_> = nodes.into_iter().map(|node| (node, Report::default())).collect();
            self.have_each_member_pull(&mut again, target, watcher).await;
        }
        Ok(self.totals.with_growth_since(before, Synced { report, reached, unreached }))
    }

    /// Gives how many differing copies have come. A member that fails leaves this node not level.
    async fn compare_copies(&self, nodes: &[NodeId], report: &mut Report) -> Result<u64> {
        let has_others = SetOnce::new_with(if nodes.len() > 1 { Some(()) } else { None });
        let mut kept = 0;
        for &node in nodes {
            let comparison = self.fetcher.compare_wanted_copies(node, report);
            match unless_silent(&self.opener, node, &has_others, comparison).await {
                Ok(count) => kept += count,
                Err(error) if error.is_local() => return Err(error),
                Err(error) => {
                    self.contacts.note_failure(node, &error);
                    report.level = false;
                }
            }
        }
        Ok(kept)
    }

    /// Has the members fetch from this node one after another, so that the later ones can get from the earlier what
    /// only this node had. Whatever this node then fetches from a member is added to that member's report.
    async fn have_each_member_pull(&self, members: &mut [(NodeId, Report)], target: &Target, watcher: Watcher<'_>) {
        let mut unsent = Vec::new();
        let has_others = SetOnce::new_with(if members.len() > 1 { Some(()) } else { None });
        for &mut (node, ref mut report) in members {
            let offer = have_member_pull(&self.opener, node, None, watcher);
            match unless_silent(&self.opener, node, &has_others, offer).await {
                Ok(0) => {}
                // The member's sums have changed with what it fetched. Comparing them now spares the next sync that work.
                Ok(_) => {
                    let pull = self.fetcher.pull_until_level(node, target, report, None);
                    if let Err(error) = unless_silent(&self.opener, node, &has_others, pull).await {
                        error.log(node.brief());
                    }
                }
                Err(error) => unsent.push(self.members.describe_failure(node, &error)),
            }
        }
        *self.unsent.lock() = unsent;
    }

    async fn pull_when_place_is_free(
        &self,
        node: NodeId,
        target: &Target,
        places: &Semaphore,
        another_answers: &SetOnce<()>,
        watcher: Watcher<'_>,
    ) -> Result<Report> {
        let place = places.acquire().await;
        let contact = self.contacts.get(node);
        let pull = async {
            let mut report = Report::default();
            self.fetcher.pull_until_level(node, target, &mut report, Some(watcher)).await?;
            Ok(report)
        };
        let mut pull = Box::pin(unless_silent(&self.opener, node, another_answers, pull));
        loop {
            let fetched_before = contact.articles_fetched();
            if let Ok(pulled) = timeout(PULL_PLACE_TIMEOUT, &mut pull).await {
                return pulled;
            }
            if contact.articles_fetched() == fetched_before {
                drop(place);
                return pull.await;
            }
        }
    }
}
