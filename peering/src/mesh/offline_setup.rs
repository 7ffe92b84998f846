//! Sets up a whole federation by the steps of joining, but without a network. Simulations start this way.

use std::sync::Arc;

use compeer_protocol::{
    Scope,
    mesh::{Grant, Notice},
};

use super::{error::Result, federation::Federation, membership::tickets::Offer};
use crate::base::host::now;

/// A node that [`convene`] is to make a member.
pub struct Recruit<'a> {
    /// The node, which must not be in a federation yet.
    pub node: &'a Federation,
    /// The articles that the node may have.
    pub grant: Grant,
    /// The articles that the node asks for.
    pub wanted: Scope,
}

/// Has the founder invite each recruit, and gives every node all the notices that result.
pub fn convene(founder: &Federation, recruits: &[Recruit<'_>]) -> Result<()> {
    for Recruit { node, grant, wanted } in recruits {
        let ticket = founder.invite(Offer { grant: grant.clone(), expires: now(), uses: 1 }, Vec::new())?;
        let secret = ticket.secret.expect("a ticket with a use has one");
        let chain = founder.admissions.admit(secret, node.identity().id())?;
        node.admissions.enter(&ticket, chain, wanted)?;
    }
    founder.notices.publish_profile()?;
    let admits = own_notices(founder);
    let profiles: Vec<_> = recruits.iter().flat_map(|recruit| own_notices(recruit.node)).collect();
    for node in recruits.iter().map(|recruit| recruit.node).chain([founder]) {
        node.notices.receive(None, admits.clone())?;
        node.notices.receive(None, profiles.clone())?;
    }
    Ok(())
}

/// Gives a node all that another can tell it of its own: its notices, and its line of decisions.
pub fn hand_notices(from: &Federation, to: &Federation) -> Result<()> {
    to.notices.receive(None, own_notices(from))?;
    let line = from.roster().council().line().to_vec();
    to.stewardship.hear_line(&line)
}

fn own_notices(node: &Federation) -> Vec<Arc<Notice>> {
    node.notices.read(|table| table.sent_by(node.identity().id()).cloned().collect())
}
