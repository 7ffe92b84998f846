//! Notices, made and taken: each is checked, put in order, kept in the journal, and then takes effect.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use compeer_protocol::{
    Key, Scope, Time,
    mesh::{Chain, MAX_NOTICE_BYTES, MAX_SET, NodeId, Notice, Outbox, Thread, decode, encode},
};
use compeer_store::{Change, Store};
use data_encoding::BASE64;

use super::{
    board::{Board, Pinned, Revokes, cost, is_revoke},
    body::{Body, Profile},
    branches::{Claim, greediest},
    error::{MeshError, Result},
    federation::{FEDERATION, Federation},
    roster::Roster,
};
use crate::{
    base::{
        host::{now, now_ms},
        settings::mesh::is_modest,
    },
    curation::{
        author::Subject,
        verdict::{Ruling, Verdict},
    },
};

const NOTICE: &str = "notice";
/// The fact that has this node's latest epoch.
const EPOCH: &str = "epoch";
/// What is kept of the revokes of one revoked member: about fifty.
const SILENCED_REVOKE_BYTES: usize = 16 << 10;
/// For how long members answer an `X-RETRANSFER-TO`.
const REQUEST_LIFETIME_S: i64 = 7 * Time::DAY_S;

/// All that are kept, and where this node's next one goes.
#[derive(Default)]
pub(super) struct Notices {
    pub(super) board: Board,
    /// Each run of the program has its own epoch. So no id is ever used twice, not even after a restore.
    outbox: Option<(u64, Outbox)>,
    /// Dropped from the board to make room, and still in the journal.
    shed: Vec<Arc<Notice>>,
}

/// What has come of notices from others.
#[derive(Default)]
pub(super) struct Heard {
    /// Those that have taken effect.
    pub(super) due: Vec<Arc<Notice>>,
    /// Whether any was sound and new.
    pub(super) is_fresh: bool,
    /// Whether something before them is missing.
    pub(super) has_gap: bool,
}

fn fact(notice: &Notice, is_kept: bool) -> Change {
    let Thread { sender, epoch } = notice.thread;
    let name = format!("{sender} {epoch:016x} {:016x}", notice.place.id);
    Change::fact(NOTICE, name, is_kept.then(|| BASE64.encode(&encode(notice))).as_ref())
}

/// Puts revokes and profiles into the roster. Gives whether any was a revoke, and whether any was a profile.
fn enrol<'a>(roster: &mut Roster, notices: impl Iterator<Item = &'a Arc<Notice>>) -> (bool, bool) {
    let mut revokes = Vec::new();
    let mut has_profile = false;
    for notice in notices {
        match Body::of(notice) {
            Some(Body::Revoke(revoke)) => revokes.push((notice, revoke)),
            Some(Body::Profile(profile)) if is_modest(&profile.wanted) => {
                roster.set_profile(notice.thread.sender, notice.position(), profile);
                has_profile = true;
            }
            _ => {}
        }
    }
    let has_revoke = !revokes.is_empty();
    if has_revoke {
        roster.change_revokes(|revocations| {
            for (notice, revoke) in revokes {
                revocations.add_at(notice.thread.sender, notice.position(), revoke);
            }
        });
    }
    (has_revoke, has_profile)
}

/// Takes revokes out of the roster again. Gives whether any of the notices was one.
fn disenrol(roster: &mut Roster, notices: &[Arc<Notice>]) -> bool {
    let has_revoke = notices.iter().any(|notice| is_revoke(notice));
    if has_revoke {
        roster.change_revokes(|revocations| {
            for notice in notices {
                if let Some(Body::Revoke(revoke)) = Body::of(notice) {
                    revocations.remove(notice.thread.sender, notice.position(), revoke.admit);
                }
            }
        });
    }
    has_revoke
}

impl Notices {
    pub(super) fn load(&mut self, store: &Store, roster: &mut Roster) -> Result<()> {
        *self = Self::default();
        let mut kept = Vec::new();
        for (_, text) in store.facts::<String>(NOTICE)? {
            let notice = BASE64.decode(text.as_bytes()).ok().and_then(|bytes| decode::<Notice>(&bytes).ok());
            kept.extend(notice.filter(|notice| roster.chain_of(notice.thread.sender).is_some()).map(Arc::new));
        }
        for notice in &kept {
            self.board.pin(notice.clone());
        }
        // Not from the board, where a silenced sender's revokes wait for the notices that were dropped before them.
        enrol(roster, kept.iter());
        Ok(())
    }

