//! Messages on a stream: each is four bytes of length, then that many bytes.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use compeer_protocol::mesh::{MAX_HELLO_BYTES, Response, decode, encode};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use super::{
    error::{MeshError, Result},
    turns::Turns,
};
use crate::base::host::Stream;

/// Patience applies to each part, so that a large frame may take long on a slow line.
const PART_BYTES: usize = 32 << 10;

pub(super) struct Wire {
    stream: Box<dyn Stream>,
    pub(super) max_frame_bytes: usize,
    pub(super) patience: Duration,
    /// Sent and received.
    pub(super) bytes: u64,
    /// Whether this side has sent its welcome, after which it is too late to refuse.
    pub(super) is_welcome: bool,
    /// Counts the parts that come from the same node, on any stream.
    pub(super) heard: Option<Arc<AtomicU64>>,
}

impl Wire {
    /// With the limits for a stranger.
    pub(super) fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream,
            max_frame_bytes: MAX_HELLO_BYTES,
            patience: Duration::from_secs(15),
            bytes: 0,
            is_welcome: false,
            heard: None,
        }
    }

    pub(super) async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.send_paced(message, |_| Duration::ZERO).await
    }

    /// Sends a long list, then its end. Each page is read in a turn of its own, once the one before has gone.
    pub(super) async fn send_pages<T>(
        &mut self,
        mut pages: impl Iterator<Item = compeer_store::Result<Vec<T>>>,
        frame: fn(Vec<T>) -> Response,
        turns: &Turns,
    ) -> Result<()> {
        while let Some(page) = turns.take_another(|| pages.next()).await.transpose()? {
            if !page.is_empty() {
                self.send(&frame(page)).await?;
            }
        }
        self.send(&Response::End).await
    }

    /// Sends in parts, and before each waits for as long as `delay` says for its size.
    pub(super) async fn send_paced(
        &mut self,
        message: &impl Serialize,
        delay: impl Fn(usize) -> Duration,
    ) -> Result<()> {
        let body = encode(message);
        let frame = [&(body.len() as u32).to_be_bytes()[..], &body].concat();
        for part in frame.chunks(PART_BYTES) {
            pause(delay(part.len())).await;
            within(self.patience, self.stream.write_all(part)).await?;
        }
        self.bytes += frame.len() as u64;
        within(self.patience, self.stream.flush()).await
    }

    pub(super) async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        self.receive_or_end().await?.ok_or_else(|| MeshError::Link(io::Error::other("the other node hung up")))
    }

    pub(super) async fn receive_or_end<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut length = [0; 4];
        if within(self.patience, self.stream.read(&mut length[..1])).await? == 0 {
            return Ok(None);
        }
        within(self.patience, self.stream.read_exact(&mut length[1..])).await?;
        let length = u32::from_be_bytes(length) as usize;
        if length > self.max_frame_bytes {
            return Err(MeshError::PeerMisbehaved("a message that is too large"));
        }
        let mut body = Vec::new();
        while body.len() < length {
            let start = body.len();
            body.resize(length.min(start + PART_BYTES), 0);
            within(self.patience, self.stream.read_exact(&mut body[start..])).await?;
            if let Some(heard) = &self.heard {
                heard.fetch_add(1, Ordering::Relaxed);
            }
        }
        self.bytes += 4 + length as u64;
        Ok(Some(decode(&body)?))
    }

    pub(super) async fn close(mut self) {
        // The other side may have gone already, and has then had all that it wanted.
        within(self.patience, self.stream.shutdown()).await.ok();
    }
}

/// A timer would round no time up to a millisecond.
pub(super) async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = io::Result<T>>) -> Result<T> {
    timeout(patience, work).await.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())).map_err(MeshError::Link)
}
