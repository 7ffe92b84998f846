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
        let (offset, length) = (window.offset(), length_in(window.peek_line()));
        window.skip_line();
        let piece = match length.filter(|&length| length <= options.sizes.largest() && ends_at(window, length)) {
            Some(length) => {
                let bytes = window.peek(length).to_vec();
                window.skip(length);
                window.skip_blank_lines();
                Piece { offset, bytes, fault: None }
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

/// A length is still right if the line ends have been converted since, or the last one dropped.
fn checked(mut piece: Piece, stated: Option<usize>) -> Piece {
    let fits = |text: &[u8]| {
        let lines = text.split_inclusive(|&byte| byte == b'\n');
        let (count, letters) = lines.fold((0, 0), |(count, letters), line| {
            let line = line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line));
            (count + 1, letters + line.len())
        });
        stated == Some(letters + count) || stated == Some(letters + 2 * count)
    };
    let before_blank_lines = (piece.bytes.trim_ascii_end().len()..=piece.bytes.len()).rev().take(16);
    match before_blank_lines.into_iter().find(|&end| fits(&piece.bytes[..end])) {
        Some(end) => piece.bytes.truncate(end),
        None => {
            let stated = stated.map_or("no number of".into(), |length| length.to_string());
            piece
                .fault
                .get_or_insert(format!("its rnews line states {stated} bytes, but {} follow", piece.bytes.len()));
        }
    }
    piece
}
