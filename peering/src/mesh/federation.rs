//! This node's membership, and what it knows of the others', kept in the journal.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compeer_protocol::{
    Edition, Scope,
    mesh::{Address, Chain, Identity, MAX_HELLO_BYTES, NodeId, Refusal, Revoke, Tenure, encode},
};
use compeer_store::{Change, Listing};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use tokio::{sync::broadcast, time::Instant};

use super::{
    body::Body,
    error::{MeshError, Result},
    hosts::{HOST, Host},
    meter::Line,
    notices::Notices,
    roster::{Member, Roster},
};
use crate::{
    base::{host::now, signal::Signal},
    intake::site::Site,
};

pub(super) const FEDERATION: &str = "federation";
const MEMBER: &str = "member";
/// Own notices that have yet to be gossiped. Any that are lost here are fetched as a gap.
const MAX_UNSENT: usize = 256;
/// How often in [`REWRITE_PERIOD`] a member's new addresses or chain go to the journal. Further ones are kept in memory.
const MAX_REWRITES: u8 = 16;
const REWRITE_PERIOD: Duration = Duration::from_secs(3600);

/// Keeps a member from filling the journal by changing what it says of itself.
#[derive(Default)]
struct Rewrites {
    since: Option<Instant>,
    counts: BTreeMap<NodeId, u8>,
}

impl Rewrites {
    /// Counts one more, and gives whether it is within the limit.
    fn count(&mut self, node: NodeId) -> bool {
        if self.since.is_none_or(|since| since.elapsed() > REWRITE_PERIOD) {
            *self = Self { since: Some(Instant::now()), counts: BTreeMap::new() };
        }
        let count = self.counts.entry(node).or_default();
        *count = count.saturating_add(1);
        *count <= MAX_REWRITES
    }
}

/// A node's membership. One that has joined nothing is the founder of its own federation.
pub struct Federation {
    pub(super) site: Arc<Site>,
    identity: Identity,
    /// Held for every change, so that the roster's own lock is never held over the disk.
    pub(super) notices: Mutex<Notices>,
    pub(super) roster: RwLock<Roster>,
    asked: RwLock<Scope>,
    pub(super) hosts: RwLock<BTreeMap<NodeId, Host>>,
    /// Signals a change to who is a member or a host, or to what one wants.
    pub(super) changes: Signal,
    pub(super) unsent: broadcast::Sender<Vec<u8>>,
    /// Shared by the mesh and the relay.
    pub(super) line: Line,
    rewrites: Mutex<Rewrites>,
}

impl Federation {
    /// Of the node with that key.
    pub fn open(site: Arc<Site>, identity: Identity) -> Result<Arc<Self>> {
        let hosts = site.store().facts::<Host>(HOST)?.into_iter().map(|(_, host)| (host.node, host));
        let federation = Self {
            hosts: RwLock::new(hosts.collect()),
            roster: RwLock::new(Roster::new(Chain::founded_by(identity.id(), 0))),
            asked: RwLock::new(site.store().fact(FEDERATION, "wanted")?.unwrap_or_else(|| Scope::of(Edition::Raw))),
            site,
            identity,
            notices: Mutex::default(),
            changes: Signal::default(),
            unsent: broadcast::Sender::new(MAX_UNSENT),
            line: Line::default(),
            rewrites: Mutex::default(),
        };
        federation.load(&mut federation.notices.lock())?;
        // With a full disk the node must still open, to be read.
        if let Err(error) = federation.follow_settings() {
            tracing::warn!("trusted members' notices are not all in force: {error}");
        }
        Ok(Arc::new(federation))
    }

    /// Makes memory agree with the journal.
    pub(super) fn load(&self, notices: &mut Notices) -> Result<()> {
        let (store, id) = (self.site.store(), self.identity.id());
        let own = store.fact::<Chain>(FEDERATION, "chain")?.filter(|chain| chain.member() == id);
        let mut roster = Roster::new(own.unwrap_or_else(|| Chain::founded_by(id, 0)));
        let (federation, members) = (roster.own().federation(), store.facts::<Member>(MEMBER)?);
        members
            .into_iter()
            .filter(|(_, member)| member.chain.federation() == federation)
            .for_each(|(_, member)| roster.insert(member));
        roster.set_blocked(self.site.settings().blocked());
        notices.load(store, &mut roster)?;
        *self.roster.write() = roster;
        self.changes.raise();
        Ok(())
    }

