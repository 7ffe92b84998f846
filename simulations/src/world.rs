//! The nodes of a run: each is the real thing, on a disk in memory.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytesize::ByteSize;
use compeer_peering::{
    Limits, NntpPeer, Scrub, Settings, Simulated, Site, Upkeep, WallClock,
    mesh::{Federation, MemberRules, Mesh, MeshRules, Recruit, Role, convene},
    nntp::Outfeeds,
    now, parse_toml,
};
use compeer_protocol::{Article, Edition, Grade, Route, Scope, Source};
use compeer_store::{Arrival, Mark, MemoryDisk, Origin, Outcome, Store};
use parking_lot::Mutex;
use rand::{RngExt, seq::IndexedRandom};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    Error, Scenario, Strategy,
    cast::{FOUNDER, Part, cast},
    network::{FeedDialer, MeshPort, Net, take_feeds},
    random_for,
    scenario::Defect,
    script::{Birth, START, Script},
    witness::{OUTSIDE, Witness},
};

/// No article of a run is that old, so only a wrong clock makes it erase anything.
const RETENTION: &str = "max_age = '50y'";
const RESTLESS_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct World {
    pub(crate) scenario: Scenario,
    pub(crate) strategy: Strategy,
    pub(crate) script: Arc<Script>,
    pub(crate) parts: Arc<[Part]>,
    /// By node and article, whatever the edition.
    pub(crate) wants: Vec<Vec<bool>>,
    pub(crate) net: Arc<Net>,
    pub(crate) witness: Arc<Mutex<Witness>>,
    pub(crate) clocks: Vec<WallClock>,
    machines: Vec<Mutex<Machine>>,
}

struct Machine {
    disk: Arc<MemoryDisk>,
    /// As it was at the start, for a forgetful node.
    old_disk: Option<Arc<MemoryDisk>>,
    /// The faults that keep it off just now. Not having started is one.
    outages: u32,
    /// What setting up has left open for its first start.
    opened: Option<Opened>,
    running: Option<(Running, JoinSet<()>)>,
}

type Opened = (Arc<Site>, Option<Arc<Federation>>);

#[derive(Clone)]
pub(crate) struct Running {
    pub(crate) site: Arc<Site>,
    pub(crate) member: Option<(Arc<Federation>, Arc<Mesh>)>,
    /// Only where clocks go wrong, since it wakes every few seconds.
    upkeep: Option<Arc<Upkeep>>,
}

impl World {
    /// Every node has its history, and those that are there from the start are a federation. None is running.
    pub(crate) fn new(scenario: &Scenario, strategy: Strategy) -> Result<(Arc<Self>, Simulated), Error> {
        let simulated = Simulated::begin(START, scenario.seed);
        let script = Arc::new(Script::of(scenario)?);
        let (parts, blank): (Arc<[_]>, _) = (cast(scenario, strategy, &script.groups).into(), MemoryDisk::default());
        let machine =
            |_| Mutex::new(Machine { disk: blank.copy(), old_disk: None, outages: 1, opened: None, running: None });
        let world = Self {
            scenario: scenario.clone(),
            strategy,
            wants: parts.iter().map(|part| script.within(&part.wants)).collect(),
            net: Net::new(scenario, parts.clone()),
            witness: Arc::new(Mutex::new(Witness::new(script.clone(), parts.clone()))),
            clocks: parts.iter().map(|_| WallClock::default()).collect(),
            machines: parts.iter().map(machine).collect(),
            script,
            parts,
        };
        world.set_up().map(|()| (Arc::new(world), simulated))
    }

