//! What is done to a network: starts, posts, joins and faults. All chance is drawn before the run.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compeer_peering::{mesh::Offer, now};
use compeer_protocol::{Route, Time};
use rand::{
    RngExt,
    seq::{IndexedRandom, index},
};
use tokio::{sync::oneshot, task::JoinSet, time::sleep};

use crate::{
    Error, Random,
    cast::FOUNDER,
    random_for,
    scenario::{Burst, Outage, Share, WrongClock},
    script::Birth,
    world::{Running, World},
};

/// How soon someone tries again who finds a node off.
const RETRY: Duration = Duration::from_secs(10);
const SHORTEST_OUTAGE: Duration = Duration::from_secs(1);
/// Between newcomers that are due at the same time.
const JOIN_PAUSE: Duration = Duration::from_secs(5);
/// Between a forgery and its cancel: too short for it to spread, about as long as that takes, and far longer.
const FORGERS_PAUSES: [Duration; 3] = [Duration::ZERO, Duration::from_millis(100), Duration::from_secs(120)];
/// Times that a churning node goes away.
const ABSENCES: u32 = 4;

pub(crate) struct Events {
    world: Arc<World>,
    random: Random,
    tasks: JoinSet<Result<(), Error>>,
}

impl Events {
    pub(crate) fn schedule(world: &Arc<World>) -> JoinSet<Result<(), Error>> {
        let scenario = &world.scenario;
        let mut events =
            Self { world: world.clone(), random: random_for("events", scenario.seed), tasks: JoinSet::new() };
        events.starts();
        events.posts();
        scenario.partition.iter().enumerate().for_each(|(n, outage)| events.partition(n, outage.get_ref()));
        scenario.crash.iter().for_each(|outage| events.crash(outage.get_ref()));
        scenario.churn.iter().for_each(|outage| events.churn(outage.get_ref()));
        scenario.takedown.iter().for_each(|burst| events.takedowns(burst.get_ref()));
        scenario.clock.iter().for_each(|fault| events.wrong_clocks(fault.get_ref()));
        scenario.censor.iter().for_each(|burst| events.censor(burst.get_ref()));
        events.forgeries();
        events.tasks
    }

