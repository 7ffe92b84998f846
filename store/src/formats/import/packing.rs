//! Tells the kinds of compressed files and archives apart by their first bytes.

use std::io::{self, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;

use super::window::Window;

const GZIP: &[u8] = b"\x1f\x8b";
const BZIP2: &[u8] = b"BZh";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Packing {
    Gzip,
    Bzip2,
    Compress,
    Xz,
    Zstd,
    Tar,
    Zip,
    SevenZip,
    /// A kind that cannot be read, with advice for the user.
    Unsupported(&'static str),
}

impl Packing {
    /// This much of a file is enough to tell.
    pub(super) const START_BYTES: usize = 512;

    pub(super) fn of(start: &[u8]) -> Option<Self> {
        Some(match start {
            _ if start.starts_with(GZIP) => Self::Gzip,
            [b'B', b'Z', b'h', b'1'..=b'9', b'1' | 0x17, ..] => Self::Bzip2,
            [0x1f, 0x9d, ..] => Self::Compress,
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Self::Xz,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Zip,
            [b'7', b'z', 0xbc, 0xaf, ..] => Self::SevenZip,
            [b'R', b'a', b'r', b'!', ..] => Self::Unsupported("it is a RAR archive: unpack it first"),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => {
                Self::Unsupported("it is UTF-16 text: convert it with iconv -f UTF-16 -t UTF-8")
            }
            _ if is_tar(start) => Self::Tar,
            _ => return None,
        })
    }
}

/// Recognises a tar by its header's checksum, since the tars of the 1980s have no magic number.
fn is_tar(start: &[u8]) -> bool {
    if start.len() != Packing::START_BYTES {
        return false;
    }
    let mut header = tar::Header::from_byte_slice(start).clone();
    let stated = header.cksum().ok();
    header.set_cksum();
    stated.is_some() && stated == header.cksum().ok()
}

/// Expands streams of gzip or bzip2 that follow each other. Unlike the libraries' readers of several streams, it skips
/// the zeros with which a tape fills a block, and ends without an error where something else follows.
pub(super) enum Streams<'a, 'w> {
    Gzip(Box<GzDecoder<&'a mut Window<'w>>>),
    Bzip2(BzDecoder<&'a mut Window<'w>>),
    Ended { has_leftovers: bool },
}

impl<'a, 'w> Streams<'a, 'w> {
    pub(super) fn next_in(window: &'a mut Window<'w>) -> Self {
        while window.peek(1) == [0] {
            window.skip(1);
        }
        match window.peek(BZIP2.len()) {
            BZIP2 => Self::Bzip2(BzDecoder::new(window)),
            start if start.starts_with(GZIP) => Self::Gzip(GzDecoder::new(window).into()),
            start => Self::Ended { has_leftovers: !start.is_empty() },
        }
    }
}

impl Read for Streams<'_, '_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = match self {
                Self::Gzip(decoder) => decoder.read(out)?,
                Self::Bzip2(decoder) => decoder.read(out)?,
                Self::Ended { .. } => return Ok(0),
            };
            if count > 0 || out.is_empty() {
                return Ok(count);
            }
            *self = match std::mem::replace(self, Self::Ended { has_leftovers: false }) {
                Self::Gzip(decoder) => Self::next_in(decoder.into_inner()),
                Self::Bzip2(decoder) => Self::next_in(decoder.into_inner()),
                ended => ended,
            };
        }
    }
}
