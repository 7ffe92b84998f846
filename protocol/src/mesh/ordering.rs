//! Puts one sender's notices back in order, after gossip has dropped, repeated and reordered them.
//!
//! The sender numbers its notices in **sets**, and marks those that must arrive. The receiver delivers a notice only
//! after every must-arrive notice of the earlier sets.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The most notices that one set may have.
pub const MAX_SET: usize = 1024;
/// The most notices that an inbox keeps while they wait for an earlier one. It drops further ones, which are fetched
/// later together with the missing one.
const MAX_WAITING: usize = 64;

/// The place of a notice among those of the same sender and epoch.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The number of the notice. A sender counts all its notices of one epoch from 0.
    pub id: u64,
    /// The id of the first notice in this notice's set.
    pub order: u64,
    /// Whether the notice must arrive. Later sets wait for such a notice, and for no other.
    pub delivery: bool,
    /// Says which notices must be delivered before this one. Take the latest earlier set that has must-arrive notices:
    /// this is that set's `order`, plus the number of those notices.
    pub depends: u64,
}

/// The sender's side of the ordering, which gives each new notice its [`Place`].
#[derive(Debug, Default)]
pub struct Outbox {
    next_id: u64,
    depends: u64,
}

impl Outbox {
    /// Returns the places for a new set of up to [`MAX_SET`] notices. `deliveries` says, for each notice, whether it
    /// must arrive.
    pub fn next_set(&mut self, deliveries: &[bool]) -> Vec<Place> {
        let order = self.next_id;
        let depends = self.depends;
        self.next_id += deliveries.len() as u64;
        if deliveries.contains(&true) {
            self.depends = order + deliveries.iter().filter(|&&delivery| delivery).count() as u64;
        }
        deliveries.iter().zip(order..).map(|(&delivery, id)| Place { id, order, delivery, depends }).collect()
    }
}

/// How far a receiver has come in one sender's notices. From it, another member can tell which notices the receiver
/// still lacks.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The `order` of the latest set from which the receiver has delivered a notice.
    order: u64,
    /// The ids of the notices delivered from the latest set, in ascending order. Usually there is only one.
    seen: Vec<u64>,
}

impl Head {
    /// Returns whether the receiver still expects the notice at this place. It expects none from a set before its
    /// latest.
    pub fn lacks(&self, place: Place) -> bool {
        place.order > self.order || place.order == self.order && self.seen.binary_search(&place.id).is_err()
    }
}

impl Head {
    /// Records that the notice at this place, which must be one that is lacking, has been delivered.
    fn record(&mut self, place: Place) {
        if place.order > self.order {
            *self = Self { order: place.order, seen: Vec::new() };
        }
        if self.seen.is_empty() {
            // Most sets have one notice, and a vector would otherwise make room for four.
            self.seen.reserve_exact(1);
        }
        let index = self.seen.partition_point(|&id| id < place.id);
        self.seen.insert(index, place.id);
    }
}

/// The receiver's side of the ordering, for one sender and epoch.
///
/// An inbox need not be saved. To restore it, offer a new inbox the must-arrive notices that the old one delivered.
#[derive(Debug)]
pub struct Inbox<T> {
    /// A notice can be delivered once this counter has reached the notice's `depends`.
    counter: u64,
    head: Head,
    /// The notices that wait for an earlier one, by their ids.
    waiting: BTreeMap<u64, (Place, T)>,
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        Self { counter: 0, head: Head::default(), waiting: BTreeMap::new() }
    }
}

impl<T> Inbox<T> {
    /// Returns whether [`offer`](Self::offer) would accept a notice at this place. It discards one that is repeated,
    /// too late, or impossibly numbered.
    pub fn wants(&self, place: Place) -> bool {
        let is_within_set = place.id.checked_sub(place.order).is_some_and(|index| index < MAX_SET as u64);
        let is_possible = is_within_set && place.depends <= place.order;
        is_possible && self.head.lacks(place) && !self.waiting.contains_key(&place.id)
    }

