//! Answers of any length, made a part at a time.

use std::ops::ControlFlow;

use compeer_protocol::{
    ArticleNumber, MessageId, Wildmat,
    article::{Head, Overview, Stamp},
    glob_matches,
    nntp::NumberRange,
};
use compeer_store::{Error, Group, Mark, Order, Result, Row};

use super::{
    lists::GroupList,
    reader::{Located, Reader},
    reply::{self, Output},
};

/// Rows looked at while the index is locked once.
const ROWS_AT_ONCE: usize = 1024;
/// Articles read for one part.
const READS_AT_ONCE: usize = 32;

/// What remains to be listed.
pub(super) enum Listing {
    Rows(Group, NumberRange, Column),
    One(MessageId, Column),
    News(Wildmat, Mark),
    Groups(GroupList),
}

/// What is told of each article.
pub(super) enum Column {
    Number,
    Overview,
    /// `XHDR`, the legacy form, leaves out articles that lack the header.
    Header {
        field: Field,
        legacy: bool,
        /// For `XPAT`.
        pattern: Option<String>,
    },
}

pub(super) enum Field {
    /// One of [`Overview::HEADERS`].
    Listed(usize),
    Xref,
    Bytes,
    Lines,
    /// Only the article itself has it.
    Other(String),
}

impl Column {
    pub(super) fn header(name: &str, legacy: bool, pattern: Option<String>) -> reply::Result<Self> {
        let listed = Overview::HEADERS.iter().position(|header| header.eq_ignore_ascii_case(name));
        let field = match (listed, name.to_ascii_lowercase().as_str()) {
            (Some(index), _) => Field::Listed(index),
            (_, "xref") => Field::Xref,
            (_, ":bytes") => Field::Bytes,
            (_, ":lines") => Field::Lines,
            (_, "bytes") if legacy => Field::Bytes,
            (_, "lines") if legacy => Field::Lines,
            _ if name.starts_with(':') => return Err("503 No such metadata".into()),
            _ => Field::Other(name.into()),
        };
        Ok(Self::Header { field, legacy, pattern })
    }
}

impl Listing {
    /// Gives what is left, or ends the block.
    pub(super) fn write_more(self, reader: &Reader, out: &mut Vec<u8>) -> Result<Option<Self>> {
        let rest = match self {
            Self::Rows(group, numbers, column) => {
                let (mut lines, last) = (Lines::new(reader, &column, None), *numbers.end());
                let stopped = reader.view.scan(&group, numbers, Order::Up, |row| {
                    if lines.write(row, out) { ControlFlow::Continue(()) } else { ControlFlow::Break(row.number) }
                })?;
                lines.finish(out)?;
                stopped.map(|number| Self::Rows(group, number.next()..=last, column))
            }
            Self::One(id, column) => {
                let mut lines = Lines::new(reader, &column, Some(&id));
                reader.view.row(id.key().short(), |row| lines.write(row, out))?;
                lines.finish(out).map(|()| None)?
            }
            Self::Groups(groups) => groups.write_more(reader, out).map(Self::Groups),
            Self::News(groups, after) => {
                let (found, last) = reader.view.arrivals(after, ROWS_AT_ONCE)?;
                for (_, article) in found {
                    reader.view.row(article.key, |row| {
                        if row.numbers().any(|(group, _)| groups.matches(group)) {
                            out.extend_from_slice(row.overview().field(3));
                            out.line("");
                        }
                    })?;
                }
                (last > after).then_some(Self::News(groups, last))
            }
        };
        if rest.is_none() {
            out.end_block();
        }
        Ok(rest)
    }
}

/// One part of a listing.
struct Lines<'a> {
    reader: &'a Reader,
    column: &'a Column,
    /// That the article was asked for by.
    id: Option<&'a MessageId>,
    row_count: usize,
    xref: Vec<u8>,
    to_read: Vec<Located>,
}

impl<'a> Lines<'a> {
    fn new(reader: &'a Reader, column: &'a Column, id: Option<&'a MessageId>) -> Self {
        Self { reader, column, id, row_count: 0, xref: Vec::new(), to_read: Vec::new() }
    }

    /// Gives whether this part has room for more.
    fn write(&mut self, row: &Row<'_>, out: &mut Vec<u8>) -> bool {
        self.xref.clear();
        self.reader.write_xref(row, &mut self.xref);
        let overview = row.overview();
        let bytes = overview.bytes(Stamp { node: self.reader.name.as_str(), xref: &self.xref });
        match self.column {
            Column::Number => out.line(row.number),
            Column::Overview => {
                out.number("", row.number.0);
                out.push(b'\t');
                out.extend_from_slice(overview.text());
                out.number("\t", bytes);
                out.number("\t", overview.lines());
                out.push(b'\t');
                out.extend_from_slice(&self.xref);
                out.extend_from_slice(b"\r\n");
            }
            Column::Header { field, .. } => match field {
                Field::Listed(index) => self.write_value(row.number, overview.field(*index), out),
                Field::Xref => self.write_value(row.number, self.xref.strip_prefix(b"Xref: ").unwrap_or_default(), out),
                Field::Bytes => self.write_value(row.number, bytes.to_string().as_bytes(), out),
                Field::Lines => self.write_value(row.number, overview.lines().to_string().as_bytes(), out),
                Field::Other(_) => self.to_read.push(self.reader.locate(row)),
            },
        }
        self.row_count += 1;
        // One header may be nearly all of its article.
        let most_bytes = out.len() + self.to_read.iter().map(|article| article.size_bytes).sum::<usize>();
        self.row_count < ROWS_AT_ONCE && self.to_read.len() < READS_AT_ONCE && most_bytes < self.reader.part_bytes
    }

    /// Reads the articles whose header is not in the overview, now that the index is unlocked.
    fn finish(self, out: &mut Vec<u8>) -> Result<()> {
        let Column::Header { field: Field::Other(name), .. } = self.column else { return Ok(()) };
        for article in &self.to_read {
            match self.reader.read(article) {
                Err(error @ Error::Damaged(_)) => tracing::warn!("{error}"),
                read => self.write_value(article.number, Head::parse(&read?.0).get(name).unwrap_or_default(), out),
            }
        }
        Ok(())
    }

    fn write_value(&self, number: ArticleNumber, value: &[u8], out: &mut Vec<u8>) {
        let Column::Header { legacy, pattern, .. } = self.column else { return };
        let line = out.len();
        match self.id {
            Some(id) if *legacy => out.text(format_args!("{id} ")),
            _ => out.text(format_args!("{number} ")),
        }
        let start = out.len();
        Overview::write_unfolded(value, out);
        let is_unmatched = pattern.as_ref().is_some_and(|pattern| !glob_matches(pattern.as_bytes(), &out[start..]));
        if is_unmatched || *legacy && value.is_empty() { out.truncate(line) } else { out.line("") }
    }
}
