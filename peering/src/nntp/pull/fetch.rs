//! Fetches the articles that a pull has found to be lacking, within its rate and quota.

use std::time::Duration;

use compeer_protocol::{Article, Route, Source, nntp::Block};
use compeer_store::{Arrival, Origin, Outcome};
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::{Pull, Stretch, size};
use crate::{
    block_in_place,
    nntp::{
        client::Result,
        pool::survive,
        survey::{Reader, Row},
    },
};

const BATCH_ARTICLES: usize = 64;
const BATCH_BYTES: u64 = 2 << 20;
/// An article at which the connection breaks this often is left for another run.
const MAX_BREAKS: u32 = 3;

#[derive(Default)]
struct Haul {
    arrivals: Vec<Arrival>,
    bytes: u64,
    /// Something may be there that did not come.
    has_gap: bool,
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
    /// Fetches on several connections, and commits in the server's order. Gives whether a gap is left.
    pub(super) async fn fetch_all(&self, stretch: Stretch<'_>, mut rows: &[Row]) -> Result<bool> {
        let mut allowance =
            self.options.quota.map_or(u64::MAX, |quota| quota.as_u64().saturating_sub(self.report.lock().bytes));
        // Under a rate limit, about a second's worth is asked for at a time.
        let batch_bytes = self
            .options
            .rate
            .map_or(BATCH_BYTES, |rate| (rate.as_u64() / u64::from(self.options.connections)).clamp(1, BATCH_BYTES));
        let mut fetches = Vec::new();
        while let Some(batch) = next_batch(&mut rows, batch_bytes, &mut allowance) {
            fetches.push(self.fetch(stretch, batch));
        }
        let mut hauls = stream::iter(fetches).buffered(self.options.connections.into());
        let mut has_gap = !rows.is_empty();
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
            if rows.len() < before {
                (failures, breaks) = (0, 0);
            } else if was_asked {
                breaks += 1;
            }
            if breaks == MAX_BREAKS && error.is_passing() {
                (failures, breaks) = (0, 0);
                rows = &rows[1..];
                haul.has_gap = true;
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
