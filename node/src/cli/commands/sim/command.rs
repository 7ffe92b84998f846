//! The subcommands of `compeer sim`.

use std::path::PathBuf;

use anyhow::{Result, anyhow};
use compeer_simulations::{RANDOM, built_in};
use serde::Serialize;
use serde_json::json;
use tokio::task::block_in_place;

use super::{
    loading::{Overrides, ScenarioSource, choices, names},
    single,
    study::{self, StudyOptions},
};
use crate::{
    cli::{
        connection::Connection,
        data_directory::DataDirectory,
        terminal::{Output, remark},
    },
    service::operations::scenario::DrawScenario,
};

const MAX_SEEDS: u64 = 10_000_000;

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
    /// Print a scenario that is a small model of this node's federation
    Draw(DrawScenario),
    /// Run scenarios with several seeds, and set their figures side by side
    Compare {
        /// Names from `compeer sim list`, or TOML files
        #[arg(required = true, value_name = "SCENARIO")]
        scenarios: Vec<String>,
        /// How many
        #[arg(long, value_name = "N", default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..=MAX_SEEDS))]
        seeds: u64,
        #[command(flatten)]
        options: StudyOptions,
    },
    /// Run many seeds, and name those that fail
    Sweep {
        /// A name from `compeer sim list`, or a TOML file
        #[arg(default_value = RANDOM)]
        scenario: String,
        /// How many
        #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=MAX_SEEDS))]
        seeds: u64,
        #[command(flatten)]
        options: StudyOptions,
    },
}

pub(crate) async fn run(command: Command, data: &mut DataDirectory, output: Output) -> Result<()> {
    match command {
        Command::List => list(output),
        Command::Show { name, seed } => {
            let text = built_in(&name, seed).ok_or_else(|| anyhow!("{name:?} is not built in: {}", choices()))?;
            output.show_as(&json!({ "name": name, "toml": text }), &text)
        }
        Command::Draw(request) => data.with_node(async |node| draw(node, request, output).await).await,
        Command::Run { scenario, overrides, seed, report } => {
            block_in_place(|| single::run(&scenario, &overrides, seed, report.as_deref(), output))
        }
        Command::Compare { scenarios, seeds, options } => {
            block_in_place(|| study::compare(&scenarios, seeds, &options, output))
        }
        Command::Sweep { scenario, seeds, options } => {
            block_in_place(|| study::sweep(&scenario, seeds, &options, output))
        }
    }
}

async fn draw(node: &mut Connection, request: DrawScenario, output: Output) -> Result<()> {
    let drawn = node.call(request).await?;
    for caveat in &drawn.caveats {
        remark(caveat);
    }
    output.show_as(&drawn, &drawn.toml)
}

fn list(output: Output) -> Result<()> {
    #[derive(Serialize)]
    struct Entry {
        name: &'static str,
        about: String,
    }
    let mut entries = Vec::new();
    for name in names() {
        entries.push(Entry { name, about: ScenarioSource::open(name)?.load(&Overrides::default(), None)?.about });
    }
    output.show_list(&entries, |Entry { name, about }| format!("{name:10} {about}"), "")
}
