use std::fmt;

use anyhow::{Result, anyhow, ensure};
use bytesize::ByteSize;
use compeer_peering::nntp::{ClientError, Pull, PullOptions, PullReport, ServerAddress, Shortfall, Shortfalls};
use compeer_protocol::{Grade, Wildmat};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::block_in_place;

use super::{join::Estimate, login, part::Part};
use crate::{
    cli::terminal::{Output, progress_bar, remark},
    control::{Control, request::Request},
    service::{
        config::MAX_CONNECTIONS,
        node::Node,
        progress::{Progress, Watcher},
        subscriptions,
        text::{counted, failed_groups},
    },
};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    /// nntp://HOST:PORT, or nntps://HOST for TLS from the start
    pub(crate) server: ServerAddress,
    #[command(flatten)]
    part: Part,
    #[command(flatten)]
    login: login::Args,
    /// The most connections to open [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_CONNECTIONS)))]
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
    /// Only show how much is lacking
    #[arg(long, conflicts_with = "subscribe")]
    dry_run: bool,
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
    unsubscribe: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Pulled {
    #[serde(flatten)]
    report: PullReport,
    #[serde(flatten)]
    shortfalls: Shortfalls,
    free_bytes: u64,
    /// The groups that the subscription follows, if this pull has made or changed one.
    subscribed: Option<Wildmat>,
    /// The groups that it followed before, unless it still has all their patterns.
    replaced: Option<Wildmat>,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    let Args { dry_run, unsubscribe, .. } = args;
    let bar = progress_bar("Pulling", "{pos}/{len} groups, {prefix}");
    let pulled: Pulled = node.call_watching(Request::Pull(Box::new(args)), &|progress| progress.show(&bar)).await?;
    drop(bar);
    if unsubscribe {
        return output.show_as(&json!({ "fetched": 0 }), "The subscription has ended.");
    }
    pulled.make_remarks();
    let PullReport { lacking, lacking_bytes, .. } = pulled.report;
    if dry_run {
        output.show_as(&pulled, Estimate { articles: lacking, bytes: lacking_bytes, free_bytes: pulled.free_bytes })?;
    } else {
        output.show(&pulled)?;
    }
    ensure!(
        pulled.shortfalls.groups_failed == 0,
        "{}: run this again later, or leave a group out with --groups '...,!NAME'",
        failed_groups(&pulled.shortfalls)
    );
    Ok(())
}

pub(crate) async fn carry_out(node: &Node, args: Args, watcher: Watcher<'_>) -> Result<Pulled> {
    let Args { dry_run, subscribe, .. } = args;
    let server = args.server.clone();
    let earlier = node.config().subscriptions.get(&server).cloned();
    if args.unsubscribe {
        ensure!(earlier.is_some(), "there is no subscription to {server}: see `compeer status`");
        subscriptions::save(node, &server, None)?;
        return Ok(Pulled::default());
    }
    let options = args.into_options(earlier.clone())?;

    let so_far = Mutex::new(PullReport::default());
    let watch = |report: &PullReport| {
        so_far.lock().clone_from(report);
        watcher(Progress::Pull(report.clone()));
    };
    let pull = async {
        let pull = Pull::start(&node.site, &server, &options, &watch).await?;
        if dry_run { pull.dry().run_and_tell().await } else { pull.run_and_tell().await }
    };
    let (report, shortfalls) = pull.await.map_err(|error| failure(&server, &error, &so_far.lock()))?;

    // A pack of its own for a handful of articles would cost more than it saves.
    if report.bytes > 1 << 20 {
        block_in_place(|| node.store().seal())?;
    }
    let got_nothing = shortfalls.groups_failed > 0 && report.groups_done == 0 && report.fetched == 0;
    let mut pulled = Pulled { report, shortfalls, free_bytes: node.store().free_bytes()?, ..Pulled::default() };
    if subscribe && !got_nothing {
        subscriptions::save(node, &server, Some(&options))?;
        pulled.replaced = earlier.map(|earlier| earlier.groups).filter(|old| !has_patterns_of(&options.groups, old));
        pulled.subscribed = Some(options.groups);
    }
    Ok(pulled)
}

