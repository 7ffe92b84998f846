//! AATU's BFF: a directory for each article.

use std::{
    fs::{self, Permissions},
    io::{BufWriter, Write},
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
    index::kv::Order,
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
        let (id, text) = (article.id(), article.to_text());
        let quarters = names::quarters(id.as_str().as_bytes());
        let parent = quarters.iter().fold(self.root.clone(), |path, quarter| path.join(format!("{quarter:08x}")));
        let (path, body) = (parent.join(names::of_id(id)), Head::parse(&text).body());
        let (id, day) = (format!("{id}\n"), format!("{}\n", article.day()));
        let files =
            [("id", id.as_bytes()), ("hd", &text[..text.len() - body.len() - 1]), ("bd", body), ("yd", day.as_bytes())];
        if files.iter().all(|(name, bytes)| fs::read(path.join(name)).is_ok_and(|old| old == *bytes)) {
            return disk::remove(&path.join("dd"));
        }
        let build = || {
            fs::create_dir_all(&parent)?;
            let aside = || {
                let mut builder = tempfile::Builder::new();
                builder.prefix(disk::DRAFT_PREFIX).permissions(Permissions::from_mode(0o777)).tempdir_in(&parent)
            };
            let (new, old) = (aside()?, path.exists().then(aside).transpose()?);
            files.iter().try_for_each(|(name, bytes)| fs::write(new.path().join(name), bytes))?;
            old.as_ref().map(|old| fs::rename(&path, old)).transpose()?;
            fs::rename(new.keep(), &path)
        };
        build().at(&path)
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.view.groups().iter().filter(|group| group.count > 0).try_for_each(|group| self.write_numbers(group))?;
        self.mark_removed()
    }
}

impl Bff<'_> {
    /// Numbers are one node's, in one edition, so the file's name has both. It replaces those whose range it covers.
    fn write_numbers(&self, group: &Group) -> Result<()> {
        let (folder, mut next) = (self.root.join("groups").join(names::escaped(group.name.as_str())), group.low);
        let (mut draft, mut range) = (BufWriter::new(disk::open_draft_of(&self.root.join("numbers"))?), None);
        loop {
            let mut rows = Vec::new();
            self.view.scan(group, next..=group.high, Order::Up, |row| {
                rows.push((row.number, String::from_utf8_lossy(row.overview().field(3)).into_owned()));
                if rows.len() < ROWS_AT_ONCE { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
            let Some((&(first, _), &(last, _))) = rows.first().zip(rows.last()) else { break };
            rows.iter().try_for_each(|(number, id)| writeln!(draft, "{:010} {id:250}", number.0)).at(&folder)?;
            (range, next) = (Some((range.map_or(first, |(low, _)| low), last)), last.next());
        }
        let Some((low, high)) = range else { return Ok(()) };
        let owner = format!("{}-{}-", self.node.brief(), self.view.scope().edition);
        let is_covered = |name: &String| {
            let (first, last) = name.strip_prefix(&owner)?.strip_suffix(".num")?.split_once('-')?;
            Some(low <= ArticleNumber(first.parse().ok()?) && ArticleNumber(last.parse().ok()?) <= high)
        };
        fs::create_dir_all(&folder).at(&folder)?;
        for name in disk::names_in(&folder)?.iter().filter(|name| is_covered(name) == Some(true)) {
            disk::remove(&folder.join(name))?;
        }
        let draft = draft.into_inner().map_err(|failure| failure.into_error()).at(&folder)?;
        draft
            .persist(folder.join(format!("{owner}{low}-{high}.num")))
            .map(drop)
            .map_err(|failure| failure.error)
            .at(&folder)
    }

    /// What an earlier export wrote may have been cancelled or taken down since.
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
