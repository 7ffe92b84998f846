//! Writes and searches AATU's format LFF: a partition for each group and day, under bitmaps by which an id is found.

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
/// A partition is this many folders down: the hierarchy, the rest of the group's name, the year and the day.
const DEPTH: usize = 4;
/// At most this much is read of a list of ids. That is millions of ids, for one group and day.
const MAX_IDS_BYTES: u64 = 1 << 30;

/// Articles by id, each with its place in the spool.
type Partition = BTreeMap<MessageId, Range<u64>>;

pub(super) struct Lff {
    root: PathBuf,
    scope: Scope,
    day: Day,
    /// A scratch file with the text of that day's articles.
    spool: File,
    spooled_bytes: u64,
    partitions: BTreeMap<GroupName, Partition>,
    /// Folders that have been added to, and so have lost their bitmaps.
    without_bitmaps: BTreeSet<PathBuf>,
}

impl Lff {
    pub(super) fn new(root: &Path, scope: Scope) -> Result<Self> {
        Ok(Self {
            root: root.to_owned(),
            scope,
            day: Day::UNDATED,
            spool: tempfile::tempfile_in(root).at(root)?,
            spooled_bytes: 0,
            partitions: BTreeMap::new(),
            without_bitmaps: BTreeSet::new(),
        })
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
            let hierarchy = names::escaped(hierarchy);
            let day = date[5..].replace('-', "");
            let folder = self.root.join(hierarchy).join(names::escaped(rest)).join(&date[..4]).join(day);
            fs::create_dir_all(&folder).at(&folder)?;
            self.remove_bitmaps_above(&folder)?;
            self.keep_earlier(&folder, &mut partition)?;
            self.write_partition(&folder, &partition)?;
        }
        self.spooled_bytes = 0;
        Ok(())
    }

    /// Deletes the bitmaps above a partition. If the export were interrupted, they would hide what it has added.
    fn remove_bitmaps_above(&mut self, partition: &Path) -> Result<()> {
        for folder in partition.ancestors().skip(1).take(DEPTH - 1) {
            let is_first_time = self.without_bitmaps.insert(folder.to_owned());
            if is_first_time {
                for bitmap in bitmaps_in(folder)? {
                    disk::remove(&bitmap)?;
                }
            }
        }
        Ok(())
    }

    /// Adds the articles that an earlier export put into the partition's folder.
    fn keep_earlier(&mut self, folder: &Path, partition: &mut Partition) -> Result<()> {
        let path = folder.join(ZIP);
        let Some(file) = disk::or_absent(File::open(&path).map(Some), &path)? else { return Ok(()) };
        let packed_bytes = file.metadata().at(&path)?.len();
        let start = self.spooled_bytes;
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
            let mut zip = ZipWriter::new(out);
            let options = SimpleFileOptions::default().unix_permissions(0o644);
            for (id, place) in partition {
                let mut text = vec![0; (place.end - place.start) as usize];
                self.spool.read_exact_at(&mut text, place.start)?;
                zip.start_file(names::of_id(id), options.last_modified_time(Default::default()))?;
                zip.write_all(&text)?;
            }
            Ok(zip.finish().map(drop)?)
        })?;
        let mut presence = Presence::sized_for(partition.len() as u64);
        for id in partition.keys() {
            presence.insert(names::quarters(id.as_str().as_bytes()));
        }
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
        for folder in &self.without_bitmaps {
            let depth_below_root = folder.components().count() - self.root.components().count();
            summarise(folder, DEPTH - depth_below_root)?;
        }
        Ok(())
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
/// The bitmap is made from the ids, since small bitmaps spread out to a large one's size would fill it. It is named by
/// its contents, so that one tree unpacked over another leaves both, which are then read as their OR.
fn summarise(folder: &Path, depth: usize) -> Result<()> {
    let mut count = 0;
    visit_ids(folder, depth, |_| count += 1)?;
    let mut presence = Presence::sized_for(count);
    visit_ids(folder, depth, |id| presence.insert(names::quarters(id)))?;
    let bytes = presence.into_bytes();
    let old_bitmaps = bitmaps_in(folder)?;
    let path = folder.join(format!("ids~{}.pyr", &names::digest(&bytes)[..16]));
    disk::write_aside(&path, |out| out.write_all(&bytes))?;
    for old in old_bitmaps {
        if old != path {
            disk::remove(&old)?;
        }
    }
    Ok(())
}

/// Visits the ids of every partition that is `depth` folders down.
fn visit_ids(folder: &Path, depth: usize, mut visit: impl FnMut(&[u8])) -> Result<()> {
    for entry in WalkDir::new(folder).min_depth(depth + 1).max_depth(depth + 1) {
        let entry = entry.map_err(io::Error::from).at(folder)?;
        if entry.file_name() == IDS {
            for id in lines(&disk::read(entry.path(), 0..MAX_IDS_BYTES)?) {
                visit(id);
            }
        }
    }
    Ok(())
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
}

/// Where an article is in a library.
#[derive(Debug, Default)]
pub struct Sought {
    /// The zips that have the article: one for each of its groups.
    pub zips: Vec<PathBuf>,
    /// The article's file name within those zips.
    pub entry: String,
    /// The article's text, if it was found.
    pub text: Option<Vec<u8>>,
    /// How many partitions' lists of ids had to be read.
    pub partitions_read: u64,
}

/// Looks for an article in an LFF library, or a part of one. It enters only the folders whose bitmaps may have the id.
pub fn find(library: &Path, id: &MessageId) -> Result<Sought> {
    let quarters = names::quarters(id.as_str().as_bytes());
    let mut sought = Sought::default();
    let mut folders = vec![(library.to_owned(), 0)];
    let mut has_bitmaps = false;
    while let Some((folder, depth)) = folders.pop() {
        let bitmaps = bitmaps_in(&folder)?;
        has_bitmaps |= !bitmaps.is_empty();
        if !bitmaps.is_empty() && !bitmaps.iter().any(|bitmap| presence::may_have(bitmap, quarters)) {
            continue;
        }
        if folder.join(IDS).is_file() {
            sought.partitions_read += 1;
            let ids = disk::read(&folder.join(IDS), 0..MAX_IDS_BYTES)?;
            if lines(&ids).any(|line| line == id.as_str().as_bytes()) {
                sought.zips.push(folder.join(ZIP));
            }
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
    if let Some(zip) = sought.zips.first() {
        sought.text = Some(read_from_zip(zip, &sought.entry).at(zip)?);
    }
    Ok(sought)
}

fn read_from_zip(zip: &Path, entry: &str) -> io::Result<Vec<u8>> {
    read_entry(ZipArchive::new(BufReader::new(File::open(zip)?))?.by_name(entry))
}
