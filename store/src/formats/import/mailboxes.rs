//! Splits the mailboxes that have other separators than an mbox: MMDF, Rmail's Babyl, and articles saved by rn.

use compeer_protocol::article::Field;

use super::{
    mbox::{is_envelope, leads_headers},
    options::Options,
    piece::Piece,
    window::Window,
};
use crate::base::error::Result;

const MMDF: &[u8] = b"\x01\x01\x01\x01";
const BABYL_START: &[u8] = b"BABYL OPTIONS:";
const BABYL: &[u8] = b"\x1f";
/// In Babyl, this line parts a message's own header from the one that Rmail has made for display.
const END_OF_OWN_HEADER: &[u8] = b"*** EOOH ***";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mailbox {
    Mmdf,
    Babyl,
    Rn,
}

impl Mailbox {
    pub(super) fn next_in(window: &mut Window<'_>) -> Option<Self> {
        if window.peek(BABYL_START.len()).eq_ignore_ascii_case(BABYL_START) {
            return Some(Self::Babyl);
        }
        [Self::Mmdf, Self::Rn].into_iter().find(|mailbox| mailbox.is_at_separator(window))
    }

    fn is_at_separator(self, window: &mut Window<'_>) -> bool {
        match self {
            Self::Mmdf => window.peek(MMDF.len()) == MMDF,
            Self::Babyl => window.peek(BABYL.len()) == BABYL,
            Self::Rn => is_rn_title(window.peek_line()) && leads_headers(window),
        }
    }

    pub(super) fn split(
        self,
        window: &mut Window<'_>,
        options: &Options,
        mut take: impl FnMut(Piece) -> Result<()>,
    ) -> Result<()> {
        let max_bytes = options.sizes.largest();
        let starts_next = |window: &mut Window<'_>, text: &[u8]| {
            self.is_at_separator(window) && (self != Self::Rn || text.ends_with(b"\n\n") || text.ends_with(b"\n\r\n"))
        };
        if self == Self::Babyl {
            window.take_lines(0, max_bytes, starts_next);
        }
        while !window.peek(1).is_empty() {
            let offset = window.offset();
            window.skip_line();
            window.skip_blank_lines();
            if is_envelope(window.peek_line()) {
                window.skip_line();
            }
            let mut piece = window.take_lines(offset, max_bytes, starts_next);
            match self {
                Self::Babyl => piece.bytes = without_babyl_lines(&piece.bytes),
                Self::Rn => piece.drop_blank_line(),
                Self::Mmdf => {}
            }
            if !piece.bytes.is_empty() || piece.fault.is_some() {
                take(piece)?;
            }
        }
        Ok(())
    }
}

/// Recognises `Article 300 of rec.boats:`. Later newsreaders put the colon after the first word.
fn is_rn_title(line: &[u8]) -> bool {
    let Some(rest) = line.strip_prefix(b"Article ").or(line.strip_prefix(b"Article: ")) else { return false };
    let words: Vec<_> = rest.trim_ascii().splitn(3, |&byte| byte == b' ').collect();
    matches!(words[..], [number, b"of", _] if number.iter().all(u8::is_ascii_digit))
}

/// Drops the line of labels with which a message starts, and one of its two headers.
fn without_babyl_lines(message: &[u8]) -> Vec<u8> {
    let lines: Vec<_> = message.split_inclusive(|&byte| byte == b'\n').skip(1).collect();
    let Some(mark) = lines.iter().position(|line| line.trim_ascii() == END_OF_OWN_HEADER) else {
        return lines.concat();
    };
    let is_blank = |line: &&[u8]| line.trim_ascii().is_empty();
    let is_header = |line: &&[u8]| !is_blank(line) && !Field::new(line).is("Summary-line");
    let own_header: Vec<_> = lines[..mark].iter().copied().filter(is_header).collect();
    let shown = &lines[mark + 1..];
    let body_start = if own_header.is_empty() { 0 } else { shown.iter().position(is_blank).unwrap_or(shown.len()) };
    [own_header.concat(), shown[body_start..].concat()].concat()
}