    fn set_up(&self) -> Result<(), Error> {
        let open = |node: usize| self.open(node, &self.machines[node].lock().disk);
        let opened = (0..self.parts.len()).map(open).collect::<Result<Vec<_>, _>>()?;
        for (node, history) in self.deal_history().into_iter().enumerate() {
            self.admit(node, &opened[node].0, &history, Route::Import)?;
            if !self.scenario.clock.is_empty() {
                let rule = parse_toml(RETENTION).expect("it is a rule");
                opened[node].0.try_retention(&[rule], true, &|_, _| true)?;
            }
        }
        let founding = self.parts.iter().zip(&opened).filter(|(part, _)| part.kind.joins.is_none());
        let mut recruits = founding.filter_map(|(part, (_, federation))| {
            Some(Recruit { node: federation.as_ref()?, grant: part.set_up().0, wanted: part.asks() })
        });
        if let Some(founder) = recruits.next() {
            convene(founder.node, &recruits.collect::<Vec<_>>())?;
        }
        for ((machine, part), opened) in self.machines.iter().zip(&*self.parts).zip(opened) {
            let machine = &mut *machine.lock();
            machine.old_disk = (part.kind.defect == Some(Defect::Forgetful)).then(|| machine.disk.copy());
            machine.opened = Some(opened);
        }
        Ok(())
    }

    /// The honest nodes that want an article and are there from the start. The founder is always one.
    pub(crate) fn homes_for(&self, article: usize) -> Vec<usize> {
        let is_fit = |&node: &usize| {
            self.wants[node][article] && self.parts[node].is_honest() && self.parts[node].kind.joins.is_none()
        };
        (0..self.parts.len()).filter(is_fit).collect()
    }

    /// What each node starts with.
    fn deal_history(&self) -> Vec<Vec<usize>> {
        let (random, mut hands) = (&mut random_for("history", self.scenario.seed), vec![Vec::new(); self.parts.len()]);
        for article in (0..self.script.articles.len()).take_while(|&n| self.script.articles[n].1 == Birth::History) {
            let homes: Vec<_> =
                self.homes_for(article).sample(random, self.scenario.workload.copies.0).copied().collect();
            for (node, part) in self.parts.iter().enumerate().filter(|&(node, _)| self.wants[node][article]) {
                if homes.contains(&node) || random.random_bool(part.kind.holds.0) {
                    hands[node].push(article);
                }
            }
        }
        hands
    }

    /// Gives a node articles from outside the network, by import or as news.
    pub(crate) fn admit(&self, node: usize, site: &Site, articles: &[usize], route: Route) -> Result<(), Error> {
        let outcomes = self.give(node, site, articles.iter().map(|&n| &self.script.articles[n].0), route)?;
        let mut witness = self.witness.lock();
        for (&article, _) in articles.iter().zip(outcomes).filter(|(_, outcome)| *outcome == Outcome::Stored) {
            witness.note_acknowledged(node, article, self.net.clock());
        }
        Ok(())
    }

