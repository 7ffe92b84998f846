//! Ordered sets: gossip drops, repeats and reorders notices, and these put one sender's back in order.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// The most notices in one set.
pub const MAX_SET: usize = 1024;
/// Notices that wait for an earlier one. Further ones are dropped, and fetched with the gap.
const MAX_WAITING: usize = 64;

/// Where a notice stands among its sender's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// Counts them all, from 0.
    pub id: u64,
    /// The first id of its set.
    pub order: u64,
    /// Whether it must arrive.
    pub delivery: bool,
    /// Of the latest earlier set with notices that must arrive: its order, plus their number.
    pub depends: u64,
}

/// The sender's side.
#[derive(Debug, Default)]
pub struct Outbox {
    next_id: u64,
    depends: u64,
}

impl Outbox {
    /// Places a set of up to [`MAX_SET`] notices, given whether each must arrive.
    pub fn next_set(&mut self, deliveries: &[bool]) -> Vec<Place> {
        let (order, depends) = (self.next_id, self.depends);
        self.next_id += deliveries.len() as u64;
        if deliveries.contains(&true) {
            self.depends = order + deliveries.iter().filter(|&&delivery| delivery).count() as u64;
        }
        deliveries.iter().zip(order..).map(|(&delivery, id)| Place { id, order, delivery, depends }).collect()
    }
}

/// How far a receiver has come: all that another member needs, to fill the gap after it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The latest set of which it has yielded anything.
    order: u64,
    /// The ids yielded in that set, in order. Mostly there is one.
    seen: Vec<u64>,
}

impl Head {
    /// Whether the notice is still to come.
    pub fn lacks(&self, place: Place) -> bool {
        place.order > self.order || place.order == self.order && self.seen.binary_search(&place.id).is_err()
    }
}

/// The receiver's side, for one sender and epoch.
///
/// It has no state to keep but the must-arrive notices that it has yielded: offering those again restores it.
#[derive(Debug)]
pub struct Inbox<T> {
    counter: u64,
    head: Head,
    /// By id.
    waiting: BTreeMap<u64, (Place, T)>,
}

impl<T> Default for Inbox<T> {
    fn default() -> Self {
        Self { counter: 0, head: Head::default(), waiting: BTreeMap::new() }
    }
}

impl<T> Inbox<T> {
    /// Whether [`offer`](Self::offer) would do anything with it but discard it.
    pub fn wants(&self, place: Place) -> bool {
        let is_sound =
            place.depends <= place.order && place.id.checked_sub(place.order).is_some_and(|n| n < MAX_SET as u64);
        is_sound && self.head.lacks(place) && !self.waiting.contains_key(&place.id)
    }

    /// Takes a notice, and gives those that are due now, in order.
    pub fn offer(&mut self, place: Place, notice: T) -> Vec<T> {
        if self.wants(place) {
            self.waiting.insert(place.id, (place, notice));
        }
        let mut due = Vec::new();
        while let Some(first) = self.waiting.first_entry().filter(|first| first.get().0.depends <= self.counter) {
            let (place, notice) = first.remove();
            if place.order > self.head.order {
                self.head = Head { order: place.order, seen: Vec::new() };
            }
            if self.head.lacks(place) {
                self.head.seen.reserve_exact(self.head.seen.is_empty().into());
                self.head.seen.insert(self.head.seen.partition_point(|&id| id < place.id), place.id);
                self.counter = self.counter.max(place.order).saturating_add(place.delivery.into());
                due.push(notice);
            }
        }
        if self.waiting.len() > MAX_WAITING {
            self.waiting.pop_last();
        } else if self.waiting.is_empty() {
            // An emptied map keeps its memory, and there is one for each member.
            self.waiting.clear();
        }
        due
    }

    /// How far it has come.
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// Whether something waits for a notice that has not come.
    #[cfg(test)]
    fn has_gap(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Drops what waits.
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

        /// Drawing at random from all that were sent loses some, repeats some, and reorders them.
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
