//! The current packs: finding them after a crash, appending to the open one, and reading from any.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Seek},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use compeer_protocol::mesh::MAX_ARTICLE_BYTES;
use flate2::Compression;
use parking_lot::{Mutex, RwLock};
use quick_cache::{Weighter, sync::Cache};

use super::{
    Header, Numbers, Record, Replayed, Seq,
    member::{self, MemberWriter, Place},
    table::{self, TableRow},
};
use crate::{
    Error, Result,
    disk::{self, AppendFile},
    error::At,
};

const LIST_FORMAT: &str = "compeer-packs ";
const LIST_FIRST_LINE: &str = "compeer-packs 1";
const CACHED_MEMBER_BYTES: u64 = 8 << 20;
const CACHED_PACKS: usize = 64;

/// Generation 0 is as first written; later ones are sealed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct PackName {
    pub(super) first: Seq,
    pub(super) generation: u32,
}

impl PackName {
    fn parse(file_name: &str) -> Option<Self> {
        let (first, generation) = file_name.strip_suffix(".gz")?.split_once('-')?;
        let name = Self { first: Seq(first.parse().ok()?), generation: generation.parse().ok()? };
        (name.file_name("gz") == file_name).then_some(name)
    }

    fn file_name(self, extension: &str) -> String {
        format!("{:012}-{}.{extension}", self.first, self.generation)
    }
}

struct Pack {
    name: PackName,
    /// Of generation 0, which has no table.
    places: Vec<Place>,
}

impl Pack {
    fn note(&mut self, seq: Seq, place: Place) {
        if let Some(row) = seq.0.checked_sub(self.name.first.0) {
            self.places.resize(self.places.len().max(row as usize + 1), Place::default());
            self.places[row as usize] = place;
        }
    }
}

struct Files {
    pack: File,
    table: Option<File>,
}

#[derive(Clone)]
struct ByLength;

impl Weighter<(PackName, u32), Arc<Vec<u8>>> for ByLength {
    fn weight(&self, _: &(PackName, u32), text: &Arc<Vec<u8>>) -> u64 {
        text.capacity() as u64
    }
}

pub(super) struct Packs {
    archive: PathBuf,
    current: RwLock<BTreeMap<Seq, Pack>>,
    writing_list: Mutex<()>,
    files: Cache<PackName, Arc<Files>>,
    members: Cache<(PackName, u32), Arc<Vec<u8>>, ByLength>,
}

/// The right to append to the last pack.
pub(super) struct OpenPack {
    first: Seq,
    file: AppendFile,
    pub(super) next: Seq,
}

impl OpenPack {
    pub(super) fn bytes(&self) -> u64 {
        self.file.length()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.first == self.next
    }
}

impl Packs {
    /// Takes the highest generation of each pack, and mends what a crash can leave.
    pub(super) fn open(archive: &Path) -> Result<(Self, OpenPack)> {
        let packs = Self {
            archive: archive.to_owned(),
            current: RwLock::default(),
            writing_list: Mutex::default(),
            files: Cache::new(CACHED_PACKS),
            members: Cache::with_weighter(512, CACHED_MEMBER_BYTES, ByLength),
        };
        disk::open_folder(archive)?;
        let files = disk::open_folder(&archive.join("packs"))?;
        let mut names: Vec<_> = files.iter().filter_map(|name| PackName::parse(name)).collect();
        names.sort();
        let newest: BTreeMap<_, _> = names.iter().map(|name| (name.first, *name)).collect();
        let listed = packs.read_list()?;
        if let Some(&lost) = listed.iter().find(|name| newest.get(&name.first).is_none_or(|found| found < name)) {
            return Err(Error::MissingPack(packs.path(lost, "gz")));
        }
        for &name in newest.values() {
            let pack = packs.recover(name)?;
            packs.current.write().insert(name.first, pack);
        }
        if !listed.iter().eq(newest.values()) {
            packs.write_list()?;
        }
        names.iter().filter(|name| newest[&name.first] != **name).try_for_each(|&old| packs.delete(old))?;

        let open = match newest.values().next_back() {
            None => packs.start_pack(Seq(1))?,
            Some(&name) if name.generation == 0 => OpenPack {
                first: name.first,
                file: AppendFile::open(&packs.path(name, "gz"))?,
                next: Seq(name.first.0 + packs.row_count(name.first) as u64),
            },
            Some(&name) => packs.start_pack(Seq(name.first.0 + packs.table_numbers(name)?.len() as u64))?,
        };
        Ok((packs, open))
    }

