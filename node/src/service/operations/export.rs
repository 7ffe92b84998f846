//! Writes a part of the archive to files, with a manifest that the node signs.

use std::sync::Arc;

use anyhow::Result;
use compeer_peering::now;
use compeer_protocol::Scope;
use compeer_store::{
    Advance,
    export::{Export, Exported, Format},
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
    pub(crate) out: Option<(Format, AbsolutePath)>,
    pub(crate) manifest: AbsolutePath,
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
            out: self.out.map(|(format, out)| (format, out.path().to_owned())),
            manifest: self.manifest.path().to_owned(),
            signer: node.federation.identity(),
            name: &node.site.settings().name,
        };
        Ok(export.run(now(), advance)?)
    }
}
