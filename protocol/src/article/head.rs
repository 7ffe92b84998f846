//! Splits an article into its header fields and its body, and reads the headers that a node acts on.

use std::borrow::Cow;

use super::{
    newsgroups::MAX_GROUPS,
    references::{id_replied_to, tidied},
};
use crate::{
    day::Time,
    group::{ArticleNumber, GroupName, PathName},
    message_id::MessageId,
};

/// The headers from which an article's date is taken if `Date` has none, in order of preference.
const OTHER_DATE_HEADERS: [&str; 3] = ["Injection-Date", "Posted", "NNTP-Posting-Date"];
/// The headers in which servers say when they got an article, in order of preference.
const SERVER_DATE_HEADERS: [&str; 4] = ["Injection-Date", "NNTP-Posting-Date", "Date-Received", "Received"];
/// No article is older than Usenet, and a server's clock that shows 1980 or earlier has been reset.
const START_OF_1979: Time = Time(283_996_800);
const START_OF_1981: Time = Time(347_155_200);
/// A writer's clock is taken to be wrong if it is further ahead of the server's than this.
const MAX_LEAD_S: i64 = 300 * Time::DAY_S;

/// An article's header fields, and the body after them. Nothing is decoded.
#[derive(Debug)]
pub struct Head<'a> {
    fields: Vec<Field<'a>>,
    /// The body, or `None` if the article has no empty line after its headers.
    body: Option<&'a [u8]>,
}

/// One header with its continuation lines, or a stray line among the headers.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    lines: &'a [u8],
    name_length: usize,
}

/// A [`Field`] without its text, which can be kept beside the article.
#[derive(Debug, Clone, Copy)]
pub(super) struct FieldSpan {
    length: usize,
    name_length: usize,
}

fn after_empty_line(text: &[u8]) -> Option<&[u8]> {
    text.strip_prefix(b"\r\n").or_else(|| text.strip_prefix(b"\n"))
}

impl<'a> Head<'a> {
    /// Splits an article at its first empty line, and the part before that into fields. Lines may end in LF or CRLF.
    pub fn parse(article: &'a [u8]) -> Self {
        let mut fields = Vec::with_capacity(24);
        let mut rest = article;
        while !rest.is_empty() {
            if let Some(body) = after_empty_line(rest) {
                return Self { fields, body: Some(body) };
            }
            // A field goes on for as long as the next line starts with white space.
            let ends_field = |&end: &usize| !matches!(rest.get(end), Some(b' ' | b'\t'));
            let end = memchr::memchr_iter(b'\n', rest).map(|at| at + 1).find(ends_field).unwrap_or(rest.len());
            let (lines, after) = rest.split_at(end);
            fields.push(Field::new(lines));
            rest = after;
        }
        Self { fields, body: None }
    }

    /// Puts together again the head that has given these [`spans`](Self::spans). That is quicker than parsing it.
    pub(super) fn from_spans(article: &'a [u8], spans: &[FieldSpan]) -> Self {
        let mut fields = Vec::with_capacity(spans.len());
        let mut rest = article;
        for &FieldSpan { length, name_length } in spans {
            let (lines, after) = rest.split_at(length);
            fields.push(Field { lines, name_length });
            rest = after;
        }
        Self { fields, body: after_empty_line(rest) }
    }

    pub(super) fn spans(&self) -> Vec<FieldSpan> {
        self.fields
            .iter()
            .map(|field| FieldSpan { length: field.lines.len(), name_length: field.name_length })
            .collect()
    }

    /// Returns the header fields, in the order in which the article has them.
    pub fn fields(&self) -> &[Field<'a>] {
        &self.fields
    }