    /// The same for any texts, without telling the witness.
    pub(crate) fn give<'a>(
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
            let (name, (grant, groups)) = (&self.parts[peer].name, self.parts[peer].set_up());
            let (to, history) = (name.as_str().parse().ok(), self.strategy != Strategy::Nntp);
            (name.clone(), NntpPeer { to, groups, edition: grant.edition, history, ..NntpPeer::default() })
        };
        Settings {
            name: self.parts[node].name.clone(),
            limits: Limits { min_free: ByteSize(0), ..Limits::default() },
            policy: Default::default(),
            curation: Default::default(),
            gate: Default::default(),
            peers: self.parts[node].peers.iter().map(feed).collect(),
            mesh: MeshRules { links: self.scenario.network.links.0 as u8, ..MeshRules::default() },
            members: BTreeMap::from([(
                self.parts[FOUNDER].id,
                MemberRules { trusted: true, ..MemberRules::default() },
            )]),
        }
    }

    fn open(&self, node: usize, disk: &Arc<MemoryDisk>) -> Result<Opened, Error> {
        let (site, part) = (Site::new(Store::in_memory(disk, now())?, self.settings(node))?, &self.parts[node]);
        let federation = part.is_member.then(|| Federation::open(site.clone(), part.identity.clone())).transpose()?;
        Ok((site, federation))
    }

    pub(crate) fn running(&self, node: usize) -> Option<Running> {
        self.machines[node].lock().running.as_ref().map(|(running, _)| running.clone())
    }

    /// Ends one outage. If it was the last, the node starts.
    pub(crate) fn switch_on(&self, node: usize) -> Result<(), Error> {
        let machine = &mut *self.machines[node].lock();
        machine.outages -= 1;
        if machine.outages > 0 { Ok(()) } else { self.clocks[node].during(|| self.start(node, machine)) }
    }

    fn start(&self, node: usize, machine: &mut Machine) -> Result<(), Error> {
        let (part, clock) = (&self.parts[node], &self.clocks[node]);
        let (site, federation) = machine.opened.take().map_or_else(|| self.open(node, &machine.disk), Ok)?;
        let mut tasks = JoinSet::new();
        self.net.set_up(node, true);
        self.witness.lock().review(node, site.store(), self.net.clock())?;
        tasks.spawn(watch(self.witness.clone(), self.net.clone(), node, site.clone()));
        if !part.peers.is_empty() {
            let feeds = Outfeeds::with_dialer(site.clone(), Arc::new(FeedDialer(self.net.clone(), node)))?;
            tasks.spawn(clock.over(feeds.run(true)));
            tasks.spawn(clock.over(take_feeds(self.net.clone(), node, site.clone())));
        }
        let member = federation.map(|federation| {
            let (port, incoming) = MeshPort::open(&self.net, node);
            (federation.clone(), Mesh::start_on(federation, Role { listen: None, is_serving: true }, port, incoming))
        });
        if let Some((_, mesh)) = member.clone().filter(|_| part.kind.defect == Some(Defect::Restless)) {
            tasks.spawn(async move {
                loop {
                    mesh.sync(&|_| ()).await.ok();
                    sleep(RESTLESS_PAUSE).await;
                }
            });
        }
        let upkeep = (!self.scenario.clock.is_empty()).then(|| Upkeep::new(site.clone()));
        if let Some(upkeep) = &upkeep {
            upkeep.start(None, Scrub::default());
        }
        machine.running = Some((Running { site, member, upkeep }, tasks));
        Ok(())
    }

    /// Has the witness look at all that a node holds, and at whether any of its tasks has panicked.
    pub(crate) fn review(&self, node: usize, site: &Site) -> Result<(), Error> {
        if let Some(failure) = site.tasks().failures().pop() {
            return Err(
                std::io::Error::other(format!("at node {node}, {} panicked: {}", failure.task, failure.cause)).into()
            );
        }
        Ok(self.witness.lock().review(node, site.store(), self.net.clock())?)
    }

    /// Runs work on a node, until it ends or the node does.
    pub(crate) fn spawn_on(&self, node: usize, work: impl Future<Output = ()> + Send + 'static) {
        if let Some((_, tasks)) = &mut self.machines[node].lock().running {
            tasks.spawn(self.clocks[node].over(work));
        }
    }

    /// Pulls the plug. It must stay out for a moment, for the node's tasks to end.
    pub(crate) async fn switch_off(&self, node: usize) -> Result<(), Error> {
        let running = {
            let machine = &mut *self.machines[node].lock();
            machine.outages += 1;
            machine.disk = machine.old_disk.as_ref().map_or(machine.disk.clone(), |old| old.copy());
            machine.opened = machine.opened.take().filter(|_| machine.old_disk.is_none());
            machine.running.take()
        };
        let Some((Running { site, member, upkeep }, _)) = running else { return Ok(()) };
        self.net.set_up(node, false);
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

/// Tells the witness of each change at a node.
fn watch(witness: Arc<Mutex<Witness>>, net: Arc<Net>, node: usize, site: Arc<Site>) -> impl Future<Output = ()> {
    let (mut news, mut mark): (_, Mark) = (site.news(), site.store().last_mark());
    async move {
        loop {
            news.changed().await;
            mark = witness.lock().follow(node, site.store(), mark, net.clock()).expect("memory can always be read");
        }
    }
}