    /// Puts a notice on the board, if need be in place of some from a branch that has more than its share.
    fn pin(&mut self, roster: &Roster, notice: Arc<Notice>) -> Pinned {
        if !self.board.wants(&notice) || self.is_backdated(roster, &notice) {
            return Pinned::Stale;
        }
        while notice.place.delivery && self.board.excess_bytes() > 0 {
            let shed = self.shed_for(roster, &notice);
            if shed.is_empty() {
                return Pinned::NoRoom;
            }
            self.shed.extend(shed);
        }
        self.board.pin(notice)
    }

    /// This node's own notices are never shed, since others may have to get them from here.
    fn shed_for(&mut self, roster: &Roster, notice: &Notice) -> Vec<Arc<Notice>> {
        let asking = notice.thread.sender;
        let usage = self.board.usage().chain([(asking, cost(notice))]);
        let claims = usage.filter_map(|(node, bytes)| Some(Claim::new(&roster.get(node)?.0.chain, bytes)));
        match greediest(claims.collect(), asking) {
            Some(greedy) if greedy != asking => {
                let shed = self.board.shed(greedy, Revokes::Spared);
                if shed.is_empty() { self.board.shed(greedy, Revokes::Shed) } else { shed }
            }
            Some(_) if is_revoke(notice) => self.board.shed(asking, Revokes::Spared),
            _ => Vec::new(),
        }
    }

    /// Whether it is a revoke that claims to be from before its sender left, though the sender did not stand by it then.
    fn is_backdated(&self, roster: &Roster, notice: &Notice) -> bool {
        if !is_revoke(notice) {
            return false;
        }
        let sender = notice.thread.sender;
        let Some(left_at) = roster.next_leave(sender, notice.position()) else { return false };
        !self.board.from(sender).any(|kept| kept.position() < left_at && kept.body == notice.body)
    }

    /// Whether a member's request may still stand. The two clocks can be far apart, so the word of either will do.
    pub(super) fn may_be_open(&self, request: &Notice) -> bool {
        let latest = self.board.from(request.thread.sender).last();
        is_open(request.issued, now()) || latest.is_some_and(|latest| is_open(request.issued, latest.issued))
    }

    /// So that what follows waits for nothing before it.
    pub(super) fn start_epoch(&mut self) {
        self.outbox = None;
    }

    /// Drops a sender's notices, and gives the changes that take them from the journal.
    pub(super) fn forget(&mut self, sender: NodeId) -> Vec<Change> {
        self.board.forget(sender).iter().map(|notice| fact(notice, false)).collect()
    }

    /// The same for a sender that has been revoked. Its first revokes stay in the journal, since they count again if
    /// the operator blocks whoever revoked it.
    fn silence(&mut self, sender: NodeId) -> Vec<Change> {
        let mut spared_bytes = 0;
        let mut changes = Vec::new();
        for notice in self.board.forget(sender) {
            if is_revoke(&notice) && spared_bytes + cost(&notice) <= SILENCED_REVOKE_BYTES {
                spared_bytes += cost(&notice);
            } else {
                changes.push(fact(&notice, false));
            }
        }
        changes
    }

    /// One sender's, in order, each with when it was issued.
    pub(super) fn bodies_of(&self, sender: NodeId) -> impl Iterator<Item = (Time, Body)> {
        self.board.from(sender).filter_map(|notice| Some((notice.issued, Body::of(notice)?)))
    }

    pub(super) fn bodies(&self) -> impl Iterator<Item = (Time, Body)> {
        self.board.senders().into_iter().flat_map(|sender| self.bodies_of(sender))
    }
}

/// Whether a request is still to be answered at that time.
fn is_open(issued: Time, time: Time) -> bool {
    time.0.saturating_sub(issued.0) < REQUEST_LIFETIME_S
}

impl Federation {
    /// Tells the members of a verdict made here, if the settings say so.
    pub fn share_verdict(&self, subject: Subject, verdict: Option<Verdict>) -> Result<()> {
        self.share(Body::Verdict(subject, verdict))
    }

    /// The same for a takedown. They are told its key, and not its Message-ID.
    pub fn share_takedown(&self, key: Key) -> Result<()> {
        self.share(Body::Takedown(key))
    }

    fn share(&self, body: Body) -> Result<()> {
        if self.site.settings().mesh.share_verdicts { self.publish(body) } else { Ok(()) }
    }

