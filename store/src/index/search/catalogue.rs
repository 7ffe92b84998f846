//! Opens the search index, and keeps track of how far into the log it reaches.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{Arc, atomic::AtomicUsize},
};

use compeer_protocol::ShortKey;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tantivy::{
    Index, IndexBuilder, IndexReader, IndexSettings, ReloadPolicy, Searcher, SegmentPlugin, TantivyError,
    index::{SegmentComponent, SegmentId},
    store::{Compressor, ZstdCompressor},
};

use super::{
    columns::Columns,
    rows_writer::RowsPlugin,
    schema::{FIELDS, TOKENIZER},
    sorted_docs::SortedBy,
    words::analyzer,
};
use crate::base::{
    disk,
    error::{At, Error, Result},
    position::Mark,
};

/// Raise this with any change to the fields, to what counts as a word, or to [`SavedState`].
/// The search index is then rebuilt.
const VERSION: u32 = 6;
pub(crate) const FOLDER: &str = "search";
const MAX_TRIES_TO_LOAD: u32 = 8;

/// A store's search index, which is opened when it is first needed.
#[derive(Default)]
pub(crate) struct Search {
    /// This is held while the search index is written.
    pub(crate) writing: Mutex<()>,
    /// How many purges wait for `writing`. A long update gives the lock up only if there is one.
    pub(crate) waiting_purges: AtomicUsize,
    pub(crate) open: Mutex<Option<Arc<Catalogue>>>,
}

/// An open search index.
pub(crate) struct Catalogue {
    pub(crate) index: Index,
    /// This stands for all that the search index was made with: the store's ids for groups, and the character sets.
    pub(crate) epoch: u64,
    reader: IndexReader,
    pub(crate) state: Mutex<Snapshot>,
    /// How far the last commit reaches. Searches may not see that much yet, if showing it to them has failed.
    pub(crate) committed: Mutex<Mark>,
    /// The articles that could not be read, as of the last commit.
    pub(crate) unread: Mutex<Unread>,
}

/// The search index at one moment.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) searcher: Searcher,
    /// The columns of each segment, in the order of the searcher's segments.
    pub(crate) columns: Arc<[Columns]>,
    /// The search index has everything up to this mark.
    pub(crate) indexed: Mark,
    /// Articles that may have moved or gone since then, by the high half of their keys.
    pub(crate) stale: Arc<FxHashMap<u64, Mark>>,
    /// How far the log has been read for `stale`.
    pub(crate) examined: Mark,
}

/// Articles that are held but not in the index, because their records could not be read.
pub(crate) type Unread = BTreeSet<ShortKey>;

/// What is saved with each commit of the search index, as tantivy's payload.
#[derive(Serialize, Deserialize)]
struct SavedState {
    version: u32,
    epoch: u64,
    indexed: Mark,
    unread: Unread,
}

impl SavedState {
    fn empty(epoch: u64) -> Self {
        Self { version: VERSION, epoch, indexed: Mark::default(), unread: Unread::new() }
    }
}

impl Catalogue {
    pub(crate) fn create_in_memory(epoch: u64) -> Result<Self> {
        Self::new(builder().create_in_ram()?, SavedState::empty(epoch))
    }

    /// Creates an empty search index in `folder`, in place of whatever is there.
    pub(crate) fn create(folder: &Path, epoch: u64) -> Result<Self> {
        disk::discard_folder(folder)?;
        disk::make_folder(folder)?;
        Self::new(builder().create_in_dir(folder)?, SavedState::empty(epoch))
    }

    /// Opens the search index in `folder`, for a store whose log ends at `last_mark`.
    /// Gives `None` if there is none, if it has another version, or if it was made from another state of the archive.
    pub(crate) fn resume(folder: &Path, epoch: u64, last_mark: Mark) -> Result<Option<Self>> {
        if !folder.try_exists().at(folder)? {
            return Ok(None);
        }
        let mut index = Index::open_in_dir(folder)?;
        for plugin in plugins() {
            index.register_plugin(plugin);
        }
        let payload = index.load_metas()?.payload.unwrap_or_default();
        let Ok(saved) = serde_json::from_str::<SavedState>(&payload) else { return Ok(None) };
        if saved.version != VERSION || saved.epoch != epoch || saved.indexed > last_mark {
            return Ok(None);
        }
        if !are_own_files_sound(&index)? {
            return Ok(None);
        }
        delete_unlisted_files(&index, folder)?;
        Self::new(index, saved).map(Some)
    }

