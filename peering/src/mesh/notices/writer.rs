//! Records notices, both this node's and other members': each is put in order, journalled, and then takes effect.

use std::{collections::BTreeSet, sync::Arc};

use compeer_protocol::mesh::{Act, Chain, Decision, MAX_NOTICE_BYTES, MAX_SET, NodeId, Notice, Outbox, Vote, encode};
use compeer_store::Change;
use tokio::sync::broadcast;

use super::{
    effects::{Effect, apply_to_roster, effect_of, obey_trusted_members, undo_revokes},
    kinds::{Body, is_revoke},
    motions::{decisions_of, move_to_second, next_decision, open_motions, unsent_by},
    retention::{KeptNotices, journal_addition, journal_removal, read_journalled_notices},
    table::{Inserted, NoticeTable},
};
use crate::{
    base::host::{now, now_ms},
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        membership::{
            members::{FEDERATION_TOPIC, Members},
            roster::{Member, ShownBy},
            roster_writer::RosterWriter,
        },
    },
};

/// The name of the fact that holds this node's latest epoch.
const EPOCH_FACT: &str = "epoch";

type NoticeList = Vec<Arc<Notice>>;

/// Numbers this node's own notices. Each run of the program has its own epoch, so that no id is ever used twice, not
/// even after a restore.
struct OwnEpoch {
    number: u64,
    outbox: Outbox,
}

/// What has come of notices from another node.
#[derive(Default)]
pub(crate) struct Received {
    /// The notices that have taken effect.
    pub(crate) due: Vec<Arc<Notice>>,
    /// Whether any of the notices was valid and new.
    pub(crate) has_new: bool,
    /// Whether an earlier notice, or the admit of a sender, is missing.
    pub(crate) has_gap: bool,
}

/// The only writer of the notices. It owns the roster's writer too, since a change to either can change the other.
pub(crate) struct NoticeWriter {
    site: Arc<Site>,
    members: Arc<Members>,
    pub(super) roster_writer: RosterWriter,
    kept: KeptNotices,
    own_epoch: Option<OwnEpoch>,
    to_gossip: broadcast::Sender<Vec<u8>>,
}

impl NoticeWriter {
    pub(super) fn open(site: Arc<Site>, members: Arc<Members>, to_gossip: broadcast::Sender<Vec<u8>>) -> Result<Self> {
        let roster_writer = RosterWriter::new(site.clone(), members.clone());
        let mut writer =
            Self { site, members, roster_writer, kept: KeptNotices::default(), own_epoch: None, to_gossip };
        writer.reload()?;
        Ok(writer)
    }

    pub(super) fn table(&self) -> &NoticeTable {
        &self.kept.table
    }

    /// Replaces the roster and the notices in memory with those in the journal.
    fn reload(&mut self) -> Result<()> {
        let mut roster = self.roster_writer.read_journal()?;
        self.kept = KeptNotices::default();
        self.own_epoch = None;
        let notices = read_journalled_notices(self.site.store(), &roster)?;
        for notice in &notices {
            self.kept.table.insert(notice.clone());
        }
        // The table will not do here: in it, a revoked sender's revokes wait for the notices dropped before them.
        apply_to_roster(&mut roster, &notices);
        *self.roster_writer.in_memory() = roster;
        self.members.signal_change();
        Ok(())
    }

    /// Checks a chain, and records it if it is better than what the roster has for its member.
    pub(super) fn learn(&mut self, chain: &Chain, shown_by: ShownBy) -> Result<()> {
        self.roster_writer.learn(chain, shown_by, |displaced| self.kept.forget(displaced))
    }

