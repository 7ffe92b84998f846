//! Pulls one group: first what lies past its bookmark, then the gaps before it.

use std::ops::RangeInclusive;

use compeer_protocol::{ArticleNumber, GroupName, ShortKey};
use compeer_store::Change;

use super::{
    bookmark::Bookmark,
    context::{Pull, Stretch},
    gaps::{Gap, Miss},
    pool::{FEW_TRIES, Lease, Setback},
    survey::{MAX_ROWS, Row, Selection},
};
use crate::{
    base::host::{block_in_place, now},
    feeds::client::error::{ClientError, broken},
};

type Result<T> = std::result::Result<T, Setback>;

/// Numbers in one request for an overview, where the group is dense.
const FIRST_SPAN: u64 = 4096;
const MAX_SPAN: u64 = 1 << 40;
/// A server could claim numbers without end, and keep a pull in one group.
const MAX_EMPTY_SURVEYS: u32 = 10_000;

/// How a visit to a group ended.
pub(super) enum Visit {
    Done,
    /// The server said no to the group, and the connection is in order.
    Refused(ClientError),
    /// Connections failed before anything was pulled.
    NotBegun(ClientError),
    Interrupted(ClientError),
}

/// What a server has in some numbers.
struct Survey {
    rows: Vec<Row>,
    numbers: RangeInclusive<u64>,
}

/// Goes through a range of numbers, one survey at a time.
struct Sweep {
    next: u64,
    end: u64,
    span: u64,
    /// Up to this number, the server cannot give an overview.
    by_stat_until: u64,
    /// The last article seen, from which `NEXT` can leap over a hole.
    last_seen: Option<u64>,
    empty_surveys: u32,
}

impl Sweep {
    fn new(numbers: RangeInclusive<u64>, last_seen: Option<u64>) -> Self {
        let (next, end) = numbers.into_inner();
        Self { next, end, span: FIRST_SPAN, by_stat_until: 0, last_seen, empty_surveys: 0 }
    }

    fn window(&self) -> RangeInclusive<u64> {
        self.next..=self.end.min(self.next + self.span - 1)
    }

    fn is_by_stat(&self) -> bool {
        self.next <= self.by_stat_until
    }

    /// One damaged row can break an overview, so the numbers near it are asked for one by one.
    fn step_around_failure(&mut self) {
        if self.span == FIRST_SPAN {
            self.by_stat_until = *self.window().end();
        }
        self.span = FIRST_SPAN;
    }

    fn pass(&mut self, survey: &Survey) {
        // Long-retention servers have holes of millions of numbers.
        let is_sparse = (survey.rows.len() as u64) < FIRST_SPAN / 8 && !self.is_by_stat();
        self.span = if is_sparse { MAX_SPAN.min(self.span * 8) } else { FIRST_SPAN };
        self.next = survey.numbers.end() + 1;
        match survey.rows.last() {
            Some(row) => {
                self.last_seen = Some(row.number);
                self.empty_surveys = 0;
            }
            None => self.empty_surveys += 1,
        }
    }

    async fn survey(&self, mut reader: Lease<'_>, group: &GroupName) -> std::result::Result<Survey, ClientError> {
        reader.enter(group).await?;
        let (mut rows, mut last) = match self.is_by_stat() {
            true => reader.rows_by_stat(self.window()).await?,
            false => reader.rows(self.window()).await?,
        };
        if rows.is_empty()
            && (self.is_by_stat() || reader.has_only_stat())
            && let Some(before_hole) = self.last_seen
            && let Some(after_hole) = reader.leap(before_hole).await?
        {
            last = last.max(after_hole.saturating_sub(1));
        }
        if rows.len() < MAX_ROWS {
            reader.release();
        }
        rows.sort_by_key(|row| row.number);
        rows.dedup_by_key(|row| row.number);
        Ok(Survey { rows, numbers: self.next..=last.min(self.end) })
    }
}

/// What came of the articles of one survey.
struct Settled {
    /// The first number that has not been tried.
    next: u64,
    /// An article that the server is fit to be asked about again.
    witness: Option<(u64, ShortKey)>,
    /// Whether it stopped because the server broke off one article after another.
    was_abandoned: bool,
}

async fn select(mut reader: Lease<'_>, group: &GroupName) -> std::result::Result<Selection, ClientError> {
    let selection = reader.select(group).await?;
    reader.release();
    Ok(selection)
}

async fn key_at(
    mut reader: Lease<'_>,
    group: &GroupName,
    number: u64,
) -> std::result::Result<Option<ShortKey>, ClientError> {
    reader.enter(group).await?;
    let row = reader.stat(number).await?;
    reader.release();
    Ok(row.as_ref().and_then(Row::key))
}

