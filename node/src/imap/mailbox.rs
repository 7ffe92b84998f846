//! A group as a client has been told of it.

use std::ops::{ControlFlow, Range};

use compeer_protocol::ArticleNumber;
use compeer_store::{Group, Order, View};
use imap_codec::imap_types::sequence::{SeqOrUid, Sequence, SequenceSet};

use super::reply::{Output, Result};

/// The index is locked for this many rows at a time.
const ROWS_AT_ONCE: usize = 4096;

pub(super) struct Mailbox {
    /// None for INBOX.
    pub(super) group: Option<Group>,
    /// In order. A message's sequence number is its place here, plus one.
    pub(super) uids: Vec<u32>,
    pub(super) validity: u32,
    pub(super) keeps_flags: bool,
}

impl Mailbox {
    /// Without its messages.
    pub(super) fn unread(view: &View, group: Option<Group>, keeps_flags: bool) -> Self {
        // Each edition has numbers of its own, and so has a node that was set up anew.
        let validity = group.as_ref().map_or(0, |group| group.since.0 as u32) + 1 + view.scope().edition as u32;
        Self { group, uids: Vec::new(), validity, keeps_flags }
    }

    pub(super) fn open(view: &View, group: Option<Group>, keeps_flags: bool) -> Result<Self> {
        let uids = group.as_ref().map_or(Ok(Vec::new()), |group| numbers_after(view, group, 0))?;
        Ok(Self { uids, ..Self::unread(view, group, keeps_flags) })
    }

    pub(super) fn next_uid(&self) -> u32 {
        self.group.as_ref().map_or(0, |group| group.high.0) + 1
    }

    /// Tells the client what has gone and what has come.
    pub(super) fn refresh(&mut self, view: &View, out: &mut Vec<u8>) -> Result {
        let Some(old) = &self.group else { return Ok(()) };
        let Some(group) = view.group(old.name.as_str()).filter(|group| group != old) else { return Ok(()) };
        let new = numbers_after(view, &group, old.high.0)?;
        if self.uids.len() + new.len() != group.count as usize {
            let (held, mut kept) = (numbers_after(view, &group, 0)?, 0);
            self.uids.retain(|uid| {
                let is_held = held.binary_search(uid).is_ok();
                if is_held {
                    kept += 1
                } else {
                    out.line(format_args!("* {} EXPUNGE", kept + 1))
                }
                is_held
            });
        }
        if !new.is_empty() {
            self.uids.extend(new);
            out.line(format_args!("* {} EXISTS", self.uids.len()));
        }
        self.group = Some(group);
        Ok(())
    }

    /// The places of the messages in a set: in order, and each once.
    pub(super) fn places(&self, set: &SequenceSet, is_of_uids: bool) -> Vec<Range<usize>> {
        let last = if is_of_uids { self.uids.last().copied().unwrap_or(0) } else { self.uids.len() as u32 };
        let value = |end: &SeqOrUid| if let SeqOrUid::Value(value) = end { value.get() } else { last };
        let count_up_to = |value: u32| {
            if is_of_uids { self.uids.partition_point(|&uid| uid <= value) } else { value.min(last) as usize }
        };
        let range = |sequence: &Sequence| {
            let (Sequence::Single(a @ b) | Sequence::Range(a, b)) = sequence;
            count_up_to(value(a).min(value(b)).saturating_sub(1))..count_up_to(value(a).max(value(b)))
        };
        let (mut ranges, mut covered) = (set.0.as_ref().iter().map(range).collect::<Vec<_>>(), 0);
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.retain_mut(|range| {
            (range.start, covered) = (range.start.max(covered), covered.max(range.end));
            range.start < range.end
        });
        ranges
    }
}

fn numbers_after(view: &View, group: &Group, after: u32) -> Result<Vec<u32>> {
    let (mut numbers, mut next) = (Vec::new(), Some(ArticleNumber(after).next()));
    while let Some(first) = next {
        next = view.scan(group, first..=group.high, Order::Up, |row| {
            numbers.push(row.number.0);
            if numbers.len() % ROWS_AT_ONCE == 0 {
                ControlFlow::Break(row.number.next())
            } else {
                ControlFlow::Continue(())
            }
        })?;
    }
    Ok(numbers)
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::{btree_set, vec},
        prelude::*,
    };

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(500))]

        /// 0 stands for `*`.
        #[test]
        fn a_set_gives_each_of_its_messages_once(uids in btree_set(1..30u32, 0..12), pairs in vec((0..35u32, 0..35u32), 1..5), is_of_uids: bool) {
            let mailbox = Mailbox { group: None, uids: Vec::from_iter(uids), validity: 1, keeps_flags: false };
            let numbers: Vec<_> = if is_of_uids { mailbox.uids.clone() } else { (1..=mailbox.uids.len() as u32).collect() };
            let [text, value] = [|_| "*".to_owned(), |last: u32| last.to_string()].map(|star| {
                let end = |end: u32| if end == 0 { star(numbers.last().copied().unwrap_or(0)) } else { end.to_string() };
                pairs.iter().map(|&(a, b)| [end(a), end(b)]).collect::<Vec<_>>()
            });
            let has = |number: u32| value.iter().map(|pair| pair.clone().map(|end| end.parse().unwrap())).any(|[a, b]: [u32; 2]| (a.min(b)..=a.max(b)).contains(&number));
            let set = text.iter().map(|pair| pair.join(":")).collect::<Vec<_>>().join(",").parse().unwrap();
            let expected: Vec<_> = (0..numbers.len()).filter(|&place| has(numbers[place])).collect();
            prop_assert_eq!(Vec::from_iter(mailbox.places(&set, is_of_uids).into_iter().flatten()), expected);
        }
    }
}
