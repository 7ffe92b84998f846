//! The journal: checksummed lines in two copies, each of which mends the other.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{
    event::Frame,
    findings::Findings,
    names::{JOURNALS, segment_path},
};
use crate::base::{
    disk::{self, AppendFile},
    error::{At, Error, Result},
};

const FORMAT: &[u8] = b"compeer-journal ";
const FIRST_LINE: &[u8] = b"compeer-journal 1\n";

/// How soon a new segment is started.
#[derive(Clone, Copy)]
pub(super) enum Rotation {
    Seldom,
    /// For an archive with a bucket, to which the last segment is sent whole whenever it grows.
    Often,
}

impl Rotation {
    fn segment_bytes(self) -> u64 {
        match self {
            Self::Seldom => 4 << 20,
            Self::Often => 256 << 10,
        }
    }
}

pub(super) struct Journal {
    archive: PathBuf,
    /// The journal's segments, each known by the number of its first frame.
    segments: BTreeSet<u64>,
    /// The two copies of the last segment.
    files: [AppendFile; 2],
    last_frame: u64,
    rotation: Rotation,
}

struct Segment {
    frames: Vec<Frame>,
    /// The folders whose copy lacked something, and has been replaced.
    replaced: Vec<&'static str>,
}

impl Journal {
    pub(super) fn open(archive: &Path, rotation: Rotation) -> Result<Self> {
        let segments_in = |copy| -> Result<BTreeSet<u64>> {
            let names = disk::open_folder(&archive.join(copy))?;
            Ok(names.iter().filter_map(|name| name.strip_suffix(".log")?.parse().ok()).collect())
        };
        let a = segments_in(JOURNALS[0])?;
        let b = segments_in(JOURNALS[1])?;
        for &segment in a.symmetric_difference(&b) {
            mend(archive, segment)?;
        }
        let mut segments = &a | &b;
        let last = segments.last().copied().unwrap_or(1);
        segments.insert(last);
        let last_frame = mend(archive, last)?.frames.last().map_or(last - 1, |frame| frame.n);
        Ok(Self { archive: archive.to_owned(), segments, files: open_segment(archive, last)?, last_frame, rotation })
    }

    pub(super) fn last_frame(&self) -> u64 {
        self.last_frame
    }

