//! Issues tickets, keeps the record of each in the journal, and judges whether a ticket may be used.

use std::sync::Arc;

use compeer_protocol::{
    Scope, Time,
    mesh::{Address, Chain, Grant, MAX_ADDRESSES, NodeId, Refusal, Secret, Tenure, Ticket},
};
use compeer_store::Change;
use serde::{Deserialize, Serialize};

use super::{members::Members, roster::Roster};
use crate::{
    base::host::{now, random},
    intake::site::Site,
    mesh::error::{MeshError, Result},
};

const INVITATION_TOPIC: &str = "invitation";

/// The terms of a ticket.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Offer {
    /// The articles that the ticket's holder may have.
    pub grant: Grant,
    /// When the ticket ceases to be valid.
    pub expires: Time,
    /// How many nodes may join with the ticket. With zero it is a guest's ticket.
    pub uses: u32,
}

/// The issuer's record of one ticket.
#[derive(Serialize, Deserialize)]
pub(crate) struct Invitation {
    #[serde(flatten)]
    pub(crate) offer: Offer,
    /// When the ticket was issued, by the same clock as `offer.expires`.
    #[serde(default)]
    issued: Option<Time>,
    pub(crate) admitted: Vec<Chain>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_withdrawn: bool,
    /// The key that the ticket leads to. The first release did not record it.
    #[serde(default)]
    inviter: Option<NodeId>,
}

/// Whether a further node can join with a ticket, and if not, why not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TicketState {
    /// A further node can join.
    Open,
    /// As many nodes have joined as may.
    Used,
    /// The ticket's time has run out.
    Expired,
    /// The operator has withdrawn the ticket.
    Withdrawn,
    /// A node that joined with the ticket has been revoked, or this node has left or replaced its key since.
    Ended,
}

/// A ticket that this node has issued. The ticket's text cannot be made from this.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct IssuedTicket {
    /// The [fingerprint](Secret::fingerprint) of the ticket's secret.
    pub id: String,
    /// The ticket's terms.
    #[serde(flatten)]
    pub offer: Offer,
    /// When the ticket was issued, if that is known.
    pub issued: Option<Time>,
    /// The nodes that have joined with the ticket.
    pub admitted: Vec<NodeId>,
    /// Whether the ticket can still be used.
    pub state: TicketState,
}

impl Invitation {
    /// The chain that a node was given for this ticket, if it has used the ticket before.
    pub(crate) fn chain_given_to(&self, node: NodeId) -> Option<&Chain> {
        self.admitted.iter().find(|chain| chain.member() == node)
    }

    /// Gives the reason why a node may not use this ticket, if there is one.
    fn refusal_for(&self, node: NodeId, roster: &Roster) -> Option<Refusal> {
        if !roster.is_in() {
            return Some(Refusal::ExpiredTicket);
        }
        // A node that was admitted may show its ticket again, so that an interrupted `join` can be repeated.
        if let Some(chain) = self.chain_given_to(node) {
            return if roster.tenure(chain) == Tenure::Member { None } else { Some(Refusal::Revoked) };
        }
        match self.state(roster) {
            TicketState::Open => None,
            TicketState::Used => Some(Refusal::UsedTicket),
            TicketState::Expired | TicketState::Withdrawn | TicketState::Ended => Some(Refusal::ExpiredTicket),
        }
    }

    fn state(&self, roster: &Roster) -> TicketState {
        // A revoked member still has the ticket, and could come back under a new key.
        let has_revoked_user = self.admitted.iter().any(|chain| roster.tenure(chain) == Tenure::Revoked);
        let own = roster.own();
        let is_of_earlier_key = self.inviter.unwrap_or(own.place()) != own.member();
        if self.admitted.len() >= self.offer.uses as usize {
            TicketState::Used
        } else if self.is_withdrawn {
            TicketState::Withdrawn
        } else if self.offer.expires < now() {
            TicketState::Expired
        } else if has_revoked_user || is_of_earlier_key || !roster.is_in() {
            TicketState::Ended
        } else {
            TicketState::Open
        }
    }
}

pub(crate) struct Tickets {
    pub(crate) site: Arc<Site>,
    pub(crate) members: Arc<Members>,
}

