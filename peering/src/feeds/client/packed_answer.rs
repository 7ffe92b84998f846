//! Expands the compressed lists of servers that have `XZVER` or `XFEATURE COMPRESS GZIP` in place of RFC 8054.
//!
//! Neither has a specification. Servers send the list as a zlib stream right after the status line, or as a block of
//! lines that hold a bare deflate stream in yEnc.

use flate2::{Decompress, FlushDecompress, Status};

/// A list may expand to this size. That is more than the overviews of one request, or the names of a million groups.
pub(super) const MAX_LIST_BYTES: usize = 64 << 20;
pub(super) const YENC_START: u8 = b'=';
const INFLATED_AT_ONCE: usize = 64 << 10;
const END_OF_LIST: &[u8] = b".\r\n";

#[derive(Debug, PartialEq)]
pub(super) struct Garbled;

/// One compressed list, which is expanded as it comes.
pub(super) struct PackedList {
    inflater: Decompress,
    text: Vec<u8>,
}

impl PackedList {
    /// Starts a list whose stream begins with this byte. No bare deflate stream that a compressor writes begins as a
    /// zlib header does (RFC 1950 section 2.2).
    pub(super) fn starting_with(first_byte: u8) -> Self {
        Self { inflater: Decompress::new(first_byte & 0x8f == 8 && first_byte != 8), text: Vec::new() }
    }

    /// Consumes the list's bytes from the front of `input`. Once it has ended, gives its lines and the dot after them.
    pub(super) fn read(&mut self, input: &mut &[u8]) -> Result<Option<Vec<u8>>, Garbled> {
        loop {
            self.text.reserve(INFLATED_AT_ONCE);
            let consumed_before = self.inflater.total_in();
            let status = self.inflater.decompress_vec(input, &mut self.text, FlushDecompress::None).or(Err(Garbled))?;
            *input = &input[(self.inflater.total_in() - consumed_before) as usize..];
            if self.text.len() > MAX_LIST_BYTES {
                return Err(Garbled);
            } else if status == Status::StreamEnd {
                return Ok(Some(with_end(std::mem::take(&mut self.text))));
            } else if self.text.len() < self.text.capacity() {
                return Ok(None);
            }
        }
    }
}

/// Some servers compress the dot that ends a list, and others leave it out.
fn with_end(mut lines: Vec<u8>) -> Vec<u8> {
    if !lines.is_empty() && !lines.ends_with(b"\n") {
        lines.extend_from_slice(b"\r\n");
    }
    let has_end = lines.strip_suffix(END_OF_LIST).is_some_and(|before| before.is_empty() || before.ends_with(b"\n"));
    if !has_end {
        lines.extend_from_slice(END_OF_LIST);
    }
    lines
}

/// Expands a list that has come as a block of yEnc.
pub(super) fn from_yenc(block: &[u8]) -> Result<Vec<u8>, Garbled> {
    let mut stream = Vec::with_capacity(block.len());
    for line in block.split(|byte| b"\r\n".contains(byte)).filter(|line| !line.starts_with(b"=y")) {
        let mut bytes = line.iter();
        while let Some(&byte) = bytes.next() {
            let shifted = if byte == b'=' { bytes.next().ok_or(Garbled)?.wrapping_sub(64) } else { byte };
            stream.push(shifted.wrapping_sub(42));
        }
    }
    PackedList::starting_with(*stream.first().ok_or(Garbled)?).read(&mut &stream[..])?.ok_or(Garbled)
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use flate2::{
        Compression,
        read::{DeflateEncoder, ZlibEncoder},
    };
    use proptest::prelude::*;

    use super::*;

    fn all_of(mut encoder: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoder.read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn yenc(bytes: &[u8]) -> Vec<u8> {
        let mut block = b"=ybegin line=128 size=-1 name=xzver\r\n".to_vec();
        for line in bytes.chunks(128) {
            for shifted in line.iter().map(|byte| byte.wrapping_add(42)) {
                block.extend(if b"\0\r\n=".contains(&shifted) { vec![b'=', shifted + 64] } else { vec![shifted] });
            }
            block.extend(b"\r\n");
        }
        [&block[..], b"=yend crc32=0\r\n"].concat()
    }

    #[test]
    fn a_list_expands_only_so_far() {
        let endless =
            all_of(ZlibEncoder::new(std::io::repeat(b'x').take(MAX_LIST_BYTES as u64 + 1), Compression::fast()));
        assert_eq!(PackedList::starting_with(endless[0]).read(&mut &endless[..]), Err(Garbled));
    }

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn a_list_is_the_same_in_every_form(lines in "([0-9][ -~]{0,60}\r\n){0,30}", has_end: bool, piece in 1..99usize) {
            let expected = format!("{lines}.\r\n").into_bytes();
            let sent = if has_end { &expected[..] } else { lines.as_bytes() };
            let zlib = all_of(ZlibEncoder::new(sent, Compression::fast()));
            for stream in [&zlib, &all_of(DeflateEncoder::new(sent, Compression::best()))] {
                prop_assert_eq!(from_yenc(&yenc(stream)), Ok(expected.clone()));
            }
            let input = [&zlib[..], b"205 Bye"].concat();
            let mut list = PackedList::starting_with(input[0]);
            let mut pieces = input.chunks(piece);
            let (text, unused) = loop {
                let mut unread = pieces.next().unwrap();
                if let Some(text) = list.read(&mut unread).unwrap() {
                    break (text, unread);
                }
            };
            prop_assert_eq!(text, expected);
            prop_assert_eq!([unused].into_iter().chain(pieces).collect::<Vec<_>>().concat(), b"205 Bye");
        }

        #[test]
        fn any_bytes_give_a_whole_list_or_an_error(block: Vec<u8>) {
            prop_assert!(from_yenc(&block).ok().is_none_or(|list| list.ends_with(END_OF_LIST)));
        }
    }
}
