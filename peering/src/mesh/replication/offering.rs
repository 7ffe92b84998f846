//! Has a member fetch from this node, since articles only ever travel by being fetched.

use compeer_protocol::{
    Scope,
    mesh::{NodeId, Purpose, Response},
};

use super::{
    contact::opener::StreamOpener,
    report::{Progress, Watcher},
};
use crate::mesh::error::{OUT_OF_TURN, Result};

/// Asks a member to pull from this node, within `scope` if there is one. Gives how many articles it fetched.
pub(crate) async fn have_member_pull(
    opener: &StreamOpener,
    node: NodeId,
    scope: Option<Scope>,
    watcher: Watcher<'_>,
) -> Result<u64> {
    let (mut wire, _) = opener.open(node, Purpose::PullFromMe(scope)).await?;
    loop {
        match wire.receive().await? {
            Response::Pulled { fetched, done: true } => return Ok(fetched),
            Response::Pulled { fetched, done: false } => watcher(Progress::Sent(fetched)),
            _ => return Err(OUT_OF_TURN),
        }
    }
}
