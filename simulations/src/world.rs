//! The nodes of a run, and the means to start and stop them. Each node runs the real code, on a disk in memory.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytesize::ByteSize;
use compeer_peering::{
    Limits, NntpPeer, Scrub, Settings, Simulated, Site, Upkeep, WallClock,
    mesh::{Federation, MemberRules, Mesh, MeshRules, Recruit, Role, convene},
    nntp::Outfeeds,
    now, parse_toml,
};
use compeer_protocol::{
    Article, Edition, Grade, Route, Scope, Source,
    keeping::KeepingRules,
    mesh::{Act, NodeId},
};
use compeer_store::{Arrival, Change, MemoryDisk, Origin, Outcome, Store};
use parking_lot::Mutex;
use rand::{RngExt, seq::IndexedRandom};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    error::Error,
    keeping::note_death,
    network::{
        feeds::{FeedDialer, take_feeds},
        mesh::MeshPort,
        net::Net,
    },
    profile::{FOUNDER, NodeProfile, draw_profiles},
    random::random_for,
    scenario::{Defect, Scenario, Strategy},
    script::{ArticleKind, START, Script},
    witness::{OUTSIDE, Witness},
};

/// The retention rule that nodes get when clocks go wrong. No article of a run is that old, so only a wrong clock could
/// make the rule erase anything.
const RETENTION: &str = "max_age = '50y'";
/// The pause between the syncs of a node that has the defect `restless`.
const RESTLESS_PAUSE: Duration = Duration::from_secs(1);

/// Everything in one run: the nodes, their network, and the witness that watches them.
pub(crate) struct World {
    pub(crate) scenario: Scenario,
    pub(crate) strategy: Strategy,
    pub(crate) script: Arc<Script>,
    pub(crate) profiles: Arc<[NodeProfile]>,
    /// Whether a node wants an article, whatever the article's edition. It is indexed by node and then by article.
    pub(crate) wants: Vec<Vec<bool>>,
    pub(crate) net: Arc<Net>,
    pub(crate) witness: Arc<Mutex<Witness>>,
    pub(crate) clocks: Vec<WallClock>,
    /// The nodes that are to be stewards, the founder first.
    pub(crate) stewards: Vec<usize>,
    machines: Vec<Mutex<Machine>>,
}

/// The disk of one node, and the node itself while it runs.
struct Machine {
    disk: Arc<MemoryDisk>,
    /// A copy of the disk as it was at the start, to which a crash takes a node with the defect `forgetful` back.
    initial_disk: Option<Arc<MemoryDisk>>,
    /// How many faults keep the node switched off just now. Not having started yet counts as one.
    outages: u32,
    /// The site and federation as setting up left them open, so that the node's first start need not open them again.
    opened: Option<OpenedNode>,
    running: Option<(RunningNode, JoinSet<()>)>,
}

/// A node whose store is open, but whose tasks have not been started.
struct OpenedNode {
    site: Arc<Site>,
    federation: Option<Arc<Federation>>,
}

#[derive(Clone)]
pub(crate) struct RunningNode {
    pub(crate) site: Arc<Site>,
    pub(crate) member: Option<(Arc<Federation>, Arc<Mesh>)>,
    /// The task that applies retention. It runs only in scenarios with wrong clocks, because it wakes every few
    /// seconds.
    upkeep: Option<Arc<Upkeep>>,
}

impl World {
    /// Makes the world, with no node running yet. Every node has its share of the history, and all members but the
    /// newcomers already form a federation.
    pub(crate) fn new(scenario: &Scenario, strategy: Strategy) -> Result<(Arc<Self>, Simulated), Error> {
        let simulated = Simulated::begin(START, scenario.seed);
        let script = Arc::new(Script::of(scenario)?);
        let profiles: Arc<[_]> = draw_profiles(scenario, strategy, &script.groups).into();
        let is_fit = |&node: &usize| {
            let profile = &profiles[node];
            profile.is_member && profile.is_honest() && !profile.is_newcomer() && profile.kind.defect.is_none()
        };
        let seats = scenario.coup.map_or(1, |coup| coup.stewards.0);
        let stewards: Vec<_> = (0..profiles.len()).filter(is_fit).take(seats).collect();
        if scenario.coup.is_some() && stewards.len() < seats {
            return Err(
                std::io::Error::other("[coup] has more stewards than there are honest members at the start").into()
            );
        }
        let blank = MemoryDisk::default();
        let machine =
            |_| Mutex::new(Machine { disk: blank.copy(), initial_disk: None, outages: 1, opened: None, running: None });
        let world = Self {
            scenario: scenario.clone(),
            strategy,
            wants: profiles.iter().map(|profile| script.within(&profile.wants)).collect(),
            net: Net::new(scenario, profiles.clone()),
            witness: Arc::new(Mutex::new(Witness::new(script.clone(), profiles.clone(), scenario))),
            clocks: profiles.iter().map(|_| WallClock::default()).collect(),
            machines: profiles.iter().map(machine).collect(),
            stewards,
            script,
            profiles,
        };
        world.set_up()?;
        Ok((Arc::new(world), simulated))
    }

