//! The archive of a read-only node: a copy of what another node keeps in a bucket, less the sealed packs.

use std::{
    collections::BTreeSet,
    fs,
    ops::Range,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::{Article, ShortKey};
use parking_lot::RwLock;

use super::{
    backup::{Backup, Copied, CopyNote},
    bucket::{Bucket, PART_BYTES, part_path},
    bucket_settings::BucketSettings,
    event::{Frame, Replayed},
    findings::{CheckedPack, Findings},
    interface::Archive,
    journal::{Journal, Rotation},
    names::{self, JOURNALS, PACKS, PackName, segment_path},
    packs::Packs,
    publish::place_copies,
    record::{Header, Numbers, Record, StoredChunk},
    state::{Link, State},
};
use crate::base::{
    disk::{self, AppendFile},
    error::{At, Error, Result},
    position::Seq,
};

/// How often a takeover is tried. A try fails only if the old writer publishes in the moment that it takes.
const TAKEOVER_TRIES: usize = 10;

pub(crate) struct ReadOnlyArchive {
    folder: PathBuf,
    bucket: Arc<Bucket>,
    opened: RwLock<Opened>,
}

struct Opened {
    packs: Arc<Packs>,
    last_seq: Seq,
    journal: Journal,
    /// The tokens of the bucket's state that these files were copied from.
    tokens: Vec<String>,
}

impl Opened {
    fn new(folder: &Path, bucket: &Arc<Bucket>) -> Result<Self> {
        let (packs, open) = Packs::open(folder, Some(bucket.clone()))?;
        let journal = Journal::open(folder, Rotation::Often)?;
        let tokens = Link::load(folder)?.tokens;
        Ok(Self { packs: Arc::new(packs), last_seq: Seq(open.next.0 - 1), journal, tokens })
    }
}

impl ReadOnlyArchive {
    /// Opens the local copy, or makes one. The bucket must be reachable only in the latter case.
    pub(crate) fn open(folder: &Path, settings: &BucketSettings) -> Result<Self> {
        let bucket = Bucket::open(settings)?;
        let link = Link::load(folder)?;
        if link.archive.is_none() || CopyNote::load(folder)?.is_none() {
            let state = state_of(&bucket)?;
            make_way(folder)?;
            CopyNote::of(&state.snapshot).save(folder)?;
            Link { archive: Some(state.archive), tokens: Vec::new(), ..link }.save(folder)?;
        }
        if Link::load(folder)?.tokens.is_empty() {
            copy(folder, &bucket, &state_of(&bucket)?)?;
        }
        Ok(Self { folder: folder.to_owned(), opened: RwLock::new(Opened::new(folder, &bucket)?), bucket })
    }

    /// Makes a node that has been read-only the bucket's writer: copies the bucket's last state, and writes the next.
    /// From then on the old writer is refused, even if it is still running. Any other node is left as it is.
    pub(crate) fn take_over(folder: &Path, settings: &BucketSettings) -> Result<()> {
        let was_read_only = Link::load(folder)?.archive.is_some() && CopyNote::load(folder)?.is_some();
        if !was_read_only {
            return Ok(());
        }
        // Opening the archive first mends whatever a crash has left of the last copying.
        let bucket = Self::open(folder, settings)?.bucket;
        for _ in 0..TAKEOVER_TRIES {
            let state = state_of(&bucket)?;
            if !Link::load(folder)?.tokens.contains(&state.token) {
                copy(folder, &bucket, &state)?;
            }
            if State::write(&bucket, folder, Some(&state), state.snapshot.clone())?.is_some() {
                return Ok(());
            }
        }
        Err(Error::Refused(format!("another node keeps writing to {}: stop it, and try again", settings.url)))
    }

    fn packs(&self) -> Arc<Packs> {
        self.opened.read().packs.clone()
    }
}

fn state_of(bucket: &Bucket) -> Result<State> {
    let state = State::read(bucket)?.filter(|state| !state.snapshot.journal.is_empty());
    state.ok_or_else(|| Error::Bucket(format!("no node has put an archive in {} yet", bucket.settings.url)))
}

/// Sets aside the empty archive that any command creates in a new data directory. Fails if the archive has articles.
fn make_way(folder: &Path) -> Result<()> {
    if folder.exists() {
        let is_empty = Packs::open(folder, None).is_ok_and(|(_, open)| open.next == Seq(1));
        if !is_empty {
            return Err(Error::Refused(
                "this node has articles of its own, so it cannot be read_only: use a new data directory".into(),
            ));
        }
        let aside =
            tempfile::Builder::new().prefix("archive.unused-").tempdir_in(disk::folder_of(folder)).at(folder)?;
        fs::rename(folder, aside.keep()).at(folder)?;
        disk::discard_folder(&folder.with_file_name("index"))?;
    }
    disk::make_folder(folder)
}

/// Brings the local files up to a state of the bucket.
/// Records are written before the journal's frames, as at the writer.
fn copy(folder: &Path, bucket: &Bucket, State { archive, token, snapshot, .. }: &State) -> Result<()> {
    let link = Link::load(folder)?;
    if link.archive.as_ref() != Some(archive) {
        let url = &bucket.settings.url;
        return Err(Error::Refused(format!("{url} has another archive than before: use a new data directory for it")));
    }
    for name in [PACKS, JOURNALS[0], JOURNALS[1]] {
        disk::make_folder(&folder.join(name))?;
    }
    for path in snapshot.sealed.iter().map(|name| name.path("table")).filter(|path| !folder.join(path).exists()) {
        disk::write_whole(&folder.join(&path), &bucket.get(&path)?)?;
    }
    // Everything is fetched before anything is written, so that a failure leaves no records without their frames.
    let mut growth = Vec::new();
    for &(name, length) in &snapshot.unsealed {
        growth.push((name.path("gz"), missing_end(folder, bucket, name, length)?));
    }
    for &(segment, length) in &snapshot.journal {
        for path in JOURNALS.map(|copy| segment_path(copy, segment)) {
            if disk::length(&folder.join(&path))? != length {
                growth.push((path.clone(), (0, cut(bucket.get(&path)?, 0..length, &path)?)));
            }
        }
    }
    for (path, (offset, bytes)) in growth {
        match offset {
            0 => disk::write_whole(&folder.join(path), &bytes)?,
            _ => AppendFile::open(&folder.join(path))?.append(&bytes)?,
        }
    }
    names::write_list(folder, snapshot.packs())?;
    Link { tokens: vec![token.clone()], ..link }.save(folder)
}

/// Fetches what the local copy of an unsealed pack lacks. Gives the offset at which that belongs, and the bytes.
fn missing_end(folder: &Path, bucket: &Bucket, name: PackName, length: u64) -> Result<(u64, Vec<u8>)> {
    let held = disk::length(&folder.join(name.path("gz")))?;
    let start = if held <= length { held } else { 0 };
    let mut bytes = Vec::new();
    if start < length {
        for part in start / PART_BYTES..length.div_ceil(PART_BYTES) {
            let path = part_path(name, part);
            let part_start = part * PART_BYTES;
            let wanted = start.saturating_sub(part_start)..PART_BYTES.min(length - part_start);
            bytes.extend(cut(bucket.get(&path)?, wanted, &path)?);
        }
    }
    Ok((start, bytes))
}

fn cut(bytes: Vec<u8>, range: Range<u64>, path: &str) -> Result<Vec<u8>> {
    let wanted = bytes.get(range.start as usize..range.end as usize);
    wanted.map(<[u8]>::to_vec).ok_or_else(|| Error::Bucket(format!("{path} is shorter than it should be")))
}

impl Archive for ReadOnlyArchive {
    fn exchange(&self) -> Result<bool> {
        let state = state_of(&self.bucket)?;
        if !self.opened.read().tokens.contains(&state.token) {
            copy(&self.folder, &self.bucket, &state)?;
            let mut opened = self.opened.write();
            *opened = Opened::new(&self.folder, &self.bucket)?;
        }
        place_copies(&self.packs(), &self.bucket)
    }

    fn wind_down(&self, grace: Duration) {
        self.bucket.wind_down(grace);
    }

    fn resume_after(&self, _: Seq) -> Result<()> {
        Ok(())
    }

    fn last_seq(&self) -> Seq {
        self.opened.read().last_seq
    }

    fn read(&self, seq: Seq) -> Result<Record> {
        self.packs().read(seq)
    }

    fn chunks_within(&self, records: &[Seq]) -> Result<Vec<StoredChunk>> {
        self.packs().chunks_within(records)
    }

    fn replay(&self, after: Seq, visit: &mut dyn FnMut(Seq, Replayed) -> Result<()>) -> Result<()> {
        let packs = self.packs();
        for first in packs.firsts_after(after) {
            packs.replay(first, after, visit)?;
        }
        Ok(())
    }

    fn last_frame(&self) -> u64 {
        self.opened.read().journal.last_frame()
    }

    fn frames_after(&self, n: u64) -> Box<dyn Iterator<Item = Result<Frame>> + '_> {
        Box::new(self.opened.read().journal.frames_after(n))
    }

    fn free_bytes(&self) -> Result<u64> {
        fs4::available_space(&self.folder).at(&self.folder)
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn append(&self, _: &[(&Header, &Article)]) -> Result<()> {
        Err(Error::ReadOnly)
    }

    fn append_frame(&self, _: &Frame) -> Result<()> {
        Err(Error::ReadOnly)
    }

    fn seal(&self) -> Result<()> {
        Err(Error::ReadOnly)
    }

    fn pack_of(&self, _: Seq) -> Result<(Range<Seq>, bool)> {
        Err(Error::ReadOnly)
    }

    fn records_of(&self, _: ShortKey, _: Option<&[Seq]>) -> Result<Vec<(Seq, Numbers)>> {
        Err(Error::ReadOnly)
    }

    fn erase(&self, _: &BTreeSet<Seq>) -> Result<()> {
        Err(Error::ReadOnly)
    }

    fn check_pack(&self, _: Seq, _: &mut Findings) -> Result<CheckedPack> {
        Err(Error::ReadOnly)
    }

    fn back_up(&self, _: &Backup<'_>) -> Result<Copied> {
        Err(Error::ReadOnly)
    }
}
