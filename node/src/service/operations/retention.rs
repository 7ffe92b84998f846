//! Previews or applies the `[[retention]]` rules, by which articles expire.

use std::sync::Arc;

use anyhow::Result;
use compeer_peering::{Expiry, Leap};
use compeer_store::Advance;
use serde::{Deserialize, Serialize};

use super::operation::{Operation, run_with_progress};
use crate::service::{node::Node, progress::Watcher};

#[derive(Clone, Copy, clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum RetentionRequest {
    /// Show what the settings in compeer.toml would do
    Preview,
    /// Apply them to the whole archive
    Apply {
        /// The clock is right: count the time by which it has leapt, or for which the node was off
        #[arg(long)]
        trust_clock: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RetentionEffect {
    pub(crate) applied: bool,
    #[serde(flatten)]
    pub(crate) expiry: Expiry,
    /// A leap of the clock that was left out of the articles' ages.
    pub(crate) clock_leap: Option<Leap>,
}

impl Operation for RetentionRequest {
    type Response = RetentionEffect;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<RetentionEffect> {
        run_with_progress(node, watcher, move |node, advance| self.try_rules(node, advance)).await
    }
}

impl RetentionRequest {
    fn try_rules(self, node: &Node, advance: Advance<'_>) -> Result<RetentionEffect> {
        let rules = node.home.config()?.retention;
        if let Self::Apply { trust_clock: true } = self {
            node.site.trust_clock()?;
        }
        let applied = matches!(self, Self::Apply { .. });
        let expiry = node.site.try_retention(&rules, applied, advance)?;
        Ok(RetentionEffect { applied, expiry, clock_leap: node.site.long_clock_leap()? })
    }
}
