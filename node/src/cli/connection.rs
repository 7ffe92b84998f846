//! How a command reaches its node: it opens the data directory itself, or else asks the process that has it open.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, bail};
use indicatif::ProgressBar;
use parking_lot::Mutex;
use tokio::{task::block_in_place, time::sleep};

use super::terminal::{PERCENT_FIGURES, progress_bar, remark, show_completion};
use crate::{
    control::{client::Client, server::Server},
    service::{
        config::home::Home,
        node::Node,
        operations::{any_request::AnyRequest, operation::Operation},
        progress::{Completion, Watcher},
    },
};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// A command that has waited this long for the data directory says what it is waiting for.
const SILENT_WAIT: Duration = Duration::from_secs(3);

pub(crate) enum Connection {
    /// This process has the directory open. Meanwhile it answers other commands on the control socket.
    Direct(Arc<Node>, Server),
    Remote(Client),
}

/// Connects to the node in `home`, runs `command`, and closes the connection even if that fails.
pub(crate) async fn with_node<T>(home: &Home, command: impl AsyncFnOnce(&mut Connection) -> Result<T>) -> Result<T> {
    let mut connection = Connection::open(home).await?;
    let result = command(&mut connection).await;
    connection.close().await;
    result
}

/// Opens the data directory for `serve`. It waits for any other command that has it open, but not for a serving node.
pub(crate) async fn open_for_serving(home: &Home) -> Result<Arc<Node>> {
    let mut wait = Wait::begin();
    loop {
        if let Some(node) = block_in_place(|| Node::open(home))? {
            return Ok(node);
        }
        if Client::connect(home).await?.is_some_and(|client| client.is_serving) {
            bail!("a node is already serving from {:?}: stop it, or name another directory with --data", home.path());
        }
        wait.pause(home).await;
    }
}

impl Connection {
    /// Tries both ways in turn, since a process that is starting or stopping holds the directory but does not answer.
    async fn open(home: &Home) -> Result<Self> {
        let mut wait = Wait::begin();
        loop {
            if let Some(node) = block_in_place(|| Node::open(home))? {
                return Ok(Self::Direct(node.clone(), Server::start(node)?));
            }
            if let Some(client) = Client::connect(home).await? {
                return Ok(Self::Remote(client));
            }
            wait.pause(home).await;
        }
    }

    pub(crate) async fn call<O: Operation + Into<AnyRequest>>(&mut self, operation: O) -> Result<O::Response> {
        self.call_watching(operation, &|_| ()).await
    }

    /// Performs an operation, and shows its progress as a percentage after `label`.
    pub(crate) async fn call_with_percent<O: Operation + Into<AnyRequest>>(
        &mut self,
        operation: O,
        label: &'static str,
    ) -> Result<O::Response> {
        self.call_with_bar(operation, progress_bar(label, PERCENT_FIGURES)).await
    }

    /// Performs an operation, and shows its progress on `bar`, which is cleared at the end.
    pub(crate) async fn call_with_bar<O: Operation + Into<AnyRequest>>(
        &mut self,
        operation: O,
        bar: ProgressBar,
    ) -> Result<O::Response> {
        let completion = Mutex::new(Completion::default());
        let watcher = |progress| {
            let mut completion = completion.lock();
            completion.update(&progress);
            show_completion(&bar, &completion);
        };
        self.call_watching(operation, &watcher).await
    }

    async fn call_watching<O: Operation + Into<AnyRequest>>(
        &mut self,
        operation: O,
        watcher: Watcher<'_>,
    ) -> Result<O::Response> {
        let request: AnyRequest = operation.into();
        // A direct response goes through JSON too, so that a command behaves alike whether or not the node is serving.
        let response = match self {
            Self::Direct(node, _) => request.perform(node, watcher).await?,
            Self::Remote(client) => client.call(&request, watcher).await?,
        };
        Ok(serde_json::from_value(response)?)
    }

    /// Stops a node that this process has opened, once the other commands that are using it have finished.
    async fn close(self) {
        if let Self::Direct(node, server) = self {
            server.finish().await;
            node.stop().await;
        }
    }
}

/// A wait for another process to let go of the data directory.
struct Wait {
    began: Instant,
    is_announced: bool,
}

impl Wait {
    fn begin() -> Self {
        Self { began: Instant::now(), is_announced: false }
    }

    async fn pause(&mut self, home: &Home) {
        if !self.is_announced && self.began.elapsed() > SILENT_WAIT {
            remark(format_args!("Waiting for another process that is using {:?}", home.path()));
            self.is_announced = true;
        }
        sleep(POLL_INTERVAL).await;
    }
}
