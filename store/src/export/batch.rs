//! mbox and rnews.

use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use compeer_protocol::Article;
use tempfile::NamedTempFile;

use super::{Format, Sink};
use crate::{Result, disk, error::At};

/// Tells an import that `From ` lines are escaped, as they seldom are in other mboxes of news.
pub(crate) const MBOX_SENDER: &str = "mboxrd@compeer.invalid";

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
        let (out, text) = (&mut self.draft, article.to_text());
        if self.format == Format::Rnews {
            return writeln!(out, "#! rnews {}", text.len()).and_then(|()| out.write_all(&text));
        }
        writeln!(out, "From {MBOX_SENDER} {}", article.time().unwrap_or_default().to_mbox())?;
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            let quotes = line.iter().take_while(|&&byte| byte == b'>').count();
            out.write_all(if line[quotes..].starts_with(b"From ") { b">" } else { b"" })?;
            out.write_all(line)?;
        }
        out.write_all(b"\n")
    }
}

impl Sink for Batch {
    fn add(&mut self, article: &Article) -> Result<()> {
        self.write(article).at(&self.path)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        disk::publish(self.draft.into_inner().map_err(|failure| failure.into_error()).at(&self.path)?, &self.path)
    }
}
