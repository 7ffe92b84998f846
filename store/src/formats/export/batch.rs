//! Writes the formats that are one file: mbox and rnews.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use compeer_protocol::Article;
use tempfile::NamedTempFile;

use super::format::{Format, Sink};
use crate::{
    base::{
        disk,
        error::{At, Result},
    },
    formats::signatures::MBOX_SENDER,
};

pub(super) struct Batch {
    format: Format,
    path: PathBuf,
    draft: BufWriter<NamedTempFile>,
}

impl Batch {
    pub(super) fn new(format: Format, path: &Path) -> Result<Self> {
        Ok(Self { format, path: path.to_owned(), draft: BufWriter::with_capacity(1 << 16, disk::open_draft_of(path)?) })
    }

    fn write(&mut self, article: &Article) -> io::Result<()> {
        if self.format == Format::Mbox {
            return write_mbox(article, &mut self.draft);
        }
        let text = article.to_text();
        writeln!(self.draft, "#! rnews {}", text.len())?;
        self.draft.write_all(&text)
    }
}

/// Appends an article to an mbox, in the form known as mboxrd.
pub fn write_mbox(article: &Article, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "From {MBOX_SENDER} {}", article.time().unwrap_or_default().to_mbox())?;
    for line in article.to_text().split_inclusive(|&byte| byte == b'\n') {
        let quotes = line.iter().take_while(|&&byte| byte == b'>').count();
        if line[quotes..].starts_with(b"From ") {
            out.write_all(b">")?;
        }
        out.write_all(line)?;
    }
    out.write_all(b"\n")
}

impl Sink for Batch {
    fn add(&mut self, article: &Article) -> Result<()> {
        self.write(article).at(&self.path)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let draft = self.draft.into_inner().map_err(|failure| failure.into_error()).at(&self.path)?;
        disk::publish(draft, &self.path)
    }
}
