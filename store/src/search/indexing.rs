//! Keeps the search index in step with the archive.

use std::{
    panic::{self, AssertUnwindSafe},
    sync::atomic::Ordering,
    thread,
    time::{Duration, Instant},
};

use compeer_protocol::{
    AuthorId, ShortKey, Time,
    article::{Decoded, Head, Overview, text},
};
use tantivy::{TantivyDocument, indexer::NoMergePolicy};

use super::rethreading::{Placement, Threading};
use crate::{
    base::{
        advance::{Advance, report},
        error::{Error, Result},
        place::Place,
        position::Mark,
    },
    follow::follower::Follower,
    index::{
        rows::Held,
        search::{
            catalogue::Catalogue,
            draft::Draft,
            rows::Row,
            schema::{FIELDS, NO_TIME, halves, year_of},
        },
    },
    store::state::Store,
    view::lineage::Kin,
};

const MARKS_AT_ONCE: usize = 256;
/// If search is behind by this many entries of the log, some are taken to be articles.
const MAX_MARKS_CHECKED: usize = 4096;
/// Indexing commits this often, which shows its work to searches. Each commit also cuts a segment short.
const COMMIT_INTERVAL: Duration = Duration::from_secs(30);
/// An update of at least this many records has two threads to index words. Each thread makes segments of its own.
const MIN_RECORDS_FOR_TWO_THREADS: u64 = 100_000;
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(100);
/// Only this much of an article's body is indexed.
const MAX_TEXT_BYTES: usize = 1 << 20;

/// The state of one call of [`Store::update_search`].
struct Update<'a> {
    /// Where the update started.
    /// An article that came after this is read as it is now, so its later changes need no work.
    from: Option<Mark>,
    end: Mark,
    commit_interval: Duration,
    advance: Advance<'a>,
}

impl Store {
    /// How many records have come that search cannot find yet.
    pub fn search_lag(&self) -> Result<u64> {
        Ok(self.last_seq().0.saturating_sub(self.catalogue()?.indexed().seq.0))
    }

    /// Whether any article has come that search cannot find yet. Outlines do not count.
    pub fn search_lacks_articles(&self) -> Result<bool> {
        let indexed = self.catalogue()?.indexed();
        let index = self.index.read();
        let changes = index.marks_after(indexed, MAX_MARKS_CHECKED)?;
        for &(mark, key) in &changes {
            if index.held(key)?.is_some_and(|held| held.arrival() == mark && !held.is_outline()) {
                return Ok(true);
            }
        }
        Ok(changes.len() == MAX_MARKS_CHECKED)
    }

    /// Returns once search knows all that had been committed when it was called. Intake and reading go on meanwhile.
    pub fn update_search(&self, advance: Advance<'_>) -> Result<()> {
        self.update_search_in_steps(COMMIT_INTERVAL, advance)
    }

