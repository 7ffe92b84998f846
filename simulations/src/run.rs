//! Runs one scenario with one strategy, from its start to its final checks.

use std::{io, sync::Arc, time::Duration};

use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    checks::{Audit, check_holdings, check_quiet},
    disputes::first_disagreement,
    error::Error,
    events::Scheduler,
    keeping::first_with_too_few_copies,
    outcome::Outcome,
    scenario::{Scenario, Strategy},
    world::World,
};

/// How many times progress is reported during the scenario's duration.
const STEPS: u32 = 200;
/// The shortest wait between two looks at whether any article is still missing.
const SETTLING_STEP: Duration = Duration::from_secs(120);
/// How much longer each node makes the time allowed for convergence. Whatever else happens, a node calls on one member
/// every ten minutes, so it may need this long for each member.
const SETTLING_PER_NODE: Duration = Duration::from_secs(20 * 60);
const HOUR: Duration = Duration::from_secs(3600);
const MAX_SETTLING: Duration = Duration::from_secs(14 * 86_400);
/// How long traffic is watched for the quiet check. The run first waits for the same time, so that transfers in
/// progress can end.
const QUIET_WINDOW: Duration = Duration::from_secs(20 * 60);

/// Runs a scenario with one strategy on this thread, and checks the result. `progress` is called with the share of the
/// scenario's duration that has passed.
pub fn run(scenario: &Scenario, strategy: Strategy, progress: &dyn Fn(f64)) -> Result<Outcome, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    runtime.block_on(async {
        let (world, _simulated) = World::new(scenario, strategy)?;
        let events = Scheduler::schedule(&world);
        for step in 1..=STEPS {
            sleep(scenario.duration.0 / STEPS).await;
            progress(f64::from(step) / f64::from(STEPS));
        }
        finish_events(&world, events).await?;
        let was_settled = settle(&world).await;
        sleep(QUIET_WINDOW).await;
        check_quiet(&world, QUIET_WINDOW).await;
        // During the wait, a node may have got an article that it was not due. Its neighbours are then due that article.
        if was_settled {
            settle(&world).await;
        }
        for node in 0..world.profiles.len() {
            if let Some(running) = world.running(node) {
                world.review(node, &running.site)?;
            }
        }
        check_holdings(&world);
        Ok(Outcome::of(&world))
    })
}

/// Waits for the events that are still going on, and cancels any that take too long. A newcomer's attempt to join may
/// never end, if no member lets it in.
async fn finish_events(world: &World, mut events: JoinSet<Result<(), Error>>) -> Result<(), Error> {
    let deadline = world.net.elapsed() + settling_limit(world);
    while let Ok(Some(event)) = timeout(deadline.saturating_sub(world.net.elapsed()), events.join_next()).await {
        event.map_err(io::Error::other)??;
    }
    Ok(())
}

/// Returns how long the nodes are given to converge.
fn settling_limit(world: &World) -> Duration {
    let visits = if world.strategy == Strategy::Pyramid { world.profiles.len() as u32 } else { 0 };
    let grace = world.scenario.keeping.as_ref().map_or(Duration::ZERO, |keeping| keeping.grace.0);
    (HOUR + SETTLING_PER_NODE * visits).min(MAX_SETTLING) + grace * 2
}

/// Lets the nodes run until no article or takedown is missing anywhere, or the time for that is up. Returns whether
/// nothing is missing.
async fn settle(world: &Arc<World>) -> bool {
    let is_settled = || {
        let audit = Audit { world, witness: &world.witness.lock() };
        audit.unheeded_takedown().is_none()
            && audit.missing_copies().count == 0
            && first_with_too_few_copies(audit.witness).is_none()
            && first_disagreement(world, audit.witness).is_none()
    };
    let start = world.net.elapsed();
    while !is_settled() && world.net.elapsed() < start + settling_limit(world) {
        sleep(SETTLING_STEP.max((world.net.elapsed() - start) / 8)).await;
    }
    is_settled()
}
