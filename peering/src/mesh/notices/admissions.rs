//! Begins and ends memberships, this node's own and those of the nodes that it invites.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use compeer_protocol::{
    Scope,
    mesh::{Act, AdmitHash, Chain, Grant, NodeId, Refusal, Revoke, Secret, Tenure, Ticket},
};
use tokio::time::sleep;

use super::{kinds::Body, shared::Notices, table::NoticeTable, writer::NoticeWriter};
use crate::{
    base::host::{block_in_place, now, now_ms},
    mesh::{
        error::{MeshError, Result},
        membership::{
            members::Members,
            roster::{Member, Roster, ShownBy},
            tickets::Tickets,
        },
    },
};

/// How soon the dates of tickets are corrected after the clock has been set back.
const TICKET_CHECK_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_POSTDATING_S: i64 = 60;

pub(crate) struct Admissions {
    pub(crate) members: Arc<Members>,
    pub(crate) notices: Arc<Notices>,
    pub(crate) tickets: Tickets,
}

impl Admissions {
    /// Admits the holder of a ticket that this node issued, and gives its chain.
    pub(crate) fn admit(&self, secret: Secret, node: NodeId) -> Result<Chain> {
        self.notices.publish_profile()?;
        let mut writer = self.notices.lock();
        let mut invitation = self.tickets.usable_by(secret, node)?;
        if let Some(chain) = invitation.chain_given_to(node) {
            return Ok(chain.clone());
        }
        let chain = self.new_chain_for(node, &invitation.offer.grant)?;
        invitation.admitted.push(chain.clone());
        writer.learn(&chain, ShownBy::ItsMember)?;
        self.tickets.save(secret, &invitation)?;
        writer.publish(&[Body::Admit(chain.clone())])?;
        Ok(chain)
    }

    /// Signs an admit. A node that comes back within a second would get the very admit that was just revoked, so
    /// later dates are tried until the admit is a new one.
    fn new_chain_for(&self, node: NodeId, grant: &Grant) -> Result<Chain> {
        let own = self.members.own_chain();
        for seconds in 0..MAX_POSTDATING_S {
            let chain = own.admit(self.members.identity(), node, grant.clone(), now().plus(seconds));
            let chain = chain.or(Err(MeshError::TooDeep))?;
            if self.members.roster().tenure(&chain) == Tenure::Member {
                return Ok(chain);
            }
        }
        Err(MeshError::Refused(Refusal::Busy))
    }

    /// Makes this node a member, by the chain that a ticket's issuer gave it.
    pub(crate) fn enter(&self, ticket: &Ticket, chain: Chain, wanted: &Scope) -> Result<()> {
        self.tickets.check_before_use(ticket)?;
        chain.verify()?;
        if chain.place() != self.members.own_id()
            || chain.member() != chain.place()
            || chain.federation() != ticket.inviter.federation()
        {
            return Err(MeshError::PeerMisbehaved("an admit for another node or federation"));
        }
        let present_chain = self.members.own_chain();
        let is_founder = self.members.roster().is_in() && present_chain.hash() == chain.federation();
        let own_chain = if is_founder || self.has_replaced_key_in(&chain) { present_chain } else { chain };
        let inviter = Member { reached: ticket.addresses.clone(), ..Member::new(ticket.inviter.clone()) };
        // The scope is set before joining, so that a serving node does not start to fetch what it wanted earlier.
        self.notices.ask_for(wanted)?;
        self.notices.lock().set_own_chain(&own_chain, Some(&inviter))?;
        // This second call tells the new federation of the scope.
        self.notices.ask_for(wanted)
    }

    /// Whether this node is still a member of a chain's federation, under a key that has replaced an earlier one.
    /// A ticket then only tells it where to reach the inviter, since a new admit would cost it its place.
    fn has_replaced_key_in(&self, chain: &Chain) -> bool {
        let roster = self.members.roster();
        let own = roster.own();
        roster.is_in() && own.federation() == chain.federation() && own.place() != own.member()
    }

    /// Ends the membership of a node that came in through this one and, unless they are spared, of all that it let in.
    pub(crate) fn revoke(&self, node: NodeId, spares_invited: bool) -> Result<()> {
        let mut writer = self.notices.lock();
        let roster = self.members.roster();
        let mut admits = revocable_admits(writer.table(), &roster, node);
        if admits.is_empty() {
            return Err(MeshError::NotElder);
        }
        if !spares_invited {
            // The member may have invited others under earlier keys.
            admits.extend(revocable_admits(writer.table(), &roster, roster.place_of(node)));
        }
        let mut revokes = Vec::new();
        for admit in admits {
            let revoke = if spares_invited {
                roster.revoke_sparing_invited(admit)
            } else {
                Revoke { admit, survivors: Vec::new() }
            };
            revokes.push(Body::Revoke(revoke));
        }
        if spares_invited {
            // The revoked node's own revokes cease to count, so this node repeats those that are in force.
            for (_, body) in writer.table().bodies_of(node) {
                if matches!(&body, Body::Revoke(revoke) if is_in_force(revoke, &roster)) {
                    revokes.push(body);
                }
            }
        }
        drop(roster);
        writer.start_epoch();
        writer.publish(&revokes)
    }

