//! Backfills from a reader server: compares overviews, and fetches what is lacking.

mod fetch;

use std::{
    collections::{BTreeMap, HashSet},
    ops::RangeInclusive,
    sync::Arc,
};

use bytesize::ByteSize;
use compeer_protocol::{ArticleNumber, Day, Edition, Grade, GroupName, Scope, ShortKey, Wildmat};
use compeer_store::{Change, Listing, Posting};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    Credentials, Endpoint, ServerAddress,
    client::Result,
    pool::{Pool, persistently},
    survey::{MAX_ROWS, Row},
};
use crate::{Site, block_in_place, now};

const FIRST_SPAN: u64 = 4096;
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
    #[serde(serialize_with = "crate::settings::exact_size")]
    pub rate: Option<ByteSize>,
    /// Article bytes in one run.
    #[serde(serialize_with = "crate::settings::exact_size")]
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
        let (groups, since, until, rate, quota, grade, credentials) = Default::default();
        Self {
            groups,
            since,
            until,
            connections: 3,
            rate,
            quota,
            grade,
            keep_numbers: false,
            every_s: 600,
            credentials,
        }
    }
}

/// What a pull has done.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PullReport {
    /// Articles that were new here.
    pub fetched: u64,
    /// Bytes of articles received.
    pub bytes: u64,
    /// Articles found to be lacking.
    pub lacking: u64,
    /// Their size, as far as the server tells.
    pub lacking_bytes: u64,
    /// Too large, no articles, or declined by policy.
    pub refused: u64,
    /// Listed by the server, but not to be had from it.
    pub missing: u64,
    /// Groups to be pulled.
    pub groups: u64,
    /// Groups done.
    pub groups_done: u64,
    /// Groups left out for being binary.
    pub binary_groups: u64,
    /// Whether the quota ended it early.
    pub quota_reached: bool,
}

/// How far a group has been pulled: a note in the ledger.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Bookmark {
    low: u64,
    last: u64,
    /// A number with its article's key, to see whether the server has renumbered.
    witness: Option<(u64, ShortKey)>,
    /// What comes after a pass that reached the end is news.
    was_level: bool,
}

/// One run.
pub struct Pull<'a> {
    site: &'a Site,
    address: &'a ServerAddress,
    options: &'a PullOptions,
    scope: Arc<Scope>,
    pool: Pool,
    watcher: &'a (dyn Fn(&PullReport) + Send + Sync),
    /// Present in a dry run.
    counted: Option<Mutex<HashSet<ShortKey>>>,
    report: Mutex<PullReport>,
    /// When the rate limit allows more.
    next_byte: Mutex<Instant>,
}

/// The part of a group that is being fetched.
#[derive(Clone, Copy)]
struct Stretch<'a> {
    group: &'a GroupName,
    is_news: bool,
}