    /// Takes a notice that has arrived, and returns all the notices that can now be delivered, in order.
    pub fn offer(&mut self, place: Place, notice: T) -> Vec<T> {
        if self.wants(place) {
            self.waiting.insert(place.id, (place, notice));
        }
        let mut due = Vec::new();
        while let Some(first) = self.waiting.first_entry() {
            let (place, _) = *first.get();
            if place.depends > self.counter {
                break;
            }
            let (_, notice) = first.remove();
            if self.head.lacks(place) {
                self.head.record(place);
                self.counter = self.counter.max(place.order).saturating_add(place.delivery.into());
                due.push(notice);
            }
        }
        if self.waiting.len() > MAX_WAITING {
            self.waiting.pop_last();
        } else if self.waiting.is_empty() {
            // A map that was emptied entry by entry keeps its memory, which adds up with an inbox for each member.
            self.waiting.clear();
        }
        due
    }

    /// Returns how far this inbox has come in the sender's notices.
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// Returns whether any notice waits for an earlier one that has not come.
    #[cfg(test)]
    fn has_gap(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Drops the notices that wait for an earlier one.
    pub fn forget_waiting(&mut self) {
        self.waiting.clear();
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{collection::vec, prelude::*, sample::Index};

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(1000))]

        /// Gossip is modelled by drawing at random from all the notices sent, which loses, repeats and reorders them.
        #[test]
        fn what_must_arrive_does_so_once_and_in_order_whatever_gossip_does(
            sets in vec(vec(any::<bool>(), 1..5), 1..60),
            gossip in vec((any::<Index>(), 0..40u8), 0..400),
        ) {
            let mut outbox = Outbox::default();
            let sent: Vec<_> = sets.iter().flat_map(|set| outbox.next_set(set)).collect();
            let must: Vec<_> = sent.iter().copied().filter(|place| place.delivery).collect();
            let (mut inbox, mut yielded) = (Inbox::default(), Vec::<Place>::new());
            let fetch_gap = |inbox: &mut Inbox<Place>, most: usize| -> Vec<_> {
                let gap: Vec<_> = must.iter().filter(|&&place| inbox.head().lacks(place)).take(most).collect();
                gap.into_iter().flat_map(|&place| inbox.offer(place, place)).collect()
            };
            for (index, event) in gossip {
                match event {
                    0 => {
                        // A restart keeps only what had to arrive.
                        yielded.retain(|place| place.delivery);
                        inbox = Inbox::default();
                        let again: Vec<_> = yielded.iter().flat_map(|&place| inbox.offer(place, place)).collect();
                        prop_assert_eq!(&again, &yielded);
                    }
                    1 => yielded.extend(fetch_gap(&mut inbox, 9)),
                    _ => yielded.extend(inbox.offer(*index.get(&sent), *index.get(&sent))),
                }
                prop_assert!(inbox.waiting.len() <= MAX_WAITING);
            }
            yielded.extend(fetch_gap(&mut inbox, usize::MAX));

            prop_assert!(!inbox.has_gap() && yielded.is_sorted_by_key(|place| place.order));
            yielded.sort_by_key(|place| place.id);
            prop_assert!(yielded.is_sorted_by(|a, b| a.id < b.id));
            yielded.retain(|place| place.delivery);
            prop_assert_eq!(yielded, must);
        }

        #[test]
        fn no_numbers_upset_it(places in vec((0..4u64, 0..4u64, any::<bool>(), 0..4u64, any::<bool>()), 0..50)) {
            let (mut inbox, mut seen) = (Inbox::default(), BTreeSet::new());
            for (id, order, delivery, depends, is_huge) in places {
                let base = if is_huge { u64::MAX - 3 } else { 0 };
                let place = Place { id: base + id, order: base + order, delivery, depends };
                prop_assert!(inbox.offer(place, place).iter().all(|place| seen.insert((place.order, place.id))));
            }
        }
    }

    #[test]
    fn a_droppable_notice_does_not_wait_for_another_that_was_dropped() {
        let mut outbox = Outbox::default();
        let [ban, lost, news] = [true, false, false].map(|delivery| outbox.next_set(&[delivery])[0]);
        let mut inbox = Inbox::default();
        assert!(inbox.offer(news, "news").is_empty() && inbox.has_gap());
        assert_eq!(inbox.offer(ban, "ban"), ["ban", "news"]);
        assert!(inbox.offer(lost, "late").is_empty());
    }
}
