//! Schedules all that is done to the nodes during a run: starts, posts, joins and faults.
//!
//! Every random choice is made, or gets its own generator, before the run starts. So the events do not depend on the
//! strategy.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compeer_peering::{mesh::Offer, now};
use compeer_protocol::{Route, Time, keeping::disk_cost};
use rand::{
    RngExt,
    seq::{IndexedRandom, index},
};
use tokio::{sync::oneshot, task::JoinSet, time::sleep};

use crate::{
    disputes::{play_coup, prefer_real_text, try_backdating},
    error::Error,
    profile::FOUNDER,
    random::{Random, random_for},
    scenario::{Burst, Coup, Outage, WrongClock, values::Share},
    script::ArticleKind,
    world::{RunningNode, World},
};

/// How long an event waits before it tries again, when the node that it needs is switched off.
const RETRY: Duration = Duration::from_secs(10);
const SHORTEST_OUTAGE: Duration = Duration::from_secs(1);
/// The pause between newcomers that are due to join at the same time.
const JOIN_PAUSE: Duration = Duration::from_secs(5);
/// The possible pauses between a forgery and its cancel: too short for the forgery to spread, about as long as that
/// takes, and far longer.
const FORGERS_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(100), Duration::from_secs(120)];
/// How many times a node that is subject to churn goes away.
const ABSENCES: u32 = 4;
const TIME_TO_JOIN: Duration = Duration::from_secs(3600);
/// How often a poster tries every member, before giving up.
const POSTING_ROUNDS: u32 = 10;

pub(crate) struct Scheduler {
    world: Arc<World>,
    random: Random,
    tasks: JoinSet<Result<(), Error>>,
}

impl Scheduler {
    /// Spawns a task for each event of the scenario, which sleeps until the event is due. Returns the tasks.
    pub(crate) fn schedule(world: &Arc<World>) -> JoinSet<Result<(), Error>> {
        let scenario = &world.scenario;
        let mut scheduler =
            Self { world: world.clone(), random: random_for("events", scenario.seed), tasks: JoinSet::new() };
        scheduler.add_starts();
        scheduler.add_posts();
        for (number, outage) in scenario.partition.iter().enumerate() {
            scheduler.add_partition(number, outage.get_ref());
        }
        for outage in &scenario.crash {
            scheduler.add_crashes(outage.get_ref());
        }
        for outage in &scenario.churn {
            scheduler.add_churn(outage.get_ref());
        }
        for burst in &scenario.takedown {
            scheduler.add_takedowns(burst.get_ref());
        }
        for fault in &scenario.clock {
            scheduler.add_wrong_clocks(fault.get_ref());
        }
        for burst in &scenario.censor {
            scheduler.add_censor(burst.get_ref());
        }
        scheduler.add_forgeries();
        scheduler.add_rivals();
        if let Some(coup) = scenario.coup {
            scheduler.add_coup(coup);
        }
        for outage in &scenario.death {
            scheduler.add_deaths(outage.get_ref());
        }
        if let Some(time) = scenario.keeping.as_ref().and_then(|keeping| keeping.founder_dies) {
            scheduler.at(time.0, |world| async move { world.kill(FOUNDER).await });
        }
        scheduler.tasks
    }

    /// Schedules an event for a time after the start of the run.
    fn at<F>(&mut self, time: Duration, event: impl FnOnce(Arc<World>) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), Error>> + Send,
    {
        let world = self.world.clone();
        let due = sleep(time);
        self.tasks.spawn(async move {
            due.await;
            event(world).await
        });
    }

    fn add_starts(&mut self) {
        let mut newcomers_due_at = BTreeMap::<Duration, u32>::new();
        for (node, profile) in self.world.profiles.clone().iter().enumerate() {
            let mut time = Duration::ZERO;
            if let Some(joins) = profile.kind.joins {
                let earlier_newcomers = newcomers_due_at.entry(joins.0).or_default();
                time = joins.0 + JOIN_PAUSE * *earlier_newcomers;
                *earlier_newcomers += 1;
            }
            let random = random_for("join", self.random.random());
            self.at(time, move |world| async move {
                world.switch_on(node)?;
                if world.profiles[node].is_newcomer() {
                    join(&world, node, random).await?;
                    world.witness.lock().note_disturbance(world.net.elapsed());
                }
                Ok(())
            });
        }
    }

    /// Schedules the arrival of each post, spam and article of junk at its first node.
    fn add_posts(&mut self) {
        let mut flood_entries = vec![None; self.world.scenario.flood.len()];
        for (article, &kind) in self.world.script.clone().kinds.iter().enumerate() {
            let (time, node) = match kind {
                ArticleKind::History | ArticleKind::Cancel => continue,
                ArticleKind::Post(time) | ArticleKind::Junk(time) => (time, self.pick_entry_node(article)),
                ArticleKind::Spam(time, flood) => {
                    // A flood enters at one node. Spam in a group that this node does not want goes to the founder.
                    let entry = match flood_entries[flood] {
                        Some(entry) => entry,
                        None => self.pick_entry_node(article),
                    };
                    flood_entries[flood] = Some(entry);
                    (time, if self.world.entry_nodes(article).contains(&entry) { entry } else { FOUNDER })
                }
            };
            self.at(time, move |world| async move {
                if world.scenario.keeping.is_some() {
                    post_where_possible(&world, node, article).await
                } else {
                    world.admit(node, &when_running(&world, node).await.site, &[article], Route::Feed)
                }
            });
        }
    }

