//! `compeer join`: says how much a join will fetch, and then joins.

use std::fmt;

use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::mesh::Report;
use indicatif::HumanCount;
use serde::Serialize;

use super::sync;
use crate::{
    cli::{
        connection::Connection,
        terminal::{Output, remark},
    },
    service::{
        operations::join::{Estimate, Join, JoinPreview, PreviewJoin},
        text::counted,
    },
};

/// The JSON of `--dry-run`. It includes an empty report, so that a script finds the same counts as after a real join.
#[derive(Serialize)]
struct DryRun<'a> {
    #[serde(flatten)]
    preview: &'a JoinPreview,
    #[serde(flatten)]
    empty_report: Report,
}

pub(crate) async fn run(node: &mut Connection, request: Join, output: Output) -> Result<()> {
    let preview = node.call(PreviewJoin(request.clone())).await?;
    if request.dry_run {
        return output.show_as(&DryRun { preview: &preview, empty_report: Report::default() }, &preview);
    }
    remark(&preview);
    sync::perform_and_show(node, request, output).await?;
    if preview.space.is_some() {
        remark("Run `compeer serve`, and leave it running: the members count on this node's copies.");
    }
    if preview.guest {
        remark(
            "This node follows that host as a guest, in `compeer serve` and `compeer sync`, until `compeer leave --hosts`.",
        );
    }
    Ok(())
}

/// Packs and index together take about three quarters of the size of the text.
fn disk_for(text_bytes: u64) -> ByteSize {
    ByteSize(text_bytes / 4 * 3)
}

impl Estimate {
    fn write_size(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let articles = counted(self.articles, "article");
        let [text, free] = [self.bytes, self.free_bytes].map(ByteSize);
        write!(f, "Up to {articles} with {text} of text, to take {} of disk; {free} is free.", disk_for(self.bytes))
    }

    fn warn_unless_it_fits(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if disk_for(self.bytes) > ByteSize(self.free_bytes) {
            f.write_str(" That will not fit: narrow it with --groups, --since or --until.")?;
        }
        Ok(())
    }

    /// What is left to fetch if this many of the articles are held already.
    fn without(&self, held: u64) -> Self {
        let articles = self.articles.saturating_sub(held);
        let bytes = u128::from(self.bytes) * u128::from(articles) / u128::from(self.articles.max(1));
        Self { articles, bytes: bytes as u64, ..*self }
    }
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.articles == 0 {
            return f.write_str("There is nothing new in those groups and dates.");
        }
        self.write_size(f)?;
        self.warn_unless_it_fits(f)
    }
}

impl fmt::Display for JoinPreview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(space) = self.space {
            let [pledged, free] = [space, self.estimate.free_bytes].map(|bytes| ByteSize(bytes).display().si());
            let warning = if space > self.estimate.free_bytes {
                " That is less than the pledge: free some, or pledge less."
            } else {
                ""
            };
            return write!(
                f,
                "This node will keep its share of the archive within {pledged}; {free} is free.{warning}"
            );
        }
        if self.estimate.articles == 0 {
            f.write_str("The other node has nothing in those groups and dates.")?;
        } else {
            self.estimate.write_size(f)?;
            let left = self.estimate.without(self.held);
            if self.held > 0 {
                write!(f, " Any that are among the {} here are not fetched.", counted(self.held, "article"))?;
            }
            if self.held > 0 && left.articles > 0 {
                write!(f, " If all are, that leaves {}, to take {}.", HumanCount(left.articles), disk_for(left.bytes))?;
            }
            left.warn_unless_it_fits(f)?;
        }
        if !self.guest {
            f.write_str(" Only one member is counted: what further members hold is fetched too.")?;
        }
        Ok(())
    }
}
