//! `compeer sim`: loads a scenario, runs it in the simulator, and prints the outcome.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use compeer_simulations::{
    self as simulations, BUILT_IN, DISPUTES, KEEPING, Outcome, RANDOM, Scenario, Strategy, built_in,
};
use serde::{Deserialize, Serialize, de::IntoDeserializer};
use serde_json::json;

use crate::{
    cli::terminal::{Output, progress_bar, remark},
    service::text::counted,
};

const MAX_FILE_BYTES: u64 = 1 << 20;
const BAR_STEPS: f64 = 1000.0;
const MAX_FAILURES_SHOWN: usize = 20;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a scenario, and check the result
    Run {
        /// A name from `compeer sim list`, or a TOML file
        scenario: String,
        #[command(flatten)]
        overrides: Overrides,
        /// The same seed gives the same run [default: the scenario's, or 1]
        #[arg(long, value_name = "N")]
        seed: Option<u64>,
        /// Also write a page of HTML with plots
        #[arg(long, value_name = "FILE")]
        report: Option<PathBuf>,
    },
    /// Name the built-in scenarios
    List,
    /// Print a built-in scenario, to start your own from
    Show {
        name: String,
        /// For the scenarios `random` and `disputes`
        #[arg(long, value_name = "N", default_value_t = 1)]
        seed: u64,
    },
    /// Run many seeds, and name those that fail
    Sweep {
        /// A name from `compeer sim list`, or a TOML file
        #[arg(default_value = RANDOM)]
        scenario: String,
        #[command(flatten)]
        overrides: Overrides,
        /// How many
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
        seeds: u64,
        /// The first seed
        #[arg(long, value_name = "N", default_value_t = 1)]
        first: u64,
    },
}

#[derive(Default, clap::Args)]
pub(crate) struct Overrides {
    /// In place of the scenario's number
    #[arg(long, value_name = "N")]
    nodes: Option<usize>,
    /// In place of the scenario's: any of pyramid, nntp and ids, with commas between
    #[arg(long, value_name = "S", value_delimiter = ',', value_parser = parse_strategy)]
    strategy: Vec<Strategy>,
}

fn parse_strategy(name: &str) -> Result<Strategy, serde::de::value::Error> {
    Strategy::deserialize(name.into_deserializer())
}

/// The JSON of a run: the outcome of its first strategy at the top level, and those of the others in a list.
#[derive(Serialize)]
struct Results<'a> {
    scenario: &'a str,
    #[serde(flatten)]
    first: &'a Outcome,
    compared: &'a [Outcome],
}

pub(crate) fn run(command: Command, output: Output) -> Result<()> {
    match command {
        Command::List => list(output),
        Command::Show { name, seed } => {
            let text = built_in(&name, seed).ok_or_else(|| anyhow!("{name:?} is not built in: {}", choices()))?;
            output.show_as(&json!({ "name": name, "toml": text }), &text)
        }
        Command::Run { scenario, overrides, seed, report } => {
            run_once(&scenario, &overrides, seed, report.as_deref(), output)
        }
        Command::Sweep { scenario, overrides, seeds, first } => sweep(&scenario, &overrides, first, seeds, output),
    }
}

fn names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|&(name, _)| name).chain([KEEPING, RANDOM, DISPUTES])
}

fn choices() -> String {
    format!("choose from {}", names().collect::<Vec<_>>().join(", "))
}

fn list(output: Output) -> Result<()> {
    #[derive(Serialize)]
    struct Entry {
        name: &'static str,
        about: String,
    }
    let mut entries = Vec::new();
    for name in names() {
        entries.push(Entry { name, about: load(name, &Overrides::default(), None)?.about });
    }
    output.show_list(&entries, |Entry { name, about }| format!("{name:10} {about}"), "")
}

fn read_scenario_file(path: &str) -> Result<String> {
    let file = File::open(path).map_err(|error| anyhow!("{error}: name a file, or {}", choices()))?;
    let mut text = String::new();
    file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text).context("it must be a file of UTF-8 text")?;
    ensure!(text.len() as u64 <= MAX_FILE_BYTES, "it is over 1 MiB, which no scenario is");
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text)
}

