//! Keeps the search index in step with the archive.

use std::{
    panic::{self, AssertUnwindSafe},
    time::{Duration, Instant},
};

use compeer_protocol::{
    AuthorId, MessageId, ShortKey,
    article::{Decoded, Overview, text},
};
use tantivy::TantivyDocument;

use crate::{
    base::{
        advance::{Advance, report},
        error::{Error, Result},
        position::Mark,
    },
    index::{
        rows::Held,
        search::{
            catalogue::Catalogue,
            draft::Draft,
            schema::{FIELDS, halves},
        },
    },
    store::state::Store,
};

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
    /// How many records have come that search cannot find yet.
    pub fn search_lag(&self) -> Result<u64> {
        Ok(self.last_seq().0.saturating_sub(self.catalogue()?.indexed().seq.0))
    }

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
}

impl Run<'_> {
    fn report(&self, indexed: Mark) -> Result<()> {
        report(self.advance, indexed.seq.0 as usize, self.end.seq.0 as usize)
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
