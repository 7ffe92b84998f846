//! Fetches and stores the articles that a pull has found to be lacking, within the pull's rate and quota.

use std::sync::atomic::{AtomicU32, Ordering};

use compeer_protocol::{Article, GroupName, Route, Source, nntp::Block};
use compeer_store::{Arrival, Origin, Outcome};
use futures::{StreamExt, stream};

use super::{
    connection_pool::Lease,
    context::Context,
    reader::RemoteArticle,
    retry::{Backoff, FEW_TRIES, Failure},
};
use crate::{
    base::host::block_in_place,
    feeds::client::error::{ClientError, Result, Shortfall},
};

/// A batch's commands are sent before any answer is read, so they must fit into the sockets' buffers.
const MAX_BATCH_ARTICLES: usize = 1024;
/// Up to this many articles are not worth sharing out among connections.
const MIN_BATCH_ARTICLES: usize = 64;
const BATCH_BYTES: u64 = 2 << 20;
/// A batch that has received more than this is stored early. That bounds its memory if the server understates sizes.
const MAX_UNSTORED_BYTES: u64 = 4 * BATCH_BYTES;
/// When this many articles in a row break their connections, the rest of the group is left for another run.
const MAX_BROKEN_ARTICLES: u32 = 8;

/// The articles that this node still lacks after an attempt to fetch them.
#[derive(Default)]
pub(super) struct Unfetched {
    /// The numbers of the articles that were asked for, but did not come or could not be stored.
    pub(super) missed: Vec<u64>,
    /// The lowest number that was not asked for, if fetching stopped early.
    pub(super) first_untried: Option<u64>,
    /// Whether fetching stopped because one article after another broke its connection.
    pub(super) was_abandoned: bool,
}

impl Unfetched {
    fn stop_at(&mut self, number: u64) {
        if self.first_untried.is_none_or(|first| number < first) {
            self.first_untried = Some(number);
        }
    }

    fn merge(&mut self, other: Self) {
        self.missed.extend(other.missed);
        self.was_abandoned |= other.was_abandoned;
        if let Some(number) = other.first_untried {
            self.stop_at(number);
        }
    }
}

/// Articles that are asked for together on one connection, and what has come of them so far.
#[derive(Default)]
struct Batch<'a> {
    /// The articles for which the server has not answered yet.
    pending: &'a [RemoteArticle],
    /// The articles that have come and are not stored yet, each with its number on the server.
    unstored: Vec<(u64, Arrival)>,
    unstored_bytes: u64,
    unfetched: Unfetched,
}

/// Divides the first of `articles` into batches, as far as their expected sizes fit into `quota_bytes`.
/// Returns the batches, and the articles that did not fit.
fn plan_batches(
    mut articles: &[RemoteArticle],
    batch_articles: usize,
    batch_bytes: u64,
    mut quota_bytes: u64,
) -> (Vec<Batch<'_>>, &[RemoteArticle]) {
    let mut batches = Vec::new();
    loop {
        let mut count = 0;
        let mut bytes = 0;
        for article in articles.iter().take(batch_articles) {
            if bytes >= batch_bytes || article.expected_bytes() > quota_bytes {
                break;
            }
            count += 1;
            bytes += article.expected_bytes();
            quota_bytes -= article.expected_bytes();
        }
        if count == 0 {
            return (batches, articles);
        }
        batches.push(Batch { pending: &articles[..count], ..Batch::default() });
        articles = &articles[count..];
    }
}

/// Fetches articles of one group by their numbers, or without a group by their ids.
pub(super) struct Fetcher<'a> {
    context: &'a Context<'a>,
    group: Option<&'a GroupName>,
    /// Whether the articles are stored as news that has just come, and not as history that is being backfilled.
    is_news: bool,
    /// How many articles in a row have been given up for breaking their connections, over all batches.
    broken_in_a_row: AtomicU32,
}

impl<'a> Fetcher<'a> {
    pub(super) fn new(context: &'a Context<'a>, group: &'a GroupName, is_news: bool) -> Self {
        Self { context, group: Some(group), is_news, broken_in_a_row: AtomicU32::new(0) }
    }

    pub(super) fn by_id(context: &'a Context<'a>) -> Self {
        Self { context, group: None, is_news: false, broken_in_a_row: AtomicU32::new(0) }
    }

    /// How `ARTICLE` is to name an article.
    fn name_of(&self, listed: &RemoteArticle) -> String {
        match (&listed.id, self.group) {
            (Some(id), None) => id.to_string(),
            _ => listed.number.to_string(),
        }
    }

