//! Writes an account's own facts to the archive's journal, within a quota.

use std::{collections::HashMap, sync::Arc, time::Duration};

use compeer_peering::now;
use compeer_store::{Change, Store};
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::Instant;

/// The journal only grows, so an account may add only about this much to it in each [`QUOTA_PERIOD`].
const QUOTA_BYTES: usize = 4 << 20;
const QUOTA_PERIOD: Duration = Duration::from_secs(3600);
/// A fact takes at most this much of the journal, apart from its name and its value.
const FACT_BYTES: usize = 128;

pub(crate) type Result<T = ()> = std::result::Result<T, AccountError>;

/// Why an account's marks or lists could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AccountError {
    #[error("This account has changed too many marks. Try again in an hour.")]
    OverQuota,
    #[error("An account may have up to {limit} {what}. Remove some first.")]
    ListFull { what: &'static str, limit: usize },
    #[error(transparent)]
    Store(#[from] compeer_store::Error),
}

/// Each account's quota. Its lock is held while the account's facts change, since it may have several connections.
#[derive(Default)]
pub(crate) struct Quotas(Mutex<HashMap<String, Arc<Mutex<Quota>>>>);

/// What an account has added to the journal in the current period.
struct Quota {
    since: Instant,
    used_bytes: usize,
}

impl Default for Quota {
    fn default() -> Self {
        Self { since: Instant::now(), used_bytes: 0 }
    }
}

impl Quota {
    fn is_used_up(&self) -> bool {
        self.used_bytes >= QUOTA_BYTES && self.since.elapsed() < QUOTA_PERIOD
    }

    fn spend(&mut self, bytes: usize) -> Result {
        if self.is_used_up() {
            return Err(AccountError::OverQuota);
        }
        if self.since.elapsed() >= QUOTA_PERIOD {
            *self = Self::default();
        }
        self.used_bytes += bytes;
        Ok(())
    }
}

/// One account's facts. The name of each starts with the account's name and a space.
pub(crate) struct Account {
    name: String,
    store: Arc<Store>,
    quota: Arc<Mutex<Quota>>,
}

/// Changes to an account's facts that are made together.
pub(super) struct Edits<'a> {
    account: &'a Account,
    changes: Vec<Change>,
    journal_bytes: usize,
}

impl Edits<'_> {
    /// `None` forgets the fact.
    pub(super) fn set(&mut self, topic: &'static str, name: &str, value: Option<&impl Serialize>) {
        let name = self.account.fact_name(name);
        let value_bytes = serde_json::to_vec(&value).map_or(0, |json| json.len());
        self.journal_bytes += FACT_BYTES + name.len() + value_bytes;
        self.changes.push(Change::fact(topic, name, value));
    }
}

impl Account {
    pub(crate) fn new(name: &str, store: Arc<Store>, quotas: &Quotas) -> Self {
        Self { name: name.into(), store, quota: quotas.0.lock().entry(name.into()).or_default().clone() }
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn can_change(&self) -> bool {
        !self.store.is_read_only()
    }

    pub(crate) fn has_quota_left(&self) -> bool {
        !self.quota.lock().is_used_up()
    }

    fn fact_name(&self, name: &str) -> String {
        format!("{} {name}", self.name)
    }

    pub(super) fn fact<T: DeserializeOwned>(&self, topic: &str, name: &str) -> Result<Option<T>> {
        Ok(self.store.fact(topic, self.fact_name(name))?)
    }

    /// The facts whose names start with `prefix`, each with the rest of its name.
    pub(super) fn facts<T: DeserializeOwned>(&self, topic: &str, prefix: &str) -> Result<Vec<(String, T)>> {
        Ok(self.store.facts_starting_with(topic, &self.fact_name(prefix))?)
    }

    /// Makes the changes that `plan` asks for, durably. No other change of this account comes in between.
    pub(super) fn edit(&self, plan: impl FnOnce(&mut Edits<'_>) -> Result) -> Result {
        let mut quota = self.quota.lock();
        let mut edits = Edits { account: self, changes: Vec::new(), journal_bytes: 0 };
        plan(&mut edits)?;
        if !edits.changes.is_empty() {
            quota.spend(edits.journal_bytes)?;
        }
        Ok(self.store.change(edits.changes, now())?)
    }
}
