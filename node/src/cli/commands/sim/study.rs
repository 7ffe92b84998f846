//! `compeer sim compare` and `compeer sim sweep`: run several cases with many seeds, and write what they show.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::PathBuf,
};

use anyhow::{Context, Result, bail, ensure};
use compeer_simulations::{Case, Comparison, Rows, Setting, Table, Variation, comparison_report, run_trials};
use serde::Serialize;
use serde_json::json;

use super::loading::{Overrides, ScenarioSource, is_same_file};
use crate::{
    cli::terminal::{Output, progress_bar, remark},
    service::text::counted,
};

const MAX_CASES: usize = 200;
const MAX_FAILURES_SHOWN: usize = 20;

#[derive(clap::Args)]
pub(crate) struct StudyOptions {
    #[command(flatten)]
    overrides: Overrides,
    /// The first seed
    #[arg(long, value_name = "N", default_value_t = 1)]
    first: u64,
    /// Try each of these values, such as network.latency=10ms,40ms; with several keys, try every combination
    #[arg(long, value_name = "KEY=VALUES")]
    vary: Vec<Variation>,
    /// Also write a table with a row for each run
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Also write a table with a row for each node of each run
    #[arg(long, value_name = "FILE")]
    node_csv: Option<PathBuf>,
    /// Also write a page of HTML with plots
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq)]
enum Strategies {
    All,
    First,
}

/// A case, with what it takes to load its scenario.
struct Plan<'a> {
    source: &'a ScenarioSource,
    overrides: Overrides,
    case: Case,
}

#[derive(Serialize)]
struct Failure {
    seed: u64,
    reason: String,
    /// The position among the cases.
    case: usize,
}

pub(super) fn compare(names: &[String], seeds: u64, options: &StudyOptions, output: Output) -> Result<()> {
    let sources = names.iter().map(|name| ScenarioSource::open(name)).collect::<Result<Vec<_>>>()?;
    let plans = options.plans(&sources, Strategies::All)?;
    let (comparison, failures) = options.run(&plans, seeds)?;
    show(&plans, seeds, &comparison, &failures, &format!("{comparison}\n"), output)
}

pub(super) fn sweep(name: &str, seeds: u64, options: &StudyOptions, output: Output) -> Result<()> {
    let sources = [ScenarioSource::open(name)?];
    let plans = options.plans(&sources, Strategies::First)?;
    let (comparison, failures) = options.run(&plans, seeds)?;
    let table = if options.vary.is_empty() { String::new() } else { format!("{comparison}\n") };
    show(&plans, seeds, &comparison, &failures, &table, output)
}

impl StudyOptions {
    /// Every combination of the varied values.
    fn combinations(&self) -> Result<Vec<Vec<Setting>>> {
        let mut keys = BTreeSet::from_iter(self.overrides.settings.iter().map(Setting::key));
        keys.extend(self.overrides.nodes.map(|_| "nodes"));
        keys.extend(self.overrides.strategy.first().map(|_| "strategies"));
        let mut combinations = vec![Vec::new()];
        for settings in self.vary.iter().map(Variation::settings) {
            let key = settings[0].key();
            let is_new = keys.insert(key);
            ensure!(is_new, "`{key}` is given twice: leave out one of the two flags");
            check_case_count(combinations.len() * settings.len())?;
            let mut longer = Vec::new();
            for earlier in &combinations {
                longer.extend(settings.iter().map(|setting| [earlier, std::slice::from_ref(setting)].concat()));
            }
            combinations = longer;
        }
        Ok(combinations)
    }

