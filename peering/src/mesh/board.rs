//! Every member's notices, in order and within bounds. It has no socket, disk or clock.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::mesh::{Head, Inbox, NodeId, Notice, Thread, encode};

use super::body::Body;

/// What a notice and a thread count for, besides the body.
const NOTICE_BYTES: usize = 256;
const THREAD_BYTES: usize = 1024;
const MAX_SENDER_BYTES: usize = 16 << 20;
const MAX_BYTES: usize = 64 << 20;
/// A sender that has used up its part has this much more for revokes.
const REVOKE_BYTES: usize = 64 << 10;
/// Once this much has had to wait, all that still does is dropped, to be fetched with its gap.
const MAX_WAITED_BYTES: usize = 4 << 20;

#[derive(Default)]
struct Run {
    inbox: Inbox<Arc<Notice>>,
    /// Those that must arrive and have, in order. Simulated nodes share them.
    kept: Vec<Arc<Notice>>,
}

impl Run {
    /// Whether the last notice may be dropped for want of room.
    fn can_shed(&self, revokes: Revokes) -> bool {
        self.kept.last().is_some_and(|last| revokes == Revokes::Shed || !is_revoke(last))
    }

    /// Makes the inbox agree with what is kept.
    fn rewind(&mut self) {
        self.inbox = Inbox::default();
        for notice in &self.kept {
            self.inbox.offer(notice.place, notice.clone());
        }
    }
}

/// What becomes of revokes when notices are shed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Revokes {
    Spared,
    Shed,
}

#[derive(Default)]
struct Sender {
    /// By epoch. Boxed, since a map makes room for many and most senders have one.
    runs: BTreeMap<u64, Box<Run>>,
    bytes: usize,
    spare_bytes_used: usize,
}

#[derive(Default)]
pub(super) struct Board {
    senders: BTreeMap<NodeId, Sender>,
    bytes: usize,
    waited_bytes: usize,
    digest: u128,
}

#[derive(Debug, PartialEq)]
pub(super) enum Pinned {
    /// It, and any that waited for it.
    Due(Vec<Arc<Notice>>),
    /// An earlier one is missing.
    Waiting,
    /// It has been seen, or is out of date.
    Stale,
    NoRoom,
}

pub(super) fn is_revoke(notice: &Notice) -> bool {
    matches!(Body::of(notice), Some(Body::Revoke(_)))
}

pub(super) fn cost(notice: &Notice) -> usize {
    NOTICE_BYTES + notice.body.len()
}

/// Of its place alone, so that a sender who signs two for one place cannot keep digests apart.
fn fingerprint(notice: &Notice) -> u128 {
    u128::from_be_bytes(blake3::hash(&encode(&(notice.thread, notice.place.id))).as_bytes().as_chunks().0[0])
}

impl Board {
    fn is_of_latest_epoch(&self, notice: &Notice) -> bool {
        self.latest_epoch(notice.thread.sender).is_none_or(|latest| latest <= notice.thread.epoch)
    }

    /// Whether the notice is neither known nor out of date.
    pub(super) fn wants(&self, notice: &Notice) -> bool {
        let run = self.senders.get(&notice.thread.sender).and_then(|sender| sender.runs.get(&notice.thread.epoch));
        let is_new = match run {
            Some(run) => run.inbox.wants(notice.place),
            None => Inbox::<()>::default().wants(notice.place),
        };
        is_new && (notice.place.delivery || self.is_of_latest_epoch(notice))
    }

    /// How much must be [shed](Self::shed) before another notice is kept.
    pub(super) fn excess_bytes(&self) -> usize {
        (self.bytes + 1).saturating_sub(MAX_BYTES)
    }

    /// The bytes that each sender takes.
    pub(super) fn usage(&self) -> impl Iterator<Item = (NodeId, usize)> {
        self.senders.iter().map(|(&node, sender)| (node, sender.bytes))
    }

