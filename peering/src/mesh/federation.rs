//! [`Federation`], the public handle on a node's membership and notices. It works without a network.

use std::sync::Arc;

use compeer_protocol::{
    ContentPrefix, Key, Scope, ShortKey,
    keeping::Pledge,
    mesh::{Act, Address, Identity, NodeId, Ticket},
};
use parking_lot::RwLockReadGuard;

use super::{
    error::Result,
    keeping::knowledge::{
        shared::Knowledge,
        status::{KeepingStatus, ShardStatus},
    },
    membership::{
        guest_hosts::{GuestHosts, Host},
        likeness::Likeness,
        members::Members,
        roster::Roster,
        tickets::{IssuedTicket, Offer, Tickets},
    },
    notices::{
        admissions::Admissions,
        kinds::Body,
        shared::Notices,
        stewardship::{Motion, Stewardship},
    },
    replication::retransfer_jobs::order_member_job,
    transport::bandwidth::Bandwidth,
};
use crate::{
    base::settings::reading::ReadThroughRules,
    curation::{author::Subject, verdict::Verdict},
    intake::{
        jobs::{Job, JobError},
        site::Site,
    },
};

/// A node's membership. A node that has joined nothing is the founder of a federation of its own.
pub struct Federation {
    pub(super) site: Arc<Site>,
    pub(super) members: Arc<Members>,
    pub(super) notices: Arc<Notices>,
    pub(super) admissions: Arc<Admissions>,
    pub(super) stewardship: Arc<Stewardship>,
    pub(super) hosts: Arc<GuestHosts>,
    pub(super) knowledge: Arc<Knowledge>,
    /// The rates are shared by the mesh and by the relay in its network, which is started before it.
    pub(super) bandwidth: Arc<Bandwidth>,
}

impl Federation {
    /// Loads from the site's journal the membership of the node with that key.
    pub fn open(site: Arc<Site>, identity: Identity) -> Result<Arc<Self>> {
        let members = Arc::new(Members::new(site.clone(), identity)?);
        let hosts = Arc::new(GuestHosts::open(site.clone(), members.clone())?);
        let bandwidth = Arc::new(Bandwidth::new());
        let notices = Arc::new(Notices::open(site.clone(), members.clone())?);
        // With a full disk the node must still open, so that it can be read.
        if let Err(error) = notices.apply_settings() {
            tracing::warn!("trusted members' notices are not all in force: {error}");
        }
        let tickets = Tickets { site: site.clone(), members: members.clone() };
        let admissions = Arc::new(Admissions { members: members.clone(), notices: notices.clone(), tickets });
        let stewardship = Arc::new(Stewardship { members: members.clone(), notices: notices.clone() });
        let knowledge = Arc::new(Knowledge::open(site.clone(), members.clone())?);
        Ok(Arc::new(Self { site, members, notices, admissions, stewardship, hosts, knowledge, bandwidth }))
    }

    /// This node's key.
    pub fn identity(&self) -> &Identity {
        self.members.identity()
    }