    fn new(index: Index, SavedState { epoch, indexed, unread, .. }: SavedState) -> Result<Self> {
        index.tokenizers().register(TOKENIZER, analyzer());
        let reader: IndexReader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        let searcher = reader.searcher();
        let columns = columns_of(&searcher)?;
        let state = Snapshot { searcher, columns, indexed, stale: Arc::default(), examined: indexed };
        Ok(Self {
            index,
            epoch,
            reader,
            state: Mutex::new(state),
            committed: Mutex::new(indexed),
            unread: Mutex::new(unread),
        })
    }

    pub(crate) fn indexed(&self) -> Mark {
        self.state.lock().indexed
    }

    pub(crate) fn payload(&self, indexed: Mark, unread: Unread) -> Result<String> {
        let progress = SavedState { version: VERSION, epoch: self.epoch, indexed, unread };
        serde_json::to_string(&progress).map_err(|error| Error::Search(error.to_string()))
    }

    /// Lets searches see what has been committed, which reaches up to `indexed`.
    pub(crate) fn publish(&self, indexed: Mark) -> Result<()> {
        let (searcher, columns) = self.load_newest_segments()?;
        let state = &mut *self.state.lock();
        state.searcher = searcher;
        state.columns = columns;
        state.indexed = indexed;
        state.examined = state.examined.max(indexed);
        state.stale = Arc::new(
            state.stale.iter().filter(|(_, mark)| **mark > indexed).map(|(&key, &mark)| (key, mark)).collect(),
        );
        Ok(())
    }

    /// A merge that ends meanwhile may delete one of a segment's files before it is opened. The next try then finds the
    /// merged segment instead.
    fn load_newest_segments(&self) -> Result<(Searcher, Arc<[Columns]>)> {
        let mut tries_left = MAX_TRIES_TO_LOAD;
        loop {
            self.reader.reload()?;
            let searcher = self.reader.searcher();
            tries_left -= 1;
            match columns_of(&searcher) {
                Ok(columns) => return Ok((searcher, columns)),
                Err(error) if tries_left == 0 => return Err(error),
                Err(_) => {}
            }
        }
    }
}

/// These add Compeer's own files to each segment.
fn plugins() -> [Arc<dyn SegmentPlugin>; 3] {
    [Arc::new(RowsPlugin), Arc::new(SortedBy::Key), Arc::new(SortedBy::Root)]
}

/// Searches trust the positions in the plugins' files, so each file's checksum is tested when the index is opened.
fn are_own_files_sound(index: &Index) -> Result<bool> {
    let plugins = plugins();
    for segment in index.searchable_segment_metas()? {
        for &extension in plugins.iter().flat_map(|plugin| plugin.extensions()) {
            let path = segment.relative_path(SegmentComponent::Custom(extension.into()));
            if !index.directory().validate_checksum(&path).map_err(TantivyError::from)? {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Deletes the leftovers of a crash that are not on tantivy's list of its files, since tantivy would keep those for ever.
/// A kill can leave a temporary file. A power cut can leave a segment's file, whose words no purge would then erase.
fn delete_unlisted_files(index: &Index, folder: &Path) -> Result<()> {
    let listed = index.directory().list_managed_files();
    for name in disk::names_in(folder)? {
        let is_of_segment = name.split_once('.').is_some_and(|(id, _)| SegmentId::from_uuid_string(id).is_ok());
        if name.starts_with(".tmp") || (is_of_segment && !listed.contains(Path::new(&name))) {
            disk::remove(&folder.join(name))?;
        }
    }
    Ok(())
}

fn builder() -> IndexBuilder {
    // No field is stored, but tantivy still writes five bytes for each article. They compress to two.
    let docstore_compression = Compressor::Zstd(ZstdCompressor { compression_level: Some(1) });
    let settings = IndexSettings { docstore_compression, ..IndexSettings::default() };
    let builder = Index::builder().schema(FIELDS.schema.clone()).settings(settings);
    plugins().into_iter().fold(builder, IndexBuilder::register_plugin)
}

fn columns_of(searcher: &Searcher) -> Result<Arc<[Columns]>> {
    Ok(searcher.segment_readers().iter().map(Columns::of).collect::<tantivy::Result<_>>()?)
}
