//! How a command reaches its node: through the socket of the process that has the data directory,
//! or else by being that process. It is private to one version of the program.

pub(crate) mod request;
pub(crate) mod socket;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::{
    cli::terminal,
    service::{config::home::Home, node::Node, progress::Watcher},
};
use anyhow::{Result, bail};
use request::Request;
use serde::de::DeserializeOwned;
use socket::{Client, Server};
use tokio::task::block_in_place;

const POLL: Duration = Duration::from_millis(20);
const QUIET_WAIT: Duration = Duration::from_secs(3);

pub(crate) enum Control {
    Direct(Arc<Node>, Server),
    Remote(Client),
}

impl Control {
    pub(crate) async fn connect(home: &Home) -> Result<Self> {
        match open_or(home, async || Client::connect(home).await).await? {
            Ok(node) => Ok(Self::Direct(node.clone(), Server::start(node)?)),
            Err(client) => Ok(Self::Remote(client)),
        }
    }

    pub(crate) async fn call<T: DeserializeOwned>(&mut self, request: Request) -> Result<T> {
        self.call_watching(request, &|_| ()).await
    }

    /// With a progress bar.
    pub(crate) async fn call_showing<T: DeserializeOwned>(
        &mut self,
        request: Request,
        label: &'static str,
    ) -> Result<T> {
        let bar = terminal::progress_bar(label, "{percent}%, {eta} left");
        self.call_watching(request, &|progress| progress.show(&bar)).await
    }

    pub(crate) async fn call_watching<T: DeserializeOwned>(
        &mut self,
        request: Request,
        watcher: Watcher<'_>,
    ) -> Result<T> {
        Ok(serde_json::from_value(match self {
            Self::Direct(node, _) => request.carry_out(node, watcher).await?,
            Self::Remote(client) => client.call(&request, watcher).await?,
        })?)
    }

    /// Lets commands that came meanwhile finish.
    pub(crate) async fn close(self) {
        if let Self::Direct(node, server) = self {
            server.finish().await;
            node.stop().await;
        }
    }
}

/// Takes the data directory for `serve`, once any passing command has finished with it.
pub(crate) async fn take_over(home: &Home) -> Result<Arc<Node>> {
    match open_or(home, async || Ok(Client::connect(home).await?.filter(|client| client.is_serving))).await? {
        Ok(node) => Ok(node),
        Err(_) => {
            bail!("a node is already serving from {:?}: stop it, or name another directory with --data", home.path())
        }
    }
}

/// Waits until the node can be opened or `reach` finds its holder, which may be starting or stopping.
async fn open_or(home: &Home, reach: impl AsyncFn() -> Result<Option<Client>>) -> Result<Result<Arc<Node>, Client>> {
    let mut quiet_since = Some(Instant::now());
    loop {
        if let Some(node) = block_in_place(|| Node::open(home))? {
            return Ok(Ok(node));
        }
        if let Some(client) = reach().await? {
            return Ok(Err(client));
        }
        if quiet_since.take_if(|since| since.elapsed() > QUIET_WAIT).is_some() {
            terminal::remark(format_args!("Waiting for another process that is using {:?}", home.path()));
        }
        tokio::time::sleep(POLL).await;
    }
}