    /// Fetches on several connections at once, and stores in the server's order. An error must end the whole pull.
    pub(super) async fn fetch_all(&self, mut articles: &[RemoteArticle]) -> Result<Unfetched> {
        let mut unfetched = Unfetched::default();
        // Articles that do not come use none of the quota, so more may fit into it after each round.
        while !articles.is_empty() && unfetched.first_untried.is_none() {
            let (batches, rest) =
                plan_batches(articles, self.batch_articles(articles.len()), self.batch_bytes(), self.quota_left());
            articles = rest;
            if batches.is_empty() {
                self.context.reporter.update(|report| report.quota_reached = true);
                unfetched.stop_at(articles[0].number);
            }
            let mut fetches = Vec::new();
            for batch in batches {
                fetches.push(self.fetch_batch(batch));
            }
            let mut results = stream::iter(fetches).buffered(self.context.options.connections.into());
            while let Some(result) = results.next().await {
                let mut batch = result?;
                self.store(&mut batch)?;
                unfetched.merge(batch.unfetched);
            }
        }
        Ok(unfetched)
    }

    /// Each batch costs a round trip, so there are as few as keep all connections busy.
    fn batch_articles(&self, lacking: usize) -> usize {
        // Commands with ids are long, so fewer fit into the buffers.
        let most = if self.group.is_some() { MAX_BATCH_ARTICLES } else { MIN_BATCH_ARTICLES };
        lacking.div_ceil(self.context.options.connections.into()).clamp(MIN_BATCH_ARTICLES, most)
    }

    /// Under a rate limit, the batches of all connections together hold about one second's worth of bytes.
    fn batch_bytes(&self) -> u64 {
        let options = self.context.options;
        match options.rate {
            Some(rate) => (rate.as_u64() / u64::from(options.connections)).clamp(1, BATCH_BYTES),
            None => BATCH_BYTES,
        }
    }

    fn quota_left(&self) -> u64 {
        match self.context.options.quota {
            Some(quota) => quota.as_u64().saturating_sub(self.context.reporter.bytes_received()),
            None => u64::MAX,
        }
    }

