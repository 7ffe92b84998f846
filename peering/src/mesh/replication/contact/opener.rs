//! Opens streams to other nodes, and does the opening side of the handshake.

use std::{sync::Arc, time::Duration};

use compeer_protocol::mesh::{Address, Chain, Greeting, Hello, NodeId, Purpose, Refusal, Size, Terms};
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
        let hello = Hello::Member(self.members.own_chain(), purpose);
        let (wire, chain, size) = self.get_welcome(node, &self.members.addresses(node), &hello).await?;
        match block_in_place(|| self.notices.check_member(node, &chain)) {
            Ok(_) => Ok((wire, size)),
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
        let (wire, _, size) = self.get_welcome(host, addresses, &Hello::Guest(terms)).await?;
        Ok((wire, size))
    }

    async fn get_welcome(&self, node: NodeId, addresses: &[Address], hello: &Hello) -> Result<(Wire, Chain, Size)> {
        let (mut wire, Greeting::Welcome { chain, size }) = self.greet(node, addresses, hello).await? else {
            return Err(OUT_OF_TURN);
        };
        wire.accept_welcome();
        Ok((wire, chain, size))
    }

    /// Sends `hello` on a new stream, and gives the answer. A refusal is an error.
    pub(crate) async fn greet(&self, node: NodeId, addresses: &[Address], hello: &Hello) -> Result<(Wire, Greeting)> {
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

    async fn greet_once(&self, node: NodeId, addresses: &[Address], hello: &Hello) -> Result<(Wire, Greeting)> {
        let mut wire = Wire::new(self.network.open(node, addresses).await?);
        wire.count_parts_in(self.contacts.get(node).parts_received.clone());
        wire.send(hello).await?;
        match wire.receive().await? {
            Greeting::Refused(refusal) => Err(MeshError::Refused(refusal)),
            greeting => Ok((wire, greeting)),
        }
    }
}
