//! AATU's LFF: a partition for each group and day, under bitmaps by which an id can be found.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{self, BufReader, Read, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use compeer_protocol::{Article, Day, GroupName, MessageId, Scope, mesh::MAX_ARTICLE_BYTES};
use walkdir::WalkDir;
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::{
    format::Sink,
    names,
    presence::{self, Presence},
};
use crate::{
    base::{
        disk,
        error::{At, Error, Result},
    },
    formats::expansion::is_plausible_expansion,
};

const ZIP: &str = "0.zip";
const IDS: &str = "0.ids";
const PYR: &str = "0.pyr";
/// Hierarchy, the rest of the name, year and day.
const DEPTH: usize = 4;
/// Of a list of ids: millions of them, for one group and day.
const MAX_IDS_BYTES: u64 = 1 << 30;

/// Articles by id, each with its place in the spool.
type Partition = BTreeMap<MessageId, Range<u64>>;

pub(super) struct Lff {
    root: PathBuf,
    scope: Scope,
    day: Day,
    /// The text of that day's articles.
    spool: File,
    spooled_bytes: u64,
    partitions: BTreeMap<GroupName, Partition>,
    /// Folders that have been added to, and so have lost their bitmaps.
    unveiled: BTreeSet<PathBuf>,
}

impl Lff {
    pub(super) fn new(root: &Path, scope: Scope) -> Result<Self> {
        let (spool, (spooled_bytes, partitions, unveiled)) =
            (tempfile::tempfile_in(root).at(root)?, Default::default());
        Ok(Self { root: root.to_owned(), scope, day: Day::UNDATED, spool, spooled_bytes, partitions, unveiled })
    }

    fn spool(&mut self, text: &[u8]) -> Result<Range<u64>> {
        let start = self.spooled_bytes;
        self.spool.write_all_at(text, start).at(&self.root)?;
        self.spooled_bytes += text.len() as u64;
        Ok(start..self.spooled_bytes)
    }

    fn write_day(&mut self) -> Result<()> {
        let date = if self.day == Day::UNDATED { "0000-00-00".into() } else { self.day.to_string() };
        for (group, mut partition) in std::mem::take(&mut self.partitions) {
            let (hierarchy, rest) = group.as_str().split_once('.').unwrap_or((group.as_str(), "@"));
            let (hierarchy, day) = (names::escaped(hierarchy), date[5..].replace('-', ""));
            let folder = self.root.join(hierarchy).join(names::escaped(rest)).join(&date[..4]).join(day);
            fs::create_dir_all(&folder).at(&folder)?;
            // Should this be interrupted, they would hide what has been added.
            for above in
                folder.ancestors().skip(1).take(DEPTH - 1).filter(|above| self.unveiled.insert(above.to_path_buf()))
            {
                bitmaps_in(above)?.iter().try_for_each(|bitmap| disk::remove(bitmap))?;
            }
            self.keep_earlier(&folder, &mut partition)?;
            self.write_partition(&folder, &partition)?;
        }
        self.spooled_bytes = 0;
        Ok(())
    }

    /// Adds what the partition had before.
    fn keep_earlier(&mut self, folder: &Path, partition: &mut Partition) -> Result<()> {
        let path = folder.join(ZIP);
        let Some(file) = disk::or_absent(File::open(&path).map(Some), &path)? else { return Ok(()) };
        let (packed_bytes, start) = (file.metadata().at(&path)?.len(), self.spooled_bytes);
        let mut zip = ZipArchive::new(BufReader::new(file)).map_err(io::Error::from).at(&path)?;
        for index in 0..zip.len() {
            let text = read_entry(zip.by_index(index)).at(&path)?;
            let article = Article::parse(text.clone()).map_err(io::Error::other).at(&path)?;
            if !is_plausible_expansion(packed_bytes, self.spooled_bytes - start) {
                return Err(Error::Refused(format!("{path:?} expands beyond all reason: move it away")));
            }
            partition.entry(article.id().clone()).or_insert(self.spool(&text)?);
        }
        Ok(())
    }

    fn write_partition(&self, folder: &Path, partition: &Partition) -> Result<()> {
        disk::write_aside(&folder.join(ZIP), |out| {
            let (mut zip, options) = (ZipWriter::new(out), SimpleFileOptions::default().unix_permissions(0o644));
            for (id, place) in partition {
                let mut text = vec![0; (place.end - place.start) as usize];
                self.spool.read_exact_at(&mut text, place.start)?;
                zip.start_file(names::of_id(id), options.last_modified_time(Default::default()))?;
                zip.write_all(&text)?;
            }
            Ok(zip.finish().map(drop)?)
        })?;
        let mut presence = Presence::sized_for(partition.len() as u64);
        partition.keys().for_each(|id| presence.insert(names::quarters(id.as_str().as_bytes())));
        disk::write_aside(&folder.join(IDS), |out| partition.keys().try_for_each(|id| writeln!(out, "{id}")))?;
        disk::write_aside(&folder.join(PYR), |out| out.write_all(&presence.into_bytes()))
    }
}

