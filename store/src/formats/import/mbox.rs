//! Splits an mbox. Usenet's are seldom escaped, so a line that starts with `From ` is judged by what surrounds it.

use compeer_protocol::article::{Field, Head};

use super::{options::Options, piece::Piece, window::Window};
use crate::{base::error::Result, formats::signatures::MBOX_SENDER};

/// How far to look for the headers after a separator.
const HEAD_BYTES: usize = 64 << 10;
/// How far to look for the end of a quoted article.
const QUOTE_BYTES: usize = 256 << 10;
/// After this many separators of one style, another style is suspect.
const SETTLED_RUN: usize = 3;

/// The styles of a line that starts with `From `, and so may separate two messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Style {
    /// A separator that Compeer's export wrote. In such a file, every other line that starts with `From ` is escaped.
    Own,
    /// `From ...` or `From -4471902`. Only the programs that dump archives write these.
    Dump,
    /// `From a@b.example Mon Jan  1 00:00:00 2001`, which people also paste into articles.
    Envelope,
    /// Any other line that starts with `From `, which is most likely a sentence.
    Prose,
}

impl Style {
    fn of(line: &[u8]) -> Option<Self> {
        let rest = line.strip_prefix(b"From ")?.trim_ascii();
        let is_number = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_digit);
        let is_clock = |word: &[u8]| word.contains(&b':') && word.split(|&byte| byte == b':').all(is_number);
        let words = || rest.split(u8::is_ascii_whitespace);
        Some(if words().next() == Some(MBOX_SENDER.as_bytes()) {
            Self::Own
        } else if rest == b"..." || is_number(rest.strip_prefix(b"-").unwrap_or(rest)) {
            Self::Dump
        } else if words().any(is_clock) && words().any(|word| word.len() == 4 && is_number(word)) {
            Self::Envelope
        } else {
            Self::Prose
        })
    }
}

pub(super) fn split(
    window: &mut Window<'_>,
    options: &Options,
    mut take: impl FnMut(Piece) -> Result<()>,
) -> Result<()> {
    let mut splitter = Splitter { style: Style::Prose, run: 0, body: None };
    while let Some(style) = Style::of(window.peek_line()) {
        splitter = Splitter { style, run: if style == splitter.style { splitter.run + 1 } else { 1 }, body: None };
        let offset = window.offset();
        window.skip_line();
        let mut piece =
            window.take_lines(offset, options.sizes.largest(), |window, text| splitter.starts_next(window, text));
        // The blank line before a separator belongs to the mbox.
        if piece.bytes.ends_with(b"\n\r\n") {
            piece.bytes.truncate(piece.bytes.len() - 2);
        } else if piece.bytes.ends_with(b"\n\n") {
            piece.bytes.pop();
        }
        if options.unescape_from || style == Style::Own {
            piece.bytes = lines(&piece.bytes).flat_map(unescaped).copied().collect();
        }
        take(piece)?;
    }
    Ok(())
}

/// Whether an mbox surely starts here.
pub(super) fn is_next(window: &mut Window<'_>) -> bool {
    Style::of(window.peek_line()).is_some_and(|style| style != Style::Prose) && leads_headers(window.peek(HEAD_BYTES))
}

fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn unescaped(line: &[u8]) -> &[u8] {
    let quotes = line.iter().take_while(|&&byte| byte == b'>').count();
    if quotes > 0 && line[quotes..].starts_with(b"From ") { &line[1..] } else { line }
}

/// Whether the first line is followed by a message's headers.
fn leads_headers(text: &[u8]) -> bool {
    let headers = lines(text).skip(1).take_while(|line| !line.trim_ascii().is_empty() && !line.starts_with(b"From "));
    let mut fields = headers.map(Field::new).peekable();
    fields.peek().is_some_and(|first| !first.name().is_empty())
        && fields.any(|field| field.is("Newsgroups") || field.is("Message-ID"))
}

/// Finds where one message ends.
struct Splitter {
    /// The style of the separator before this message.
    style: Style,
    /// How many separators in a row have had that style.
    run: usize,
    body: Option<BodyCount>,
}

/// Counts a body's lines as the message grows, so that the text is read only once.
struct BodyCount {
    declared_lines: usize,
    lines: usize,
    counted_bytes: usize,
}

impl Splitter {
    /// Whether the next line in `window` separates the message so far, which is `text`, from another.
    fn starts_next(&mut self, window: &mut Window<'_>, text: &[u8]) -> bool {
        if window.peek(5) != b"From " {
            return false;
        }
        let Some(style) = Style::of(window.peek_line()) else { return false };
        let follows_blank = lines(text).next_back().is_none_or(|line| line.trim_ascii().is_empty());
        match (style, leads_headers(window.peek(HEAD_BYTES))) {
            _ if self.style == Style::Own => true,
            (Style::Own, leads_headers) => leads_headers,
            (Style::Dump, true) => true,
            // Without headers after it, the line starts a damaged record, unless it is a sentence such as "From 1985".
            (Style::Dump, false) => {
                let line = window.peek_line().trim_ascii();
                style == self.style && follows_blank && line.len() != "From 1985".len()
            }
            (Style::Prose, false) => false,
            (Style::Envelope, false) => style == self.style && follows_blank && !self.is_within_lines(window, text),
            _ if style == self.style => !self.is_within_lines(window, text),
            (Style::Prose, true) => false,
            (Style::Envelope, true) => {
                follows_blank && !is_introduction(text) && !self.is_within_lines(window, text) && !self.resumes(window)
            }
        }
    }

    /// Whether the message's `Lines` header reaches past here, to just before a separator or the end.
    fn is_within_lines(&mut self, window: &mut Window<'_>, text: &[u8]) -> bool {
        let body = self.body.get_or_insert_with(|| {
            let head = Head::parse(text);
            let declared = head.get("Lines").filter(|_| head.is_terminated());
            let declared_lines = declared.and_then(|lines| str::from_utf8(lines).ok()?.parse().ok()).unwrap_or(0);
            BodyCount { declared_lines, lines: 0, counted_bytes: text.len() - head.body().len() }
        });
        body.lines += memchr::memchr_iter(b'\n', &text[body.counted_bytes..]).count();
        body.counted_bytes = text.len();
        let Some(last) = body.declared_lines.checked_sub(body.lines + 1) else { return false };
        let ahead = window.peek(QUOTE_BYTES);
        let Some(end) = memchr::memchr_iter(b'\n', ahead).nth(last) else { return false };
        let after = ahead[end..].trim_ascii_start();
        lines(after).next().map_or(ahead.len() < QUOTE_BYTES, |line| Style::of(line) == Some(self.style))
    }

    /// Whether a long run of dump separators goes on after this envelope.
    fn resumes(&self, window: &mut Window<'_>) -> bool {
        let mut later =
            lines(window.peek(QUOTE_BYTES)).skip(1).filter_map(Style::of).filter(|&style| style != Style::Prose);
        self.style == Style::Dump && self.run >= SETTLED_RUN && later.next() == Some(Style::Dump)
    }
}

/// Whether the text ends like an introduction to a quotation.
fn is_introduction(text: &[u8]) -> bool {
    let text = text.trim_ascii_end();
    text.ends_with(b":") || text.ends_with(b"---")
}