    /// Drops a sender's latest notices, as far as there is an excess, and gives them. A trade can bring them back.
    pub(super) fn shed(&mut self, sender: NodeId, revokes: Revokes) -> Vec<Arc<Notice>> {
        let mut shed = Vec::new();
        let Some(sender) = self.senders.get_mut(&sender) else { return shed };
        let Some((&epoch, run)) = sender.runs.iter_mut().rfind(|(_, run)| run.can_shed(revokes)) else { return shed };
        while self.bytes >= MAX_BYTES
            && run.can_shed(revokes)
            && let Some(notice) = run.kept.pop()
        {
            let bytes = cost(&notice) + if run.kept.is_empty() { THREAD_BYTES } else { 0 };
            sender.bytes -= bytes;
            self.bytes -= bytes;
            self.digest ^= fingerprint(&notice);
            shed.push(notice);
        }
        run.rewind();
        if run.kept.is_empty() {
            sender.runs.remove(&epoch);
        }
        shed
    }

    /// Takes a notice whose signature has been checked. The caller sees to it that there is no excess.
    pub(super) fn pin(&mut self, notice: impl Into<Arc<Notice>>) -> Pinned {
        let notice = notice.into();
        if self.waited_bytes > MAX_WAITED_BYTES {
            self.forget_waiting();
        }
        if !self.wants(&notice) {
            return Pinned::Stale;
        }
        let is_latest = self.is_of_latest_epoch(&notice);
        let (Thread { sender, epoch }, place, bytes) = (notice.thread, notice.place, cost(&notice));
        let sender = self.senders.entry(sender).or_default();
        if place.delivery && sender.bytes >= MAX_SENDER_BYTES {
            if sender.spare_bytes_used >= REVOKE_BYTES || !is_revoke(&notice) {
                return Pinned::NoRoom;
            }
            sender.spare_bytes_used += bytes;
        }
        if is_latest
            && let Some(before) = sender.runs.last_entry().filter(|run| *run.key() < epoch && run.get().kept.is_empty())
        {
            before.remove();
        }
        let run = sender.runs.entry(epoch).or_default();
        let due = run.inbox.offer(place, notice);
        for notice in due.iter().filter(|notice| notice.place.delivery) {
            let bytes = cost(notice) + if run.kept.is_empty() { THREAD_BYTES } else { 0 };
            (sender.bytes, self.bytes) = (sender.bytes + bytes, self.bytes + bytes);
            self.digest ^= fingerprint(notice);
            run.kept.reserve_exact(run.kept.is_empty().into());
            run.kept.push(notice.clone());
        }
        if !due.is_empty() {
            return Pinned::Due(due);
        }
        self.waited_bytes += bytes + THREAD_BYTES;
        Pinned::Waiting
    }

    fn forget_waiting(&mut self) {
        for sender in self.senders.values_mut() {
            sender.runs.values_mut().for_each(|run| run.inbox.forget_waiting());
            sender.runs.retain(|_, run| !run.kept.is_empty());
        }
        self.waited_bytes = 0;
    }

    /// Drops those of a sender's notices that wait for an earlier one.
    pub(super) fn forget_waiting_of(&mut self, sender: NodeId) {
        if let Some(sender) = self.senders.get_mut(&sender) {
            sender.runs.values_mut().for_each(|run| run.inbox.forget_waiting());
        }
    }

    /// Drops a sender's notices, and gives them.
    pub(super) fn forget(&mut self, sender: NodeId) -> Vec<Arc<Notice>> {
        let sender = self.senders.remove(&sender).unwrap_or_default();
        let notices: Vec<_> = sender.runs.into_values().flat_map(|run| run.kept).collect();
        self.bytes -= sender.bytes;
        notices.iter().for_each(|notice| self.digest ^= fingerprint(notice));
        notices
    }

    pub(super) fn senders(&self) -> Vec<NodeId> {
        self.senders.keys().copied().collect()
    }

    pub(super) fn latest_epoch(&self, sender: NodeId) -> Option<u64> {
        self.senders.get(&sender)?.runs.keys().next_back().copied()
    }

    /// A sender's notices, in order.
    pub(super) fn from(&self, sender: NodeId) -> impl Iterator<Item = &Arc<Notice>> {
        self.senders.get(&sender).into_iter().flat_map(|sender| sender.runs.values()).flat_map(|run| &run.kept)
    }

    /// Equal on two boards that keep the same.
    pub(super) fn digest(&self) -> [u8; 16] {
        self.digest.to_be_bytes()
    }

    pub(super) fn heads(&self) -> Vec<(Thread, Head)> {
        let runs =
            self.senders.iter().flat_map(|(&sender, Sender { runs, .. })| runs.iter().map(move |run| (sender, run)));
        let runs = runs.filter(|(_, (_, run))| !run.kept.is_empty());
        runs.map(|(sender, (&epoch, run))| (Thread { sender, epoch }, run.inbox.head().clone())).collect()
    }

