//! Everything that a command can ask of a node.

use std::sync::Arc;

use anyhow::Result;
use compeer_peering::mesh;
use compeer_protocol::PathName;
use serde::{Deserialize, Serialize};
use serde_json::{Value, to_value};
use tokio::task::block_in_place;

use crate::{
    commands::{import, init, invite, join, peer, status, sync},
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
    Peer(peer::Command),
}

/// News of a long request.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Progress {
    Mesh(mesh::Progress),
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
            Self::Peer(command) => on_disk(|| peer::carry_out(node, command)),
        }
    }
}

fn on_disk<T: Serialize>(work: impl FnOnce() -> Result<T>) -> Result<Value> {
    Ok(to_value(block_in_place(work)?)?)
}
