//! `X-RETRANSFER-TO`, which asks this node to send its articles to a peer or a member again.

use compeer_peering::JobError;
use compeer_protocol::{PathName, Scope};

use crate::nntp::{
    client::Client,
    reply::{Output, Result},
};

/// A client that may not ask gets the same response as one that names an unknown peer, so that nobody can use this
/// command to guess the peers' names.
const REFUSED: &str = "502 Only an operator may ask, or a peer for itself, and only for a peer that is fed or a member";

/// Queues a job that sends the articles in `scope` to `peer`.
pub(super) fn order(client: &Client, peer: &PathName, scope: Scope, out: &mut Vec<u8>) -> Result {
    if !client.access.may_act_for(peer, client.address) {
        return Err(REFUSED.into());
    }
    match client.node.order_job(peer, scope) {
        Ok(job) => out.line(format_args!("290 {} Retransfer queued", job.id)),
        Err(JobError::Store(error)) => return Err(error.into()),
        Err(JobError::TooMany) => return Err("490 Too many retransfers are unfinished; try again later".into()),
        Err(_) => return Err(REFUSED.into()),
    }
    Ok(())
}

/// Whether the client is an operator, or could order a retransfer to one of the peers.
pub(super) fn is_offered_to(client: &Client) -> bool {
    if client.access.is_operator {
        return true;
    }
    let is_member = |name: &PathName| client.node.federation.find(name.as_str()).is_ok();
    let mut peers = client.access.settings.peers.iter();
    peers.any(|(name, peer)| client.access.may_act_for(name, client.address) && (peer.to.is_some() || is_member(name)))
}