    fn recover(&self, name: PackName) -> Result<Pack> {
        let (path, mut pack) = (self.path(name, "gz"), Pack { name, places: Vec::new() });
        if name.generation > 0 {
            if !self.path(name, "table").exists() {
                self.rebuild_table(name)?;
            }
            return Ok(pack);
        }
        let sound_bytes = member::scan(&path, |header, _, place| pack.note(header.seq, place))?;
        let (mut file, mut tail) = (File::open(&path).at(&path)?, Vec::new());
        file.seek(io::SeekFrom::Start(sound_bytes)).and_then(|_| file.read_to_end(&mut tail)).at(&path)?;
        if !tail.is_empty() {
            super::keep_damaged(&self.archive, &name.file_name("gz"), &tail)?;
            AppendFile::open(&path)?.cut_to(sound_bytes)?;
        }
        Ok(pack)
    }

    fn rebuild_table(&self, name: PackName) -> Result<()> {
        let (path, mut rows) = (self.path(name, "gz"), Vec::new());
        tracing::info!("rebuilding the table of {path:?}");
        member::scan(&path, |header, article, place| {
            if let Some(row) = header.seq.0.checked_sub(name.first.0) {
                rows.resize(rows.len().max(row as usize + 1), None);
                rows[row as usize] = Some(TableRow::of(&header, article.to_vec(), place));
            }
        })?;
        table::write(&self.path(name, "table"), &path, name.first, &rows)?;
        self.files.remove(&name);
        Ok(())
    }

    fn table_numbers(&self, name: PackName) -> Result<Vec<Numbers>> {
        let path = self.path(name, "table");
        if let Some(numbers) = table::numbers(&path)? {
            return Ok(numbers);
        }
        self.rebuild_table(name)?;
        Ok(table::numbers(&path)?.unwrap_or_default())
    }

    pub(super) fn path(&self, name: PackName, extension: &str) -> PathBuf {
        self.archive.join("packs").join(name.file_name(extension))
    }

    fn read_list(&self) -> Result<Vec<PackName>> {
        let path = self.archive.join("packs.list");
        let bytes = disk::or_absent(fs::read(&path), &path)?;
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        if lines.clone().any(|line| line.starts_with(LIST_FORMAT) && line != LIST_FIRST_LINE) {
            return Err(Error::Newer(path));
        }
        Ok(lines.filter_map(PackName::parse).collect())
    }

    fn write_list(&self) -> Result<()> {
        let _writing = self.writing_list.lock();
        let names: String = self.current.read().values().map(|pack| pack.name.file_name("gz") + "\n").collect();
        disk::write_whole(&self.archive.join("packs.list"), format!("{LIST_FIRST_LINE}\n{names}").as_bytes())
    }

    fn delete(&self, name: PackName) -> Result<()> {
        self.files.remove(&name);
        disk::remove(&self.path(name, "table"))?;
        disk::remove(&self.path(name, "gz"))
    }

    /// Starts a new open pack. Those before it are then due to be sealed.
    pub(super) fn start_pack(&self, first: Seq) -> Result<OpenPack> {
        let name = PackName { first, generation: 0 };
        let path = self.path(name, "gz");
        let started = MemberWriter::new(Vec::new(), 0, Compression::none()).and_then(MemberWriter::finish);
        disk::write_whole(&path, &started.at(&path)?.0)?;
        let file = AppendFile::open(&path)?;
        self.current.write().insert(first, Pack { name, places: Vec::new() });
        self.write_list()?;
        Ok(OpenPack { first, file, next: first })
    }

    /// Makes records durable, with one `fsync`. They must be numbered on from `open.next`.
    pub(super) fn append(&self, open: &mut OpenPack, records: &[(&Header, &[u8])]) -> Result<()> {
        let room = records.iter().map(|(_, article)| article.len() + 256).sum();
        let encode = || {
            let mut writer = MemberWriter::new(Vec::with_capacity(room), open.file.length(), Compression::none())?;
            records.iter().try_for_each(|(header, article)| writer.push(header, article))?;
            writer.finish()
        };
        let (bytes, places) = encode().at(&self.archive)?;
        open.file.append(&bytes)?;
        open.next = Seq(open.next.0 + places.len() as u64);
        if let Some(pack) = self.current.write().get_mut(&open.first) {
            places.into_iter().for_each(|(seq, place)| pack.note(seq, place));
        }
        Ok(())
    }

