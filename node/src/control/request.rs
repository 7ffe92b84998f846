//! Everything that a command can ask of a node.

use std::sync::Arc;

use anyhow::Result;
use compeer_peering::{mesh, nntp::PullReport};
use compeer_protocol::PathName;
use indicatif::ProgressBar;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};
use tokio::task::block_in_place;

use crate::{
    commands::{
        author, coverage, group, import, init, invite, join, leave, member, peer, policy, post, pull, retransfer,
        scope, status, sync, takedown, user, why,
    },
    node::Node,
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
    RetransferHere(join::Part),
    Peer(peer::Command),
    Pull(Box<pull::Args>),
    Retransfer(retransfer::Args),
    Post(post::Args),
    Group(group::Order),
    User(user::Command),
    Why(why::Args),
    Author(author::Command),
    Policy(policy::Command),
    Takedown(takedown::Args),
    Reindex,
}

/// News of a long request.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Progress {
    Mesh(mesh::Progress),
    Pull(PullReport),
    Count { done: u64, total: u64 },
}

impl Progress {
    pub(crate) fn show(&self, bar: &ProgressBar) {
        let (done, total) = match self {
            Self::Mesh(mesh::Progress::Started { theirs, ours, .. }) => {
                let lacking = bar.position() + theirs.articles.saturating_sub(ours.articles);
                (bar.position(), bar.length().max(Some(lacking)))
            }
            Self::Mesh(mesh::Progress::Fetched(count)) => (*count, bar.length()),
            Self::Mesh(mesh::Progress::Sent(count)) => {
                bar.set_message("Sending");
                (*count, None)
            }
            Self::Pull(report) => {
                bar.set_prefix(format!("{} of {} articles", report.fetched, report.lacking));
                (report.groups_done, Some(report.groups))
            }
            Self::Count { done, total } => (*done, Some(*total)),
        };
        bar.set_length(total.unwrap_or(done).max(done));
        bar.set_position(done);
    }
}

pub(crate) type Watcher<'a> = &'a (dyn Fn(Progress) + Send + Sync);

impl Request {
    pub(super) async fn carry_out(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Value> {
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
            Self::Author(command) => on_disk(|| author::carry_out(node, command)),
            Self::Policy(command) => on_disk(|| policy::carry_out(node, command)),
            Self::Takedown(args) => on_disk(|| takedown::carry_out(node, &args)),
            Self::Reindex => on_disk(|| Ok(node.site.reindex()?)),
            Self::Peer(command) => on_disk(|| peer::carry_out(node, command)),
        }
    }
}

fn on_disk<T: Serialize>(work: impl FnOnce() -> Result<T>) -> Result<Value> {
    Ok(to_value(block_in_place(work)?)?)
}