    /// Gives the frames after frame `n`, holding one segment in memory at a time.
    pub(super) fn frames_after(&self, n: u64) -> impl Iterator<Item = Result<Frame>> + use<> {
        let start = self.segments.range(..=n + 1).next_back().copied().unwrap_or(0);
        let segments: Vec<u64> = self.segments.range(start..).copied().collect();
        let last = self.segments.last().copied();
        let archive = self.archive.clone();
        let frames = segments.into_iter().flat_map(move |segment| {
            // The last segment is open for appending, so its files must not be replaced by mended ones.
            let may_mend = Some(segment) != last;
            match read(&archive, segment, may_mend) {
                Ok(segment) => segment.frames.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        });
        frames.filter(move |frame| !matches!(frame, Ok(frame) if frame.n <= n))
    }

    /// Gives each segment with its length in bytes.
    pub(super) fn lengths(&self) -> Result<Vec<(u64, u64)>> {
        let length = |&segment: &u64| {
            let [path, _] = paths(&self.archive, segment);
            let is_open = Some(&segment) == self.segments.last();
            Ok((segment, if is_open { self.files[0].length() } else { fs::metadata(&path).at(&path)?.len() }))
        };
        self.segments.iter().map(length).collect()
    }

    pub(super) fn segments(&self) -> Vec<u64> {
        self.segments.iter().copied().collect()
    }

    /// Mends one segment's copies from each other, and notes what it finds.
    pub(super) fn check(&mut self, segment: u64, findings: &mut Findings) -> Result<()> {
        let mended = mend(&self.archive, segment);
        let next_segment = self.segments.range(segment + 1..).next().copied();
        if next_segment.is_none() {
            // Mending may have replaced the files that are open for appending, even if it then failed.
            self.files = open_segment(&self.archive, segment)?;
        }
        let Segment { frames, replaced } = mended?;
        findings.mended.extend(replaced.into_iter().map(|copy| segment_path(copy, segment)));
        let expected = segment..next_segment.unwrap_or(self.last_frame + 1);
        if !frames.iter().map(|frame| frame.n).eq(expected) {
            findings.unmended.push(segment_path(JOURNALS[0], segment));
        }
        Ok(())
    }

    /// Makes a frame durable in both copies, or in neither.
    pub(super) fn append(&mut self, frame: &Frame) -> Result<()> {
        if self.files[0].length() >= self.rotation.segment_bytes() {
            // Mending a segment that does not exist creates both of its copies.
            mend(&self.archive, frame.n)?;
            self.files = open_segment(&self.archive, frame.n)?;
            self.segments.insert(frame.n);
        }
        let json = serde_json::to_string(frame).expect("a frame has only text for keys");
        let line = format!("{:08x} {json}\n", crc32fast::hash(json.as_bytes()));
        let [a, b] = &mut self.files;
        let length = a.length();
        a.append(line.as_bytes())?;
        if let Err(error) = b.append(line.as_bytes()) {
            a.cut_to(length)?;
            return Err(error);
        }
        self.last_frame = frame.n;
        Ok(())
    }
}

fn paths(archive: &Path, segment: u64) -> [PathBuf; 2] {
    JOURNALS.map(|copy| archive.join(segment_path(copy, segment)))
}

fn open_segment(archive: &Path, segment: u64) -> Result<[AppendFile; 2]> {
    let [a, b] = paths(archive, segment);
    Ok([AppendFile::open(&a)?, AppendFile::open(&b)?])
}

/// Reads a segment, and leaves both copies holding every frame that either had.
fn mend(archive: &Path, segment: u64) -> Result<Segment> {
    read(archive, segment, true)
}

/// Reads the frames that either copy of a segment has. With `may_mend`, a copy that lacks any is replaced.
fn read(archive: &Path, segment: u64, may_mend: bool) -> Result<Segment> {
    #[derive(Deserialize)]
    struct Numbered {
        n: u64,
    }

    let paths = paths(archive, segment);
    let newer = || Error::Newer(paths[0].clone());
    let copies = paths.iter().map(|path| disk::or_absent(fs::read(path), path)).collect::<Result<Vec<_>>>()?;
    if copies.iter().any(|copy| copy.starts_with(FORMAT)) && !copies.iter().any(|copy| copy.starts_with(FIRST_LINE)) {
        return Err(newer());
    }
    let mut lines = BTreeMap::new();
    for line in copies.iter().flat_map(|copy| copy.split_inclusive(|&byte| byte == b'\n')) {
        if let Some(json) = checked(line) {
            lines.insert(serde_json::from_slice::<Numbered>(json).map_err(|_| newer())?.n, (line, json));
        }
    }
    let frames = lines.values().map(|(_, json)| serde_json::from_slice(json).map_err(|_| newer()));
    let frames = frames.collect::<Result<Vec<Frame>>>()?;
    if frames.iter().zip(segment..).any(|(frame, n)| frame.n != n) {
        tracing::error!("both copies of {:?} have lost the same entries: restore it from a backup", paths[0]);
    }
    let mut whole = FIRST_LINE.to_vec();
    for (line, _) in lines.values() {
        whole.extend_from_slice(line);
    }
    let mut replaced = Vec::new();
    for ((path, name), copy) in paths.iter().zip(JOURNALS).zip(&copies) {
        if !may_mend || *copy == whole {
            continue;
        }
        replaced.push(name);
        if !whole.starts_with(copy) {
            super::damaged::keep_damaged(archive, &format!("journal-{segment:012}.log"), copy)?;
        }
        disk::write_whole(path, &whole)?;
    }
    Ok(Segment { frames, replaced })
}

/// The JSON of a line that is whole and passes its checksum.
fn checked(line: &[u8]) -> Option<&[u8]> {
    let (checksum, json) = line.strip_suffix(b"\n")?.split_at_checked(9)?;
    (checksum == format!("{:08x} ", crc32fast::hash(json)).as_bytes()).then_some(json)
}
