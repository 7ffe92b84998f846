//! The pulls that a serving node repeats.

use std::{fmt, sync::Arc, time::Duration};

use anyhow::Result;
use compeer_peering::nntp::{ClientError, Pull, PullOptions, PullReport, ServerAddress, Shortfalls};
use tokio::{task::block_in_place, time::sleep};

use super::{
    node::Node,
    progress::Progress,
    text::{counted, failed_groups},
};

/// A server to pull from, with the options that its task was started under.
#[derive(Clone, PartialEq)]
struct Subscription {
    server: ServerAddress,
    options: PullOptions,
}

impl fmt::Display for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the pull from {}", self.server)
    }
}

/// Runs the subscriptions in `compeer.toml`, as they come and go.
pub(crate) async fn keep_subscriptions(node: Arc<Node>) {
    let list = || {
        let in_settings = node.config().subscriptions.clone().into_iter();
        anyhow::Ok(in_settings.map(|(server, options)| Subscription { server, options }).collect())
    };
    let puller = node.clone();
    let start = move |subscription| keep_pulling(puller.clone(), subscription);
    let listen = || node.site.settings_changes();
    node.site.tasks().supervise_each("the starting of subscriptions", listen, list, start).await;
}

/// Pulls again and again. Trouble is logged when it is new, and noted for `doctor` after each pull.
async fn keep_pulling(node: Arc<Node>, Subscription { server, options }: Subscription) {
    let mut logged = None;
    loop {
        let trouble = match pull_once(&node, &server, &options).await {
            Ok((report, shortfalls)) => {
                log_articles(&server, &report, &shortfalls);
                trouble_in(&shortfalls)
            }
            Err(error) => Some(format!("failed, since {error}")),
        };
        if let Some(trouble) = &trouble
            && logged.as_ref() != Some(trouble)
        {
            tracing::warn!("the pull from {server} {trouble}");
        }
        if let Err(error) = block_in_place(|| node.store().set_note(&note_name(&server), &trouble)) {
            tracing::warn!("cannot note how the pull from {server} went: {error}");
        }
        logged = trouble;
        sleep(Duration::from_secs(options.every_s.max(1).into())).await;
    }
}

async fn pull_once(
    node: &Node,
    server: &ServerAddress,
    options: &PullOptions,
) -> Result<(PullReport, Shortfalls), ClientError> {
    let backfill = node.backfills.begin(server);
    let watch = |report: &PullReport| backfill.record(&Progress::Pull(report.clone()));
    Pull::start(&node.site, server, options, &watch).await?.of_subscription().run_and_tell().await
}

fn log_articles(server: &ServerAddress, report: &PullReport, shortfalls: &Shortfalls) {
    if report.fetched > 0 {
        tracing::info!("pulled {} from {server}", counted(report.fetched, "article"));
    }
    if report.missing > 0 {
        tracing::info!("{server} would not give {}, and is asked again later", counted(report.missing, "article"));
    }
    if shortfalls.put_off > 0 {
        let articles = counted(shortfalls.put_off, "article");
        tracing::info!("put off {articles} from {server}, for lack of room for new groups or numbers");
    }
}

fn trouble_in(shortfalls: &Shortfalls) -> Option<String> {
    if shortfalls.groups_failed > 0 {
        Some(failed_groups(shortfalls))
    } else if shortfalls.too_many_groups {
        Some("left groups out, since --groups names more than one pull takes".into())
    } else {
        None
    }
}

fn note_name(server: &ServerAddress) -> String {
    format!("subscription {server}")
}

/// What went wrong in a subscription's last run, in words that follow "the pull".
pub(crate) fn last_trouble(node: &Node, server: &ServerAddress) -> Result<Option<String>> {
    Ok(node.store().note::<Option<String>>(&note_name(server))?.flatten())
}
