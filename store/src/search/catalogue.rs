//! The search index: its fields, and how far it has come.

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{Arc, LazyLock},
};

use compeer_protocol::ShortKey;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use tantivy::{
    Index, IndexReader, ReloadPolicy, Searcher, SegmentReader,
    index::SegmentId,
    schema::{FAST, Field, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions},
};

use super::{columns::Columns, words::analyzer};
use crate::{Error, Mark, Result, Store, disk, error::At, place::Place};

/// Raise it with any change to the fields, the words or `Progress`.
const VERSION: u32 = 2;
pub(super) const FOLDER: &str = "search";
const TOKENIZER: &str = "words";
const MARKS_AT_ONCE: usize = 4096;

pub(super) static FIELDS: LazyLock<Fields> = LazyLock::new(Fields::new);

pub(super) struct Fields {
    schema: Schema,
    /// What the author wrote, with the subject unless that is a reply's.
    pub(super) own: Field,
    pub(super) quoted: Field,
    pub(super) subject: Field,
    pub(super) from: Field,
    /// The whole key, to delete by.
    pub(super) key: Field,
    /// Its halves, to read.
    pub(super) key_high: Field,
    pub(super) key_low: Field,
    pub(super) edition: Field,
    pub(super) day: Field,
    pub(super) time: Field,
    pub(super) author: Field,
    pub(super) group: Field,
    /// The high half of the key of the first reference, or else of its own.
    pub(super) root: Field,
    /// The same of the first and the last reference.
    pub(super) answers: Field,
}

impl Fields {
    fn new() -> Self {
        let indexing = TextFieldIndexing::default().set_tokenizer(TOKENIZER);
        let text = TextOptions::default()
            .set_indexing_options(indexing.set_index_option(IndexRecordOption::WithFreqsAndPositions));
        let mut schema = Schema::builder();
        Self {
            own: schema.add_text_field("own", text.clone()),
            quoted: schema.add_text_field("quoted", text.clone()),
            subject: schema.add_text_field("subject", text.clone()),
            from: schema.add_text_field("from", text),
            key: schema.add_bytes_field("key", INDEXED),
            key_high: schema.add_u64_field("key_high", FAST),
            key_low: schema.add_u64_field("key_low", FAST),
            edition: schema.add_u64_field("edition", FAST),
            day: schema.add_u64_field("day", FAST),
            time: schema.add_i64_field("time", FAST),
            author: schema.add_u64_field("author", FAST | INDEXED),
            group: schema.add_u64_field("group", FAST | INDEXED),
            root: schema.add_u64_field("root", FAST),
            answers: schema.add_u64_field("answers", INDEXED),
            schema: schema.build(),
        }
    }

    pub(super) fn name(&self, field: Field) -> &str {
        self.schema.get_field_name(field)
    }
}

pub(super) fn halves(key: ShortKey) -> [u64; 2] {
    let whole = u128::from_be_bytes(*key.as_bytes());
    [(whole >> 64) as u64, whole as u64]
}

/// A store's search index, which is opened when it is first needed.
#[derive(Default)]
pub(crate) struct Search {
    /// Held while the index is written.
    pub(super) writing: Mutex<()>,
    pub(super) open: Mutex<Option<Arc<Catalogue>>>,
}

pub(super) struct Catalogue {
    pub(super) index: Index,
    /// Of the store's index, whose ids for groups it uses.
    pub(super) epoch: u64,
    reader: IndexReader,
    state: Mutex<Snapshot>,
    /// As of the last commit.
    pub(super) unread: Mutex<Unread>,
    columns: Mutex<FxHashMap<SegmentId, Arc<Columns>>>,
}

#[derive(Clone)]
pub(super) struct Snapshot {
    pub(super) searcher: Searcher,
    indexed: Mark,
    /// Articles that may have moved or gone since then, by the high half of their keys.
    pub(super) stale: Arc<FxHashMap<u64, Mark>>,
    /// How far `stale` goes.
    examined: Mark,
}

/// Articles that are held but not in the index, because their records could not be read.
pub(super) type Unread = BTreeSet<ShortKey>;

/// Committed with the index.
#[derive(Serialize, Deserialize)]
struct Progress {
    version: u32,
    epoch: u64,
    indexed: Mark,
    unread: Unread,
}

