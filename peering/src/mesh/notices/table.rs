//! Holds every member's notices in memory, in order and within bounds. It uses no socket, disk or clock.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::{
    Time,
    mesh::{Head, Inbox, NodeId, Notice, Thread, encode},
};

use super::kinds::{Body, is_revoke};

/// The bytes that a notice counts for, besides its body.
const NOTICE_BYTES: usize = 256;
/// The bytes that each epoch of a sender counts for, besides its notices.
const EPOCH_BYTES: usize = 1024;
const MAX_SENDER_BYTES: usize = 16 << 20;
const MAX_BYTES: usize = 64 << 20;
/// A sender that has reached [`MAX_SENDER_BYTES`] has this much more room for revokes.
const SPARE_REVOKE_BYTES: usize = 64 << 10;
/// Once this many bytes of notices have come out of order, all that still wait are dropped. A trade brings them back.
const MAX_WAITED_BYTES: usize = 4 << 20;

/// One sender's notices of one epoch.
#[derive(Default)]
struct Epoch {
    inbox: Inbox<Arc<Notice>>,
    /// The notices that must arrive and have done so, in order. They are in an `Arc` so that simulated nodes share them.
    kept: Vec<Arc<Notice>>,
}

impl Epoch {
    /// Whether the last notice may be dropped for want of room.
    fn can_evict(&self, revokes: Revokes) -> bool {
        self.kept.last().is_some_and(|last| revokes == Revokes::Evicted || !is_revoke(last))
    }

    /// Makes the inbox agree with the kept notices again, after some were dropped.
    fn rebuild_inbox(&mut self) {
        self.inbox = Inbox::default();
        for notice in &self.kept {
            self.inbox.offer(notice.place, notice.clone());
        }
    }
}

/// What becomes of revokes when notices are evicted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Revokes {
    Spared,
    Evicted,
}

#[derive(Default)]
struct Sender {
    /// The epochs are boxed, since a map makes room for many and most senders have one.
    epochs: BTreeMap<u64, Box<Epoch>>,
    bytes: usize,
    spare_bytes_used: usize,
}

impl Sender {
    fn forget_waiting(&mut self) {
        for epoch in self.epochs.values_mut() {
            epoch.inbox.forget_waiting();
        }
    }

    /// Drops the latest epoch if it is older than `new_epoch` and has no notice that is kept.
    fn drop_empty_epoch_before(&mut self, new_epoch: u64) {
        if let Some(latest) = self.epochs.last_entry()
            && *latest.key() < new_epoch
            && latest.get().kept.is_empty()
        {
            latest.remove();
        }
    }
}

#[derive(Default)]
pub(crate) struct NoticeTable {
    senders: BTreeMap<NodeId, Sender>,
    bytes: usize,
    waited_bytes: usize,
    digest: u128,
}

/// What came of inserting a notice.
#[derive(Debug, PartialEq)]
pub(crate) enum Inserted {
    /// These are now to take effect: the notice itself, and any that waited for it.
    Due(Vec<Arc<Notice>>),
    /// The notice waits, since an earlier one is missing.
    Waiting,
    /// The notice has been seen before, or is out of date.
    Stale,
    NoRoom,
}

/// The bytes that a notice counts for against the bounds.
pub(crate) fn cost(notice: &Notice) -> usize {
    NOTICE_BYTES + notice.body.len()
}

/// Hashes a notice's place and not its body, so that a sender who signs two for one place cannot keep digests apart.
fn fingerprint(notice: &Notice) -> u128 {
    let hash = blake3::hash(&encode(&(notice.thread, notice.place.id)));
    u128::from_be_bytes(hash.as_bytes().as_chunks().0[0])
}

impl NoticeTable {
    fn is_of_latest_epoch(&self, notice: &Notice) -> bool {
        self.latest_epoch(notice.thread.sender).is_none_or(|latest| latest <= notice.thread.epoch)
    }

    /// Whether the notice is neither known nor out of date.
    pub(crate) fn wants(&self, notice: &Notice) -> bool {
        let epoch = self.senders.get(&notice.thread.sender).and_then(|sender| sender.epochs.get(&notice.thread.epoch));
        let is_new = match epoch {
            Some(epoch) => epoch.inbox.wants(notice.place),
            None => Inbox::<()>::default().wants(notice.place),
        };
        is_new && (notice.place.delivery || self.is_of_latest_epoch(notice))
    }

    /// How many bytes must be [evicted](Self::evict) before another notice is kept.
    pub(crate) fn excess_bytes(&self) -> usize {
        (self.bytes + 1).saturating_sub(MAX_BYTES)
    }

    pub(crate) fn bytes_by_sender(&self) -> impl Iterator<Item = (NodeId, usize)> {
        self.senders.iter().map(|(&node, sender)| (node, sender.bytes))
    }

