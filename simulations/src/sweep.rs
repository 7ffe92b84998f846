//! Many seeds, on every core.

use std::{
    num::NonZero,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    thread,
};

use parking_lot::Mutex;

use crate::{Scenario, run};

/// Runs the first strategy of each seed's scenario, and gives the seeds that fail, in order, each with a reason.
pub fn sweep(
    seeds: Range<u64>,
    scenario: &(dyn Fn(u64) -> Result<Scenario, String> + Sync),
    advance: &(dyn Fn() + Sync),
) -> Vec<(u64, String)> {
    let attempt = |seed| {
        let scenario = scenario(seed)?;
        let outcome = catch_unwind(AssertUnwindSafe(|| run(&scenario, scenario.strategies[0], &|_| ())));
        let outcome = outcome.or(Err("a node panicked"))?.map_err(|error| error.to_string())?;
        outcome.violations.first().map_or(Ok(()), |violation| Err(violation.to_string()))
    };
    let (seeds, failures) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next = || seeds.lock().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, NonZero::get) {
            scope.spawn(|| {
                while let Some(seed) = next() {
                    let failure = attempt(seed).err();
                    failures.lock().extend(failure.map(|reason| (seed, reason)));
                    advance();
                }
            });
        }
    });
    let mut failures = failures.into_inner();
    failures.sort_unstable();
    failures
}
