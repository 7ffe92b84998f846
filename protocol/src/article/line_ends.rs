//! Converts line ends to CRLF, which is how articles are stored and sent.

use crate::scan::has_pair;

/// Makes every line end in CRLF, the last line too. A CR that is not before an LF stays as it is.
pub(super) fn with_crlf(bytes: Vec<u8>) -> Vec<u8> {
    let lacks_cr = |at: usize| at == 0 || bytes[at - 1] != b'\r';
    if bytes.is_empty() || (bytes.ends_with(b"\n") && !has_bare_lf(&bytes)) {
        return bytes;
    }
    let mut converted = Vec::with_capacity(bytes.len() + bytes.len() / 16 + 2);
    let mut copied = 0;
    for at in memchr::memchr_iter(b'\n', &bytes).filter(|&at| lacks_cr(at)) {
        converted.extend_from_slice(&bytes[copied..at]);
        converted.push(b'\r');
        copied = at;
    }
    converted.extend_from_slice(&bytes[copied..]);
    if !converted.ends_with(b"\n") {
        converted.extend_from_slice(b"\r\n");
    }
    converted
}

fn has_bare_lf(bytes: &[u8]) -> bool {
    bytes[0] == b'\n' || has_pair(bytes, |before, byte| (byte == b'\n') & (before != b'\r'))
}
