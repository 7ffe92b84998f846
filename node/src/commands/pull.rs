use std::{collections::BTreeMap, fmt, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use compeer_peering::nntp::{Pull, PullOptions, PullReport, ServerAddress};
use compeer_protocol::Grade;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::block_in_place;
use tokio_util::task::AbortOnDropHandle;

use super::{join::Estimate, login, part::Part};
use crate::{
    config::{MAX_CONNECTIONS, set_section},
    control::{Control, Progress, Request, Watcher},
    node::Node,
    terminal::{Output, counted, progress_bar, remark},
};

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct Args {
    /// nntp://HOST:PORT, or nntps://HOST for TLS from the start
    pub(crate) server: ServerAddress,
    #[command(flatten)]
    part: Part,
    #[command(flatten)]
    login: login::Args,
    /// The most connections to open
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_CONNECTIONS)))]
    connections: u8,
    /// Fetch no more than this in a second, such as 500KiB
    #[arg(long, value_name = "SIZE")]
    rate: Option<ByteSize>,
    /// Stop after this much, such as 2GiB; the next run goes on from there
    #[arg(long, value_name = "SIZE")]
    quota: Option<ByteSize>,
    /// How free of spam the server is: good, mixed or bad
    #[arg(long, default_value = "mixed")]
    grade: Grade,
    /// Keep the server's article numbers, when this node is to replace it
    #[arg(long)]
    keep_numbers: bool,
    /// Only show how much is lacking
    #[arg(long, conflicts_with = "subscribe")]
    dry_run: bool,
    /// Also have `compeer serve` pull again and again, with these flags
    #[arg(long)]
    subscribe: bool,
    /// Seconds between the pulls of a subscription
    #[arg(long, value_name = "SECONDS", default_value_t = 600, requires = "subscribe", value_parser = clap::value_parser!(u32).range(1..))]
    every: u32,
    /// End the subscription to this server, and pull nothing
    #[arg(long, conflicts_with_all = ["subscribe", "dry_run"])]
    unsubscribe: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Pulled {
    #[serde(flatten)]
    report: PullReport,
    free_bytes: u64,
}

pub(super) async fn run(node: &mut Control, args: Args, output: Output) -> Result<()> {
    let Args { dry_run, subscribe, unsubscribe, .. } = args;
    let bar = progress_bar("Pulling", "{pos}/{len} groups, {prefix}");
    let pulled: Pulled = node.call_watching(Request::Pull(Box::new(args)), &|progress| progress.show(&bar)).await?;
    drop(bar);
    let PullReport { lacking, lacking_bytes, binary_groups, .. } = pulled.report;
    if pulled.report.groups == 0 && !unsubscribe {
        remark("Warning: the server has no articles in any group that --groups names.");
    }
    if subscribe {
        remark("Subscribed: `compeer serve` will pull again and again.");
    }
    if binary_groups > 0 {
        remark(format_args!("Left out {}: name them in --groups to get them.", counted(binary_groups, "binary group")));
    }
    if unsubscribe {
        output.show_as(&json!({ "fetched": 0 }), "The subscription has ended.")
    } else if dry_run {
        output.show_as(&pulled, Estimate { articles: lacking, bytes: lacking_bytes, free_bytes: pulled.free_bytes })
    } else {
        output.show(&pulled)
    }
}

pub(crate) async fn carry_out(node: &Node, args: Args, watcher: Watcher<'_>) -> Result<Pulled> {
    let Args { server, part, connections, rate, quota, grade, keep_numbers, .. } = args;
    let save = |options| {
        block_in_place(|| {
            node.edit_config(|document| set_section(document, "subscriptions", &server.to_string(), options))
        })
    };
    if args.unsubscribe {
        ensure!(
            node.config().subscriptions.contains_key(&server),
            "there is no subscription to {server}: see `compeer status`"
        );
        return save(None).map(|()| Pulled::default());
    }
    part.scope()?;
    ensure!(rate.is_none_or(|rate| rate >= ByteSize::kib(1)), "--rate must be at least 1KiB");
    let (Part { groups, since, until }, credentials) = (part, args.login.over(Default::default()));
    let options = PullOptions {
        groups,
        since,
        until,
        connections,
        rate,
        quota,
        grade,
        keep_numbers,
        every_s: args.every,
        credentials,
    };
    let watch = |report: &PullReport| watcher(Progress::Pull(report.clone()));
    let pull = async {
        let pull = Pull::start(&node.site, &server, &options, &watch).await?;
        if args.dry_run { pull.dry().run().await } else { pull.run().await }
    };
    let report = pull.await.with_context(|| server.to_string())?;
    if args.subscribe {
        save(Some(&options))?;
    }
    // A pack of its own for a handful of articles would cost more than it saves.
    if report.bytes > 1 << 20 {
        block_in_place(|| node.store().seal())?;
    }
    Ok(Pulled { report, free_bytes: node.store().free_bytes()? })
}

/// Runs the subscriptions in `compeer.toml`, as they come and go.
pub(super) async fn keep_subscriptions(node: Arc<Node>) {
    let (mut changes, mut running) = (node.site.settings_changes(), BTreeMap::<ServerAddress, (PullOptions, _)>::new());
    loop {
        let subscriptions = node.config().subscriptions.clone();
        running.retain(|server, (options, _)| subscriptions.get(server) == Some(options));
        for (server, options) in subscriptions {
            let follow = follow(node.clone(), server.clone(), options.clone());
            running.entry(server).or_insert_with(|| (options, AbortOnDropHandle::new(tokio::spawn(follow))));
        }
        changes.changed().await;
    }
}

async fn follow(node: Arc<Node>, server: ServerAddress, options: PullOptions) {
    loop {
        let pull = async {
            let backfill = node.backfills.begin(&server);
            let watch = |report: &PullReport| Progress::Pull(report.clone()).show(&backfill);
            Pull::start(&node.site, &server, &options, &watch).await?.run().await
        };
        match pull.await {
            Ok(report) if report.fetched > 0 => {
                tracing::info!("pulled {} from {server}", counted(report.fetched, "article"))
            }
            Ok(_) => {}
            Err(error) => tracing::warn!("{server}: {error}"),
        }
        tokio::time::sleep(Duration::from_secs(options.every_s.max(1).into())).await;
    }
}

impl fmt::Display for Pulled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let PullReport { fetched, bytes, refused, missing, groups, quota_reached, .. } = self.report;
        writeln!(
            f,
            "Fetched {} ({}) from {}.",
            counted(fetched, "article"),
            ByteSize(bytes),
            counted(groups, "group")
        )?;
        if refused > 0 {
            writeln!(f, "Refused {} for size, form or policy.", counted(refused, "article"))?;
        }
        if missing > 0 {
            writeln!(f, "The server listed {} that it would not give.", counted(missing, "article"))?;
        }
        if quota_reached { f.write_str("The quota is used up: run this again for more.") } else { Ok(()) }
    }
}