    /// The node's key.
    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    /// Changes wait while this is held.
    pub fn roster(&self) -> RwLockReadGuard<'_, Roster> {
        self.roster.read()
    }

    pub(super) fn chain(&self) -> Chain {
        self.roster().own().clone()
    }

    /// What the operator has asked for.
    pub fn asked(&self) -> Scope {
        self.asked.read().clone()
    }

    /// That, as far as the node may have it.
    pub fn wanted(&self) -> Scope {
        self.asked().intersect(&self.roster().own().scope())
    }

    /// Changes what the node asks for. What it holds stays.
    pub fn ask_for(&self, scope: &Scope) -> Result<()> {
        {
            let _changing = self.notices.lock();
            self.site.store().change(vec![Change::fact(FEDERATION, "wanted", Some(scope))], now())?;
            self.asked.write().clone_from(scope);
        }
        self.changes.raise();
        if self.roster().all().next().is_none() {
            return Ok(());
        }
        // These are known only from cross-posts, which are held already and so will not bring their group with them.
        let (store, held) = (self.site.store(), self.site.store().view(self.wanted()).group_years()?);
        let mut unlisted: Vec<_> =
            held.into_iter().map(|(group, ..)| group).filter(|group| store.is_unlisted(group)).collect();
        unlisted.sort_unstable();
        unlisted.dedup();
        store.change(
            unlisted.into_iter().map(|group| Change::Group(group, Some(Listing::default()))).collect(),
            now(),
        )?;
        self.describe_self()
    }

    /// The members that this node deals with.
    pub fn members(&self) -> Vec<NodeId> {
        let everyone: Vec<_> = self.roster().all().map(|(node, ..)| node).collect();
        everyone.into_iter().filter(|&node| self.is_member(node)).collect()
    }

    pub(super) fn is_member(&self, node: NodeId) -> bool {
        let roster = self.roster();
        let member = roster.get(node).filter(|&(_, tenure)| tenure == Tenure::Member);
        member.is_some_and(|(member, _)| !self.site.settings().blocks(&member.chain))
    }

    /// The one node whose key starts with these digits, or that has this name, whole or up to a dot. Else gives all that do.
    pub fn find(&self, name: &str) -> std::result::Result<NodeId, Vec<NodeId>> {
        let (roster, name) = (self.roster(), name.trim().to_ascii_lowercase());
        let those = |is_meant: &dyn Fn(NodeId) -> bool| -> Vec<_> {
            let fits: Vec<_> =
                roster.all().filter(|&(node, ..)| is_meant(node)).map(|(node, _, tenure)| (node, tenure)).collect();
            let best = fits.iter().map(|&(_, tenure)| tenure).min();
            fits.into_iter().filter(|&(_, tenure)| Some(tenure) == best).map(|(node, _)| node).collect()
        };
        // Keys first, since a member can take another's key for its name.
        let mut found = those(&|node| name.len() >= 6 && node.to_string().starts_with(&name));
        if found.is_empty() {
            found =
                those(&|node| roster.profile(node).is_some_and(|own| own.name.as_str().eq_ignore_ascii_case(&name)));
        }
        if found.is_empty() {
            let start = format!("{name}.");
            found = those(&|node| {
                roster.profile(node).is_some_and(|own| own.name.as_str().to_ascii_lowercase().starts_with(&start))
            });
        }
        if let [node] = found[..] { Ok(node) } else { Err(found) }
    }

    pub(super) fn addresses(&self, node: NodeId) -> Vec<Address> {
        self.roster().get(node).map(|(member, _)| member.addresses()).unwrap_or_default()
    }

    pub(super) fn locate(&self, node: NodeId, change: impl FnOnce(&mut Member)) -> Result<()> {
        let _changing = self.notices.lock();
        let Some(old) = self.roster().get(node).map(|(member, _)| member.clone()) else { return Ok(()) };
        let mut member = old.clone();
        change(&mut member);
        if member == old { Ok(()) } else { self.rewrite(member) }
    }

    /// Changes the entry of a member that has one. The caller holds the notices.
    fn rewrite(&self, member: Member) -> Result<()> {
        let node = member.chain.member();
        let is_journalled = self.rewrites.lock().count(node);
        if is_journalled {
            self.site.store().change(vec![Change::fact(MEMBER, node, Some(&member))], now())?;
        }
        self.roster.write().insert(member);
        Ok(())
    }

    /// Checks that `chain` makes `node` a member, remembers the node, and gives what it may have.
    pub(super) fn meet(&self, node: NodeId, chain: &Chain) -> Result<Scope> {
        if chain.member() != node {
            return Err(MeshError::Refused(Refusal::Stranger));
        }
        if self.roster().chain_of(node) != Some(chain) {
            self.learn(&mut self.notices.lock(), chain, true)?;
        }
        self.allows(chain)
    }

    /// What a chain that has been checked may have just now.
    pub(super) fn allows(&self, chain: &Chain) -> Result<Scope> {
        match self.roster() {
            roster if roster.own().federation() != chain.federation() => Err(MeshError::Refused(Refusal::Stranger)),
            roster if roster.tenure(chain) != Tenure::Member => Err(MeshError::Refused(Refusal::Revoked)),
            _ => self.site.settings().allows(chain).ok_or(MeshError::Refused(Refusal::Blocked)),
        }
    }

    /// Checks a chain, and remembers it if it is news.
    pub(super) fn learn(&self, notices: &mut Notices, chain: &Chain, is_own_word: bool) -> Result<()> {
        let roster = self.roster();
        let is_known = roster.chain_of(chain.member()) == Some(chain);
        // A member could never show a chain that does not fit into its first frame.
        let is_sound = || encode(chain).len() <= MAX_HELLO_BYTES && chain.verify().is_ok();
        if chain.federation() != roster.own().federation() || !is_known && !is_sound() {
            return Err(MeshError::Refused(Refusal::Stranger));
        } else if !roster.prefers(chain, is_own_word) {
            return Ok(());
        }
        let old = roster.get(chain.member()).map(|(member, _)| member.clone());
        drop(roster);
        match old {
            Some(old) => self.rewrite(Member { chain: chain.clone(), ..old })?,
            None => self.add(notices, Member::new(chain.clone()))?,
        }
        self.changes.raise();
        Ok(())
    }

    /// Remembers a newcomer, if need be in place of a member of the largest branch.
    fn add(&self, notices: &mut Notices, member: Member) -> Result<()> {
        let mut changes = vec![Change::fact(MEMBER, member.chain.member(), Some(&member))];
        let mut displaced = None;
        if self.roster().is_full() {
            let settings = self.site.settings();
            let node = self.roster().displaced_by(&member.chain, |node| settings.members.contains_key(&node));
            let node = node.ok_or(MeshError::Refused(Refusal::Busy))?;
            changes.push(Change::fact(MEMBER, node, None::<&()>));
            changes.extend(notices.forget(node));
            displaced = Some(node);
        }
        self.site.store().change(changes, now())?;
        let mut roster = self.roster.write();
        if let Some(node) = displaced {
            roster.remove(node);
        }
        roster.insert(member);
        Ok(())
    }

    /// Makes `chain` this node's own, with `inviter` as a first member. Another federation's members are forgotten.
    pub(super) fn move_to(&self, chain: &Chain, inviter: Option<&Member>) -> Result<()> {
        let (mut notices, mut changes) = (self.notices.lock(), Vec::new());
        if inviter.is_none() || chain.federation() != self.chain().federation() {
            for node in self.roster().all().map(|(node, ..)| node) {
                changes.push(Change::fact(MEMBER, node, None::<&()>));
                changes.extend(notices.forget(node));
            }
        }
        changes.push(Change::fact(FEDERATION, "chain", Some(chain)));
        changes.extend(inviter.map(|inviter| Change::fact(MEMBER, inviter.chain.member(), Some(inviter))));
        let changed = self.site.store().change(changes, now());
        self.load(&mut notices)?;
        changed?;
        self.obey(&notices)
    }

    /// Ends the membership of a node that came in through this one, and unless they are spared, of all it let in.
    pub fn revoke(&self, node: NodeId, spares_invited: bool) -> Result<()> {
        let mut notices = self.notices.lock();
        let roster = self.roster();
        // It may have been admitted more than once.
        let admitted =
            notices.bodies().filter_map(|(_, body)| if let Body::Admit(chain) = body { Some(chain) } else { None });
        let chains = admitted.chain(roster.chain_of(node).cloned()).filter(|chain| chain.member() == node);
        let mut admits: Vec<_> = chains.filter(|chain| roster.can_revoke(chain)).map(|chain| chain.hash()).collect();
        admits.sort_unstable();
        admits.dedup();
        if admits.is_empty() {
            return Err(MeshError::NotElder);
        }
        let revoke =
            |admit| if spares_invited { roster.sparing(admit) } else { Revoke { admit, survivors: Vec::new() } };
        let mut revokes: Vec<_> = admits.into_iter().map(|admit| Body::Revoke(revoke(admit))).collect();
        if spares_invited {
            // Its own revokes cease to count, so those that hold now are made again.
            let holds = |revoke: &Revoke| {
                roster.all().any(|(_, member, tenure)| tenure == Tenure::Revoked && member.chain.hash() == revoke.admit)
            };
            revokes.extend(
                notices
                    .bodies_of(node)
                    .map(|(_, body)| body)
                    .filter(|body| matches!(body, Body::Revoke(revoke) if holds(revoke))),
            );
        }
        drop(roster);
        notices.start_epoch();
        self.publish_in(&mut notices, revokes)
    }

    /// Gives up this node's own admit. Those whom it let in stay.
    pub(super) fn resign(&self) -> Result<()> {
        let mut notices = self.notices.lock();
        let roster = self.roster();
        if !roster.is_in() {
            return Ok(());
        }
        let farewell = Body::Revoke(roster.sparing(roster.own().hash()));
        drop(roster);
        // A member that has heard the farewell takes no new revokes from before it. So they are made again, just ahead of it.
        let mut revokes = Vec::new();
        for (_, body) in notices.bodies_of(self.identity.id()) {
            if matches!(body, Body::Revoke(_)) && !revokes.contains(&body) {
                revokes.push(body);
            }
        }
        notices.start_epoch();
        self.publish_in(&mut notices, revokes)?;
        self.publish_in(&mut notices, vec![farewell])
    }
}
