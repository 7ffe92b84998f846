//! Keeps the search index in step with the archive.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use compeer_protocol::{
    AuthorId, Key, MessageId, ShortKey,
    article::{Decoded, Overview, text},
};
use tantivy::{IndexWriter, TantivyDocument, Term, indexer::IndexWriterOptions};

use super::catalogue::{Catalogue, FIELDS, FOLDER, halves};
use crate::{Advance, Error, Mark, Result, Store, index::rows::Held, place::Place, report};

const MEMORY_BYTES: usize = 64 << 20;
const MARKS_AT_ONCE: usize = 256;
/// How long it goes on before it shows its work, and lets a purge have its turn.
const SPELL: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);
/// Of one article.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// One call's work.
struct Run<'a> {
    /// What has come after this is read as it is now, so its later changes need no work.
    from: Option<Mark>,
    end: Mark,
    advance: Advance<'a>,
}

impl Store {
    /// Returns once search knows all that had been committed when it was called. Intake and reading go on meanwhile.
    pub fn update_search(&self, advance: Advance<'_>) -> Result<()> {
        let (mut run, mut has_failed) = (Run { from: None, end: self.last_mark(), advance }, false);
        loop {
            let Some(_writing) = self.search.writing.try_lock_for(POLL) else {
                run.report(self.catalogue()?.indexed())?;
                continue;
            };
            self.search.open.lock().take_if(|catalogue| catalogue.epoch != self.epoch());
            match self.index_for_a_spell(&mut run) {
                Ok(indexed) if indexed >= run.end => return Ok(()),
                Ok(indexed) => run.report(indexed)?,
                // Its folder may have been deleted.
                Err(Error::Search(_)) if !std::mem::replace(&mut has_failed, true) => *self.search.open.lock() = None,
                Err(error) => return Err(error),
            }
        }
    }

    fn index_for_a_spell(&self, run: &mut Run<'_>) -> Result<Mark> {
        let catalogue = self.catalogue()?;
        let (mut indexed, started) = (catalogue.indexed(), Instant::now());
        let from = *run.from.get_or_insert(indexed);
        if indexed >= run.end {
            return Ok(indexed);
        }
        let mut writer = catalogue.writer()?;
        while indexed < run.end && started.elapsed() < SPELL && run.report(indexed).is_ok() {
            let mut marks = self.index.read().marks_after(indexed, MARKS_AT_ONCE)?;
            marks.retain(|&(mark, _)| mark <= run.end);
            indexed = marks.last().map_or(run.end, |&(mark, _)| mark);
            marks.into_iter().try_for_each(|(mark, key)| self.index_change(&writer, mark, key, from))?;
        }
        catalogue.commit(&mut writer, indexed)?;
        if run.report(indexed).is_ok() {
            writer.wait_merging_threads()?;
            catalogue.publish(indexed)?;
        }
        Ok(indexed)
    }

    fn index_change(&self, writer: &IndexWriter, mark: Mark, key: ShortKey, from: Mark) -> Result<()> {
        let held = self.index.read().held(key)?.filter(|held| held.arrival() <= mark);
        match held.as_ref().map(Held::arrival) {
            Some(arrival) if arrival == mark => {}
            Some(arrival) if arrival > from => return Ok(()),
            _ => _ = writer.delete_term(Term::from_field_bytes(FIELDS.key, key.as_bytes())),
        }
        let Some(held) = held else { return Ok(()) };
        match self.read(held.seq) {
            Ok(stored) => {
                writer.add_document(document(&stored.id, &held, &stored.bytes)).map(drop).map_err(Error::from)
            }
            // A copy from a member or a backup gets a new mark.
            Err(Error::Damaged(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Rewrites each part of the index that has had one of these articles.
    pub(crate) fn erase_from_search(&self, keys: impl Iterator<Item = Key>) -> Result<()> {
        let _writing = self.search.writing.lock();
        if matches!(self.tables.join(FOLDER), Place::Folder(folder) if !folder.exists()) {
            return Ok(());
        }
        let catalogue = self.catalogue()?;
        let (mut writer, indexed) = (catalogue.writer()?, catalogue.indexed());
        writer.set_merge_policy(Box::new(tantivy::indexer::NoMergePolicy));
        keys.for_each(|key| _ = writer.delete_term(Term::from_field_bytes(FIELDS.key, key.short().as_bytes())));
        catalogue.commit(&mut writer, indexed)?;
        let segments = catalogue.index.searchable_segment_metas()?.into_iter();
        for segment in segments.filter(|segment| segment.has_deletes()).map(|segment| segment.id()).collect::<Vec<_>>()
        {
            writer.merge(&[segment]).wait()?;
        }
        catalogue.publish(indexed)?;
        Ok(writer.garbage_collect_files().wait().map(drop)?)
    }
}

impl Run<'_> {
    fn report(&self, indexed: Mark) -> Result<()> {
        report(self.advance, indexed.seq.0 as usize, self.end.seq.0 as usize)
    }
}

impl Catalogue {
    fn writer(self: &Arc<Self>) -> Result<IndexWriter> {
        let options = IndexWriterOptions::builder().memory_budget_per_thread(MEMORY_BYTES).num_worker_threads(1);
        Ok(self.index.writer_with_options(options.num_merge_threads(1).build())?)
    }

    fn commit(&self, writer: &mut IndexWriter, indexed: Mark) -> Result<()> {
        let mut commit = writer.prepare_commit()?;
        commit.set_payload(&self.payload(indexed)?);
        commit.commit()?;
        self.publish(indexed)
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
