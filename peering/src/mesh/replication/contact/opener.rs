//! Opens streams to other nodes, and does the opening side of the handshake.

use std::{sync::Arc, time::Duration};

use compeer_protocol::{
    Scope,
    mesh::{
        Address, Chain, Greeting, Hello, NodeId, Purpose, Refusal, Size, Terms, Version, decode, decode_with_trailer,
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
        notices::shared::Notices,
        transport::{network::Network, wire::Wire},
    },
};

/// A stream is lost if it was opened on a connection that had died, or came in together with another. So it is retried.
const OPEN_ATTEMPTS: u32 = 6;

pub(crate) struct StreamOpener {
    pub(crate) network: Arc<dyn Network>,
    pub(crate) members: Arc<Members>,
    pub(crate) notices: Arc<Notices>,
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

    async fn open_as_member(&self, node: NodeId, hello: &(impl Serialize + Sync)) -> Result<(Wire, Size, Version)> {
        let (wire, chain, size, version) = self.get_welcome(node, &self.members.addresses(node), hello).await?;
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