    /// Returns the value of the first header that has this name and is not empty.
    pub fn get(&self, name: &str) -> Option<&'a [u8]> {
        self.fields.iter().filter(|field| field.is(name)).map(Field::value).find(|value| !value.is_empty())
    }

    /// Returns whether the article has the empty line that ends its headers.
    pub fn is_terminated(&self) -> bool {
        self.body.is_some()
    }

    /// Returns the body, which is everything after the first empty line.
    pub fn body(&self) -> &'a [u8] {
        self.body.unwrap_or_default()
    }

    /// Returns the id in the article's `Message-ID` header, if it is one that NNTP can carry.
    pub fn message_id(&self) -> Option<MessageId> {
        self.get("Message-ID").and_then(MessageId::from_header)
    }

    /// Returns whether the `Path` header shows that the article has been through that server.
    pub fn has_passed(&self, server: &PathName) -> bool {
        let path = self.get("Path").unwrap_or_default();
        // The last entry of a path is not a server.
        let Some(last_separator) = memchr::memrchr(b'!', path) else { return false };
        let entries = path[..last_separator].split(|&byte| byte == b'!').map(<[u8]>::trim_ascii);
        // The poster can make up whatever follows `.POSTED`.
        let mut servers = entries.take_while(|entry| !entry.starts_with(b".POSTED"));
        servers.any(|entry| entry.eq_ignore_ascii_case(server.as_str().as_bytes()))
    }

    /// Returns the first server in `Path`, if the article was posted to that server and has gone no further.
    pub(super) fn injected_at(&self) -> Option<&'a [u8]> {
        let mut entries = self.get("Path")?.split(|&byte| byte == b'!');
        let server = entries.next()?;
        let next = entries.next()?;
        if !server.is_empty() && next == b".POSTED" { Some(server) } else { None }
    }

    /// Returns whether the author asks, in a header or in the first line of the body, that the article not be archived.
    pub fn asks_no_archive(&self) -> bool {
        let first_line = Field::new(self.body().split(|&byte| byte == b'\n').next().unwrap_or_default());
        let says = |field: &Field<'_>, name, word: &[u8]| {
            field.is(name) && field.value().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        says(&first_line, "X-No-Archive", b"yes")
            || self.fields.iter().any(|field| says(field, "X-No-Archive", b"yes") || says(field, "Archive", b"no"))
    }

    /// Returns the groups and numbers in the `Xref` header, which the last server gave to the article.
    pub fn xref_numbers(&self) -> Vec<(GroupName, ArticleNumber)> {
        let parse_entry = |word: &[u8]| {
            let (group, number) = str::from_utf8(word).ok()?.split_once(':')?;
            Some((group.parse().ok()?, ArticleNumber(number.parse().ok()?)))
        };
        let words = self.get("Xref").unwrap_or_default().split(u8::is_ascii_whitespace);
        // The first word is the server's name.
        words.skip(1).filter_map(parse_entry).take(MAX_GROUPS).collect()
    }

    /// Returns the time in the `Date` header. If that is absent, unreadable or impossible, other headers that date the
    /// article are tried.
    pub fn time(&self) -> Option<Time> {
        self.time_given(self.time_in("Date"))
    }

    pub(super) fn time_in(&self, name: &str) -> Option<Time> {
        Time::from_header(self.get(name)?)
    }

    /// Does what [`time`](Self::time) does, for a caller that has read the `Date` header already.
    pub(super) fn time_given(&self, date: Option<Time>) -> Option<Time> {
        let written = date.or_else(|| OTHER_DATE_HEADERS.iter().find_map(|name| self.time_in(name)));
        match (written, self.server_time()) {
            (Some(written), Some(received)) if (START_OF_1979..received.plus(MAX_LEAD_S)).contains(&written) => {
                Some(written)
            }
            (_, received) => received.or(written),
        }
    }

    fn server_time(&self) -> Option<Time> {
        // In `Received`, the date follows the last semicolon.
        let time_in = |name| Time::from_header(self.get(name)?.rsplit(|&byte| byte == b';').next()?);
        SERVER_DATE_HEADERS.into_iter().filter_map(time_in).find(|&time| time >= START_OF_1981)
    }

    /// Returns the text that names the article's ancestors, with its parent last. That is `References`, with any folded
    /// ids made whole, or else the id in `In-Reply-To`. [`MessageId::all_in`] finds the ids in it.
    pub fn references(&self) -> Cow<'a, [u8]> {
        let references = tidied(self.get("References").unwrap_or_default());
        if MessageId::all_in(&references).next().is_some() {
            return references;
        }
        let in_reply_to = tidied(self.get("In-Reply-To").unwrap_or_default());
        id_replied_to(&in_reply_to).unwrap_or_default().as_bytes().to_vec().into()
    }
}

impl<'a> Field<'a> {
    /// Makes a field from a header's lines. If they do not start with a name and a colon, the field is a stray line.
    pub fn new(lines: &'a [u8]) -> Self {
        let name_end = lines.iter().position(|&byte| byte == b':' || !byte.is_ascii_graphic());
        Self { lines, name_length: name_end.filter(|&end| lines[end] == b':').unwrap_or(0) }
    }

    /// Returns the header's name. A stray line has an empty name.
    pub fn name(&self) -> &'a [u8] {
        &self.lines[..self.name_length]
    }

    /// Returns whether the header has this name, ignoring case.
    #[inline(always)]
    pub fn is(&self, name: &str) -> bool {
        self.name_length == name.len() && self.name().eq_ignore_ascii_case(name.as_bytes())
    }

    /// Returns what follows the colon, without white space at either end. Line breaks within the value remain.
    pub fn value(&self) -> &'a [u8] {
        let start = if self.name_length > 0 { self.name_length + ":".len() } else { 0 };
        self.lines[start..].trim_ascii()
    }

    /// Returns the whole field as the article has it: name, value and line ends.
    pub fn lines(&self) -> &'a [u8] {
        self.lines
    }
}
