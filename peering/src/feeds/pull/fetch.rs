//! Fetches the articles that a pull has found to be lacking, within its rate and quota.

use std::{
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use compeer_protocol::{Article, Route, Source, nntp::Block};
use compeer_store::{Arrival, Origin, Outcome};
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::{
    context::{Pull, Stretch, size},
    pool::{FEW_TRIES, Failures, Lease, Setback},
    survey::Row,
};
use crate::{
    base::host::block_in_place,
    feeds::client::error::{ClientError, Result, Shortfall},
};

const BATCH_ARTICLES: usize = 64;
const BATCH_BYTES: u64 = 2 << 20;
/// When so many articles in a row break their connections, the rest of the group is left for another run.
const MAX_BROKEN_ARTICLES: u32 = 8;

/// What is left to do of some rows.
#[derive(Default)]
pub(super) struct Remainder {
    /// The numbers of the articles that were asked for, and are not here.
    pub(super) owed: Vec<u64>,
    /// Where fetching stopped, if it did so early.
    pub(super) first_untried: Option<u64>,
    /// Whether it stopped because of broken connections.
    pub(super) was_abandoned: bool,
}

impl Remainder {
    fn stop_at(&mut self, number: u64) {
        self.first_untried = Some(self.first_untried.unwrap_or(number).min(number));
    }

    fn add(&mut self, other: Self) {
        self.owed.extend(other.owed);
        self.was_abandoned |= other.was_abandoned;
        if let Some(number) = other.first_untried {
            self.stop_at(number);
        }
    }
}

/// What one batch has brought.
#[derive(Default)]
struct Haul {
    /// Those not yet committed, with their numbers on the server.
    arrivals: Vec<(u64, Arrival)>,
    bytes: u64,
    remainder: Remainder,
}

/// Takes the next batch from the front of `rows`, and its size from the `allowance`.
fn next_batch<'a>(rows: &mut &'a [Row], batch_bytes: u64, allowance: &mut u64) -> Option<&'a [Row]> {
    let (mut count, mut bytes) = (0, 0);
    for row in rows.iter().take(BATCH_ARTICLES) {
        if bytes >= batch_bytes || size(row) > *allowance {
            break;
        }
        count += 1;
        bytes += size(row);
        *allowance -= size(row);
    }
    rows.split_off(..count).filter(|batch| !batch.is_empty())
}

