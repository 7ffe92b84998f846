//! Backs an archive up to another folder, and restores it from there.

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};

use super::{
    names::{self, JOURNALS, PACKS, PackName, Snapshot, segment_path},
    packs::Packs,
    record::Header,
    scan::{is_sound, scan},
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
    /// How many article numbers to pass over when the copy is first opened for writing.
    pub(crate) skip: u32,
}

impl CopyNote {
    const DEFAULT_SKIP: u32 = 1_000_000;

    pub(super) fn of(&Snapshot { last_seq, last_frame, .. }: &Snapshot) -> Self {
        Self { version: VERSION, last_seq, last_frame, skip: Self::DEFAULT_SKIP }
    }

    pub(crate) fn load(archive: &Path) -> Result<Option<Self>> {
        let path = archive.join(NOTE);
        match disk::read_if_present(&path)? {
            Some(bytes) => versioned(&bytes, &path).map(Some),
            None => Ok(None),
        }
    }

    pub(super) fn save(&self, archive: &Path) -> Result<()> {
        disk::write_whole(&archive.join(NOTE), &json(self))
    }

    pub(crate) fn remove(archive: &Path) -> Result<()> {
        disk::remove(&archive.join(NOTE))?;
        disk::sync_folder(archive)
    }
}

/// What a backup or a restore had to write.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Copied {
    /// How many files were written.
    pub files: u64,
    /// The total size of the files that were written.
    pub bytes: u64,
}

impl Copied {
    /// Writes a file and counts it, unless it already has exactly these bytes.
    fn write(&mut self, path: &Path, bytes: &[u8]) -> Result<()> {
        if disk::or_absent(fs::read(path), path)? != bytes {
            disk::write_whole(path, bytes)?;
            self.files += 1;
            self.bytes += bytes.len() as u64;
        }
        Ok(())
    }
}

/// One run of a backup.
pub(crate) struct Backup<'a> {
    /// The folder `archive/` within the backup.
    pub(crate) to: &'a Path,
    /// Whether to read and check the files that earlier runs copied.
    pub(crate) checks_all: bool,
    /// Tells whether a record that only the backup has is of an article that the node has lost, and should still hold.
    pub(crate) misses: &'a dyn Fn(&Header, &[u8]) -> Result<bool>,
    pub(crate) advance: Advance<'a>,
}

