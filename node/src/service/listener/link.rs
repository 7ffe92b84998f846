//! A client's socket, under whatever TLS and compression it has asked for.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use compeer_peering::Stream;
use flate2::{Compression, Decompress, FlushDecompress, write::DeflateEncoder};
use futures::FutureExt;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    task::block_in_place,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use super::replies::{PIECE_BYTES, Piece, Replies, lost_reply};

const HANDSHAKE: Duration = Duration::from_secs(30);
/// A client that takes less than one piece in this time is dropped.
const TIME_PER_PIECE: Duration = Duration::from_secs(120);
pub(crate) const SMALL_READ_BYTES: usize = 1 << 10;
const INFLATED_AT_ONCE: usize = 32 << 10;

pub(crate) struct Link {
    stream: Box<dyn Stream>,
    deflate: Option<Box<Deflate>>,
    replies: Arc<Replies>,
}

/// RFC 8054
struct Deflate {
    encoder: DeflateEncoder<Vec<u8>>,
    decoder: Decompress,
    packed: Vec<u8>,
}

impl Link {
    pub(super) fn new(socket: TcpStream, replies: Arc<Replies>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self { stream: Box::new(socket), deflate: None, replies })
    }

    pub(crate) async fn secure(self, acceptor: TlsAcceptor) -> io::Result<Self> {
        let stream = timeout(HANDSHAKE, Box::pin(acceptor.accept(self.stream))).await??;
        Ok(Self { stream: Box::new(stream), deflate: None, replies: self.replies })
    }

    /// For a protocol whose library does its own reading and writing.
    pub(crate) fn into_stream(self) -> Box<dyn Stream> {
        self.stream
    }

    /// `packed` is what has been read already.
    pub(crate) fn compress(&mut self, packed: Vec<u8>) {
        let encoder = DeflateEncoder::new(Vec::new(), Compression::new(3));
        self.deflate = Some(Box::new(Deflate { encoder, decoder: Decompress::new(false), packed }));
    }

    /// See [`Replies::part_bytes`].
    pub(crate) fn part_bytes(&self) -> usize {
        self.replies.part_bytes()
    }

    /// Sends `out`, and leaves it empty.
    pub(crate) async fn write(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        if let Some(deflate) = &mut self.deflate
            && !out.is_empty()
        {
            block_in_place(|| deflate.encoder.write_all(out).and_then(|()| deflate.encoder.flush()))?;
            *out = std::mem::take(deflate.encoder.get_mut());
        }
        let sent_bytes = self.write_without_waiting(out)?;
        if sent_bytes == out.len() && self.stream.flush().now_or_never().transpose()?.is_some() {
            out.clear();
            return Ok(());
        }
        // The buffer is given back, since the client may take long.
        let unsent = std::mem::take(out)[sent_bytes..].to_vec();
        self.write_slowly(unsent).await?;
        timeout(TIME_PER_PIECE, self.stream.flush()).await?
    }

    /// Gives how much the socket has taken.
    fn write_without_waiting(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut sent_bytes = 0;
        while sent_bytes < bytes.len() {
            match self.stream.write(&bytes[sent_bytes..]).now_or_never().transpose()? {
                None | Some(0) => break,
                Some(count) => sent_bytes += count,
            }
        }
        Ok(sent_bytes)
    }

    async fn write_slowly(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        let total_bytes = bytes.len();
        if total_bytes <= PIECE_BYTES {
            return timeout(TIME_PER_PIECE, self.stream.write_all(&bytes)).await?;
        }
        let kept = self.replies.keep_unrepeatable(bytes);
        for start in (0..total_bytes).step_by(PIECE_BYTES) {
            let piece = kept.read(start..start + PIECE_BYTES).ok_or_else(lost_reply)?;
            timeout(TIME_PER_PIECE, self.stream.write_all(&piece)).await??;
        }
        Ok(())
    }

    /// Sends a reply of any size. `make` is called again if the reply is discarded while the client does not read.
    ///
    /// The inner error is that of the first call. Nothing has been sent then.
    pub(crate) async fn write_long<E>(&mut self, make: impl Fn() -> Result<Vec<u8>, E>) -> io::Result<Result<(), E>> {
        let replies = self.replies.clone();
        let mut reply = match replies.in_turn(|| make().map(|bytes| replies.keep_repeatable(bytes))).await {
            Ok(reply) => reply,
            Err(error) => return Ok(Err(error)),
        };
        loop {
            match reply.next_piece() {
                Piece::Bytes(mut bytes) => self.write(&mut bytes).await?,
                Piece::Discarded => replies.in_turn(|| reply.restore(&make().map_err(|_| lost_reply())?)).await?,
                Piece::End => return Ok(Ok(())),
            }
        }
    }

    /// Waits for input, then takes what has come, until `input` has about `max_bytes`. Gives false at the end.
    pub(crate) async fn read(&mut self, input: &mut Vec<u8>, max_bytes: usize) -> io::Result<bool> {
        let is_open = self.read_some(input).await?;
        while input.len() < max_bytes && self.read_some(input).now_or_never().transpose()? == Some(true) {}
        Ok(is_open)
    }

    async fn read_some(&mut self, input: &mut Vec<u8>) -> io::Result<bool> {
        let Some(Deflate { decoder, packed, .. }) = self.deflate.as_deref_mut() else {
            input.reserve(SMALL_READ_BYTES);
            return Ok(self.stream.read_buf(input).await? > 0);
        };
        loop {
            // It stops when the room is full, however much the rest would come to.
            input.reserve(INFLATED_AT_ONCE);
            let (taken, length) = (decoder.total_in(), input.len());
            decoder.decompress_vec(packed, input, FlushDecompress::Sync)?;
            packed.drain(..(decoder.total_in() - taken) as usize);
            if input.len() > length {
                return Ok(true);
            }
            packed.reserve(INFLATED_AT_ONCE);
            // Input that is left unused follows the end of the compressed stream.
            if !packed.is_empty() || self.stream.read_buf(packed).await? == 0 {
                return Ok(false);
            }
        }
    }

    /// Reads on for a moment, since closing on unread input can destroy the last response.
    pub(crate) async fn close(mut self) {
        let drain = async {
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream.take(1 << 20), &mut tokio::io::sink()).await
        };
        timeout(Duration::from_secs(1), drain).await.ok();
    }
}
