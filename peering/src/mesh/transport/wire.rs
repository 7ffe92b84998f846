//! Sends and receives messages on a stream. Each is a frame: four bytes of length, then that many bytes.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use compeer_protocol::mesh::{Chain, Greeting, MAX_FRAME_BYTES, MAX_HELLO_BYTES, Response, Size, decode, encode};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::{sleep, timeout},
};

use super::work_queue::WorkQueue;
use crate::{
    base::host::Stream,
    mesh::error::{MeshError, Result},
};

/// The timeout applies to each part of this size, so that a large frame may take long on a slow line.
const PART_BYTES: usize = 32 << 10;
/// Questions and requests are far smaller than articles.
const MAX_REQUEST_BYTES: usize = MAX_FRAME_BYTES / 16;
/// How long either side may take over the handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a member may take over an answer, as while its disk is busy.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the opener of a stream may leave it idle, as while it fetches from other members.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);

/// A stream to another node, with limits on the size of a frame and on each wait.
pub(crate) struct Wire {
    stream: Box<dyn Stream>,
    max_frame_bytes: usize,
    time_limit: Duration,
    bytes: u64,
    has_sent_welcome: bool,
    /// Counts the parts of frames that come from the same node, on this stream and on others.
    parts_received: Option<Arc<AtomicU64>>,
}

impl Wire {
    /// Starts with the tight limits of the handshake, since the other side may be a stranger.
    pub(crate) fn new(stream: Box<dyn Stream>) -> Self {
        Self {
            stream,
            max_frame_bytes: MAX_HELLO_BYTES,
            time_limit: HANDSHAKE_TIMEOUT,
            bytes: 0,
            has_sent_welcome: false,
            parts_received: None,
        }
    }

    pub(crate) fn count_parts_in(&mut self, counter: Arc<AtomicU64>) {
        self.parts_received = Some(counter);
    }

    /// Ends the handshake of a stream that the other node opened, and widens the limits for its requests.
    pub(crate) async fn send_welcome(&mut self, chain: Chain, size: Size) -> Result<()> {
        self.send_welcome_with(chain, size, ()).await
    }

    /// Does what [`send_welcome`](Self::send_welcome) does, with a trailer.
    pub(crate) async fn send_welcome_with(&mut self, chain: Chain, size: Size, trailer: impl Serialize) -> Result<()> {
        self.max_frame_bytes = MAX_REQUEST_BYTES;
        self.time_limit = REQUEST_TIMEOUT;
        self.has_sent_welcome = true;
        self.send(&(Greeting::Welcome { chain, size }, trailer)).await
    }

    /// Once the welcome has been sent, it is too late to send a refusal.
    pub(crate) fn has_sent_welcome(&self) -> bool {
        self.has_sent_welcome
    }

    /// Ends the handshake of a stream that this node opened, widens the limits for answers, and counts bytes from zero.
    pub(crate) fn accept_welcome(&mut self) {
        self.max_frame_bytes = MAX_FRAME_BYTES;
        self.time_limit = ANSWER_TIMEOUT;
        self.bytes = 0;
    }

    /// Lets the stream be idle for any length of time. QUIC itself notices when the other side is gone.
    pub(crate) fn remove_time_limit(&mut self) {
        self.time_limit = Duration::MAX;
    }

    /// The bytes sent and received so far.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) async fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.send_paced(message, |_| Duration::ZERO).await
    }

    /// Sends a long list page by page, and then `End`. A page is read from the disk only once the one before has gone.
    pub(crate) async fn send_pages<T>(
        &mut self,
        mut pages: impl Iterator<Item = compeer_store::Result<Vec<T>>>,
        to_response: fn(Vec<T>) -> Response,
        queue: &WorkQueue,
    ) -> Result<()> {
        while let Some(page) = queue.run_after_yield(|| pages.next()).await.transpose()? {
            if !page.is_empty() {
                self.send(&to_response(page)).await?;
            }
        }
        self.send(&Response::End).await
    }

    /// Sends a message in parts, and before each part waits for as long as `delay` says for its size.
    pub(crate) async fn send_paced(
        &mut self,
        message: &impl Serialize,
        delay: impl Fn(usize) -> Duration,
    ) -> Result<()> {
        let mut frame = encode(&([0u8; 4], message));
        let (length, body) = frame.split_at_mut(4);
        length.copy_from_slice(&(body.len() as u32).to_be_bytes());
        for part in frame.chunks(PART_BYTES) {
            sleep_unless_zero(delay(part.len())).await;
            within(self.time_limit, self.stream.write_all(part)).await?;
        }
        self.bytes += frame.len() as u64;
        within(self.time_limit, self.stream.flush()).await
    }

    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        Ok(decode(&self.receive_frame().await?)?)
    }

    /// Gives `None` if the other side has closed the stream between two messages.
    pub(crate) async fn receive_or_end<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        Ok(self.receive_frame_or_end().await?.map(|frame| decode(&frame)).transpose()?)
    }

    /// Gives the bytes of the next message, with its trailer.
    pub(crate) async fn receive_frame(&mut self) -> Result<Vec<u8>> {
        self.receive_frame_or_end().await?.ok_or_else(|| MeshError::Link(io::Error::other("the other node hung up")))
    }

    pub(crate) async fn receive_frame_or_end(&mut self) -> Result<Option<Vec<u8>>> {
        let mut length = [0; 4];
        if within(self.time_limit, self.stream.read(&mut length[..1])).await? == 0 {
            return Ok(None);
        }
        within(self.time_limit, self.stream.read_exact(&mut length[1..])).await?;
        let length = u32::from_be_bytes(length) as usize;
        if length > self.max_frame_bytes {
            return Err(MeshError::PeerMisbehaved("a message that is too large"));
        }
        let mut body = Vec::new();
        while body.len() < length {
            let start = body.len();
            body.resize(length.min(start + PART_BYTES), 0);
            within(self.time_limit, self.stream.read_exact(&mut body[start..])).await?;
            if let Some(counter) = &self.parts_received {
                counter.fetch_add(1, Ordering::Relaxed);
            }
        }
        self.bytes += 4 + length as u64;
        Ok(Some(body))
    }

    pub(crate) async fn close(mut self) {
        // A failure is ignored, since the other side may have gone already with all that it wanted.
        within(self.time_limit, self.stream.shutdown()).await.ok();
    }
}

/// Sleeps, but not for a time of zero, which tokio's timer would round up to a millisecond.
pub(crate) async fn sleep_unless_zero(time: Duration) {
    if !time.is_zero() {
        sleep(time).await;
    }
}

async fn within<T>(time_limit: Duration, work: impl Future<Output = io::Result<T>>) -> Result<T> {
    match timeout(time_limit, work).await {
        Ok(result) => result.map_err(MeshError::Link),
        Err(_) => Err(MeshError::Link(io::ErrorKind::TimedOut.into())),
    }
}
