//! `OVER`, `HDR` and `XPAT`, which give one line for each article (RFC 3977 section 8, and RFC 2980).
//!
//! `is_legacy` means that the client used a command's older name, `XOVER` or `XHDR`, whose rules differ a little.

use std::ops::ControlFlow;

use compeer_protocol::{
    ArticleNumber, MessageId,
    article::{Head, Overview, Stamp},
    glob_matches,
    nntp::{NumberRange, Span},
};
use compeer_store::{Error, Group, Order, Row};

use crate::nntp::{
    reader::{FoundArticle, NO_SUCH_NUMBER, Reader},
    reply::{Output, Result},
};

/// The index stays locked while one part is written, so a part has at most this many rows.
const MAX_ROWS_PER_PART: usize = 1024;
/// For a header that the overview lacks, at most this many articles are read for one part.
const MAX_READS_PER_PART: usize = 32;

/// The articles that a command has yet to list, and what it says about each.
pub(in crate::nntp) struct RowListing {
    articles: Articles,
    format: LineFormat,
}

enum Articles {
    Range(Group, NumberRange),
    ById(MessageId),
}

/// What a listing says about each article.
enum LineFormat {
    Number,
    Overview,
    Header(HeaderFormat),
}

struct HeaderFormat {
    field: Field,
    /// The legacy commands leave out articles that lack the header.
    is_legacy: bool,
    /// `XPAT` lists only the values that match this pattern.
    pattern: Option<String>,
}

/// Where the value of a requested header comes from.
enum Field {
    /// The overview has the header, at this position in [`Overview::HEADERS`].
    InOverview(usize),
    Xref,
    Bytes,
    Lines,
    /// The overview lacks the header of this name, so the article must be read.
    InArticle(String),
}

pub(super) fn over(reader: &Reader, span: Span, is_legacy: bool, out: &mut Vec<u8>) -> Result<RowListing> {
    out.line("224 Overview follows");
    Ok(RowListing { articles: Articles::of(reader, span, is_legacy)?, format: LineFormat::Overview })
}

pub(super) fn hdr(reader: &Reader, header: &str, span: Span, is_legacy: bool, out: &mut Vec<u8>) -> Result<RowListing> {
    let format = HeaderFormat { field: Field::named(header, is_legacy)?, is_legacy, pattern: None };
    out.line(if is_legacy { "221 Header follows" } else { "225 Header follows" });
    Ok(RowListing { articles: Articles::of(reader, span, is_legacy)?, format: LineFormat::Header(format) })
}

pub(super) fn xpat(
    reader: &Reader,
    header: &str,
    span: Span,
    pattern: String,
    out: &mut Vec<u8>,
) -> Result<RowListing> {
    let is_legacy = true;
    let format = HeaderFormat { field: Field::named(header, is_legacy)?, is_legacy, pattern: Some(pattern) };
    out.line("221 Header follows");
    Ok(RowListing { articles: Articles::of(reader, span, is_legacy)?, format: LineFormat::Header(format) })
}

impl Articles {
    /// Works out which articles a command's argument names, and fails if there are none.
    fn of(reader: &Reader, span: Span, is_legacy: bool) -> Result<Self> {
        let numbers = match span {
            Span::Id(id) => {
                reader.find_by_id(&id)?;
                return Ok(Self::ById(id));
            }
            Span::Current => {
                let number = reader.find_selected()?.number;
                number..=number
            }
            Span::Range(numbers) => {
                reader.reopen_group()?;
                // Older clients expect the legacy commands to answer an empty range with an empty list.
                if !is_legacy && reader.find_first(numbers.clone(), Order::Up)?.is_none() {
                    return Err(NO_SUCH_NUMBER.into());
                }
                numbers
            }
        };
        Ok(Self::Range(reader.require_group()?.clone(), numbers))
    }
}

impl Field {
    fn named(name: &str, is_legacy: bool) -> Result<Self> {
        if let Some(position) = Overview::HEADERS.iter().position(|header| header.eq_ignore_ascii_case(name)) {
            return Ok(Self::InOverview(position));
        }
        Ok(match name.to_ascii_lowercase().as_str() {
            "xref" => Self::Xref,
            ":bytes" => Self::Bytes,
            ":lines" => Self::Lines,
            "bytes" if is_legacy => Self::Bytes,
            "lines" if is_legacy => Self::Lines,
            _ if name.starts_with(':') => return Err("503 No such metadata".into()),
            _ => Self::InArticle(name.into()),
        })
    }
}

impl RowListing {
    /// Makes a listing of bare article numbers, for `LISTGROUP`.
    pub(super) fn of_numbers(group: Group, numbers: NumberRange) -> Self {
        Self { articles: Articles::Range(group, numbers), format: LineFormat::Number }
    }