    pub(super) fn update_search_in_steps(&self, commit_interval: Duration, advance: Advance<'_>) -> Result<()> {
        let mut update = Update { from: None, end: self.last_mark(), commit_interval, advance };
        let mut has_reopened = false;
        loop {
            while self.is_purge_waiting() {
                thread::sleep(LOCK_POLL_INTERVAL);
                update.report(self.catalogue()?.indexed())?;
            }
            let Some(_writing) = self.search.writing.try_lock_for(LOCK_POLL_INTERVAL) else {
                update.report(self.catalogue()?.indexed())?;
                continue;
            };
            self.close_outdated_catalogue();
            match self.index_and_commit(&mut update).map_err(|error| self.blame(error)) {
                Ok(indexed) if indexed >= update.end => return Ok(()),
                Ok(indexed) => update.report(indexed)?,
                // The search index is opened again, once, since its folder may have been deleted.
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

    /// Gives back the room that articles which have gone take in the search index.
    pub(crate) fn shrink_search(&self, advance: Advance<'_>) -> Result<()> {
        if matches!(self.tables, Place::Memory(_)) {
            return Ok(());
        }
        match self.update_search(advance) {
            Ok(()) | Err(Error::PledgeFull(_)) => {}
            Err(error) => return Err(error),
        }
        let _writing = self.search.writing.lock();
        self.catalogue()?.shrink().map_err(|error| self.blame(error))
    }

    fn is_purge_waiting(&self) -> bool {
        self.search.waiting_purges.load(Ordering::Relaxed) > 0
    }

    /// Closes the search index if the store's index has been rebuilt or the character sets have changed.
    fn close_outdated_catalogue(&self) {
        let mut open = self.search.open.lock();
        if open.as_ref().is_some_and(|catalogue| catalogue.epoch != self.search_epoch()) {
            *open = None;
        }
    }

    /// Indexes until the update is done or has to give way, and gives the mark that the search index has reached.
    fn index_and_commit(&self, update: &mut Update<'_>) -> Result<Mark> {
        let catalogue = self.catalogue()?;
        let from = *update.from.get_or_insert(*catalogue.committed.lock());
        let settled = self.settled_since_unread(&catalogue)?;
        if catalogue.indexed() >= update.end && settled.is_empty() {
            return Ok(catalogue.indexed());
        }
        self.check_room_for_search()?;
        let records = update.end.seq.0.saturating_sub(catalogue.indexed().seq.0);
        let mut draft = catalogue.draft(if records < MIN_RECORDS_FOR_TWO_THREADS { 1 } else { 2 })?;
        if self.size_limit().is_some() {
            draft.limit_merges(self.allowance.merge_bytes.load(Ordering::Relaxed));
        }
        let filled = self.fill_and_commit(&catalogue, &mut draft, update, from, settled);
        let Draft { writer, indexed, .. } = draft;
        if filled.is_err() || self.is_purge_waiting() {
            writer.set_merge_policy(Box::new(NoMergePolicy));
        }
        if let Err(error) = filled {
            // The search index may be opened anew, and would not know the files of a merge that was still running.
            writer.wait_merging_threads().ok();
            return Err(error);
        }
        if update.report(indexed).is_ok() {
            writer.wait_merging_threads()?;
            catalogue.publish(indexed)?;
        }
        Ok(indexed)
    }

    fn fill_and_commit(
        &self,
        catalogue: &Catalogue,
        draft: &mut Draft,
        update: &Update<'_>,
        from: Mark,
        settled: Vec<ShortKey>,
    ) -> Result<()> {
        self.index_again(draft, &mut Threading::new(self, catalogue), settled)?;
        // The draft is kept from one commit to the next, so that its merges go on beside the indexing.
        loop {
            self.index_one_step(draft, Threading::new(self, catalogue), update, from)?;
            catalogue.commit(draft)?;
            let must_give_way = self.is_purge_waiting() || catalogue.epoch != self.search_epoch();
            if draft.indexed >= update.end || must_give_way || update.report(draft.indexed).is_err() {
                return Ok(());
            }
        }
    }

    fn index_again(&self, draft: &mut Draft, threading: &mut Threading<'_>, keys: Vec<ShortKey>) -> Result<()> {
        for key in keys {
            let held = self.index.read().held(key)?;
            draft.delete(key)?;
            if let Some(held) = held.filter(|held| held.arrival() <= draft.indexed) {
                self.index_article(draft, threading, &held)?;
            }
        }
        Ok(())
    }

    /// Follows the log until it is time to commit, or a purge waits.
    fn index_one_step(
        &self,
        draft: &mut Draft,
        mut threading: Threading<'_>,
        update: &Update<'_>,
        from: Mark,
    ) -> Result<()> {
        let started = Instant::now();
        let mut follower = Follower::after(draft.indexed).up_to(update.end);
        // What has been done is committed even if the caller wants to stop.
        while draft.indexed < update.end && update.report(draft.indexed).is_ok() {
            let Some(changes) = follower.next_changes(self, MARKS_AT_ONCE)? else {
                draft.indexed = update.end;
                break;
            };
            for (mark, key) in changes {
                self.index_change(draft, &mut threading, (mark, key), from)?;
            }
            draft.indexed = follower.position();
            if started.elapsed() >= update.commit_interval || self.is_purge_waiting() {
                break;
            }
        }
        let misplaced = threading.take_misplaced()?;
        self.index_again(draft, &mut threading, misplaced)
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

    /// Follows one entry of the log: indexes an article that has come, reindexes one that has changed, or deletes it.
    fn index_change(
        &self,
        draft: &mut Draft,
        threading: &mut Threading<'_>,
        (mark, key): (Mark, ShortKey),
        from: Mark,
    ) -> Result<()> {
        let held = self.index.read().held(key)?.filter(|held| held.arrival() <= mark);
        match held.as_ref().map(Held::arrival) {
            Some(arrival) if arrival == mark => {}
            Some(arrival) if arrival > from => return Ok(()),
            _ => draft.delete(key)?,
        }
        match held {
            Some(held) => self.index_article(draft, threading, &held),
            None => Ok(()),
        }
    }

    fn index_article(&self, draft: &mut Draft, threading: &mut Threading<'_>, held: &Held) -> Result<()> {
        let stored = match self.read(held.seq) {
            Err(Error::Damaged(_)) => {
                draft.note_unread(held.key);
                return Ok(());
            }
            stored => stored?,
        };
        let overview = Overview::of(&Head::parse(&stored.bytes), &stored.id);
        let placement = threading.add(&Kin::of(stored.id.clone(), &overview, held))?;
        // Decoding meets any sender's text, and one article must not keep all later ones from being found.
        match panic::catch_unwind(AssertUnwindSafe(|| {
            document(held, stored.arrived, &overview, placement, &self.decode(&stored.bytes))
        })) {
            Ok(document) => draft.add(document),
            Err(_) => {
                tracing::error!("{} cannot be searched, which is a fault in Compeer", stored.id);
                Ok(())
            }
        }
    }

    /// Deletes what a failed update has written.
    /// It would stay until the next commit, on a disk that it may have filled.
    fn delete_unfinished_segments(&self) {
        let catalogue = self.search.open.lock().clone();
        if let Some(catalogue) = catalogue {
            // Starting a draft deletes the files of the one before.
            catalogue.draft(1).ok();
        }
    }
}

impl Update<'_> {
    fn report(&self, indexed: Mark) -> Result<()> {
        report(self.advance, indexed.seq.0 as usize, self.end.seq.0 as usize)
    }
}

fn document(
    held: &Held,
    arrived: Time,
    overview: &Overview<'_>,
    placement: Placement,
    decoded: &Decoded<'_>,
) -> TantivyDocument {
    let fields = &*FIELDS;
    let [high, low] = halves(held.key);
    let from = overview.from();

    let mut document = TantivyDocument::with_capacity(MAX_TEXT_BYTES.min(held.bytes as usize));
    document.add_u64(fields.key_high, high);
    document.add_u64(fields.key_low, low);
    document.add_u64(fields.edition, Row::edition_byte(held.edition, held.is_outline()).into());
    document.add_u64(fields.day, held.day.code().into());
    document.add_u64(fields.year, year_of(held.day.code()));
    document.add_u64(fields.author, u64::from_be_bytes(*AuthorId::of(from).as_bytes()));
    document.add_u64(fields.root, placement.root);
    if let Some(parent) = placement.awaited_parent {
        document.add_u64(fields.awaited_parent, parent);
    }
    for (group, _) in &held.entries[0].numbers {
        document.add_u64(fields.group, group.0.into());
    }
    document.add_i64(fields.time, overview.time().unwrap_or(NO_TIME).0);
    document.add_u64(fields.arrived, arrived.day().code().into());
    document.add_text(fields.from, decoded.value(from));
    add_words(&mut document, &decoded.value(overview.subject()), &decoded.text());
    document
}

/// Adds the subject and the body, keeping the author's own words apart from those that are quoted.
fn add_words(document: &mut TantivyDocument, subject: &str, body: &str) {
    let fields = &*FIELDS;
    let is_reply = text::topic(subject).len() < subject.trim().len();
    document.add_text(fields.subject, subject);
    if !is_reply {
        document.add_text(fields.own, subject);
    }

    // Neighbouring lines of one field are added as one text, so that a phrase may run across them.
    let mut is_abridged = body.len() > MAX_TEXT_BYTES;
    let body = &body[..body.floor_char_boundary(MAX_TEXT_BYTES)];
    let mut passage = String::with_capacity(body.len() + 1);
    let mut passage_field = fields.own;
    for line in body.lines() {
        if text::is_encoded(line) {
            is_abridged = true;
            continue;
        }
        let (field, words) = match text::quoted(line) {
            Some(quotation) => (fields.quoted, quotation),
            None => (fields.own, line),
        };
        let quotation_mark = &line[..line.len() - words.len()];
        is_abridged |= quotation_mark.contains(char::is_alphabetic);
        if field != passage_field && !passage.is_empty() {
            document.add_text(passage_field, &passage);
            passage.clear();
        }
        passage_field = field;
        passage.push_str(words);
        passage.push('\n');
    }
    document.add_text(passage_field, &passage);
    if is_abridged {
        document.add_bool(fields.is_abridged, true);
    }
}
