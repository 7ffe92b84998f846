//! Writes a part of the archive to files, with a manifest that the node signs.

use std::{str::FromStr, sync::Arc};

use anyhow::Result;
use compeer_peering::now;
use compeer_protocol::Scope;
use compeer_store::{
    Advance,
    export::{Export, Exported, Format, TableFormat},
};
use serde::{Deserialize, Serialize};

use super::{
    absolute_path::AbsolutePath,
    operation::{Operation, run_with_progress},
};
use crate::service::{node::Node, progress::Watcher};

#[derive(Serialize, Deserialize)]
pub(crate) struct ExportRequest {
    pub(crate) scope: Scope,
    /// The format of the articles and where they go. With `None`, only the manifest is written.
    pub(crate) out: Option<(AnyFormat, AbsolutePath)>,
    pub(crate) manifest: AbsolutePath,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum AnyFormat {
    Articles(Format),
    Table(TableFormat),
}

impl AnyFormat {
    pub(crate) fn is_one_file(self) -> bool {
        !matches!(self, Self::Articles(format) if !format.is_one_file())
    }
}

impl FromStr for AnyFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "jsonl" => Ok(Self::Table(TableFormat::Jsonl)),
            "parquet" => Ok(Self::Table(TableFormat::Parquet)),
            _ => text.parse().map(Self::Articles).or(Err("choose mbox, rnews, maildir, bff, lff, jsonl or parquet")),
        }
    }
}

impl Operation for ExportRequest {
    type Response = Exported;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Exported> {
        run_with_progress(node, watcher, |node, advance| self.write(node, advance)).await
    }
}

impl ExportRequest {
    fn write(self, node: &Node, advance: Advance<'_>) -> Result<Exported> {
        let export = Export {
            view: &node.store().view(self.scope),
            out: None,
            manifest: self.manifest.path().to_owned(),
            signer: node.federation.identity(),
            name: &node.site.settings().name,
        };
        Ok(match self.out {
            Some((AnyFormat::Table(format), out)) => export.run_with_table(format, out.path(), now(), advance)?,
            Some((AnyFormat::Articles(format), out)) => {
                Export { out: Some((format, out.path().to_owned())), ..export }.run(now(), advance)?
            }
            None => export.run(now(), advance)?,
        })
    }
}
