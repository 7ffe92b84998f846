//! Writes the next generation of a pack, with its table.
//!
//! Content chunks that are compressed already, and lose no article, are copied. All other records are sorted by group
//! and day, since such neighbours compress well and are read and fetched together.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io::BufWriter,
    sync::atomic::{AtomicBool, Ordering},
};

use compeer_protocol::ContentPrefix;
use tempfile::NamedTempFile;

use super::{
    bundle::{Bundle, RecordPlace, StoredRecord, Unopened},
    chunk::Packing,
    names::PackName,
    pack_writer::PackWriter,
    packs::Packs,
    record::{Header, Kind, RecordLine},
    table::{self, TableRow},
};
use crate::base::{
    disk,
    error::{At, Error, Result},
    position::Seq,
};

pub(super) struct Rewrite<'a> {
    pub(super) packs: &'a Packs,
    pub(super) old: PackName,
    pub(super) left_out: &'a BTreeSet<Seq>,
    /// The content hashes of the records that need not be read to be trusted, because this process has just written them.
    pub(super) fresh: HashMap<Seq, ContentPrefix>,
    /// Once this is set, the work ends and changes nothing.
    pub(super) is_stopping: &'a AtomicBool,
}

/// The next generation, as far as it has been written.
struct Draft {
    writer: PackWriter<BufWriter<NamedTempFile>>,
    /// A record that cannot be read keeps its row, without a place, so that the table still says what was lost.
    rows: Vec<Option<TableRow>>,
    /// How many of the old pack's records have been read, whether they are kept or left out.
    sound_records: usize,
}