    fn pick_entry_node(&mut self, article: usize) -> usize {
        self.world.entry_nodes(article).choose(&mut self.random).copied().unwrap_or(FOUNDER)
    }

    fn pick_nodes(&mut self, share: Share) -> Vec<usize> {
        let nodes = self.world.profiles.len();
        index::sample(&mut self.random, nodes, share.of(nodes)).into_vec()
    }

    fn pick_victims(&mut self, outage: &Outage) -> Vec<usize> {
        match outage.share {
            Some(share) => self.pick_nodes(share),
            None => outage.nodes.clone(),
        }
    }

    fn add_partition(&mut self, number: usize, outage: &Outage) {
        let nodes = self.pick_victims(outage);
        let lasts = outage.lasts.0;
        self.at(outage.at.0, move |world| async move {
            world.witness.lock().note_disturbance(world.net.elapsed() + lasts);
            world.net.switch_sides(number, &nodes);
            sleep(lasts).await;
            world.net.switch_sides(number, &nodes);
            Ok(())
        });
    }

    fn add_absence(&mut self, node: usize, at: Duration, lasts: Duration) {
        self.at(at, move |world| async move {
            world.witness.lock().note_disturbance(world.net.elapsed() + lasts);
            world.switch_off(node).await?;
            sleep(lasts.max(SHORTEST_OUTAGE)).await;
            world.switch_on(node)
        });
    }

    /// Spreads the deaths evenly over the outage. A share spares the founder, and newcomers that may not have joined yet.
    fn add_deaths(&mut self, outage: &Outage) {
        let profiles = self.world.profiles.clone();
        let is_mortal = |&node: &usize| {
            node != FOUNDER && profiles[node].kind.joins.is_none_or(|joins| joins.0 + TIME_TO_JOIN < outage.at.0)
        };
        let mortals: Vec<_> = (0..profiles.len()).filter(is_mortal).collect();
        let doomed = match outage.share {
            Some(share) => mortals.sample(&mut self.random, share.of(profiles.len())).copied().collect(),
            None => outage.nodes.clone(),
        };
        for (position, &node) in doomed.iter().enumerate() {
            let time = outage.at.0 + outage.lasts.0.mul_f64(position as f64 / doomed.len() as f64);
            self.at(time, move |world| async move { world.kill(node).await });
        }
    }

    fn add_crashes(&mut self, outage: &Outage) {
        for node in self.pick_victims(outage) {
            self.add_absence(node, outage.at.0, outage.lasts.0);
        }
    }

    fn add_churn(&mut self, outage: &Outage) {
        let slot = outage.lasts.0 / ABSENCES;
        for node in self.pick_victims(outage) {
            for n in 0..ABSENCES {
                let lasts = slot.mul_f64(self.random.random_range(0.0..0.67));
                let at = outage.at.0 + slot * n + (slot - lasts).mul_f64(self.random.random());
                self.add_absence(node, at, lasts);
            }
        }
    }

    /// Schedules the founder's takedowns. They may be of any articles, even ones that have not been written yet.
    fn add_takedowns(&mut self, burst: &Burst) {
        let all = self.world.script.articles.len();
        for article in index::sample(&mut self.random, all, burst.articles.0.min(all)) {
            let time = burst.time_at(self.random.random());
            self.at(time, move |world| async move {
                let founder = when_running(&world, FOUNDER).await;
                let key = world.script.articles[article].key();
                world.clocks[FOUNDER].during(|| founder.site.take_down(key, false))?;
                world.witness.lock().taken_down.insert(article);
                announce_takedown(&world, FOUNDER, &founder, article)
            });
        }
    }

    fn add_wrong_clocks(&mut self, fault: &WrongClock) {
        let &WrongClock { at, lasts, share, by } = fault;
        for node in self.pick_nodes(share) {
            self.add_absence(node, at.0, SHORTEST_OUTAGE);
            self.at(at.0, move |world| async move {
                world.clocks[node].step(by.0);
                sleep(lasts.0).await;
                world.clocks[node].step(-by.0);
                Ok(())
            });
        }
    }

    /// Schedules false takedowns: a node that nobody trusts tells the members that some articles are taken down.
    fn add_censor(&mut self, burst: &Burst) {
        let drawn = self.random.random_range(FOUNDER + 1..self.world.profiles.len());
        let censor = if drawn == self.world.arbiter() { FOUNDER } else { drawn };
        let all = self.world.script.articles.len();
        for article in index::sample(&mut self.random, all, burst.articles.0.min(all)) {
            let time = burst.time_at(self.random.random());
            self.at(time, move |world| async move {
                announce_takedown(&world, censor, &when_running(&world, censor).await, article)
            });
        }
    }

