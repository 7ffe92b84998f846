//! A group as an IMAP mailbox, with the messages that the client has been told about.

use std::ops::{ControlFlow, Range};

use compeer_protocol::ArticleNumber;
use compeer_store::{Group, Order, View};
use imap_codec::imap_types::{
    mailbox::Mailbox as MailboxName,
    sequence::{SeqOrUid, Sequence, SequenceSet},
};

use super::reply::{Output, Result};

/// The index is locked for this many rows at a time.
const ROWS_AT_ONCE: usize = 4096;

/// Decodes a mailbox's name. Group names are ASCII, so IMAP's UTF-7 changes nothing in them but `&`.
pub(super) fn group_name(mailbox_name: &[u8]) -> String {
    String::from_utf8_lossy(mailbox_name).replace("&-", "&")
}

/// Encodes a group's name in IMAP's UTF-7.
pub(super) fn mailbox_name(group_name: &str) -> String {
    group_name.replace('&', "&-")
}

pub(super) fn name_bytes<'a>(name: &'a MailboxName<'_>) -> &'a [u8] {
    match name {
        MailboxName::Inbox => b"INBOX",
        MailboxName::Other(name) => name.as_ref(),
    }
}

pub(super) struct Mailbox {
    /// INBOX has no group.
    pub(super) group: Option<Group>,
    /// The UIDs are in ascending order. A message's sequence number is its position here, plus one.
    pub(super) uids: Vec<u32>,
    pub(super) uid_validity: u32,
    /// Whether the client can change flags.
    pub(super) keeps_flags: bool,
}

impl Mailbox {
    pub(super) fn without_messages(view: &View, group: Option<Group>, keeps_flags: bool) -> Self {
        // UIDVALIDITY must change whenever the numbers do. Each edition has numbers of its own, and so has a node that
        // was set up anew, which lists the group at another time.
        let listed_at = group.as_ref().map_or(0, |group| group.since.0 as u32);
        let uid_validity = listed_at + 1 + view.scope().edition as u32;
        Self { group, uids: Vec::new(), uid_validity, keeps_flags }
    }

    pub(super) fn open(view: &View, group: Option<Group>, keeps_flags: bool) -> Result<Self> {
        let uids = match &group {
            Some(group) => numbers_after(view, group, 0)?,
            None => Vec::new(),
        };
        Ok(Self { uids, ..Self::without_messages(view, group, keeps_flags) })
    }

    pub(super) fn next_uid(&self) -> u32 {
        self.group.as_ref().map_or(0, |group| group.high.0) + 1
    }

    /// Brings the mailbox up to date, and tells the client which messages have gone and how many there are now.
    pub(super) fn refresh(&mut self, view: &View, out: &mut Vec<u8>) -> Result {
        let Some(old) = &self.group else { return Ok(()) };
        let Some(group) = view.group(old.name.as_str()) else { return Ok(()) };
        if group == *old {
            return Ok(());
        }
        let new_uids = numbers_after(view, &group, old.high.0)?;
        let has_lost_messages = self.uids.len() + new_uids.len() != group.count as usize;
        if has_lost_messages {
            self.expunge_all_but(&numbers_after(view, &group, 0)?, out);
        }
        if !new_uids.is_empty() {
            self.uids.extend(new_uids);
            out.line(format_args!("* {} EXISTS", self.uids.len()));
        }
        self.group = Some(group);
        Ok(())
    }

    /// Removes each message whose UID is not in the sorted list `held`, and tells the client.
    fn expunge_all_but(&mut self, held: &[u32], out: &mut Vec<u8>) {
        let mut kept = Vec::with_capacity(self.uids.len());
        for &uid in &self.uids {
            if held.binary_search(&uid).is_ok() {
                kept.push(uid);
            } else {
                // Each EXPUNGE renumbers the later messages at once.
                out.line(format_args!("* {} EXPUNGE", kept.len() + 1));
            }
        }
        self.uids = kept;
    }

    /// The positions of the messages in a set, as ranges that are in order and do not overlap.
    pub(super) fn positions(&self, set: &SequenceSet, is_by_uid: bool) -> Vec<Range<usize>> {
        let mut ranges: Vec<_> = set.0.as_ref().iter().map(|sequence| self.range_of(sequence, is_by_uid)).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        let mut covered_until = 0;
        for range in &mut ranges {
            range.start = range.start.max(covered_until);
            covered_until = covered_until.max(range.end);
        }
        ranges.retain(|range| range.start < range.end);
        ranges
    }

    /// The positions that one element of a set names. Its ends may come in either order, and `*` is the last message.
    fn range_of(&self, sequence: &Sequence, is_by_uid: bool) -> Range<usize> {
        let last = if is_by_uid { self.uids.last().copied().unwrap_or(0) } else { self.uids.len() as u32 };
        let value = |end: &SeqOrUid| if let SeqOrUid::Value(value) = end { value.get() } else { last };
        let (a, b) = match sequence {
            Sequence::Single(only) => (value(only), value(only)),
            Sequence::Range(a, b) => (value(a), value(b)),
        };
        let count_up_to = |number: u32| {
            if is_by_uid { self.uids.partition_point(|&uid| uid <= number) } else { number.min(last) as usize }
        };
        count_up_to(a.min(b).saturating_sub(1))..count_up_to(a.max(b))
    }
}

/// The numbers above `after` that the group's articles have, in ascending order.
fn numbers_after(view: &View, group: &Group, after: u32) -> Result<Vec<u32>> {
    let mut numbers = Vec::new();
    let mut next = Some(ArticleNumber(after).next());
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

        /// In the generated ranges, 0 stands for `*`.
        #[test]
        fn a_set_gives_each_of_its_messages_once(uids in btree_set(1..30u32, 0..12), pairs in vec((0..35u32, 0..35u32), 1..5), is_of_uids: bool) {
            let mailbox = Mailbox { group: None, uids: Vec::from_iter(uids), uid_validity: 1, keeps_flags: false };
            let numbers: Vec<_> = if is_of_uids { mailbox.uids.clone() } else { (1..=mailbox.uids.len() as u32).collect() };
            let last = numbers.last().copied().unwrap_or(0);
            let spelling = |end: u32| if end == 0 { "*".to_owned() } else { end.to_string() };
            let value = |end: u32| if end == 0 { last } else { end };
            let ranges: Vec<_> = pairs.iter().map(|&(a, b)| format!("{}:{}", spelling(a), spelling(b))).collect();
            let set = ranges.join(",").parse().unwrap();
            let is_in_set = |number: u32| pairs.iter().any(|&(a, b)| (value(a).min(value(b))..=value(a).max(value(b))).contains(&number));
            let expected: Vec<_> = (0..numbers.len()).filter(|&position| is_in_set(numbers[position])).collect();
            prop_assert_eq!(Vec::from_iter(mailbox.positions(&set, is_of_uids).into_iter().flatten()), expected);
        }
    }
}
