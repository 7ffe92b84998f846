//! What the parts of one pull share.

use std::{collections::HashSet, sync::Arc};

use bytesize::ByteSize;
use compeer_protocol::{Grade, GroupName, Scope, ShortKey};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    options::PullOptions,
    pool::Pool,
    report::{PullReport, Shortfalls},
    survey::Row,
};
use crate::{base::settings::endpoint::ServerAddress, intake::site::Site};

/// For an article whose size the server does not tell.
const ASSUMED_BYTES: u64 = 3000;
/// A dry run counts a cross-post once, among this many.
const MAX_REMEMBERED: usize = 2_000_000;

/// One run.
pub struct Pull<'a> {
    pub(super) site: &'a Site,
    pub(super) address: &'a ServerAddress,
    pub(super) options: &'a PullOptions,
    pub(super) scope: Arc<Scope>,
    pub(super) pool: Pool,
    pub(super) watcher: &'a (dyn Fn(&PullReport) + Send + Sync),
    pub(super) is_subscription: bool,
    /// Present in a dry run.
    pub(super) counted: Option<Mutex<HashSet<ShortKey>>>,
    pub(super) report: Mutex<PullReport>,
    pub(super) shortfalls: Mutex<Shortfalls>,
    /// When the rate limit allows more.
    pub(super) next_byte: Mutex<Instant>,
}

/// The part of a group that is being fetched.
#[derive(Clone, Copy)]
pub(super) struct Stretch<'a> {
    pub(super) group: &'a GroupName,
    pub(super) is_news: bool,
}

impl Pull<'_> {
    pub(super) fn is_dry(&self) -> bool {
        self.counted.is_some()
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut PullReport)) {
        let mut report = self.report.lock();
        change(&mut report);
        (self.watcher)(&report);
    }

    pub(super) fn is_quota_reached(&self) -> bool {
        self.report.lock().quota_reached
    }

    /// An article over the whole quota would stop every run.
    pub(super) fn largest(&self) -> u64 {
        self.options.quota.into_iter().fold(self.site.settings().limits.max_article, ByteSize::min).as_u64()
    }

    pub(super) fn lacking(&self, rows: &[Row]) -> compeer_store::Result<Vec<Row>> {
        if self.options.grade > Grade::Bad && !self.is_dry() {
            let offers: Vec<_> = rows.iter().filter_map(Row::key).map(|key| (key, self.options.grade)).collect();
            self.site.note_offers(&offers)?;
        }
        let limit = self.largest();
        let mut lacking = Vec::new();
        let mut too_large = 0;
        for row in rows.iter().filter(|row| row.day.is_none_or(|day| self.scope.has_day(day))) {
            if let Some(key) = row.key() {
                let is_first = self.count_once(key);
                if !is_first || self.site.store().knows(key)? {
                    continue;
                }
            }
            if row.bytes.is_some_and(|bytes| bytes > limit) { too_large += 1 } else { lacking.push(row.clone()) }
        }
        self.update(|report| {
            report.refused += too_large;
            report.lacking += lacking.len() as u64;
            report.lacking_bytes += lacking.iter().map(size).sum::<u64>();
        });
        Ok(lacking)
    }

    /// Gives false if a dry run has met the article in another group.
    fn count_once(&self, key: ShortKey) -> bool {
        let Some(counted) = &self.counted else { return true };
        let mut counted = counted.lock();
        if counted.len() < MAX_REMEMBERED { counted.insert(key) } else { !counted.contains(&key) }
    }
}

pub(super) fn size(row: &Row) -> u64 {
    row.bytes.unwrap_or(ASSUMED_BYTES)
}