    pub(super) fn publish(&self, body: Body) -> Result<()> {
        self.publish_in(&mut self.notices.lock(), vec![body])
    }

    /// Members pass over news from any epoch but the greatest that they have heard of, so epochs rise whatever the clock does.
    fn next_epoch(&self, notices: &Notices) -> Result<u64> {
        let store = self.site.store();
        let latest = store.fact::<u64>(FEDERATION, EPOCH)?.max(notices.board.latest_epoch(self.identity().id()));
        let epoch = now_ms().max(latest.unwrap_or(0).saturating_add(1));
        store.change(vec![Change::fact(FEDERATION, EPOCH, Some(&epoch))], now())?;
        Ok(epoch)
    }

    /// Makes the notices durable, then puts them into force and hands them to gossip.
    pub(super) fn publish_in(&self, notices: &mut Notices, bodies: Vec<Body>) -> Result<()> {
        let thread = match notices.outbox.take() {
            Some(thread) => thread,
            None => (self.next_epoch(notices)?, Outbox::default()),
        };
        let (epoch, outbox) = notices.outbox.insert(thread);
        let mut signed = Vec::new();
        for set in bodies.chunks(MAX_SET) {
            let places = outbox.next_set(&set.iter().map(Body::must_arrive).collect::<Vec<_>>());
            signed.extend(
                places
                    .into_iter()
                    .zip(set)
                    .map(|(place, body)| Notice::new(self.identity(), *epoch, place, now(), encode(body))),
            );
        }
        let mut due = Vec::new();
        for notice in signed {
            let pinned = if notice.body.len() <= MAX_NOTICE_BYTES {
                notices.pin(&self.roster(), notice.into())
            } else {
                Pinned::NoRoom
            };
            let Pinned::Due(more) = pinned else {
                return self.load(notices).and(Err(MeshError::NoRoomForNotice));
            };
            due.extend(more);
        }
        self.keep(notices, &due)?;
        due.iter().for_each(|notice| _ = self.unsent.send(encode(&**notice)));
        Ok(())
    }

    /// Takes notices from another node, with their sender's proof if that came too.
    pub(super) fn hear(&self, proof: Option<&Chain>, offered: Vec<impl Into<Arc<Notice>>>) -> Result<Heard> {
        let offered: Vec<Arc<Notice>> = offered.into_iter().map(Into::into).collect();
        let (mut notices, mut heard) = (self.notices.lock(), Heard::default());
        if let Some(chain) = proof {
            self.learn_by_hearsay(&mut notices, chain)?;
        }
        if !offered.iter().all(|notice| notice.is_genuine()) {
            return Err(MeshError::PeerMisbehaved("a forged notice"));
        }
        // Finding that there is no room goes through all members, so it is done once for a sender.
        let mut crowded_out = None;
        for notice in offered {
            let sender = notice.thread.sender;
            if !self.roster().has_voice(sender) {
                heard.has_gap |= self.roster().get(sender).is_none();
                continue;
            }
            if crowded_out == Some(sender) && !is_revoke(&notice) {
                continue;
            }
            match notices.pin(&self.roster(), notice) {
                Pinned::Due(due) => heard.due.extend(due),
                Pinned::Waiting => heard.has_gap = true,
                Pinned::Stale => continue,
                Pinned::NoRoom => {
                    crowded_out = Some(sender);
                    continue;
                }
            }
            heard.is_fresh = true;
        }
        // After a restore, this node's own come back, and its next must be later than those.
        if heard.due.iter().any(|notice| notice.thread.sender == self.identity().id()) {
            notices.start_epoch();
        }
        self.keep(&mut notices, &heard.due).map(|()| heard)
    }

    /// A chain that proves nothing here is passed over: its sender may have been in another federation before.
    fn learn_by_hearsay(&self, notices: &mut Notices, chain: &Chain) -> Result<()> {
        self.learn(notices, chain, false).or_else(|error| if error.is_local() { Err(error) } else { Ok(()) })
    }