impl Store {
    pub(super) fn catalogue(&self) -> Result<Arc<Catalogue>> {
        let mut open = self.search.open.lock();
        if let Some(catalogue) = &*open {
            return Ok(catalogue.clone());
        }
        let catalogue = match self.tables.join(FOLDER) {
            Place::Memory(_) => Catalogue::on(Index::create_in_ram(FIELDS.schema.clone()), self.no_progress()),
            Place::Folder(folder) => self.open_catalogue(&folder),
        };
        Ok(open.insert(Arc::new(catalogue.map_err(|error| self.blame(error))?)).clone())
    }

    /// Starts afresh if the index there is absent, corrupt or outdated, but not if it is merely out of reach.
    fn open_catalogue(&self, folder: &Path) -> Result<Catalogue> {
        match self.resume(folder).map_err(|error| self.blame(error)) {
            Ok(Some(catalogue)) => return Ok(catalogue),
            Ok(None) | Err(Error::Search(_)) => {}
            Err(error) => return Err(error),
        }
        disk::discard_folder(folder)?;
        disk::make_folder(folder)?;
        Catalogue::on(Index::create_in_dir(folder, FIELDS.schema.clone())?, self.no_progress())
    }

    /// Gives `None` for an index of another version, or one that was made from another state of the archive.
    fn resume(&self, folder: &Path) -> Result<Option<Catalogue>> {
        if !folder.try_exists().at(folder)? {
            return Ok(None);
        }
        let index = Index::open_in_dir(folder)?;
        let payload = index.load_metas()?.payload.unwrap_or_default();
        let Ok(progress) = serde_json::from_str::<Progress>(&payload) else { return Ok(None) };
        if progress.version != VERSION || progress.epoch != self.epoch() || progress.indexed > self.last_mark() {
            return Ok(None);
        }
        Catalogue::on(index, progress).map(Some)
    }

    fn no_progress(&self) -> Progress {
        Progress { version: VERSION, epoch: self.epoch(), indexed: Mark::default(), unread: Unread::new() }
    }

    /// How many records have come that search cannot find yet.
    pub fn search_lag(&self) -> Result<u64> {
        Ok(self.last_seq().0.saturating_sub(self.catalogue()?.indexed().seq.0))
    }
}

impl Catalogue {
    fn on(index: Index, Progress { epoch, indexed, unread, .. }: Progress) -> Result<Self> {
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

    pub(super) fn indexed(&self) -> Mark {
        self.state.lock().indexed
    }

    /// For each of its segments. Those of any others are forgotten.
    pub(super) fn columns(&self, searcher: &Searcher) -> Result<Vec<Arc<Columns>>> {
        let (mut known, segments) = (self.columns.lock(), searcher.segment_readers());
        let of = |segment: &SegmentReader| {
            known.remove(&segment.segment_id()).map_or_else(|| Columns::of(segment).map(Arc::new), Ok)
        };
        let columns = segments.iter().map(of).collect::<Result<Vec<_>>>()?;
        *known = segments.iter().map(SegmentReader::segment_id).zip(columns.iter().cloned()).collect();
        Ok(columns)
    }

    pub(super) fn payload(&self, indexed: Mark, unread: Unread) -> Result<String> {
        let progress = Progress { version: VERSION, epoch: self.epoch, indexed, unread };
        serde_json::to_string(&progress).map_err(|error| Error::Search(error.to_string()))
    }

    /// Shows what has been committed.
    pub(super) fn publish(&self, indexed: Mark) -> Result<()> {
        self.reader.reload()?;
        let state = &mut *self.state.lock();
        (state.searcher, state.indexed, state.examined) =
            (self.reader.searcher(), indexed, state.examined.max(indexed));
        state.stale = Arc::new(
            state.stale.iter().filter(|(_, mark)| **mark > indexed).map(|(&key, &mark)| (key, mark)).collect(),
        );
        Ok(())
    }

    pub(super) fn snapshot(&self, store: &Store) -> Result<Snapshot> {
        let (state, end) = (&mut *self.state.lock(), store.last_mark());
        while state.examined < end {
            let marks = store.index.read().marks_after(state.examined, MARKS_AT_ONCE)?;
            state.examined = marks.last().map_or(end, |&(mark, _)| mark);
            for (mark, key) in marks.into_iter().filter(|(mark, _)| mark.step > 0) {
                Arc::make_mut(&mut state.stale).insert(halves(key)[0], mark);
            }
        }
        Ok(state.clone())
    }
}