    fn set_up(&self) -> Result<(), Error> {
        let mut nodes = Vec::new();
        for (node, machine) in self.machines.iter().enumerate() {
            nodes.push(self.open(node, &machine.lock().disk)?);
        }
        for (node, history) in self.draw_histories().into_iter().enumerate() {
            self.admit(node, &nodes[node].site, &history, Route::Import)?;
            if !self.scenario.clock.is_empty() {
                let rule = parse_toml(RETENTION).expect("it is a rule");
                nodes[node].site.try_retention(&[rule], true, &|_, _| true)?;
            }
        }
        for (profile, opened) in self.profiles.iter().zip(&nodes) {
            if let (Some(federation), Some(pledge)) = (&opened.federation, &profile.pledge) {
                federation.set_pledge(Some(pledge.clone()))?;
            }
        }
        self.found_federation(&nodes)?;
        for (node, opened) in nodes.into_iter().enumerate() {
            let machine = &mut *self.machines[node].lock();
            if self.profiles[node].kind.defect == Some(Defect::Forgetful) {
                machine.initial_disk = Some(machine.disk.copy());
            }
            machine.opened = Some(opened);
        }
        Ok(())
    }

    /// Makes a federation of all the members but the newcomers, without any traffic on the network.
    fn found_federation(&self, nodes: &[OpenedNode]) -> Result<(), Error> {
        let mut members = Vec::new();
        for (profile, opened) in self.profiles.iter().zip(nodes) {
            if !profile.is_newcomer()
                && let Some(federation) = &opened.federation
            {
                members.push(Recruit {
                    node: federation,
                    grant: profile.configured_grant(),
                    wanted: profile.requested_scope(),
                });
            }
        }
        if let Some((founder, recruits)) = members.split_first() {
            if let Some(keeping) = &self.scenario.keeping {
                founder.node.ask_for(&founder.wanted)?;
                let KeepingRules { copies, grace_s } = keeping.rules();
                founder.node.vote(Act::Rules { copies: Some(copies), grace_s: Some(grace_s) })?;
            }
            convene(founder.node, recruits)?;
        }
        Ok(())
    }

    /// Returns the nodes at which an article may enter the network: those that want it or pledge, are honest, and are there from
    /// the start. The founder is one of them for any article in the script's groups.
    pub(crate) fn entry_nodes(&self, article: usize) -> Vec<usize> {
        let can_be_entry = |&node: &usize| {
            let profile = &self.profiles[node];
            let takes_anything = profile.pledge.is_some() && profile.is_unlimited();
            (self.wants[node][article] || takes_anything) && profile.is_honest() && !profile.is_newcomer()
        };
        (0..self.profiles.len()).filter(can_be_entry).collect()
    }

    /// Returns, for each node, the articles that it holds when the run starts.
    fn draw_histories(&self) -> Vec<Vec<usize>> {
        let random = &mut random_for("history", self.scenario.seed);
        let mut histories = vec![Vec::new(); self.profiles.len()];
        let history_length = self.script.kinds.iter().take_while(|&&kind| kind == ArticleKind::History).count();
        let shards = &self.scenario.workload.shards;
        let mut named = shards.iter().flat_map(|shard| std::iter::repeat_n(&shard.holders, shard.articles.0));
        for article in 0..history_length {
            let holders = match named.next() {
                Some(holders) => holders.clone(),
                None => self.entry_nodes(article).sample(random, self.scenario.workload.copies.0).copied().collect(),
            };
            let may_hold = |&(node, _): &(usize, _)| self.wants[node][article] || holders.contains(&node);
            for (node, profile) in self.profiles.iter().enumerate().filter(may_hold) {
                if holders.contains(&node) || random.random_bool(profile.kind.holds.0) {
                    histories[node].push(article);
                }
            }
        }
        histories
    }