    /// Writes notices that are on the board to the journal, and puts them into force.
    fn keep(&self, notices: &mut Notices, due: &[Arc<Notice>]) -> Result<()> {
        let kept = || due.iter().filter(|notice| notice.place.delivery);
        let shed = std::mem::take(&mut notices.shed);
        let changes = kept().map(|notice| fact(notice, true)).chain(shed.iter().map(|notice| fact(notice, false)));
        if let Err(error) = self.site.store().change(changes.collect(), now()) {
            return self.load(notices).and(Err(error.into()));
        }
        let (has_revoke, has_profile) = enrol(&mut self.roster.write(), kept());
        for notice in kept().filter(|notice| is_revoke(notice)) {
            // A revoke that waits behind a gap would escape the check for backdating, once its sender has left.
            if self.roster().next_leave(notice.thread.sender, notice.position()).is_some() {
                notices.board.forget_waiting_of(notice.thread.sender);
            }
        }
        let has_lost_revoke = disenrol(&mut self.roster.write(), &shed);
        if has_revoke || has_profile || has_lost_revoke {
            self.changes.raise();
        }
        let mut must_obey = shed.iter().any(|notice| self.is_trusted(notice.thread.sender));
        if has_revoke || has_lost_revoke {
            must_obey |= self.forget_silenced(notices)?;
        }
        for notice in kept() {
            match Body::of(notice) {
                Some(Body::Admit(chain)) => self.learn_by_hearsay(notices, &chain)?,
                Some(Body::Verdict(..) | Body::Takedown(_)) => must_obey |= self.is_trusted(notice.thread.sender),
                _ => {}
            }
        }
        if must_obey { self.obey(notices) } else { Ok(()) }
    }

    /// Drops the notices of those who have been revoked, and gives whether there were any.
    fn forget_silenced(&self, notices: &mut Notices) -> Result<bool> {
        let mut changes = Vec::new();
        for sender in notices.board.senders() {
            if !self.roster().has_voice(sender) {
                changes.extend(notices.silence(sender));
            }
        }
        let has_forgotten = !changes.is_empty();
        self.site.store().change(changes, now())?;
        Ok(has_forgotten)
    }

    fn is_trusted(&self, node: NodeId) -> bool {
        let settings = self.site.settings();
        settings.members.get(&node).is_some_and(|rules| rules.trusted)
            && self.roster().get(node).is_some_and(|(member, _)| !settings.blocks(&member.chain))
    }

    /// Call this when the settings have changed.
    pub fn follow_settings(&self) -> Result<()> {
        let mut notices = self.notices.lock();
        if self.roster.write().set_blocked(self.site.settings().blocked()) {
            self.changes.raise();
        }
        self.forget_silenced(&mut notices)?;
        self.obey(&notices)?;
        drop(notices);
        if self.roster().all().next().is_some() { self.describe_self() } else { Ok(()) }
    }

    /// Brings the site level with what trusted members have said. Where they disagree, the later verdict counts.
    pub(super) fn obey(&self, notices: &Notices) -> Result<()> {
        let (mut rulings, mut takedowns) = (Vec::new(), BTreeSet::new());
        for sender in
            notices.board.senders().into_iter().filter(|&node| self.is_trusted(node) && self.roster().has_voice(node))
        {
            let mut latest = BTreeMap::new();
            for (issued, body) in notices.bodies_of(sender) {
                match body {
                    Body::Verdict(subject, verdict) => {
                        _ = latest.insert(subject, verdict.map(|verdict| (issued, verdict)))
                    }
                    Body::Takedown(key) => _ = takedowns.insert(key),
                    _ => {}
                }
            }
            let standing = latest.into_iter().filter_map(|(subject, verdict)| Some((subject, verdict?)));
            rulings.extend(
                standing.map(|(subject, (issued, verdict))| (issued, Ruling { subject, verdict, by: Some(sender) })),
            );
        }
        rulings.sort_by_key(|&(issued, _)| issued);
        Ok(self.site.obey(rulings.into_iter().map(|(_, ruling)| ruling).collect(), &takedowns)?)
    }

    /// Tells the members this node's name and what it wants, unless they have been told.
    pub(super) fn describe_self(&self) -> Result<()> {
        let profile = Profile { name: self.site.settings().name.clone(), wanted: self.wanted() };
        let is_known = self.roster().profile(self.identity().id()) == Some(&profile);
        if is_known { Ok(()) } else { self.publish(Body::Profile(profile)) }
    }

    /// Whether this node has asked for just that to be sent to it.
    pub(super) fn has_requested(&self, scope: &Scope) -> bool {
        let (notices, request) = (self.notices.lock(), Body::Retransfer(scope.clone()));
        notices.bodies_of(self.identity().id()).any(|(issued, body)| body == request && is_open(issued, now()))
    }
}
