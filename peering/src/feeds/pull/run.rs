//! Starts a pull, and takes it through all its groups.

use std::{collections::HashSet, io, time::Duration};

use compeer_protocol::{Edition, GroupName, MessageId, Scope};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    connection_pool::ConnectionPool,
    context::Context,
    fetch::Fetcher,
    one_group::{GroupOutcome, pull_group},
    options::PullOptions,
    rate_limit::RateLimit,
    reader::RemoteArticle,
    report::{PullReport, Reporter, Shortfalls},
    wanted_groups,
};
use crate::{
    base::{
        host::block_in_place,
        settings::endpoint::{Endpoint, ServerAddress},
    },
    feeds::client::error::{ClientError, Result, Shortfall},
    intake::site::Site,
};

/// When connections fail in this many groups in a row, the whole server is at fault and the pull ends.
const MAX_BROKEN_GROUPS: u32 = 32;
/// A pull waits this long before its second try at the groups that it could not enter.
const PAUSE_BEFORE_SECOND_ROUND: Duration = Duration::from_secs(2);

/// One run of fetching articles from a server, as a newsreader does.
pub struct Pull<'a> {
    context: Context<'a>,
}

impl<'a> Pull<'a> {
    /// Connects to the server. During the run, `watcher` is called with the report whenever that is updated.
    pub async fn start(
        site: &'a Site,
        address: &'a ServerAddress,
        options: &'a PullOptions,
        watcher: &'a (dyn Fn(&PullReport) + Send + Sync),
    ) -> Result<Self> {
        let days = Scope { since: options.since, until: options.until, ..Scope::of(Edition::Raw) };
        let scope = days.in_groups(&options.groups).into();
        let endpoint = Endpoint { address: address.clone(), credentials: options.credentials.clone() };
        let pool = ConnectionPool::open(endpoint, options.connections.into()).await?;
        let context = Context {
            site,
            address,
            options,
            scope,
            pool,
            reporter: Reporter::new(watcher),
            rate_limit: RateLimit::new(options.rate),
            is_subscription: false,
            is_dry: false,
            met_in_dry_run: Mutex::default(),
        };
        Ok(Self { context })
    }

    /// Marks the pull as one run of a subscription. Those runs ask less and less often for an article that the server
    /// would not give, whereas any other pull asks for all such articles again.
    pub fn of_subscription(mut self) -> Self {
        self.context.is_subscription = true;
        self
    }

    /// Makes the pull a dry run, which only counts the articles that this node lacks.
    pub fn dry(mut self) -> Self {
        self.context.is_dry = true;
        self
    }

    /// Runs the pull as [`run_and_tell`](Self::run_and_tell) does, but fails at the end if a group could not be read.
    pub async fn run(self) -> Result<PullReport> {
        let (report, shortfalls) = self.run_and_tell().await?;
        match shortfalls.first_failed.into_iter().next() {
            Some(group) => Err(ClientError::UnreadGroup(group)),
            None => Ok(report),
        }
    }

    /// Runs the pull. It skips any article or group that it cannot get, and reports those.
    /// It fails only if the whole server or this node's disk does.
    ///
    /// The articles that were stored before a failure stay stored, and the next run goes on from there.
    pub async fn run_and_tell(self) -> Result<(PullReport, Shortfalls)> {
        let result = self.pull_all_groups().await;
        self.context.pool.close_idle().await;
        result?;
        Ok(self.context.reporter.finish())
    }

    /// Asks for those of these articles that this node lacks, in place of going through groups.
    /// The report counts an article that the server does not have as missing.
    pub async fn run_for_ids(self, ids: Vec<MessageId>) -> Result<(PullReport, Shortfalls)> {
        let result = self.pull_ids(ids).await;
        self.context.pool.close_idle().await;
        result?;
        Ok(self.context.reporter.finish())
    }

    async fn pull_ids(&self, ids: Vec<MessageId>) -> Result<()> {
        let context = &self.context;
        let lacking = block_in_place(|| self.lacking_among(ids))?;
        context.reporter.update(|report| {
            report.lacking = lacking.len() as u64;
            report.lacking_bytes = lacking.iter().map(RemoteArticle::expected_bytes).sum();
        });
        if context.is_dry {
            return Ok(());
        }
        let unfetched = Fetcher::by_id(context).fetch_all(&lacking).await?;
        if unfetched.was_abandoned {
            return Err(ClientError::Broken(io::Error::other("at one article after another")));
        }
        Ok(())
    }

    fn lacking_among(&self, ids: Vec<MessageId>) -> Result<Vec<RemoteArticle>> {
        let mut seen = HashSet::new();
        let mut lacking = Vec::new();
        for id in ids {
            let key = id.key().short();
            let is_new = seen.insert(key);
            if is_new && !self.context.site.store().knows(key)? {
                lacking.push(RemoteArticle::new(lacking.len() as u64, Some(id)));
            }
        }
        Ok(lacking)
    }

    async fn pull_all_groups(&self) -> Result<()> {
        let groups = wanted_groups::prepare(&self.context).await?;
        let postponed = self.pull_round(groups, Round::First).await?;
        if !postponed.is_empty() {
            // The cause may lie in the session and not in the groups, so the second round gets new connections.
            self.context.pool.close_idle().await;
            sleep(PAUSE_BEFORE_SECOND_ROUND).await;
            self.pull_round(postponed, Round::Second).await?;
        }
        Ok(())
    }

    /// Pulls each group in turn. The first round returns the groups that it could not enter.
    async fn pull_round(&self, groups: Vec<GroupName>, round: Round) -> Result<Vec<GroupName>> {
        let reporter = &self.context.reporter;
        let mut postponed = Vec::new();
        let mut broken_in_a_row = 0;
        for group in groups {
            if reporter.is_quota_reached() {
                break;
            }
            let outcome = pull_group(&self.context, &group).await?;
            match outcome {
                GroupOutcome::Done | GroupOutcome::Refused(_) => broken_in_a_row = 0,
                GroupOutcome::NotBegun(_) | GroupOutcome::Interrupted(_) => broken_in_a_row += 1,
            }
            match outcome {
                GroupOutcome::Done => {
                    if !reporter.is_quota_reached() {
                        reporter.update(|report| report.groups_done += 1);
                    }
                }
                GroupOutcome::NotBegun(cause) | GroupOutcome::Interrupted(cause)
                    if broken_in_a_row == MAX_BROKEN_GROUPS =>
                {
                    return Err(cause);
                }
                GroupOutcome::Refused(_) | GroupOutcome::NotBegun(_) if round == Round::First => postponed.push(group),
                GroupOutcome::Refused(cause) | GroupOutcome::NotBegun(cause) | GroupOutcome::Interrupted(cause) => {
                    reporter.note_failed_group(Shortfall { name: group.to_string(), cause: cause.to_string() });
                }
            }
        }
        Ok(postponed)
    }
}

/// A group that a pull cannot enter in its first round gets one more try, after all the other groups.
#[derive(Clone, Copy, PartialEq)]
enum Round {
    First,
    Second,
}
