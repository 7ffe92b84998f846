//! Opens streams to other nodes, and does the opening side of the handshake.

use std::{sync::Arc, time::Duration};

use compeer_protocol::{
    Scope,
    mesh::{
        Address, Chain, Decision, Greeting, Hello, NodeId, Purpose, Refusal, Size, Terms, Version, decode,
        decode_with_trailer,
    },
};
use serde::Serialize;
use tokio::time::sleep;

use super::status::Contacts;
use crate::{
    base::host::{block_in_place, random},
    mesh::{
        error::{MeshError, OUT_OF_TURN, Result},
        membership::members::Members,
        notices::{shared::Notices, stewardship::Stewardship},
        transport::{network::Network, wire::Wire},
    },
};

/// A stream is lost if it was opened on a connection that had died, or came in together with another. So it is retried.
const OPEN_ATTEMPTS: u32 = 6;

pub(crate) struct StreamOpener {
    pub(crate) network: Arc<dyn Network>,
    pub(crate) members: Arc<Members>,
    pub(crate) notices: Arc<Notices>,
    pub(crate) stewardship: Arc<Stewardship>,
    pub(crate) contacts: Arc<Contacts>,
}

impl StreamOpener {
    /// Opens a stream to a member, and checks that it still is one. Also gives the size that its welcome states.
    pub(crate) async fn open(&self, node: NodeId, purpose: Purpose) -> Result<(Wire, Size)> {
        let (wire, size, _) = self.open_as_member(node, &Hello::Member(self.members.own_chain(), purpose)).await?;
        Ok((wire, size))
    }

    /// Opens a stream for questions about a scope, and gives the member's version. A member that is too old for
    /// questions sends its coverage of the scope instead.
    pub(crate) async fn open_for_questions(&self, node: NodeId, scope: Scope) -> Result<(Wire, Version)> {
        let hello = Hello::Member(self.members.own_chain(), Purpose::Coverage(scope));
        let (wire, _, version) = self.open_as_member(node, &(hello, Version::QUESTIONS)).await?;
        Ok((wire, version))
    }

    /// Opens a stream on which to compare copies. Gives `None` if the member is too old for that.
    pub(crate) async fn open_for_copies(&self, node: NodeId, terms: Terms) -> Result<Option<Wire>> {
        let hello = Hello::Member(self.members.own_chain(), Purpose::Pull(terms));
        let (wire, _, version) = self.open_as_member(node, &(hello, Version::COPIES)).await?;
        if version >= Version::COPIES {
            return Ok(Some(wire));
        }
        wire.close().await;
        Ok(None)
    }

    /// Trades lines of decisions with a member that takes this node for revoked, since either may not have heard the
    /// stewards' latest. Gives false if that has been done already, or the member is too old for it.
    async fn appeal(&self, node: NodeId) -> Result<bool> {
        let council = self.members.roster().council().clone();
        let contact = self.contacts.get(node);
        if *contact.appealed_with.lock() == Some(council.head()) {
            return Ok(false);
        }
        let hello = Hello::Member(self.members.own_chain(), Purpose::Notices([0; 16]));
        let welcome = self.get_welcome(node, &self.members.addresses(node), &(hello, Version::APPEALS)).await;
        let is_heard = match welcome {
            Ok((mut wire, _, _, version)) if version >= Version::APPEALS => {
                wire.send(&council.line()).await?;
                let theirs: Vec<Decision> = wire.receive().await?;
                wire.close().await;
                block_in_place(|| self.stewardship.hear_line(&theirs))?;
                true
            }
            Ok(_) | Err(MeshError::Refused(Refusal::Revoked)) => false,
            Err(error) => return Err(error),
        };
        *contact.appealed_with.lock() = Some(council.head());
        Ok(is_heard)
    }

    async fn open_as_member(&self, node: NodeId, hello: &(impl Serialize + Sync)) -> Result<(Wire, Size, Version)> {
        let addresses = self.members.addresses(node);
        let mut welcome = self.get_welcome(node, &addresses, hello).await;
        if matches!(welcome, Err(MeshError::Refused(Refusal::Revoked))) {
            // An appeal holds much state and is rare, so it is kept out of every other stream's future.
            match Box::pin(self.appeal(node)).await {
                Ok(true) => welcome = self.get_welcome(node, &addresses, hello).await,
                Ok(false) => {}
                Err(error) => error.log("an appeal"),
            }
        }
        let (wire, chain, size, version) = welcome?;
        match block_in_place(|| self.notices.check_member(node, &chain)) {
            Ok(_) => Ok((wire, size, version)),
            Err(MeshError::Refused(_)) => Err(MeshError::PeerMisbehaved("no proof that it is still a member")),
            Err(error) => Err(error),
        }
    }

    /// Opens a stream on which this node pulls from a host as a guest.
    pub(crate) async fn open_as_guest(
        &self,
        host: NodeId,
        addresses: &[Address],
        terms: Terms,
    ) -> Result<(Wire, Size)> {
        let (wire, _, size, _) = self.get_welcome(host, addresses, &Hello::Guest(terms)).await?;
        Ok((wire, size))
    }

    async fn get_welcome(
        &self,
        node: NodeId,
        addresses: &[Address],
        hello: &(impl Serialize + Sync),
    ) -> Result<(Wire, Chain, Size, Version)> {
        let (mut wire, Greeting::Welcome { chain, size }, version) = self.greet(node, addresses, hello).await? else {
            return Err(OUT_OF_TURN);
        };
        wire.accept_welcome();
        Ok((wire, chain, size, version))
    }

    /// Sends `hello` on a new stream, and gives the answer with the version in its trailer. A refusal is an error.
    pub(crate) async fn greet(
        &self,
        node: NodeId,
        addresses: &[Address],
        hello: &(impl Serialize + Sync),
    ) -> Result<(Wire, Greeting, Version)> {
        for tries in 1..OPEN_ATTEMPTS {
            match self.greet_once(node, addresses, hello).await {
                Err(MeshError::Link(_)) => {}
                Err(MeshError::Refused(Refusal::Reconnect)) => self.network.disconnect(node).await,
                other => return other,
            }
            sleep(Duration::from_millis(1 + random::<u64>() % 9) * tries * tries).await;
        }
        self.greet_once(node, addresses, hello).await
    }

    async fn greet_once(
        &self,
        node: NodeId,
        addresses: &[Address],
        hello: &(impl Serialize + Sync),
    ) -> Result<(Wire, Greeting, Version)> {
        let mut wire = Wire::new(self.network.open(node, addresses).await?);
        wire.count_parts_in(self.contacts.get(node).parts_received.clone());
        wire.send(hello).await?;
        match decode_with_trailer(&wire.receive_frame().await?)? {
            (Greeting::Refused(refusal), _) => Err(MeshError::Refused(refusal)),
            (greeting, trailer) => Ok((wire, greeting, decode(trailer).unwrap_or(Version::FIRST))),
        }
    }
}
