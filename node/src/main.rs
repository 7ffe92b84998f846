//! The `compeer` command.

mod cli;
mod control;
mod imap;
mod metrics;
mod nntp;
mod service;
mod web;

use std::{io, process::ExitCode};

use clap::{Parser, error::ErrorKind};
use cli::{
    arguments::{Cli, Command},
    commands, terminal,
};
use tracing_subscriber::EnvFilter;

/// The system's allocator takes a sixth of the time of intake.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Threads that may wait on the disk at once.
const MAX_BLOCKING_THREADS: usize = 64;

fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            error.exit()
        }
        Err(error) => {
            let text = error.to_string();
            let cause = text.lines().take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
            let words: Vec<_> = cause.flat_map(str::split_whitespace).skip(1).collect();
            terminal::complain(format_args!("{} (see --help)", words.join(" ")));
            return ExitCode::from(2);
        }
    };
    start_logging(&cli.command);
    match run(cli) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::complain(format_args!("{error:#}"));
            error.downcast_ref().map_or(ExitCode::FAILURE, |commands::mail::Exit(code, _)| ExitCode::from(*code))
        }
    }
}

fn run(cli: Cli) -> anyhow::Result<()> {
    // Made before the runtime, so that it is deleted after the last task that uses it has ended.
    let mut scratch = None;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().max_blocking_threads(MAX_BLOCKING_THREADS).enable_all().build()?;
    runtime.block_on(commands::run(cli, &mut scratch))
}

fn start_logging(command: &Command) {
    let is_serving = matches!(command, Command::Serve(_));
    let default = match command {
        Command::Serve(_) => "off,compeer=info",
        // What its nodes complain of is what the scenario does to them.
        Command::Sim(_) => "off",
        _ => "off,compeer=warn",
    };
    let filter = EnvFilter::try_from_env("COMPEER_LOG").unwrap_or_else(|_| default.into());
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(io::stderr);
    if is_serving { log.init() } else { log.without_time().init() }
}

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
