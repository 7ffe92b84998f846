//! Rates for the whole line, and daily quotas for each member.

use std::time::Duration;

use bytesize::ByteSize;
use compeer_protocol::{Day, mesh::NodeId};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    Mesh,
    error::{MeshError, Result},
};
use crate::base::{host::now, settings::mesh::MeshRules};

/// The node's line to the world. Its methods count bytes against a rate, and give how long to wait for them.
pub(super) struct Line {
    started: Instant,
    upload: Mutex<Throttle>,
    download: Mutex<Throttle>,
}

impl Default for Line {
    fn default() -> Self {
        Self { started: Instant::now(), upload: Mutex::default(), download: Mutex::default() }
    }
}

impl Line {
    pub(super) fn send(&self, bytes: usize, rules: &MeshRules) -> Duration {
        self.upload.lock().delay(bytes, rules.upload_rate, self.started.elapsed())
    }

    pub(super) fn receive(&self, bytes: usize, rules: &MeshRules) -> Duration {
        self.download.lock().delay(bytes, rules.download_rate, self.started.elapsed())
    }

    /// What is relayed comes down the line, and goes up again.
    pub(super) fn relay(&self, bytes: usize, rules: &MeshRules) -> Duration {
        self.receive(bytes, rules).max(self.send(bytes, rules))
    }
}

/// One direction of the line.
#[derive(Default)]
struct Throttle {
    /// When what has passed so far will have been paid for.
    free_at: Duration,
}

impl Throttle {
    /// How long to wait for so many bytes, at so many a second.
    fn delay(&mut self, bytes: usize, rate: ByteSize, now: Duration) -> Duration {
        if rate.as_u64() == 0 {
            return Duration::ZERO;
        }
        // Time spent on other work just before is not lost.
        let start = self.free_at.max(now.saturating_sub(Duration::from_millis(250)));
        self.free_at = start + Duration::from_secs_f64(bytes as f64 / rate.as_u64() as f64);
        self.free_at.saturating_sub(now)
    }
}

/// Bytes of articles exchanged with one member in a UTC day.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    /// To it.
    pub sent: u64,
    /// From it.
    pub received: u64,
}

/// Whose quota. Guests can change keys at will, so they share one.
#[derive(Clone, Copy)]
pub(super) enum Account {
    Member(NodeId),
    Guests,
}

impl Account {
    fn note_name(self) -> String {
        if let Self::Member(node) = self { format!("usage {node}") } else { "usage guests".into() }
    }
}

impl Mesh {
    pub(super) fn usage(&self, account: Account) -> Result<Usage> {
        let noted = self.site.store().note::<(Day, Usage)>(&account.note_name())?;
        Ok(noted.filter(|&(day, _)| day == now().day()).map(|(_, usage)| usage).unwrap_or_default())
    }

    /// Fails once the bytes that `used` picks have reached the quota.
    pub(super) fn check_quota(&self, account: Account, used: fn(Usage) -> u64) -> Result<()> {
        let settings = self.site.settings();
        let own = if let Account::Member(node) = account { settings.members.get(&node) } else { None };
        let quota = own.and_then(|rules| rules.quota).unwrap_or(settings.mesh.quota).as_u64();
        if quota > 0 && used(self.usage(account)?) >= quota { Err(MeshError::QuotaSpent) } else { Ok(()) }
    }

    pub(super) fn charge(&self, account: Account, more: Usage) -> Result<()> {
        let _charging = self.charging.lock();
        let Usage { sent, received } = self.usage(account)?;
        let usage = Usage { sent: sent + more.sent, received: received + more.received };
        Ok(self.site.store().set_note(&account.note_name(), &(now().day(), usage))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn senders_share_the_rate_and_save_up_little() {
        let (mut throttle, rate, seconds) = (Throttle::default(), ByteSize(1000), Duration::from_secs_f64);
        assert_eq!([500, 1500].map(|bytes| throttle.delay(bytes, rate, seconds(0.0))), [seconds(0.5), seconds(2.0)]);
        assert_eq!(throttle.delay(1000, rate, seconds(100.0)), seconds(0.75));
        assert_eq!(throttle.delay(1000, ByteSize(0), seconds(100.0)), Duration::ZERO);
    }
}
