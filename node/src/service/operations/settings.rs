//! Renames the node, and reloads its settings.

use anyhow::Result;
use compeer_protocol::PathName;
use serde::{Deserialize, Serialize};

use super::operation::BlockingOperation;
use crate::service::node::Node;

/// A request to change the node's name in `Path` headers.
#[derive(Serialize, Deserialize)]
pub(crate) struct Rename(pub(crate) PathName);

impl BlockingOperation for Rename {
    type Response = ();

    fn run(self, node: &Node) -> Result<()> {
        node.edit_config(|document| {
            document["name"] = toml_edit::value(self.0.as_str());
            Ok(())
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reload;

impl BlockingOperation for Reload {
    /// The response names the changed settings that take effect only after a restart.
    type Response = Vec<String>;

    fn run(self, node: &Node) -> Result<Vec<String>> {
        node.reload()
    }
}