impl Args {
    /// `earlier` is the subscription that there is to the server.
    fn into_options(self, earlier: Option<PullOptions>) -> Result<PullOptions> {
        ensure!(self.rate.is_none_or(|rate| rate >= ByteSize::kib(1)), "--rate must be at least 1KiB");
        let mut part = self.part;
        let mut base = PullOptions::default();
        if self.add
            && let Some(earlier) = earlier
        {
            base = earlier;
            part.groups = joined(&base.groups, &part.groups)?;
            part.since = part.since.or(base.since);
            part.until = part.until.or(base.until);
        }
        part.scope()?;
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
            credentials: self.login.over(base.credentials),
        })
    }
}

fn patterns(groups: &Wildmat) -> Vec<String> {
    groups.to_string().split(',').map(String::from).collect()
}

fn has_patterns_of(groups: &Wildmat, other: &Wildmat) -> bool {
    let own = patterns(groups);
    groups.matches_everything() || patterns(other).iter().all(|pattern| own.contains(pattern))
}

/// The last pattern that matches decides, so one that is in both is kept only in its later place.
fn joined(earlier: &Wildmat, later: &Wildmat) -> Result<Wildmat> {
    let later = patterns(later);
    let mut all = patterns(earlier);
    all.retain(|pattern| !later.contains(pattern));
    all.extend(later);
    Ok(all.join(",").parse()?)
}

fn failure(server: &ServerAddress, error: &ClientError, so_far: &PullReport) -> anyhow::Error {
    if so_far.groups == 0 {
        return anyhow!("{server}: {error}");
    }
    anyhow!(
        "{server}: {error}. It fetched {}, and did not finish {} of {}: run this again to go on",
        counted(so_far.fetched, "article"),
        so_far.groups - so_far.groups_done,
        counted(so_far.groups, "group")
    )
}

impl Pulled {
    fn make_remarks(&self) {
        if self.report.groups == 0 {
            remark("Warning: the server has no articles in any group that --groups names.");
        }
        if self.shortfalls.too_many_groups {
            remark(
                "Warning: the server lists more groups than one pull takes: pull the rest with a narrower --groups.",
            );
        }
        if let Some(groups) = &self.subscribed {
            remark(format_args!("Subscribed: `compeer serve` will pull {groups} again and again."));
        }
        if let Some(groups) = &self.replaced {
            remark(format_args!(
                "Warning: this replaces the subscription to {groups}. To follow those too, pull again with \
                 --subscribe --add --groups '{groups}'."
            ));
        }
        if self.report.binary_groups > 0 {
            let groups = counted(self.report.binary_groups, "binary group");
            remark(format_args!("Left out {groups}: name them in --groups to get them."));
        }
    }
}

impl fmt::Display for Pulled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PullReport { fetched, bytes, refused, missing, groups, .. } = self.report;
        let Shortfalls { put_off, groups_failed, .. } = self.shortfalls;
        let groups = counted(groups - groups_failed, "group");
        writeln!(f, "Fetched {} ({}) from {groups}.", counted(fetched, "article"), ByteSize(bytes))?;
        if refused > put_off {
            writeln!(f, "Refused {} for size, form or policy.", counted(refused - put_off, "article"))?;
        }
        if put_off > 0 {
            let articles = counted(put_off, "article");
            writeln!(f, "Put off {articles}, for lack of room for new groups or numbers. A later pull asks again.")?;
        }
        if missing > 0 {
            let articles = counted(missing, "article");
            writeln!(f, "The server listed {articles} that it would not give. A later pull asks again.")?;
            for Shortfall { name, cause } in &self.shortfalls.first_missing {
                writeln!(f, "    {name}: {cause}")?;
            }
        }
        if self.report.quota_reached {
            writeln!(f, "The quota is used up: run this again for more.")?;
        }
        Ok(())
    }
}
