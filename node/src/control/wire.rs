//! The place of the control socket, and the messages that travel over it.

use std::{io, path::Path};

use anyhow::Result;
use compeer_protocol::mesh::{MAX_FRAME_BYTES, decode, encode};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::service::progress::Progress;

pub(super) const SOCKET_NAME: &str = "control.sock";
pub(super) const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Every Unix allows a socket's path to be at least this long.
const MAX_SOCKET_PATH_BYTES: usize = 100;

/// The server's first message. Its form must never change, so that any two versions can tell that they differ.
#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub(super) version: String,
    pub(super) is_serving: bool,
}

/// The server answers a request with any number of `Progress` messages, and then one `Done`.
#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    Progress(Progress),
    /// The response as JSON, or the cause of the failure.
    Done(Result<String, String>),
}

/// Calls `open` with a path to the socket in `folder`. A path that is too long is shortened by a temporary link.
pub(super) fn with_socket_path<T>(folder: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let path = folder.join(SOCKET_NAME);
    if path.as_os_str().len() <= MAX_SOCKET_PATH_BYTES {
        return open(&path);
    }
    let scratch = tempfile::tempdir()?;
    let link = scratch.path().join("d");
    std::os::unix::fs::symlink(folder, &link)?;
    open(&link.join(SOCKET_NAME))
}

pub(super) async fn send(output: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> Result<()> {
    let bytes = encode(message);
    output.write_u32(bytes.len() as u32).await?;
    Ok(output.write_all(&bytes).await?)
}

pub(super) async fn receive<T: DeserializeOwned>(input: &mut (impl AsyncRead + Unpin)) -> Result<T> {
    let length = input.read_u32().await? as usize;
    let mut bytes = vec![0; length.min(2 * MAX_FRAME_BYTES)];
    input.read_exact(&mut bytes).await?;
    Ok(decode(&bytes)?)
}
