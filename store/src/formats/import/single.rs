//! Reads a file that holds one article: in today's form, in A News's, or as INN's spool keeps it.

use compeer_protocol::{
    Time,
    article::{Field, Head},
    nntp::{Block, BlockReader, LineEnd},
};

use super::{additions::is_mail, options::Options, piece::Piece, window::Window};

/// This much of a file is enough to recognise the five lines of A News, or a header of any later kind.
const START_BYTES: usize = 8 << 10;

pub(super) fn is_next(window: &mut Window<'_>) -> bool {
    let start = window.peek(START_BYTES);
    let head = Head::parse(start);
    let is_message = !head.is_terminated() || head.get("Newsgroups").is_some() || is_mail(&head);
    !Field::new(start).name().is_empty() && is_message || from_a_news(start).is_some()
}

pub(super) fn read(window: &mut Window<'_>, options: &Options) -> Piece {
    let mut piece = window.take_rest(window.offset(), options.sizes.largest());
    piece.bytes = from_a_news(&piece.bytes).or_else(|| from_wire(&piece.bytes)).unwrap_or(piece.bytes);
    piece
}

/// Names the five positional lines of A News (RFC 850 section 2), as B News did when relaying them.
fn from_a_news(text: &[u8]) -> Option<Vec<u8>> {
    let starts_with_header = !Field::new(text).name().is_empty();
    if starts_with_header {
        return None;
    }
    let mut lines = text.strip_prefix(b"A")?.splitn(6, |&byte| byte == b'\n');
    let mut article = Vec::with_capacity(text.len() + 64);
    for name in ["Article-I.D.", "Newsgroups", "Path", "Date", "Subject"] {
        let value = lines.next()?.trim_ascii();
        if name == "Date" {
            Time::from_header(value)?;
        }
        article.extend([name.as_bytes(), b": ", value, b"\n"].concat());
    }
    article.push(b'\n');
    article.extend(lines.next().unwrap_or_default());
    Some(article)
}

/// Undoes the dot-stuffing of an article from INN's spool, which keeps it as it is sent, and always with an `Xref`.
fn from_wire(mut text: &[u8]) -> Option<Vec<u8>> {
    if !text.ends_with(b"\r\n.\r\n") || Head::parse(text).get("Xref").is_none() {
        return None;
    }
    match BlockReader::new(usize::MAX, LineEnd::Crlf).read(&mut text) {
        Some(Block::Whole(article)) if text.is_empty() => Some(article),
        _ => None,
    }
}
