//! The `compeer` program. This file parses the command line, and hands each command to its code.

mod cli;
mod control;
mod imap;
mod metrics;
mod nntp;
mod pop3;
mod serve;
mod service;
mod web;

use std::{ffi::c_long, io, process::ExitCode};

use anyhow::Result;
use clap::{Parser, error::ErrorKind};
use cli::{
    arguments::{Cli, Command},
    commands::{
        audit, author, backup, coverage, doctor, export, federation, fetch, group, import, init, invite, join, keep,
        key, leave, library, mail, manifest, member, missing, peer, policy, post, pull, pull_ids, reload, retention,
        retransfer, scope, search, sim, source, status, steward, subscriber, sync, takedown, ticket, top, user,
        variant, verify, why,
    },
    data_directory::DataDirectory,
    manual,
    terminal::{self, Output},
};
use tempfile::TempDir;
use tokio::task::block_in_place;
use tracing_subscriber::EnvFilter;

/// With the system's allocator, a sixth of the time of intake goes to allocation.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The allocator keeps freed memory for this long, in case it is needed again. With its default of a second, an
/// import's heap is up to a third larger.
const KEEP_FREED_MEMORY_MS: c_long = 100;
/// The most threads that may wait on the disk at once.
const MAX_BLOCKING_THREADS: usize = 64;
const USAGE_ERROR_STATUS: u8 = 2;

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, KEEP_FREED_MEMORY_MS);
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return report_usage(&error),
    };
    start_logging(&cli.command);
    let Err(error) = run(cli) else { return ExitCode::SUCCESS };
    terminal::complain(format_args!("{error:#}"));
    match error.downcast_ref::<mail::DeliveryFailure>() {
        Some(failure) => ExitCode::from(failure.exit_status),
        None => ExitCode::FAILURE,
    }
}

/// Prints the help or version that was asked for, or else shortens clap's account of a mistake to one line.
fn report_usage(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let cause = text.lines().take_while(|line| !line.starts_with("Usage:") && !line.starts_with("For more"));
    // The first word is clap's "error:".
    let words: Vec<_> = cause.flat_map(str::split_whitespace).skip(1).collect();
    terminal::complain(format_args!("{} (see --help)", words.join(" ")));
    ExitCode::from(USAGE_ERROR_STATUS)
}

fn start_logging(command: &Command) {
    let default_filter = match command {
        Command::Serve(_) => "off,compeer=info",
        // Simulated nodes would only warn of the faults that the scenario injects on purpose.
        Command::Sim(_) => "off",
        _ => "off,compeer=warn",
    };
    let filter = EnvFilter::try_from_env("COMPEER_LOG").unwrap_or_else(|_| default_filter.into());
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(io::stderr);
    if matches!(command, Command::Serve(_)) {
        logger.init();
    } else {
        logger.without_time().init();
    }
}

fn run(cli: Cli) -> Result<()> {
    // The demo's folder is declared before the runtime, so that it is deleted after the last task that uses it ends.
    let mut demo_folder = None;
    let runtime =
        tokio::runtime::Builder::new_multi_thread().max_blocking_threads(MAX_BLOCKING_THREADS).enable_all().build()?;
    let sets_up_node = matches!(cli.command, Command::Init(_) | Command::Restore(_) | Command::Serve(_));
    let mut data = DataDirectory::new(cli.data);
    let result = runtime.block_on(dispatch(cli.command, &mut data, Output { is_json: cli.json }, &mut demo_folder));
    if sets_up_node { result } else { data.mention_new_node(result) }
}