impl Rewrite<'_> {
    /// Writes the next generation, and makes it the current one. If any record is damaged, the old pack is set aside.
    pub(super) fn run(self) -> Result<()> {
        let Self { packs, old, .. } = self;
        packs.heal(old)?;
        packs.leave_version_1()?;
        let _local = packs.local_copy(old)?;
        let new = PackName { generation: old.generation + 1, ..old };
        let path = packs.path(new, "gz");
        let out = BufWriter::with_capacity(1 << 18, disk::draft_of(&path)?);
        let writer = PackWriter::new(out, 0, Packing::Compressed).at(&path)?;
        let mut draft = Draft { writer, rows: self.rows_without_places()?, sound_records: 0 };
        let places = packs.places(old)?;
        match self.write_records(&places, &mut draft) {
            Err(Error::Interrupted) => return Ok(()),
            written => written?,
        }
        let Draft { writer, mut rows, sound_records } = draft;
        // An unsealed pack has no place for a record that is damaged, so any gap counts there.
        let expected =
            if old.is_sealed() { places.iter().filter(|place| place.length > 0).count() } else { places.len() };
        if sound_records < expected {
            packs.keep_copy(old)?;
        }
        let (out, new_places) = writer.finish().at(&path)?;
        let file = out.into_inner().map_err(|failure| failure.into_error()).at(&path)?;
        for (seq, place) in new_places {
            if let Some(row) = &mut rows[self.position(seq)] {
                row.place = place;
            }
        }
        table::write(&packs.path(new, "table"), file.path(), new.first, &rows)?;
        disk::publish(file, &path)?;
        packs.supersede(old, new)
    }

    fn position(&self, seq: Seq) -> usize {
        (seq.0 - self.old.first.0) as usize
    }

    fn check_going_on(&self) -> Result<()> {
        if self.is_stopping.load(Ordering::Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    fn rows_without_places(&self) -> Result<Vec<Option<TableRow>>> {
        let mut rows = self.packs.rows(self.old)?;
        for (seq, slot) in self.old.seqs().zip(&mut rows) {
            if self.left_out.contains(&seq) {
                *slot = None;
            } else if let Some(row) = slot {
                row.place = RecordPlace::default();
            }
        }
        Ok(rows)
    }

    fn write_records(&self, places: &[RecordPlace], draft: &mut Draft) -> Result<()> {
        let mut by_bundle = BTreeMap::<(u32, u32), BTreeSet<Seq>>::new();
        for (seq, place) in self.old.seqs().zip(places).filter(|(_, place)| place.length > 0) {
            by_bundle.entry((place.offset, place.length)).or_default().insert(seq);
        }
        let (files, _) = self.packs.files_of(self.old.first)?;
        let mut to_sort = Vec::new();
        for ((offset, length), seqs) in by_bundle {
            self.check_going_on()?;
            let bytes = match self.packs.read_bundle(&files, self.old.first, RecordPlace { offset, length, start: 0 }) {
                Err(Error::Damaged(_)) => continue,
                bytes => bytes?,
            };
            let is_copied = self.copy(&bytes, offset, &seqs, draft)?;
            if !is_copied && let Some(bundle) = Bundle::expand(&bytes, offset) {
                to_sort.push((bundle, seqs));
            }
        }
        let mut records: Vec<_> = to_sort.iter().flat_map(|(bundle, seqs)| records_among(bundle, seqs)).collect();
        draft.sound_records += records.len();
        records.retain(|(header, _)| !self.left_out.contains(&header.seq));
        records.sort_by_cached_key(|(header, _)| {
            // Outlines are kept apart, since a chunk that has one cannot be passed on whole.
            (
                header.kind == Kind::Outline,
                header.numbers.0.first().map(|(group, _)| group.clone()),
                header.day,
                header.seq,
            )
        });
        for (header, article) in records {
            self.check_going_on()?;
            draft.writer.push(&header, article).at(&self.packs.archive)?;
            self.set_row(&header, Some(article), draft);
        }
        Ok(())
    }

    /// Copies a bundle's content chunk, if that is compressed and sound, and none of its records `seqs` is left out.
    /// Gives whether it did.
    fn copy(&self, bytes: &[u8], offset: u32, seqs: &BTreeSet<Seq>, draft: &mut Draft) -> Result<bool> {
        let Some(unopened) = Unopened::of(bytes, offset).filter(|_| seqs.is_disjoint(self.left_out)) else {
            return Ok(false);
        };
        let describe = |line: RecordLine<'_>| line.header().zip(line.article_bytes());
        let records: Vec<_> = unopened.lines().filter_map(describe).collect();
        let listed: BTreeSet<_> = records.iter().map(|(header, _)| header.seq).collect();
        if listed != *seqs || unopened.lines().count() != seqs.len() {
            return Ok(false);
        }
        if seqs.iter().all(|seq| self.fresh.contains_key(seq)) {
            for (header, _) in &records {
                self.set_row(header, None, draft);
            }
        } else {
            let Some(bundle) = Bundle::expand(bytes, offset) else { return Ok(false) };
            for (header, article) in records_among(&bundle, seqs) {
                self.set_row(&header, Some(article), draft);
            }
        }
        draft.sound_records += records.len();
        let described = records.iter().map(|(header, article_bytes)| (header, *article_bytes));
        draft.writer.push_chunk(described, &unopened.content).at(&self.packs.archive)?;
        Ok(true)
    }

    /// Gives a record its row in the new table. The article is hashed only if no hash is known.
    fn set_row(&self, header: &Header, article: Option<&[u8]>, draft: &mut Draft) {
        let slot = &mut draft.rows[self.position(header.seq)];
        let known = self.fresh.get(&header.seq).copied().or(slot.as_ref().map(|row| row.content));
        let content = known.unwrap_or_else(|| table::content_of(article.unwrap_or_default()));
        *slot = Some(TableRow::of(header, content, RecordPlace::default()));
    }
}

/// Those of a bundle's records that have one of these sequence numbers.
fn records_among<'a>(bundle: &'a Bundle, seqs: &'a BTreeSet<Seq>) -> impl Iterator<Item = (Header, &'a [u8])> {
    let parse = |StoredRecord { line, article, .. }| line.header().map(|header| (header, article));
    bundle.records().flatten().filter_map(parse).filter(|(header, _)| seqs.contains(&header.seq))
}
