//! `compeer sim run`: runs one scenario with one seed, once for each of its strategies.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail};
use compeer_simulations::{self as simulations, Outcome};
use serde::Serialize;

use super::loading::{Overrides, ScenarioSource};
use crate::cli::terminal::{Output, progress_bar};

const BAR_STEPS: f64 = 1000.0;

/// The JSON of a run: the outcome of its first strategy at the top level, and those of the others in a list.
#[derive(Serialize)]
struct Results<'a> {
    scenario: &'a str,
    #[serde(flatten)]
    first: &'a Outcome,
    compared: &'a [Outcome],
}

pub(super) fn run(
    name: &str,
    overrides: &Overrides,
    seed: Option<u64>,
    report: Option<&Path>,
    output: Output,
) -> Result<()> {
    let source = ScenarioSource::open(name)?;
    let scenario = source.load(overrides, seed)?;
    if let Some(path) = report {
        source.check_output(path)?;
    }
    let mut outcomes = Vec::new();
    for &strategy in &scenario.strategies {
        let bar = progress_bar(strategy.title(), "{percent}%, {elapsed}");
        bar.set_length(BAR_STEPS as u64);
        outcomes.push(simulations::run(&scenario, strategy, &|share| bar.set_position((share * BAR_STEPS) as u64))?);
    }
    if let Some(path) = report {
        let page = simulations::report(name, &scenario, &outcomes);
        fs::write(path, page).with_context(|| format!("cannot write {path:?}"))?;
    }
    let results = Results { scenario: name, first: &outcomes[0], compared: &outcomes[1..] };
    output.show_as(&results, summary(name, &outcomes))?;
    for (outcome, &strategy) in outcomes.iter().zip(&scenario.strategies) {
        if let Some(violation) = outcome.violations.first() {
            let replay = source.replay_command(overrides, scenario.seed, strategy)?;
            bail!("with seed {}, {violation}. Replay it: {replay}", scenario.seed);
        }
    }
    Ok(())
}

/// Makes a table with a row for each figure, and a column for each strategy.
fn summary(name: &str, outcomes: &[Outcome]) -> String {
    let columns: Vec<_> = outcomes.iter().map(Outcome::figures).collect();
    let mut text = format!("{name}: {}\n\n", outcomes[0].setting());
    for (row, (title, _)) in columns[0].iter().enumerate() {
        let cells: String = columns.iter().map(|column| format!("{:>16}", column[row].1)).collect();
        text += &format!("{title:23}{cells}\n");
    }
    text
}
