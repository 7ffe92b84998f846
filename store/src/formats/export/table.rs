//! Writes a table with one row for each article, as JSON Lines or as Parquet.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use compeer_protocol::{
    Article, Source,
    article::{Author, Overview},
};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::{parquet::Parquet, row::Row};
use crate::{
    base::{
        disk,
        error::{At, Result},
    },
    view::{
        lineage::Lineage,
        scoped::{Found, View},
    },
};

/// How a table of articles is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TableFormat {
    /// One JSON object on each line.
    Jsonl,
    /// Apache Parquet.
    Parquet,
}

enum Writer {
    Jsonl(BufWriter<NamedTempFile>),
    Parquet(Box<Parquet>),
}

pub(super) struct Table<'a> {
    view: &'a View,
    lineage: Lineage<'a>,
    path: PathBuf,
    writer: Writer,
}

impl<'a> Table<'a> {
    pub(super) fn new(format: TableFormat, path: &Path, view: &'a View) -> Result<Self> {
        let draft = disk::open_draft_of(path)?;
        let writer = match format {
            TableFormat::Jsonl => Writer::Jsonl(BufWriter::with_capacity(1 << 16, draft)),
            TableFormat::Parquet => Writer::Parquet(Parquet::new(draft).map_err(io::Error::other).at(path)?.into()),
        };
        Ok(Self { view, lineage: Lineage::new(&view.store), path: path.to_owned(), writer })
    }

    pub(super) fn add(&mut self, article: &Article, found: &Found, source: &Source) -> Result<()> {
        let row = self.row_of(article, found, source)?;
        let written = match &mut self.writer {
            Writer::Jsonl(out) => {
                serde_json::to_writer(&mut *out, &row).map_err(io::Error::from).and_then(|()| writeln!(out))
            }
            Writer::Parquet(out) => out.add(row).map_err(io::Error::other),
        };
        written.at(&self.path)
    }

    fn row_of(&mut self, article: &Article, found: &Found, source: &Source) -> Result<Row> {
        let decoded = self.view.decode(article.bytes());
        let overview = Overview::of(decoded.head(), article.id());
        let from = decoded.value(overview.from());
        let Author { name, address } = Author::split(&from.to_lowercase());
        let kin = self.lineage.kin(found.key)?;
        let root = kin.as_ref().map(|kin| self.lineage.root_of(kin)).transpose()?;
        Ok(Row {
            message_id: article.id().clone(),
            date: article.time(),
            groups: article.groups().into(),
            subject: decoded.value(overview.subject()),
            author: format!("{name} <{address}>").trim_start().into(),
            from,
            parent: kin.and_then(|kin| kin.named_parent().cloned()),
            thread: root.as_deref().unwrap_or(article.id()).clone(),
            edition: found.edition,
            source: source.for_publication(),
            text: decoded.text().replace("\r\n", "\n"),
        })
    }

    pub(super) fn finish(self) -> Result<()> {
        let draft = match self.writer {
            Writer::Jsonl(out) => out.into_inner().map_err(|failure| failure.into_error()),
            Writer::Parquet(out) => out.finish().map_err(io::Error::other),
        };
        disk::publish(draft.at(&self.path)?, &self.path)
    }
}
