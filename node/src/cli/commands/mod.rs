//! One module for each command, with both its halves: what the terminal does, and what the node does.

pub(crate) mod author;
pub(crate) mod backup;
pub(crate) mod coverage;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod export;
pub(crate) mod fetch;
pub(crate) mod group;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod invite;
pub(crate) mod join;
pub(crate) mod leave;
pub(crate) mod library;
pub(crate) mod login;
pub(crate) mod mail;
pub(crate) mod manifest;
pub(crate) mod manual;
pub(crate) mod member;
pub(crate) mod part;
pub(crate) mod peer;
pub(crate) mod policy;
pub(crate) mod post;
pub(crate) mod pull;
pub(crate) mod reload;
pub(crate) mod retention;
pub(crate) mod retransfer;
pub(crate) mod scope;
pub(crate) mod search;
pub(crate) mod serve;
pub(crate) mod sim;
pub(crate) mod status;
pub(crate) mod subscriber;
pub(crate) mod sync;
pub(crate) mod takedown;
pub(crate) mod top;
pub(crate) mod user;
pub(crate) mod variant;
pub(crate) mod verify;
pub(crate) mod why;

use std::sync::OnceLock;

use anyhow::Result;
use tempfile::TempDir;

use super::{
    arguments::{Cli, Command},
    terminal::{Output, remark},
};
use crate::{
    control::{Control, request::Request},
    service::config::home::Home,
};

pub(crate) async fn run(cli: Cli, scratch: &mut Option<TempDir>) -> Result<()> {
    let output = Output { is_json: cli.json };
    let sets_up = matches!(cli.command, Command::Init(_) | Command::Restore(_) | Command::Serve(_));
    let empty_home = OnceLock::new();
    let home = || {
        let home = Home::create(cli.data.clone())?;
        if !sets_up && !has_node(&home) {
            empty_home.get_or_init(|| home.clone());
        }
        Ok(home)
    };
    let result = dispatch(cli.command, &home, output, scratch).await;
    let Some(home) = empty_home.get().filter(|home| has_node(home)) else { return result };
    match result {
        Ok(()) => {
            remark(new_node_notice(home));
            Ok(())
        }
        // A failure is one line.
        Err(error) => Err(error.context(format!("in a new, empty node at {:?}", home.path()))),
    }
}

fn has_node(home: &Home) -> bool {
    home.path().join(Home::KEY).exists()
}

/// So that a mistyped `--data` is noticed.
fn new_node_notice(home: &Home) -> String {
    format!("There was no node in {:?}, so a new one was made there. If you meant another, check --data.", home.path())
}

async fn dispatch(
    command: Command,
    home: &dyn Fn() -> Result<Home>,
    output: Output,
    scratch: &mut Option<TempDir>,
) -> Result<()> {
    match command {
        Command::Demo(args) => {
            demo::run(scratch.insert(TempDir::with_prefix("compeer-demo-")?).path(), args, output).await
        }
        Command::Sim(command) => tokio::task::block_in_place(|| sim::run(command, output)),
        Command::Serve(args) => serve::run(&home()?, args, output).await,
        Command::Import(args) => import::run(&home()?, args, output).await,
        Command::Group(command) => group::run(&home()?, command, output).await,
        Command::Post(args) => post::run(&home()?, args, output).await,
        Command::User(command) => user::run(&home()?, command, output).await,
        Command::Pull(args) => with_node(&home()?, async |node| pull::run(node, *args, output).await).await,
        Command::Retransfer(args) => with_node(&home()?, async |node| retransfer::run(node, args, output).await).await,
        Command::Author(command) => with_node(&home()?, async |node| author::run(node, command, output).await).await,
        Command::Search(args) => with_node(&home()?, async |node| search::run(node, args, output).await).await,
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { folder } => manual::man(folder.as_deref()),
        Command::Mail(args) => mail::run(home(), args, output).await,
        Command::Reload => with_node(&home()?, async |node| reload::run(node, output).await).await,
        Command::Doctor => with_node(&home()?, async |node| doctor::run(node, output).await).await,
        Command::Top => with_node(&home()?, async |node| top::run(node, output).await).await,
        Command::Fetch(args) => with_node(&home()?, async |node| fetch::run(node, args, output).await).await,
        Command::Subscriber(command) => {
            with_node(&home()?, async |node| subscriber::run(node, command, output).await).await
        }
        Command::Why(args) => with_node(&home()?, async |node| why::run(node, args, output).await).await,
        Command::Policy(command) => with_node(&home()?, async |node| policy::run(node, command, output).await).await,
        Command::Takedown(args) => with_node(&home()?, async |node| takedown::run(node, args, output).await).await,
        Command::Manifest(command) => tokio::task::block_in_place(|| manifest::run(command, output)),
        Command::Library(command) => tokio::task::block_in_place(|| library::run(command, output)),
        Command::Export(args) => export::run(&home()?, args, output).await,
        Command::Attest(args) => export::attest(&home()?, args, output).await,
        Command::Restore(args) => backup::restore(&home()?, args, output).await,
        Command::Backup(args) => with_node(&home()?, async |node| backup::run(node, args, output).await).await,
        Command::Verify => with_node(&home()?, async |node| verify::run(node, output).await).await,
        Command::Repair(args) => with_node(&home()?, async |node| verify::repair(node, args, output).await).await,
        Command::Variant(command) => with_node(&home()?, async |node| variant::run(node, command, output).await).await,
        Command::Retention(step) => with_node(&home()?, async |node| retention::run(node, step, output).await).await,
        Command::Reindex => with_node(&home()?, async |node| status::reindex(node, output).await).await,
        Command::Status => with_node(&home()?, async |node| status::run(node, output).await).await,
        Command::Init(args) => with_node(&home()?, async |node| init::run(node, args, output).await).await,
        Command::Invite(args) => with_node(&home()?, async |node| invite::run(node, args, output).await).await,
        Command::Join(args) => with_node(&home()?, async |node| join::run(node, args, output).await).await,
        Command::Sync => with_node(&home()?, async |node| sync::run(node, Request::Sync, output).await).await,
        Command::Member(command) => with_node(&home()?, async |node| member::run(node, command, output).await).await,
        Command::Scope(args) => with_node(&home()?, async |node| scope::run(node, args, output).await).await,
        Command::Coverage(args) => with_node(&home()?, async |node| coverage::run(node, args, output).await).await,
        Command::Leave(args) => with_node(&home()?, async |node| leave::run(node, args, output).await).await,
        Command::Peer(command) => with_node(&home()?, async |node| peer::run(node, command, output).await).await,
    }
}

async fn with_node<T>(home: &Home, command: impl AsyncFnOnce(&mut Control) -> Result<T>) -> Result<T> {
    let mut control = Control::connect(home).await?;
    let result = command(&mut control).await;
    control.close().await;
    result
}
