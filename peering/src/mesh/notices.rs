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
    Body, Federation, Profile, Roster,
    board::{Board, Pinned},
    error::{MeshError, Result},
};
use crate::{
    curation::{Ruling, Subject, Verdict},
    now, now_ms,
};

const NOTICE: &str = "notice";
/// For how long members answer an `X-RETRANSFER-TO`.
const REQUEST_LIFETIME_S: i64 = 7 * Time::DAY_S;

/// All that are kept, and where this node's next one goes.
#[derive(Default)]
pub(super) struct Notices {
    pub(super) board: Board,
    /// Each run of the program has its own epoch. So no id is ever used twice, not even after a restore.
    outbox: Option<(u64, Outbox)>,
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

/// Gives whether any was a revoke, and whether any was a profile.
fn enrol<'a>(roster: &mut Roster, notices: impl Iterator<Item = &'a Notice>) -> (bool, bool) {
    let (mut revokes, mut has_profile) = (Vec::new(), false);
    for notice in notices {
        let Thread { sender, epoch } = notice.thread;
        match Body::of(notice) {
            Some(Body::Revoke(revoke)) => revokes.push((sender, revoke)),
            Some(Body::Profile(profile)) => {
                roster.set_profile(sender, (epoch, notice.place.id), profile);
                has_profile = true;
            }
            _ => {}
        }
    }
    let has_revoke = !revokes.is_empty();
    if has_revoke {
        roster.add_revokes(revokes);
    }
    (has_revoke, has_profile)
}

impl Notices {
    pub(super) fn load(&mut self, store: &Store, roster: &mut Roster) -> Result<()> {
        *self = Self::default();
        for (_, text) in store.facts::<String>(NOTICE)? {
            let notice = BASE64.decode(text.as_bytes()).ok().and_then(|bytes| decode::<Notice>(&bytes).ok());
            notice.map(|notice| self.board.pin(notice));
        }
        enrol(roster, self.board.senders().into_iter().flat_map(|sender| self.board.from(sender)));
        Ok(())
    }

    /// So that what follows waits for nothing before it.
    pub(super) fn start_epoch(&mut self) {
        self.outbox = None;
    }

    /// Drops a sender's notices, and gives the changes that take them from the journal.
    pub(super) fn forget(&mut self, sender: NodeId) -> Vec<Change> {
        self.board.forget(sender).iter().map(|notice| fact(notice, false)).collect()
    }

    /// One sender's, in order, each with when it was issued.
    pub(super) fn bodies_of(&self, sender: NodeId) -> impl Iterator<Item = (Time, Body)> {
        self.board.from(sender).filter_map(|notice| Some((notice.issued, Body::of(notice)?)))
    }

    pub(super) fn bodies(&self) -> impl Iterator<Item = (Time, Body)> {
        self.board.senders().into_iter().flat_map(|sender| self.bodies_of(sender))
    }
}

/// Whether a request of that time is still to be answered.
pub(super) fn is_open(issued: Time) -> bool {
    now().0.saturating_sub(issued.0) < REQUEST_LIFETIME_S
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

    /// Makes the notices durable, then puts them into force and hands them to gossip.
    pub(super) fn publish_in(&self, notices: &mut Notices, bodies: Vec<Body>) -> Result<()> {
        let latest = notices.board.latest_epoch(self.identity().id());
        let next_epoch = || now_ms().max(latest.map_or(0, |epoch| epoch.saturating_add(1)));
        let (epoch, outbox) = notices.outbox.get_or_insert_with(|| (next_epoch(), Outbox::default()));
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
            let pinned = if notice.body.len() <= MAX_NOTICE_BYTES { notices.board.pin(notice) } else { Pinned::NoRoom };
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
        proof.map(|chain| self.learn_by_hearsay(chain)).transpose()?;
        if !offered.iter().all(|notice| notice.is_genuine()) {
            return Err(MeshError::PeerMisbehaved("a forged notice"));
        }
        for notice in offered {
            let sender = notice.thread.sender;
            if !self.roster().has_voice(sender) {
                heard.has_gap |= self.roster().get(sender).is_none();
                continue;
            }
            match notices.board.pin(notice) {
                Pinned::Due(due) => heard.due.extend(due),
                Pinned::Waiting => heard.has_gap = true,
                Pinned::Stale | Pinned::NoRoom => continue,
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
    fn learn_by_hearsay(&self, chain: &Chain) -> Result<()> {
        self.learn(chain, false).or_else(|error| if error.is_local() { Err(error) } else { Ok(()) })
    }

    /// Writes notices that are on the board to the journal, and puts them into force.
    fn keep(&self, notices: &mut Notices, due: &[Arc<Notice>]) -> Result<()> {
        let kept = || due.iter().map(Arc::as_ref).filter(|notice| notice.place.delivery);
        if let Err(error) = self.site.store().change(kept().map(|notice| fact(notice, true)).collect(), now()) {
            return self.load(notices).and(Err(error.into()));
        }
        let (mut is_obeyed, (has_revoke, has_profile)) = (false, enrol(&mut self.roster.write(), kept()));
        if has_revoke || has_profile {
            self.changes.raise();
        }
        if has_revoke {
            let silenced: Vec<_> =
                notices.board.senders().into_iter().filter(|&sender| !self.roster().has_voice(sender)).collect();
            is_obeyed = !silenced.is_empty();
            self.site
                .store()
                .change(silenced.into_iter().flat_map(|sender| notices.forget(sender)).collect(), now())?;
        }
        for notice in kept() {
            match Body::of(notice) {
                Some(Body::Admit(chain)) => self.learn_by_hearsay(&chain)?,
                Some(Body::Verdict(..) | Body::Takedown(_)) => is_obeyed |= self.is_trusted(notice.thread.sender),
                _ => {}
            }
        }
        if is_obeyed { self.obey(notices) } else { Ok(()) }
    }

    fn is_trusted(&self, node: NodeId) -> bool {
        node != self.identity().id() && self.site.settings().members.get(&node).is_some_and(|rules| rules.trusted)
    }

    /// Call this when the settings have changed.
    pub fn follow_settings(&self) -> Result<()> {
        self.obey(&self.notices.lock())?;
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
        notices.bodies_of(self.identity().id()).any(|(issued, body)| body == request && is_open(issued))
    }
}
