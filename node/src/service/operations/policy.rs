//! Previews or applies the `[curation]` settings, which a reload alone does not put into force.

use anyhow::Result;
use compeer_peering::curation::Shifts;
use serde::{Deserialize, Serialize};

use super::operation::BlockingOperation;
use crate::service::{node::Node, text::counted};

const UPGRADE_NOTE: &str = "moved by upgrade";

#[derive(Clone, Copy, PartialEq, clap::Subcommand, Serialize, Deserialize)]
pub(crate) enum PolicyRequest {
    /// Show what the settings in compeer.toml would do
    Preview,
    /// Apply them to the whole archive
    Apply,
}

impl BlockingOperation for PolicyRequest {
    type Response = Shifts;

    fn run(self, node: &Node) -> Result<Shifts> {
        let applies = self == Self::Apply;
        let shifts = node.site.try_policy(&node.home.config()?.curation, applies)?;
        if applies {
            node.reread_config()?;
        }
        Ok(shifts)
    }
}

/// Tells whether `compeer.toml` has curation settings that are not in force.
pub(crate) fn is_pending(node: &Node) -> bool {
    node.home.config().is_ok_and(|config| config.curation != node.site.policy())
}

/// After an upgrade, logs how many articles the newer rules would move. Only the first start works that out.
pub(crate) fn report_on_upgrade(node: &Node) {
    if !node.site.policy().is_of_first_release() || !is_pending(node) || node.store().is_read_only() {
        return;
    }
    match moved_by_upgrade(node) {
        Ok(articles) => tracing::warn!(
            "the newer rules of curation will move {}, once you run `compeer policy apply`",
            counted(articles, "article")
        ),
        Err(error) => tracing::warn!("cannot tell what the newer rules of curation would move: {error}"),
    }
}

fn moved_by_upgrade(node: &Node) -> Result<u64> {
    if let Some(articles) = node.store().note(UPGRADE_NOTE)? {
        return Ok(articles);
    }
    let articles: u64 = PolicyRequest::Preview.run(node)?.iter().map(|shift| shift.articles).sum();
    node.store().set_note(UPGRADE_NOTE, &articles)?;
    Ok(articles)
}
