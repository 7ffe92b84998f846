//! Who belongs to this node's federation, as the journal has it.

use std::{net::SocketAddr, sync::Arc};

use compeer_protocol::{
    Edition, Scope, Time,
    mesh::{Chain, Grant, Identity, MAX_ADDRESSES, NodeId, Refusal, Secret, Ticket},
};
use compeer_store::{Change, Store};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::error::{MeshError, Result};

const FEDERATION: &str = "federation";
const MEMBER: &str = "member";
const INVITATION: &str = "invitation";
/// So that a member who admits key after key cannot fill the journal.
const MAX_MEMBERS: usize = 4096;

/// A node's membership. One that has joined nothing is the founder of its own federation.
pub struct Federation {
    store: Arc<Store>,
    identity: Identity,
    changing: Mutex<()>,
}

/// A member that this node has dealt with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// Its proof.
    pub chain: Chain,
    /// Where it last listened.
    pub addresses: Vec<SocketAddr>,
}

/// The terms of a ticket.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Offer {
    /// What its holder may have.
    pub grant: Grant,
    /// When it lapses.
    pub expires: Time,
    /// How many nodes may join with it.
    pub uses: u32,
}

#[derive(Serialize, Deserialize)]
struct Invitation {
    #[serde(flatten)]
    offer: Offer,
    admitted: Vec<NodeId>,
}

impl Federation {
    /// Of the node with that key.
    pub fn new(store: Arc<Store>, identity: Identity) -> Arc<Self> {
        Arc::new(Self { store, identity, changing: Mutex::default() })
    }

    /// The node's key.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// The node's own proof.
    pub fn chain(&self) -> Result<Chain> {
        let chain = self.store.fact::<Chain>(FEDERATION, "chain")?.filter(|chain| chain.member() == self.identity.id());
        Ok(chain.unwrap_or_else(|| Chain::founded_by(self.identity.id())))
    }

    /// What the node wants, as far as it may have it.
    pub fn wanted(&self) -> Result<Scope> {
        let wanted = self.store.fact(FEDERATION, "wanted")?.unwrap_or_else(|| Scope::of(Edition::Raw));
        Ok(wanted.intersect(&self.chain()?.verify()?))
    }

    /// Everyone that it has dealt with.
    pub fn members(&self) -> Result<Vec<Member>> {
        let founder = self.chain()?.founder();
        let members = self.store.facts::<Member>(MEMBER)?.into_iter().map(|(_, member)| member);
        Ok(members.filter(|member| member.chain.founder() == founder).collect())
    }

    pub(super) fn has_met(&self, node: NodeId) -> Result<bool> {
        Ok(self.store.fact::<Member>(MEMBER, node)?.is_some())
    }

    pub(super) fn addresses(&self, node: NodeId) -> Result<Vec<SocketAddr>> {
        Ok(self.store.fact::<Member>(MEMBER, node)?.map(|member| member.addresses).unwrap_or_default())
    }

    /// Makes a ticket that leads to `addresses`.
    pub fn invite(&self, offer: Offer, mut addresses: Vec<SocketAddr>, now: Time) -> Result<Ticket> {
        addresses.truncate(MAX_ADDRESSES);
        let secret = Secret::from(rand::random::<[u8; 16]>());
        let ticket =
            Ticket { inviter: self.chain()?, addresses, secret, expires: offer.expires, grant: offer.grant.clone() };
        let invitation = Invitation { offer, admitted: Vec::new() };
        self.store.change(vec![Change::fact(INVITATION, secret.fingerprint(), Some(&invitation))], now)?;
        Ok(ticket)
    }