impl Tickets {
    /// Makes a ticket that leads to `addresses`.
    pub(crate) fn issue(&self, offer: Offer, mut addresses: Vec<Address>) -> Result<Ticket> {
        if !self.members.roster().is_in() {
            return Err(MeshError::NoMember);
        }
        addresses.truncate(MAX_ADDRESSES);
        let secret = if offer.uses > 0 { Some(Secret::from(random::<[u8; 16]>())) } else { None };
        let inviter = self.members.own_chain();
        let ticket = Ticket { inviter, addresses, secret, expires: offer.expires, grant: offer.grant.clone() };
        let invitation = Invitation {
            offer,
            issued: Some(now()),
            admitted: Vec::new(),
            is_withdrawn: false,
            inviter: Some(self.members.own_id()),
        };
        let fact = secret.map(|secret| Change::fact(INVITATION_TOPIC, secret.fingerprint(), Some(&invitation)));
        self.site.store().change(fact.into_iter().collect(), now())?;
        Ok(ticket)
    }

    /// Lists the tickets that admit members, oldest first.
    pub(crate) fn list(&self) -> Result<Vec<IssuedTicket>> {
        let mut tickets = Vec::new();
        for (id, invitation) in self.site.store().facts::<Invitation>(INVITATION_TOPIC)? {
            let state = invitation.state(&self.members.roster());
            let admitted = invitation.admitted.iter().map(Chain::member).collect();
            tickets.push(IssuedTicket { id, offer: invitation.offer, issued: invitation.issued, admitted, state });
        }
        tickets.sort_by_key(|ticket| ticket.issued);
        Ok(tickets)
    }

    /// Lets no further node join with a ticket. The caller must hold the lock on the notices.
    pub(crate) fn withdraw(&self, id: &str) -> Result<()> {
        let invitation = self.site.store().fact::<Invitation>(INVITATION_TOPIC, id)?;
        let invitation =
            Invitation { is_withdrawn: true, ..invitation.ok_or(MeshError::Refused(Refusal::UnknownTicket))? };
        Ok(self.site.store().change(vec![Change::fact(INVITATION_TOPIC, id, Some(&invitation))], now())?)
    }

    /// Moves back the dates of tickets that seem to have been issued in the future.
    /// Otherwise setting the clock back would make them last that much longer.
    pub(crate) fn correct_dates(&self) -> Result<()> {
        let time = now();
        let mut changes = Vec::new();
        for (fingerprint, mut invitation) in self.site.store().facts::<Invitation>(INVITATION_TOPIC)? {
            if let Some(issued) = invitation.issued
                && issued > time
            {
                invitation.offer.expires = invitation.offer.expires.plus(time.0 - issued.0);
                invitation.issued = Some(time);
                changes.push(Change::fact(INVITATION_TOPIC, fingerprint, Some(&invitation)));
            }
        }
        Ok(self.site.store().change(changes, time)?)
    }

    /// Gives the record of the ticket with that secret, or fails if `node` may not use it.
    pub(crate) fn usable_by(&self, secret: Secret, node: NodeId) -> Result<Invitation> {
        let invitation = self.site.store().fact::<Invitation>(INVITATION_TOPIC, secret.fingerprint())?;
        let invitation = invitation.ok_or(MeshError::Refused(Refusal::UnknownTicket))?;
        match invitation.refusal_for(node, &self.members.roster()) {
            Some(refusal) => Err(MeshError::Refused(refusal)),
            None => Ok(invitation),
        }
    }

    pub(crate) fn save(&self, secret: Secret, invitation: &Invitation) -> Result<()> {
        let fact = Change::fact(INVITATION_TOPIC, secret.fingerprint(), Some(invitation));
        Ok(self.site.store().change(vec![fact], now())?)
    }

    /// Gives the articles that a ticket would let `node` have. Without a secret, gives what a guest may have.
    pub(crate) fn scope_for(&self, secret: Option<Secret>, node: NodeId) -> Result<Scope> {
        let grant = match secret {
            Some(secret) => self.usable_by(secret, node)?.offer.grant,
            None => self.site.settings().mesh.guests.clone().ok_or(MeshError::Refused(Refusal::NoGuests))?,
        };
        Ok(self.members.granted().intersect(&grant.scope()))
    }

    /// Fails unless this node is free to use another node's ticket.
    pub(crate) fn check_before_use(&self, ticket: &Ticket) -> Result<()> {
        if ticket.inviter.member() == self.members.own_id() {
            return Err(MeshError::OwnTicket);
        }
        let roster = self.members.roster();
        let has_fellow_members = roster.is_in() && roster.all().any(|(.., tenure)| tenure == Tenure::Member);
        let leads_elsewhere = ticket.secret.is_some() && ticket.inviter.federation() != roster.own().federation();
        if has_fellow_members && leads_elsewhere {
            return Err(MeshError::OtherFederation);
        }
        Ok(ticket.inviter.verify()?)
    }
}
