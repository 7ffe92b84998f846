//! The traits that tie a request to its response, and to the work that the node does for it.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use compeer_store::Advance;
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::watch,
    task::{block_in_place, spawn_blocking},
    time::timeout,
};

use crate::service::{
    node::Node,
    progress::{Progress, Watcher},
};

const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// A request to a node. To be sent by a command, it must also be listed in `any_request.rs`.
pub(crate) trait Operation {
    type Response: Serialize + DeserializeOwned;

    async fn perform(self, node: &Arc<Node>, watcher: Watcher<'_>) -> Result<Self::Response>;
}

/// An [`Operation`] that blocks its thread until it is done, and reports no progress.
pub(crate) trait BlockingOperation {
    type Response: Serialize + DeserializeOwned;

    fn run(self, node: &Node) -> Result<Self::Response>;
}

impl<T: BlockingOperation> Operation for T {
    type Response = <T as BlockingOperation>::Response;

    async fn perform(self, node: &Arc<Node>, _: Watcher<'_>) -> Result<Self::Response> {
        block_in_place(|| self.run(node))
    }
}

/// Runs long work on another thread, and passes its progress to `watcher`.
///
/// If this future is dropped, as when a command is interrupted, the work is told to stop at its next report.
pub(super) async fn run_with_progress<T: Send + 'static>(
    node: &Arc<Node>,
    watcher: Watcher<'_>,
    work: impl FnOnce(&Node, Advance<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    let node = node.clone();
    let (sender, counts) = watch::channel((0, 0));
    let advance = move |done, total| sender.send((done, total)).is_ok();
    let mut working = spawn_blocking(move || work(&node, &advance));
    loop {
        if let Ok(result) = timeout(PROGRESS_INTERVAL, &mut working).await {
            return result?;
        }
        let (done, total) = *counts.borrow();
        watcher(Progress::Count { done, total });
    }
}