    /// Fetches a batch, on new connections if need be. An article that keeps breaking connections is skipped.
    async fn fetch_batch<'b>(&self, mut batch: Batch<'b>) -> Result<Batch<'b>> {
        let pool = &self.context.pool;
        let mut backoff = Backoff::default();
        while let Some(next) = batch.pending.first() {
            // The batch was planned to fit the quota, but by sizes that may have been guessed, or untrue.
            if self.quota_left() == 0 {
                self.context.reporter.update(|report| report.quota_reached = true);
                batch.unfetched.stop_at(next.number);
                break;
            }
            if self.broken_in_a_row.load(Ordering::Relaxed) >= MAX_BROKEN_ARTICLES {
                batch.unfetched.was_abandoned = true;
                batch.unfetched.stop_at(next.number);
                break;
            }
            let reader = match pool.lease(backoff.has_failed()).await {
                Ok(reader) => reader,
                Err(error) => {
                    self.store(&mut batch)?;
                    return Err(error);
                }
            };
            let pending_before = batch.pending.len();
            // After a failure the next article is asked for alone, so that a further failure can be blamed on it.
            let count = if backoff.has_failed() { 1 } else { pending_before };
            let result = self.request_articles(reader, count, &mut batch).await;
            if batch.pending.len() < pending_before {
                backoff = Backoff::default();
                self.broken_in_a_row.store(0, Ordering::Relaxed);
            }
            let Err(error) = result else { continue };
            match pool.prepare_retry(error, &mut backoff, FEW_TRIES).await {
                Ok(()) => {}
                Err(Failure::Fatal(error)) => return Err(error),
                Err(Failure::OneRequest(cause)) => {
                    self.note_missing(&batch.pending[0], &cause, &mut batch.unfetched);
                    batch.pending = &batch.pending[1..];
                    backoff = Backoff::default();
                    self.broken_in_a_row.fetch_add(1, Ordering::Relaxed);
                }
            }
        }
        Ok(batch)
    }

    /// Asks for the batch's first `count` pending articles at once. Each stops being pending when its answer is read.
    async fn request_articles(&self, mut reader: Lease<'_>, count: usize, batch: &mut Batch<'_>) -> Result<()> {
        let max_bytes = self.max_text_bytes();
        let requested = &batch.pending[..count];
        let commands: String = requested.iter().map(|listed| format!("ARTICLE {}\r\n", self.name_of(listed))).collect();
        if let Some(group) = self.group {
            reader.ensure_selected(group).await?;
        }
        reader.client.send(commands.as_bytes()).await?;
        for listed in requested {
            let response = reader.client.response().await?;
            if response.code == 220 {
                let text = match reader.client.block(max_bytes).await? {
                    Block::Whole(text) => text,
                    Block::TooLarge => Vec::new(),
                };
                // If the server sends another article than it listed, it has renumbered the group in the meantime.
                if listed.id.as_ref().is_some_and(|id| id.as_str() != response.word(1)) {
                    batch.unfetched.missed.push(listed.number);
                }
                // The text of an article that is too large is not kept, and counts as the largest size allowed.
                let bytes = if text.is_empty() { max_bytes as u64 } else { text.len() as u64 };
                batch.unstored_bytes += bytes;
                self.keep_if_wanted(text, listed.number, batch);
                self.context.reporter.update(|report| report.bytes += bytes);
                self.context.rate_limit.wait_after(bytes).await;
            } else if response.is_refusal() {
                self.note_missing(listed, &response.unexpected("ARTICLE"), &mut batch.unfetched);
            } else {
                return Err(response.unexpected("ARTICLE"));
            }
            batch.pending = &batch.pending[1..];
            if batch.unstored_bytes > MAX_UNSTORED_BYTES {
                self.store(batch)?;
            }
        }
        reader.release();
        Ok(())
    }

    fn max_text_bytes(&self) -> usize {
        self.context.site.settings().limits.sizes().text_bytes
    }

    fn note_missing(&self, listed: &RemoteArticle, cause: &ClientError, unfetched: &mut Unfetched) {
        let name = match &listed.id {
            Some(id) => id.to_string(),
            None => format!("{}:{}", self.group.map_or("", GroupName::as_str), listed.number),
        };
        unfetched.missed.push(listed.number);
        self.context.reporter.note_missing_article(Shortfall { name, cause: cause.to_string() });
    }

    /// Adds a received article to those that the batch will store, unless it is malformed, too large or not wanted.
    fn keep_if_wanted(&self, text: Vec<u8>, number: u64, batch: &mut Batch<'_>) {
        let context = self.context;
        let article = match Article::parse(text) {
            Ok(article) if article.bytes().len() <= self.max_text_bytes() => article,
            _ => {
                context.reporter.update(|report| report.refused += 1);
                return;
            }
        };
        // An `@` pattern bars every article that is cross-posted to a group that it matches.
        let patterns = &context.options.groups;
        let is_barred = (patterns.has_poison() || self.group.is_none()) && !patterns.admits(article.groups());
        if is_barred || !context.scope.has_day(article.day()) {
            context.reporter.update(|report| report.refused += u64::from(self.group.is_none()));
            return;
        }
        let source = Source::new(Route::Pull, &context.address.host);
        let origin = Origin { source, live: self.is_news, grade: context.options.grade };
        let mut arrival = Arrival::new(article, origin, context.scope.clone());
        if context.options.keep_numbers {
            arrival = arrival.keeping_numbers();
        }
        batch.unstored.push((number, arrival));
    }

    /// Stores the articles that the batch has received so far, and counts the outcomes in the pull's report.
    fn store(&self, batch: &mut Batch<'_>) -> Result<()> {
        let Context { site, reporter, .. } = self.context;
        batch.unstored_bytes = 0;
        let (numbers, arrivals): (Vec<_>, Vec<_>) = std::mem::take(&mut batch.unstored).into_iter().unzip();
        let outcomes = block_in_place(|| {
            site.check_space()?;
            site.admit(arrivals)
        })?;
        let mut stored = 0;
        let mut declined = 0;
        let mut put_off = 0;
        for (number, outcome) in numbers.into_iter().zip(outcomes) {
            match outcome {
                Outcome::Stored | Outcome::Preferred => stored += 1,
                Outcome::Duplicate | Outcome::Variant | Outcome::Removed => {}
                Outcome::Declined => declined += 1,
                // The store has no room for the article now. That may change, so a later run asks for it again.
                _ => {
                    put_off += 1;
                    batch.unfetched.missed.push(number);
                }
            }
        }
        reporter.update(|report| {
            report.fetched += stored;
            report.refused += declined + put_off;
        });
        reporter.note_put_off(put_off);
        Ok(())
    }
}
