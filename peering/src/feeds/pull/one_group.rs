//! Pulls one group: first the articles after its resume point, then those that earlier runs missed.

use std::ops::RangeInclusive;

use compeer_protocol::{ArticleNumber, GroupName, ShortKey};
use compeer_store::Change;
use futures::{FutureExt, future::try_join};

use super::{
    connection_pool::Lease,
    context::Context,
    fetch::Fetcher,
    lacking::find_lacking,
    learning::Learner,
    missed::{Miss, MissedRange},
    reader::{ArticleList, GroupAnswer, RemoteArticle},
    resume_point::ResumePoint,
    retry::{FEW_TRIES, Failure},
    scan::Scan,
};
use crate::{
    base::host::{block_in_place, now},
    feeds::client::error::{ClientError, broken},
};

/// How the pull of one group ended.
pub(super) enum GroupOutcome {
    /// Nothing more is to be done in this run: the group was read to its end, or has gone, or the quota is used up.
    Done,
    /// The server refused the group, though the connection works.
    Refused(ClientError),
    /// Connections failed before the group could be selected.
    NotBegun(ClientError),
    /// Connections failed after the group had been selected.
    Interrupted(ClientError),
}

/// Pulls one group. An error means that no other group could be pulled either.
pub(super) async fn pull_group(context: &Context<'_>, group: &GroupName) -> Result<GroupOutcome, ClientError> {
    let numbers = match context.pool.with_retries(FEW_TRIES, |reader| select(reader, group)).await {
        Ok(GroupAnswer::Numbers(numbers)) => numbers,
        Ok(GroupAnswer::NoSuchGroup) => return Ok(GroupOutcome::Done),
        Ok(GroupAnswer::Refused(response)) => return Ok(GroupOutcome::Refused(response.unexpected("GROUP"))),
        Err(Failure::OneRequest(cause)) => return Ok(GroupOutcome::NotBegun(cause)),
        Err(Failure::Fatal(error)) => return Err(error),
    };
    match pull_numbers(context, group, numbers).await {
        Ok(()) => Ok(GroupOutcome::Done),
        Err(Failure::OneRequest(cause)) => Ok(GroupOutcome::Interrupted(cause)),
        Err(Failure::Fatal(error)) => Err(error),
    }
}

async fn select(mut reader: Lease<'_>, group: &GroupName) -> Result<GroupAnswer, ClientError> {
    let answer = reader.select(group).await?;
    reader.release();
    Ok(answer)
}

async fn pull_numbers(context: &Context<'_>, group: &GroupName, numbers: RangeInclusive<u64>) -> Result<(), Failure> {
    let (low, high) = numbers.into_inner();
    let mut point = checked_resume_point(context, group, low).await?;
    point.missed.begin_run(low..=point.last_tried);
    let missed_earlier = point.missed.all().to_vec();
    if !missed_earlier.is_empty() {
        point.save(context, group)?;
    }

    let mut pull = GroupPull { context, group, point };
    pull.pull_new_articles(high).await?;
    let mut is_complete = true;
    for range in missed_earlier {
        if !context.is_subscription || range.miss.is_due() {
            // Articles that break connections in one range must not keep the later ranges from being tried.
            is_complete &= pull.retry_missed(range).await?;
        }
    }
    if is_complete { Ok(()) } else { Err(too_many_broken_articles()) }
}

/// Loads the group's resume point. If the server's numbers may have changed their meaning, the group starts afresh.
async fn checked_resume_point(context: &Context<'_>, group: &GroupName, low: u64) -> Result<ResumePoint, Failure> {
    let saved = ResumePoint::load(context, group)?.unwrap_or_default();
    if low < saved.low {
        // The server now has older articles than it had before. Those must be taken as history, not as news.
        return Ok(ResumePoint { low, ..ResumePoint::default() });
    }
    if let Some((number, key)) = saved.known_article {
        match context.pool.with_retries(FEW_TRIES, |reader| key_at(reader, group, number)).await {
            Ok(found) if found == Some(key) => return Ok(ResumePoint { low, ..saved }),
            Ok(_) | Err(Failure::OneRequest(_)) => {}
            Err(fatal) => return Err(fatal),
        }
    }
    // The known article may only have been cancelled, so the articles that this node lacks still count as news.
    Ok(ResumePoint { low, has_caught_up: saved.has_caught_up, ..ResumePoint::default() })
}

async fn key_at(mut reader: Lease<'_>, group: &GroupName, number: u64) -> Result<Option<ShortKey>, ClientError> {
    reader.ensure_selected(group).await?;
    let article = reader.stat(number).await?;
    reader.release();
    Ok(article.as_ref().and_then(RemoteArticle::key))
}

