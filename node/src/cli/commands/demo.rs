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
use tokio::task::block_in_place;

use super::{import, init, invite, join, serve, status, sync};
use crate::{
    cli::terminal::{Output, remark},
    control::{self, socket::Server},
    service::{
        config::{home::Home, listen::Listen},
        node::Node,
        text::counted,
    },
};

const NAMES: [&str; 3] = ["alder.example", "birch.example", "cedar.example"];
const ARTICLES: [u64; 3] = [3000, 500, 0];
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Keep the nodes running until interrupted, as is the default on a terminal
    #[arg(long)]
    stay: bool,
}

pub(super) async fn run(scratch: &Path, args: Args, output: Output) -> Result<()> {
    let stop = serve::stop_signal()?;
    let mut nodes: Vec<Arc<Node>> = Vec::new();
    let mut sockets = Vec::new();
    for ((name, count), seed) in NAMES.into_iter().zip(ARTICLES).zip(1..) {
        let node = start(&scratch.join(name), name).await?;
        sockets.push(Server::start(node.clone())?);
        add_articles(&node, seed, count)?;
        remark(format_args!("{name} starts with {}.", counted(count, "made-up article")));
        if let Some(inviter) = nodes.last() {
            let ticket = block_in_place(|| invite::issue(inviter, invite::Args::unlimited()))?.ticket;
            let synced =
                join::join(&node, &join::Args { ticket, part: Default::default(), dry_run: false }, &|_| ()).await?;
            remark(format_args!(
                "{name} joins by a ticket from {}. {}",
                inviter.site.settings().name,
                sync::describe(&synced).replace('\n', " ")
            ));
        }
        nodes.push(node);
    }
    remark(format_args!("{} gets 10 new articles, which spread by themselves.", NAMES[2]));
    add_articles(&nodes[2], 9, 10)?;
    let statuses = tokio::time::timeout(PATIENCE, level(&nodes)).await.context("the nodes did not come level")??;

    let mut text = format!("All hold {}, with root {}.\n", counted(statuses[0].articles, "article"), statuses[0].root);
    let stays = args.stay || io::stdout().is_terminal() && !output.is_json;
    if let Some((nntp, http)) = nodes[2].bound.get().and_then(|bound| bound.nntp.zip(bound.http)).filter(|_| stays) {
        text += &format!("Read them at:  http://{http}/\nOr with:  tin -r -g {} -p {}\n", nntp.ip(), nntp.port());
        text += &format!("Look around with:  compeer --data {} status\n", statuses[2].data);
        text += "Ctrl-C stops the nodes and deletes their data.";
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

async fn start(folder: &Path, name: &str) -> Result<Arc<Node>> {
    let node = control::take_over(&Home::create(Some(folder.to_owned()))?).await?;
    init::rename(&node, &name.parse()?)?;
    let any_port = Some(Listen(Some((Ipv4Addr::LOCALHOST, 0).into())));
    let mut args = serve::Args::default();
    (args.nntp, args.mesh, args.http, args.imap) = (any_port, any_port, any_port, any_port);
    serve::start(&node, &args).await?;
    Ok(node)
}

fn add_articles(node: &Node, seed: u64, count: u64) -> Result<()> {
    let articles =
        Workload::new(seed, count).map(|text| (Source::new(Route::Import, "demo"), text.into_bytes().into()));
    let batch = import::Batch {
        groups: Wildmat::default(),
        grade: Grade::Mixed,
        keep_numbers: false,
        prefer: false,
        articles: articles.collect(),
    };
    block_in_place(|| import::commit(node, batch)).map(drop)
}

async fn level(nodes: &[Arc<Node>]) -> Result<Vec<status::Status>> {
    loop {
        let statuses = block_in_place(|| nodes.iter().map(|node| status::gather(node)).collect::<Result<Vec<_>>>())?;
        if statuses.iter().all(|status| status.root == statuses[0].root) {
            return Ok(statuses);
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
