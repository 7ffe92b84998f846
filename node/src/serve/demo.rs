//! `compeer demo`: runs a federation of three nodes on loopback, with made-up articles.

use std::{
    io::{self, IsTerminal},
    net::Ipv4Addr,
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use compeer_protocol::{Grade, Route, Source, Wildmat};
use compeer_simulations::Workload;
use serde_json::json;
use tokio::{
    task::block_in_place,
    time::{sleep, timeout},
};

use super::{foreground::stop_signal, startup::start};
use crate::{
    cli::{
        commands::{
            serve::{DemoArgs, ServeArgs},
            sync,
        },
        connection::open_for_serving,
        terminal::{Output, remark},
    },
    control::server::Server,
    service::{
        config::{home::Home, listen::Listen},
        node::Node,
        operations::{
            import::ImportBatch,
            invite::Invite,
            join::Join,
            operation::{BlockingOperation, Operation},
            part::Part,
            settings::Rename,
            status::{GetStatus, Status},
        },
        text::counted,
    },
};

/// Each node's name, and the number of articles that it starts with.
const NODES: [(&str, u64); 3] = [("alder.example", 3000), ("birch.example", 500), ("cedar.example", 0)];
const LAST_NODE: usize = NODES.len() - 1;
/// The last node gets this many more articles once all have joined, to show that news spreads.
const LATE_ARTICLES: u64 = 10;
const LATE_SEED: u64 = 9;
const LEVEL_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(crate) async fn run(folder: &Path, args: DemoArgs, output: Output) -> Result<()> {
    let stop = stop_signal()?;
    let mut nodes: Vec<Arc<Node>> = Vec::new();
    let mut control_sockets = Vec::new();
    for ((name, articles), seed) in NODES.into_iter().zip(1..) {
        let node = start_node(&folder.join(name), name).await?;
        control_sockets.push(Server::start(node.clone())?);
        add_articles(&node, seed, articles).await?;
        remark(format_args!("{name} starts with {}.", counted(articles, "made-up article")));
        if let Some(inviter) = nodes.last() {
            join(&node, name, inviter).await?;
        }
        nodes.push(node);
    }
    remark(format_args!("{} gets {LATE_ARTICLES} new articles, which spread by themselves.", NODES[LAST_NODE].0));
    add_articles(&nodes[LAST_NODE], LATE_SEED, LATE_ARTICLES).await?;
    let statuses = timeout(LEVEL_TIMEOUT, wait_until_level(&nodes)).await.context("the nodes did not come level")??;

    let mut text = format!("All hold {}, with root {}.\n", counted(statuses[0].articles, "article"), statuses[0].root);
    let stays = args.stay || (io::stdout().is_terminal() && !output.is_json);
    if stays {
        text += &directions(&statuses[LAST_NODE]);
    }
    output.show_as(&json!({ "nodes": statuses }), text)?;
    if stays {
        stop.await;
    }
    for node in nodes {
        node.stop().await;
    }
    Ok(())
}

async fn start_node(folder: &Path, name: &str) -> Result<Arc<Node>> {
    let node = open_for_serving(&Home::create(Some(folder.to_owned()))?).await?;
    Rename(name.parse()?).run(&node)?;
    let any_port = Some(Listen(Some((Ipv4Addr::LOCALHOST, 0).into())));
    let args = ServeArgs { nntp: any_port, mesh: any_port, http: any_port, imap: any_port, ..ServeArgs::default() };
    start(&node, &args).await?;
    Ok(node)
}

async fn join(node: &Arc<Node>, name: &str, inviter: &Node) -> Result<()> {
    let ticket = block_in_place(|| Invite::to_everything().run(inviter))?.ticket;
    let synced =
        Join { ticket, part: Part::default(), dry_run: false, space: None, zone: None }.perform(node, &|_| ()).await?;
    let summary = sync::describe(&synced).replace('\n', " ");
    remark(format_args!("{name} joins by a ticket from {}. {summary}", inviter.site.settings().name));
    Ok(())
}

async fn add_articles(node: &Arc<Node>, seed: u64, count: u64) -> Result<()> {
    let articles =
        Workload::new(seed, count).map(|text| (Source::new(Route::Import, "demo"), text.into_bytes().into()));
    let batch = ImportBatch {
        groups: Wildmat::default(),
        grade: Grade::Mixed,
        keep_numbers: false,
        prefer: false,
        articles: articles.collect(),
    };
    batch.perform(node, &|_| ()).await?;
    Ok(())
}

/// Waits until all nodes hold the same articles, and gives the status of each.
async fn wait_until_level(nodes: &[Arc<Node>]) -> Result<Vec<Status>> {
    loop {
        let mut statuses = Vec::new();
        for node in nodes {
            statuses.push(block_in_place(|| GetStatus.run(node))?);
        }
        if statuses.iter().all(|status| status.root == statuses[0].root) {
            return Ok(statuses);
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Tells the user how to look at one of the running nodes.
fn directions(status: &Status) -> String {
    let (Some(nntp), Some(http)) = (status.listen.nntp, status.listen.http) else { return String::new() };
    let lines = [
        format!("Read them at:  http://{http}/"),
        format!("Or with:  tin -r -g {} -p {}", nntp.ip(), nntp.port()),
        format!("Look around with:  compeer --data {} status", status.data),
        "Ctrl-C stops the nodes and deletes their data.".into(),
    ];
    lines.join("\n")
}
