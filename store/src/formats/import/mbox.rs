//! Splits an mbox. Usenet's are seldom escaped, so a line that starts with `From ` is judged by what surrounds it.

use compeer_protocol::{
    Time,
    article::{Field, Head},
};

use super::{additions::is_mail, options::Options, piece::Piece, window::Window};
use crate::{base::error::Result, formats::signatures::MBOX_SENDER};

/// How far to look for the headers after a separator.
const HEAD_BYTES: usize = 64 << 10;
/// How far to look for the end of a quoted article.
const QUOTE_BYTES: usize = 256 << 10;
/// After this many separators of one style, another style is suspect.
const SETTLED_RUN: usize = 3;
const ESCAPED: &[u8] = b">From ";
const WEEKDAYS: [&[u8]; 7] = [b" Mon", b" Tue", b" Wed", b" Thu", b" Fri", b" Sat", b" Sun"];

/// The styles of a line that starts with `From `, and so may separate two messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Style {
    /// A separator that Compeer's export wrote. In such a file, every other line that starts with `From ` is escaped.
    Own,
    /// `From ...` or `From -4471902`. Only the programs that dump archives write these.
    Dump,
    /// `From a@b.example Mon Jan  1 00:00:00 2001`, which people also paste into articles.
    Envelope,
    /// `From -`, `From a@b.example` or the like, with no whole date. Mail programs have written these, and so have people.
    Short,
    /// Any other line that starts with `From `, which is most likely a sentence.
    Prose,
}

impl Style {
    fn of(line: &[u8]) -> Option<Self> {
        let rest = if line.trim_ascii_end() == b"From" { &[] } else { line.strip_prefix(b"From ")?.trim_ascii() };
        let is_number = |word: &[u8]| !word.is_empty() && word.iter().all(u8::is_ascii_digit);
        let is_clock = |word: &[u8]| word.contains(&b':') && word.split(|&byte| byte == b':').all(is_number);
        let words = || rest.split(u8::is_ascii_whitespace);
        let is_group_name = rest.contains(&b'.') && !rest.contains(&b'@') && !rest.contains(&b'!');
        Some(if words().next() == Some(MBOX_SENDER.as_bytes()) {
            Self::Own
        } else if rest == b"..." || is_number(rest.strip_prefix(b"-").unwrap_or(rest)) {
            Self::Dump
        } else if words().any(is_clock) && words().any(|word| word.len() == 4 && is_number(word)) {
            Self::Envelope
        } else if !rest.ends_with(b":") && (words().any(is_clock) || (words().count() == 1 && !is_group_name)) {
            Self::Short
        } else {
            Self::Prose
        })
    }

    fn is_sure(self) -> bool {
        !matches!(self, Self::Short | Self::Prose)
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
        let envelope_time = time_in_envelope(window.peek_line()).filter(|_| style != Style::Own);
        window.skip_line();
        // Each mailer on the way has added an envelope, and escaped the one that was there.
        while window.peek(ESCAPED.len()) == ESCAPED {
            window.skip_line();
        }
        let mut piece =
            window.take_lines(offset, options.sizes.largest(), |window, text| splitter.starts_next(window, text));
        piece.envelope_time = envelope_time;
        piece.drop_blank_line();
        if options.unescape_from || style == Style::Own {
            piece.bytes = lines(&piece.bytes).flat_map(unescaped).copied().collect();
        }
        take(piece)?;
    }
    Ok(())
}

/// Whether an mbox surely starts here.
pub(super) fn is_next(window: &mut Window<'_>) -> bool {
    Style::of(window.peek_line()).is_some_and(Style::is_sure) && leads_headers(window)
}

/// Whether a message starts here whose envelope was escaped when it was saved.
pub(super) fn is_next_escaped(window: &mut Window<'_>) -> bool {
    window.peek(ESCAPED.len()) == ESCAPED && leads_headers(window)
}

pub(super) fn is_envelope(line: &[u8]) -> bool {
    Style::of(line).is_some()
}

fn time_in_envelope(line: &[u8]) -> Option<Time> {
    let start =
        line.windows(" Mon ".len()).position(|word| WEEKDAYS.contains(&&word[..4]) && b" ,".contains(&word[4]))?;
    Time::from_header(&line[start..])
}

fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn unescaped(line: &[u8]) -> &[u8] {
    let quotes = line.iter().take_while(|&&byte| byte == b'>').count();
    if quotes > 0 && line[quotes..].starts_with(b"From ") { &line[1..] } else { line }
}

/// Whether the first line is followed by a message's headers.
pub(super) fn leads_headers(window: &mut Window<'_>) -> bool {
    leads_header_among(window, ["Newsgroups", "Message-ID"])
}

fn leads_header_among(window: &mut Window<'_>, names: [&str; 2]) -> bool {
    let later = lines(window.peek(HEAD_BYTES)).skip(1).skip_while(|line| line.starts_with(ESCAPED));
    let headers = later.take_while(|line| !line.trim_ascii().is_empty() && !line.starts_with(b"From "));
    let mut fields = headers.map(Field::new).peekable();
    fields.peek().is_some_and(|first| !first.name().is_empty())
        && fields.any(|field| names.iter().any(|name| field.is(name)))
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
    is_of_mail: bool,
    declared_lines: usize,
    declared_bytes: usize,
    lines: usize,
    /// Where in the message the body starts.
    start: usize,
    counted_bytes: usize,
    /// How many of the lines end in CRLF.
    long_line_ends: usize,
}

