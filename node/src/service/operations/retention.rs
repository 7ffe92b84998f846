//! Previews or applies the `[[retention]]` rules, by which articles expire.

use std::{collections::HashSet, sync::Arc};

use anyhow::{Result, ensure};
use compeer_peering::{Expiry, Leap, RetentionRule};
use compeer_protocol::ShortKey;
use compeer_store::Advance;
use serde::{Deserialize, Serialize};

use super::operation::{Operation, run_with_progress};
use crate::service::{node::Node, progress::Watcher, text::counted};

#[derive(Clone, Copy, clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum RetentionRequest {
    /// Show what the settings in compeer.toml would do
    Preview,
    /// Apply them to the whole archive
    Apply {
        /// The clock is right: count the time by which it has leapt, or for which the node was off
        #[arg(long)]
        trust_clock: bool,
        /// Go on even though this node has pledged, and would erase the federation's last copies
        #[arg(long, visible_alias = "force")]
        lose_last_copies: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RetentionEffect {
    pub(crate) applied: bool,
    #[serde(flatten)]
    pub(crate) expiry: Expiry,
    /// A leap of the clock that was left out of the articles' ages.
    pub(crate) clock_leap: Option<Leap>,
    /// How many of the articles no member in reach has.
    pub(crate) last_copies: u64,
}

impl Operation for RetentionRequest {
    type Response = RetentionEffect;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<RetentionEffect> {
        let rules = node.home.config()?.retention;
        let concerns_members =
            !rules.is_empty() && !node.federation.members().is_empty() && !node.store().is_read_only();
        let only_here = if concerns_members { node.mesh().await?.last_copies().await? } else { HashSet::new() };
        run_with_progress(node, watcher, move |node, advance| self.try_rules(node, &rules, &only_here, advance)).await
    }
}

impl RetentionRequest {
    fn try_rules(
        self,
        node: &Node,
        rules: &[RetentionRule],
        only_here: &HashSet<ShortKey>,
        advance: Advance<'_>,
    ) -> Result<RetentionEffect> {
        let trusts_clock = matches!(self, Self::Apply { trust_clock: true, .. });
        let last_copies =
            if only_here.is_empty() { 0 } else { node.site.count_expiring(rules, only_here, trusts_clock, advance)? };
        let must_keep_them =
            matches!(self, Self::Apply { lose_last_copies: false, .. }) && node.federation.pledge().is_some();
        ensure!(
            last_copies == 0 || !must_keep_them,
            "that would erase the federation's last copies of {}, so nothing is erased: change the rules, or add --lose-last-copies",
            counted(last_copies, "article")
        );
        // This comes after the refusal, since the rules in force go by the trusted clock from here on.
        if trusts_clock {
            node.site.trust_clock()?;
        }
        let applied = matches!(self, Self::Apply { .. });
        let expiry = node.site.try_retention(rules, applied, advance)?;
        Ok(RetentionEffect { applied, expiry, last_copies, clock_leap: node.site.long_clock_leap()? })
    }
}
