//! What an account has seen and subscribed to. Both are facts in the archive's journal.

use std::{cell::RefCell, collections::BTreeSet, sync::Arc};

use compeer_peering::now;
use compeer_protocol::GroupName;
use compeer_store::{Change, Store};

use super::{Imap, mailbox::Mailbox, reply::Result};

/// By account, group and block: runs of article numbers, each as its first and last.
const SEEN: &str = "imap seen";
/// Numbers to a block, so that reading one article writes little.
const BLOCK: u32 = 1024;
/// By account and group.
const SUBSCRIPTION: &str = "imap subscription";

pub(super) struct Marks {
    imap: Arc<Imap>,
    store: Arc<Store>,
    account: String,
}

/// One mailbox's flags, read as they are needed.
pub(super) struct Seen<'a> {
    marks: &'a Marks,
    mailbox: &'a Mailbox,
    block: RefCell<Option<(u32, BTreeSet<u32>)>>,
}

impl Marks {
    pub(super) fn new(imap: Arc<Imap>, store: Arc<Store>, account: String) -> Self {
        Self { imap, store, account }
    }

    pub(super) fn can_change(&self) -> bool {
        !self.store.is_read_only()
    }

    pub(super) fn subscriptions(&self) -> Result<Vec<String>> {
        let own = |(name, _): (String, bool)| Some(name.strip_prefix(&self.account)?.strip_prefix(' ')?.to_owned());
        Ok(self.store.facts(SUBSCRIPTION)?.into_iter().filter_map(own).collect())
    }

    pub(super) fn subscribe(&self, group: &GroupName, is_wanted: bool) -> Result {
        let name = format!("{} {group}", self.account);
        let is_change = self.store.fact::<bool>(SUBSCRIPTION, &name)?.is_some() != is_wanted;
        let change = is_change.then(|| Change::fact(SUBSCRIPTION, name, is_wanted.then_some(&true)));
        Ok(self.store.change(Vec::from_iter(change), now())?)
    }

    pub(super) fn seen<'a>(&'a self, mailbox: &'a Mailbox) -> Seen<'a> {
        Seen { marks: self, mailbox, block: RefCell::default() }
    }

    /// `places` are in order.
    pub(super) fn set_seen(&self, mailbox: &Mailbox, places: &[usize], is_seen: bool) -> Result {
        let (_flagging, mut changes) = (self.imap.flagging.lock(), Vec::new());
        let uids: Vec<_> = places.iter().map(|&place| mailbox.uids[place]).collect();
        for uids in uids.chunk_by(|a, b| a / BLOCK == b / BLOCK) {
            let (block, named) = (uids[0] / BLOCK, BTreeSet::from_iter(uids.iter().copied()));
            let old = self.read_block(mailbox, block)?;
            let new = Vec::from_iter(if is_seen { &old | &named } else { &old - &named });
            let runs: Vec<_> = new.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).collect();
            let value = Some(&runs).filter(|runs| !runs.is_empty());
            changes.extend((new.len() != old.len()).then(|| Change::fact(SEEN, self.name_of(mailbox, block), value)));
        }
        Ok(self.store.change(changes, now())?)
    }

    fn name_of(&self, mailbox: &Mailbox, block: u32) -> String {
        format!("{} {} {block}", self.account, mailbox.group.as_ref().map_or("", |group| group.name.as_str()))
    }

    fn read_block(&self, mailbox: &Mailbox, block: u32) -> Result<BTreeSet<u32>> {
        let runs: Vec<(u32, u32)> = self.store.fact(SEEN, self.name_of(mailbox, block))?.unwrap_or_default();
        Ok(runs.into_iter().flat_map(|(first, last)| first..=last).collect())
    }
}

impl Seen<'_> {
    pub(super) fn has(&self, uid: u32) -> Result<bool> {
        let mut block = self.block.borrow_mut();
        if block.as_ref().is_none_or(|(number, _)| *number != uid / BLOCK) {
            *block = Some((uid / BLOCK, self.marks.read_block(self.mailbox, uid / BLOCK)?));
        }
        Ok(block.as_ref().is_some_and(|(_, uids)| uids.contains(&uid)))
    }
}