    /// Locks the list of members for reading. Changes to it wait while the result is held.
    pub fn roster(&self) -> RwLockReadGuard<'_, Roster> {
        self.members.roster()
    }

    /// The members that this node deals with.
    pub fn members(&self) -> Vec<NodeId> {
        self.members.current()
    }

    /// Finds the one node whose key starts with these digits, or that has this name, whole or up to a dot.
    /// If there is not exactly one, the error lists all that match.
    pub fn find(&self, name: &str) -> std::result::Result<NodeId, Vec<NodeId>> {
        let found = self.roster().find(name);
        if let [node] = found[..] { Ok(node) } else { Err(found) }
    }

    /// Whether a name would find this node, if [`find`](Self::find) looked at it too.
    pub fn is_own_name(&self, name: &str) -> bool {
        Likeness::of(name, self.identity().id(), Some(&self.site.settings().name)).is_some()
    }

    /// The articles that the operator has asked for.
    pub fn asked(&self) -> Scope {
        self.members.asked()
    }

    /// The articles that the operator has asked for and that this node may have.
    pub fn wanted(&self) -> Scope {
        self.members.wanted()
    }

    /// Changes the articles that this node asks for. Those that it holds already stay.
    pub fn ask_for(&self, scope: &Scope) -> Result<()> {
        self.notices.ask_for(scope)?;
        self.forget_proofs()
    }

    /// Has the shedder look at shards again, since articles that stayed under the old scope or pledge may now go.
    fn forget_proofs(&self) -> Result<()> {
        self.knowledge
            .own
            .forget_remainders(|_, remainder| !remainder.is_handed_over || self.members.pledge().is_none());
        self.knowledge.own.save_remainders()
    }

    /// What this node has pledged.
    pub fn pledge(&self) -> Option<Pledge> {
        self.members.pledge().as_deref().cloned()
    }

    /// Makes, changes or withdraws this node's pledge, and tells the members.
    pub fn set_pledge(&self, pledge: Option<Pledge>) -> Result<()> {
        self.notices.pledge(pledge)?;
        self.forget_proofs()
    }

    /// Votes as a steward. Gives the motion if it needs more votes, and `None` if it has been decided.
    pub fn vote(&self, act: Act) -> Result<Option<Motion>> {
        self.stewardship.vote(act)
    }

    /// Takes back this node's votes that have not led to a decision, and gives the acts that they were for.
    pub fn withdraw_votes(&self) -> Result<Vec<Act>> {
        self.stewardship.withdraw()
    }

    /// The acts that await further votes.
    pub fn motions(&self) -> Vec<Motion> {
        self.stewardship.motions()
    }

    /// Says how far this node shows its readers what other members keep. It is not remembered.
    pub fn set_read_through_rules(&self, rules: ReadThroughRules) {
        self.knowledge.set_read_through_rules(rules);
    }

    /// Whether this node shows its readers what other members keep.
    pub fn reads_through(&self) -> bool {
        self.knowledge.reads_through()
    }

    /// How safely the archive is kept, by what the members have last said. This asks nobody.
    pub fn keeping(&self) -> Result<KeepingStatus> {
        self.knowledge.status()
    }

    /// Who holds each shard, by what the members have last said. This asks nobody.
    pub fn shards(&self) -> Result<Vec<ShardStatus>> {
        self.knowledge.shards()
    }

    /// Stops counting as lost what only absent members had.
    pub fn accept_losses(&self) -> Result<()> {
        self.knowledge.accept_losses()
    }

    /// Puts changed settings into force, such as who is blocked or trusted. Call it whenever they have changed.
    pub fn follow_settings(&self) -> Result<()> {
        self.notices.apply_settings()
    }

    /// Makes a ticket that leads to `addresses`.
    pub fn invite(&self, offer: Offer, addresses: Vec<Address>) -> Result<Ticket> {
        self.admissions.tickets.issue(offer, addresses)
    }

    /// The tickets that this node has issued to admit members, oldest first.
    pub fn tickets(&self) -> Result<Vec<IssuedTicket>> {
        self.admissions.tickets.list()
    }

    /// Lets no further node join with the ticket that has this id. Those that have joined stay.
    pub fn withdraw_ticket(&self, id: &str) -> Result<()> {
        self.admissions.withdraw_ticket(id)
    }

    /// Ends the membership of a node that came in through this one and, unless they are spared, of all that it let in.
    pub fn revoke(&self, node: NodeId, spares_invited: bool) -> Result<()> {
        self.admissions.revoke(node, spares_invited)
    }

    /// Tells the members of a verdict made here, if the settings say so.
    pub fn share_verdict(&self, subject: Subject, verdict: Option<Verdict>) -> Result<()> {
        self.notices.share_moderation(Body::Verdict(subject, verdict))
    }

    /// Tells the members of a takedown made here, if the settings say so. They get its key, and not its Message-ID.
    pub fn share_takedown(&self, key: Key) -> Result<()> {
        self.notices.share_moderation(Body::Takedown(key))
    }

    /// Tells the members that the operator prefers these copies to their rivals, if the settings say so.
    pub fn share_preferences(&self, copies: &[(ShortKey, ContentPrefix)]) -> Result<()> {
        self.notices.share_preferences(copies)
    }

    /// Orders a job that offers a part of the archive to a member, which takes what it wants and may have of it.
    pub fn offer(&self, node: NodeId, scope: Scope) -> std::result::Result<Job, JobError> {
        order_member_job(&self.site, &self.members, node, scope)
    }

    /// Asks every member to send a part of the archive here, even if this node does not otherwise want it.
    pub fn request(&self, scope: Scope) -> Result<()> {
        self.notices.publish(Body::Retransfer(scope))
    }

    /// The nodes that this one fetches from as a guest.
    pub fn hosts(&self) -> Vec<Host> {
        self.hosts.all()
    }

    /// Stops fetching from every host. The articles that came from them stay.
    pub fn forget_hosts(&self) -> Result<()> {
        self.hosts.forget_all()
    }
}