    /// Schedules each rival, and for one that is not just masked, the trusted operator's preference for the real text.
    fn add_rivals(&mut self) {
        for (&real, rival) in &self.world.script.clone().rivals {
            let entry = self.pick_entry_node(real);
            self.at(rival.time, move |world| async move {
                let text = &world.script.rivals[&real].text;
                world.admit_unwitnessed(entry, &when_running(&world, entry).await.site, [text], Route::Feed).map(drop)
            });
            if !rival.is_masked {
                let time = self.world.scenario.duration.0.mul_f64(self.random.random());
                self.at(time, move |world| async move { prefer_real_text(&world, real).await });
            }
        }
    }

    fn add_coup(&mut self, coup: Coup) {
        let [first, second] = ["coup", "backdating"].map(|purpose| random_for(purpose, self.random.random()));
        let twins = [(); 2].map(|()| self.world.twin_of_founder());
        self.at(Duration::ZERO, move |world| async move {
            let [for_coup, for_backdating] = twins;
            play_coup(&world, coup, &*for_coup?, first).await?;
            try_backdating(&world, &*for_backdating?, second)
        });
    }

    fn add_forgeries(&mut self) {
        for (&real, forgery) in &self.world.script.clone().forgeries {
            let entry = self.pick_entry_node(real);
            let pause = FORGERS_PAUSES.choose(&mut self.random).copied().unwrap_or_default();
            self.at(forgery.time, move |world| async move {
                let forgery = &world.script.forgeries[&real];
                world.admit_unwitnessed(
                    entry,
                    &when_running(&world, entry).await.site,
                    [&forgery.text],
                    Route::Feed,
                )?;
                sleep(pause).await;
                world.admit(entry, &when_running(&world, entry).await.site, &[forgery.cancel], Route::Feed)
            });
        }
    }
}

fn announce_takedown(world: &World, node: usize, running: &RunningNode, article: usize) -> Result<(), Error> {
    let Some((federation, _)) = &running.member else { return Ok(()) };
    Ok(world.clocks[node].during(|| federation.share_takedown(world.script.articles[article].key()))?)
}

/// Waits until a node is running, and returns it.
async fn when_running(world: &World, node: usize) -> RunningNode {
    loop {
        match world.running(node) {
            Some(running) => return running,
            None => sleep(RETRY).await,
        }
    }
}

/// Posts an article at a node, or else at the next one that is running and has room.
async fn post_where_possible(world: &World, first: usize, article: usize) -> Result<(), Error> {
    let mut nodes = world.entry_nodes(article);
    let position = nodes.partition_point(|&node| node < first);
    nodes.rotate_left(position);
    let bytes = world.script.articles[article].bytes().len() as u64;
    for _ in 0..POSTING_ROUNDS {
        for &node in &nodes {
            if let Some(RunningNode { site, .. }) = world.running(node)
                && site.store().check_room(2 * disk_cost(1, bytes)).is_ok()
            {
                return world.admit(node, &site, &[article], Route::Feed);
            }
        }
        sleep(RETRY).await;
    }
    Ok(())
}

/// Has a newcomer get a ticket from one member after another, until it has joined. It gives up at once if it can reach
/// no member who could invite it.
async fn join(world: &World, node: usize, mut random: Random) -> Result<(), Error> {
    let profile = &world.profiles[node];
    if !profile.is_member {
        return Ok(());
    }
    let may_invite = |&other: &usize| {
        let inviter = &world.profiles[other];
        let is_to_be_revoked = other == FOUNDER && world.scenario.coup.is_some();
        !is_to_be_revoked
            && inviter.is_member
            && !inviter.is_newcomer()
            && inviter.is_unlimited()
            && profile.can_reach(other)
    };
    let inviters: Vec<_> = (0..world.profiles.len()).filter(may_invite).collect();
    while let Some(&inviter) = inviters.choose(&mut random) {
        let Some((federation, mesh)) = when_running(world, node).await.member else { break };
        if !federation.members().is_empty() {
            world.witness.lock().joined.insert(node);
            break;
        }
        drop(federation);
        let offer = Offer { grant: profile.configured_grant(), expires: now().plus(Time::DAY_S), uses: 1 };
        let mut ticket = None;
        if let Some((inviters_federation, _)) = world.running(inviter).and_then(|running| running.member)
            && inviters_federation.roster().is_in()
        {
            ticket = Some(world.clocks[inviter].during(|| inviters_federation.invite(offer, Vec::new()))?);
        }
        let wanted = profile.requested_scope();
        // The attempt runs as one of the node's tasks, so that a crash ends it. Either way `done` is dropped.
        let (done, ended) = oneshot::channel::<()>();
        world.spawn_on(node, async move {
            if let Some(ticket) = ticket {
                mesh.join(&ticket, &wanted, &|_| ()).await.ok();
            }
            drop(done);
        });
        ended.await.ok();
        sleep(RETRY).await;
    }
    Ok(())
}
