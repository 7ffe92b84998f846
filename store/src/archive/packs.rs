//! The current packs: finding them after a crash, appending to the open one, and replacing a generation.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
};

use compeer_protocol::{Article, ContentPrefix};
use parking_lot::{Mutex, RwLock};
use quick_cache::sync::Cache;

use super::{
    bucket::Bucket,
    bundle::{Bundle, RecordPlace},
    cache_weight::ByLength,
    chunk::Packing,
    names::{self, PACKS, PackList, PackName},
    pack_writer::PackWriter,
    record::Header,
    scan::{is_sound, scan},
    table::{self, Table, TableRow},
};
use crate::base::{
    disk::{self, AppendFile},
    error::{At, Error, Result},
    position::Seq,
};

/// A pack that holds this much text is closed, and then sealed.
pub(super) const PACK_BYTES: u64 = 64 << 20;
const CACHED_BUNDLE_BYTES: u64 = 8 << 20;
const CACHED_PACKS: usize = 64;

struct Pack {
    name: PackName,
    /// Where each record is. Only an unsealed pack needs this, since a sealed one has a table.
    places: Vec<RecordPlace>,
    /// The content hashes of the records that this process has appended, which spare sealing from hashing them again.
    contents: HashMap<Seq, ContentPrefix>,
    /// The size of an unsealed pack's articles. Its file may be far smaller, if they have come compressed.
    text_bytes: u64,
}

impl Pack {
    fn new(name: PackName) -> Self {
        Self { name, places: Vec::new(), contents: HashMap::new(), text_bytes: 0 }
    }

    fn note(&mut self, seq: Seq, place: RecordPlace) {
        if let Some(row) = seq.0.checked_sub(self.name.first.0) {
            self.places.resize(self.places.len().max(row as usize + 1), RecordPlace::default());
            self.places[row as usize] = place;
        }
    }
}

pub(super) struct PackFiles {
    pub(super) name: PackName,
    /// This is `None` if the pack is only in the bucket.
    pub(super) pack: Option<File>,
    pub(super) table: Option<File>,
}

pub(super) struct Packs {
    pub(super) archive: PathBuf,
    pub(super) bucket: Option<Arc<Bucket>>,
    current: RwLock<BTreeMap<Seq, Pack>>,
    writing_list: Mutex<()>,
    is_list_of_version_1: AtomicBool,
    /// This is [`PACK_BYTES`], or less in a data directory whose size is limited.
    pub(super) full_bytes: AtomicU64,
    files: Cache<PackName, Arc<PackFiles>>,
    pub(super) bundles: Cache<(PackName, u32), Arc<Bundle>, ByLength>,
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

    pub(super) fn name(&self) -> PackName {
        PackName { first: self.first, generation: 0 }
    }

    pub(super) fn is(&self, name: PackName) -> bool {
        name == self.name()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.first == self.next
    }
}

/// A pack on the local disk. If it had to be fetched from the bucket, the file is deleted when this is dropped.
pub(super) struct LocalCopy<'a> {
    pub(super) path: PathBuf,
    fetched: Option<(&'a Packs, PackName)>,
}

impl Drop for LocalCopy<'_> {
    fn drop(&mut self) {
        if let Some((packs, name)) = self.fetched {
            packs.drop_local_copy(name).ok();
        }
    }
}

impl Packs {
    /// Takes the highest generation of each pack, and mends what a crash can leave.
    pub(super) fn open(archive: &Path, bucket: Option<Arc<Bucket>>) -> Result<(Self, OpenPack)> {
        disk::open_folder(archive)?;
        let PackList { names: listed, is_of_version_1 } = names::read_list(archive)?;
        let packs = Self {
            archive: archive.to_owned(),
            bucket,
            current: RwLock::default(),
            writing_list: Mutex::default(),
            is_list_of_version_1: is_of_version_1.into(),
            full_bytes: PACK_BYTES.into(),
            files: Cache::new(CACHED_PACKS),
            bundles: Cache::with_weighter(1024, CACHED_BUNDLE_BYTES, ByLength),
        };
        let files = disk::open_folder(&archive.join(PACKS))?;
        let newest = packs.newest_generations(&files, &listed)?;
        for &name in newest.values() {
            let pack = packs.recover(name)?;
            packs.current.write().insert(name.first, pack);
        }
        if !listed.iter().eq(newest.values()) {
            packs.write_list()?;
        }
        for name in files.iter().filter_map(|file| PackName::of_pack_or_table(file)) {
            if newest.get(&name.first).is_some_and(|&newest| name < newest) {
                packs.delete(name)?;
            }
        }
        let open = packs.resume_appending(newest.values().next_back().copied())?;
        Ok((packs, open))
    }

