use super::MAX_GROUPS;
use crate::{ArticleNumber, GroupName, MessageId, PathName, Time};

/// The headers that may date an article, best first.
const DATE_HEADERS: [&str; 4] = ["Date", "Injection-Date", "Posted", "NNTP-Posting-Date"];

/// An article's header fields, and the body after them. Nothing is decoded.
#[derive(Debug)]
pub struct Head<'a> {
    fields: Vec<Field<'a>>,
    body: Option<&'a [u8]>,
}

/// One header with its continuation lines, or a stray line among the headers.
#[derive(Debug, Clone, Copy)]
pub struct Field<'a> {
    lines: &'a [u8],
    name_length: usize,
}

impl<'a> Head<'a> {
    /// Scans up to the first empty line. Lines may end in LF or CRLF.
    pub fn parse(article: &'a [u8]) -> Self {
        let mut fields = Vec::with_capacity(24);
        let mut rest = article;
        while !rest.is_empty() {
            if let Some(body) = rest.strip_prefix(b"\r\n").or_else(|| rest.strip_prefix(b"\n")) {
                return Self { fields, body: Some(body) };
            }
            let unfolded_end = |&end: &usize| !matches!(rest.get(end), Some(b' ' | b'\t'));
            let end = memchr::memchr_iter(b'\n', rest).map(|at| at + 1).find(unfolded_end).unwrap_or(rest.len());
            let (lines, after) = rest.split_at(end);
            fields.push(Field::new(lines));
            rest = after;
        }
        Self { fields, body: None }
    }

    /// In the article's order.
    pub fn fields(&self) -> &[Field<'a>] {
        &self.fields
    }

    /// The value of the first header of that name that has one.
    pub fn get(&self, name: &str) -> Option<&'a [u8]> {
        self.fields.iter().filter(|field| field.is(name)).map(Field::value).find(|value| !value.is_empty())
    }

    /// Whether the empty line after the headers is there.
    pub fn is_terminated(&self) -> bool {
        self.body.is_some()
    }

    /// What follows the empty line.
    pub fn body(&self) -> &'a [u8] {
        self.body.unwrap_or_default()
    }

    /// The id that the article gives itself, if NNTP can carry it.
    pub fn message_id(&self) -> Option<MessageId> {
        self.get("Message-ID").and_then(MessageId::from_header)
    }

    /// Whether `Path` shows that the article has been through that server.
    pub fn has_passed(&self, server: &PathName) -> bool {
        let entries = self.get("Path").unwrap_or_default().split(|&byte| byte == b'!').map(<[u8]>::trim_ascii);
        // What follows the point of injection is the poster's to make up, and the last entry is no server.
        let mut servers = entries
            .rev()
            .skip(1)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
            .take_while(|entry| !entry.starts_with(b".POSTED"));
        servers.any(|entry| entry.eq_ignore_ascii_case(server.as_str().as_bytes()))
    }

    /// The server that `Path` starts with, if the article was posted there and has gone no further.
    pub(super) fn injected_at(&self) -> Option<&'a [u8]> {
        let mut entries = self.get("Path")?.split(|&byte| byte == b'!');
        entries.next().filter(|first| !first.is_empty() && entries.next() == Some(b".POSTED"))
    }

    /// Whether the author asks, in a header or the first line of the body, that it not be archived.
    pub fn asks_no_archive(&self) -> bool {
        let first_line = Field::new(self.body().split(|&byte| byte == b'\n').next().unwrap_or_default());
        let says = |field: &Field<'_>, name, word: &[u8]| {
            field.is(name) && field.value().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        says(&first_line, "X-No-Archive", b"yes")
            || self.fields.iter().any(|field| says(field, "X-No-Archive", b"yes") || says(field, "Archive", b"no"))
    }

    /// The numbers that the last server gave it.
    pub fn xref_numbers(&self) -> Vec<(GroupName, ArticleNumber)> {
        let place = |word: &[u8]| {
            let (group, number) = str::from_utf8(word).ok()?.split_once(':')?;
            Some((group.parse().ok()?, ArticleNumber(number.parse().ok()?)))
        };
        self.get("Xref")
            .unwrap_or_default()
            .split(u8::is_ascii_whitespace)
            .skip(1)
            .filter_map(place)
            .take(MAX_GROUPS)
            .collect()
    }

    /// The first readable date.
    pub fn time(&self) -> Option<Time> {
        DATE_HEADERS.iter().find_map(|name| Time::from_header(self.get(name)?))
    }
}

impl<'a> Field<'a> {
    /// The field that starts `lines`.
    pub fn new(lines: &'a [u8]) -> Self {
        let name_end = lines.iter().position(|&byte| byte == b':' || !byte.is_ascii_graphic());
        Self { lines, name_length: name_end.filter(|&end| lines[end] == b':').unwrap_or(0) }
    }

    /// Empty for a stray line.
    pub fn name(&self) -> &'a [u8] {
        &self.lines[..self.name_length]
    }

    /// Whether it has that name, in any case.
    pub fn is(&self, name: &str) -> bool {
        self.name().eq_ignore_ascii_case(name.as_bytes())
    }

    /// What follows the colon, trimmed but still folded.
    pub fn value(&self) -> &'a [u8] {
        self.lines[self.name_length + usize::from(self.name_length > 0)..].trim_ascii()
    }

    /// All of it, with its line ends.
    pub fn lines(&self) -> &'a [u8] {
        self.lines
    }
}