    fn at<F>(&mut self, time: Duration, event: impl FnOnce(Arc<World>) -> F + Send + 'static)
    where
        F: Future<Output = Result<(), Error>> + Send,
    {
        let (world, due) = (self.world.clone(), sleep(time));
        self.tasks.spawn(async move {
            due.await;
            event(world).await
        });
    }

    fn starts(&mut self) {
        let mut newcomers = BTreeMap::<_, u32>::new();
        for (node, part) in self.world.parts.clone().iter().enumerate() {
            let time = part.kind.joins.map_or(Duration::ZERO, |joins| {
                joins.0 + JOIN_PAUSE * *newcomers.entry(joins.0).and_modify(|earlier| *earlier += 1).or_default()
            });
            let random = random_for("join", self.random.random());
            self.at(time, move |world| async move {
                world.switch_on(node)?;
                if world.parts[node].kind.joins.is_some() { join(&world, node, random).await } else { Ok(()) }
            });
        }
    }

    fn posts(&mut self) {
        let mut doors = vec![None; self.world.scenario.flood.len()];
        for (article, &(_, birth)) in self.world.script.clone().articles.iter().enumerate() {
            let mut home = || self.world.homes_for(article).choose(&mut self.random).copied().unwrap_or(FOUNDER);
            let (time, node) = match birth {
                Birth::History | Birth::Cancel => continue,
                Birth::Post(time) | Birth::Junk(time) => (time, home()),
                // A flood comes in by one door, if that one takes the group.
                Birth::Spam(time, flood) => match *doors[flood].get_or_insert_with(&mut home) {
                    door if self.world.wants[door][article] => (time, door),
                    _ => (time, FOUNDER),
                },
            };
            self.at(time, move |world| async move {
                world.admit(node, &when_running(&world, node).await.site, &[article], Route::Feed)
            });
        }
    }

    fn some_nodes(&mut self, share: Share) -> Vec<usize> {
        let nodes = self.world.parts.len();
        index::sample(&mut self.random, nodes, share.of(nodes)).into_vec()
    }

    fn partition(&mut self, number: usize, outage: &Outage) {
        let (nodes, lasts) = (self.some_nodes(outage.share), outage.lasts.0);
        self.at(outage.at.0, move |world| async move {
            world.net.cross(number, &nodes);
            sleep(lasts).await;
            world.net.cross(number, &nodes);
            Ok(())
        });
    }

    fn absence(&mut self, node: usize, at: Duration, lasts: Duration) {
        self.at(at, move |world| async move {
            world.switch_off(node).await?;
            sleep(lasts.max(SHORTEST_OUTAGE)).await;
            world.switch_on(node)
        });
    }

    fn crash(&mut self, outage: &Outage) {
        self.some_nodes(outage.share).into_iter().for_each(|node| self.absence(node, outage.at.0, outage.lasts.0));
    }

    fn churn(&mut self, outage: &Outage) {
        let slot = outage.lasts.0 / ABSENCES;
        for node in self.some_nodes(outage.share) {
            for n in 0..ABSENCES {
                let lasts = slot.mul_f64(self.random.random_range(0.0..0.67));
                let at = outage.at.0 + slot * n + (slot - lasts).mul_f64(self.random.random());
                self.absence(node, at, lasts);
            }
        }
    }

    /// Of any articles, also those that are still to be written.
    fn takedowns(&mut self, burst: &Burst) {
        let all = self.world.script.articles.len();
        for article in index::sample(&mut self.random, all, burst.articles.0.min(all)) {
            let time = burst.at.0 + burst.lasts.0.mul_f64(self.random.random());
            self.at(time, move |world| async move {
                let founder = when_running(&world, FOUNDER).await;
                let key = world.script.articles[article].0.key();
                world.clocks[FOUNDER].during(|| founder.site.take_down(key, false))?;
                world.witness.lock().taken_down.insert(article);
                announce_takedown(&world, FOUNDER, &founder, article)
            });
        }
    }

    fn wrong_clocks(&mut self, fault: &WrongClock) {
        let &WrongClock { at, lasts, share, by } = fault;
        for node in self.some_nodes(share) {
            self.absence(node, at.0, SHORTEST_OUTAGE);
            self.at(at.0, move |world| async move {
                world.clocks[node].step(by.0);
                sleep(lasts.0).await;
                world.clocks[node].step(-by.0);
                Ok(())
            });
        }
    }

    /// One node other than the founder, which nobody trusts, tells the members that articles are taken down.
    fn censor(&mut self, burst: &Burst) {
        let censor = self.random.random_range(FOUNDER + 1..self.world.parts.len());
        let all = self.world.script.articles.len();
        for article in index::sample(&mut self.random, all, burst.articles.0.min(all)) {
            let time = burst.at.0 + burst.lasts.0.mul_f64(self.random.random());
            self.at(time, move |world| async move {
                announce_takedown(&world, censor, &when_running(&world, censor).await, article)
            });
        }
    }

    fn forgeries(&mut self) {
        for (&real, forgery) in &self.world.script.clone().forgeries {
            let door = self.world.homes_for(real).choose(&mut self.random).copied().unwrap_or(FOUNDER);
            let pause = FORGERS_PAUSES.choose(&mut self.random).copied().unwrap_or_default();
            self.at(forgery.time, move |world| async move {
                let forgery = &world.script.forgeries[&real];
                world.give(door, &when_running(&world, door).await.site, [&forgery.text], Route::Feed)?;
                sleep(pause).await;
                world.admit(door, &when_running(&world, door).await.site, &[forgery.cancel], Route::Feed)
            });
        }
    }
}

fn announce_takedown(world: &World, node: usize, running: &Running, article: usize) -> Result<(), Error> {
    let Some((federation, _)) = &running.member else { return Ok(()) };
    Ok(world.clocks[node].during(|| federation.share_takedown(world.script.articles[article].0.key()))?)
}

async fn when_running(world: &World, node: usize) -> Running {
    loop {
        match world.running(node) {
            Some(running) => return running,
            None => sleep(RETRY).await,
        }
    }
}

/// Asks one member after another for a ticket, until it is in. It gives up if it has no neighbour who could let it in.
async fn join(world: &World, node: usize, mut random: Random) -> Result<(), Error> {
    let part = &world.parts[node];
    let may_invite = |&other: &usize| {
        let inviter = &world.parts[other];
        inviter.is_member && inviter.kind.joins.is_none() && inviter.is_unlimited() && part.can_reach(other)
    };
    let inviters: Vec<_> = (0..world.parts.len()).filter(may_invite).collect();
    while let Some(&inviter) = inviters.choose(&mut random).filter(|_| part.is_member) {
        let Some((federation, mesh)) = when_running(world, node).await.member else { break };
        if !federation.members().is_empty() {
            world.witness.lock().joined.insert(node);
            break;
        }
        drop(federation);
        let offer = Offer { grant: part.set_up().0, expires: now().plus(Time::DAY_S), uses: 1 };
        let host = world.running(inviter).and_then(|running| running.member);
        let ticket =
            world.clocks[inviter].during(|| host.map(|(host, _)| host.invite(offer, Vec::new())).transpose())?;
        let ((done, ended), wanted) = (oneshot::channel::<()>(), part.asks());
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