    /// Learns a chain that another member has passed on. One that proves nothing here is ignored, since its sender
    /// may have been in another federation before.
    fn learn_second_hand(&mut self, chain: &Chain) -> Result<()> {
        match self.learn(chain, ShownBy::AnotherMember) {
            Err(error) if error.is_local() => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes `chain` this node's own, with `inviter` as a first member. Another federation's members are forgotten.
    pub(super) fn set_own_chain(&mut self, chain: &Chain, inviter: Option<&Member>) -> Result<()> {
        let written = self.roster_writer.write_own_chain(chain, inviter, |dropped| self.kept.forget(dropped));
        // Notices have been dropped from memory even if the write failed, so the journal is read again in any case.
        self.reload()?;
        written?;
        self.obey_trusted()
    }

    /// Brings the revokes and verdicts in force into line with whom the operator now blocks and trusts.
    pub(super) fn apply_settings(&mut self) -> Result<()> {
        let has_changed = self.roster_writer.in_memory().set_blocked(self.site.settings().blocked());
        if has_changed {
            self.members.signal_change();
        }
        // A crash may have come between a notice and what follows from it.
        self.consider_lines_of(self.table().senders())?;
        self.forget_revoked_senders()?;
        self.obey_trusted()?;
        self.do_stewards_business();
        Ok(())
    }

    /// Votes for an act, and decides it if this vote makes a majority.
    pub(super) fn vote(&mut self, act: Act) -> Result<()> {
        let roster = self.members.roster();
        let council = roster.council();
        if !council.has_key(self.members.own_id()) || !roster.is_in() {
            return Err(MeshError::NotSteward);
        }
        if !council.allows(act) {
            return Err(MeshError::NotDecidable);
        }
        let vote = Vote::new(self.members.identity(), act, council.head(), now_ms(), roster.spared_by(act));
        drop(roster);
        self.publish(&[Body::Vote(act, vote)])?;
        // This reports a failure to decide, which putting the vote into force has only logged.
        self.decide_next()
    }

    pub(super) fn hear_line(&mut self, line: &[Decision]) -> Result<()> {
        if self.roster_writer.consider(line)? {
            self.forget_revoked_senders()?;
            self.obey_trusted()?;
            self.do_stewards_business();
        }
        Ok(())
    }

    /// Gives whether the council has changed.
    fn consider_lines_of(&mut self, senders: impl IntoIterator<Item = NodeId>) -> Result<bool> {
        let mut has_changed = false;
        for sender in senders {
            has_changed |= self.roster_writer.consider(&decisions_of(&self.kept.table, sender))?;
        }
        Ok(has_changed)
    }

    /// A failure is only logged, since other nodes can do the same, and it must not stop notices from coming in.
    fn do_stewards_business(&mut self) {
        if self.site.store().is_read_only() || !self.members.roster().is_in() {
            return;
        }
        if let Err(error) = self.decide_next().and_then(|()| self.pass_line_on()) {
            tracing::warn!("the stewards' business is not done: {error}");
        }
    }

    /// Takes the next step that is due of a steward. Its notice leads to this being called again.
    fn decide_next(&mut self) -> Result<()> {
        let roster = self.members.roster();
        let council = roster.council();
        if !council.has_key(self.members.own_id()) {
            return Ok(());
        }
        let motions = open_motions(council, self.table());
        let to_second = move_to_second(&roster, &motions);
        let Some(decision) = next_decision(council, motions) else {
            drop(roster);
            return match to_second {
                Some(act) => self.vote(act),
                None => Ok(()),
            };
        };
        let mut decided = council.clone();
        drop(roster);
        if !decided.extend(decision) {
            return Err(MeshError::NotDecidable);
        }
        self.publish_decisions(unsent_by(&decided, self.table(), self.members.own_id()))
    }

    /// Sees to it that some member's notices have the whole line. Those of a revoked member no longer count.
    fn pass_line_on(&mut self) -> Result<()> {
        let roster = self.members.roster();
        let council = roster.council();
        let mut senders = council.seats().values().copied().chain(self.table().senders());
        if council.line().is_empty() || senders.any(|sender| unsent_by(council, self.table(), sender).is_empty()) {
            return Ok(());
        }
        let unsent = unsent_by(council, self.table(), self.members.own_id());
        drop(roster);
        self.publish_decisions(unsent)
    }

    fn publish_decisions(&mut self, decisions: Vec<Decision>) -> Result<()> {
        self.publish(&Vec::from_iter(decisions.into_iter().map(Body::Decision)))
    }

    /// Has this node's next notice begin a new epoch, so that members need no earlier notice before they act on it.
    pub(super) fn start_epoch(&mut self) {
        self.own_epoch = None;
    }

    /// Members ignore news from any epoch but the greatest that they know, so epochs rise whatever the clock does.
    fn next_epoch(&self) -> Result<u64> {
        let store = self.site.store();
        let journalled = store.fact::<u64>(FEDERATION_TOPIC, EPOCH_FACT)?;
        let latest = journalled.max(self.table().latest_epoch(self.members.own_id())).unwrap_or(0);
        let epoch = now_ms().max(latest.saturating_add(1));
        store.change(vec![Change::fact(FEDERATION_TOPIC, EPOCH_FACT, Some(&epoch))], now())?;
        Ok(epoch)
    }

    fn sign(&mut self, bodies: &[Body]) -> Result<Vec<Notice>> {
        let mut epoch = match self.own_epoch.take() {
            Some(epoch) => epoch,
            None => OwnEpoch { number: self.next_epoch()?, outbox: Outbox::default() },
        };
        let mut signed = Vec::new();
        for set in bodies.chunks(MAX_SET) {
            let must_arrive: Vec<_> = set.iter().map(Body::must_arrive).collect();
            for (place, body) in epoch.outbox.next_set(&must_arrive).into_iter().zip(set) {
                signed.push(Notice::new(self.members.identity(), epoch.number, place, now(), encode(body)));
            }
        }
        self.own_epoch = Some(epoch);
        Ok(signed)
    }

    /// Signs notices of this node's own, makes them durable, hands them to gossip and puts them into force.
    pub(super) fn publish(&mut self, bodies: &[Body]) -> Result<()> {
        let mut due = Vec::new();
        for notice in self.sign(bodies)? {
            let inserted = if notice.body.len() <= MAX_NOTICE_BYTES {
                self.kept.insert(&self.members.roster(), notice.into())
            } else {
                Inserted::NoRoom
            };
            let Inserted::Due(more) = inserted else {
                self.reload()?;
                return Err(MeshError::NoRoomForNotice);
            };
            due.extend(more);
        }
        let (added, evicted) = self.journal(&due)?;
        for notice in &due {
            // Nobody listens unless the node is serving. Members then get the notice by a trade.
            self.to_gossip.send(encode(&**notice)).ok();
        }
        self.put_into_force(&added, &evicted)
    }

    /// Takes notices from another node, with their sender's chain if that came too.
    pub(super) fn receive(&mut self, sender_chain: Option<&Chain>, offered: Vec<Arc<Notice>>) -> Result<Received> {
        if let Some(chain) = sender_chain {
            self.learn_second_hand(chain)?;
        }
        if !offered.iter().all(|notice| notice.is_genuine()) {
            return Err(MeshError::PeerMisbehaved("a forged notice"));
        }
        let received = self.insert_offered(offered);
        // After a restore this node's own notices come back to it, and its next one must be later than those.
        if received.due.iter().any(|notice| notice.thread.sender == self.members.own_id()) {
            self.start_epoch();
        }
        let (added, evicted) = self.journal(&received.due)?;
        self.put_into_force(&added, &evicted)?;
        Ok(received)
    }

    fn insert_offered(&mut self, offered: Vec<Arc<Notice>>) -> Received {
        let roster = self.members.roster();
        let mut received = Received::default();
        // Finding that there is no room goes through all members, so it is done only once for a sender.
        let mut sender_without_room = None;
        for notice in offered {
            let sender = notice.thread.sender;
            if !roster.counts_notices_of(sender) {
                received.has_gap |= roster.get(sender).is_none();
                continue;
            }
            if sender_without_room == Some(sender) && !is_revoke(&notice) {
                continue;
            }
            match self.kept.insert(&roster, notice) {
                Inserted::Due(due) => {
                    received.due.extend(due);
                    received.has_new = true;
                }
                Inserted::Waiting => {
                    received.has_gap = true;
                    received.has_new = true;
                }
                Inserted::Stale => {}
                Inserted::NoRoom => sender_without_room = Some(sender),
            }
        }
        received
    }

    /// Brings the journal into line with notices that have just entered the table. Gives those that it has
    /// added, and those that have had to make way.
    fn journal(&mut self, due: &[Arc<Notice>]) -> Result<(NoticeList, NoticeList)> {
        let added: Vec<_> = due.iter().filter(|notice| notice.place.delivery).cloned().collect();
        let evicted = self.kept.take_evicted();
        let additions = added.iter().map(|notice| journal_addition(notice));
        let removals = evicted.iter().map(|notice| journal_removal(notice));
        if let Err(error) = self.site.store().change(additions.chain(removals).collect(), now()) {
            self.reload()?;
            return Err(error.into());
        }
        Ok((added, evicted))
    }

    fn put_into_force(&mut self, added: &[Arc<Notice>], evicted: &[Arc<Notice>]) -> Result<()> {
        let mut changed = apply_to_roster(&mut self.roster_writer.in_memory(), added);
        for revoke in added.iter().filter(|notice| is_revoke(notice)) {
            // A revoke that waits behind a gap would escape the check for backdating, once its sender has left.
            if self.members.roster().next_leave(revoke.thread.sender, revoke.position()).is_some() {
                self.kept.table.forget_waiting_of(revoke.thread.sender);
            }
        }
        changed.revokes |= undo_revokes(&mut self.roster_writer.in_memory(), evicted);
        if changed.revokes || changed.profiles {
            self.members.signal_change();
        }
        let effects: Vec<_> = added.iter().map(|notice| (notice.thread.sender, effect_of(notice))).collect();
        let with_lines = effects.iter().filter(|(_, effect)| matches!(effect, Effect::ConsiderLine));
        changed.revokes |= self.consider_lines_of(BTreeSet::from_iter(with_lines.map(|&(sender, _)| sender)))?;

        let mut must_obey = evicted.iter().any(|notice| self.members.is_trusted(notice.thread.sender));
        let mut has_business = changed.revokes;
        if changed.revokes {
            must_obey |= self.forget_revoked_senders()?;
        }
        for (sender, effect) in effects {
            match effect {
                Effect::None | Effect::ConsiderLine => {}
                Effect::LearnMember(chain) => self.learn_second_hand(&chain)?,
                Effect::ObeyIfTrusted => must_obey |= self.members.is_trusted(sender),
                Effect::FollowPreferences => {
                    must_obey |= self.members.is_trusted(sender) || sender == self.members.own_id()
                }
                Effect::CountVotes => has_business |= self.members.roster().council().has_key(sender),
            }
        }
        if must_obey {
            self.obey_trusted()?;
        }
        if has_business {
            self.do_stewards_business();
        }
        Ok(())
    }

    /// Drops the notices of members that have been revoked, and gives whether any left the journal.
    fn forget_revoked_senders(&mut self) -> Result<bool> {
        let mut changes = Vec::new();
        for sender in self.table().senders() {
            if !self.members.roster().counts_notices_of(sender) {
                changes.extend(self.kept.forget_revoked(sender));
            }
        }
        let has_forgotten = !changes.is_empty();
        self.site.store().change(changes, now())?;
        Ok(has_forgotten)
    }

    fn obey_trusted(&self) -> Result<()> {
        obey_trusted_members(&self.site, &self.members, self.table())
    }
}
