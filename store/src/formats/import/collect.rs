//! Collects an import's articles: checks each piece, then quarantines it, skips it, or hands it to the sorter.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use compeer_protocol::{Article, ArticleNumber, GroupName, Route, Source};

use super::{
    bff::Parts,
    options::Options,
    piece::{Piece, too_large},
    sort::{Sorted, Sorter, Waiting},
    window::Window,
};
use crate::base::{
    error::Result,
    quarantine::{Quarantine, Rejection},
};

/// Counts what an import has read.
#[derive(Debug, Default)]
pub struct Summary {
    /// How many articles are to be stored.
    pub articles: u64,
    /// How many of the articles to be stored have no readable date.
    pub undated: u64,
    /// How many articles were outside [`Options::groups`], or marked as removed.
    pub skipped: u64,
    /// How many pieces could not be read as articles.
    pub quarantined: u64,
    /// The first few pieces that could not be read, each with the reason.
    pub rejections: Vec<Rejection>,
    /// The highest number in `Xref` for each group, if [`Options::keep_numbers`].
    pub highest: BTreeMap<GroupName, ArticleNumber>,
}

/// One import. It keeps its scratch files and its quarantine in the data directory.
pub struct Import {
    pub(super) data: PathBuf,
    pub(super) options: Options,
    pub(super) sorter: Sorter,
    quarantine: Quarantine,
    summary: Summary,
    /// The BFF directory that is being read.
    parts: Option<Parts>,
}

impl Import {
    const REJECTIONS_SHOWN: usize = 5;

    /// Starts an import for the data directory `data`.
    pub fn new(data: &Path, options: Options) -> Self {
        let sorter = Sorter::new(data);
        let quarantine = Quarantine::new(data);
        Self { data: data.to_owned(), options, sorter, quarantine, summary: Summary::default(), parts: None }
    }

    /// Gives the articles, oldest first and undated last. Those of one time stay in the order read.
    pub fn finish(mut self) -> Result<(Summary, Sorted)> {
        self.finish_parts()?;
        Ok((self.summary, self.sorter.finish()?))
    }

    /// Takes one file of a BFF directory. The first file of another directory completes the article before it.
    pub(super) fn take_part(&mut self, (folder, name): (&str, &str), window: &mut Window<'_>) -> Result<()> {
        if self.parts.as_ref().is_some_and(|parts| parts.folder != folder) {
            self.finish_parts()?;
        }
        let piece = window.take_rest(0, self.options.sizes.largest());
        self.parts.get_or_insert_with(|| Parts::new(folder)).add(name, piece);
        Ok(())
    }

    fn finish_parts(&mut self) -> Result<()> {
        let Some(parts) = self.parts.take() else { return Ok(()) };
        if parts.is_removed {
            self.summary.skipped += 1;
            return Ok(());
        }
        let folder = parts.folder.clone();
        self.take(&folder, &Source::new(Route::Import, "bff"), parts.join())
    }

    /// Takes a piece of `file` that should be one article.
    pub(super) fn take(&mut self, file: &str, source: &Source, piece: Piece) -> Result<()> {
        let parsed = match piece.fault {
            Some(fault) => Err(fault),
            None => self.parse(&piece.bytes),
        };
        match parsed {
            Ok(article) => self.accept(source, article),
            Err(reason) => self.reject(Rejection { file: file.to_owned(), offset: piece.offset, reason }, &piece.bytes),
        }
    }

    fn reject(&mut self, rejection: Rejection, bytes: &[u8]) -> Result<()> {
        self.quarantine.keep(&rejection, bytes)?;
        self.summary.quarantined += 1;
        if self.summary.rejections.len() < Self::REJECTIONS_SHOWN {
            self.summary.rejections.push(rejection);
        }
        Ok(())
    }

    fn accept(&mut self, source: &Source, article: Article) -> Result<()> {
        if !self.options.groups.admits(article.groups()) {
            self.summary.skipped += 1;
            return Ok(());
        }
        if self.options.keep_numbers {
            for (group, number) in article.head().xref_numbers() {
                if number.can_be_kept() {
                    let highest = self.summary.highest.entry(group).or_insert(number);
                    *highest = number.max(*highest);
                }
            }
        }
        self.summary.articles += 1;
        self.summary.undated += u64::from(article.time().is_none());
        self.sorter.push(article.time(), Waiting { source: source.clone(), bytes: article.into_bytes() })
    }

    fn parse(&self, bytes: &[u8]) -> std::result::Result<Article, String> {
        if bytes.contains(&b'\r') && !bytes.contains(&b'\n') {
            return Err("its lines end in CR alone: convert it with tr '\\r' '\\n'".into());
        }
        let article = Article::parse(bytes.to_vec()).map_err(|error| error.to_string())?;
        let head = article.head();
        let max_bytes = self.options.sizes.in_groups(article.groups());
        if article.bytes().len() > max_bytes {
            Err(too_large(max_bytes))
        } else if !head.is_terminated() && head.get("Lines") != Some(b"0") {
            // If such a fragment were stored, it would keep a whole copy from being served.
            Err("it is cut off within its headers".into())
        } else {
            Ok(article)
        }
    }
}

/// An article's source is the file's last name: the rest says more of the operator's disk than of the article.
pub(super) fn source_of(file: &str) -> Source {
    Source::new(Route::Import, file.rsplit('/').next().unwrap_or(file))
}
