//! Requests and replies over a Unix socket that only the node's owner can use.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use compeer_protocol::mesh::{MAX_FRAME_BYTES, decode, encode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::mpsc,
    task::JoinHandle,
};
use tokio_util::task::TaskTracker;

use super::request::Request;
use crate::service::{
    config::home::Home,
    node::Node,
    progress::{Progress, Watcher},
};

const NAME: &str = "control.sock";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The least that any Unix allows.
const MAX_SOCKET_PATH_BYTES: usize = 100;

/// Its form must never change, so that any two versions can tell that they differ.
#[derive(Serialize, Deserialize)]
struct Greeting {
    version: String,
    is_serving: bool,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    Progress(Progress),
    /// JSON, or the cause of failure.
    Done(Result<String, String>),
}

pub(crate) struct Server {
    path: PathBuf,
    accepting: JoinHandle<()>,
    clients: TaskTracker,
}

impl Server {
    pub(crate) fn start(node: Arc<Node>) -> Result<Self> {
        let path = node.home.path().join(NAME);
        // Holding the store shows that any socket here is left from a crash.
        fs::remove_file(&path).ok();
        let listen = || {
            let listener = by_short_path(node.home.path(), |path| UnixListener::bind(path))?;
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
            io::Result::Ok((listener, fs::metadata(&path)?.uid()))
        };
        let (listener, owner) = listen().with_context(|| format!("cannot make the socket {path:?}"))?;
        let clients = TaskTracker::new();
        let tracker = clients.clone();
        let accepting = tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) if stream.peer_cred().is_ok_and(|peer| [owner, 0].contains(&peer.uid())) => {
                        tracker.spawn(answer(node.clone(), stream));
                    }
                    _ => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(Self { path, accepting, clients })
    }

    /// Takes no more clients, and waits for those that it has.
    pub(super) async fn finish(mut self) {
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

async fn answer(node: Arc<Node>, mut stream: UnixStream) -> Result<()> {
    let (mut input, mut output) = stream.split();
    send(&mut output, &Greeting { version: VERSION.into(), is_serving: node.bound.get().is_some() }).await?;
    loop {
        let request: Request = receive(&mut input).await?;
        let (sender, mut progress) = mpsc::channel(16);
        let watcher = |news| _ = sender.try_send(news);
        let mut work = std::pin::pin!(request.carry_out(&node, &watcher));
        let result = loop {
            tokio::select! {
                biased;
                Some(news) = progress.recv() => send(&mut output, &Reply::Progress(news)).await?,
                result = &mut work => break result,
                // The command was interrupted.
                _ = input.read_u8() => return Ok(()),
            }
        };
        send(&mut output, &Reply::Done(result.map(|json| json.to_string()).map_err(|error| format!("{error:#}"))))
            .await?;
    }
}

pub(crate) struct Client {
    stream: UnixStream,
    pub(super) is_serving: bool,
}

impl Client {
    /// Gives `None` while nobody answers.
    pub(super) async fn connect(home: &Home) -> Result<Option<Self>> {
        let stream = match by_short_path(home.path(), |path| std::os::unix::net::UnixStream::connect(path)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused) => {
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

    pub(super) async fn call(&mut self, request: &Request, watcher: Watcher<'_>) -> Result<Value> {
        let stopped = |_| anyhow!("the node stopped before it had finished: run the command again to resume");
        send(&mut self.stream, request).await.map_err(stopped)?;
        loop {
            match receive(&mut self.stream).await.map_err(stopped)? {
                Reply::Progress(progress) => watcher(progress),
                Reply::Done(result) => return Ok(serde_json::from_str(&result.map_err(anyhow::Error::msg)?)?),
            }
        }
    }
}

/// A socket's path is limited in length, so a deep one is reached through a link.
fn by_short_path<T>(folder: &Path, reach: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    if folder.join(NAME).as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
        return reach(&folder.join(NAME));
    }
    let scratch = tempfile::tempdir()?;
    let link = scratch.path().join("d");
    std::os::unix::fs::symlink(folder, &link)?;
    reach(&link.join(NAME))
}

async fn send(output: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> Result<()> {
    let bytes = encode(message);
    output.write_u32(bytes.len() as u32).await?;
    Ok(output.write_all(&bytes).await?)
}

async fn receive<T: DeserializeOwned>(input: &mut (impl AsyncRead + Unpin)) -> Result<T> {
    let mut bytes = vec![0; (input.read_u32().await? as usize).min(2 * MAX_FRAME_BYTES)];
    input.read_exact(&mut bytes).await?;
    Ok(decode(&bytes)?)
}
