//! What forgers, stewards and a hostile founder do in a run, and the check that the honest members agree afterwards.

use std::{sync::Arc, time::Duration};

use compeer_peering::mesh::{Federation, hand_notices};
use compeer_protocol::mesh::{Act, Tenure};
use rand::{RngExt, seq::IndexedRandom};
use tokio::time::sleep;

use crate::{error::Error, profile::FOUNDER, random::Random, scenario::Coup, witness::Witness, world::World};

/// How often an operator looks whether there is something to vote on.
const LOOK_AGAIN: Duration = Duration::from_secs(10);
/// The founder's second try is dated this far back, which is before it appointed anybody.
const BACKDATING_S: i64 = 86_400;

impl World {
    fn federation(&self, node: usize) -> Option<Arc<Federation>> {
        Some(self.running(node)?.member?.0)
    }

    /// Whether every running steward has seen all of them appointed.
    fn are_stewards_seated(&self) -> bool {
        let knows_all = |federation: Arc<Federation>| {
            self.stewards.iter().all(|&steward| federation.roster().council().has_key(self.profiles[steward].id))
        };
        self.stewards.iter().all(|&steward| self.federation(steward).is_some_and(knows_all))
    }

    /// Has a node vote for an act, unless it is off, is no steward, has voted already, or the act cannot be decided.
    fn vote_if_due(&self, node: usize, act: Act) -> Result<(), Error> {
        let Some(federation) = self.federation(node) else { return Ok(()) };
        let own = self.profiles[node].id;
        let council = federation.roster().council().clone();
        let has_voted = federation.motions().iter().any(|motion| motion.act == act && motion.voters.contains(&own));
        if council.has_key(own) && council.allows(act) && federation.roster().is_in() && !has_voted {
            self.clocks[node].during(|| federation.vote(act))?;
        }
        Ok(())
    }
}

/// Has the operator whom all trust prefer the real text of an article.
pub(crate) async fn prefer_real_text(world: &World, article: usize) -> Result<(), Error> {
    let arbiter = world.arbiter();
    let real = &world.script.articles[article];
    loop {
        if let Some(federation) = world.federation(arbiter) {
            let copy = (real.key().short(), real.content_hash().prefix());
            return Ok(world.clocks[arbiter].during(|| federation.share_preferences(&[copy]))?);
        }
        if world.witness.lock().deaths.contains_key(&arbiter) || !world.profiles[arbiter].is_member {
            return Ok(());
        }
        sleep(LOOK_AGAIN).await;
    }
}

/// Plays the whole of a coup. `twin` is the founder as it was before it appointed anybody.
pub(crate) async fn play_coup(world: &World, coup: Coup, twin: &Federation, mut random: Random) -> Result<(), Error> {
    while !world.are_stewards_seated() {
        for &appointee in &world.stewards {
            let key = world.profiles[appointee].id;
            for &voter in &world.stewards {
                world.vote_if_due(voter, Act::Seat { place: key, key })?;
            }
        }
        sleep(LOOK_AGAIN).await;
    }
    sleep(coup.at.0.saturating_sub(world.net.elapsed())).await;

    // The founder signs a second line in which it rules alone, and revokes members by its right as their inviter.
    world.clocks[FOUNDER].during(|| usurp(world, twin, &mut random))?;
    tell_some(world, twin, &mut random)?;
    sleep(coup.lasts.0).await;

    let ousting = Act::Revoke { place: world.profiles[FOUNDER].id, spares_invited: true };
    let is_ousted = |&steward: &usize| {
        world.federation(steward).is_some_and(|federation| !federation.roster().council().allows(ousting))
    };
    while !world.stewards[1..].iter().any(is_ousted) {
        // The stewards have other business too, on which those who are cut off from each other decide differently.
        let other_business = Act::Rules { copies: Some(random.random_range(1..4)), grace_s: None };
        for &steward in &world.stewards[1..] {
            world.vote_if_due(steward, if random.random_bool(0.5) { ousting } else { other_business })?;
        }
        sleep(LOOK_AGAIN).await;
    }
    world.witness.lock().is_founder_revoked = true;
    Ok(())
}

/// Has a second twin of the founder try again with a backdated line, just as the members begin to hear of its end.
pub(crate) fn try_backdating(world: &World, twin: &Federation, mut random: Random) -> Result<(), Error> {
    world.clocks[FOUNDER].step(-BACKDATING_S);
    let usurped = world.clocks[FOUNDER].during(|| usurp(world, twin, &mut random));
    world.clocks[FOUNDER].step(BACKDATING_S);
    usurped?;
    tell_some(world, twin, &mut random)
}

fn usurp(world: &World, twin: &Federation, random: &mut Random) -> Result<(), Error> {
    for copies in 5..10 {
        twin.vote(Act::Rules { copies: Some(copies), grace_s: None })?;
    }
    for node in twin.members() {
        let is_steward = world.stewards.iter().any(|&steward| world.profiles[steward].id == node);
        if is_steward || random.random_bool(0.5) {
            twin.revoke(node, false)?;
        }
    }
    Ok(())
}

/// Hands the twin's notices to a few running nodes, which pass them on.
fn tell_some(world: &World, twin: &Federation, random: &mut Random) -> Result<(), Error> {
    let nodes: Vec<_> = (0..world.profiles.len()).filter(|&node| !world.profiles[node].is_newcomer()).collect();
    for &node in nodes.sample(random, 3) {
        if let Some(federation) = world.federation(node) {
            world.clocks[node].during(|| hand_notices(twin, &federation))?;
        }
    }
    Ok(())
}

/// Finds an honest member that is at odds with the others, and says how.
pub(crate) fn first_disagreement(world: &World, witness: &Witness) -> Option<(usize, String)> {
    let is_honest_member = |&node: &usize| world.profiles[node].is_honest() && witness.is_member(node);
    let members: Vec<_> = (0..world.profiles.len()).filter(is_honest_member).collect();
    for &node in &members {
        if let Some(&article) = witness.contested.iter().find(|&&article| witness.copies[node][article].is_forged) {
            return Some((node, format!("serves a rival of {}", world.script.articles[article].id())));
        }
    }
    if world.scenario.coup.is_some() { first_dispute_of_council(world, &members) } else { None }
}

fn first_dispute_of_council(world: &World, members: &[usize]) -> Option<(usize, String)> {
    let heads: Vec<_> = members.iter().map(|&node| Some(world.federation(node)?.roster().council().head())).collect();
    for (&node, head) in members.iter().zip(&heads) {
        let Some(federation) = world.federation(node).filter(|_| *head == heads[0]) else {
            return Some((node, format!("has other decisions of the stewards than node {}", members[0])));
        };
        let roster = federation.roster();
        let tenure_of = |other: usize| roster.get(world.profiles[other].id).map(|(_, tenure)| tenure);
        if tenure_of(FOUNDER).is_some_and(|tenure| tenure != Tenure::Revoked) {
            return Some((node, "takes the founder for a member".into()));
        }
        let is_in = |other| if other == node { roster.is_in() } else { tenure_of(other) == Some(Tenure::Member) };
        if let Some(other) = members.iter().find(|&&other| !is_in(other)) {
            return Some((node, format!("does not take node {other} for a member")));
        }
    }
    None
}