async fn dispatch(
    command: Command,
    data: &mut DataDirectory,
    output: Output,
    demo_folder: &mut Option<TempDir>,
) -> Result<()> {
    match command {
        // These commands run nodes.
        Command::Serve(args) => serve::foreground::run(&data.home()?, args, output).await,
        Command::Demo(args) => {
            let folder = demo_folder.insert(TempDir::with_prefix("compeer-demo-")?);
            serve::demo::run(folder.path(), args, output).await
        }

        // These commands need no node.
        Command::Completions { shell } => manual::completions(shell),
        Command::Library(command) => block_in_place(|| library::run(command, output)),
        Command::Man { folder } => manual::man(folder.as_deref()),
        Command::Manifest(command) => block_in_place(|| manifest::run(command, output)),

        // Only `sim draw` needs a node.
        Command::Sim(command) => sim::command::run(command, data, output).await,

        // These commands read their input first, so that they do not hold the node while they wait for it.
        Command::Attest(args) => export::attest(&data.home()?, args, output).await,
        Command::Export(args) => export::run(&data.home()?, args, output).await,
        Command::Group(command) => group::run(&data.home()?, command, output).await,
        Command::Import(args) => import::run(&data.home()?, args, output).await,
        Command::Mail(args) => mail::run(data.home(), args, output).await,
        Command::Post(args) => post::run(&data.home()?, args, output).await,
        Command::Restore(args) => backup::restore(&data.home()?, args, output).await,
        Command::User(command) => user::run(&data.home()?, command, output).await,

        // These commands are connected to the node from start to end.
        Command::Audit(args) => data.with_node(async |node| audit::run(node, args, output).await).await,
        Command::Author(command) => data.with_node(async |node| author::run(node, command, output).await).await,
        Command::Backup(args) => data.with_node(async |node| backup::run(node, args, output).await).await,
        Command::Coverage(args) => data.with_node(async |node| coverage::run(node, args, output).await).await,
        Command::Doctor => data.with_node(async |node| doctor::run(node, output).await).await,
        Command::Federation(command) => data.with_node(async |node| federation::run(node, command, output).await).await,
        Command::Fetch(args) => data.with_node(async |node| fetch::run(node, args, output).await).await,
        Command::Init(args) => data.with_node(async |node| init::run(node, args, output).await).await,
        Command::Invite(args) => data.with_node(async |node| invite::run(node, args, output).await).await,
        Command::Join(args) => data.with_node(async |node| join::run(node, args, output).await).await,
        Command::Keep(args) => data.with_node(async |node| keep::run(node, args, output).await).await,
        Command::Key(command) => data.with_node(async |node| key::run(node, command, output).await).await,
        Command::Leave(args) => data.with_node(async |node| leave::run(node, args, output).await).await,
        Command::Member(command) => data.with_node(async |node| member::run(node, command, output).await).await,
        Command::Peer(command) => data.with_node(async |node| peer::run(node, command, output).await).await,
        Command::Policy(command) => data.with_node(async |node| policy::run(node, command, output).await).await,
        Command::Pull(mut args) => match args.ids.take() {
            Some(list) => pull_ids::run(&data.home()?, *args, &list, output).await,
            None => data.with_node(async |node| pull::run(node, *args, output).await).await,
        },
        Command::Reindex => data.with_node(async |node| status::reindex(node, output).await).await,
        Command::Reload => data.with_node(async |node| reload::run(node, output).await).await,
        Command::Repair(args) => data.with_node(async |node| verify::repair(node, args, output).await).await,
        Command::Retention(command) => data.with_node(async |node| retention::run(node, command, output).await).await,
        Command::Retransfer(args) => data.with_node(async |node| retransfer::run(node, args, output).await).await,
        Command::Scope(args) => data.with_node(async |node| scope::run(node, args, output).await).await,
        Command::Search(args) => data.with_node(async |node| search::run(node, args, output).await).await,
        Command::Status => data.with_node(async |node| status::run(node, output).await).await,
        Command::Steward(command) => data.with_node(async |node| steward::run(node, command, output).await).await,
        Command::Subscriber(command) => data.with_node(async |node| subscriber::run(node, command, output).await).await,
        Command::Sync => data.with_node(async |node| sync::run(node, output).await).await,
        Command::Takedown(args) => data.with_node(async |node| takedown::run(node, args, output).await).await,
        Command::Ticket(command) => data.with_node(async |node| ticket::run(node, command, output).await).await,
        Command::Top => data.with_node(async |node| top::run(node, output).await).await,
        Command::Variant(command) => data.with_node(async |node| variant::run(node, command, output).await).await,
        Command::Verify => data.with_node(async |node| verify::run(node, output).await).await,
        Command::Source(command) => data.with_node(async |node| source::run(node, command, output).await).await,
        Command::Missing(args) => data.with_node(async |node| missing::run(node, args, output).await).await,
        Command::Why(args) => data.with_node(async |node| why::run(node, args, output).await).await,
    }
}

/// Makes a property test try the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
