//! The node's side of the control socket.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::PathBuf,
    pin::pin,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    io::AsyncReadExt,
    net::{UnixListener, UnixStream},
    sync::mpsc,
    task::JoinHandle,
    time::sleep,
};
use tokio_util::task::TaskTracker;

use super::wire::{Greeting, Reply, SOCKET_NAME, VERSION, receive, send, with_socket_path};
use crate::service::{node::Node, operations::any_request::AnyRequest};

const ROOT_UID: u32 = 0;
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(100);
/// Once this many reports of progress wait for a slow client, further ones are dropped.
const MAX_QUEUED_REPORTS: usize = 16;

/// A listening control socket. Dropping it removes the socket's file.
pub(crate) struct Server {
    path: PathBuf,
    accepting: JoinHandle<()>,
    clients: TaskTracker,
}

impl Server {
    pub(crate) fn start(node: Arc<Node>) -> Result<Self> {
        let path = node.home.path().join(SOCKET_NAME);
        // This process holds the store's lock, so any socket that is there was left by a crash.
        fs::remove_file(&path).ok();
        let (listener, owner) = listen(&node).with_context(|| format!("cannot make the socket {path:?}"))?;
        let clients = TaskTracker::new();
        let accepting = tokio::spawn(accept_clients(listener, owner, node, clients.clone()));
        Ok(Self { path, accepting, clients })
    }

    /// Takes no more clients, and waits until those that it has are done.
    pub(crate) async fn finish(mut self) {
        self.accepting.abort();
        (&mut self.accepting).await.ok();
        self.clients.close();
        self.clients.wait().await;
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.accepting.abort();
        fs::remove_file(&self.path).ok();
    }
}

/// Makes a socket that only its owner can open, and gives it with that owner's user id.
fn listen(node: &Node) -> io::Result<(UnixListener, u32)> {
    let listener = with_socket_path(node.home.path(), |path| UnixListener::bind(path))?;
    let path = node.home.path().join(SOCKET_NAME);
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
    Ok((listener, fs::metadata(&path)?.uid()))
}

async fn accept_clients(listener: UnixListener, owner: u32, node: Arc<Node>, clients: TaskTracker) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) if is_from_owner_or_root(&stream, owner) => {
                clients.spawn(answer(node.clone(), stream));
            }
            _ => sleep(PAUSE_AFTER_REFUSAL).await,
        }
    }
}

fn is_from_owner_or_root(stream: &UnixStream, owner: u32) -> bool {
    stream.peer_cred().is_ok_and(|client| [owner, ROOT_UID].contains(&client.uid()))
}

/// Performs one client's requests, one at a time, until it hangs up.
async fn answer(node: Arc<Node>, mut stream: UnixStream) -> Result<()> {
    let (mut input, mut output) = stream.split();
    send(&mut output, &Greeting { version: VERSION.into(), is_serving: node.is_serving() }).await?;
    loop {
        let request: AnyRequest = receive(&mut input).await?;
        let (sender, mut reports) = mpsc::channel(MAX_QUEUED_REPORTS);
        let watcher = |progress| {
            sender.try_send(progress).ok();
        };
        let mut work = pin!(request.perform(&node, &watcher));
        let result = loop {
            tokio::select! {
                biased;
                Some(progress) = reports.recv() => send(&mut output, &Reply::Progress(progress)).await?,
                result = &mut work => break result,
                // A client sends nothing while it waits, so this read ends only if its command was interrupted.
                _ = input.read_u8() => return Ok(()),
            }
        };
        let outcome = match result {
            Ok(json) => Ok(json.to_string()),
            Err(error) => Err(format!("{error:#}")),
        };
        send(&mut output, &Reply::Done(outcome)).await?;
    }
}
