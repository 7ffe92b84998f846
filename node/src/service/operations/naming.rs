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

/// Does what [`find`] does, but the name may also be this node's own.
pub(super) fn find_with_self(node: &Node, member: &str) -> Result<NodeId> {
    let own = node.federation.identity().id();
    if !node.federation.is_own_name(member) {
        return find(node, member);
    }
    let mut others = node.federation.find(member).map_or_else(|candidates| candidates, |id| vec![id]);
    others.retain(|&id| id != own);
    match others.first() {
        Some(other) => bail!("{member:?} could be this node, {}, or {}: give its key", own.brief(), other.brief()),
        None => Ok(own),
    }
}

/// The name of this node or of a member, or else the start of its key.
pub(crate) fn name_of(node: &Node, id: NodeId) -> String {
    if id == node.federation.identity().id() {
        return node.site.settings().name.to_string();
    }
    node.federation.roster().profile(id).map_or_else(|| id.brief(), |profile| profile.name.to_string())
}
