//! Keeps which messages an account has seen and which groups it subscribes to. Both are facts in the archive's journal.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use compeer_peering::now;
use compeer_protocol::GroupName;
use compeer_store::{Change, Store};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    mailbox::Mailbox,
    reply::{Refusal, Result},
};

/// A fact of this kind is named `ACCOUNT GROUP BLOCK`. It holds the first and last number of each run of seen articles.
const SEEN: &str = "imap seen";
/// Seen flags are stored in blocks of this many article numbers, so that reading one article writes little.
const NUMBERS_PER_BLOCK: u32 = 1024;
/// A fact of this kind is named `ACCOUNT GROUP`, and exists while the account subscribes to the group.
const SUBSCRIPTION: &str = "imap subscription";
/// The journal only grows, so an account may add only about this much to it in each [`QUOTA_PERIOD`].
const QUOTA_BYTES: usize = 4 << 20;
const QUOTA_PERIOD: Duration = Duration::from_secs(3600);
/// A fact takes at most this much of the journal, apart from its name and its runs.
const FACT_BYTES: usize = 128;
/// A run of seen articles takes at most this much of the journal.
const RUN_BYTES: usize = 24;

/// Each account's quota. The lock is held while an account's facts are changed, since it may have several connections.
pub(super) type Quotas = Mutex<HashMap<String, Quota>>;

/// What an account has added to the journal in the current period.
pub(super) struct Quota {
    since: Instant,
    used_bytes: usize,
}

impl Quota {
    fn new() -> Self {
        Self { since: Instant::now(), used_bytes: 0 }
    }

    fn is_used_up(&self) -> bool {
        self.used_bytes >= QUOTA_BYTES && self.since.elapsed() < QUOTA_PERIOD
    }

    fn spend(&mut self, bytes: usize) -> Result {
        if self.is_used_up() {
            return Err(Refusal("NO [LIMIT] This account has changed too many flags; try again in an hour"));
        }
        if self.since.elapsed() >= QUOTA_PERIOD {
            *self = Self::new();
        }
        self.used_bytes += bytes;
        Ok(())
    }
}

/// Reads and changes one account's seen flags and subscriptions.
pub(super) struct Account {
    name: String,
    store: Arc<Store>,
    quotas: Arc<Quotas>,
}

impl Account {
    pub(super) fn new(name: String, store: Arc<Store>, quotas: Arc<Quotas>) -> Self {
        Self { name, store, quotas }
    }

    pub(super) fn can_change(&self) -> bool {
        !self.store.is_read_only()
    }

    pub(super) fn has_quota_left(&self) -> bool {
        !self.quotas.lock().get(&self.name).is_some_and(Quota::is_used_up)
    }

    pub(super) fn subscriptions(&self) -> Result<Vec<String>> {
        let prefix = format!("{} ", self.name);
        let own_group = |(fact_name, _): (String, bool)| fact_name.strip_prefix(&prefix).map(String::from);
        Ok(self.store.facts(SUBSCRIPTION)?.into_iter().filter_map(own_group).collect())
    }

    pub(super) fn set_subscribed(&self, group: &GroupName, is_subscribed: bool) -> Result {
        let fact_name = format!("{} {group}", self.name);
        let was_subscribed = self.store.fact::<bool>(SUBSCRIPTION, &fact_name)?.is_some();
        if was_subscribed == is_subscribed {
            return Ok(());
        }
        let mut quotas = self.quotas.lock();
        quotas.entry(self.name.clone()).or_insert_with(Quota::new).spend(FACT_BYTES + fact_name.len())?;
        let value = if is_subscribed { Some(&true) } else { None };
        Ok(self.store.change(vec![Change::fact(SUBSCRIPTION, fact_name, value)], now())?)
    }

    pub(super) fn seen_flags<'a>(&'a self, mailbox: &'a Mailbox) -> SeenFlags<'a> {
        SeenFlags { account: self, mailbox, last_block: RefCell::default() }
    }

    /// Sets or clears the seen flag of the messages at `positions`, which must be in ascending order.
    pub(super) fn set_seen(&self, mailbox: &Mailbox, positions: &[usize], is_seen: bool) -> Result {
        if positions.is_empty() {
            return Ok(());
        }
        let mut quotas = self.quotas.lock();
        let mut changes = Vec::new();
        let mut journal_bytes = 0;
        let uids: Vec<_> = positions.iter().map(|&position| mailbox.uids[position]).collect();
        for uids_in_block in uids.chunk_by(|a, b| a / NUMBERS_PER_BLOCK == b / NUMBERS_PER_BLOCK) {
            let block = uids_in_block[0] / NUMBERS_PER_BLOCK;
            let named = BTreeSet::from_iter(uids_in_block.iter().copied());
            let old = self.read_block(mailbox, block)?;
            let new = if is_seen { &old | &named } else { &old - &named };
            if new.len() == old.len() {
                continue;
            }
            let runs = runs_of(new);
            let fact_name = self.block_name(mailbox, block);
            journal_bytes += FACT_BYTES + fact_name.len() + RUN_BYTES * runs.len();
            let value = if runs.is_empty() { None } else { Some(&runs) };
            changes.push(Change::fact(SEEN, fact_name, value));
        }
        if !changes.is_empty() {
            quotas.entry(self.name.clone()).or_insert_with(Quota::new).spend(journal_bytes)?;
        }
        Ok(self.store.change(changes, now())?)
    }

    fn block_name(&self, mailbox: &Mailbox, block: u32) -> String {
        format!("{} {} {block}", self.name, mailbox.group.as_ref().map_or("", |group| group.name.as_str()))
    }

    /// Reads the UIDs of the seen messages in one block.
    fn read_block(&self, mailbox: &Mailbox, block: u32) -> Result<BTreeSet<u32>> {
        let runs: Vec<(u32, u32)> = self.store.fact(SEEN, self.block_name(mailbox, block))?.unwrap_or_default();
        Ok(runs.into_iter().flat_map(|(first, last)| first..=last).collect())
    }
}

/// The first and last number of each run of consecutive numbers.
fn runs_of(numbers: BTreeSet<u32>) -> Vec<(u32, u32)> {
    let numbers = Vec::from_iter(numbers);
    numbers.chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run[run.len() - 1])).collect()
}

/// An account's seen flags in one mailbox. They are read a block at a time, as they are needed.
pub(super) struct SeenFlags<'a> {
    account: &'a Account,
    mailbox: &'a Mailbox,
    /// The number of the block that was read last, and the seen UIDs in it.
    last_block: RefCell<Option<(u32, BTreeSet<u32>)>>,
}

impl SeenFlags<'_> {
    pub(super) fn has(&self, uid: u32) -> Result<bool> {
        let block = uid / NUMBERS_PER_BLOCK;
        let mut last_block = self.last_block.borrow_mut();
        if let Some((number, seen)) = &*last_block
            && *number == block
        {
            return Ok(seen.contains(&uid));
        }
        let seen = self.account.read_block(self.mailbox, block)?;
        let is_seen = seen.contains(&uid);
        *last_block = Some((block, seen));
        Ok(is_seen)
    }
}
