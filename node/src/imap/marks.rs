//! What an account has seen and subscribed to. Both are facts in the archive's journal.

use std::{cell::RefCell, collections::BTreeSet, sync::Arc, time::Duration};

use compeer_peering::now;
use compeer_protocol::GroupName;
use compeer_store::{Change, Store};
use tokio::time::Instant;

use super::{
    Imap,
    mailbox::Mailbox,
    reply::{Refusal, Result},
};

/// By account, group and block: runs of article numbers, each as its first and last.
const SEEN: &str = "imap seen";
/// Numbers to a block, so that reading one article writes little.
const BLOCK: u32 = 1024;
/// By account and group.
const SUBSCRIPTION: &str = "imap subscription";
/// The journal only grows, so an account may add about this much to it in each period.
const ALLOWED_BYTES: usize = 4 << 20;
const PERIOD: Duration = Duration::from_secs(3600);
/// What the journal takes for a fact beside its name, and for a run, at most.
const FACT_BYTES: usize = 128;
const RUN_BYTES: usize = 24;

/// What an account has added to the journal in the current period.
pub(super) struct Allowance {
    since: Instant,
    used_bytes: usize,
}

impl Allowance {
    fn new() -> Self {
        Self { since: Instant::now(), used_bytes: 0 }
    }

    fn is_used_up(&self) -> bool {
        self.used_bytes >= ALLOWED_BYTES && self.since.elapsed() < PERIOD
    }

    fn spend(&mut self, bytes: usize) -> Result {
        if self.is_used_up() {
            return Err(Refusal("NO [LIMIT] This account has changed too many flags; try again in an hour"));
        }
        if self.since.elapsed() >= PERIOD {
            *self = Self::new();
        }
        self.used_bytes += bytes;
        Ok(())
    }
}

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

    pub(super) fn has_allowance(&self) -> bool {
        !self.imap.allowances.lock().get(&self.account).is_some_and(Allowance::is_used_up)
    }

    pub(super) fn subscriptions(&self) -> Result<Vec<String>> {
        let own = |(name, _): (String, bool)| Some(name.strip_prefix(&self.account)?.strip_prefix(' ')?.to_owned());
        Ok(self.store.facts(SUBSCRIPTION)?.into_iter().filter_map(own).collect())
    }

    pub(super) fn subscribe(&self, group: &GroupName, is_wanted: bool) -> Result {
        let name = format!("{} {group}", self.account);
        if self.store.fact::<bool>(SUBSCRIPTION, &name)?.is_some() == is_wanted {
            return Ok(());
        }
        let mut allowances = self.imap.allowances.lock();
        allowances.entry(self.account.clone()).or_insert_with(Allowance::new).spend(FACT_BYTES + name.len())?;
        Ok(self.store.change(vec![Change::fact(SUBSCRIPTION, name, is_wanted.then_some(&true))], now())?)
    }

    pub(super) fn seen<'a>(&'a self, mailbox: &'a Mailbox) -> Seen<'a> {
        Seen { marks: self, mailbox, block: RefCell::default() }
    }

    /// `places` are in order.
    pub(super) fn set_seen(&self, mailbox: &Mailbox, places: &[usize], is_seen: bool) -> Result {
        if places.is_empty() {
            return Ok(());
        }
        let mut allowances = self.imap.allowances.lock();
        let mut changes = Vec::new();
        let mut bytes = 0;
        let uids: Vec<_> = places.iter().map(|&place| mailbox.uids[place]).collect();
        for uids in uids.chunk_by(|a, b| a / BLOCK == b / BLOCK) {
            let (block, named) = (uids[0] / BLOCK, BTreeSet::from_iter(uids.iter().copied()));
            let old = self.read_block(mailbox, block)?;
            let new = Vec::from_iter(if is_seen { &old | &named } else { &old - &named });
            let runs: Vec<_> = new.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).collect();
            if new.len() != old.len() {
                let name = self.name_of(mailbox, block);
                bytes += FACT_BYTES + name.len() + RUN_BYTES * runs.len();
                changes.push(Change::fact(SEEN, name, Some(&runs).filter(|runs| !runs.is_empty())));
            }
        }
        if !changes.is_empty() {
            allowances.entry(self.account.clone()).or_insert_with(Allowance::new).spend(bytes)?;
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
