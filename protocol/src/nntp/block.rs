//! NNTP's multi-line blocks (RFC 3977 section 3.1.1).
//!
//! A block ends with a line that is only a dot. Any other line that starts with a dot is "stuffed": it is sent with a
//! second dot in front.

use std::sync::LazyLock;

use memchr::memmem;

use crate::article::size::SizeLimits;

/// Appends whole lines to `out`, and doubles the dot of each line that starts with one. It does not append the line
/// that ends a block.
pub fn write_stuffed(lines: &[u8], out: &mut Vec<u8>) {
    if lines.starts_with(b".") {
        out.push(b'.');
    }
    static DOT_LINE: LazyLock<memmem::Finder<'static>> = LazyLock::new(|| memmem::Finder::new(b"\n."));
    let mut copied = 0;
    for at in DOT_LINE.find_iter(lines) {
        out.extend_from_slice(&lines[copied..at + 2]);
        copied = at + 1;
    }
    out.extend_from_slice(&lines[copied..]);
}

/// How a sender ends its lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineEnd {
    /// Lines end in CRLF, as the standard says. A bare LF then counts as text. So an article with a bare LF before a
    /// dot cannot end its block early, and have the rest of itself taken for commands.
    Crlf,
    /// Lines may end in a bare LF, as they do when a person types at a terminal.
    Lf,
}

/// A block that has been read to its end.
#[derive(Debug, PartialEq, Eq)]
pub enum Block {
    /// The lines of the block, without the stuffed dots and the final line.
    Whole(Vec<u8>),
    /// The block was over the size limit, so its text was discarded.
    TooLarge,
}

/// Collects one block from input that arrives in pieces. It discards the text of a block that is over its size limit.
#[derive(Debug)]
pub struct BlockReader {
    text: Vec<u8>,
    seen_bytes: usize,
    max_bytes: usize,
    /// For an article, the limits by group. They are used once, when the text outgrows `max_bytes`, to see whether the
    /// article's groups allow more.
    limits: Option<SizeLimits>,
    line_end: LineEnd,
    at_line_start: bool,
    /// Whether the last byte read was a CR, whose LF may come in the next piece of input.
    after_cr: bool,
}

impl BlockReader {
    /// Makes a reader for a block of up to `max_bytes`. The input must start at the block's first line.
    pub fn new(max_bytes: usize, line_end: LineEnd) -> Self {
        Self {
            text: Vec::new(),
            seen_bytes: 0,
            max_bytes,
            limits: None,
            line_end,
            at_line_start: true,
            after_cr: false,
        }
    }

    /// Makes a reader for a block that is an article, whose size limit depends on its groups.
    pub fn for_article(limits: SizeLimits, line_end: LineEnd) -> Self {
        Self { limits: Some(limits.clone()), ..Self::new(limits.text_bytes, line_end) }
    }

    /// Returns how many bytes of text have been read so far, whether they were kept or discarded.
    pub fn seen_bytes(&self) -> usize {
        self.seen_bytes
    }

    /// Consumes the bytes at the front of `input` that belong to the block, and returns the block if it has ended.
    ///
    /// If the block has not ended, up to two bytes may be left in `input`. They must come first in the next call.
    pub fn read(&mut self, input: &mut &[u8]) -> Option<Block> {
        // For speed, text is copied only when a line starts with a dot or the input ends, and not line by line.
        let mut scanned = 0;
        while scanned < input.len() {
            if self.at_line_start && input[scanned] == b'.' {
                self.keep(input, scanned);
                scanned = 0;
                let terminator_bytes = match (&input[1..], self.line_end) {
                    ([] | [b'\r'], _) => return None,
                    ([b'\r', b'\n', ..], _) => 3,
                    ([b'\n', ..], LineEnd::Lf) => 2,
                    _ => 0,
                };
                if terminator_bytes > 0 {
                    *input = &input[terminator_bytes..];
                    let text = std::mem::take(&mut self.text);
                    return Some(if self.seen_bytes > self.max_bytes { Block::TooLarge } else { Block::Whole(text) });
                }
                // The dot does not end the block, so it is a stuffed one and is dropped.
                *input = &input[1..];
            }
            let unscanned = &input[scanned..];
            let piece = memmem::find(unscanned, b"\n.").map_or(unscanned, |at| &unscanned[..=at]);
            self.at_line_start = match self.line_end {
                LineEnd::Crlf => piece.ends_with(b"\r\n") || self.after_cr && piece == b"\n",
                LineEnd::Lf => piece.ends_with(b"\n"),
            };
            self.after_cr = piece.ends_with(b"\r");
            scanned += piece.len();
        }
        self.keep(input, scanned);
        None
    }

    /// Moves `length` bytes from the front of `input` to the block's text, or discards them if the block is too large.
    fn keep(&mut self, input: &mut &[u8], length: usize) {
        let (text, rest) = input.split_at(length);
        *input = rest;
        if self.seen_bytes <= self.max_bytes {
            self.text.extend_from_slice(text);
        }
        self.seen_bytes += length;
        if self.seen_bytes > self.max_bytes
            && let Some(limits) = self.limits.take()
        {
            self.max_bytes = limits.of(&self.text);
        }
        if self.seen_bytes > self.max_bytes {
            self.text = Vec::new();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_bare_lf_cannot_end_a_block() {
        let mut input: &[u8] = b"a\n.\r\nQUIT\r\n.\nb\r\n.\r\nNEXT";
        let block = BlockReader::new(100, LineEnd::Crlf).read(&mut input);
        assert_eq!((block, input), (Some(Block::Whole(b"a\n.\r\nQUIT\r\n\nb\r\n".into())), &b"NEXT"[..]));
    }

    #[test]
    fn a_terminal_can_end_one_with_lf() {
        let block = BlockReader::new(100, LineEnd::Lf).read(&mut &b"..a\n.\n"[..]);
        assert_eq!(block, Some(Block::Whole(b".a\n".into())));
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn stuffing_is_undone_wherever_the_input_is_cut(
            text in "([.a\r]{0,3}\r\n){0,6}", piece_bytes in 1..12usize, max_bytes in 0..30usize
        ) {
            let mut wire = Vec::new();
            write_stuffed(text.as_bytes(), &mut wire);
            wire.extend_from_slice(b".\r\n");
            let mut reader = BlockReader::new(max_bytes, LineEnd::Crlf);
            let (mut buffer, mut block) = (Vec::new(), None);
            for piece in wire.chunks(piece_bytes) {
                prop_assert_eq!(&block, &None);
                buffer.extend_from_slice(piece);
                let mut unread = buffer.as_slice();
                block = reader.read(&mut unread);
                buffer = unread.to_vec();
            }
            let expected = if text.len() > max_bytes { Block::TooLarge } else { Block::Whole(text.into()) };
            prop_assert_eq!((block, buffer), (Some(expected), Vec::new()));
        }
    }
}
