//! Multi-line blocks: dot-stuffed lines, ended by a lone dot (RFC 3977 section 3.1.1).

use memchr::memchr;

use crate::article::SizeLimits;

/// Appends whole lines with their leading dots doubled, and no terminator.
pub fn write_stuffed(lines: &[u8], out: &mut Vec<u8>) {
    if lines.starts_with(b".") {
        out.push(b'.');
    }
    let mut copied = 0;
    for at in memchr::memmem::find_iter(lines, b"\n.") {
        out.extend_from_slice(&lines[copied..at + 2]);
        copied = at + 1;
    }
    out.extend_from_slice(&lines[copied..]);
}

/// How a sender ends its lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LineEnd {
    /// As the standard says. A bare LF is then text, so an article that holds one before a dot
    /// cannot end itself early and have its remainder taken for commands.
    Crlf,
    /// As a person at a terminal does.
    Lf,
}

/// A block that has ended.
#[derive(Debug, PartialEq, Eq)]
pub enum Block {
    /// Its lines, unstuffed.
    Whole(Vec<u8>),
    /// It was over the limit, and has been skipped.
    TooLarge,
}

/// Collects one block from pieces of input, keeping no more than a limit.
#[derive(Debug)]
pub struct BlockReader {
    text: Vec<u8>,
    seen_bytes: usize,
    max_bytes: usize,
    /// Until the headers have been looked at.
    limits: Option<SizeLimits>,
    line_end: LineEnd,
    at_line_start: bool,
    after_cr: bool,
}

impl BlockReader {
    /// Starts at the first line of a block.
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

    /// The same for an article, whose limit depends on its groups.
    pub fn for_article(limits: SizeLimits, line_end: LineEnd) -> Self {
        Self { limits: Some(limits.clone()), ..Self::new(limits.text_bytes, line_end) }
    }

    /// Bytes of text so far, kept or skipped.
    pub fn seen_bytes(&self) -> usize {
        self.seen_bytes
    }

    /// Takes what belongs to the block from the front of `input`. Until the block ends, this may
    /// leave two bytes, which must come first in the next call.
    pub fn read(&mut self, input: &mut &[u8]) -> Option<Block> {
        // Text is copied in runs between stuffed dots, not line by line.
        let mut run = 0;
        while run < input.len() {
            if self.at_line_start && input[run] == b'.' {
                self.keep(input, std::mem::take(&mut run));
                let terminator_bytes = match (&input[1..], self.line_end) {
                    ([] | [b'\r'], _) => return None,
                    ([b'\r', b'\n', ..], _) => 3,
                    ([b'\n', ..], LineEnd::Lf) => 2,
                    _ => 0,
                };
                *input = &input[terminator_bytes.max(1)..];
                if terminator_bytes > 0 {
                    let text = std::mem::take(&mut self.text);
                    return Some(if self.seen_bytes > self.max_bytes { Block::TooLarge } else { Block::Whole(text) });
                }
            }
            let piece = &input[run..];
            let piece = memchr(b'\n', piece).map_or(piece, |at| &piece[..=at]);
            self.at_line_start = match self.line_end {
                LineEnd::Crlf => piece.ends_with(b"\r\n") || self.after_cr && piece == b"\n",
                LineEnd::Lf => piece.ends_with(b"\n"),
            };
            self.after_cr = piece.ends_with(b"\r");
            run += piece.len();
        }
        self.keep(input, run);
        None
    }

    fn keep(&mut self, input: &mut &[u8], length: usize) {
        let (text, rest) = input.split_at(length);
        *input = rest;
        self.seen_bytes += length;
        if self.seen_bytes - length <= self.max_bytes {
            self.text.extend_from_slice(text);
        }
        if self.seen_bytes > self.max_bytes {
            self.max_bytes = self.limits.take().map_or(self.max_bytes, |limits| limits.of(&self.text));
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
