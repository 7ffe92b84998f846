//! Copies of an archive in another folder.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    chunk,
    names::{self, JOURNALS, PACKS, PackName, Snapshot, segment_path},
    packs::Packs,
    record::Header,
    state::{VERSION, json, versioned},
    table,
};
use crate::base::{
    advance::{Advance, report},
    disk,
    error::{At, Error, Result},
    position::Seq,
};

const NOTE: &str = "copy.json";

/// Marks an archive as a copy, whose original may since have shown further article numbers.
#[derive(Serialize, Deserialize)]
pub(crate) struct CopyNote {
    version: u32,
    last_seq: Seq,
    last_frame: u64,
    /// How many numbers to pass over when it is put to use.
    pub(crate) skip: u32,
}

impl CopyNote {
    const DEFAULT_SKIP: u32 = 1_000_000;

    pub(super) fn of(&Snapshot { last_seq, last_frame, .. }: &Snapshot) -> Self {
        Self { version: VERSION, last_seq, last_frame, skip: Self::DEFAULT_SKIP }
    }

    pub(crate) fn load(archive: &Path) -> Result<Option<Self>> {
        let path = archive.join(NOTE);
        disk::or_absent(fs::read(&path).map(Some), &path)?.map(|bytes| versioned(&bytes, &path)).transpose()
    }

    pub(super) fn save(&self, archive: &Path) -> Result<()> {
        disk::write_whole(&archive.join(NOTE), &json(self))
    }

    pub(crate) fn remove(archive: &Path) -> Result<()> {
        disk::remove(&archive.join(NOTE)).and_then(|()| disk::sync_folder(archive))
    }
}

/// What a backup or a restore had to write.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Copied {
    /// How many.
    pub files: u64,
    /// Of those.
    pub bytes: u64,
}

impl Copied {
    /// Unless the file has just that already.
    fn write(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        if disk::or_absent(fs::read(path), path)? != bytes {
            disk::write_whole(path, bytes)?;
            *self = Self { files: self.files + 1, bytes: self.bytes + bytes.len() as u64 };
        }
        Ok(())
    }
}

/// One run of a backup.
pub(crate) struct Backup<'a> {
    /// Its `archive/`.
    pub(crate) to: &'a Path,
    /// Whether to read what was copied before.
    pub(crate) checks_all: bool,
    /// Whether a record that the archive no longer has should still be in it.
    pub(crate) misses: &'a dyn Fn(&Header, &[u8]) -> Result<bool>,
    pub(crate) advance: Advance<'a>,
}

