//! Counts the bytes of articles exchanged with each member in a day, and enforces the daily quotas.

use std::sync::Arc;

use compeer_protocol::{Day, mesh::NodeId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    base::host::now,
    intake::site::Site,
    mesh::error::{MeshError, Result},
};

/// Bytes of articles exchanged with one member in a UTC day.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    /// Bytes sent to the member.
    pub sent: u64,
    /// Bytes received from the member.
    pub received: u64,
}

/// Whose quota is used. Guests can change their keys at will, so they all share one quota.
#[derive(Clone, Copy)]
pub(crate) enum Account {
    Member(NodeId),
    Guests,
}

impl Account {
    /// The name under which the ledger keeps this account's usage.
    fn note_name(self) -> String {
        match self {
            Self::Member(node) => format!("usage {node}"),
            Self::Guests => "usage guests".into(),
        }
    }
}

pub(crate) struct Quotas {
    site: Arc<Site>,
    /// This lock is held while a usage is read and written back, so that no charge is lost.
    charging: Mutex<()>,
}

impl Quotas {
    pub(crate) fn new(site: Arc<Site>) -> Self {
        Self { site, charging: Mutex::default() }
    }

    pub(crate) fn usage_today(&self, account: Account) -> Result<Usage> {
        match self.site.store().note::<(Day, Usage)>(&account.note_name())? {
            Some((day, usage)) if day == now().day() => Ok(usage),
            _ => Ok(Usage::default()),
        }
    }

    /// The account's daily bytes in each direction, if they are limited.
    pub(crate) fn quota(&self, account: Account) -> Option<u64> {
        let settings = self.site.settings();
        let own_quota = match account {
            Account::Member(node) => settings.members.get(&node).and_then(|rules| rules.quota),
            Account::Guests => None,
        };
        Some(own_quota.unwrap_or(settings.mesh.quota).as_u64()).filter(|&quota| quota > 0)
    }

    /// Fails once today's bytes have reached the quota, in the direction that `used` picks.
    pub(crate) fn check(&self, account: Account, used: fn(Usage) -> u64) -> Result<()> {
        match self.quota(account) {
            Some(quota) if used(self.usage_today(account)?) >= quota => Err(MeshError::QuotaSpent),
            _ => Ok(()),
        }
    }

    pub(crate) fn charge(&self, account: Account, more: Usage) -> Result<()> {
        let _charging = self.charging.lock();
        let Usage { sent, received } = self.usage_today(account)?;
        let usage = Usage { sent: sent + more.sent, received: received + more.received };
        Ok(self.site.store().set_note(&account.note_name(), &(now().day(), usage))?)
    }
}
