//! Pulls once from a news server, and starts, changes or ends a subscription to it.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;
use compeer_peering::nntp::{ClientError, Pull, PullOptions, PullReport, ServerAddress, Shortfalls};
use compeer_protocol::{Grade, MessageId, Wildmat};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{login::LoginFlags, operation::Operation, part::Part};
use crate::service::{
    config::{
        sections::{remove_section, set_section},
        settings::MAX_CONNECTIONS_PER_SERVER,
    },
    node::Node,
    progress::{Progress, Watcher},
    text::counted,
};

/// A pull of no more than this leaves the pack open, since a pack for a few articles would cost more than it saves.
const SEAL_ABOVE_BYTES: u64 = 1 << 20;

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct PullRequest {
    /// nntp://HOST:PORT, or nntps://HOST for TLS from the start
    server: ServerAddress,
    #[command(flatten)]
    part: Part,
    #[command(flatten)]
    login: LoginFlags,
    /// The most connections to open [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_CONNECTIONS_PER_SERVER)))]
    connections: Option<u8>,
    /// Fetch no more than this in a second, such as 500KiB
    #[arg(long, value_name = "SIZE")]
    rate: Option<ByteSize>,
    /// Stop after this much, such as 2GiB; the next run goes on from there
    #[arg(long, value_name = "SIZE")]
    quota: Option<ByteSize>,
    /// How free of spam the server is: good, mixed or bad [default: mixed]
    #[arg(long)]
    grade: Option<Grade>,
    /// Keep the server's article numbers, when this node is to replace it
    #[arg(long)]
    keep_numbers: bool,
    /// Ask only for the Message-IDs in this file, one a line; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["subscribe", "unsubscribe"])]
    #[serde(skip)]
    pub(crate) ids: Option<PathBuf>,
    /// Only show how much is lacking
    #[arg(long, conflicts_with = "subscribe")]
    pub(crate) dry_run: bool,
    /// Also have `compeer serve` pull again and again, with these flags in place of any earlier ones
    #[arg(long)]
    subscribe: bool,
    /// Add --groups to those that the subscription has, and keep its other flags where none is given
    #[arg(long, requires_all = ["subscribe", "groups"])]
    add: bool,
    /// Seconds between the pulls of a subscription [default: 600]
    #[arg(long, value_name = "SECONDS", requires = "subscribe", value_parser = clap::value_parser!(u32).range(1..))]
    every: Option<u32>,
    /// End the subscription to this server, and pull nothing
    #[arg(long, conflicts_with_all = ["subscribe", "dry_run"])]
    pub(crate) unsubscribe: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Pulled {
    #[serde(flatten)]
    pub(crate) report: PullReport,
    #[serde(flatten)]
    pub(crate) shortfalls: Shortfalls,
    pub(crate) free_bytes: u64,
    /// The groups of the subscription, if this pull has made or changed one.
    pub(crate) subscribed: Option<Wildmat>,
    /// The groups of the earlier subscription, if the new one lacks any of their patterns.
    pub(crate) replaced: Option<Wildmat>,
}

impl Operation for PullRequest {
    type Response = Pulled;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Pulled> {
        let Self { dry_run, subscribe, unsubscribe, .. } = self;
        let server = self.server.clone();
        let section = server.to_string();
        let earlier = node.config().subscriptions.get(&server).cloned();
        if unsubscribe {
            ensure!(earlier.is_some(), "there is no subscription to {server}: see `compeer status`");
            block_in_place(|| node.edit_config(|document| remove_section(document, "subscriptions", &section)))?;
            return Ok(Pulled::default());
        }

        let options = self.into_options(earlier.as_ref())?;
        let (report, shortfalls) = pull(node, &server, &options, dry_run, watcher).await?;
        if report.bytes > SEAL_ABOVE_BYTES {
            block_in_place(|| node.store().seal())?;
        }
        let failed_wholly = shortfalls.groups_failed > 0 && report.groups_done == 0 && report.fetched == 0;
        let mut pulled = Pulled { report, shortfalls, free_bytes: node.store().free_bytes()?, ..Pulled::default() };
        if subscribe && !failed_wholly {
            block_in_place(|| node.edit_config(|document| set_section(document, "subscriptions", &section, &options)))?;
            pulled.replaced =
                earlier.map(|earlier| earlier.groups).filter(|old| !has_patterns_of(&options.groups, old));
            pulled.subscribed = Some(options.groups);
        }
        Ok(pulled)
    }
}

/// A pull that asks for articles by their ids.
#[derive(Serialize, Deserialize)]
pub(crate) struct PullIds(pub(crate) PullRequest, pub(crate) Vec<MessageId>);

impl Operation for PullIds {
    type Response = Pulled;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Pulled> {
        let Self(request, ids) = self;
        let (server, dry_run) = (request.server.clone(), request.dry_run);
        let options = request.into_options(None)?;
        let on_report = |report: &PullReport| {
            watcher(Progress::Count { done: report.fetched + report.missing + report.refused, total: report.lacking })
        };
        let failure = |error| anyhow!("{server}: {error}");
        let pull = Pull::start(&node.site, &server, &options, &on_report).await.map_err(failure)?;
        let pull = if dry_run { pull.dry() } else { pull };
        let (report, shortfalls) = pull.run_for_ids(ids).await.map_err(failure)?;
        Ok(Pulled { report, shortfalls, free_bytes: node.store().free_bytes()?, ..Pulled::default() })
    }
}

impl PullRequest {
    /// Fills in the flags that were not given: from the `earlier` subscription with `--add`, or else from the defaults.
    fn into_options(self, earlier: Option<&PullOptions>) -> Result<PullOptions> {
        ensure!(self.rate.is_none_or(|rate| rate >= ByteSize::kib(1)), "--rate must be at least 1KiB");
        let mut part = self.part;
        let mut base = PullOptions::default();
        if self.add
            && let Some(earlier) = earlier
        {
            base = earlier.clone();
            part.groups = join_patterns(&base.groups, &part.groups)?;
            part.since = part.since.or(base.since);
            part.until = part.until.or(base.until);
        }
        part.check_dates()?;
        Ok(PullOptions {
            groups: part.groups,
            since: part.since,
            until: part.until,
            connections: self.connections.unwrap_or(base.connections),
            rate: self.rate.or(base.rate),
            quota: self.quota.or(base.quota),
            grade: self.grade.unwrap_or(base.grade),
            keep_numbers: self.keep_numbers || base.keep_numbers,
            every_s: self.every.unwrap_or(base.every_s),
            credentials: self.login.applied_to(base.credentials),
        })
    }
}

async fn pull(
    node: &Node,
    server: &ServerAddress,
    options: &PullOptions,
    dry_run: bool,
    watcher: Watcher<'_>,
) -> Result<(PullReport, Shortfalls)> {
    let backfill = node.backfills.begin(server);
    let latest_report = Mutex::new(PullReport::default());
    let on_report = |report: &PullReport| {
        latest_report.lock().clone_from(report);
        let progress = Progress::Pull(report.clone());
        backfill.record(&progress);
        watcher(progress);
    };
    let outcome = match Pull::start(&node.site, server, options, &on_report).await {
        Ok(pull) if dry_run => pull.dry().run_and_tell().await,
        Ok(pull) => pull.run_and_tell().await,
        Err(error) => Err(error),
    };
    outcome.map_err(|error| describe_failure(server, &error, &latest_report.lock()))
}

fn describe_failure(server: &ServerAddress, error: &ClientError, report: &PullReport) -> anyhow::Error {
    if report.groups == 0 {
        return anyhow!("{server}: {error}");
    }
    anyhow!(
        "{server}: {error}. It fetched {}, and did not finish {} of {}: run this again to go on",
        counted(report.fetched, "article"),
        report.groups - report.groups_done,
        counted(report.groups, "group")
    )
}

fn patterns(groups: &Wildmat) -> Vec<String> {
    groups.to_string().split(',').map(String::from).collect()
}

fn has_patterns_of(groups: &Wildmat, other: &Wildmat) -> bool {
    let own = patterns(groups);
    groups.matches_everything() || patterns(other).iter().all(|pattern| own.contains(pattern))
}

/// Appends one wildmat to another. The last pattern that matches decides, so one that is in both keeps its later place.
fn join_patterns(earlier: &Wildmat, later: &Wildmat) -> Result<Wildmat> {
    let later = patterns(later);
    let mut all = patterns(earlier);
    all.retain(|pattern| !later.contains(pattern));
    all.extend(later);
    Ok(all.join(",").parse()?)
}
