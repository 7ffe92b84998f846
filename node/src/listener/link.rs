//! A client's socket, under whatever TLS and compression it has asked for.

use std::{
    io::{self, Write},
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

const HANDSHAKE: Duration = Duration::from_secs(30);
/// A client that takes less than this much in this time is dropped.
const SLOWEST: (usize, Duration) = (32 << 10, Duration::from_secs(120));
pub(crate) const SMALL_READ_BYTES: usize = 1 << 10;
const INFLATED_AT_ONCE: usize = 32 << 10;

pub(crate) struct Link {
    stream: Box<dyn Stream>,
    deflate: Option<Box<Deflate>>,
}

/// RFC 8054
struct Deflate {
    encoder: DeflateEncoder<Vec<u8>>,
    decoder: Decompress,
    packed: Vec<u8>,
}

impl Link {
    pub(crate) fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        Ok(Self { stream: Box::new(socket), deflate: None })
    }

    pub(crate) async fn secure(self, acceptor: TlsAcceptor) -> io::Result<Self> {
        Ok(Self { stream: Box::new(timeout(HANDSHAKE, Box::pin(acceptor.accept(self.stream))).await??), deflate: None })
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

    pub(crate) async fn write(&mut self, text: &[u8]) -> io::Result<()> {
        let packed = self.deflate.as_mut().filter(|_| !text.is_empty()).map(|deflate| {
            block_in_place(|| deflate.encoder.write_all(text).and_then(|()| deflate.encoder.flush()))?;
            io::Result::Ok(std::mem::take(deflate.encoder.get_mut()))
        });
        for part in packed.transpose()?.as_deref().unwrap_or(text).chunks(SLOWEST.0) {
            timeout(SLOWEST.1, self.stream.write_all(part)).await??;
        }
        timeout(SLOWEST.1, self.stream.flush()).await?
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