fn is_binary(group: &GroupName) -> bool {
    group.as_str().split('.').any(|part| part == "bin" || part.starts_with("bina"))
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
        let (pool, next_byte) = (Pool::open(endpoint, options.connections.into()).await?, Mutex::new(Instant::now()));
        Ok(Self { site, address, options, scope, pool, watcher, counted: None, report: Mutex::default(), next_byte })
    }

    /// Makes it only count what is lacking.
    pub fn dry(self) -> Self {
        Self { counted: Some(Mutex::default()), ..self }
    }

    /// What it stored stays stored, also if it fails; the next run goes on from there.
    pub async fn run(self) -> Result<PullReport> {
        let result = self.pull_groups().await;
        self.pool.close().await;
        result.map(|()| self.report.into_inner())
    }

    fn is_dry(&self) -> bool {
        self.counted.is_some()
    }

    fn update(&self, change: impl FnOnce(&mut PullReport)) {
        let mut report = self.report.lock();
        change(&mut report);
        (self.watcher)(&report);
    }

    async fn pull_groups(&self) -> Result<()> {
        let wanted = &self.options.groups;
        let mut groups = persistently(|| async {
            let mut reader = self.pool.lease().await?;
            reader.groups(|name| wanted.matches(name)).await.inspect(|_| reader.release())
        })
        .await?;
        let all = groups.len();
        groups.retain(|(name, _)| {
            !is_binary(name) || wanted.deciding_pattern(name).is_some_and(|pattern| pattern.contains("bin"))
        });
        self.update(|report| {
            (report.groups, report.binary_groups) = (groups.len() as u64, (all - groups.len()) as u64)
        });
        if !self.is_dry() {
            persistently(|| self.list_new(&groups)).await?;
        }
        for (group, _) in &groups {
            self.pull_group(group).await?;
            if self.report.lock().quota_reached {
                break;
            }
            self.update(|report| report.groups_done += 1);
        }
        Ok(())
    }

    /// Lists the groups that are new here, as the server has them.
    async fn list_new(&self, groups: &[(GroupName, Posting)]) -> Result<()> {
        let new = groups.iter().filter(|(name, _)| self.site.store().is_unlisted(name));
        let mut new: BTreeMap<_, _> =
            new.map(|(name, posting)| (name.clone(), Listing { posting: *posting, ..Listing::default() })).collect();
        if new.is_empty() {
            return Ok(());
        }
        let mut reader = self.pool.lease().await?;
        let describe = |line: &[u8]| {
            let (name, description) = Listing::parse_description(line)?;
            new.get_mut(&name).map(|listing| listing.description = description)
        };
        reader.list("LIST NEWSGROUPS", describe).await?;
        reader.release();
        let changes = new.into_iter().map(|(name, listing)| Change::Group(name, Some(listing)));
        Ok(block_in_place(|| self.site.store().change(changes.collect(), now()))?)
    }

    async fn pull_group(&self, group: &GroupName) -> Result<()> {
        let (settings, user) = (self.site.settings(), &self.options.credentials.user);
        let terms = (&self.scope, self.options.grade, user, self.largest(), settings.policy.x_no_archive);
        let note = format!("pull {} {group} {}", self.address, blake3::hash(format!("{terms:?}").as_bytes()).to_hex());
        let saved = block_in_place(|| self.site.store().note(&note))?.unwrap_or_default();
        let Some((numbers, mut bookmark)) = persistently(|| self.resume(group, &saved)).await? else { return Ok(()) };
        let (stretch, end) = (Stretch { group, is_news: bookmark.was_level }, *numbers.end());
        let mut next = bookmark.low.max(bookmark.last + 1);
        let (mut span, mut has_gap, mut kept) = (FIRST_SPAN, false, bookmark);
        let high = u32::try_from(end).map(ArticleNumber).ok().filter(|high| high.can_be_kept());
        if let Some(high) = high.filter(|_| self.options.keep_numbers && !self.is_dry() && next <= end) {
            block_in_place(|| self.site.store().change(vec![Change::Reserve(group.clone(), high)], now()))?;
        }
        while next <= end && !self.report.lock().quota_reached {
            let (rows, last) = persistently(|| self.survey(group, next..=end.min(next + span - 1), &bookmark)).await?;
            // Long-retention servers have holes of millions of numbers.
            span = if (rows.len() as u64) < FIRST_SPAN / 8 { (span * 8).min(1 << 40) } else { FIRST_SPAN };
            next = last.saturating_add(1);
            let witness = rows.iter().rev().find_map(|row| Some((row.number, row.id.as_ref()?.key().short())));
            let lacking = block_in_place(|| self.lacking(rows))?;
            has_gap |= !self.is_dry() && self.fetch_all(stretch, &lacking).await?;
            bookmark = Bookmark {
                last: last.min(end),
                witness: witness.or(bookmark.witness),
                was_level: stretch.is_news || next > end,
                ..bookmark
            };
            // The next run starts again before a gap.
            if !has_gap {
                kept = bookmark;
            }
            kept.was_level |= bookmark.was_level && !self.report.lock().quota_reached;
            if !self.is_dry() {
                block_in_place(|| self.site.store().set_note(&note, &kept))?;
            }
        }
        Ok(())
    }

    /// The group's numbers, and the bookmark if it still means what it did.
    async fn resume(&self, group: &GroupName, saved: &Bookmark) -> Result<Option<(RangeInclusive<u64>, Bookmark)>> {
        let mut reader = self.pool.lease().await?;
        let numbers = reader.select(group).await?;
        let low = numbers.as_ref().map_or(0, |numbers| *numbers.start());
        let holds = match saved.witness.filter(|_| numbers.is_some() && low >= saved.low) {
            Some((number, key)) => {
                reader.stat(number).await?.and_then(|row| row.id).is_some_and(|id| id.key().short() == key)
            }
            None => false,
        };
        reader.release();
        // The witness may only have been cancelled, so what is lacking is still news, unless the server has gone further back.
        let restart = Bookmark { was_level: saved.was_level && low >= saved.low, ..Bookmark::default() };
        Ok(numbers.map(|numbers| (numbers, Bookmark { low, ..if holds { *saved } else { restart } })))
    }

    async fn survey(
        &self,
        group: &GroupName,
        numbers: RangeInclusive<u64>,
        bookmark: &Bookmark,
    ) -> Result<(Vec<Row>, u64)> {
        let mut reader = self.pool.lease().await?;
        reader.enter(group).await?;
        let (rows, mut last) = reader.rows(numbers).await?;
        if let Some((before_hole, _)) = bookmark.witness.filter(|_| rows.is_empty()) {
            last = reader.leap(before_hole).await?.map_or(last, |next| last.max(next.saturating_sub(1)));
        }
        if rows.len() < MAX_ROWS {
            reader.release();
        }
        Ok((rows, last))
    }

    /// An article over the whole quota would stop every run.
    fn largest(&self) -> u64 {
        self.options.quota.into_iter().fold(self.site.settings().limits.max_article, ByteSize::min).as_u64()
    }

    fn lacking(&self, rows: Vec<Row>) -> Result<Vec<Row>> {
        let (mut lacking, mut too_large, limit) = (Vec::new(), 0, self.largest());
        if self.options.grade > Grade::Bad && !self.is_dry() {
            let offers: Vec<_> =
                rows.iter().filter_map(|row| Some((row.id.as_ref()?.key().short(), self.options.grade))).collect();
            self.site.note_offers(&offers)?;
        }
        for row in rows.into_iter().filter(|row| row.day.is_none_or(|day| self.scope.has_day(day))) {
            let key = row.id.as_ref().map(|id| id.key().short());
            let is_counted = key.zip(self.counted.as_ref()).is_some_and(|(key, counted)| {
                let mut counted = counted.lock();
                if counted.len() < MAX_REMEMBERED { !counted.insert(key) } else { counted.contains(&key) }
            });
            if is_counted || key.map_or(Ok(false), |key| self.site.store().knows(key))? {
                continue;
            }
            if row.bytes.is_some_and(|bytes| bytes > limit) { too_large += 1 } else { lacking.push(row) }
        }
        self.update(|report| {
            report.refused += too_large;
            report.lacking += lacking.len() as u64;
            report.lacking_bytes += lacking.iter().map(size).sum::<u64>();
        });
        Ok(lacking)
    }
}

fn size(row: &Row) -> u64 {
    row.bytes.unwrap_or(ASSUMED_BYTES)
}
