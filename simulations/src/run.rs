//! One run, from start to verdict.

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use compeer_peering::{IntakeError, mesh::MeshError};
use tokio::time::sleep;

use crate::{
    Outcome, Scenario, Strategy,
    checks::{Audit, check_holdings, check_quiet},
    events::Events,
    world::World,
};

/// Times that progress is told during the scenario.
const STEPS: u32 = 200;
const SETTLING_STEP: Duration = Duration::from_secs(120);
/// A node calls on one member in ten minutes in any case. So it may take this much for each, and an hour more.
const SETTLING_PER_NODE: Duration = Duration::from_secs(20 * 60);
const HOUR: Duration = Duration::from_secs(3600);
const MAX_SETTLING: Duration = Duration::from_secs(14 * 86_400);
/// Lets what is under way end, and is then as long as traffic is watched.
const QUIET_WINDOW: Duration = Duration::from_secs(20 * 60);

/// Why a run could not be finished.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("there is no article in {0:?}")]
    EmptyArchive(PathBuf),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Store(#[from] compeer_store::Error),
    #[error(transparent)]
    Intake(#[from] IntakeError),
    #[error(transparent)]
    Mesh(#[from] MeshError),
}

/// Runs a scenario on this thread, and checks the result. `progress` is told the share of its duration that has passed.
pub fn run(scenario: &Scenario, strategy: Strategy, progress: &dyn Fn(f64)) -> Result<Outcome, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    runtime.block_on(async {
        let (world, _simulated) = World::new(scenario, strategy)?;
        let mut events = Events::schedule(&world);
        for step in 1..=STEPS {
            sleep(scenario.duration.0 / STEPS).await;
            progress(f64::from(step) / f64::from(STEPS));
        }
        let deadline = world.net.clock() + patience(&world);
        // A newcomer may find nobody to let it in.
        while let Ok(Some(event)) =
            tokio::time::timeout(deadline.saturating_sub(world.net.clock()), events.join_next()).await
        {
            event.map_err(io::Error::other)??;
        }
        drop(events);
        let was_settled = settle(&world).await;
        sleep(QUIET_WINDOW).await;
        check_quiet(&world, QUIET_WINDOW).await;
        // An article that nobody was owed may have come all the same, and is then owed to the neighbours.
        if was_settled {
            settle(&world).await;
        }
        for node in 0..world.parts.len() {
            if let Some(running) = world.running(node) {
                world.review(node, &running.site)?;
            }
        }
        check_holdings(&world);
        Ok(Outcome::of(&world))
    })
}

fn patience(world: &World) -> Duration {
    let visits = if world.strategy == Strategy::Pyramid { world.parts.len() as u32 } else { 0 };
    (HOUR + SETTLING_PER_NODE * visits).min(MAX_SETTLING)
}

/// Goes on until nothing is missing, or that can no longer be expected. Gives whether nothing is.
async fn settle(world: &Arc<World>) -> bool {
    let is_settled = || {
        let audit = Audit { world, witness: &world.witness.lock() };
        audit.unheeded().is_none() && audit.missing().0 == 0
    };
    let start = world.net.clock();
    while !is_settled() && world.net.clock() < start + patience(world) {
        sleep(SETTLING_STEP.max((world.net.clock() - start) / 8)).await;
    }
    is_settled()
}
