//! `compeer join`: says how much a join will fetch, and then joins.

use std::fmt;

use anyhow::Result;
use bytesize::ByteSize;
use compeer_peering::mesh::Report;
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
    if preview.guest {
        remark(
            "This node follows that host as a guest, in `compeer serve` and `compeer sync`, until `compeer leave --hosts`.",
        );
    }
    Ok(())
}

impl fmt::Display for Estimate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.articles == 0 {
            return f.write_str("There is nothing new in those groups and dates.");
        }
        let articles = counted(self.articles, "article");
        let text = ByteSize(self.bytes);
        // Packs and index together take about three quarters of the size of the text.
        let disk = ByteSize(self.bytes / 4 * 3);
        let free = ByteSize(self.free_bytes);
        write!(f, "Up to {articles} with {text} of text, to take {disk} of disk; {free} is free.")?;
        if disk > free {
            f.write_str(" That will not fit: narrow it with --groups, --since or --until.")?;
        }
        Ok(())
    }
}

impl fmt::Display for JoinPreview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.estimate.articles == 0 {
            f.write_str("The other node has nothing in those groups and dates.")?;
        } else {
            write!(f, "{}", self.estimate)?;
            if self.held > 0 {
                write!(f, " Any that are among the {} here are not fetched.", counted(self.held, "article"))?;
            }
        }
        if !self.guest {
            f.write_str(" Only one member is counted: what further members hold is fetched too.")?;
        }
        Ok(())
    }
}
