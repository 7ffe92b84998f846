//! Collects an import's articles: checks each piece, then quarantines it, skips it, or hands it to the sorter.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use compeer_protocol::{Article, ArticleNumber, GroupName, Source, article::Head};

use super::{
    additions::{is_mail, with_envelope_time, with_group},
    bff::Parts,
    naming::Naming,
    omissions::Omissions,
    options::Options,
    piece::{Piece, too_large},
    rejects::{Reject, Rejects},
    sort::{Sorted, Sorter, Waiting},
    window::{Window, unreadable},
};
use crate::base::{
    error::{At, Result},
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
    /// The group under which mail is filed.
    pub(super) group_for_mail: Option<GroupName>,
    pub(super) naming: Naming,
    pub(super) omissions: Omissions,
    rejects: Rejects,
    summary: Summary,
    /// The BFF directory that is being read, with its source.
    parts: Option<(Parts, Source)>,
}

impl Import {
    /// Starts an import for the data directory `data`.
    pub fn new(data: &Path, options: Options) -> Self {
        Self {
            data: data.to_owned(),
            options,
            sorter: Sorter::new(data),
            group_for_mail: None,
            naming: Naming::default(),
            omissions: Omissions::default(),
            rejects: Rejects::new(Quarantine::new(data)),
            summary: Summary::default(),
            parts: None,
        }
    }

    /// Has messages without `Newsgroups` filed under a group.
    pub fn file_mail_under(&mut self, group: GroupName) {
        self.group_for_mail = Some(group);
    }

    /// Gives all inputs one name as a source, in place of their own names.
    pub fn set_name(&mut self, name: &str) {
        self.naming.chosen = Some(name.into());
    }

    /// Has nothing saved in quarantine.
    pub fn skip_quarantine(&mut self) {
        self.rejects.quarantine = None;
    }

    /// Gives the articles, oldest first and undated last. Those of one time stay in the order read.
    pub fn finish(self) -> Result<(Summary, Sorted)> {
        self.finish_and_tell().map(|(summary, _, sorted)| (summary, sorted))
    }

    /// Does what [`finish`](Self::finish) does, and also tells what was left out.
    pub fn finish_and_tell(mut self) -> Result<(Summary, Omissions, Sorted)> {
        self.finish_parts()?;
        self.rejects.close_file(&mut self.omissions)?;
        Ok((Summary { rejections: self.rejects.shown, ..self.summary }, self.omissions, self.sorter.finish()?))
    }

    /// Takes one file of a BFF directory. The first file of another directory completes the article before it.
    pub(super) fn take_part(&mut self, (folder, name): (&str, &str), window: &mut Window<'_>) -> Result<()> {
        if self.parts.as_ref().is_some_and(|(parts, _)| parts.folder != folder) {
            self.finish_parts()?;
        }
        let piece = window.take_rest(0, self.options.sizes.largest());
        let (parts, _) = self.parts.get_or_insert_with(|| (Parts::new(folder), self.naming.source_of_input()));
        parts.add(name, piece);
        Ok(())
    }

    fn finish_parts(&mut self) -> Result<()> {
        let Some((parts, source)) = self.parts.take() else { return Ok(()) };
        if parts.is_removed {
            self.summary.skipped += 1;
            return Ok(());
        }
        let folder = parts.folder.clone();
        self.take(&folder, &source, parts.join())
    }

    /// Takes a piece of `file` that should be one article.
    pub(super) fn take(&mut self, file: &str, source: &Source, piece: Piece) -> Result<()> {
        self.rejects.enter(file, &mut self.omissions)?;
        match piece.fault.clone().map_or_else(|| self.parse(&piece), Err) {
            Ok(article) => {
                self.rejects.note_article()?;
                self.accept(source, article)
            }
            Err(reason) => {
                self.summary.quarantined += 1;
                let is_mail =
                    piece.fault.is_none() && self.group_for_mail.is_none() && is_mail(&Head::parse(&piece.bytes));
                let rejection = Rejection { file: file.to_owned(), offset: piece.offset, reason };
                self.rejects.add(Reject { rejection, bytes: piece.bytes, is_mail })
            }
        }
    }

    /// Reports the failure at which the reading of a file has ended, if there was one.
    pub(super) fn report_failure(&mut self, file: &str, window: &mut Window<'_>) -> Result<()> {
        match window.failure.take() {
            Some(failure) => self.fail(file, window.offset(), failure),
            None => Ok(()),
        }
    }

    /// Damage to an archive costs only the rest of that archive; a failing disk ends the import.
    pub(super) fn fail(&mut self, file: &str, offset: u64, failure: io::Error) -> Result<()> {
        match failure.raw_os_error() {
            Some(_) => Err(failure).at(Path::new(file)),
            None => self.reject(file, offset, unreadable(&failure)),
        }
    }

    pub(super) fn reject(&mut self, file: &str, offset: u64, reason: String) -> Result<()> {
        self.take(file, &self.naming.source_of(file), Piece::faulty(offset, reason))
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

    fn parse(&self, piece: &Piece) -> std::result::Result<Article, String> {
        let parse = |bytes| Article::parse(bytes).map_err(|error| error.to_string());
        let mut article = match &self.group_for_mail {
            Some(group) if is_mail(&Head::parse(&piece.bytes)) => parse(with_group(&piece.bytes, group))?,
            _ => parse(piece.bytes.clone())?,
        };
        if let (None, Some(time)) = (article.time(), piece.envelope_time) {
            article = parse(with_envelope_time(article.bytes(), time))?;
        }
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