/// Gives the built-in scenario of that name, or else the one in that file, with the command's flags applied.
fn load(name: &str, overrides: &Overrides, seed: Option<u64>) -> Result<Scenario> {
    parse_and_override(name, overrides, seed).with_context(|| format!("scenario {name:?}"))
}

fn parse_and_override(name: &str, overrides: &Overrides, seed: Option<u64>) -> Result<Scenario> {
    let text = match built_in(name, seed.unwrap_or(1)) {
        Some(text) => text,
        None => read_scenario_file(name)?,
    };
    let mut scenario = Scenario::parse(&text).map_err(anyhow::Error::msg)?;
    scenario.seed = seed.unwrap_or(scenario.seed);
    if !overrides.strategy.is_empty() {
        scenario.strategies.clone_from(&overrides.strategy);
    }
    // The path of a scenario's archive is relative to the scenario's file.
    if let Some(archive) = scenario.archive_mut() {
        *archive = Path::new(name).with_file_name(&archive);
    }
    scenario.with_nodes(overrides.nodes).map_err(anyhow::Error::msg)
}

/// Gives the command line that repeats one run exactly.
fn replay_command(name: &str, overrides: &Overrides, seed: u64, strategy: Strategy) -> Result<String> {
    let nodes = overrides.nodes.map(|nodes| format!(" --nodes {nodes}")).unwrap_or_default();
    let strategy = format!("{strategy:?}").to_lowercase();
    Ok(format!("compeer sim run {}{nodes} --strategy {strategy} --seed {seed}", shlex::try_quote(name)?))
}

fn run_once(name: &str, overrides: &Overrides, seed: Option<u64>, report: Option<&Path>, output: Output) -> Result<()> {
    let scenario = load(name, overrides, seed)?;
    // An empty report is written first, so that a wrong path is found before a long run and not after it.
    if let Some(path) = report
        && !path.exists()
    {
        write_report(path, "")?;
    }
    let mut outcomes = Vec::new();
    for &strategy in &scenario.strategies {
        let bar = progress_bar(strategy.title(), "{percent}%, {elapsed}");
        bar.set_length(BAR_STEPS as u64);
        outcomes.push(simulations::run(&scenario, strategy, &|share| bar.set_position((share * BAR_STEPS) as u64))?);
    }
    if let Some(path) = report {
        write_report(path, &simulations::report(name, &scenario, &outcomes))?;
    }
    let results = Results { scenario: name, first: &outcomes[0], compared: &outcomes[1..] };
    output.show_as(&results, summary(name, &outcomes))?;
    for (outcome, &strategy) in outcomes.iter().zip(&scenario.strategies) {
        if let Some(violation) = outcome.violations.first() {
            let replay = replay_command(name, overrides, scenario.seed, strategy)?;
            bail!("with seed {}, {violation}. Replay it: {replay}", scenario.seed);
        }
    }
    Ok(())
}

fn write_report(path: &Path, page: &str) -> Result<()> {
    fs::write(path, page).with_context(|| format!("cannot write {path:?}"))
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

fn sweep(name: &str, overrides: &Overrides, first: u64, count: u64, output: Output) -> Result<()> {
    let strategy = load(name, overrides, Some(first))?.strategies[0];
    let bar = progress_bar("Sweeping", "{pos}/{len} seeds, {eta} left");
    bar.set_length(count);
    let seeds = first..first.checked_add(count).context("--first is too large")?;
    let scenario = |seed| load(name, overrides, Some(seed)).map_err(|error| format!("{error:#}"));
    let failures = simulations::sweep(seeds, &scenario, &|| bar.inc(1));
    drop(bar);
    for (seed, reason) in failures.iter().take(MAX_FAILURES_SHOWN) {
        remark(format_args!("Seed {seed}: {reason}"));
    }
    let failed: Vec<_> = failures.iter().map(|(seed, reason)| json!({ "seed": seed, "reason": reason })).collect();
    let passed = count - failed.len() as u64;
    output.show_as(
        &json!({ "seeds": count, "passed": passed, "failed": failed }),
        format!("{passed} of {} passed.", counted(count, "seed")),
    )?;
    match failures.first() {
        Some(&(seed, _)) => {
            bail!("seed {seed} failed. Replay it: {}", replay_command(name, overrides, seed, strategy)?)
        }
        None => Ok(()),
    }
}
