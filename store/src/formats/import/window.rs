//! Reads a stream line by line, and lets a format's reader look ahead in it.

use std::io::{self, BufRead, Read};

use super::piece::{Piece, too_large};

/// A longer line is handled in parts.
const MAX_LINE_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 64 << 10;

/// A stream with a buffer.
/// A failure to read looks like the end of the stream, so that what came before it is still used.
pub(super) struct Window<'a> {
    input: &'a mut dyn Read,
    buffer: Vec<u8>,
    /// Where the unread part of `buffer` starts.
    start: usize,
    /// How many bytes of the stream have been consumed.
    offset: u64,
    has_ended: bool,
    pub(super) failure: Option<io::Error>,
}

impl<'a> Window<'a> {
    pub(super) fn new(input: &'a mut dyn Read) -> Self {
        Self { input, buffer: Vec::new(), start: 0, offset: 0, has_ended: false, failure: None }
    }

    pub(super) fn offset(&self) -> u64 {
        self.offset
    }

    /// The next `length` bytes, or all that are left.
    pub(super) fn peek(&mut self, length: usize) -> &[u8] {
        if self.buffer.len() - self.start < length && !self.has_ended {
            self.buffer.drain(..self.start);
            self.start = 0;
            // Twice the length is read, so that looking ahead again and again does not move the same bytes each time.
            let wanted = 2 * length + READ_BYTES - self.buffer.len();
            match (&mut self.input).take(wanted as u64).read_to_end(&mut self.buffer) {
                Ok(count) => self.has_ended = count < wanted,
                Err(error) => (self.has_ended, self.failure) = (true, Some(error)),
            }
        }
        &self.buffer[self.start..self.buffer.len().min(self.start + length)]
    }

    pub(super) fn peek_line(&mut self) -> &[u8] {
        let ahead = self.peek(MAX_LINE_BYTES);
        memchr::memchr(b'\n', ahead).map_or(ahead, |end| &ahead[..=end])
    }

    pub(super) fn skip(&mut self, length: usize) {
        self.start += length;
        self.offset += length as u64;
    }

    pub(super) fn skip_line(&mut self) {
        let length = self.peek_line().len();
        self.skip(length);
    }

    pub(super) fn skip_blank_lines(&mut self) {
        while !self.peek(1).is_empty() && self.peek_line().trim_ascii().is_empty() {
            self.skip_line();
        }
    }

    /// Takes all that is left of the input, as a piece that starts at `offset`.
    pub(super) fn take_rest(&mut self, offset: u64, max_bytes: usize) -> Piece {
        self.take_lines(offset, max_bytes, |_, _| false)
    }

    /// Takes lines until `starts_next` says that another piece starts. That is also shown the text taken so far.
    pub(super) fn take_lines(
        &mut self,
        offset: u64,
        max_bytes: usize,
        mut starts_next: impl FnMut(&mut Self, &[u8]) -> bool,
    ) -> Piece {
        let mut piece = Piece { offset, ..Piece::default() };
        let mut is_line_start = true;
        while !self.peek(1).is_empty() {
            if is_line_start && starts_next(self, &piece.bytes) {
                return piece;
            }
            let line = self.peek_line();
            // The limit has a margin, for the blank line or the dots that the format may add.
            if piece.bytes.len() <= max_bytes + MAX_LINE_BYTES {
                piece.bytes.extend_from_slice(line);
            } else if piece.fault.is_none() {
                piece.fault = Some(too_large(max_bytes));
            }
            is_line_start = line.ends_with(b"\n");
            self.skip_line();
        }
        // A fault in the input spoils only this piece. One of the operating system's is left to end the import.
        if let Some(failure) = &self.failure
            && failure.raw_os_error().is_none()
        {
            piece.fault = Some(unreadable(failure));
            self.failure = None;
        }
        piece
    }
}

pub(super) fn unreadable(failure: &io::Error) -> String {
    format!("the rest of the file cannot be unpacked: {failure}")
}

impl BufRead for Window<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.peek(1).is_empty()
            && let Some(failure) = self.failure.take()
        {
            return Err(failure);
        }
        Ok(&self.buffer[self.start..])
    }

    fn consume(&mut self, length: usize) {
        self.skip(length);
    }
}

impl Read for Window<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.skip(count);
        Ok(count)
    }
}
