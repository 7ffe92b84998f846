//! A command's side of the control socket.

use std::io::ErrorKind;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use tokio::net::UnixStream;

use super::wire::{Greeting, Reply, VERSION, receive, send, with_socket_path};
use crate::service::{config::home::Home, operations::any_request::AnyRequest, progress::Watcher};

pub(crate) struct Client {
    stream: UnixStream,
    /// Whether the other process is `compeer serve`, and not just another command that has the directory open.
    pub(crate) is_serving: bool,
}

impl Client {
    /// Connects to the process that has `home` open. It gives `None` if no process answers.
    pub(crate) async fn connect(home: &Home) -> Result<Option<Self>> {
        let stream = match with_socket_path(home.path(), |path| std::os::unix::net::UnixStream::connect(path)) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) => {
                return Ok(None);
            }
            stream => stream.with_context(|| format!("cannot reach the node in {:?}", home.path()))?,
        };
        stream.set_nonblocking(true)?;
        let mut stream = UnixStream::from_std(stream)?;
        let Ok(Greeting { version, is_serving }) = receive(&mut stream).await else { return Ok(None) };
        ensure!(version == VERSION, "the running node is version {version} and this is {VERSION}: restart the node");
        Ok(Some(Self { stream, is_serving }))
    }

    /// Sends a request, and gives its response as JSON.
    pub(crate) async fn call(&mut self, request: &AnyRequest, watcher: Watcher<'_>) -> Result<Value> {
        let stopped = |_| anyhow!("the node stopped before it had finished: run the command again to resume");
        send(&mut self.stream, request).await.map_err(stopped)?;
        loop {
            match receive(&mut self.stream).await.map_err(stopped)? {
                Reply::Progress(progress) => watcher(progress),
                Reply::Done(Ok(json)) => return Ok(serde_json::from_str(&json)?),
                Reply::Done(Err(cause)) => bail!(cause),
            }
        }
    }
}