impl Pull<'_> {
    /// Fetches on several connections, and commits in the server's order. Fails only if the pull must end.
    pub(super) async fn fetch_all(&self, stretch: Stretch<'_>, mut rows: &[Row]) -> Result<Remainder> {
        // Under a rate limit, about a second's worth is asked for at a time.
        let batch_bytes = match self.options.rate {
            Some(rate) => (rate.as_u64() / u64::from(self.options.connections)).clamp(1, BATCH_BYTES),
            None => BATCH_BYTES,
        };
        let broken_in_a_row = AtomicU32::new(0);
        let mut remainder = Remainder::default();
        // Articles that do not come use none of the quota, so there may be room for more after a round.
        while !rows.is_empty() && remainder.first_untried.is_none() {
            let mut allowance = self.quota_left();
            let mut fetches = Vec::new();
            while let Some(batch) = next_batch(&mut rows, batch_bytes, &mut allowance) {
                fetches.push(self.fetch(stretch, batch, &broken_in_a_row));
            }
            if fetches.is_empty() {
                self.update(|report| report.quota_reached = true);
                remainder.stop_at(rows[0].number);
            }
            let mut hauls = stream::iter(fetches).buffered(self.options.connections.into());
            while let Some(mut haul) = hauls.next().await.transpose()? {
                self.commit(&mut haul)?;
                remainder.add(haul.remainder);
            }
        }
        Ok(remainder)
    }

    fn quota_left(&self) -> u64 {
        match self.options.quota {
            Some(quota) => quota.as_u64().saturating_sub(self.report.lock().bytes),
            None => u64::MAX,
        }
    }

    async fn fetch(&self, stretch: Stretch<'_>, mut rows: &[Row], broken_in_a_row: &AtomicU32) -> Result<Haul> {
        let mut haul = Haul::default();
        let mut failures = Failures::default();
        while let Some(first) = rows.first() {
            // The server's sizes may be unknown, or untrue.
            if self.quota_left() == 0 {
                self.update(|report| report.quota_reached = true);
                haul.remainder.stop_at(first.number);
                break;
            }
            if broken_in_a_row.load(Ordering::Relaxed) >= MAX_BROKEN_ARTICLES {
                haul.remainder.was_abandoned = true;
                haul.remainder.stop_at(first.number);
                break;
            }
            let reader = match self.pool.lease(failures.any()).await {
                Ok(reader) => reader,
                Err(error) => {
                    self.commit(&mut haul)?;
                    return Err(error);
                }
            };
            // After a failure one article is asked for alone, so that no other is blamed for what it does.
            let asked = if failures.any() { &rows[..1] } else { rows };
            let mut unanswered = asked;
            let fetched = self.fetch_on(reader, stretch, &mut unanswered, &mut haul).await;
            if unanswered.len() < asked.len() {
                rows = &rows[asked.len() - unanswered.len()..];
                failures = Failures::default();
                broken_in_a_row.store(0, Ordering::Relaxed);
            }
            let Err(error) = fetched else { continue };
            match self.pool.recover(error, &mut failures, FEW_TRIES).await {
                Ok(()) => {}
                Err(Setback::Fatal(error)) => return Err(error),
                Err(Setback::Request(cause)) => {
                    self.miss(stretch, &rows[0], &cause, &mut haul);
                    rows = &rows[1..];
                    failures = Failures::default();
                    broken_in_a_row.fetch_add(1, Ordering::Relaxed);
                }
            }
        }
        Ok(haul)
    }

    /// Takes each row that is answered from the front of `rows`.
    async fn fetch_on(
        &self,
        mut reader: Lease<'_>,
        stretch: Stretch<'_>,
        rows: &mut &[Row],
        haul: &mut Haul,
    ) -> Result<()> {
        let max_bytes = self.site.settings().limits.sizes().text_bytes;
        let commands: String = rows.iter().map(|row| format!("ARTICLE {}\r\n", row.number)).collect();
        reader.enter(stretch.group).await?;
        reader.client.send(commands.as_bytes()).await?;
        while let [row, rest @ ..] = *rows {
            let response = reader.client.response().await?;
            if response.code == 220 {
                let text = match reader.client.block(max_bytes).await? {
                    Block::Whole(text) => text,
                    Block::TooLarge => Vec::new(),
                };
                // If it is another, the group has been renumbered since the overview.
                if row.id.as_ref().is_some_and(|id| id.as_str() != response.word(1)) {
                    haul.remainder.owed.push(row.number);
                }
                let bytes = if text.is_empty() { max_bytes } else { text.len() } as u64;
                haul.bytes += bytes;
                self.take(text, row, stretch, haul);
                self.pace(bytes).await;
            } else if response.is_refusal() {
                self.miss(stretch, row, &response.unexpected("ARTICLE"), haul);
            } else {
                return Err(response.unexpected("ARTICLE"));
            }
            *rows = rest;
            if haul.bytes > 4 * BATCH_BYTES {
                self.commit(haul)?;
            }
        }
        reader.release();
        Ok(())
    }

    fn miss(&self, stretch: Stretch<'_>, row: &Row, cause: &ClientError, haul: &mut Haul) {
        let name = match &row.id {
            Some(id) => id.to_string(),
            None => format!("{}:{}", stretch.group, row.number),
        };
        haul.remainder.owed.push(row.number);
        self.shortfalls.lock().name_missing(Shortfall { name, cause: cause.to_string() });
        self.update(|report| report.missing += 1);
    }

    fn take(&self, text: Vec<u8>, row: &Row, stretch: Stretch<'_>, haul: &mut Haul) {
        let max_bytes = self.site.settings().limits.sizes().text_bytes;
        match Article::parse(text).ok().filter(|article| article.bytes().len() <= max_bytes) {
            Some(article) if self.scope.has_day(article.day()) && self.is_unpoisoned(&article) => {
                let source = Source::new(Route::Pull, &self.address.host);
                let arrival = Arrival::new(
                    article,
                    Origin { source, live: stretch.is_news, grade: self.options.grade },
                    self.scope.clone(),
                );
                let arrival = if self.options.keep_numbers { arrival.keeping_numbers() } else { arrival };
                haul.arrivals.push((row.number, arrival));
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
        let (numbers, arrivals): (Vec<_>, Vec<_>) = std::mem::take(&mut haul.arrivals).into_iter().unzip();
        let outcomes = block_in_place(|| self.site.check_space().and_then(|()| self.site.admit(arrivals)))?;
        let mut fetched = 0;
        let mut declined = 0;
        let mut put_off = 0;
        for (number, outcome) in numbers.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Stored => fetched += 1,
                Outcome::Duplicate | Outcome::Variant | Outcome::Preferred | Outcome::Removed => {}
                Outcome::Declined => declined += 1,
                // The store has no room for it, which may change.
                _ => {
                    put_off += 1;
                    haul.remainder.owed.push(number);
                }
            }
        }
        self.update(|report| {
            report.fetched += fetched;
            report.refused += declined + put_off;
        });
        self.shortfalls.lock().put_off += put_off;
        Ok(())
    }
}
