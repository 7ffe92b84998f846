//! Runs the scenarios of many seeds, on every core.

use std::{
    num::NonZero,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use parking_lot::Mutex;

use crate::{run::run, scenario::Scenario};

/// Runs the scenario of each seed with its first strategy. Returns the seeds that fail, in order, each with the reason.
///
/// `scenario` makes the scenario for a seed. `advance` is called each time that a seed is done.
pub fn sweep(
    seeds: Range<u64>,
    scenario: &(dyn Fn(u64) -> Result<Scenario, String> + Sync),
    advance: &(dyn Fn() + Sync),
) -> Vec<(u64, String)> {
    let seeds = Mutex::new(seeds);
    let failures = Mutex::new(Vec::new());
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while let Some(seed) = take_seed(&seeds) {
                    if let Err(reason) = scenario(seed).and_then(|scenario| run_first_strategy(&scenario)) {
                        failures.lock().push((seed, reason));
                    }
                    advance();
                }
            });
        }
    });
    let mut failures = failures.into_inner();
    failures.sort_unstable();
    failures
}

/// Takes the next seed. The lock is released on return, so that other threads are not held up while the seed runs.
fn take_seed(seeds: &Mutex<Range<u64>>) -> Option<u64> {
    seeds.lock().next()
}

/// Runs a scenario with its first strategy. The error describes a panic, a run that stopped, or the first failed check.
fn run_first_strategy(scenario: &Scenario) -> Result<(), String> {
    let Ok(result) = catch_unwind(AssertUnwindSafe(|| run(scenario, scenario.strategies[0], &|_| ()))) else {
        return Err("a node panicked".into());
    };
    let outcome = result.map_err(|error| error.to_string())?;
    match outcome.violations.first() {
        Some(violation) => Err(violation.to_string()),
        None => Ok(()),
    }
}
