//! Reads archives of articles, in whatever they are wrapped, and gives the articles back in order of date.

mod bff;
mod container;
mod mbox;
mod quarantine;
mod rnews;
mod single;
mod sort;
mod window;

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use compeer_protocol::{Article, ArticleNumber, GroupName, Route, Source, Wildmat, article::SizeLimits};
use container::Unwrapper;
pub(crate) use container::is_plausible_expansion;
use quarantine::Quarantine;
pub use quarantine::Rejection;
use sort::Sorter;
pub use sort::{Sorted, Waiting};
use walkdir::WalkDir;

use crate::{Result, error::At};

/// How to read.
#[derive(Debug, Clone)]
pub struct Options {
    /// Articles in none of these groups are skipped.
    pub groups: Wildmat,
    /// Larger articles are quarantined.
    pub sizes: SizeLimits,
    /// Takes one `>` from lines in an mbox that start with `>From `, `>>From ` and so on.
    pub unescape_from: bool,
    /// Whether the articles are to keep their numbers.
    pub keep_numbers: bool,
}

/// What was read.
#[derive(Debug, Default)]
pub struct Summary {
    /// Articles to be stored.
    pub articles: u64,
    /// Of those, how many have no readable date.
    pub undated: u64,
    /// Articles outside [`Options::groups`], or marked as removed.
    pub skipped: u64,
    /// What is no article.
    pub quarantined: u64,
    /// The first few of those.
    pub rejections: Vec<Rejection>,
    /// The highest number in `Xref` for each group, if [`Options::keep_numbers`].
    pub highest: BTreeMap<GroupName, ArticleNumber>,
}

/// One import. It keeps its scratch files and its quarantine in the data directory.
pub struct Import {
    data: PathBuf,
    options: Options,
    sorter: Sorter,
    quarantine: Quarantine,
    summary: Summary,
    /// The BFF directory that is being read.
    parts: Option<bff::Parts>,
}

/// A stretch of a file that should be one article.
#[derive(Debug, PartialEq, Eq)]
struct Piece {
    offset: u64,
    bytes: Vec<u8>,
    /// What the format's reader already knows to be wrong with it.
    fault: Option<String>,
}

impl Import {
    const REJECTIONS_SHOWN: usize = 5;

    /// Starts with nothing read.
    pub fn new(data: &Path, options: Options) -> Self {
        let (sorter, quarantine) = (Sorter::new(data), Quarantine::new(data));
        Self { data: data.to_owned(), options, sorter, quarantine, summary: Summary::default(), parts: None }
    }

    /// The files that a path stands for, without hidden ones and the node's own.
    pub fn files(&self, path: &Path) -> impl Iterator<Item = Result<PathBuf>> + use<> {
        let (data, root) = (self.data.canonicalize().ok(), path.to_owned());
        let is_wanted = move |entry: &walkdir::DirEntry| {
            let is_own = entry.file_type().is_dir() && entry.path().canonicalize().ok() == data;
            entry.depth() == 0 || !(is_own || container::is_litter(Path::new(entry.file_name())))
        };
        let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_wanted);
        entries.filter_map(move |entry| match entry {
            Ok(entry) if entry.file_type().is_file() => Some(Ok(entry.into_path())),
            // A pipe is read only if it is named.
            Ok(entry) => (entry.depth() == 0 && !entry.file_type().is_dir()).then(|| Ok(entry.into_path())),
            Err(error) => {
                let (path, depth) = (error.path().unwrap_or(&root).to_owned(), error.depth());
                // Spools link to cross-posts that have since expired. A loop holds nothing new.
                let cause =
                    error.into_io_error().filter(|cause| depth == 0 || cause.kind() != io::ErrorKind::NotFound)?;
                Some(Err(cause).at(&path))
            }
        })
    }

    /// Reads one of [`files`](Self::files). `advance` is told of each lot of bytes read from it.
    pub fn read_file(&mut self, path: &Path, advance: &dyn Fn(u64)) -> Result<()> {
        let file = File::open(path).at(path)?;
        let is_seekable = file.metadata().at(path)?.is_file();
        Unwrapper::read(self, &path.to_string_lossy(), &mut &file, is_seekable.then_some(&file), advance)
    }

    /// Reads a stream, such as standard input.
    pub fn read_stream(&mut self, name: &str, stream: &mut dyn Read, advance: &dyn Fn(u64)) -> Result<()> {
        Unwrapper::read(self, name, stream, None, advance)
    }

    /// Gives the articles, oldest first and undated last. Those of one time stay in the order read.
    pub fn finish(mut self) -> Result<(Summary, Sorted)> {
        self.finish_parts()?;
        Ok((self.summary, self.sorter.finish()?))
    }

    fn take(&mut self, file: &str, source: &Source, piece: Piece) -> Result<()> {
        let article = match piece.fault.clone().map_or_else(|| self.parse(&piece.bytes), Err) {
            Ok(article) => article,
            Err(reason) => {
                let rejection = Rejection { file: file.to_owned(), offset: piece.offset, reason };
                self.quarantine.keep(&rejection, &piece.bytes)?;
                self.summary.quarantined += 1;
                self.summary.rejections.push(rejection);
                self.summary.rejections.truncate(Self::REJECTIONS_SHOWN);
                return Ok(());
            }
        };
        if !self.options.groups.admits(article.groups()) {
            self.summary.skipped += 1;
            return Ok(());
        }
        let numbers = if self.options.keep_numbers { article.head().xref_numbers() } else { Vec::new() };
        for (group, number) in numbers.into_iter().filter(|(_, number)| number.can_be_kept()) {
            self.summary.highest.entry(group).and_modify(|highest| *highest = number.max(*highest)).or_insert(number);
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
            // Stored, it would keep a whole copy from being served.
            Err("it is cut off within its headers".into())
        } else {
            Ok(article)
        }
    }
}

fn too_large(max_bytes: usize) -> String {
    format!("it is over the limit of {max_bytes} bytes, which max_article or max_data_article in compeer.toml sets")
}

/// An article's source is the file's last name: the rest says more of the operator's disk than of the article.
fn source_of(file: &str) -> Source {
    Source::new(Route::Import, file.rsplit('/').next().unwrap_or(file))
}

#[cfg(test)]
mod tests;
