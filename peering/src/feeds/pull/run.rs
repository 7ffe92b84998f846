//! Starts a pull, and takes it through all its groups.

use std::time::Duration;

use compeer_protocol::{Edition, GroupName, Scope};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::{
    context::Pull,
    group::Visit,
    options::PullOptions,
    pool::Pool,
    report::{PullReport, Shortfalls},
};
use crate::{
    base::settings::endpoint::{Endpoint, ServerAddress},
    feeds::client::error::{ClientError, Result, Shortfall},
    intake::site::Site,
};

/// When connections fail in so many groups in a row, the fault is the server's and the pull ends.
const MAX_BROKEN_GROUPS: u32 = 32;
/// Before the groups that could not be entered are tried once more.
const BEFORE_SECOND_ROUND: Duration = Duration::from_secs(2);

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
            Some(group) => Err(ClientError::UnreadGroup(group)),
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
}