impl Backup<'_> {
    /// Brings the backup up to date. Wherever this is interrupted, the backup still has all that it had before,
    /// and nothing damaged ever replaces a file in it.
    pub(super) fn write(&self, packs: &Packs, snapshot: &Snapshot) -> Result<Copied> {
        self.claim(snapshot)?;
        let current = snapshot.packs();
        let mut superseded = disk::open_folder(&self.to.join(PACKS))?;
        superseded
            .retain(|file| PackName::of_pack_or_table(file).is_some_and(|name| current.binary_search(&name).is_err()));
        for name in superseded.iter().filter_map(|file| PackName::parse(file, "gz")) {
            self.check_dispensable(packs, name)?;
        }

        let mut copied = Copied::default();
        for (done, &name) in snapshot.sealed.iter().enumerate() {
            report(self.advance, done, snapshot.sealed.len())?;
            self.copy_sealed_pack(packs, name, &mut copied)?;
        }
        for &(name, length) in &snapshot.unsealed {
            self.copy_pack(packs, name, length, &mut copied)?;
        }
        self.copy_journal(&packs.archive, snapshot, &mut copied)?;
        names::write_list(self.to, current)?;
        CopyNote::of(snapshot).save(self.to)?;

        for file in superseded {
            disk::remove(&self.to.join(PACKS).join(file))?;
        }
        Ok(copied)
    }

    /// Copies a sealed pack and its table, unless the backup has them already.
    fn copy_sealed_pack(&self, packs: &Packs, name: PackName, copied: &mut Copied) -> Result<()> {
        let pack_hash = packs.table(name)?.pack_hash;
        let pack_copy = self.to.join(name.path("gz"));
        let table_copy = self.to.join(name.path("table"));
        let is_there = table::read(&table_copy)?.is_some_and(|table| table.pack_hash == pack_hash)
            && pack_copy.exists()
            && (!self.checks_all || table::hash_of(&pack_copy)? == pack_hash);
        if !is_there {
            self.copy_pack(packs, name, u64::MAX, copied)?;
            copied.write(&table_copy, &disk::read(&packs.path(name, "table"), 0..u64::MAX)?)?;
        }
        Ok(())
    }

    fn copy_journal(&self, archive: &Path, snapshot: &Snapshot, copied: &mut Copied) -> Result<()> {
        for folder in JOURNALS {
            disk::open_folder(&self.to.join(folder))?;
            for &(segment, length) in &snapshot.journal {
                let path = segment_path(folder, segment);
                let copy = self.to.join(&path);
                if self.checks_all || disk::length(&copy)? != length {
                    copied.write(&copy, &disk::read(&archive.join(&path), 0..length)?)?;
                }
            }
        }
        Ok(())
    }

    /// Marks an empty folder as a backup. Fails if the folder is a node's, or a backup that is ahead of this archive.
    fn claim(&self, snapshot: &Snapshot) -> Result<()> {
        let refuse =
            |reason| Err(Error::Refused(format!("{:?} {reason}: name another folder", disk::folder_of(self.to))));
        match CopyNote::load(self.to)? {
            None if !disk::open_folder(self.to)?.is_empty() => refuse("is the directory of a node, not a backup"),
            None => CopyNote::of(&Snapshot::default()).save(self.to),
            Some(old) if old.last_seq > snapshot.last_seq || old.last_frame > snapshot.last_frame => {
                refuse("has a later state than this node")
            }
            // A program that knows only the old version must refuse the backup before it gets a pack of the new.
            Some(old) if old.version < VERSION => CopyNote { version: VERSION, ..old }.save(self.to),
            Some(_) => Ok(()),
        }
    }

    /// Copies the first `length` bytes of a pack. Fails if they are damaged.
    fn copy_pack(&self, packs: &Packs, name: PackName, length: u64, copied: &mut Copied) -> Result<()> {
        let local = packs.local_copy(name)?;
        let bytes = disk::read(&local.path, 0..length)?;
        if !is_sound(&bytes) || name.is_sealed() && blake3::hash(&bytes) != packs.table(name)?.pack_hash {
            return Err(Error::DamagedFile(local.path.clone()));
        }
        let copy = self.to.join(name.path("gz"));
        let has_only_grown = bytes.starts_with(&disk::or_absent(fs::read(&copy), &copy)?);
        if !has_only_grown {
            self.check_dispensable(packs, name)?;
        }
        copied.write(&copy, &bytes)
    }

    /// Fails if one of the backup's packs has the only copy of an article.
    fn check_dispensable(&self, packs: &Packs, name: PackName) -> Result<()> {
        let _local = packs.local_copy(packs.holding(name.first)?.0)?;
        let mut verdict = Ok(());
        scan(&self.to.join(name.path("gz")), |header, article, _| {
            if verdict.is_ok() {
                verdict = self.check_not_lost(packs, &header, article);
            }
        })?;
        verdict
    }

    /// Fails if a record in the backup is of an article that the node has lost.
    fn check_not_lost(&self, packs: &Packs, header: &Header, article: &[u8]) -> Result<()> {
        let is_lost = match packs.read(header.seq) {
            Ok(own) if own.header.id == header.id => false,
            Ok(_) | Err(Error::Damaged(_)) => (self.misses)(header, article)?,
            Err(error) => return Err(error),
        };
        if !is_lost {
            return Ok(());
        }
        let id = &header.id;
        let folder = disk::folder_of(self.to);
        Err(Error::Refused(format!(
            "the backup has {id}, which this node has lost: first run `compeer repair --from {folder:?}`, or name another folder"
        )))
    }
}

/// Copies the archive of a backup into a data directory that has none. If that is interrupted, it still has none.
pub fn restore(backup: &Path, data: &Path, skip: Option<u32>, advance: Advance<'_>) -> Result<Copied> {
    let from = backup.join("archive");
    let to = data.join("archive");
    let draft = data.join("archive.restoring");
    let Some(note) = CopyNote::load(&from)?.filter(|note| note.last_frame > 0) else {
        return Err(Error::Refused(format!("{backup:?} has no finished backup: name what `compeer backup` wrote")));
    };
    let _lock = disk::lock(data)?;
    if to.exists() {
        return Err(Error::Refused(format!("{data:?} has an archive already: name a new directory with --data")));
    }
    let mut paths = Vec::new();
    let mut copied = Copied::default();
    disk::discard_folder(&draft)?;
    for folder in [PACKS, JOURNALS[0], JOURNALS[1]] {
        disk::make_folder(&draft.join(folder))?;
        paths.extend(disk::names_in(&from.join(folder))?.into_iter().map(|name| Path::new(folder).join(name)));
    }
    for (done, path) in paths.iter().enumerate() {
        report(advance, done, paths.len())?;
        copied.write(&draft.join(path), &disk::read(&from.join(path), 0..u64::MAX)?)?;
    }
    names::write_list(&draft, names::read_list(&from)?.names)?;
    CopyNote { skip: skip.unwrap_or(note.skip), ..note }.save(&draft)?;
    fs::rename(&draft, &to).at(&to)?;
    disk::sync_folder(data)?;
    Ok(copied)
}

/// Visits every sound record in the archive of a backup, or of another node.
pub(crate) fn scan_copy(data: &Path, mut visit: impl FnMut(Header, &[u8])) -> Result<()> {
    let folder = data.join("archive").join(PACKS);
    for name in disk::names_in(&folder)?.into_iter().filter(|name| PackName::parse(name, "gz").is_some()) {
        scan(&folder.join(name), |header, article, _| visit(header, article))?;
    }
    Ok(())
}
