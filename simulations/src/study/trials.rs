//! Runs many scenarios, on every core.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    fmt,
    num::NonZero,
    ops::Range,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        atomic::{AtomicU64, Ordering},
        mpsc,
    },
    thread,
};

use crate::{
    outcome::Outcome,
    run::run,
    scenario::{Scenario, Setting, Strategy},
};

/// One of the things that are compared.
#[derive(Debug, Clone)]
pub struct Case {
    /// The name of a built-in scenario, or of a file.
    pub scenario: String,
    /// The strategy with which the scenario is run.
    pub strategy: Strategy,
    /// The values that this case has for the keys that are varied.
    pub settings: Vec<Setting>,
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} with {}", self.scenario, self.strategy.name())?;
        for setting in &self.settings {
            write!(f, ", {setting}")?;
        }
        Ok(())
    }
}

/// One run of one case.
pub struct Trial {
    /// The position of the case.
    pub case: usize,
    /// The seed of the run.
    pub seed: u64,
    pub(super) result: Result<Outcome, String>,
}

impl Trial {
    /// Describes a panic, a run that stopped, or the first failed check.
    pub fn failure(&self) -> Option<String> {
        match &self.result {
            Ok(outcome) => outcome.violations.first().map(ToString::to_string),
            Err(cause) => Some(cause.clone()),
        }
    }
}

/// Runs each of so many cases with each seed, and gives the trials to `take` in order of seed and case.
///
/// `scenario` makes the scenario for a case and a seed, which is run with its first strategy. An error from `take` ends the work.
pub fn run_trials<Error>(
    cases: usize,
    seeds: Range<u64>,
    scenario: &(dyn Fn(usize, u64) -> Result<Scenario, String> + Sync),
    mut take: impl FnMut(Trial) -> Result<(), Error>,
) -> Result<(), Error> {
    let count = seeds.end.saturating_sub(seeds.start).saturating_mul(cases as u64);
    let next = AtomicU64::new(0);
    let work = |sender: mpsc::SyncSender<(u64, Trial)>| {
        loop {
            let number = next.fetch_add(1, Ordering::Relaxed);
            if number >= count {
                return;
            }
            let (case, seed) = ((number % cases as u64) as usize, seeds.start + number / cases as u64);
            let result = scenario(case, seed).and_then(|scenario| run_first_strategy(&scenario));
            let Ok(()) = sender.send((number, Trial { case, seed, result })) else { return };
        }
    };
    thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let (sender, finished) = mpsc::sync_channel(cores);
        for sender in vec![sender; cores] {
            scope.spawn(|| work(sender));
        }
        let mut early = BTreeMap::new();
        let mut due = 0;
        for (number, trial) in finished {
            early.insert(number, trial);
            while let Some(trial) = early.remove(&due) {
                take(trial)?;
                due += 1;
            }
        }
        Ok(())
    })
}

fn run_first_strategy(scenario: &Scenario) -> Result<Outcome, String> {
    let result = catch_unwind(AssertUnwindSafe(|| run(scenario, scenario.strategies[0], &|_| ())));
    result.map_err(|_| "a node panicked")?.map_err(|error| error.to_string())
}

/// Runs the scenario of each seed with its first strategy. Returns the seeds that fail, in order, each with the reason.
///
/// `scenario` makes the scenario for a seed. `advance` is called each time that a seed is done.
pub fn sweep(
    seeds: Range<u64>,
    scenario: &(dyn Fn(u64) -> Result<Scenario, String> + Sync),
    advance: &(dyn Fn() + Sync),
) -> Vec<(u64, String)> {
    let mut failures = Vec::new();
    let Ok(()) = run_trials::<Infallible>(1, seeds, &|_, seed| scenario(seed), |trial| {
        failures.extend(trial.failure().map(|reason| (trial.seed, reason)));
        advance();
        Ok(())
    });
    failures
}
