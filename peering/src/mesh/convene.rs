//! Makes a federation at a stroke, by the steps of joining but without a network. Simulations start so.

use compeer_protocol::{Scope, mesh::Grant};

use super::{error::MeshError, federation::Federation, invitations::Offer};
use crate::base::host::now;

/// A node that is to be a member.
pub struct Recruit<'a> {
    /// It must be in no federation.
    pub node: &'a Federation,
    /// What it may have.
    pub grant: Grant,
    /// What it asks for.
    pub wanted: Scope,
}

/// Has the founder invite each recruit, and everyone hear every notice of that.
pub fn convene(founder: &Federation, recruits: &[Recruit<'_>]) -> Result<(), MeshError> {
    for Recruit { node, grant, wanted } in recruits {
        let ticket = founder.invite(Offer { grant: grant.clone(), expires: now(), uses: 1 }, Vec::new())?;
        let chain = founder.redeem(ticket.secret.expect("a ticket with a use has one"), node.identity().id())?;
        node.enter(&ticket, chain, wanted)?;
    }
    let own_notices =
        |node: &Federation| node.notices.lock().board.from(node.identity().id()).cloned().collect::<Vec<_>>();
    let (admits, profiles) = (own_notices(founder), recruits.iter().flat_map(|recruit| own_notices(recruit.node)));
    let profiles: Vec<_> = profiles.collect();
    for node in recruits.iter().map(|recruit| recruit.node).chain([founder]) {
        node.hear(None, admits.clone())?;
        node.hear(None, profiles.clone())?;
    }
    Ok(())
}