    /// Drops the latest notices of one of a sender's epochs while there is an excess, and gives them.
    /// A trade can bring them back.
    pub(crate) fn evict(&mut self, sender: NodeId, revokes: Revokes) -> Vec<Arc<Notice>> {
        let mut evicted = Vec::new();
        let Some(sender) = self.senders.get_mut(&sender) else { return evicted };
        let Some((&number, epoch)) = sender.epochs.iter_mut().rfind(|(_, epoch)| epoch.can_evict(revokes)) else {
            return evicted;
        };
        while self.bytes >= MAX_BYTES && epoch.can_evict(revokes) {
            let Some(notice) = epoch.kept.pop() else { break };
            let bytes = cost(&notice) + if epoch.kept.is_empty() { EPOCH_BYTES } else { 0 };
            sender.bytes -= bytes;
            self.bytes -= bytes;
            self.digest ^= fingerprint(&notice);
            evicted.push(notice);
        }
        epoch.rebuild_inbox();
        if epoch.kept.is_empty() {
            sender.epochs.remove(&number);
        }
        evicted
    }

    /// Takes a notice whose signature has been checked. The caller must first evict any excess.
    pub(crate) fn insert(&mut self, notice: impl Into<Arc<Notice>>) -> Inserted {
        let notice = notice.into();
        if self.waited_bytes > MAX_WAITED_BYTES {
            self.forget_waiting();
        }
        if !self.wants(&notice) {
            return Inserted::Stale;
        }
        let is_latest = self.is_of_latest_epoch(&notice);
        let notice_bytes = cost(&notice);
        let sender = self.senders.entry(notice.thread.sender).or_default();
        if notice.place.delivery && sender.bytes >= MAX_SENDER_BYTES {
            if sender.spare_bytes_used >= SPARE_REVOKE_BYTES || !is_revoke(&notice) {
                return Inserted::NoRoom;
            }
            sender.spare_bytes_used += notice_bytes;
        }
        if is_latest {
            sender.drop_empty_epoch_before(notice.thread.epoch);
        }
        let epoch = sender.epochs.entry(notice.thread.epoch).or_default();
        let due = epoch.inbox.offer(notice.place, notice);
        if due.is_empty() {
            self.waited_bytes += notice_bytes + EPOCH_BYTES;
            return Inserted::Waiting;
        }
        for notice in due.iter().filter(|notice| notice.place.delivery) {
            let mut bytes = cost(notice);
            if epoch.kept.is_empty() {
                bytes += EPOCH_BYTES;
                // Most epochs keep one notice, and `push` would make room for four.
                epoch.kept.reserve_exact(1);
            }
            sender.bytes += bytes;
            self.bytes += bytes;
            self.digest ^= fingerprint(notice);
            epoch.kept.push(notice.clone());
        }
        Inserted::Due(due)
    }

    fn forget_waiting(&mut self) {
        for sender in self.senders.values_mut() {
            sender.forget_waiting();
            sender.epochs.retain(|_, epoch| !epoch.kept.is_empty());
        }
        self.waited_bytes = 0;
    }

    /// Drops those of a sender's notices that wait for an earlier one.
    pub(crate) fn forget_waiting_of(&mut self, sender: NodeId) {
        if let Some(sender) = self.senders.get_mut(&sender) {
            sender.forget_waiting();
        }
    }

    /// Drops all of a sender's notices, and gives them.
    pub(crate) fn forget(&mut self, sender: NodeId) -> Vec<Arc<Notice>> {
        let sender = self.senders.remove(&sender).unwrap_or_default();
        let notices: Vec<_> = sender.epochs.into_values().flat_map(|epoch| epoch.kept).collect();
        self.bytes -= sender.bytes;
        for notice in &notices {
            self.digest ^= fingerprint(notice);
        }
        notices
    }

    pub(crate) fn senders(&self) -> Vec<NodeId> {
        self.senders.keys().copied().collect()
    }

    pub(crate) fn latest_epoch(&self, sender: NodeId) -> Option<u64> {
        self.senders.get(&sender)?.epochs.keys().next_back().copied()
    }

    /// A sender's notices, in order.
    pub(crate) fn sent_by(&self, sender: NodeId) -> impl Iterator<Item = &Arc<Notice>> {
        let epochs = self.senders.get(&sender).into_iter().flat_map(|sender| sender.epochs.values());
        epochs.flat_map(|epoch| &epoch.kept)
    }

    /// What a sender's notices say, in order, each with the time when it was issued.
    pub(crate) fn bodies_of(&self, sender: NodeId) -> impl Iterator<Item = (Time, Body)> {
        self.sent_by(sender).filter_map(|notice| Some((notice.issued, Body::of(notice)?)))
    }

    /// Two tables have equal digests if they keep the same notices.
    pub(crate) fn digest(&self) -> [u8; 16] {
        self.digest.to_be_bytes()
    }

    /// Says how far each sender's epochs have come here, so that another member can tell what this one lacks.
    pub(crate) fn heads(&self) -> Vec<(Thread, Head)> {
        let mut heads = Vec::new();
        for (&node, sender) in &self.senders {
            for (&number, epoch) in &sender.epochs {
                if !epoch.kept.is_empty() {
                    heads.push((Thread { sender: node, epoch: number }, epoch.inbox.head().clone()));
                }
            }
        }
        heads
    }

