//! What the files of an archive are called, and which of them are current.

use std::{fs, hash::Hash, path::Path};

use serde::{Deserialize, Serialize};

use crate::base::{
    disk,
    error::{Error, Result},
    position::Seq,
};

pub(super) const PACKS: &str = "packs";
pub(super) const JOURNALS: [&str; 2] = ["journal-a", "journal-b"];
const LIST: &str = "packs.list";
const LIST_FORMAT: &str = "compeer-packs ";
const LIST_FIRST_LINE: &str = "compeer-packs 2";
const LIST_FIRST_LINE_OF_VERSION_1: &str = "compeer-packs 1";

/// Names a pack by its first record and its generation. Generation 0 is as first written, and later ones are sealed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct PackName {
    pub(super) first: Seq,
    pub(super) generation: u32,
}

impl PackName {
    pub(super) fn parse(file_name: &str, extension: &str) -> Option<Self> {
        let (first, generation) = file_name.split_once('.')?.0.split_once('-')?;
        let name = Self { first: Seq(first.parse().ok()?), generation: generation.parse().ok()? };
        (name.file_name(extension) == file_name).then_some(name)
    }

    /// Reads the file name of a pack or of its table.
    pub(super) fn of_pack_or_table(file_name: &str) -> Option<Self> {
        Self::parse(file_name, "gz").or_else(|| Self::parse(file_name, "table"))
    }

    /// The sequence numbers from the pack's first on, without end, for pairing with its rows.
    pub(super) fn seqs(self) -> impl Iterator<Item = Seq> {
        (self.first.0..).map(Seq)
    }

    pub(super) fn is_sealed(self) -> bool {
        self.generation > 0
    }

    pub(super) fn file_name(self, extension: &str) -> String {
        format!("{:012}-{}.{extension}", self.first, self.generation)
    }

    /// The file's path within an archive or a bucket.
    pub(super) fn path(self, extension: &str) -> String {
        format!("{PACKS}/{}", self.file_name(extension))
    }
}

/// The path of a segment in one copy of the journal. A segment is named by its first frame.
pub(super) fn segment_path(copy: &str, segment: u64) -> String {
    format!("{copy}/{segment:012}.log")
}

/// What the file `packs.list` says.
pub(super) struct PackList {
    pub(super) names: Vec<PackName>,
    /// Whether a program that knows only version 1 of the format would open the archive.
    pub(super) is_of_version_1: bool,
}

pub(super) fn read_list(archive: &Path) -> Result<PackList> {
    let path = archive.join(LIST);
    let bytes = disk::or_absent(fs::read(&path), &path)?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
    let is_of_version_1 = match lines.clone().find(|line| line.starts_with(LIST_FORMAT)) {
        Some(LIST_FIRST_LINE) => false,
        Some(LIST_FIRST_LINE_OF_VERSION_1) => true,
        Some(_) => return Err(Error::Newer(path)),
        None => !bytes.is_empty(),
    };
    Ok(PackList { names: lines.filter_map(|line| PackName::parse(line, "gz")).collect(), is_of_version_1 })
}

pub(super) fn write_list(archive: &Path, names: impl IntoIterator<Item = PackName>) -> Result<()> {
    let names: String = names.into_iter().map(|name| name.file_name("gz") + "\n").collect();
    disk::write_whole(&archive.join(LIST), format!("{LIST_FIRST_LINE}\n{names}").as_bytes())
}

/// The files of an archive at one moment. Unsealed packs and journal segments grow, so each is given with its length.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Snapshot {
    pub(super) last_seq: Seq,
    pub(super) last_frame: u64,
    pub(super) sealed: Vec<PackName>,
    pub(super) unsealed: Vec<(PackName, u64)>,
    pub(super) journal: Vec<(u64, u64)>,
}

impl Snapshot {
    pub(super) fn packs(&self) -> Vec<PackName> {
        let mut names: Vec<_> = self.sealed.iter().copied().chain(self.unsealed.iter().map(|pack| pack.0)).collect();
        names.sort_unstable();
        names
    }
}