impl Backup<'_> {
    /// Wherever this stops, the copy has all that it had before. Nothing damaged replaces anything in it.
    pub(super) fn write(&self, packs: &Packs, snapshot: &Snapshot) -> Result<Copied> {
        self.claim(snapshot)?;
        let (to, current, mut copied) = (self.to, snapshot.packs(), Copied::default());
        let old_files = disk::open_folder(&to.join(PACKS))?;
        let superseded: Vec<_> = old_files
            .iter()
            .filter(|file| PackName::of_either(file).is_some_and(|name| current.binary_search(&name).is_err()))
            .collect();
        superseded
            .iter()
            .filter_map(|file| PackName::parse(file, "gz"))
            .try_for_each(|name| self.check_spare(packs, name))?;
        for (done, &name) in snapshot.sealed.iter().enumerate() {
            report(self.advance, done, snapshot.sealed.len())?;
            let (pack_hash, copy) = (packs.table(name)?.pack_hash, to.join(name.path("gz")));
            let is_there = table::read(&to.join(name.path("table")))?.is_some_and(|table| table.pack_hash == pack_hash)
                && copy.exists()
                && (!self.checks_all || table::hash_of(&copy)? == pack_hash);
            if !is_there {
                self.copy_pack(packs, name, u64::MAX, &mut copied)?;
                copied.write(&to.join(name.path("table")), &disk::read(&packs.path(name, "table"), 0..u64::MAX)?)?;
            }
        }
        snapshot.unsealed.iter().try_for_each(|&(name, length)| self.copy_pack(packs, name, length, &mut copied))?;
        for copy in JOURNALS {
            disk::open_folder(&to.join(copy))?;
            for &(segment, length) in &snapshot.journal {
                let path = segment_path(copy, segment);
                if self.checks_all || disk::length(&to.join(&path))? != length {
                    copied.write(&to.join(&path), &disk::read(&packs.archive.join(&path), 0..length)?)?;
                }
            }
        }
        names::write_list(to, current)?;
        CopyNote::of(snapshot).save(to)?;
        superseded.into_iter().try_for_each(|file| disk::remove(&to.join(PACKS).join(file))).map(|()| copied)
    }

    fn claim(&self, snapshot: &Snapshot) -> Result<()> {
        let refuse =
            |reason| Err(Error::Refused(format!("{:?} {reason}: name another folder", disk::folder_of(self.to))));
        match CopyNote::load(self.to)? {
            None if !disk::open_folder(self.to)?.is_empty() => refuse("is the directory of a node, not a backup"),
            None => CopyNote::of(&Snapshot::default()).save(self.to),
            Some(old) if old.last_seq > snapshot.last_seq || old.last_frame > snapshot.last_frame => {
                refuse("has a later state than this node")
            }
            Some(_) => Ok(()),
        }
    }

    fn copy_pack(&self, packs: &Packs, name: PackName, length: u64, copied: &mut Copied) -> Result<()> {
        let (local, copy) = (packs.borrow(name)?, self.to.join(name.path("gz")));
        let bytes = disk::read(&local.path, 0..length)?;
        if !chunk::is_sound(&bytes) || name.is_sealed() && blake3::hash(&bytes) != packs.table(name)?.pack_hash {
            return Err(Error::DamagedFile(local.path.clone()));
        } else if !bytes.starts_with(&disk::or_absent(fs::read(&copy), &copy)?) {
            self.check_spare(packs, name)?;
        }
        copied.write(&copy, &bytes)
    }

    /// Fails if one of the backup's packs has the only copy of an article.
    fn check_spare(&self, packs: &Packs, name: PackName) -> Result<()> {
        let (_local, mut needed) = (packs.borrow(packs.holding(name.first)?.0)?, None);
        chunk::scan(&self.to.join(name.path("gz")), |header, article, _| {
            let is_needed = match packs.read(header.seq) {
                Ok(own) if own.header.id == header.id => Ok(false),
                Ok(_) | Err(Error::Damaged(_)) => (self.misses)(&header, article),
                Err(error) => Err(error),
            };
            needed = needed.take().or(is_needed.map(|is_needed| is_needed.then_some(header.id)).transpose());
        })?;
        let (Some(id), folder) = (needed.transpose()?, disk::folder_of(self.to)) else { return Ok(()) };
        Err(Error::Refused(format!(
            "the backup has {id}, which this node has lost: first run `compeer repair --from {folder:?}`, or name another folder"
        )))
    }
}

/// Copies the archive of a backup into a data directory that has none. If that is interrupted, it still has none.
pub fn restore(backup: &Path, data: &Path, skip: Option<u32>, advance: Advance<'_>) -> Result<Copied> {
    let (from, to, draft) = (backup.join("archive"), data.join("archive"), data.join("archive.restoring"));
    let Some(note) = CopyNote::load(&from)?.filter(|note| note.last_frame > 0) else {
        return Err(Error::Refused(format!("{backup:?} has no finished backup: name what `compeer backup` wrote")));
    };
    let _lock = disk::lock(data)?;
    if to.exists() {
        return Err(Error::Refused(format!("{data:?} has an archive already: name a new directory with --data")));
    }
    let (mut paths, mut copied) = (Vec::new(), Copied::default());
    disk::discard_folder(&draft)?;
    for folder in [PACKS, JOURNALS[0], JOURNALS[1]] {
        disk::make_folder(&draft.join(folder))?;
        paths.extend(disk::names_in(&from.join(folder))?.into_iter().map(|name| Path::new(folder).join(name)));
    }
    for (done, path) in paths.iter().enumerate() {
        report(advance, done, paths.len())?;
        copied.write(&draft.join(path), &disk::read(&from.join(path), 0..u64::MAX)?)?;
    }
    names::write_list(&draft, names::read_list(&from)?)?;
    CopyNote { skip: skip.unwrap_or(note.skip), ..note }.save(&draft)?;
    fs::rename(&draft, &to).at(&to).and_then(|()| disk::sync_folder(data)).map(|()| copied)
}

/// Visits every sound record in the archive of a backup, or of another node.
pub(crate) fn scan_copy(data: &Path, mut visit: impl FnMut(Header, &[u8])) -> Result<()> {
    let folder = data.join("archive").join(PACKS);
    for name in disk::names_in(&folder)?.into_iter().filter(|name| PackName::parse(name, "gz").is_some()) {
        chunk::scan(&folder.join(name), |header, article, _| visit(header, article))?;
    }
    Ok(())
}
