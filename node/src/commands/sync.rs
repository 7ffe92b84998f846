use std::fmt;

use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;
use compeer_peering::mesh::{self, MeshError, Report};
use futures::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::join::Estimate;
use crate::{
    control::{Control, Progress, Request},
    node::Node,
    terminal::{ARTICLE_FIGURES, Output, counted, progress_bar, remark},
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Synced {
    #[serde(flatten)]
    pub(super) report: Report,
    pub(super) reached: u64,
    /// Each with its reason.
    pub(super) unreached: Vec<String>,
}

pub(super) async fn run(node: &mut Control, output: Output) -> Result<()> {
    output.show(&watch(node, Request::Sync).await?)
}

/// Makes a request that syncs, with a progress bar.
pub(super) async fn watch(node: &mut Control, request: Request) -> Result<Synced> {
    let (bar, is_join) = (progress_bar("Fetching", ARTICLE_FIGURES), matches!(request, Request::Join(_)));
    let watcher = |progress: Progress| {
        if let Progress::Mesh(mesh::Progress::Started { theirs, ours, free_bytes }) = progress
            && is_join
            && bar.length().is_none()
        {
            let (articles, bytes) =
                (theirs.articles.saturating_sub(ours.articles), theirs.bytes.saturating_sub(ours.bytes));
            bar.suspend(|| remark(Estimate { articles, bytes, free_bytes }));
        }
        progress.show(&bar);
    };
    node.call_watching(request, &watcher).await
}

pub(crate) async fn with_all(node: &Node, watcher: mesh::Watcher<'_>) -> Result<Synced> {
    let members: Vec<_> =
        block_in_place(|| node.federation.members())?.iter().map(|member| member.chain.member()).collect();
    ensure!(!members.is_empty(), "this node is in no federation: use `compeer invite` or `compeer join` first");
    let mesh = node.mesh().await?;
    // All at once, so that those who are away cost one wait. Pulls then go in turn, so that nothing comes twice.
    let calls = join_all(members.iter().map(|&member| mesh.reach(member))).await;
    let mut synced = Synced { report: Report { level: true, ..Report::default() }, reached: 0, unreached: Vec::new() };
    let mut was_dialled = false;
    for (member, call) in members.into_iter().zip(calls) {
        match async {
            call?;
            mesh.sync(member, watcher).await
        }
        .await
        {
            Ok(report) => {
                synced.report += report;
                synced.reached += 1;
            }
            Err(error @ (MeshError::Intake(_) | MeshError::Local(_))) => return Err(error.into()),
            Err(error) => {
                was_dialled |= !matches!(error, MeshError::NoAddress);
                synced.unreached.push(format!("member {}: {error}", member.brief()));
            }
        }
    }
    if synced.reached == 0 && was_dialled {
        bail!("{}", synced.unreached.join("; "));
    }
    synced.report.level &= synced.reached > 0;
    Ok(synced)
}

impl fmt::Display for Synced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { fetched, reconcile_bytes, article_bytes, refused, sent, level, .. } = self.report;
        let (fetched, carried, cost) =
            (counted(fetched, "article"), ByteSize(article_bytes), ByteSize(reconcile_bytes));
        writeln!(f, "Fetched {fetched} in {carried}, and sent {sent}. Comparing took {cost}.")?;
        if refused > 0 {
            writeln!(f, "Refused {} for being over max_article or not as described.", counted(refused, "article"))?;
        }
        self.unreached.iter().try_for_each(|reason| writeln!(f, "Skipped {reason}."))?;
        if level {
            write!(f, "Level with {}.", counted(self.reached, "member"))
        } else {
            f.write_str("Not level yet: run `compeer sync` again later.")
        }
    }
}