    /// Loads each case once, so that a mistake is found before anything is run.
    fn plans<'a>(&self, sources: &'a [ScenarioSource], strategies: Strategies) -> Result<Vec<Plan<'a>>> {
        let combinations = self.combinations()?;
        let mut plans = Vec::new();
        for source in sources {
            for settings in &combinations {
                let mut overrides = self.overrides.clone();
                overrides.settings.extend_from_slice(settings);
                let mut chosen = source.load(&overrides, Some(self.first))?.strategies;
                if strategies == Strategies::First {
                    chosen.truncate(1);
                }
                for strategy in chosen {
                    let case = Case { scenario: source.name.clone(), strategy, settings: settings.clone() };
                    plans.push(Plan {
                        source,
                        overrides: Overrides { strategy: vec![strategy], ..overrides.clone() },
                        case,
                    });
                }
                check_case_count(plans.len())?;
            }
        }
        Ok(plans)
    }

    fn check_outputs(&self, plans: &[Plan]) -> Result<()> {
        let paths: Vec<_> = [&self.csv, &self.node_csv, &self.report].into_iter().flatten().collect();
        for (position, path) in paths.iter().enumerate() {
            for plan in plans {
                plan.source.check_output(path)?;
            }
            let is_named_twice = paths[..position].iter().any(|earlier| is_same_file(earlier, path));
            ensure!(!is_named_twice, "{path:?} is named twice: give each output a file of its own");
        }
        Ok(())
    }

    fn run(&self, plans: &[Plan], seeds: u64) -> Result<(Comparison, Vec<Failure>)> {
        let range = self.first..self.first.checked_add(seeds).context("--first is too large")?;
        self.check_outputs(plans)?;
        let cases: Vec<_> = plans.iter().map(|plan| plan.case.clone()).collect();
        let mut tables = Vec::new();
        for (path, rows) in [(&self.csv, Rows::Runs), (&self.node_csv, Rows::Nodes)] {
            let Some(path) = path else { continue };
            let table = File::create(path).and_then(|file| Table::new(file, rows, &cases[0]));
            tables.push((path, table.with_context(|| format!("cannot write {path:?}"))?));
        }

        let bar = progress_bar("Sweeping", "{pos}/{len} runs, {eta} left");
        bar.set_length(seeds * cases.len() as u64);
        let mut comparison = Comparison::of(&cases);
        let mut failures = Vec::new();
        let scenario = |case: usize, seed| {
            let Plan { source, overrides, .. } = &plans[case];
            source.load(overrides, Some(seed)).map_err(|error| format!("{error:#}"))
        };
        run_trials(cases.len(), range, &scenario, |trial| {
            for (path, table) in &mut tables {
                table.add(&cases[trial.case], &trial).with_context(|| format!("cannot write {path:?}"))?;
            }
            failures.extend(trial.failure().map(|reason| Failure { seed: trial.seed, reason, case: trial.case }));
            comparison.add(trial);
            bar.inc(1);
            anyhow::Ok(())
        })?;
        if let Some(path) = &self.report {
            fs::write(path, comparison_report(&comparison)).with_context(|| format!("cannot write {path:?}"))?;
        }
        Ok((comparison, failures))
    }
}

fn check_case_count(count: usize) -> Result<()> {
    ensure!(count <= MAX_CASES, "that makes more than {MAX_CASES} cases to compare: give fewer values");
    Ok(())
}

fn show(
    plans: &[Plan],
    seeds: u64,
    comparison: &Comparison,
    failures: &[Failure],
    table: &str,
    output: Output,
) -> Result<()> {
    for Failure { seed, reason, case } in failures.iter().take(MAX_FAILURES_SHOWN) {
        let which = if plans.len() > 1 { format!(" of {}", plans[*case].case) } else { String::new() };
        remark(format_args!("Seed {seed}{which}: {reason}"));
    }
    let passed = seeds - BTreeSet::from_iter(failures.iter().map(|failure| failure.seed)).len() as u64;
    output.show_as(
        &json!({ "seeds": seeds, "passed": passed, "failed": failures, "cases": comparison }),
        format!("{table}{passed} of {} passed.", counted(seeds, "seed")),
    )?;
    let Some(&Failure { seed, case, .. }) = failures.first() else { return Ok(()) };
    let Plan { source, overrides, case } = &plans[case];
    bail!("seed {seed} failed. Replay it: {}", source.replay_command(overrides, seed, case.strategy)?)
}
