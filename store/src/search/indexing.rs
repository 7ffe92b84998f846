//! Keeps the search index in step with the archive.

use std::{
    collections::BTreeSet,
    panic::{self, AssertUnwindSafe},
    time::{Duration, Instant},
};

use compeer_protocol::{
    AuthorId, MessageId, ShortKey,
    article::{Decoded, Overview, text},
};
use tantivy::{IndexWriter, TantivyDocument, Term, indexer::IndexWriterOptions};

use super::catalogue::{Catalogue, FIELDS, FOLDER, Unread, halves};
use crate::{Advance, Error, Mark, Result, Store, index::rows::Held, place::Place, report};

const MEMORY_BYTES: usize = 64 << 20;
const MARKS_AT_ONCE: usize = 256;
/// How long it goes on before it shows its work, and lets a purge have its turn.
const SPELL: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);
/// Of one article.
const MAX_TEXT_BYTES: usize = 1 << 20;
/// Of articles that are tried again because they were damaged. That is two packs of ordinary ones.
const MAX_UNREAD: usize = 65_536;

/// One call's work.
struct Run<'a> {
    /// What has come after this is read as it is now, so its later changes need no work.
    from: Option<Mark>,
    end: Mark,
    advance: Advance<'a>,
}

/// Changes to the index that are not committed yet.
struct Draft {
    writer: IndexWriter,
    indexed: Mark,
    unread: Unread,
}