impl Pull<'_> {
    /// Fails only if no other group could be pulled either.
    pub(super) async fn visit(&self, group: &GroupName) -> std::result::Result<Visit, ClientError> {
        let numbers = match self.pool.persistently(FEW_TRIES, |reader| select(reader, group)).await {
            Ok(Selection::Numbers(numbers)) => numbers,
            Ok(Selection::Gone) => return Ok(Visit::Done),
            Ok(Selection::Refused(response)) => return Ok(Visit::Refused(response.unexpected("GROUP"))),
            Err(Setback::Request(cause)) => return Ok(Visit::NotBegun(cause)),
            Err(Setback::Fatal(error)) => return Err(error),
        };
        match self.pull_group(group, numbers).await {
            Ok(()) => Ok(Visit::Done),
            Err(Setback::Request(cause)) => Ok(Visit::Interrupted(cause)),
            Err(Setback::Fatal(error)) => Err(error),
        }
    }

    async fn pull_group(&self, group: &GroupName, numbers: RangeInclusive<u64>) -> Result<()> {
        let (low, high) = numbers.into_inner();
        let mut bookmark = self.resume(group, low).await?;
        bookmark.gaps.begin_run(low..=bookmark.last);
        let gaps = bookmark.gaps.all().to_vec();
        if !gaps.is_empty() {
            self.save_bookmark(group, &bookmark)?;
        }
        self.pull_new(group, high, &mut bookmark).await?;
        let mut outcome = Ok(());
        for gap in gaps.into_iter().filter(|gap| !self.is_subscription || gap.miss.is_due()) {
            // Articles that break connections must not keep the later gaps from being filled.
            if !self.fill_gap(group, gap, &mut bookmark).await? {
                outcome = Err(abandonment());
            }
        }
        outcome
    }

    /// The group's bookmark, as far as it still means what it did.
    async fn resume(&self, group: &GroupName, low: u64) -> Result<Bookmark> {
        let saved = self.bookmark(group)?.unwrap_or_default();
        if low < saved.low {
            // The server has gone further back, and what it has there is history.
            return Ok(Bookmark { low, ..Bookmark::default() });
        }
        if let Some((number, key)) = saved.witness {
            match self.pool.persistently(FEW_TRIES, |reader| key_at(reader, group, number)).await {
                Ok(found) if found == Some(key) => return Ok(Bookmark { low, ..saved }),
                Ok(_) | Err(Setback::Request(_)) => {}
                Err(fatal) => return Err(fatal),
            }
        }
        // The witness may only have been cancelled, so what is lacking is still news.
        Ok(Bookmark { low, was_level: saved.was_level, ..Bookmark::default() })
    }

    async fn pull_new(&self, group: &GroupName, high: u64, bookmark: &mut Bookmark) -> Result<()> {
        let numbers = bookmark.low.max(bookmark.last + 1)..=high;
        if numbers.is_empty() {
            return Ok(());
        }
        self.reserve_numbers(group, high)?;
        let miss = Miss { age: 0, is_news: bookmark.was_level };
        let mut sweep = Sweep::new(numbers, bookmark.witness.map(|(number, _)| number));
        while let Some(survey) = self.next_survey(group, &mut sweep).await? {
            let settled = self.settle(group, survey, miss, bookmark).await?;
            bookmark.last = settled.next - 1;
            bookmark.witness = settled.witness.or(bookmark.witness);
            bookmark.was_level |= settled.next > high;
            self.save_bookmark(group, bookmark)?;
            if settled.was_abandoned {
                return Err(abandonment());
            }
        }
        Ok(())
    }

    /// Keeps this node from giving the server's numbers to other articles.
    fn reserve_numbers(&self, group: &GroupName, high: u64) -> Result<()> {
        let store = self.site.store();
        let Ok(high) = u32::try_from(high).map(ArticleNumber) else { return Ok(()) };
        if self.options.keep_numbers && !self.is_dry() && high.can_be_kept() && !store.is_unlisted(group) {
            block_in_place(|| store.change(vec![Change::Reserve(group.clone(), high)], now()))?;
        }
        Ok(())
    }

    /// Gives false if it was abandoned.
    async fn fill_gap(&self, group: &GroupName, gap: Gap, bookmark: &mut Bookmark) -> Result<bool> {
        let mut sweep = Sweep::new(gap.first..=gap.last, None);
        while let Some(survey) = self.next_survey(group, &mut sweep).await? {
            if survey.rows.is_empty() && gap.miss.is_recent() {
                continue;
            }
            let settled = self.settle(group, survey, gap.miss, bookmark).await?;
            self.save_bookmark(group, bookmark)?;
            if settled.was_abandoned {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Gives `None` at the end of the sweep, or of the quota.
    async fn next_survey(&self, group: &GroupName, sweep: &mut Sweep) -> Result<Option<Survey>> {
        while sweep.next <= sweep.end && !self.is_quota_reached() {
            if sweep.empty_surveys >= MAX_EMPTY_SURVEYS {
                return Err(Setback::Request(broken("the server claims endless numbers, and has nothing there")));
            }
            let current = &*sweep;
            let surveyed = self.pool.persistently(FEW_TRIES, |reader| current.survey(reader, group)).await;
            match surveyed {
                Ok(survey) => {
                    sweep.pass(&survey);
                    return Ok(Some(survey));
                }
                Err(Setback::Request(_)) if !sweep.is_by_stat() => sweep.step_around_failure(),
                Err(setback) => return Err(setback),
            }
        }
        Ok(None)
    }

    /// Fetches what is lacking of a survey, and records the gaps that this leaves.
    async fn settle(&self, group: &GroupName, survey: Survey, miss: Miss, bookmark: &mut Bookmark) -> Result<Settled> {
        let (first, last) = survey.numbers.into_inner();
        let lacking = block_in_place(|| self.lacking(&survey.rows))?;
        if self.is_dry() {
            return Ok(Settled { next: last + 1, witness: None, was_abandoned: false });
        }
        let stretch = Stretch { group, is_news: miss.is_news };
        let mut remainder = self.fetch_all(stretch, &lacking).await.map_err(Setback::Fatal)?;
        let next = remainder.first_untried.unwrap_or(last + 1);
        bookmark.gaps.settle(first..=next - 1, &remainder.owed, miss);

        remainder.owed.sort_unstable();
        let is_settled = |row: &&Row| row.number < next && remainder.owed.binary_search(&row.number).is_err();
        let witness = survey.rows.iter().rev().filter(is_settled).find_map(|row| Some((row.number, row.key()?)));
        Ok(Settled { next, witness, was_abandoned: remainder.was_abandoned })
    }
}

fn abandonment() -> Setback {
    Setback::Request(broken("the server failed at one article after another"))
}