    /// Gives a node articles of the script from outside the network, and tells the witness which of them it stored.
    pub(crate) fn admit(&self, node: usize, site: &Site, articles: &[usize], route: Route) -> Result<(), Error> {
        let outcomes = self.admit_unwitnessed(node, site, articles.iter().map(|&n| &self.script.articles[n]), route)?;
        let mut witness = self.witness.lock();
        for (&article, outcome) in articles.iter().zip(outcomes) {
            // What a founder takes in may reach nobody before the stewards revoke it.
            let is_stranded = node == FOUNDER && self.scenario.coup.is_some();
            if self.script.rivals.contains_key(&article) && !is_stranded {
                witness.contested.insert(article);
            }
            if outcome == Outcome::Stored {
                witness.note_acknowledged(node, article, self.net.elapsed());
            }
        }
        Ok(())
    }

    /// Gives a node any articles from outside the network, without telling the witness.
    pub(crate) fn admit_unwitnessed<'a>(
        &self,
        node: usize,
        site: &Site,
        texts: impl IntoIterator<Item = &'a Article>,
        route: Route,
    ) -> Result<Vec<Outcome>, Error> {
        let origin = Origin { source: Source::new(route, OUTSIDE), live: route == Route::Feed, grade: Grade::Mixed };
        let may_list = Arc::new(Scope::of(Edition::Raw));
        let arrivals = texts.into_iter().map(|text| Arrival::new(text.clone(), origin.clone(), may_list.clone()));
        Ok(self.clocks[node].during(|| site.admit(arrivals.collect()))?)
    }

    fn settings(&self, node: usize) -> Settings {
        let feed = |&peer: &usize| {
            let peer = &self.profiles[peer];
            let rules = NntpPeer {
                to: peer.name.as_str().parse().ok(),
                groups: peer.configured_groups(),
                edition: peer.configured_grant().edition,
                history: self.strategy != Strategy::Nntp,
                ..NntpPeer::default()
            };
            (peer.name.clone(), rules)
        };
        Settings {
            name: self.profiles[node].name.clone(),
            limits: Limits { min_free: ByteSize(0), ..Limits::default() },
            policy: Default::default(),
            curation: Default::default(),
            gate: Default::default(),
            peers: self.profiles[node].peers.iter().map(feed).collect(),
            mesh: MeshRules { links: self.scenario.network.links.0 as u8, ..MeshRules::default() },
            members: self.member_rules(node),
        }
    }

    fn member_rules(&self, node: usize) -> BTreeMap<NodeId, MemberRules> {
        let trusted = (self.profiles[self.arbiter()].id, MemberRules { trusted: true, ..MemberRules::default() });
        let blocked =
            |&other: &usize| (self.profiles[other].id, MemberRules { blocked: true, ..MemberRules::default() });
        match self.profiles[node].kind.defect {
            Some(Defect::Distrustful) => BTreeMap::new(),
            Some(Defect::Loyal) => self.stewards.iter().skip(1).map(blocked).collect(),
            _ => BTreeMap::from([trusted]),
        }
    }

    /// The node whose takedowns and preferences all others obey. That is the founder, unless it is to turn hostile.
    pub(crate) fn arbiter(&self) -> usize {
        self.stewards.last().copied().unwrap_or(FOUNDER)
    }

    /// Opens a copy of the founder as it is now, which is on no network.
    pub(crate) fn twin_of_founder(&self) -> Result<Arc<Federation>, Error> {
        let disk = self.machines[FOUNDER].lock().disk.copy();
        Ok(self.open(FOUNDER, &disk)?.federation.expect("the founder of a coup is a member"))
    }

    fn open(&self, node: usize, disk: &Arc<MemoryDisk>) -> Result<OpenedNode, Error> {
        let profile = &self.profiles[node];
        let site = Site::new(Store::in_memory(disk, now())?, self.settings(node))?;
        let federation =
            if profile.is_member { Some(Federation::open(site.clone(), profile.identity.clone())?) } else { None };
        Ok(OpenedNode { site, federation })
    }

    pub(crate) fn running(&self, node: usize) -> Option<RunningNode> {
        self.machines[node].lock().running.as_ref().map(|(running, _)| running.clone())
    }

    /// Ends one of a node's outages, and starts the node if that was the last.
    pub(crate) fn switch_on(&self, node: usize) -> Result<(), Error> {
        let machine = &mut *self.machines[node].lock();
        machine.outages -= 1;
        if machine.outages > 0 { Ok(()) } else { self.clocks[node].during(|| self.start(node, machine)) }
    }

    fn start(&self, node: usize, machine: &mut Machine) -> Result<(), Error> {
        let profile = &self.profiles[node];
        let clock = &self.clocks[node];
        let OpenedNode { site, federation } = match machine.opened.take() {
            Some(opened) => opened,
            None => self.open(node, &machine.disk)?,
        };
        let mut tasks = JoinSet::new();
        self.net.plug_in(node);
        self.witness.lock().review(node, site.store(), self.net.elapsed())?;
        tasks.spawn(watch(self.witness.clone(), self.net.clone(), node, site.clone()));
        if !profile.peers.is_empty() {
            let feeds = Outfeeds::with_dialer(site.clone(), Arc::new(FeedDialer { net: self.net.clone(), node }))?;
            tasks.spawn(clock.over(feeds.run(true)));
            tasks.spawn(clock.over(take_feeds(self.net.clone(), node, site.clone())));
        }
        let mut member = None;
        if let Some(federation) = federation {
            let (port, incoming) = MeshPort::open(&self.net, node);
            let is_serving = profile.kind.defect != Some(Defect::Idle);
            let mesh = Mesh::start_on(federation.clone(), Role { listen: None, is_serving }, port, incoming);
            match profile.kind.defect {
                Some(Defect::Restless) => drop(tasks.spawn(sync_endlessly(mesh.clone()))),
                Some(Defect::Hasty) => drop(tasks.spawn(shed_hastily(self.script.clone(), site.clone()))),
                Some(Defect::Overfull) => site.store().limit_size(None),
                _ => {}
            }
            member = Some((federation, mesh));
        }
        let upkeep = if self.scenario.clock.is_empty() { None } else { Some(Upkeep::new(site.clone())) };
        if let Some(upkeep) = &upkeep {
            upkeep.start(None, Scrub::default());
        }
        machine.running = Some((RunningNode { site, member, upkeep }, tasks));
        Ok(())
    }

    /// Fails if any of a node's tasks has panicked. Otherwise it has the witness inspect all that the node holds.
    pub(crate) fn review(&self, node: usize, site: &Site) -> Result<(), Error> {
        if let Some(failure) = site.tasks().failures().pop() {
            let message = format!("at node {node}, {} panicked: {}", failure.task, failure.cause);
            return Err(std::io::Error::other(message).into());
        }
        Ok(self.witness.lock().review(node, site.store(), self.net.elapsed())?)
    }

    /// Runs work as one of a node's tasks, so that it ends if the node is switched off. It does nothing if the node is
    /// not running.
    pub(crate) fn spawn_on(&self, node: usize, work: impl Future<Output = ()> + Send + 'static) {
        if let Some((_, tasks)) = &mut self.machines[node].lock().running {
            tasks.spawn(self.clocks[node].over(work));
        }
    }

    /// Switches a node off for good.
    pub(crate) async fn kill(&self, node: usize) -> Result<(), Error> {
        self.switch_off(node).await?;

        note_death(&mut self.witness.lock(), node, self.net.elapsed());
        Ok(())
    }

    /// Begins an outage, as a power cut would. The node must stay off for a moment, so that its tasks can end.
    pub(crate) async fn switch_off(&self, node: usize) -> Result<(), Error> {
        let running = {
            let machine = &mut *self.machines[node].lock();
            machine.outages += 1;
            if let Some(initial_disk) = &machine.initial_disk {
                machine.disk = initial_disk.copy();
                machine.opened = None;
            }
            machine.running.take()
        };
        let Some((RunningNode { site, member, upkeep }, _)) = running else { return Ok(()) };
        self.net.unplug(node);
        self.review(node, &site)?;
        if let Some(upkeep) = upkeep {
            upkeep.stop();
        }
        if let Some((_, mesh)) = member {
            mesh.stop().await;
        }
        Ok(())
    }
}

/// Behaves as a node with the defect `restless` does, which the quiet check must notice.
async fn sync_endlessly(mesh: Arc<Mesh>) {
    loop {
        mesh.sync(&|_| ()).await.ok();
        sleep(RESTLESS_PAUSE).await;
    }
}

/// Behaves as a node with the defect `hasty` does, which the loss check must notice.
async fn shed_hastily(script: Arc<Script>, site: Arc<Site>) {
    let keys = (0..script.articles.len()).map(|article| script.key(article)).collect();
    site.store().change(vec![Change::Shed(keys)], now()).expect("memory can always be written");
}

/// Returns a task that tells the witness of each change at a node, from the time of this call on.
fn watch(witness: Arc<Mutex<Witness>>, net: Arc<Net>, node: usize, site: Arc<Site>) -> impl Future<Output = ()> {
    let mut news = site.news();
    let mut mark = site.store().last_mark();
    async move {
        loop {
            news.changed().await;
            mark = witness.lock().follow(node, site.store(), mark, net.elapsed()).expect("memory can always be read");
        }
    }
}
