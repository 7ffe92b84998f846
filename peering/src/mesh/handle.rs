//! [`Mesh`], the public handle on a node that is connected to its federation. Every method hands over to a part.

use std::{collections::HashSet, net::SocketAddr, sync::Arc};

use compeer_protocol::{
    Scope, ShortKey,
    keeping::{SearchAnswer, SearchTerms},
    mesh::{Address, NodeId, Size, Ticket},
};
use compeer_store::Elsewhere;

use super::{
    assembly::Parts,
    error::Result,
    federation::Federation,
    keeping::{
        auditing::Audit,
        comparing::{ANSWER_PATIENCE, MemberCopies},
        coverage::{Coverage, CoverageSurvey},
    },
    membership::access::MemberAccess,
    replication::{
        contact::status::LinkStatus,
        joining::Joiner,
        report::{Report, Synced, Watcher},
        retransfer_jobs::MemberJobs,
        sync::Syncer,
    },
    transport::{
        network::{Incoming, Network, Role, Route},
        quic::handle::QuicNetwork,
        quotas::Account,
    },
};
use crate::base::host::block_in_place;

/// A node on the mesh.
pub struct Mesh {
    parts: Parts,
    jobs: Arc<MemberJobs>,
    syncer: Arc<Syncer>,
    joiner: Joiner,
    survey: CoverageSurvey,
}

impl Mesh {
    /// Starts answering members over QUIC. A serving node also starts to keep level with them by itself.
    pub async fn start(federation: Arc<Federation>, role: Role) -> Result<Arc<Self>> {
        let Federation { site, members, bandwidth, .. } = &*federation;
        let rules = site.settings().mesh.clone();
        let access = MemberAccess { site: site.clone(), members: members.clone(), bandwidth: bandwidth.clone() };
        let (network, incoming) =
            QuicNetwork::start(members.identity(), role, &rules, Arc::new(access), site.tasks()).await?;
        Ok(Self::start_on(federation, role, Box::new(network), incoming))
    }

    /// Starts the mesh as [`start`](Self::start) does, but on any network, such as a simulated one.
    pub fn start_on(
        federation: Arc<Federation>,
        role: Role,
        network: Box<dyn Network>,
        incoming: Incoming,
    ) -> Arc<Self> {
        let parts = Parts::new(federation, network.into());
        parts.start_tasks(role, incoming);
        let jobs = Arc::new(parts.new_jobs());
        if role.is_serving {
            jobs.start();
        }
        let syncer = Arc::new(parts.new_syncer());
        let joiner = parts.new_joiner(syncer.clone());
        let survey = parts.new_survey();
        Arc::new(Self { parts, jobs, syncer, joiner, survey })
    }

    /// Carries out the retransfer jobs for members from now on. A serving node does that without being asked.
    pub fn start_jobs(self: &Arc<Self>) {
        self.jobs.start();
    }

    /// Ends every exchange and closes every connection. The next sync goes on from where this one was.
    pub async fn stop(&self) {
        self.parts.tasks.stop();
        block_in_place(|| self.parts.keeper.knowledge.census.save_all());
        self.parts.network.stop().await;
    }

    /// The address that this node listens on, if it does.
    pub fn bound(&self) -> Option<SocketAddr> {
        self.parts.network.bound()
    }

    /// The addresses at which others may reach this node.
    pub fn addresses(&self) -> Vec<Address> {
        self.parts.network.addresses()
    }

    /// The articles fetched, the bytes that they cost, and the articles sent to members, since the mesh started.
    pub fn totals(&self) -> Report {
        self.parts.totals.get()
    }

    /// How many of the articles fetched since the mesh started have come compressed as they lay on the sender's disk.
    pub fn passed_through(&self) -> u64 {
        self.parts.totals.passed_through()
    }

    /// How many differing copies of held articles have been fetched and kept since the mesh started.
    pub fn variants_fetched(&self) -> u64 {
        self.parts.totals.variants()
    }

    /// How things stand with a member.
    pub fn status(&self, node: NodeId) -> Result<LinkStatus> {
        Ok(LinkStatus {
            connected: self.parts.planner.is_linked(node),
            relayed: self.parts.network.route(node) == Some(Route::Relayed),
            today: self.parts.quotas.usage_today(Account::Member(node))?,
            ..self.parts.contacts.get(node).status.lock().clone()
        })
    }

    /// Asks a ticket's issuer how much the ticket would bring within `wanted`. This does not use the ticket up.
    pub async fn preview(&self, ticket: &Ticket, wanted: Scope) -> Result<Size> {
        self.joiner.preview(ticket, wanted).await
    }

    /// Redeems a ticket, and syncs with every member.
    /// With a guest's ticket, it fetches from the issuer instead, and remembers that node as a host.
    pub async fn join(&self, ticket: &Ticket, wanted: &Scope, watcher: Watcher<'_>) -> Result<Synced> {
        let before = self.totals();
        let synced = self.joiner.join(ticket, wanted, watcher).await?;
        self.fetch_share(before, synced, watcher).await
    }

