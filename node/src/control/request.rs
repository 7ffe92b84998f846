//! Everything that a command can ask of a node.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use compeer_protocol::PathName;
use compeer_store::Advance;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};
use tokio::{
    sync::watch,
    task::{block_in_place, spawn_blocking},
    time::timeout,
};

use crate::{
    cli::commands::{
        author, backup, coverage, doctor, export, fetch, group, import, init, invite, join, leave, mail, member, part,
        peer, policy, post, pull, retention, retransfer, scope, search, status, subscriber, sync, takedown, user,
        variant, verify, why,
    },
    metrics::Metrics,
    service::{
        node::Node,
        progress::{Progress, Watcher},
    },
};

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Status,
    Name(PathName),
    Import(import::Batch),
    Seal,
    Invite(invite::Args),
    Preview(join::Args),
    Join(join::Args),
    Sync,
    Scope(scope::Args),
    Coverage(coverage::Args),
    Member(member::Command),
    Leave(leave::Args),
    RetransferHere(part::Part),
    Peer(peer::Command),
    Pull(Box<pull::Args>),
    Retransfer(retransfer::Args),
    Post(post::Args),
    Group(group::Order),
    User(user::Command),
    Why(why::Args),
    Search(search::Args),
    Author(author::Command),
    Policy(policy::Command),
    Takedown(takedown::Args),
    Reindex,
    Reload,
    Doctor,
    Metrics,
    Fetch(fetch::Errand),
    Subscriber(subscriber::Command),
    Mail(mail::Args),
    Export(export::Order),
    Verify,
    Damaged,
    RepairFrom(AbsolutePath),
    Repair,
    Backup(AbsolutePath, bool),
    Variant(variant::Command),
    Retention(retention::Command),
}

/// A path as another process can use it, whatever bytes its name has.
#[derive(Serialize, Deserialize)]
pub(crate) struct AbsolutePath(OsString);

impl AbsolutePath {
    pub(crate) fn of(path: &Path) -> Result<Self> {
        let absolute = path.canonicalize().or_else(|_| std::path::absolute(path));
        Ok(Self(absolute.with_context(|| format!("cannot use {path:?}"))?.components().collect::<PathBuf>().into()))
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.as_ref()
    }
}

impl Request {
    pub(super) async fn carry_out(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Value> {
        let backfill = match &self {
            Self::Join(_) | Self::Sync | Self::RetransferHere(_) => Some(node.backfills.begin("the members")),
            Self::Pull(args) => Some(node.backfills.begin(&args.server)),
            _ => None,
        };
        let watcher: Watcher<'_> = &|progress| {
            backfill.iter().for_each(|backfill| progress.show(backfill));
            watcher(progress)
        };
        let of_mesh = |progress| watcher(Progress::Mesh(progress));
        match self {
            Self::Status => on_disk(|| status::gather(node)),
            Self::Name(name) => on_disk(|| init::rename(node, &name)),
            Self::Import(batch) => on_disk(|| import::commit(node, batch)),
            Self::Seal => on_disk(|| Ok(node.store().seal()?)),
            Self::Invite(args) => on_disk(|| invite::issue(node, args)),
            Self::Preview(args) => Ok(to_value(join::preview(node, &args).await?)?),
            Self::Join(args) => Ok(to_value(join::join(node, &args, &of_mesh).await?)?),
            Self::Sync => Ok(to_value(sync::with_all(node, &of_mesh).await?)?),
            Self::Scope(args) => on_disk(|| scope::carry_out(node, args)),
            Self::Coverage(args) => Ok(to_value(coverage::gather(node, &args).await?)?),
            Self::Member(command) => Ok(to_value(member::carry_out_and_tell(node, command).await?)?),
            Self::Leave(args) => Ok(to_value(leave::carry_out(node, &args).await?)?),
            Self::RetransferHere(part) => Ok(to_value(retransfer::to_here(node, &part, &of_mesh).await?)?),
            Self::Pull(args) => Ok(to_value(pull::carry_out(node, *args, watcher).await?)?),
            Self::Retransfer(args) => Ok(to_value(retransfer::carry_out(node, args, watcher).await?)?),
            Self::Post(args) => on_disk(|| post::post(node, args)),
            Self::Group(order) => on_disk(|| group::carry_out(node, order)),
            Self::User(command) => on_disk(|| user::carry_out(node, command)),
            Self::Why(args) => on_disk(|| why::explain(node, &args)),
            Self::Search(args) => {
                at_length(node, watcher, move |node, advance| search::carry_out(node, &args, advance)).await
            }
            Self::Reload => on_disk(|| node.reload()),
            Self::Doctor => Ok(to_value(doctor::examine(node).await?)?),
            Self::Metrics => on_disk(|| Metrics::of(node)),
            Self::Fetch(errand) => {
                at_length(node, watcher, move |node, advance| fetch::carry_out(node, &errand, advance)).await
            }
            Self::Subscriber(command) => on_disk(|| subscriber::carry_out(node, command)),
            Self::Mail(args) => Ok(to_value(mail::carry_out(node, args).await)?),
            Self::Author(command) => on_disk(|| author::carry_out(node, command)),
            Self::Policy(command) => on_disk(|| policy::carry_out(node, command)),
            Self::Takedown(args) => on_disk(|| takedown::carry_out(node, &args)),
            Self::Reindex => on_disk(|| Ok(node.site.reindex()?)),
            Self::Export(order) => {
                at_length(node, watcher, |node, advance| export::carry_out(node, order, advance)).await
            }
            Self::Verify => at_length(node, watcher, |node, advance| Ok(node.site.verify(advance)?)).await,
            Self::Damaged => on_disk(|| Ok(node.store().damaged()?)),
            Self::RepairFrom(folder) => on_disk(|| Ok(node.site.repair_from(folder.path())?)),
            Self::Repair => Ok(to_value(verify::ask_members(node).await?)?),
            Self::Backup(folder, checks_all) => {
                at_length(node, watcher, move |node, advance| {
                    backup::carry_out(node, folder.path(), checks_all, advance)
                })
                .await
            }
            Self::Variant(command) => on_disk(|| variant::carry_out(node, command)),
            Self::Retention(step) => {
                at_length(node, watcher, move |node, advance| retention::carry_out(node, step, advance)).await
            }
            Self::Peer(command) => on_disk(|| peer::carry_out(node, command)),
        }
    }
}

fn on_disk<T: Serialize>(work: impl FnOnce() -> Result<T>) -> Result<Value> {
    Ok(to_value(block_in_place(work)?)?)
}

/// For work on the disk that tells of its progress, and ends early if its command does.
async fn at_length<T: Serialize>(
    node: &Arc<Node>,
    watcher: Watcher<'_>,
    work: impl FnOnce(&Node, Advance<'_>) -> Result<T> + Send + 'static,
) -> Result<Value> {
    let (node, (sender, counts)) = (node.clone(), watch::channel((0, 0)));
    let mut working =
        spawn_blocking(move || Ok(to_value(work(&node, &|done, total| sender.send((done, total)).is_ok())?)?));
    loop {
        if let Ok(result) = timeout(Duration::from_millis(100), &mut working).await {
            return result?;
        }
        let (done, total) = *counts.borrow();
        watcher(Progress::Count { done, total });
    }
}
