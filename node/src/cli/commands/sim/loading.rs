//! Finds the scenario that a command names, and applies the command's flags to it.

use std::{
    fs::{self, File},
    io::Read,
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use compeer_simulations::{BUILT_IN, DISPUTES, KEEPING, RANDOM, Scenario, Setting, Strategy, built_in};
use serde::{Deserialize, de::IntoDeserializer};

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone, Default, clap::Args)]
pub(crate) struct Overrides {
    /// In place of the scenario's number
    #[arg(long, value_name = "N")]
    pub(super) nodes: Option<usize>,
    /// In place of the scenario's: any of pyramid, nntp and ids, with commas between
    #[arg(long, value_name = "S", value_delimiter = ',', value_parser = parse_strategy)]
    pub(super) strategy: Vec<Strategy>,
    /// In place of the scenario's value for any key, such as network.latency=10ms
    #[arg(long = "set", value_name = "KEY=VALUE")]
    pub(super) settings: Vec<Setting>,
}

fn parse_strategy(name: &str) -> Result<Strategy, serde::de::value::Error> {
    Strategy::deserialize(name.into_deserializer())
}

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    BUILT_IN.iter().map(|&(name, _)| name).chain([KEEPING, RANDOM, DISPUTES])
}

pub(super) fn choices() -> String {
    format!("choose from {}", names().collect::<Vec<_>>().join(", "))
}

/// A built-in scenario, or a file. The file is read only once, so that editing it does not change a sweep.
pub(super) struct ScenarioSource {
    pub(super) name: String,
    file_text: Option<String>,
}

impl ScenarioSource {
    pub(super) fn open(name: &str) -> Result<Self> {
        let is_built_in = names().any(|built_in| built_in == name);
        let file_text =
            if is_built_in { None } else { Some(read_file(name).with_context(|| format!("scenario {name:?}"))?) };
        Ok(Self { name: name.to_owned(), file_text })
    }

    pub(super) fn load(&self, overrides: &Overrides, seed: Option<u64>) -> Result<Scenario> {
        self.parse(overrides, seed).map_err(anyhow::Error::msg).with_context(|| format!("scenario {:?}", self.name))
    }

    fn parse(&self, overrides: &Overrides, seed: Option<u64>) -> Result<Scenario, String> {
        let text = self.file_text.clone().or_else(|| built_in(&self.name, seed.unwrap_or(1))).unwrap_or_default();
        let mut scenario = Scenario::parse_with(&text, &overrides.settings)?;
        scenario.seed = seed.unwrap_or(scenario.seed);
        if !overrides.strategy.is_empty() {
            scenario.strategies.clone_from(&overrides.strategy);
        }
        // The path of a scenario's archive is relative to the scenario's file.
        if let Some(archive) = scenario.archive_mut() {
            *archive = Path::new(&self.name).with_file_name(&archive);
        }
        scenario.with_nodes(overrides.nodes)
    }

    /// Gives the command line that repeats one run exactly.
    pub(super) fn replay_command(&self, overrides: &Overrides, seed: u64, strategy: Strategy) -> Result<String> {
        let mut command = format!("compeer sim run {}", shlex::try_quote(&self.name)?);
        if let Some(nodes) = overrides.nodes {
            command += &format!(" --nodes {nodes}");
        }
        for setting in &overrides.settings {
            command += &format!(" --set {}", shlex::try_quote(&setting.to_string())?);
        }
        Ok(format!("{command} --strategy {} --seed {seed}", strategy.name()))
    }

    /// Makes sure that a file can be written, and is not this scenario, so that a long run is not in vain.
    pub(super) fn check_output(&self, path: &Path) -> Result<()> {
        File::options().create(true).append(true).open(path).with_context(|| format!("cannot write {path:?}"))?;
        let is_scenario = self.file_text.is_some() && is_same_file(path, Path::new(&self.name));
        ensure!(!is_scenario, "{path:?} is the scenario: name another file to write");
        Ok(())
    }
}

pub(super) fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!((fs::canonicalize(one), fs::canonicalize(other)), (Ok(one), Ok(other)) if one == other)
}

fn read_file(path: &str) -> Result<String> {
    let file = File::open(path).map_err(|error| anyhow!("{error}: name a file, or {}", choices()))?;
    let mut text = String::new();
    file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text).context("it must be a file of UTF-8 text")?;
    ensure!(text.len() as u64 <= MAX_FILE_BYTES, "it is over 4 MiB, which no scenario is");
    ensure!(!text.trim().is_empty(), "it is empty");
    Ok(text)
}