    /// A node that was admitted may show its ticket again, so that an interrupted `join` can be repeated.
    fn invitation(&self, secret: Secret, node: NodeId, now: Time) -> Result<Invitation> {
        let invitation = self.store.fact::<Invitation>(INVITATION, secret.fingerprint())?;
        match invitation.ok_or(MeshError::Refused(Refusal::UnknownTicket))? {
            invitation if invitation.admitted.contains(&node) => Ok(invitation),
            Invitation { offer, .. } if offer.expires < now => Err(MeshError::Refused(Refusal::ExpiredTicket)),
            Invitation { offer, admitted } if admitted.len() >= offer.uses as usize => {
                Err(MeshError::Refused(Refusal::UsedTicket))
            }
            invitation => Ok(invitation),
        }
    }

    /// What a ticket would let its holder have.
    pub(super) fn preview(&self, secret: Secret, node: NodeId, now: Time) -> Result<Scope> {
        Ok(self.chain()?.verify()?.intersect(&self.invitation(secret, node, now)?.offer.grant.scope()))
    }

    /// Admits the holder of a ticket, and gives its chain.
    pub(super) fn redeem(&self, secret: Secret, node: NodeId, now: Time) -> Result<Chain> {
        let _changing = self.changing.lock();
        let mut invitation = self.invitation(secret, node, now)?;
        let chain = self.chain()?.admit(&self.identity, node, invitation.offer.grant.clone(), now)?;
        if !invitation.admitted.contains(&node) {
            invitation.admitted.push(node);
            self.store.change(vec![Change::fact(INVITATION, secret.fingerprint(), Some(&invitation))], now)?;
        }
        Ok(chain)
    }

    /// Fails unless this node is free to use the ticket.
    pub(super) fn check_ticket(&self, ticket: &Ticket) -> Result<()> {
        if ticket.inviter.member() == self.identity.id() {
            Err(MeshError::OwnTicket)
        } else if ticket.inviter.founder() != self.chain()?.founder() && !self.members()?.is_empty() {
            Err(MeshError::OtherFederation)
        } else {
            Ok(())
        }
    }

    /// Takes the chain that a ticket's issuer gave for it.
    pub(super) fn enter(&self, ticket: &Ticket, chain: Chain, wanted: &Scope, now: Time) -> Result<()> {
        let _changing = self.changing.lock();
        self.check_ticket(ticket)?;
        chain.verify()?;
        if chain.member() != self.identity.id() || chain.founder() != ticket.inviter.founder() {
            return Err(MeshError::PeerMisbehaved("an admit for another node or federation"));
        }
        let inviter = Member { chain: ticket.inviter.clone(), addresses: ticket.addresses.clone() };
        let changes = vec![
            Change::fact(FEDERATION, "chain", Some(&chain).filter(|chain| chain.founder() != chain.member())),
            Change::fact(FEDERATION, "wanted", Some(wanted)),
            Change::fact(MEMBER, inviter.chain.member(), Some(&inviter)),
        ];
        Ok(self.store.change(changes, now)?)
    }

    /// Checks that `chain` makes `node` a member, remembers the node, and gives what it may have.
    pub(super) fn meet(&self, node: NodeId, chain: Chain, mut addresses: Vec<SocketAddr>, now: Time) -> Result<Scope> {
        let stranger = || MeshError::Refused(Refusal::Stranger);
        if chain.member() != node || chain.founder() != self.chain()?.founder() {
            return Err(stranger());
        }
        let scope = chain.verify().map_err(|_| stranger())?;
        let known = self.store.fact::<Member>(MEMBER, node)?;
        // The ticket may have had a public address that the member itself does not know.
        let earlier = known.iter().flat_map(|known| &known.addresses).copied();
        if addresses.iter().all(|address| earlier.clone().any(|old| old == *address)) {
            addresses.clear();
        }
        let kept: Vec<_> = earlier.filter(|old| addresses.iter().all(|new| new.ip() != old.ip())).collect();
        addresses.extend(kept);
        addresses.truncate(MAX_ADDRESSES);
        let member = Member { chain, addresses };
        if known.as_ref() != Some(&member) && (known.is_some() || self.members()?.len() < MAX_MEMBERS) {
            self.store.change(vec![Change::fact(MEMBER, node, Some(&member))], now)?;
        }
        Ok(scope)
    }
}