impl BodyCount {
    fn of(text: &[u8]) -> Self {
        let head = Head::parse(text);
        let declared = |name| str::from_utf8(head.get(name).filter(|_| head.is_terminated())?).ok()?.parse().ok();
        let start = text.len() - head.body().len();
        Self {
            is_of_mail: is_mail(&head),
            declared_lines: declared("Lines").unwrap_or(0),
            declared_bytes: declared("Content-Length").unwrap_or(0),
            lines: 0,
            start,
            counted_bytes: start,
            long_line_ends: 0,
        }
    }

    fn catch_up(&mut self, text: &[u8]) {
        let new = &text[self.counted_bytes..];
        self.lines += memchr::memchr_iter(b'\n', new).count();
        self.long_line_ends += memchr::memmem::find_iter(new, b"\r\n").count();
        self.counted_bytes = text.len();
    }

    /// Where in `ahead` the body ends by its `Lines`, and by its `Content-Length` with either kind of line end.
    fn declared_ends(&self, ahead: &[u8]) -> [Option<usize>; 3] {
        let line_ends = || memchr::memchr_iter(b'\n', ahead).map(|end| end + 1);
        let by_lines = self.declared_lines.checked_sub(self.lines + 1).and_then(|last| line_ends().nth(last));
        let bytes = self.counted_bytes - self.start;
        let by_bytes = self.declared_bytes.checked_sub(bytes).filter(|&left| left > 0);
        let before_conversion = self.declared_bytes.checked_sub(bytes - self.long_line_ends).and_then(|left| {
            let (end, _) = line_ends().zip(1..).find(|&(end, lines)| end - lines >= left)?;
            (left > 0 && self.long_line_ends > 0).then_some(end)
        });
        [by_lines, by_bytes, before_conversion]
    }
}

impl Splitter {
    /// Whether the next line in `window` separates the message so far, which is `text`, from another.
    fn starts_next(&mut self, window: &mut Window<'_>, text: &[u8]) -> bool {
        if window.peek(4) != b"From" {
            return false;
        }
        let Some(style) = Style::of(window.peek_line()) else { return false };
        let follows_blank = lines(text).next_back().is_none_or(|line| line.trim_ascii().is_empty());
        // Old mail has no Message-ID. Among news, such a message is more likely to have been pasted into an article.
        let is_among_mail = self.body.get_or_insert_with(|| BodyCount::of(text)).is_of_mail;
        match (style, leads_headers(window) || (is_among_mail && leads_header_among(window, ["From", "Date"]))) {
            _ if self.style == Style::Own => window.peek(5) == b"From ",
            (Style::Own, leads_headers) => leads_headers,
            (Style::Dump, true) => true,
            // Without headers after it, the line starts a damaged record, unless it is a sentence such as "From 1985".
            (Style::Dump, false) => {
                let line = window.peek_line().trim_ascii();
                style == self.style && follows_blank && line.len() != "From 1985".len()
            }
            (Style::Short | Style::Prose, false) => false,
            (Style::Envelope, false) => {
                let is_sentence = time_in_envelope(window.peek_line()).is_none();
                style == self.style && follows_blank && !is_sentence && !self.is_within_body(window, text)
            }
            _ if style == self.style => !self.is_within_body(window, text),
            (Style::Prose, true) => false,
            (Style::Short, true) if self.style == Style::Dump => false,
            (Style::Short | Style::Envelope, true) => {
                follows_blank && !is_introduction(text) && !self.is_within_body(window, text) && !self.resumes(window)
            }
        }
    }

    /// Whether the message's `Lines` or `Content-Length` reaches past here, to just before a separator or the end.
    fn is_within_body(&mut self, window: &mut Window<'_>, text: &[u8]) -> bool {
        let body = self.body.get_or_insert_with(|| BodyCount::of(text));
        body.catch_up(text);
        if body.declared_lines == 0 && body.declared_bytes == 0 {
            return false;
        }
        let ahead = window.peek(QUOTE_BYTES);
        let mut afters = body.declared_ends(ahead).into_iter().flatten().filter_map(|end| ahead.get(end..));
        afters.any(|after| match lines(after.trim_ascii_start()).next() {
            Some(line) => Style::of(line) == Some(self.style),
            None => ahead.len() < QUOTE_BYTES,
        })
    }

    /// Whether a long run of dump separators goes on after this envelope.
    fn resumes(&self, window: &mut Window<'_>) -> bool {
        let mut later = lines(window.peek(QUOTE_BYTES)).skip(1).filter_map(Style::of).filter(|style| style.is_sure());
        self.style == Style::Dump && self.run >= SETTLED_RUN && later.next() == Some(Style::Dump)
    }
}

/// Whether the text ends like an introduction to a quotation.
fn is_introduction(text: &[u8]) -> bool {
    let text = text.trim_ascii_end();
    text.ends_with(b":") || text.ends_with(b"---")
}
