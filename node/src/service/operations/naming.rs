//! Turns what the operator calls a member into its key, and back.

use anyhow::{Result, bail};
use compeer_protocol::mesh::NodeId;

use crate::service::node::Node;

pub(super) fn find(node: &Node, member: &str) -> Result<NodeId> {
    match node.federation.find(member) {
        Ok(id) => Ok(id),
        Err(candidates) if candidates.is_empty() => bail!("there is no member {member:?}: see `compeer member list`"),
        Err(candidates) => {
            let keys: Vec<_> = candidates.iter().map(NodeId::brief).collect();
            bail!("{member:?} could be any of {}: give its key", keys.join(", "))
        }
    }
}

/// The name of this node or of a member, or else the start of its key.
pub(crate) fn name_of(node: &Node, id: NodeId) -> String {
    if id == node.federation.identity().id() {
        return node.site.settings().name.to_string();
    }
    node.federation.roster().profile(id).map_or_else(|| id.brief(), |profile| profile.name.to_string())
}
