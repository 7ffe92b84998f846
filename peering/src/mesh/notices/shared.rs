//! Lets the mesh's tasks read and change the notices and the roster, one change at a time.

use std::{collections::BTreeSet, sync::Arc};

use compeer_protocol::{
    ContentPrefix, Scope, ShortKey, Time,
    keeping::Pledge,
    mesh::{Chain, NodeId, Notice, Refusal},
};
use compeer_store::{Change, Listing};
use parking_lot::Mutex;
use tokio::sync::broadcast;

use super::{
    kinds::Body,
    table::NoticeTable,
    writer::{NoticeWriter, Received},
};
use crate::{
    base::host::now,
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        membership::{
            members::Members,
            roster::{Member, Profile, ShownBy},
        },
    },
};

/// How many of this node's own notices can wait to be gossiped. Members fetch any that are lost here by a trade.
const MAX_UNGOSSIPED: usize = 256;
const PREFERENCES_IN_A_NOTICE: usize = 1024;
/// For how long members answer a request to retransfer.
const REQUEST_LIFETIME_S: i64 = 7 * Time::DAY_S;

pub(crate) struct Notices {
    site: Arc<Site>,
    members: Arc<Members>,
    /// This lock is held while the disk is written, so take it only inside `block_in_place`.
    writer: Mutex<NoticeWriter>,
    to_gossip: broadcast::Sender<Vec<u8>>,
}

impl Notices {
    /// Loads the notices and the roster from the journal.
    pub(crate) fn open(site: Arc<Site>, members: Arc<Members>) -> Result<Self> {
        let to_gossip = broadcast::Sender::new(MAX_UNGOSSIPED);
        let writer = NoticeWriter::open(site.clone(), members.clone(), to_gossip.clone())?;
        Ok(Self { site, members, writer: Mutex::new(writer), to_gossip })
    }

    /// No other task can change the notices or the roster while the result is held.
    pub(super) fn lock(&self) -> parking_lot::MutexGuard<'_, NoticeWriter> {
        self.writer.lock()
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&NoticeTable) -> T) -> T {
        look(self.lock().table())
    }

    /// Gives this node's own notices, encoded, as they are published from now on.
    pub(crate) fn subscribe_to_own(&self) -> broadcast::Receiver<Vec<u8>> {
        self.to_gossip.subscribe()
    }

    /// Signs a notice, puts it into force here, and has it sent to the members.
    pub(crate) fn publish(&self, body: Body) -> Result<()> {
        self.lock().publish(&[body])
    }

    /// Publishes a verdict or a takedown, unless the settings keep those private.
    pub(crate) fn share_moderation(&self, body: Body) -> Result<()> {
        if self.site.settings().mesh.share_verdicts {
            self.publish(body)?;
        }
        Ok(())
    }

    /// Tells the members this node's name, what it wants and what it pledges, unless they have been told.
    pub(crate) fn publish_profile(&self) -> Result<()> {
        let own = self.members.own_id();
        let pledge = self.members.pledge().as_deref().cloned();
        if self.members.roster().pledge(own) != pledge.as_ref() {
            self.publish(Body::Pledge(pledge))?;
        }
        let profile = Profile { name: self.site.settings().name.clone(), wanted: self.members.wanted() };
        if self.members.roster().profile(own) != Some(&profile) {
            self.publish(Body::Profile(profile))?;
        }
        Ok(())
    }

    /// Makes, changes or withdraws this node's pledge, and tells the members.
    pub(crate) fn pledge(&self, pledge: Option<Pledge>) -> Result<()> {
        self.lock().roster_writer.set_pledge(pledge)?;
        self.members.signal_change();
        let has_others = self.members.roster().has_others();
        if has_others { self.publish_profile() } else { Ok(()) }
    }

    /// Publishes the operator's choice of these copies, unless the settings keep that private.
    pub(crate) fn share_preferences(&self, copies: &[(ShortKey, ContentPrefix)]) -> Result<()> {
        if copies.is_empty() || !self.site.settings().mesh.share_verdicts {
            return Ok(());
        }
        self.lock()
            .publish(&Vec::from_iter(copies.chunks(PREFERENCES_IN_A_NOTICE).map(|some| Body::Prefer(some.into()))))
    }

    /// Takes notices from another node, with their sender's chain if that came too.
    pub(crate) fn receive(&self, sender_chain: Option<&Chain>, offered: Vec<Arc<Notice>>) -> Result<Received> {
        self.lock().receive(sender_chain, offered)
    }

    /// Checks that `chain` makes `node` a member, remembers the node, and gives the articles that it may have.
    pub(crate) fn check_member(&self, node: NodeId, chain: &Chain) -> Result<Scope> {
        if chain.member() != node {
            return Err(MeshError::Refused(Refusal::Stranger));
        }
        let is_known = self.members.roster().chain_of(node) == Some(chain);
        if !is_known {
            self.lock().learn(chain, ShownBy::ItsMember)?;
        }
        self.members.allowed_scope(chain)
    }

    pub(crate) fn change_addresses(&self, node: NodeId, change: impl FnOnce(&mut Member)) -> Result<()> {
        self.lock().roster_writer.change_addresses(node, change)
    }

    /// Acts on a change to the operator's settings, and tells the members if this node's profile has changed with it.
    pub(crate) fn apply_settings(&self) -> Result<()> {
        self.lock().apply_settings()?;
        let has_others = self.members.roster().has_others();
        if has_others {
            self.publish_profile()?;
        }
        Ok(())
    }

    /// Changes the articles that this node asks for, and tells the members.
    pub(crate) fn ask_for(&self, scope: &Scope) -> Result<()> {
        self.lock().roster_writer.set_asked(scope)?;
        self.members.signal_change();
        if !self.members.roster().has_others() {
            return Ok(());
        }
        self.list_wanted_groups()?;
        self.publish_profile()
    }

    /// Lists the wanted groups that are known only from cross-posts. Those articles are held already, so they will
    /// not arrive again and have their groups listed in the usual way.
    fn list_wanted_groups(&self) -> Result<()> {
        let store = self.site.store();
        let held = store.view(self.members.wanted()).group_years()?;
        let unlisted: BTreeSet<_> =
            held.into_iter().map(|(group, ..)| group).filter(|group| store.is_unlisted(group)).collect();
        let listings = unlisted.into_iter().map(|group| Change::Group(group, Some(Listing::default())));
        Ok(store.change(listings.collect(), now())?)
    }

    /// Whether this node has lately asked the members to retransfer exactly that scope to it.
    pub(crate) fn has_requested(&self, scope: &Scope) -> bool {
        let request = Body::Retransfer(scope.clone());
        let writer = self.lock();
        let mut own_bodies = writer.table().bodies_of(self.members.own_id());
        own_bodies.any(|(issued, body)| body == request && is_request_open(issued, now()))
    }

    /// Whether a member's request to retransfer may still stand. The member's clock can be far from this node's, so
    /// it is enough that the request is recent by either of them.
    pub(crate) fn may_request_be_open(&self, request: &Notice) -> bool {
        let senders_time = self.read(|table| table.sent_by(request.thread.sender).last().map(|latest| latest.issued));
        is_request_open(request.issued, now()) || senders_time.is_some_and(|time| is_request_open(request.issued, time))
    }
}

fn is_request_open(issued: Time, time: Time) -> bool {
    time.0.saturating_sub(issued.0) < REQUEST_LIFETIME_S
}