    /// Writes the next part, and returns what remains.
    pub(super) fn write_part(self, reader: &Reader, out: &mut Vec<u8>) -> compeer_store::Result<Option<Self>> {
        let Self { articles, format } = self;
        match articles {
            Articles::Range(group, numbers) => {
                let last = *numbers.end();
                let mut part = PartWriter::new(reader, &format, None);
                let stopped_at = reader.view.scan(&group, numbers, Order::Up, |row| {
                    part.write_row(row, out);
                    if part.is_full(out) { ControlFlow::Break(row.number) } else { ControlFlow::Continue(()) }
                })?;
                part.write_unread(out)?;
                Ok(stopped_at.map(|number| Self { articles: Articles::Range(group, number.next()..=last), format }))
            }
            Articles::ById(id) => {
                let mut part = PartWriter::new(reader, &format, Some(&id));
                reader.view.row(id.key().short(), |row| part.write_row(row, out))?;
                part.write_unread(out)?;
                Ok(None)
            }
        }
    }
}

/// Writes the lines of one part of a listing.
struct PartWriter<'a> {
    reader: &'a Reader,
    format: &'a LineFormat,
    /// This is set if the client asked for one article by its Message-ID.
    requested_id: Option<&'a MessageId>,
    row_count: usize,
    /// Every row reuses this buffer, to save an allocation.
    xref: Vec<u8>,
    /// These articles must be read for their header, which waits until the index is unlocked.
    unread: Vec<FoundArticle>,
}

impl<'a> PartWriter<'a> {
    fn new(reader: &'a Reader, format: &'a LineFormat, requested_id: Option<&'a MessageId>) -> Self {
        Self { reader, format, requested_id, row_count: 0, xref: Vec::new(), unread: Vec::new() }
    }

    fn write_row(&mut self, row: &Row<'_>, out: &mut Vec<u8>) {
        self.xref.clear();
        self.reader.write_xref(row.numbers(), &mut self.xref);
        let overview = row.overview();
        let bytes = overview.bytes(Stamp { node: self.reader.node_name.as_str(), xref: &self.xref });
        match self.format {
            LineFormat::Number => out.line(row.number),
            LineFormat::Overview => {
                out.number("", row.number.0);
                out.push(b'\t');
                out.extend_from_slice(overview.text());
                out.number("\t", bytes);
                out.number("\t", overview.lines());
                out.push(b'\t');
                out.extend_from_slice(&self.xref);
                out.extend_from_slice(b"\r\n");
            }
            LineFormat::Header(header) => match &header.field {
                Field::InOverview(position) => self.write_value(row.number, overview.field(*position), out),
                Field::Xref => self.write_value(row.number, self.xref.strip_prefix(b"Xref: ").unwrap_or_default(), out),
                Field::Bytes => self.write_value(row.number, bytes.to_string().as_bytes(), out),
                Field::Lines => self.write_value(row.number, overview.lines().to_string().as_bytes(), out),
                Field::InArticle(_) => self.unread.push(self.reader.article_of(row)),
            },
        }
        self.row_count += 1;
    }

    fn is_full(&self, out: &[u8]) -> bool {
        // An unread article counts with its whole size, since one header may be nearly all of it.
        let unread_bytes: usize = self.unread.iter().map(|article| article.size_bytes).sum();
        self.row_count >= MAX_ROWS_PER_PART
            || self.unread.len() >= MAX_READS_PER_PART
            || out.len() + unread_bytes >= self.reader.part_bytes
    }

    /// Reads the articles whose header is not in the overview, and writes their lines. The index must be unlocked.
    fn write_unread(self, out: &mut Vec<u8>) -> compeer_store::Result<()> {
        let LineFormat::Header(HeaderFormat { field: Field::InArticle(name), .. }) = self.format else { return Ok(()) };
        for article in &self.unread {
            match self.reader.read(article) {
                Ok(text) => {
                    let head = Head::parse(&text.served_head);
                    self.write_value(article.number, head.get(name).unwrap_or_default(), out);
                }
                Err(error @ Error::Damaged(_)) => tracing::warn!("{error}"),
                Err(Error::Withdrawn) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Writes the line for one article's header value, unless the command leaves that article out.
    fn write_value(&self, number: ArticleNumber, value: &[u8], out: &mut Vec<u8>) {
        let LineFormat::Header(header) = self.format else { return };
        let line_start = out.len();
        match self.requested_id {
            Some(id) if header.is_legacy => out.text(format_args!("{id} ")),
            _ => out.text(format_args!("{number} ")),
        }
        let value_start = out.len();
        Overview::write_unfolded(value, out);
        let unfolded = &out[value_start..];
        let is_match = header.pattern.as_ref().is_none_or(|pattern| glob_matches(pattern.as_bytes(), unfolded));
        if !is_match || (header.is_legacy && value.is_empty()) {
            out.truncate(line_start);
        } else {
            out.line("");
        }
    }
}