    /// Gives those of a sender's notices that a table with these heads lacks.
    pub(crate) fn gap(&self, sender: NodeId, heads: &BTreeMap<Thread, Head>) -> Vec<Arc<Notice>> {
        let is_lacking = |notice: &&Arc<Notice>| heads.get(&notice.thread).is_none_or(|head| head.lacks(notice.place));
        self.sent_by(sender).filter(is_lacking).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use compeer_protocol::{
        Time,
        mesh::{Identity, MAX_NOTICE_BYTES, Outbox, Place, Revoke},
    };
    use proptest::prelude::*;

    use super::*;

    fn notice(sender: u8, epoch: u64, place: Place, body: Vec<u8>) -> Notice {
        Notice::new(&Identity::from_seed([sender; 32]), epoch, place, Time(0), body)
    }

    fn first_place() -> Place {
        Outbox::default().next_set(&[true])[0]
    }

    proptest! {
        #![proptest_config(crate::seeded(60))]

        #[test]
        fn one_trade_brings_a_table_level_whatever_it_has_heard(
            sent in prop::collection::vec((0..3u8, 0..3u64, any::<bool>()), 1..40),
            heard in prop::collection::vec(any::<prop::sample::Index>(), 0..60),
        ) {
            let mut outboxes = BTreeMap::<_, Outbox>::new();
            let mut whole = NoticeTable::default();
            let mut part = NoticeTable::default();
            let mut notices = Vec::new();
            for (sender, epoch, must_arrive) in sent {
                let place = outboxes.entry((sender, epoch)).or_default().next_set(&[must_arrive])[0];
                notices.push(notice(sender, epoch, place, vec![]));
            }
            for notice in &notices {
                whole.insert(notice.clone());
            }
            for index in heard {
                part.insert(index.get(&notices).clone());
            }
            let heads = part.heads().into_iter().collect();
            for notice in whole.senders().into_iter().flat_map(|sender| whole.gap(sender, &heads)) {
                part.insert(notice);
            }
            prop_assert_eq!(part.digest(), whole.digest());
            let kept = part.senders().into_iter().flat_map(|sender| part.sent_by(sender)).count();
            notices.retain(|notice| notice.place.delivery);
            prop_assert_eq!(kept, notices.len());
            for notice in notices {
                prop_assert_eq!(part.insert(notice), Inserted::Stale);
            }
        }
    }

    #[test]
    fn what_is_evicted_is_no_revoke_and_can_come_back() {
        let mut table = NoticeTable::default();
        let large = notice(1, 0, first_place(), vec![9; MAX_NOTICE_BYTES]);
        let flooder = large.thread.sender;
        for sender in [flooder, [2; 32].into(), [3; 32].into(), [4; 32].into()] {
            let mut outbox = Outbox::default();
            for _ in 0..300 {
                let mut notice = large.clone();
                notice.thread.sender = sender;
                notice.place = outbox.next_set(&[true])[0];
                table.insert(notice);
            }
        }
        let revoke = encode(&Body::Revoke(Revoke { admit: [0; 32].into(), survivors: Vec::new() }));
        table.insert(notice(1, 1, first_place(), revoke));
        let before = (table.bytes, table.digest, table.heads());
        assert!(table.excess_bytes() > 0);

        let evicted = table.evict(flooder, Revokes::Spared);
        assert!(table.excess_bytes() == 0 && !evicted.iter().any(|notice| is_revoke(notice)));
        assert_ne!(table.heads(), before.2);
        for notice in evicted {
            table.insert(notice);
        }
        assert_eq!((table.bytes, table.digest, table.heads()), before);
    }

    #[test]
    fn a_flood_fills_only_its_senders_part_and_leaves_room_for_a_revoke() {
        let mut table = NoticeTable::default();
        let large = notice(1, 0, first_place(), vec![9; MAX_NOTICE_BYTES]);
        // This sends the large notice in a thousand epochs, and gives how often there was no room.
        let flood = |table: &mut NoticeTable, place| {
            let mut refused = 0;
            for epoch in (0..1000).rev() {
                let mut notice = large.clone();
                notice.thread.epoch = epoch;
                notice.place = place;
                if table.insert(notice) == Inserted::NoRoom {
                    refused += 1;
                }
            }
            refused
        };
        assert_eq!(flood(&mut table, Place { id: 5, order: 5, delivery: true, depends: 5 }), 0);
        assert!(flood(&mut table, first_place()) > 700);
        assert!(table.senders[&large.thread.sender].epochs.len() < 400);
        let revoke = encode(&Body::Revoke(Revoke { admit: [0; 32].into(), survivors: Vec::new() }));
        for notice in [notice(1, 2000, first_place(), revoke), notice(2, 0, first_place(), Vec::new())] {
            assert!(matches!(table.insert(notice), Inserted::Due(_)));
        }
        for sender in table.senders() {
            table.forget(sender);
        }
        assert_eq!((table.bytes, table.digest), (0, 0));
    }
}