    /// Finds the highest generation of each pack, by its first record. Fails if a listed pack is missing.
    fn newest_generations(&self, files: &[String], listed: &[PackName]) -> Result<BTreeMap<Seq, PackName>> {
        let mut available: Vec<_> = files.iter().filter_map(|file| PackName::parse(file, "gz")).collect();
        if self.bucket.is_some() {
            available.extend(listed.iter().filter(|name| name.is_sealed()));
        }
        available.sort();
        let newest: BTreeMap<_, _> = available.iter().map(|name| (name.first, *name)).collect();
        if let Some(&lost) = listed.iter().find(|name| newest.get(&name.first).is_none_or(|found| found < name)) {
            let has_used_bucket = lost.is_sealed() && self.archive.join(super::state::LINK).exists();
            return Err(if has_used_bucket { Error::NeedsBucket } else { Error::MissingPack(self.path(lost, "gz")) });
        }
        Ok(newest)
    }

    /// Opens the last pack for appending, or starts a new one if that is sealed or there is none.
    fn resume_appending(&self, last: Option<PackName>) -> Result<OpenPack> {
        match last {
            None => self.start_pack(Seq(1)),
            Some(name) if name.is_sealed() => self.start_pack(Seq(name.first.0 + self.rows(name)?.len().max(1) as u64)),
            Some(name) => Ok(OpenPack {
                first: name.first,
                file: AppendFile::open(&self.path(name, "gz"))?,
                next: Seq(name.first.0 + self.row_count(name.first) as u64),
            }),
        }
    }

    /// Rebuilds a sealed pack's table if it is missing.
    /// Finds the records of an unsealed pack, and cuts off a damaged end.
    fn recover(&self, name: PackName) -> Result<Pack> {
        let path = self.path(name, "gz");
        let mut pack = Pack::new(name);
        if name.is_sealed() {
            if !self.path(name, "table").exists() {
                self.rebuild_table(name)?;
            }
            return Ok(pack);
        }
        let note = |header: Header, article: &[u8], place| {
            pack.note(header.seq, place);
            pack.text_bytes += article.len() as u64;
        };
        let sound_bytes = scan(&path, note)?.sound_bytes;
        let tail = disk::read(&path, sound_bytes..u64::MAX)?;
        if !tail.is_empty() {
            super::damaged::keep_damaged_end(&self.archive, &name.file_name("gz"), sound_bytes, &tail)?;
            AppendFile::open(&path)?.cut_to(sound_bytes)?;
        }
        Ok(pack)
    }

    fn rebuild_table(&self, name: PackName) -> Result<()> {
        let local = self.local_copy(name)?;
        let path = &local.path;
        let mut rows = Vec::new();
        tracing::info!("rebuilding the table of {path:?}");
        scan(path, |header, article, place| {
            if let Some(row) = header.seq.0.checked_sub(name.first.0) {
                rows.resize(rows.len().max(row as usize + 1), None);
                rows[row as usize] = Some(TableRow::of(&header, table::content_of(article), place));
            }
        })?;
        table::write(&self.path(name, "table"), path, name.first, &rows)?;
        self.files.remove(&name);
        Ok(())
    }

    /// Reads the table of a sealed pack, and first rebuilds it if it is damaged.
    pub(super) fn table(&self, name: PackName) -> Result<Table> {
        let path = self.path(name, "table");
        if let Some(table) = table::read(&path)? {
            return Ok(table);
        }
        self.rebuild_table(name)?;
        table::read(&path)?.ok_or(Error::DamagedFile(path))
    }

    /// Gives a row for each sequence number of a pack. An unsealed pack has no table, so all of its rows are `None`.
    pub(super) fn rows(&self, name: PackName) -> Result<Vec<Option<TableRow>>> {
        Ok(if name.is_sealed() { self.table(name)?.rows } else { vec![None; self.row_count(name.first)] })
    }