    /// Gives up this node's own admit. The members that it let in stay.
    pub(crate) fn resign(&self) -> Result<()> {
        let mut writer = self.notices.lock();
        if let Some(place) = self.own_seat() {
            // An only steward thereby ends the council, so that its key can never decide anything again.
            writer.vote(Act::Dismiss(place))?;
        }
        self.give_up_admit(&mut writer)
    }

    /// Admits a new key to this node's place, and gives up the admit of the present key. Repeating this does no harm.
    pub(crate) fn hand_over(&self, new_key: NodeId) -> Result<()> {
        let mut writer = self.notices.lock();
        let chain = self.members.own_chain().hand_over(self.members.identity(), new_key).or(Err(MeshError::TooDeep))?;
        if !self.members.roster().is_in() {
            let is_done = self.members.roster().get(new_key).is_some_and(|(_, tenure)| tenure == Tenure::Member);
            return if is_done { Ok(()) } else { Err(MeshError::NoMember) };
        }
        writer.roster_writer.write_successor(&chain)?;
        writer.publish(&[Body::Admit(chain)])?;
        if let Some(place) = self.own_seat() {
            writer.vote(Act::Seat { place, key: new_key })?;
        }
        self.give_up_admit(&mut writer)
    }

    /// This node's place, if it is a steward who can still vote.
    fn own_seat(&self) -> Option<NodeId> {
        let roster = self.members.roster();
        let place = roster.own().place();
        let can_vote = roster.is_in() && roster.council().has_key(roster.own().member());
        if can_vote && roster.council().allows(Act::Dismiss(place)) { Some(place) } else { None }
    }

    fn give_up_admit(&self, writer: &mut NoticeWriter) -> Result<()> {
        let roster = self.members.roster();
        if !roster.is_in() {
            return Ok(());
        }
        let resignation = Body::Revoke(roster.revoke_sparing_invited(roster.own().hash()));
        drop(roster);
        // A member that has the resignation takes no new revokes from before it, so they are repeated just ahead of it.
        let mut revokes = Vec::new();
        for (_, body) in writer.table().bodies_of(self.members.own_id()) {
            if matches!(body, Body::Revoke(_)) && !revokes.contains(&body) {
                revokes.push(body);
            }
        }
        writer.start_epoch();
        writer.publish(&revokes)?;
        writer.publish(&[resignation])
    }

    /// Forgets every member, and makes this node the founder of a new federation of its own.
    pub(crate) fn found_new_federation(&self) -> Result<()> {
        let chain = Chain::founded_by(self.members.own_id(), now_ms());
        self.notices.lock().set_own_chain(&chain, None)
    }

    pub(crate) fn withdraw_ticket(&self, id: &str) -> Result<()> {
        let _writer = self.notices.lock();
        self.tickets.withdraw(id)
    }

    /// A standing task that keeps a clock that was set back from making tickets last longer.
    pub(crate) async fn keep_ticket_dates(self: Arc<Self>) {
        loop {
            if let Err(error) = block_in_place(|| self.correct_ticket_dates()) {
                error.log("tickets");
            }
            sleep(TICKET_CHECK_INTERVAL).await;
        }
    }

    fn correct_ticket_dates(&self) -> Result<()> {
        // The lock keeps `admit` from changing a ticket's record meanwhile.
        let _writer = self.notices.lock();
        self.tickets.correct_dates()
    }
}

/// Gives the admits of a node that this one can revoke. The node may have been admitted more than once.
fn revocable_admits(table: &NoticeTable, roster: &Roster, node: NodeId) -> BTreeSet<AdmitHash> {
    let mut chains = Vec::from_iter(roster.chain_of(node).cloned());
    for sender in table.senders() {
        for (_, body) in table.bodies_of(sender) {
            if let Body::Admit(chain) = body
                && chain.member() == node
            {
                chains.push(chain);
            }
        }
    }
    chains.iter().filter(|chain| roster.can_revoke(chain)).map(Chain::hash).collect()
}

fn is_in_force(revoke: &Revoke, roster: &Roster) -> bool {
    roster.all().any(|(_, member, tenure)| tenure == Tenure::Revoked && member.chain.hash() == revoke.admit)
}
