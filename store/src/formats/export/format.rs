//! The formats that an export can write, and the interface that each format's writer implements.

use std::str::FromStr;

use compeer_protocol::{Article, InvalidValue};
use serde::{Deserialize, Serialize};

use crate::base::error::Result;

/// How articles are laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    /// One file, with a `From ` line before each article.
    Mbox,
    /// One file, with each article's length before it.
    Rnews,
    /// A file for each article.
    Maildir,
    /// A directory for each article.
    Bff,
    /// A zip for each group and day.
    Lff,
}

impl Format {
    /// Whether the format is one file, and not a folder.
    pub fn is_one_file(self) -> bool {
        matches!(self, Self::Mbox | Self::Rnews)
    }
}

impl FromStr for Format {
    type Err = InvalidValue;

    fn from_str(text: &str) -> std::result::Result<Self, InvalidValue> {
        Ok(match text {
            "mbox" => Self::Mbox,
            "rnews" => Self::Rnews,
            "maildir" => Self::Maildir,
            "bff" => Self::Bff,
            "lff" => Self::Lff,
            _ => return Err(InvalidValue::new(text, "a format: mbox, rnews, maildir, bff or lff")),
        })
    }
}

/// Writes one format. It is given the articles in order of their days.
pub(super) trait Sink {
    fn add(&mut self, article: &Article) -> Result<()>;
    fn finish(self: Box<Self>) -> Result<()>;
}