    pub(super) fn path(&self, name: PackName, extension: &str) -> PathBuf {
        self.archive.join(name.path(extension))
    }

    pub(super) fn names(&self) -> Vec<PackName> {
        self.current.read().values().map(|pack| pack.name).collect()
    }

    fn write_list(&self) -> Result<()> {
        let _writing = self.writing_list.lock();
        names::write_list(&self.archive, self.names())?;
        self.is_list_of_version_1.store(false, Ordering::Relaxed);
        Ok(())
    }

    /// Makes programs that know only version 1 of the format refuse the archive. Call it before writing to any pack.
    pub(super) fn leave_version_1(&self) -> Result<()> {
        if self.is_list_of_version_1.load(Ordering::Relaxed) { self.write_list() } else { Ok(()) }
    }

    /// Makes sure that a pack is on the local disk. Only one caller at a time may have a given pack's copy.
    pub(super) fn local_copy(&self, name: PackName) -> Result<LocalCopy<'_>> {
        let was_fetched = self.fetch(name)?;
        Ok(LocalCopy { path: self.path(name, "gz"), fetched: was_fetched.then_some((self, name)) })
    }

    /// Fetches a pack from the bucket, unless it is on the local disk. Gives whether it did.
    pub(super) fn fetch(&self, name: PackName) -> Result<bool> {
        let path = self.path(name, "gz");
        let Some(bucket) = &self.bucket else { return Ok(false) };
        if path.exists() {
            return Ok(false);
        }
        disk::write_whole(&path, &bucket.get(&name.path("gz"))?)?;
        self.files.remove(&name);
        Ok(true)
    }

    /// Replaces a damaged local copy with the bucket's, if that is sound. Gives whether it did.
    pub(super) fn heal(&self, name: PackName) -> Result<bool> {
        let path = self.path(name, "gz");
        let Some(bucket) = &self.bucket else { return Ok(false) };
        if !name.is_sealed() || !path.exists() {
            return Ok(false);
        }
        let expected_hash = table::read(&self.path(name, "table"))?.map(|table| table.pack_hash);
        if expected_hash == Some(table::hash_of(&path)?) {
            return Ok(false);
        }
        let Some(copy) = bucket.find(&name.path("gz"))?.filter(|copy| is_sound(copy)) else { return Ok(false) };
        disk::write_whole(&path, &copy)?;
        self.files.remove(&name);
        Ok(true)
    }

    pub(super) fn drop_local_copy(&self, name: PackName) -> Result<()> {
        disk::remove(&self.path(name, "gz"))?;
        self.files.remove(&name);
        Ok(())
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
        self.leave_version_1()?;
        let started = PackWriter::new(Vec::new(), 0, Packing::Stored).and_then(PackWriter::finish);
        disk::write_whole(&path, &started.at(&path)?.0)?;
        let file = AppendFile::open(&path)?;
        self.current.write().insert(first, Pack::new(name));
        self.write_list()?;
        Ok(OpenPack { first, file, next: first })
    }

    /// Makes records durable, with one `fsync`. They must be numbered on from `open.next`.
    pub(super) fn append(&self, open: &mut OpenPack, records: &[(&Header, &Article)]) -> Result<()> {
        self.leave_version_1()?;
        let text_bytes: usize = records.iter().map(|(_, article)| article.bytes().len()).sum();
        let encode = || {
            let room = Vec::with_capacity(text_bytes + 256 * records.len());
            let mut writer = PackWriter::new(room, open.file.length(), Packing::Stored)?;
            writer.push_all(records)?;
            writer.finish()
        };
        let (bytes, places) = encode().at(&self.archive)?;
        open.file.append(&bytes)?;
        open.next = Seq(open.next.0 + places.len() as u64);
        if let Some(pack) = self.current.write().get_mut(&open.first) {
            for (seq, place) in places {
                pack.note(seq, place);
            }
            pack.text_bytes += text_bytes as u64;
            pack.contents.extend(records.iter().map(|(header, article)| (header.seq, article.content_hash().prefix())));
        }
        Ok(())
    }

    pub(super) fn is_full(&self, open: &OpenPack) -> bool {
        let text_bytes = self.current.read().get(&open.first).map_or(0, |pack| pack.text_bytes);
        open.bytes().max(text_bytes) >= self.full_bytes.load(Ordering::Relaxed)
    }

    /// Where each record of a pack is, from the pack's first on.
    pub(super) fn places(&self, name: PackName) -> Result<Vec<RecordPlace>> {
        if name.is_sealed() {
            return Ok(self
                .table(name)?
                .rows
                .into_iter()
                .map(|row| row.map(|row| row.place).unwrap_or_default())
                .collect());
        }
        Ok(self.current.read().get(&name.first).map(|pack| pack.places.clone()).unwrap_or_default())
    }

    /// The content hashes of those of an unsealed pack's records that this process has appended.
    pub(super) fn known_contents(&self, name: PackName) -> HashMap<Seq, ContentPrefix> {
        self.current.read().get(&name.first).map(|pack| pack.contents.clone()).unwrap_or_default()
    }

    /// The packs that are no longer open and not yet sealed, oldest first.
    pub(super) fn due_for_sealing(&self) -> Vec<PackName> {
        let current = self.current.read();
        let closed = current.values().take(current.len().saturating_sub(1));
        closed.map(|pack| pack.name).filter(|name| !name.is_sealed()).collect()
    }

    /// The pack that a record belongs in, and where the next one starts.
    pub(super) fn holding(&self, seq: Seq) -> Result<(PackName, Option<Seq>)> {
        let current = self.current.read();
        let (_, pack) = current.range(..=seq).next_back().or(current.first_key_value()).ok_or(Error::Damaged(seq))?;
        Ok((pack.name, current.range(pack.name.first.next()..).next().map(|(&first, _)| first)))
    }

    fn row_count(&self, first: Seq) -> usize {
        self.current.read().get(&first).map_or(0, |pack| pack.places.len())
    }

    /// Sets a damaged pack aside before a new generation replaces it.
    pub(super) fn keep_copy(&self, name: PackName) -> Result<()> {
        let path = self.path(name, "gz");
        super::damaged::keep_damaged(&self.archive, &name.file_name("gz"), &fs::read(&path).at(&path)?)
    }

    /// Makes a new generation, whose files are durable, the current one.
    pub(super) fn supersede(&self, old: PackName, new: PackName) -> Result<()> {
        self.current.write().insert(new.first, Pack::new(new));
        self.write_list()?;
        self.delete(old)
    }

    /// Opens the pack that a record belongs in. If that is unsealed, this also gives where the record is.
    pub(super) fn files_of(&self, seq: Seq) -> Result<(Arc<PackFiles>, Option<RecordPlace>)> {
        // Holding this lock keeps the pack's generation from being deleted before its files are open.
        let current = self.current.read();
        let (_, pack) = current.range(..=seq).next_back().ok_or(Error::Damaged(seq))?;
        let place = pack.places.get((seq.0 - pack.name.first.0) as usize).copied();
        Ok((self.files.get_or_insert_with(&pack.name, || self.open_files(pack.name))?, place))
    }

    fn open_files(&self, name: PackName) -> Result<Arc<PackFiles>> {
        let pack = self.path(name, "gz");
        let table = self.path(name, "table");
        let table = if name.is_sealed() { Some(File::open(&table).at(&table)?) } else { None };
        Ok(Arc::new(PackFiles { name, pack: disk::or_absent(File::open(&pack).map(Some), &pack)?, table }))
    }

    /// The first record of each pack that may have records after `after`, in order.
    pub(super) fn firsts_after(&self, after: Seq) -> Vec<Seq> {
        let mut firsts = self.firsts_from(Seq(0));
        let start = firsts.partition_point(|&first| first <= after.next()).saturating_sub(1);
        firsts.split_off(start)
    }

    /// The first record of each pack that starts at `from` or later, in order.
    pub(super) fn firsts_from(&self, from: Seq) -> Vec<Seq> {
        self.current.read().range(from..).map(|(&first, _)| first).collect()
    }

    /// How many sequence numbers the pack that starts with `first` has, unless that pack is sealed.
    pub(super) fn count_if_unsealed(&self, first: Seq) -> Option<usize> {
        self.current.read().get(&first).filter(|pack| !pack.name.is_sealed()).map(|pack| pack.places.len())
    }
}
