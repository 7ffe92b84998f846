//! The current packs: finding them after a crash, appending to the open one, and reading from any.

use std::{
    collections::{BTreeMap, HashMap},
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use compeer_protocol::{Article, ContentPrefix, mesh::MAX_ARTICLE_BYTES};
use parking_lot::{Mutex, RwLock};
use quick_cache::sync::Cache;

use super::{
    bucket::Bucket,
    cache_weight::ByLength,
    chunk::{self, ChunkWriter, Packing, RecordPlace},
    event::Replayed,
    names::{self, PACKS, PackName},
    record::{Header, Record},
    table::{self, Table, TableRow},
};
use crate::base::{
    disk::{self, AppendFile},
    error::{At, Error, Result},
    position::Seq,
};

const CACHED_CHUNK_BYTES: u64 = 8 << 20;
const CACHED_PACKS: usize = 64;

type Visit<'a> = &'a mut dyn FnMut(Seq, Replayed) -> Result<()>;

struct Pack {
    name: PackName,
    /// Where each record is. Only an unsealed pack needs this, since a sealed one has a table.
    places: Vec<RecordPlace>,
    /// The content hashes of the records that this process has appended, which spare sealing from hashing them again.
    contents: HashMap<Seq, ContentPrefix>,
}

impl Pack {
    fn new(name: PackName) -> Self {
        Self { name, places: Vec::new(), contents: HashMap::new() }
    }

    fn note(&mut self, seq: Seq, place: RecordPlace) {
        if let Some(row) = seq.0.checked_sub(self.name.first.0) {
            self.places.resize(self.places.len().max(row as usize + 1), RecordPlace::default());
            self.places[row as usize] = place;
        }
    }
}

struct PackFiles {
    /// This is `None` if the pack is only in the bucket.
    pack: Option<File>,
    table: Option<File>,
}

pub(super) struct Packs {
    pub(super) archive: PathBuf,
    pub(super) bucket: Option<Arc<Bucket>>,
    current: RwLock<BTreeMap<Seq, Pack>>,
    writing_list: Mutex<()>,
    files: Cache<PackName, Arc<PackFiles>>,
    chunks: Cache<(PackName, u32), Arc<Vec<u8>>, ByLength>,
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

    pub(super) fn is(&self, name: PackName) -> bool {
        name.first == self.first && !name.is_sealed()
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
        let packs = Self {
            archive: archive.to_owned(),
            bucket,
            current: RwLock::default(),
            writing_list: Mutex::default(),
            files: Cache::new(CACHED_PACKS),
            chunks: Cache::with_weighter(1024, CACHED_CHUNK_BYTES, ByLength),
        };
        disk::open_folder(archive)?;
        let files = disk::open_folder(&archive.join(PACKS))?;
        let listed = names::read_list(archive)?;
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
        let sound_bytes = chunk::scan(&path, |header, _, place| pack.note(header.seq, place))?.sound_bytes;
        let tail = disk::read(&path, sound_bytes..u64::MAX)?;
        if !tail.is_empty() {
            super::damaged::keep_damaged(&self.archive, &name.file_name("gz"), &tail)?;
            AppendFile::open(&path)?.cut_to(sound_bytes)?;
        }
        Ok(pack)
    }

    fn rebuild_table(&self, name: PackName) -> Result<()> {
        let local = self.local_copy(name)?;
        let path = &local.path;
        let mut rows = Vec::new();
        tracing::info!("rebuilding the table of {path:?}");
        chunk::scan(path, |header, article, place| {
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
        names::write_list(&self.archive, self.names())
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
        let Some(copy) = bucket.find(&name.path("gz"))?.filter(|copy| chunk::is_sound(copy)) else { return Ok(false) };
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
        let started = ChunkWriter::new(Vec::new(), 0, Packing::Stored).and_then(ChunkWriter::finish);
        disk::write_whole(&path, &started.at(&path)?.0)?;
        let file = AppendFile::open(&path)?;
        self.current.write().insert(first, Pack::new(name));
        self.write_list()?;
        Ok(OpenPack { first, file, next: first })
    }

    /// Makes records durable, with one `fsync`. They must be numbered on from `open.next`.
    pub(super) fn append(&self, open: &mut OpenPack, records: &[(&Header, &Article)]) -> Result<()> {
        let room = records.iter().map(|(_, article)| article.bytes().len() + 256).sum();
        let encode = || {
            let mut writer = ChunkWriter::new(Vec::with_capacity(room), open.file.length(), Packing::Stored)?;
            for (header, article) in records.iter() {
                writer.push(header, article.bytes())?;
            }
            writer.finish()
        };
        let (bytes, places) = encode().at(&self.archive)?;
        open.file.append(&bytes)?;
        open.next = Seq(open.next.0 + places.len() as u64);
        if let Some(pack) = self.current.write().get_mut(&open.first) {
            for (seq, place) in places {
                pack.note(seq, place);
            }
            pack.contents.extend(records.iter().map(|(header, article)| (header.seq, article.content_hash().prefix())));
        }
        Ok(())
    }

    /// The content hashes of those of an unsealed pack's records that this process has appended.
    pub(super) fn known_contents(&self, name: PackName) -> HashMap<Seq, ContentPrefix> {
        self.current.read().get(&name.first).map(|pack| pack.contents.clone()).unwrap_or_default()
    }

    /// The oldest pack that is no longer open and not yet sealed.
    pub(super) fn next_to_seal(&self) -> Option<PackName> {
        let current = self.current.read();
        let closed = current.values().take(current.len().saturating_sub(1));
        closed.map(|pack| pack.name).find(|name| !name.is_sealed())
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

    pub(super) fn read(&self, seq: Seq) -> Result<Record> {
        let (name, files, place) = {
            // Holding this lock keeps the pack's generation from being deleted before its files are open.
            let current = self.current.read();
            let (_, pack) = current.range(..=seq).next_back().ok_or(Error::Damaged(seq))?;
            let place = pack.places.get((seq.0 - pack.name.first.0) as usize).copied();
            (pack.name, self.files.get_or_insert_with(&pack.name, || self.open_files(pack.name))?, place)
        };
        let place = match &files.table {
            Some(table) => {
                table::place(table, seq.0 - name.first.0).map_err(|error| self.read_error(name, seq, error))?
            }
            None => place.unwrap_or_default(),
        };
        let text =
            self.chunks.get_or_insert_with(&(name, place.offset), || self.read_chunk(name, &files, seq, place))?;
        let record = text.get(place.start as usize..).and_then(|mut rest| Header::read(&mut rest));
        let (header, article) = record.filter(|(header, _)| header.seq == seq).ok_or(Error::Damaged(seq))?;
        Ok(Record { header, article: article.to_vec() })
    }

    /// Reads and expands the chunk that holds record `seq`.
    fn read_chunk(&self, name: PackName, files: &PackFiles, seq: Seq, place: RecordPlace) -> Result<Arc<Vec<u8>>> {
        let offset = place.offset.into();
        let mut compressed = vec![0; (place.length as usize).min(2 * MAX_ARTICLE_BYTES)];
        match (&files.pack, &self.bucket) {
            (Some(pack), _) => {
                pack.read_exact_at(&mut compressed, offset).map_err(|error| self.read_error(name, seq, error))?
            }
            (None, Some(bucket)) => bucket.read_at(&name.path("gz"), &mut compressed, offset)?,
            (None, None) => return Err(Error::MissingPack(self.path(name, "gz"))),
        }
        chunk::expand_whole(&compressed, offset).map(Arc::new).ok_or(Error::Damaged(seq))
    }

    /// Tells a failing disk from a file that is cut short, which is damage.
    fn read_error(&self, name: PackName, seq: Seq, error: io::Error) -> Error {
        match error.raw_os_error() {
            Some(_) => Error::File { path: self.path(name, "gz"), cause: error },
            None => Error::Damaged(seq),
        }
    }

    fn open_files(&self, name: PackName) -> Result<Arc<PackFiles>> {
        let pack = self.path(name, "gz");
        let table = self.path(name, "table");
        let table = if name.is_sealed() { Some(File::open(&table).at(&table)?) } else { None };
        Ok(Arc::new(PackFiles { pack: disk::or_absent(File::open(&pack).map(Some), &pack)?, table }))
    }

    /// The first record of each pack that may have records after `after`, in order.
    pub(super) fn firsts_after(&self, after: Seq) -> Vec<Seq> {
        let mut firsts: Vec<_> = self.current.read().keys().copied().collect();
        let start = firsts.partition_point(|&first| first <= after.next()).saturating_sub(1);
        firsts.split_off(start)
    }

    /// Visits, in order, the records after `after` of the pack that starts with `first`, unless that pack is sealed.
    /// Gives whether it did. The pack may be sealed meanwhile.
    pub(super) fn replay_if_unsealed(&self, first: Seq, after: Seq, visit: Visit<'_>) -> Result<bool> {
        let count = self.current.read().get(&first).filter(|pack| !pack.name.is_sealed()).map(|pack| pack.places.len());
        let Some(count) = count else { return Ok(false) };
        for seq in (first.0.max(after.0 + 1)..first.0 + count as u64).map(Seq) {
            self.replay_record(seq, None, visit)?;
        }
        Ok(true)
    }

    /// Visits, in order, the records after `after` of the pack that starts with `first`.
    /// The pack must not change its generation meanwhile.
    pub(super) fn replay(&self, first: Seq, after: Seq, visit: Visit<'_>) -> Result<()> {
        let (name, _) = self.holding(first)?;
        let mut rows = name.seqs().zip(self.rows(name)?).filter(|(seq, _)| *seq > after).peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        let _local = self.local_copy(name)?;
        for (seq, row) in rows {
            self.replay_record(seq, row, visit)?;
        }
        Ok(())
    }

    fn replay_record(&self, seq: Seq, row: Option<TableRow>, visit: Visit<'_>) -> Result<()> {
        match self.read(seq) {
            Err(Error::Damaged(_)) => visit(seq, Err(row.and_then(TableRow::into_loss))),
            record => visit(seq, Ok(record?)),
        }
    }
}