fn too_many_broken_articles() -> Failure {
    Failure::OneRequest(broken("the server failed at one article after another"))
}

/// The pull of one group, which moves the group's resume point along as it goes.
struct GroupPull<'a> {
    context: &'a Context<'a>,
    group: &'a GroupName,
    point: ResumePoint,
}

/// How far a pull came in fetching the lacking articles of one list.
struct FetchOutcome {
    first_untried: u64,
    /// The number and key of the last listed article that was not missed. A later run can expect to find it again.
    known_article: Option<(u64, ShortKey)>,
    /// Whether fetching stopped because one article after another broke its connection.
    was_abandoned: bool,
}

impl GroupPull<'_> {
    /// Pulls the numbers after the resume point, up to `high`.
    async fn pull_new_articles(&mut self, high: u64) -> Result<(), Failure> {
        let numbers = self.point.low.max(self.point.last_tried + 1)..=high;
        if numbers.is_empty() {
            return Ok(());
        }
        self.reserve_numbers(high)?;
        let miss = Miss { age_in_runs: 0, is_news: self.point.has_caught_up };
        let last_found = self.point.known_article.map(|(number, _)| number);
        let mut scan = Scan::new(self.group, numbers, last_found);
        let context = self.context;
        let mut next_list = scan.next_list(context).await;
        let mut overview = Learner::default();
        while let Some(list) = next_list?.filter(|_| !context.reporter.is_quota_reached()) {
            overview.note(context, &list.articles);
            // The next articles are listed while these are fetched.
            let (outcome, listed) = try_join(self.fetch_lacking(list, miss), scan.next_list(context).map(Ok)).await?;
            next_list = listed;
            self.point.last_tried = outcome.first_untried - 1;
            if outcome.known_article.is_some() {
                self.point.known_article = outcome.known_article;
            }
            if outcome.first_untried > high {
                self.point.has_caught_up = true;
            }
            self.point.save(self.context, self.group)?;
            if outcome.was_abandoned {
                return Err(too_many_broken_articles());
            }
        }
        Ok(block_in_place(|| overview.learn(context, self.group))?)
    }

    /// If articles are to keep the server's numbers, this stops the node from giving those numbers to other articles.
    fn reserve_numbers(&self, high: u64) -> Result<(), Failure> {
        let context = self.context;
        let store = context.site.store();
        let Ok(high) = u32::try_from(high).map(ArticleNumber) else { return Ok(()) };
        if context.options.keep_numbers && !context.is_dry && high.can_be_kept() && !store.is_unlisted(self.group) {
            block_in_place(|| store.change(vec![Change::Reserve(self.group.clone(), high)], now()))?;
        }
        Ok(())
    }

    /// Asks again for articles that an earlier run missed. Returns false if too many of them broke their connections.
    async fn retry_missed(&mut self, range: MissedRange) -> Result<bool, Failure> {
        let mut scan = Scan::new(self.group, range.first..=range.last, None);
        while let Some(list) = scan.next_list(self.context).await? {
            if list.articles.is_empty() && range.miss.is_recent() {
                // The server may list these articles again later, so their numbers stay recorded as missed.
                continue;
            }
            let outcome = self.fetch_lacking(list, range.miss).await?;
            self.point.save(self.context, self.group)?;
            if outcome.was_abandoned {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Fetches the listed articles that this node lacks. Any that do not come are recorded as missed, with `miss`.
    async fn fetch_lacking(&mut self, list: ArticleList, miss: Miss) -> Result<FetchOutcome, Failure> {
        let (first, last) = list.numbers.into_inner();
        let lacking = block_in_place(|| find_lacking(self.context, &list.articles))?;
        if self.context.is_dry {
            return Ok(FetchOutcome { first_untried: last + 1, known_article: None, was_abandoned: false });
        }
        let fetcher = Fetcher::new(self.context, self.group, miss.is_news);
        let mut unfetched = fetcher.fetch_all(&lacking).await.map_err(Failure::Fatal)?;
        let first_untried = unfetched.first_untried.unwrap_or(last + 1);
        self.point.missed.record(first..=first_untried - 1, &unfetched.missed, miss);

        unfetched.missed.sort_unstable();
        let is_dealt_with = |number: u64| number < first_untried && unfetched.missed.binary_search(&number).is_err();
        let mut latest_first = list.articles.iter().rev().filter(|article| is_dealt_with(article.number));
        let known_article = latest_first.find_map(|article| Some((article.number, article.key()?)));
        Ok(FetchOutcome { first_untried, known_article, was_abandoned: unfetched.was_abandoned })
    }
}