    /// The oldest pack that is no longer open and not yet sealed.
    pub(super) fn next_to_seal(&self) -> Option<PackName> {
        self.current.read().values().rev().skip(1).map(|pack| pack.name).rfind(|name| name.generation == 0)
    }

    pub(super) fn name_holding(&self, seq: Seq) -> Result<PackName> {
        self.current.read().range(..=seq).next_back().map(|(_, pack)| pack.name).ok_or(Error::Damaged(seq))
    }

    /// One for each row of a pack. Only a table knows them.
    pub(super) fn numbers(&self, name: PackName) -> Result<Vec<Numbers>> {
        if name.generation == 0 {
            Ok(vec![Numbers::default(); self.row_count(name.first)])
        } else {
            self.table_numbers(name)
        }
    }

    fn row_count(&self, first: Seq) -> usize {
        self.current.read().get(&first).map_or(0, |pack| pack.places.len())
    }

    /// Sets a damaged pack aside before a new generation replaces it.
    pub(super) fn keep_copy(&self, name: PackName) -> Result<()> {
        let path = self.path(name, "gz");
        super::keep_damaged(&self.archive, &name.file_name("gz"), &fs::read(&path).at(&path)?)
    }

    /// Makes a new generation, whose files are durable, the current one.
    pub(super) fn supersede(&self, old: PackName, new: PackName) -> Result<()> {
        self.current.write().insert(new.first, Pack { name: new, places: Vec::new() });
        self.write_list()?;
        self.delete(old)
    }

    pub(super) fn read(&self, seq: Seq) -> Result<Record> {
        let (name, files, place) = {
            // Holding this keeps the generation from being deleted before its files are open.
            let current = self.current.read();
            let (_, pack) = current.range(..=seq).next_back().ok_or(Error::Damaged(seq))?;
            let place = pack.places.get((seq.0 - pack.name.first.0) as usize).copied();
            (pack.name, self.files.get_or_insert_with(&pack.name, || self.open_files(pack.name))?, place)
        };
        let read = || {
            let place = match &files.table {
                Some(table) => table::place(table, seq.0 - name.first.0)?,
                None => place.unwrap_or_default(),
            };
            let text = self.member(name, &files.pack, place)?;
            let record = text.get(place.start as usize..).and_then(|mut rest| Header::read(&mut rest));
            let record = record.filter(|(header, _)| header.seq == seq).ok_or(io::ErrorKind::InvalidData)?;
            io::Result::Ok(Record { header: record.0, article: record.1.to_vec() })
        };
        match read() {
            Err(error) if error.raw_os_error().is_none() => Err(Error::Damaged(seq)),
            other => other.at(&self.path(name, "gz")),
        }
    }

    fn open_files(&self, name: PackName) -> Result<Arc<Files>> {
        let open = |extension| File::open(self.path(name, extension)).at(&self.path(name, extension));
        Ok(Arc::new(Files { pack: open("gz")?, table: (name.generation > 0).then(|| open("table")).transpose()? }))
    }

    fn member(&self, name: PackName, pack: &File, place: Place) -> io::Result<Arc<Vec<u8>>> {
        self.members.get_or_insert_with(&(name, place.offset), || {
            let mut compressed = vec![0; (place.length as usize).min(2 * MAX_ARTICLE_BYTES)];
            pack.read_exact_at(&mut compressed, place.offset.into())?;
            Ok(Arc::new(member::expand(&compressed[..], place.offset.into())?.ok_or(io::ErrorKind::InvalidData)?))
        })
    }

    /// Visits the records after `after` in order. For one that is lost, it gives the numbers that it had.
    pub(super) fn replay(&self, after: Seq, mut visit: impl FnMut(Seq, Replayed) -> Result<()>) -> Result<()> {
        let names: Vec<_> = self.current.read().values().map(|pack| pack.name).collect();
        let start = names.partition_point(|name| name.first <= after.next()).saturating_sub(1);
        for &name in &names[start..] {
            let numbers = self.numbers(name)?;
            for (seq, numbers) in (name.first.0..).map(Seq).zip(numbers).filter(|(seq, _)| *seq > after) {
                match self.read(seq) {
                    Err(Error::Damaged(_)) => visit(seq, Err(numbers))?,
                    record => visit(seq, Ok(record?))?,
                }
            }
        }
        Ok(())
    }
}