    /// Tells the members that this node leaves, and forgets them. Gives whether any of them was told.
    /// Unless it is forced, the node stays in if no member can be reached.
    pub async fn leave(&self, is_forced: bool) -> Result<bool> {
        let is_told = self.joiner.leave(is_forced).await?;
        block_in_place(|| self.parts.keeper.knowledge.accept_losses())?;
        Ok(is_told)
    }

    /// Hands this node's place over to a new key, with which it must then be opened again. Gives whether any member
    /// was told. Unless it is forced, nothing changes if no member can be reached.
    pub async fn hand_over(&self, new_key: NodeId, is_forced: bool) -> Result<bool> {
        self.joiner.hand_over(new_key, is_forced).await
    }

    /// Asks the members which copies they have of these articles.
    pub async fn copies_at_members(&self, keys: &[ShortKey]) -> Vec<MemberCopies> {
        self.parts.keeper.comparer.ask_all(keys, ANSWER_PATIENCE).await
    }

    /// Fetches from every member and host in reach until level, and has each member fetch from this node.
    pub async fn sync(&self, watcher: Watcher<'_>) -> Result<Synced> {
        let before = self.totals();
        let synced = self.syncer.sync(watcher).await?;
        self.fetch_share(before, synced, watcher).await
    }

    /// Ends a sync: fetches the preferred copies that are still lacking, and this node's share if it has pledged.
    async fn fetch_share(&self, before: Report, mut synced: Synced, watcher: Watcher<'_>) -> Result<Synced> {
        let Parts { keeper, totals, federation, .. } = &self.parts;
        keeper.comparer.meet_preferences(ANSWER_PATIENCE).await?;
        if federation.knowledge.takes_part() {
            let lacking = totals.report_during(before, watcher, keeper.catch_up()).await?;
            synced.report.level &= lacking.is_empty();
            synced.unreached.extend(lacking);
            synced = totals.with_growth_since(before, synced);
        }
        keeper.inquirer.ask_trusted(ANSWER_PATIENCE).await;
        Ok(synced)
    }

    /// Gives a line for each member that answered the last sync but did not finish fetching from this node, with the
    /// reason. A second call gives nothing.
    pub fn take_unsent(&self) -> Vec<String> {
        self.syncer.take_unsent()
    }

    /// Fetches a part of the archive, wanted or not, and asks the members that are away to send theirs when they are back.
    pub async fn request(&self, scope: Scope, watcher: Watcher<'_>) -> Result<Synced> {
        self.syncer.request(scope, watcher).await
    }

    /// Fetches a part of the archive, wanted or not, from the members in reach.
    pub async fn fetch(&self, scope: Scope, watcher: Watcher<'_>) -> Result<Synced> {
        self.syncer.fetch(scope, watcher).await
    }

    /// Asks every member in reach for the articles that are damaged here. Gives a line for each member that failed.
    pub async fn repair(&self) -> Result<Vec<String>> {
        self.syncer.repair().await
    }

    /// Asks every member in reach for these articles, and stores them. Gives a line for each member that failed.
    pub async fn seek(&self, keys: Vec<ShortKey>) -> Result<Vec<String>> {
        self.syncer.seek(keys).await
    }

    /// Trades notices with every member in reach, and gives how many were reached.
    /// A node that is not serving calls this when it has something to tell, since it does not gossip.
    pub async fn tell_all(&self) -> Result<usize> {
        Ok(self.parts.roll_call.trade_with_all().await?.answered.len())
    }

    /// Asks every member in reach what it holds within `scope`, as far as this node may see that.
    pub async fn coverage(&self, scope: &Scope) -> Result<Coverage> {
        let absent = self.parts.keeper.take_census().await?;
        self.survey.run(scope, &absent).await
    }

    /// Asks every member what it holds of each shard, so that [`Federation::keeping`] is up to date.
    pub async fn take_census(&self) -> Result<()> {
        self.parts.keeper.take_census().await.map(drop)
    }

    /// The keys of this node's articles that no member in reach has.
    pub async fn last_copies(&self) -> Result<HashSet<ShortKey>> {
        let absent = self.parts.keeper.take_census().await?;
        self.survey.last_copies(&absent).await
    }

    /// Has each of these members show that it holds what it claims.
    pub async fn audit(&self, nodes: Vec<NodeId>) -> Result<Vec<Audit>> {
        self.parts.keeper.auditor.audit_each(nodes).await
    }

    /// Searches what this node and the members keep. Gives the results, and a line for each part out of reach.
    pub async fn search(&self, terms: &SearchTerms, scope: &Scope) -> Result<(SearchAnswer, Vec<String>)> {
        self.parts.read_through.search_all(terms, scope).await
    }

    /// What readers' views need in order to show the articles that other members keep.
    pub fn elsewhere(&self) -> Arc<dyn Elsewhere> {
        self.parts.read_through.clone()
    }
}
