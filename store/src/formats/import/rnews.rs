//! Splits an rnews batch, in which a line `#! rnews LENGTH` precedes each article.

use super::{options::Options, piece::Piece, window::Window};
use crate::base::error::Result;

const MARK: &[u8] = b"#! rnews ";

fn length_in(line: &[u8]) -> Option<usize> {
    str::from_utf8(line.strip_prefix(MARK)?).ok()?.split_ascii_whitespace().next()?.parse().ok()
}

pub(super) fn is_next(window: &mut Window<'_>) -> bool {
    window.peek(MARK.len()) == MARK
}

pub(super) fn split(
    window: &mut Window<'_>,
    options: &Options,
    mut take: impl FnMut(Piece) -> Result<()>,
) -> Result<()> {
    while is_next(window) {
        let offset = window.offset();
        let length = length_in(window.peek_line());
        window.skip_line();
        let piece = match length.filter(|&length| length <= options.sizes.largest() && ends_at(window, length)) {
            Some(length) => {
                let bytes = window.peek(length).to_vec();
                window.skip(length);
                window.skip_blank_lines();
                Piece { offset, bytes, ..Piece::default() }
            }
            None => checked(window.take_lines(offset, options.sizes.largest(), |window, _| is_next(window)), length),
        };
        take(piece)?;
    }
    Ok(())
}

/// Whether that many bytes are followed by the next article, or by the end.
fn ends_at(window: &mut Window<'_>, length: usize) -> bool {
    const AFTER_BYTES: usize = 64;
    window.peek(length + AFTER_BYTES).get(length..).is_some_and(|after| {
        let rest = after.trim_ascii_start();
        let starts_line = after.len() == rest.len() || after[after.len() - rest.len() - 1] == b'\n';
        rest.is_empty() && after.len() < AFTER_BYTES || starts_line && rest.starts_with(MARK)
    })
}

/// Checks a piece against the length on its rnews line, and drops any blank lines after that length.
fn checked(mut piece: Piece, stated: Option<usize>) -> Piece {
    const MAX_ENDS_TRIED: usize = 16;
    let mut possible_ends = (piece.bytes.trim_ascii_end().len()..=piece.bytes.len()).rev().take(MAX_ENDS_TRIED);
    match possible_ends.find(|&end| stated.is_some_and(|stated| has_length(&piece.bytes[..end], stated))) {
        Some(end) => piece.bytes.truncate(end),
        None if piece.fault.is_some() => {}
        None => {
            let stated = stated.map_or("no number of".into(), |length| length.to_string());
            piece.fault = Some(format!("its rnews line states {stated} bytes, but {} follow", piece.bytes.len()));
        }
    }
    piece
}

/// Whether a text has the stated length with either LF or CRLF after every line.
/// Its line ends may have been converted since the length was written, or the last one dropped.
fn has_length(text: &[u8], stated: usize) -> bool {
    let mut lines = 0;
    let mut bytes_in_lines = 0;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let without_end = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line);
        lines += 1;
        bytes_in_lines += without_end.len();
    }
    stated == bytes_in_lines + lines || stated == bytes_in_lines + 2 * lines
}
