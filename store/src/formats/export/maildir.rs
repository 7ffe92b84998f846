//! Writes a Maildir, which has a file for each article.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use compeer_protocol::Article;

use super::format::Sink;
use crate::base::{disk, error::Result};

/// The Maildir's folder `new`. Articles go there, since names in `cur` have a colon, which Windows forbids.
pub(super) struct Maildir(PathBuf);

impl Maildir {
    pub(super) fn new(root: &Path) -> Result<Self> {
        for name in ["cur", "new", "tmp"] {
            disk::make_folder(&root.join(name))?;
        }
        Ok(Self(root.join("new")))
    }
}

impl Sink for Maildir {
    fn add(&mut self, article: &Article) -> Result<()> {
        let name = format!("{}.{}.compeer", article.time().unwrap_or_default().0.max(0), article.key().short());
        disk::write_aside(&self.0.join(name), |out| out.write_all(&article.to_text()))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}
