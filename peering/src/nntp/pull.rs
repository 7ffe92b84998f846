//! Backfills from a reader server: compares overviews, and fetches what is lacking.

use std::{
    collections::{BTreeMap, HashSet},
    ops::RangeInclusive,
    sync::Arc,
    time::Duration,
};

use bytesize::ByteSize;
use compeer_protocol::{
    Article, ArticleNumber, Day, Edition, Grade, GroupName, Route, Scope, ShortKey, Source, Wildmat, nntp::Block,
};
use compeer_store::{Arrival, Change, Listing, Origin, Outcome, Posting};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use super::{
    Credentials, Endpoint, ServerAddress,
    client::Result,
    pool::{Pool, persistently, survive},
    survey::{MAX_ROWS, Reader, Row},
};
use crate::{Site, block_in_place, now};

const FIRST_SPAN: u64 = 4096;
const BATCH_ARTICLES: usize = 64;
const BATCH_BYTES: u64 = 2 << 20;
/// For an article whose size the server does not tell.
const ASSUMED_BYTES: u64 = 3000;
/// An article at which the connection breaks this often is left for another run.
const MAX_BREAKS: u32 = 3;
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

#[derive(Default)]
struct Haul {
    arrivals: Vec<Arrival>,
    bytes: u64,
    /// Something may be there that did not come.
    has_gap: bool,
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
        if self.counted.is_none() {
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
        let (mut next, mut span, mut has_gap) =
            (bookmark.low.max(bookmark.last + 1), FIRST_SPAN, self.counted.is_some());
        let mut kept = bookmark;
        let high = u32::try_from(end).map(ArticleNumber).ok().filter(|high| high.can_be_kept());
        if let Some(high) = high.filter(|_| self.options.keep_numbers && self.counted.is_none() && next <= end) {
            block_in_place(|| self.site.store().change(vec![Change::Reserve(group.clone(), high)], now()))?;
        }
        while next <= end && !self.report.lock().quota_reached {
            let (rows, last) = persistently(|| self.survey(group, next..=end.min(next + span - 1), &bookmark)).await?;
            // Long-retention servers have holes of millions of numbers.
            span = if (rows.len() as u64) < FIRST_SPAN / 8 { (span * 8).min(1 << 40) } else { FIRST_SPAN };
            next = last.saturating_add(1);
            let witness = rows.iter().rev().find_map(|row| Some((row.number, row.id.as_ref()?.key().short())));
            let lacking = block_in_place(|| self.lacking(rows))?;
            has_gap |= self.counted.is_none() && self.fetch_all(stretch, &lacking).await?;
            bookmark = Bookmark {
                last: last.min(end),
                witness: witness.or(bookmark.witness),
                was_level: stretch.is_news || next > end,
                ..bookmark
            };
            // The next run starts again before a gap.
            kept = if has_gap { kept } else { bookmark };
            kept.was_level |= bookmark.was_level && !self.report.lock().quota_reached;
            if self.counted.is_none() {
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
        if self.options.grade > Grade::Bad && self.counted.is_none() {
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

    /// Fetches on several connections, and commits in the server's order. Gives whether a gap is left.
    async fn fetch_all(&self, stretch: Stretch<'_>, mut rows: &[Row]) -> Result<bool> {
        let mut allowance =
            self.options.quota.map_or(u64::MAX, |quota| quota.as_u64().saturating_sub(self.report.lock().bytes));
        // Under a rate limit, about a second's worth is asked for at a time.
        let batch_bytes = self
            .options
            .rate
            .map_or(BATCH_BYTES, |rate| (rate.as_u64() / u64::from(self.options.connections)).clamp(1, BATCH_BYTES));
        let mut fetches = Vec::new();
        loop {
            let mut bytes = 0;
            let fits = |row: &&Row| {
                let fits = bytes < batch_bytes && size(row) <= allowance - bytes;
                bytes += if fits { size(row) } else { 0 };
                fits
            };
            let count = rows.iter().take(BATCH_ARTICLES).take_while(fits).count();
            let Some(batch) = rows.split_off(..count).filter(|batch| !batch.is_empty()) else { break };
            allowance -= bytes;
            fetches.push(self.fetch(stretch, batch));
        }
        let (mut hauls, mut has_gap) =
            (stream::iter(fetches).buffered(self.options.connections.into()), !rows.is_empty());
        while let Some(mut haul) = hauls.next().await.transpose()? {
            self.commit(&mut haul)?;
            has_gap |= haul.has_gap;
        }
        self.update(|report| report.quota_reached |= !rows.is_empty());
        Ok(has_gap)
    }

    async fn fetch(&self, stretch: Stretch<'_>, mut rows: &[Row]) -> Result<Haul> {
        let (mut haul, mut failures, mut breaks) = (Haul::default(), 0, 0);
        while !rows.is_empty() {
            // The server's sizes may be unknown, or untrue.
            if self.options.quota.is_some_and(|quota| self.report.lock().bytes >= quota.as_u64()) {
                self.update(|report| report.quota_reached = true);
                return Ok(Haul { has_gap: true, ..haul });
            }
            let (before, mut was_asked) = (rows.len(), false);
            let attempt = async {
                let mut reader = self.pool.lease().await?;
                reader.enter(stretch.group).await?;
                was_asked = true;
                self.fetch_on(&mut reader, stretch, &mut rows, &mut haul).await.inspect(|()| reader.release())
            };
            let Err(error) = attempt.await else { break };
            (failures, breaks) = if rows.len() < before { (0, 0) } else { (failures, breaks + u32::from(was_asked)) };
            if breaks == MAX_BREAKS && error.is_passing() {
                (rows, haul.has_gap, failures, breaks) = (&rows[1..], true, 0, 0);
                self.update(|report| report.missing += 1);
            }
            survive(error, &mut failures).await?;
        }
        Ok(haul)
    }

    async fn fetch_on(
        &self,
        reader: &mut Reader,
        stretch: Stretch<'_>,
        rows: &mut &[Row],
        haul: &mut Haul,
    ) -> Result<()> {
        let max_bytes = self.site.settings().limits.sizes().text_bytes;
        reader
            .client
            .send(rows.iter().map(|row| format!("ARTICLE {}\r\n", row.number)).collect::<String>().as_bytes())
            .await?;
        while let [row, rest @ ..] = *rows {
            let response = reader.client.response().await?;
            match response.code {
                220 => {
                    // If it is another, the group has been renumbered since the overview.
                    haul.has_gap |= row.id.as_ref().is_some_and(|id| id.as_str() != response.word(1));
                    let text =
                        if let Block::Whole(text) = reader.client.block(max_bytes).await? { text } else { Vec::new() };
                    let bytes = if text.is_empty() { max_bytes } else { text.len() } as u64;
                    haul.bytes += bytes;
                    self.take(text, stretch, haul);
                    self.pace(bytes).await;
                }
                403 | 423 | 430 | 502 => {
                    haul.has_gap |= matches!(response.code, 403 | 502);
                    self.update(|report| report.missing += 1);
                }
                _ => return Err(response.unexpected("ARTICLE")),
            }
            *rows = rest;
            if haul.bytes > 4 * BATCH_BYTES {
                self.commit(haul)?;
            }
        }
        Ok(())
    }

    fn take(&self, text: Vec<u8>, stretch: Stretch<'_>, haul: &mut Haul) {
        let max_bytes = self.site.settings().limits.sizes().text_bytes;
        match Article::parse(text).ok().filter(|article| article.bytes().len() <= max_bytes) {
            Some(article) if self.scope.has_day(article.day()) && self.is_unpoisoned(&article) => {
                let source = Source::new(Route::Pull, &self.address.host);
                let arrival = Arrival::new(
                    article,
                    Origin { source, live: stretch.is_news, grade: self.options.grade },
                    self.scope.clone(),
                );
                haul.arrivals.push(if self.options.keep_numbers { arrival.keeping_numbers() } else { arrival });
            }
            Some(_) => {}
            None => self.update(|report| report.refused += 1),
        }
    }

    fn is_unpoisoned(&self, article: &Article) -> bool {
        !self.options.groups.has_poison() || self.options.groups.admits(article.groups())
    }

    async fn pace(&self, bytes: u64) {
        self.update(|report| report.bytes += bytes);
        if let Some(rate) = self.options.rate {
            let cost = Duration::from_secs_f64(bytes as f64 / rate.as_u64().max(1) as f64);
            let until = {
                let mut next_byte = self.next_byte.lock();
                // Timers are coarse, so a little lateness is made up for.
                *next_byte = (*next_byte).max(Instant::now() - Duration::from_millis(100)) + cost;
                *next_byte
            };
            sleep_until(until).await;
        }
    }

    fn commit(&self, haul: &mut Haul) -> Result<()> {
        haul.bytes = 0;
        let outcomes = block_in_place(|| {
            self.site.check_space().and_then(|()| self.site.admit(std::mem::take(&mut haul.arrivals)))
        })?;
        let count = |wanted: &[Outcome]| outcomes.iter().filter(|outcome| wanted.contains(outcome)).count() as u64;
        self.update(|report| {
            report.fetched += count(&[Outcome::Stored]);
            report.refused += count(&[Outcome::Declined, Outcome::NoRoom]);
        });
        Ok(())
    }
}

fn size(row: &Row) -> u64 {
    row.bytes.unwrap_or(ASSUMED_BYTES)
}
