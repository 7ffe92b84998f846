//! Exchanges notices with the members, for a command that runs while the node is not serving.

use anyhow::Result;

use crate::service::node::Node;

/// A serving node spreads its notices by itself. Any other must tell the members before it exits.
pub(super) async fn tell_members(node: &Node) -> Result<()> {
    if !node.is_serving() && !node.federation.members().is_empty() && node.mesh().await?.tell_all().await? == 0 {
        tracing::warn!("no member can be reached: they will be told at the next `compeer serve` or `compeer sync`");
    }
    Ok(())
}

/// Has a node that is not serving fetch the members' notices, so that it goes by the stewards' latest votes.
pub(super) async fn hear_members(node: &Node) -> Result<()> {
    if !node.is_serving() && !node.federation.members().is_empty() && !node.store().is_read_only() {
        node.mesh().await?.tell_all().await?;
    }
    Ok(())
}