    /// What a board with those heads lacks of one sender.
    pub(super) fn gap(&self, sender: NodeId, heads: &BTreeMap<Thread, Head>) -> Vec<Arc<Notice>> {
        let is_lacking = |notice: &&Arc<Notice>| heads.get(&notice.thread).is_none_or(|head| head.lacks(notice.place));
        self.from(sender).filter(is_lacking).cloned().collect()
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
        fn one_trade_brings_a_board_level_whatever_it_has_heard(
            sent in prop::collection::vec((0..3u8, 0..3u64, any::<bool>()), 1..40),
            heard in prop::collection::vec(any::<prop::sample::Index>(), 0..60),
        ) {
            let (mut outboxes, mut whole, mut part) = (BTreeMap::<_, Outbox>::new(), Board::default(), Board::default());
            let sent: Vec<_> = (sent.into_iter())
                .map(|(sender, epoch, delivery)| notice(sender, epoch, outboxes.entry((sender, epoch)).or_default().next_set(&[delivery])[0], vec![]))
                .collect();
            sent.iter().for_each(|notice| _ = whole.pin(notice.clone()));
            heard.iter().for_each(|index| _ = part.pin(index.get(&sent).clone()));
            let heads = part.heads().into_iter().collect();
            whole.senders().into_iter().flat_map(|sender| whole.gap(sender, &heads)).for_each(|notice| _ = part.pin(notice));
            prop_assert_eq!(part.digest(), whole.digest());
            let kept = part.senders().into_iter().flat_map(|sender| part.from(sender)).count();
            prop_assert_eq!(kept, sent.iter().filter(|notice| notice.place.delivery).count());
            prop_assert!(sent.iter().filter(|notice| notice.place.delivery).all(|notice| part.pin(notice.clone()) == Pinned::Stale));
        }
    }

    #[test]
    fn what_is_shed_is_no_revoke_and_can_come_back() {
        let mut board = Board::default();
        let large = notice(1, 0, first_place(), vec![9; MAX_NOTICE_BYTES]);
        let flooder = large.thread.sender;
        for sender in [flooder, [2; 32].into(), [3; 32].into(), [4; 32].into()] {
            let mut outbox = Outbox::default();
            for _ in 0..300 {
                let mut notice = large.clone();
                notice.thread.sender = sender;
                notice.place = outbox.next_set(&[true])[0];
                board.pin(notice);
            }
        }
        let revoke = encode(&Body::Revoke(Revoke { admit: [0; 32].into(), survivors: Vec::new() }));
        board.pin(notice(1, 1, first_place(), revoke));
        let before = (board.bytes, board.digest, board.heads());
        assert!(board.excess_bytes() > 0);

        let shed = board.shed(flooder, Revokes::Spared);
        assert!(board.excess_bytes() == 0 && !shed.iter().any(|notice| is_revoke(notice)));
        assert_ne!(board.heads(), before.2);
        for notice in shed {
            board.pin(notice);
        }
        assert_eq!((board.bytes, board.digest, board.heads()), before);
    }

    #[test]
    fn a_flood_fills_only_its_senders_part_and_leaves_room_for_a_revoke() {
        let (mut board, large) = (Board::default(), notice(1, 0, first_place(), vec![9; MAX_NOTICE_BYTES]));
        let mut flood = |place| {
            let pin = |epoch| {
                let mut notice = large.clone();
                (notice.thread.epoch, notice.place) = (epoch, place);
                board.pin(notice)
            };
            (0..1000).rev().map(pin).filter(|pinned| *pinned == Pinned::NoRoom).count()
        };
        assert_eq!(flood(Place { id: 5, order: 5, delivery: true, depends: 5 }), 0);
        assert!(flood(first_place()) > 700);
        assert!(board.senders[&large.thread.sender].runs.len() < 400);
        let revoke = encode(&Body::Revoke(Revoke { admit: [0; 32].into(), survivors: Vec::new() }));
        for notice in [notice(1, 2000, first_place(), revoke), notice(2, 0, first_place(), Vec::new())] {
            assert!(matches!(board.pin(notice), Pinned::Due(_)));
        }
        board.senders().into_iter().for_each(|sender| drop(board.forget(sender)));
        assert_eq!((board.bytes, board.digest), (0, 0));
    }
}
