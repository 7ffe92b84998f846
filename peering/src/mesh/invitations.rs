//! Tickets: making them, redeeming them, and joining by one.

use compeer_protocol::{
    Scope, Time,
    mesh::{Address, Chain, Grant, MAX_ADDRESSES, NodeId, Refusal, Secret, Tenure, Ticket},
};
use compeer_store::Change;
use serde::{Deserialize, Serialize};

use super::{
    body::Body,
    error::{MeshError, Result},
    federation::Federation,
    roster::Member,
};
use crate::base::host::{now, random};

const INVITATION: &str = "invitation";

/// The terms of a ticket.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Offer {
    /// What its holder may have.
    pub grant: Grant,
    /// When it lapses.
    pub expires: Time,
    /// How many nodes may join with it. With none it is a guest's.
    pub uses: u32,
}

#[derive(Serialize, Deserialize)]
struct Invitation {
    #[serde(flatten)]
    offer: Offer,
    /// By the clock that `offer.expires` goes by.
    #[serde(default)]
    issued: Option<Time>,
    admitted: Vec<Chain>,
}

impl Federation {
    /// Makes a ticket that leads to `addresses`.
    pub fn invite(&self, offer: Offer, mut addresses: Vec<Address>) -> Result<Ticket> {
        if !self.roster().is_in() {
            return Err(MeshError::NoMember);
        }
        addresses.truncate(MAX_ADDRESSES);
        let secret = (offer.uses > 0).then(|| Secret::from(random::<[u8; 16]>()));
        let ticket =
            Ticket { inviter: self.chain(), addresses, secret, expires: offer.expires, grant: offer.grant.clone() };
        let invitation = Invitation { offer, issued: Some(now()), admitted: Vec::new() };
        let fact = secret.map(|secret| Change::fact(INVITATION, secret.fingerprint(), Some(&invitation)));
        self.site.store().change(fact.into_iter().collect(), now())?;
        Ok(ticket)
    }

    /// Dates tickets anew that seem to be from the future. Else they would last for as much longer as the clock was set back.
    pub(super) fn redate_tickets(&self) -> Result<()> {
        let _changing = self.notices.lock();
        let time = now();
        let mut changes = Vec::new();
        for (fingerprint, mut invitation) in self.site.store().facts::<Invitation>(INVITATION)? {
            if let Some(issued) = invitation.issued.filter(|&issued| issued > time) {
                invitation.offer.expires = invitation.offer.expires.plus(time.0 - issued.0);
                invitation.issued = Some(time);
                changes.push(Change::fact(INVITATION, fingerprint, Some(&invitation)));
            }
        }
        Ok(self.site.store().change(changes, time)?)
    }

    /// A node that was admitted may show its ticket again, so that an interrupted `join` can be repeated.
    fn invitation(&self, secret: Secret, node: NodeId) -> Result<Invitation> {
        let invitation = self.site.store().fact::<Invitation>(INVITATION, secret.fingerprint())?;
        let Some(invitation) = invitation else { return Err(MeshError::Refused(Refusal::UnknownTicket)) };
        let (Invitation { offer, admitted, .. }, roster) = (&invitation, self.roster());
        let refusal = match admitted.iter().find(|chain| chain.member() == node) {
            _ if !roster.is_in() => Refusal::ExpiredTicket,
            Some(chain) if roster.tenure(chain) == Tenure::Member => return Ok(invitation),
            Some(_) => Refusal::Revoked,
            None if admitted.len() >= offer.uses as usize => Refusal::UsedTicket,
            // Whoever was revoked still has the ticket, and can make a new key.
            None if offer.expires < now() || admitted.iter().any(|chain| roster.tenure(chain) == Tenure::Revoked) => {
                Refusal::ExpiredTicket
            }
            None => return Ok(invitation),
        };
        Err(MeshError::Refused(refusal))
    }

    /// What a ticket would let its holder have, or without one a guest.
    pub(super) fn preview(&self, secret: Option<Secret>, node: NodeId) -> Result<Scope> {
        let grant = match secret {
            Some(secret) => self.invitation(secret, node)?.offer.grant,
            None => self.site.settings().mesh.guests.clone().ok_or(MeshError::Refused(Refusal::NoGuests))?,
        };
        Ok(self.roster().own().scope().intersect(&grant.scope()))
    }

    /// Admits the holder of a ticket, and gives its chain.
    pub(super) fn redeem(&self, secret: Secret, node: NodeId) -> Result<Chain> {
        self.describe_self()?;
        let mut notices = self.notices.lock();
        let mut invitation = self.invitation(secret, node)?;
        if let Some(chain) = invitation.admitted.iter().find(|chain| chain.member() == node) {
            return Ok(chain.clone());
        }
        let admit = |issued| self.chain().admit(self.identity(), node, invitation.offer.grant.clone(), issued);
        // One that comes back within the second would get the very admit that was revoked.
        let mut admits = (0..60).flat_map(|later| admit(now().plus(later)));
        let chain = admits.find(|chain| self.roster().tenure(chain) == Tenure::Member);
        let chain = chain.ok_or(MeshError::Refused(Refusal::Busy))?;
        invitation.admitted.push(chain.clone());
        self.learn(&mut notices, &chain, true)?;
        self.site.store().change(vec![Change::fact(INVITATION, secret.fingerprint(), Some(&invitation))], now())?;
        self.publish_in(&mut notices, vec![Body::Admit(chain.clone())]).map(|()| chain)
    }

    /// Fails unless this node is free to use the ticket.
    pub(super) fn check_ticket(&self, ticket: &Ticket) -> Result<()> {
        let roster = self.roster();
        let is_bound = roster.is_in() && roster.all().any(|(.., tenure)| tenure == Tenure::Member);
        if ticket.inviter.member() == self.identity().id() {
            Err(MeshError::OwnTicket)
        } else if ticket.secret.is_some() && is_bound && ticket.inviter.federation() != roster.own().federation() {
            Err(MeshError::OtherFederation)
        } else {
            Ok(ticket.inviter.verify()?)
        }
    }

    /// Takes the chain that a ticket's issuer gave for it.
    pub(super) fn enter(&self, ticket: &Ticket, chain: Chain, wanted: &Scope) -> Result<()> {
        self.check_ticket(ticket)?;
        chain.verify()?;
        if chain.member() != self.identity().id() || chain.federation() != ticket.inviter.federation() {
            return Err(MeshError::PeerMisbehaved("an admit for another node or federation"));
        }
        let is_founder = self.roster().is_in() && self.chain().hash() == chain.federation();
        let inviter = Member { reached: ticket.addresses.clone(), ..Member::new(ticket.inviter.clone()) };
        // First, so that a serving node does not start on what it wanted before.
        self.ask_for(wanted)?;
        self.move_to(&if is_founder { self.chain() } else { chain }, Some(&inviter))?;
        self.ask_for(wanted)
    }
}
