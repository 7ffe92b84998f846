//! Opens the search index, and keeps track of how far into the log it reaches.

use std::{collections::BTreeSet, path::Path, sync::Arc};

use compeer_protocol::ShortKey;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tantivy::{Index, IndexReader, ReloadPolicy, Searcher, SegmentReader, index::SegmentId};

use super::{
    columns::Columns,
    schema::{FIELDS, TOKENIZER},
    words::analyzer,
};
use crate::base::{
    disk,
    error::{At, Error, Result},
    position::Mark,
};

/// Raise this with any change to the fields, to what counts as a word, or to [`SavedState`].
/// The search index is then rebuilt.
const VERSION: u32 = 2;
pub(crate) const FOLDER: &str = "search";

/// A store's search index, which is opened when it is first needed.
#[derive(Default)]
pub(crate) struct Search {
    /// This is held while the search index is written.
    pub(crate) writing: Mutex<()>,
    pub(crate) open: Mutex<Option<Arc<Catalogue>>>,
}

/// An open search index.
pub(crate) struct Catalogue {
    pub(crate) index: Index,
    /// The epoch of the store's index, whose ids for groups the search index uses.
    pub(crate) epoch: u64,
    reader: IndexReader,
    pub(crate) state: Mutex<Snapshot>,
    /// The articles that could not be read, as of the last commit.
    pub(crate) unread: Mutex<Unread>,
    columns: Mutex<FxHashMap<SegmentId, Arc<Columns>>>,
}

/// The search index at one moment.
#[derive(Clone)]
pub(crate) struct Snapshot {
    pub(crate) searcher: Searcher,
    /// The search index has everything up to this mark.
    indexed: Mark,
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
        Self::new(Index::create_in_ram(FIELDS.schema.clone()), SavedState::empty(epoch))
    }

    /// Creates an empty search index in `folder`, in place of whatever is there.
    pub(crate) fn create(folder: &Path, epoch: u64) -> Result<Self> {
        disk::discard_folder(folder)?;
        disk::make_folder(folder)?;
        Self::new(Index::create_in_dir(folder, FIELDS.schema.clone())?, SavedState::empty(epoch))
    }

    /// Opens the search index in `folder`, for a store whose log ends at `last_mark`.
    /// Gives `None` if there is none, if it has another version, or if it was made from another state of the archive.
    pub(crate) fn resume(folder: &Path, epoch: u64, last_mark: Mark) -> Result<Option<Self>> {
        if !folder.try_exists().at(folder)? {
            return Ok(None);
        }
        let index = Index::open_in_dir(folder)?;
        let payload = index.load_metas()?.payload.unwrap_or_default();
        let Ok(saved) = serde_json::from_str::<SavedState>(&payload) else { return Ok(None) };
        if saved.version != VERSION || saved.epoch != epoch || saved.indexed > last_mark {
            return Ok(None);
        }
        Self::new(index, saved).map(Some)
    }

    fn new(index: Index, SavedState { epoch, indexed, unread, .. }: SavedState) -> Result<Self> {
        index.tokenizers().register(TOKENIZER, analyzer());
        let reader: IndexReader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        let state = Snapshot { searcher: reader.searcher(), indexed, stale: Arc::default(), examined: indexed };
        Ok(Self {
            index,
            epoch,
            reader,
            state: Mutex::new(state),
            unread: Mutex::new(unread),
            columns: Mutex::default(),
        })
    }

    pub(crate) fn indexed(&self) -> Mark {
        self.state.lock().indexed
    }

    /// Gives the columns of each of a searcher's segments, and forgets those of all other segments.
    pub(crate) fn columns(&self, searcher: &Searcher) -> Result<Vec<Arc<Columns>>> {
        let mut known = self.columns.lock();
        let segments = searcher.segment_readers();
        let mut columns = Vec::new();
        for segment in segments {
            columns.push(match known.remove(&segment.segment_id()) {
                Some(cached) => cached,
                None => Arc::new(Columns::of(segment)?),
            });
        }
        *known = segments.iter().map(SegmentReader::segment_id).zip(columns.iter().cloned()).collect();
        Ok(columns)
    }

    pub(crate) fn payload(&self, indexed: Mark, unread: Unread) -> Result<String> {
        let progress = SavedState { version: VERSION, epoch: self.epoch, indexed, unread };
        serde_json::to_string(&progress).map_err(|error| Error::Search(error.to_string()))
    }

    /// Lets searches see what has been committed, which reaches up to `indexed`.
    pub(crate) fn publish(&self, indexed: Mark) -> Result<()> {
        self.reader.reload()?;
        let state = &mut *self.state.lock();
        state.searcher = self.reader.searcher();
        state.indexed = indexed;
        state.examined = state.examined.max(indexed);
        state.stale = Arc::new(
            state.stale.iter().filter(|(_, mark)| **mark > indexed).map(|(&key, &mark)| (key, mark)).collect(),
        );
        Ok(())
    }
}
