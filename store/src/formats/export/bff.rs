//! Writes AATU's format BFF, which has a directory for each article.

use std::{
    fs::{self, Permissions},
    io::{self, BufWriter, Write},
    ops::ControlFlow,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use compeer_protocol::{Article, ArticleNumber, MessageId, article::Head, mesh::NodeId};
use walkdir::WalkDir;

use super::{format::Sink, names};
use crate::{
    base::{
        disk,
        error::{At, Result},
    },
    index::kv::order::Order,
    store::lookup::Fate,
    view::scoped::{Group, View},
};

const ROWS_AT_ONCE: usize = 4096;

pub(super) struct Bff<'a> {
    pub(super) root: PathBuf,
    pub(super) view: &'a View,
    pub(super) node: NodeId,
}

impl Sink for Bff<'_> {
    fn add(&mut self, article: &Article) -> Result<()> {
        let id = article.id();
        let mut parent = self.root.clone();
        for quarter in names::quarters(id.as_str().as_bytes()) {
            parent.push(format!("{quarter:08x}"));
        }
        let path = parent.join(names::of_id(id));

        let text = article.to_text();
        let body = Head::parse(&text).body();
        let head = &text[..text.len() - body.len() - 1];
        let id_line = format!("{id}\n");
        let day_line = format!("{}\n", article.day());
        let files = [("id", id_line.as_bytes()), ("hd", head), ("bd", body), ("yd", day_line.as_bytes())];
        let is_there = files.iter().all(|(name, bytes)| fs::read(path.join(name)).is_ok_and(|old| old == *bytes));
        if is_there {
            // An earlier export may have marked the article as removed.
            return disk::remove(&path.join("dd"));
        }
        replace_folder(&parent, &path, &files).at(&path)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        for group in self.view.groups().iter().filter(|group| group.count > 0) {
            self.write_numbers(group)?;
        }
        self.mark_removed()
    }
}

/// Fills a draft folder in `parent` and renames it to `path`, so that an article is never seen with some files missing.
fn replace_folder(parent: &Path, path: &Path, files: &[(&str, &[u8])]) -> io::Result<()> {
    fs::create_dir_all(parent)?;
    let new = draft_folder_in(parent)?;
    for (name, bytes) in files {
        fs::write(new.path().join(name), bytes)?;
    }
    // Any old folder is moved into this one, and deleted with it once the new one is in place.
    let old = if path.exists() { Some(draft_folder_in(parent)?) } else { None };
    if let Some(old) = &old {
        fs::rename(path, old)?;
    }
    fs::rename(new.keep(), path)
}

fn draft_folder_in(parent: &Path) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(disk::DRAFT_PREFIX).permissions(Permissions::from_mode(0o777)).tempdir_in(parent)
}

impl Bff<'_> {
    /// Writes the file that lists a group's numbers with their ids, and deletes older ones whose range it covers.
    /// Numbers belong to one node and one edition, so the file's name has both.
    fn write_numbers(&self, group: &Group) -> Result<()> {
        let folder = self.root.join("groups").join(names::escaped(group.name.as_str()));
        let mut draft = BufWriter::new(disk::open_draft_of(&self.root.join("numbers"))?);
        let mut lowest = None;
        let mut high = ArticleNumber(0);
        let mut next = group.low;
        loop {
            let rows = self.numbers_from(group, next)?;
            if rows.is_empty() {
                break;
            }
            for (number, id) in rows {
                writeln!(draft, "{:010} {id:250}", number.0).at(&folder)?;
                lowest = lowest.or(Some(number));
                high = number;
            }
            next = high.next();
        }
        let Some(low) = lowest else { return Ok(()) };

        let owner = format!("{}-{}-", self.node.brief(), self.view.scope().edition);
        fs::create_dir_all(&folder).at(&folder)?;
        for name in disk::names_in(&folder)? {
            if range_in_name(&name, &owner).is_some_and(|(first, last)| low <= first && last <= high) {
                disk::remove(&folder.join(name))?;
            }
        }
        let draft = draft.into_inner().map_err(|failure| failure.into_error()).at(&folder)?;
        draft.persist(folder.join(format!("{owner}{low}-{high}.num"))).map_err(|failure| failure.error).at(&folder)?;
        Ok(())
    }

    /// Gives a page of a group's numbers from `first` on, each with its article's id.
    fn numbers_from(&self, group: &Group, first: ArticleNumber) -> Result<Vec<(ArticleNumber, String)>> {
        let mut rows = Vec::new();
        self.view.scan(group, first..=group.high, Order::Up, |row| {
            rows.push((row.number, String::from_utf8_lossy(row.overview().field(3)).into_owned()));
            if rows.len() < ROWS_AT_ONCE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(rows)
    }

    /// Adds the file `dd` to each article that an earlier export wrote,
    /// and that has since been cancelled or taken down.
    fn mark_removed(&self) -> Result<()> {
        let id_in = |folder: &Path| MessageId::from_bytes(disk::read(&folder.join("id"), 0..256).ok()?.trim_ascii());
        for entry in WalkDir::new(&self.root).min_depth(5).max_depth(5).into_iter().flatten() {
            if let Some(id) = id_in(entry.path())
                && self.view.store.fate(id.key().short())? == Fate::Removed
            {
                disk::write_aside(&entry.path().join("dd"), |_| Ok(()))?;
            }
        }
        Ok(())
    }
}

/// Reads the first and the last number from the name of a file of numbers, if it starts with `owner`.
fn range_in_name(name: &str, owner: &str) -> Option<(ArticleNumber, ArticleNumber)> {
    let (first, last) = name.strip_prefix(owner)?.strip_suffix(".num")?.split_once('-')?;
    Some((ArticleNumber(first.parse().ok()?), ArticleNumber(last.parse().ok()?)))
}
