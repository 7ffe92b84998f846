//! Backfills from a reader server: compares overviews, and fetches what is lacking.

pub(crate) mod bookmark;
pub(crate) mod catalog;
pub(crate) mod fetch;
pub(crate) mod gaps;
pub(crate) mod group;
pub(crate) mod lists;
pub(crate) mod pool;
pub(crate) mod report;
pub(crate) mod survey;

use std::{collections::HashSet, sync::Arc, time::Duration};

use super::client::Result;
use crate::{
    base::settings::endpoint::{Credentials, Endpoint, ServerAddress},
    intake::site::Site,
};
use bytesize::ByteSize;
use compeer_protocol::{Day, Edition, Grade, GroupName, Scope, ShortKey, Wildmat};
use group::Visit;
use parking_lot::Mutex;
use pool::Pool;
use report::{PullReport, Shortfall, Shortfalls};
use serde::{Deserialize, Serialize};
use survey::Row;
use tokio::time::{Instant, sleep};

/// When connections fail in so many groups in a row, the fault is the server's and the pull ends.
const MAX_BROKEN_GROUPS: u32 = 32;
/// Before the groups that could not be entered are tried once more.
const BEFORE_SECOND_ROUND: Duration = Duration::from_secs(2);
/// For an article whose size the server does not tell.
const ASSUMED_BYTES: u64 = 3000;
/// A dry run counts a cross-post once, among this many.
const MAX_REMEMBERED: usize = 2_000_000;

/// What to pull, and how hard. A `[subscriptions."URL"]` section has these.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PullOptions {
    /// Binary groups are taken only by a pattern that names them as such.
    pub groups: Wildmat,
    /// The first day.
    pub since: Option<Day>,
    /// The last day.
    pub until: Option<Day>,
    /// At most.
    pub connections: u8,
    /// Article bytes in a second.
    #[serde(serialize_with = "crate::base::settings::values::exact_size")]
    pub rate: Option<ByteSize>,
    /// Article bytes in one run.
    #[serde(serialize_with = "crate::base::settings::values::exact_size")]
    pub quota: Option<ByteSize>,
    /// How free of spam the server is.
    pub grade: Grade,
    /// Whether articles keep the server's numbers.
    pub keep_numbers: bool,
    /// Between the runs of a subscription.
    pub every_s: u32,
    /// To get in.
    pub credentials: Credentials,
}

impl Default for PullOptions {
    fn default() -> Self {
        Self {
            groups: Wildmat::default(),
            since: None,
            until: None,
            connections: 3,
            rate: None,
            quota: None,
            grade: Grade::default(),
            keep_numbers: false,
            every_s: 600,
            credentials: Credentials::default(),
        }
    }
}

/// One run.
pub struct Pull<'a> {
    site: &'a Site,
    address: &'a ServerAddress,
    options: &'a PullOptions,
    scope: Arc<Scope>,
    pool: Pool,
    watcher: &'a (dyn Fn(&PullReport) + Send + Sync),
    is_subscription: bool,
    /// Present in a dry run.
    counted: Option<Mutex<HashSet<ShortKey>>>,
    report: Mutex<PullReport>,
    shortfalls: Mutex<Shortfalls>,
    /// When the rate limit allows more.
    next_byte: Mutex<Instant>,
}

/// The part of a group that is being fetched.
#[derive(Clone, Copy)]
struct Stretch<'a> {
    group: &'a GroupName,
    is_news: bool,
}

impl<'a> Pull<'a> {
    /// Connects. `watcher` is told of progress.
    pub async fn start(
        site: &'a Site,
        address: &'a ServerAddress,
        options: &'a PullOptions,
        watcher: &'a (dyn Fn(&PullReport) + Send + Sync),
    ) -> Result<Self> {
        let scope = Scope { since: options.since, until: options.until, ..Scope::of(Edition::Raw) }
            .in_groups(&options.groups)
            .into();
        let endpoint = Endpoint { address: address.clone(), credentials: options.credentials.clone() };
        Ok(Self {
            site,
            address,
            options,
            scope,
            pool: Pool::open(endpoint, options.connections.into()).await?,
            watcher,
            is_subscription: false,
            counted: None,
            report: Mutex::default(),
            shortfalls: Mutex::default(),
            next_byte: Mutex::new(Instant::now()),
        })
    }

