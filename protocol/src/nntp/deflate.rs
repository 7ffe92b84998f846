//! The two compressed streams of a connection on which `COMPRESS DEFLATE` is active (RFC 8054).

use std::io::{self, Write};

use flate2::{Compression, Decompress, FlushDecompress, write::DeflateEncoder};

const INFLATED_AT_ONCE: usize = 32 << 10;

/// Compresses what one side sends, and expands what it receives. It touches no socket.
pub struct Deflate {
    encoder: DeflateEncoder<Vec<u8>>,
    decoder: Decompress,
    /// These bytes have been received, but not yet expanded.
    received: Vec<u8>,
}

/// The result of [`Deflate::inflate`].
pub enum Inflated<'a> {
    /// Some text has been appended.
    Text,
    /// More must be received first. Append it to this buffer.
    NeedsInput(&'a mut Vec<u8>),
    /// The other side has ended its stream.
    End,
}

impl Deflate {
    /// Starts both streams. `received` is compressed input that has already been read.
    pub fn new(received: Vec<u8>) -> Self {
        Self {
            encoder: DeflateEncoder::new(Vec::new(), Compression::new(3)),
            decoder: Decompress::new(false),
            received,
        }
    }

    /// Gives the bytes to send for `text`. The other side can expand all of them at once.
    pub fn compress(&mut self, text: &[u8]) -> io::Result<Vec<u8>> {
        self.encoder.write_all(text)?;
        self.encoder.flush()?;
        Ok(std::mem::take(self.encoder.get_mut()))
    }

    /// Expands some of what has been received, and appends it to `text`.
    pub fn inflate(&mut self, text: &mut Vec<u8>) -> io::Result<Inflated<'_>> {
        // The decoder fills only the reserved room, so a little input cannot expand without bound.
        text.reserve(INFLATED_AT_ONCE);
        let consumed_before = self.decoder.total_in();
        let old_length = text.len();
        self.decoder.decompress_vec(&self.received, text, FlushDecompress::Sync)?;
        self.received.drain(..(self.decoder.total_in() - consumed_before) as usize);
        if text.len() > old_length {
            return Ok(Inflated::Text);
        }
        self.received.reserve(INFLATED_AT_ONCE);
        // The decoder leaves input unused only once its stream has ended.
        Ok(if self.received.is_empty() { Inflated::NeedsInput(&mut self.received) } else { Inflated::End })
    }
}