impl Store {
    /// Returns once search knows all that had been committed when it was called. Intake and reading go on meanwhile.
    pub fn update_search(&self, advance: Advance<'_>) -> Result<()> {
        let mut run = Run { from: None, end: self.last_mark(), advance };
        let mut has_reopened = false;
        loop {
            let Some(_writing) = self.search.writing.try_lock_for(POLL) else {
                run.report(self.catalogue()?.indexed())?;
                continue;
            };
            self.search.open.lock().take_if(|catalogue| catalogue.epoch != self.epoch());
            match self.index_for_a_spell(&mut run).map_err(|error| self.blame(error)) {
                Ok(indexed) if indexed >= run.end => return Ok(()),
                Ok(indexed) => run.report(indexed)?,
                // Its folder may have been deleted.
                Err(Error::Search(_)) if !has_reopened => {
                    has_reopened = true;
                    *self.search.open.lock() = None;
                }
                Err(error @ Error::File { .. }) => {
                    self.delete_unfinished_segments();
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn index_for_a_spell(&self, run: &mut Run<'_>) -> Result<Mark> {
        let catalogue = self.catalogue()?;
        let started = Instant::now();
        let from = *run.from.get_or_insert(catalogue.indexed());
        let settled = self.settled_since_unread(&catalogue)?;
        if catalogue.indexed() >= run.end && settled.is_empty() {
            return Ok(catalogue.indexed());
        }
        let mut draft = catalogue.draft()?;
        for key in settled {
            let held = self.index.read().held(key)?;
            draft.delete(key);
            if let Some(held) = held.filter(|held| held.arrival() <= draft.indexed) {
                self.index_article(&mut draft, key, &held)?;
            }
        }
        while draft.indexed < run.end && started.elapsed() < SPELL && run.report(draft.indexed).is_ok() {
            let mut marks = self.index.read().marks_after(draft.indexed, MARKS_AT_ONCE)?;
            marks.retain(|&(mark, _)| mark <= run.end);
            draft.indexed = marks.last().map_or(run.end, |&(mark, _)| mark);
            marks.into_iter().try_for_each(|(mark, key)| self.index_change(&mut draft, mark, key, from))?;
        }
        catalogue.commit(&mut draft)?;
        let Draft { writer, indexed, .. } = draft;
        if run.report(indexed).is_ok() {
            writer.wait_merging_threads()?;
            catalogue.publish(indexed)?;
        }
        Ok(indexed)
    }

    /// The articles that could not be read, and have since been mended or have gone.
    /// Mending a pack from the bucket, or its table from the pack, leaves no mark that would tell of it.
    fn settled_since_unread(&self, catalogue: &Catalogue) -> Result<Vec<ShortKey>> {
        let unread = catalogue.unread.lock().clone();
        let mut settled = Vec::new();
        for key in unread {
            let held = self.index.read().held(key)?;
            if held.is_none_or(|held| self.read(held.seq).is_ok()) {
                settled.push(key);
            }
        }
        Ok(settled)
    }

    fn index_change(&self, draft: &mut Draft, mark: Mark, key: ShortKey, from: Mark) -> Result<()> {
        let held = self.index.read().held(key)?.filter(|held| held.arrival() <= mark);
        match held.as_ref().map(Held::arrival) {
            Some(arrival) if arrival == mark => {}
            Some(arrival) if arrival > from => return Ok(()),
            _ => draft.delete(key),
        }
        match held {
            Some(held) => self.index_article(draft, key, &held),
            None => Ok(()),
        }
    }

    fn index_article(&self, draft: &mut Draft, key: ShortKey, held: &Held) -> Result<()> {
        let stored = match self.read(held.seq) {
            Err(Error::Damaged(_)) => {
                draft.note_unread(key);
                return Ok(());
            }
            stored => stored?,
        };
        // Decoding meets any sender's text, and one article must not keep all later ones from being found.
        match panic::catch_unwind(AssertUnwindSafe(|| document(&stored.id, held, &stored.bytes))) {
            Ok(document) => draft.add(document),
            Err(_) => {
                tracing::error!("{} cannot be searched, which is a fault in Compeer", stored.id);
                Ok(())
            }
        }
    }

    /// What a failed update has written would stay until the next commit, on a disk that may be full because of it.
    fn delete_unfinished_segments(&self) {
        let catalogue = self.search.open.lock().clone();
        if let Some(Ok(draft)) = catalogue.map(|catalogue| catalogue.draft()) {
            draft.writer.garbage_collect_files().wait().ok();
        }
    }

    /// Rewrites each part of the index that has had one of these articles.
    pub(crate) fn erase_from_search(&self, keys: &BTreeSet<ShortKey>) -> Result<()> {
        let _writing = self.search.writing.lock();
        if matches!(self.tables.join(FOLDER), Place::Folder(folder) if !folder.exists()) {
            return Ok(());
        }
        self.catalogue()?.erase(keys).map_err(|error| self.blame(error))
    }
}

impl Draft {
    fn add(&mut self, document: TantivyDocument) -> Result<()> {
        if let Err(error) = self.writer.add_document(document) {
            // That says only that the writer's thread has ended. Waiting for the thread gives the cause.
            self.writer.prepare_commit()?;
            return Err(error.into());
        }
        Ok(())
    }

    fn delete(&mut self, key: ShortKey) {
        self.writer.delete_term(Term::from_field_bytes(FIELDS.key, key.as_bytes()));
        self.unread.remove(&key);
    }

    fn note_unread(&mut self, key: ShortKey) {
        if self.unread.len() < MAX_UNREAD {
            self.unread.insert(key);
            if self.unread.len() == MAX_UNREAD {
                tracing::warn!(
                    "search passes over many damaged articles: run `compeer verify`, then `compeer reindex`"
                );
            }
        }
    }
}

impl Run<'_> {
    fn report(&self, indexed: Mark) -> Result<()> {
        report(self.advance, indexed.seq.0 as usize, self.end.seq.0 as usize)
    }
}

impl Catalogue {
    fn draft(&self) -> Result<Draft> {
        let options = IndexWriterOptions::builder().memory_budget_per_thread(MEMORY_BYTES).num_worker_threads(1);
        let writer = self.index.writer_with_options(options.num_merge_threads(1).build())?;
        let unread = self.unread.lock().clone();
        Ok(Draft { writer, indexed: self.indexed(), unread })
    }

    fn commit(&self, draft: &mut Draft) -> Result<()> {
        let mut commit = draft.writer.prepare_commit()?;
        commit.set_payload(&self.payload(draft.indexed, draft.unread.clone())?);
        commit.commit()?;
        self.unread.lock().clone_from(&draft.unread);
        self.publish(draft.indexed)
    }

    fn erase(&self, keys: &BTreeSet<ShortKey>) -> Result<()> {
        let mut draft = self.draft()?;
        draft.writer.set_merge_policy(Box::new(tantivy::indexer::NoMergePolicy));
        for &key in keys {
            draft.delete(key);
        }
        self.commit(&mut draft)?;
        // A segment's files are kept for as long as anything describes it, so only the ids are held.
        let segments = self.index.searchable_segment_metas()?.into_iter();
        let with_deletes: Vec<_> =
            segments.filter(|segment| segment.has_deletes()).map(|segment| segment.id()).collect();
        for segment in with_deletes {
            draft.writer.merge(&[segment]).wait()?;
        }
        self.publish(draft.indexed)?;
        draft.writer.garbage_collect_files().wait()?;
        Ok(())
    }
}

fn document(id: &MessageId, held: &Held, article: &[u8]) -> TantivyDocument {
    let (fields, mut document, decoded) = (&*FIELDS, TantivyDocument::new(), Decoded::of(article));
    let (key, overview) = (id.key().short(), Overview::of(decoded.head(), id));
    let [high, low] = halves(key);
    let mut references = MessageId::all_in(overview.field(4));
    let ends = [references.next(), references.next_back()];
    let [root, parent] = ends.map(|id| Some(halves(id?.parse::<MessageId>().ok()?.key().short())[0]));
    let numbers = [
        (fields.key_high, high),
        (fields.key_low, low),
        (fields.edition, held.edition as u64),
        (fields.day, held.day.code().into()),
        (fields.author, u64::from_be_bytes(*AuthorId::of(overview.field(1)).as_bytes())),
        (fields.root, root.unwrap_or(high)),
    ];
    let groups = held.entries[0].numbers.iter().map(|(group, _)| (fields.group, group.0.into()));
    let answers = root.into_iter().chain(parent).map(|half| (fields.answers, half));
    numbers.into_iter().chain(groups).chain(answers).for_each(|(field, number)| document.add_u64(field, number));
    document.add_bytes(fields.key, key.as_bytes());
    document.add_i64(fields.time, decoded.head().time().unwrap_or_default().0);
    document.add_text(fields.from, decoded.value(overview.field(1)));

    let (subject, body) = (decoded.value(overview.field(0)), decoded.text());
    let is_borrowed = text::topic(&subject).len() < subject.trim().len();
    document.add_text(fields.subject, &subject);
    document.add_text(if is_borrowed { fields.quoted } else { fields.own }, &subject);
    let lines = body[..body.floor_char_boundary(MAX_TEXT_BYTES)].lines().filter(|line| !text::is_encoded(line));
    let lines: Vec<_> =
        lines.map(|line| text::quoted(line).map_or((fields.own, line), |rest| (fields.quoted, rest))).collect();
    for passage in lines.chunk_by(|a, b| a.0 == b.0) {
        document.add_text(passage[0].0, passage.iter().map(|(_, line)| *line).collect::<Vec<_>>().join("\n"));
    }
    document
}