    /// Makes it one run of many, which ask ever more seldom for articles that the server would not give.
    pub fn of_subscription(self) -> Self {
        Self { is_subscription: true, ..self }
    }

    /// Makes it only count what is lacking.
    pub fn dry(self) -> Self {
        Self { counted: Some(Mutex::default()), ..self }
    }

    /// Like [`run_and_tell`](Self::run_and_tell). If a group could not be read, it fails after pulling the others.
    pub async fn run(self) -> Result<PullReport> {
        let (report, shortfalls) = self.run_and_tell().await?;
        match shortfalls.first_failed.into_iter().next() {
            Some(group) => Err(super::client::ClientError::UnreadGroup(group)),
            None => Ok(report),
        }
    }

    /// Goes on past any article or group that it cannot get, and reports them. It fails if the server or the disk does.
    ///
    /// What it stored stays stored, also if it fails; the next run goes on from there.
    pub async fn run_and_tell(self) -> Result<(PullReport, Shortfalls)> {
        let result = self.pull_groups().await;
        self.pool.close().await;
        result.map(|()| (self.report.into_inner(), self.shortfalls.into_inner()))
    }

    fn is_dry(&self) -> bool {
        self.counted.is_some()
    }

    fn update(&self, change: impl FnOnce(&mut PullReport)) {
        let mut report = self.report.lock();
        change(&mut report);
        (self.watcher)(&report);
    }

    fn is_quota_reached(&self) -> bool {
        self.report.lock().quota_reached
    }

    async fn pull_groups(&self) -> Result<()> {
        let groups = self.catalog().await?.with_articles.into_keys().collect();
        let put_off = self.visit_all(groups, false).await?;
        if !put_off.is_empty() {
            // What refused them may have been the session, not the groups.
            self.pool.close().await;
            sleep(BEFORE_SECOND_ROUND).await;
            self.visit_all(put_off, true).await?;
        }
        Ok(())
    }

    /// Gives the groups that are worth another round.
    async fn visit_all(&self, groups: Vec<GroupName>, is_last_round: bool) -> Result<Vec<GroupName>> {
        let mut put_off = Vec::new();
        let mut broken_in_a_row = 0;
        for group in groups {
            if self.is_quota_reached() {
                break;
            }
            let visit = self.visit(&group).await?;
            broken_in_a_row = match visit {
                Visit::Done | Visit::Refused(_) => 0,
                Visit::NotBegun(_) | Visit::Interrupted(_) => broken_in_a_row + 1,
            };
            match visit {
                Visit::Done if self.is_quota_reached() => {}
                Visit::Done => self.update(|report| report.groups_done += 1),
                Visit::NotBegun(cause) | Visit::Interrupted(cause) if broken_in_a_row == MAX_BROKEN_GROUPS => {
                    return Err(cause);
                }
                Visit::Refused(_) | Visit::NotBegun(_) if !is_last_round => put_off.push(group),
                Visit::Refused(cause) | Visit::NotBegun(cause) | Visit::Interrupted(cause) => {
                    let shortfall = Shortfall { name: group.to_string(), cause: cause.to_string() };
                    self.shortfalls.lock().note_failed(shortfall);
                }
            }
        }
        Ok(put_off)
    }

    /// An article over the whole quota would stop every run.
    fn largest(&self) -> u64 {
        self.options.quota.into_iter().fold(self.site.settings().limits.max_article, ByteSize::min).as_u64()
    }

    fn lacking(&self, rows: &[Row]) -> compeer_store::Result<Vec<Row>> {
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

fn size(row: &Row) -> u64 {
    row.bytes.unwrap_or(ASSUMED_BYTES)
}