impl Sink for Lff {
    fn add(&mut self, article: &Article) -> Result<()> {
        if article.day() != self.day {
            self.write_day()?;
            self.day = article.day();
        }
        let place = self.spool(&article.to_text())?;
        for group in article.groups().iter().filter(|group| self.scope.has_group(group)) {
            self.partitions.entry(group.clone()).or_default().insert(article.id().clone(), place.clone());
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.write_day()?;
        let depth_below = |folder: &Path| DEPTH + self.root.components().count() - folder.components().count();
        self.unveiled.iter().try_for_each(|folder| summarise(folder, depth_below(folder)))
    }
}

fn read_entry(entry: zip::result::ZipResult<impl Read>) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    entry?.take(MAX_ARTICLE_BYTES as u64 + 1).read_to_end(&mut text)?;
    if text.len() > MAX_ARTICLE_BYTES { Err(io::Error::other("an entry is larger than any article")) } else { Ok(text) }
}

fn entries_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut names = disk::names_in(folder)?;
    names.sort_unstable();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

fn bitmaps_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_bitmap = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "pyr") && path.is_file();
    Ok(entries_in(folder)?.into_iter().filter(is_bitmap).collect())
}

/// Gives a folder a bitmap of all ids `depth` folders down.
///
/// It is made from the ids, since small bitmaps that are spread out to a large one's size would fill it. It is named by
/// its contents, so that one tree unpacked over another leaves both, which are then read as their OR.
fn summarise(folder: &Path, depth: usize) -> Result<()> {
    let each_id = |visit: &mut dyn FnMut(&[u8])| {
        for entry in WalkDir::new(folder).min_depth(depth + 1).max_depth(depth + 1) {
            let entry = entry.map_err(io::Error::from).at(folder)?;
            if entry.file_name() == IDS {
                lines(&disk::read(entry.path(), 0..MAX_IDS_BYTES)?).for_each(&mut *visit);
            }
        }
        Result::Ok(())
    };
    let mut count = 0;
    each_id(&mut |_| count += 1)?;
    let mut presence = Presence::sized_for(count);
    each_id(&mut |id| presence.insert(names::quarters(id)))?;
    let (bytes, old) = (presence.into_bytes(), bitmaps_in(folder)?);
    let path = folder.join(format!("ids~{}.pyr", &names::digest(&bytes)[..16]));
    disk::write_aside(&path, |out| out.write_all(&bytes))?;
    old.iter().filter(|old| **old != path).try_for_each(|old| disk::remove(old))
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}

/// Where an article is in a library.
#[derive(Debug, Default)]
pub struct Sought {
    /// The zips that have it: one for each of its groups.
    pub zips: Vec<PathBuf>,
    /// Its name in those.
    pub entry: String,
    /// Its text, if it was found.
    pub text: Option<Vec<u8>>,
    /// Partitions whose ids had to be read.
    pub partitions_read: u64,
}

/// Descends the bitmaps of an LFF library, or of a part of one.
pub fn find(library: &Path, id: &MessageId) -> Result<Sought> {
    let (quarters, mut sought) = (names::quarters(id.as_str().as_bytes()), Sought::default());
    let (mut folders, mut has_bitmaps) = (vec![(library.to_owned(), 0)], false);
    while let Some((folder, depth)) = folders.pop() {
        let bitmaps = bitmaps_in(&folder)?;
        has_bitmaps |= !bitmaps.is_empty();
        if !bitmaps.is_empty() && !bitmaps.iter().any(|bitmap| presence::may_have(bitmap, quarters)) {
            continue;
        }
        if folder.join(IDS).is_file() {
            sought.partitions_read += 1;
            let ids = disk::read(&folder.join(IDS), 0..MAX_IDS_BYTES)?;
            sought.zips.extend(lines(&ids).any(|line| line == id.as_str().as_bytes()).then(|| folder.join(ZIP)));
        } else if depth < DEPTH {
            folders.extend(
                entries_in(&folder)?.into_iter().rev().filter(|path| path.is_dir()).map(|path| (path, depth + 1)),
            );
        }
    }
    if !has_bitmaps {
        return Err(Error::Refused(format!(
            "{library:?} is no library: name what `compeer export --format lff` wrote"
        )));
    }
    sought.entry = names::of_id(id);
    let read = |path: &PathBuf| {
        let read = || read_entry(ZipArchive::new(BufReader::new(File::open(path)?))?.by_name(&sought.entry));
        read().at(path)
    };
    Ok(Sought { text: sought.zips.first().map(read).transpose()?, ..sought })
}
