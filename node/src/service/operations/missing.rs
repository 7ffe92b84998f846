//! Lists the articles that are cited but not held, and asks the members for them.

use std::sync::Arc;

use anyhow::{Result, ensure};
use compeer_protocol::MessageId;
use compeer_store::CitedShare;
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;

use super::{
    operation::{Operation, run_with_progress},
    part::Part,
};
use crate::service::{node::Node, progress::Watcher};

const MAX_LISTED: u32 = 500_000;

#[derive(clap::Args, Serialize, Deserialize)]
pub(crate) struct ListMissing {
    #[command(flatten)]
    part: Part,
    /// List no more than this many
    #[arg(long, value_name = "N", default_value_t = MAX_LISTED, value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_LISTED)))]
    limit: u32,
    /// First ask the members for them, and list those that none has sent
    #[arg(long)]
    fetch: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Missing {
    pub(crate) total: u64,
    pub(crate) ids: Vec<MessageId>,
    /// How many have come from the members, if those were asked.
    pub(crate) fetched: Option<u64>,
    pub(crate) unreached: Vec<String>,
}

impl Operation for ListMissing {
    type Response = Missing;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Missing> {
        ensure!(
            !self.fetch || !node.federation.members().is_empty(),
            "this node has no members to ask: ask a server with `compeer pull URL --ids FILE`"
        );
        let missing = self.list(node, watcher).await?;
        if !self.fetch {
            return Ok(missing);
        }
        let keys: Vec<_> = missing.ids.iter().map(|id| id.key().short()).collect();
        let unreached = node.mesh().await?.seek(keys.clone()).await?;
        let have_come =
            block_in_place(|| keys.iter().map(|&key| node.store().knows(key)).collect::<Result<Vec<_>, _>>())?;
        let fetched = have_come.into_iter().map(u64::from).sum();
        // What has come may cite further articles.
        Ok(Missing { fetched: Some(fetched), unreached, ..self.list(node, watcher).await? })
    }
}

impl ListMissing {
    async fn list(&self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Missing> {
        let scope = self.part.scope()?;
        let all =
            run_with_progress(node, watcher, |node, advance| Ok(node.store().view(scope).missing(advance)?)).await?;
        let total = all.len() as u64;
        let ids = all.into_iter().take(self.limit as usize).map(|(id, _)| id).collect();
        Ok(Missing { total, ids, fetched: None, unreached: Vec::new() })
    }
}

/// Works out, by group and year, how many of the cited articles are held.
#[derive(Serialize, Deserialize)]
pub(crate) struct CitedShares(pub(crate) Part);

impl Operation for CitedShares {
    type Response = Vec<CitedShare>;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Vec<CitedShare>> {
        let scope = self.0.scope()?;
        run_with_progress(node, watcher, |node, advance| Ok(node.store().view(scope).cited_shares(advance)?)).await
    }
}
