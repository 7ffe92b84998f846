//! Reads records from the packs: singly, in order, or as whole chunks that are still compressed.

use std::{io, os::unix::fs::FileExt, sync::Arc};

use compeer_protocol::mesh::MAX_ARTICLE_BYTES;
use foldhash::HashSet;

use super::{
    bundle::{Bundle, RecordPlace, Unopened},
    event::Replayed,
    names::PackName,
    packs::{PackFiles, Packs},
    record::{Record, RecordLine, StoredChunk},
    table::{self, TableRow},
};
use crate::base::{
    error::{Error, Result},
    position::Seq,
};

type Visit<'a> = &'a mut dyn FnMut(Seq, Replayed) -> Result<()>;

impl Packs {
    pub(super) fn read(&self, seq: Seq) -> Result<Record> {
        let (files, place) = self.locate(seq)?;
        let expand = || {
            let bytes = self.read_bundle(&files, seq, place)?;
            Bundle::expand(&bytes, place.offset).map(Arc::new).ok_or(Error::Damaged(seq))
        };
        let bundle = self.bundles.get_or_insert_with(&(files.name, place.offset), expand)?;
        let record = bundle.record_at(place.start).ok_or(Error::Damaged(seq))?;
        let header = record.line.header().filter(|header| header.seq == seq).ok_or(Error::Damaged(seq))?;
        Ok(Record { header, article: record.article.to_vec() })
    }

    /// Gives the compressed content chunks that hold some of these records and no others. Their content is not checked.
    pub(super) fn chunks_within(&self, records: &[Seq]) -> Result<Vec<StoredChunk>> {
        let mut unseen: HashSet<_> = records.iter().copied().collect();
        let mut chunks = Vec::new();
        for seq in records {
            if !unseen.contains(seq) {
                continue;
            }
            let chunk = match self.chunk_of(*seq) {
                Ok(Some(chunk)) => chunk,
                // Damage is noted when the record is read by itself.
                Ok(None) | Err(Error::Damaged(_)) => continue,
                Err(error) => return Err(error),
            };
            let mut is_within = true;
            for filing in &chunk.filings {
                is_within &= unseen.remove(&filing.seq);
            }
            if is_within {
                chunks.push(chunk);
            }
        }
        Ok(chunks)
    }

    /// The content chunk that holds a record, if it is in one that is compressed.
    fn chunk_of(&self, seq: Seq) -> Result<Option<StoredChunk>> {
        let (files, place) = self.locate(seq)?;
        let bytes = self.read_bundle(&files, seq, place)?;
        let Some(bundle) = Unopened::of(&bytes, place.offset) else { return Ok(None) };
        let filings: Vec<_> = bundle.lines().map(RecordLine::filing).collect::<Option<_>>().unwrap_or_default();
        let is_fit = bundle.content.may_hold(filings.len()) && filings.iter().any(|filing| filing.seq == seq);
        Ok(is_fit.then_some(StoredChunk { filings, content: bundle.content }))
    }

    fn locate(&self, seq: Seq) -> Result<(Arc<PackFiles>, RecordPlace)> {
        let (files, place_if_unsealed) = self.files_of(seq)?;
        let name = files.name;
        let place = match &files.table {
            Some(table) => {
                table::place(table, seq.0 - name.first.0).map_err(|error| self.read_error(name, seq, error))?
            }
            None => place_if_unsealed.unwrap_or_default(),
        };
        Ok((files, place))
    }

    /// Reads the bundle that holds record `seq`, as it lies in its pack.
    pub(super) fn read_bundle(&self, files: &PackFiles, seq: Seq, place: RecordPlace) -> Result<Vec<u8>> {
        let name = files.name;
        let offset = place.offset.into();
        let mut bytes = vec![0; (place.length as usize).min(2 * MAX_ARTICLE_BYTES)];
        match (&files.pack, &self.bucket) {
            (Some(pack), _) => {
                pack.read_exact_at(&mut bytes, offset).map_err(|error| self.read_error(name, seq, error))?
            }
            (None, Some(bucket)) => bucket.read_at(&name.path("gz"), &mut bytes, offset)?,
            (None, None) => return Err(Error::MissingPack(self.path(name, "gz"))),
        }
        Ok(bytes)
    }

    /// Tells a failing disk from a file that is cut short, which is damage.
    fn read_error(&self, name: PackName, seq: Seq, error: io::Error) -> Error {
        match error.raw_os_error() {
            Some(_) => Error::File { path: self.path(name, "gz"), cause: error },
            None => Error::Damaged(seq),
        }
    }

    /// Visits, in order, the records after `after` of the pack that starts with `first`, unless that pack is sealed.
    /// Gives whether it did. The pack may be sealed meanwhile.
    pub(super) fn replay_if_unsealed(&self, first: Seq, after: Seq, visit: Visit<'_>) -> Result<bool> {
        let Some(count) = self.count_if_unsealed(first) else { return Ok(false) };
        for seq in (first.0.max(after.0 + 1)..first.0 + count as u64).map(Seq) {
            self.replay_record(seq, None, visit)?;
        }
        Ok(true)
    }

    /// Visits, in order, the records after `after` of the pack that starts with `first`.
    /// The pack must not change its generation meanwhile.
    pub(super) fn replay(&self, first: Seq, after: Seq, visit: Visit<'_>) -> Result<()> {
        let (name, _) = self.holding(first)?;
        let mut rows = name.seqs().zip(self.rows(name)?).filter(|(seq, _)| *seq > after).peekable();
        if rows.peek().is_none() {
            return Ok(());
        }
        let _local = self.local_copy(name)?;
        for (seq, row) in rows {
            self.replay_record(seq, row, visit)?;
        }
        Ok(())
    }

    fn replay_record(&self, seq: Seq, row: Option<TableRow>, visit: Visit<'_>) -> Result<()> {
        match self.read(seq) {
            Err(Error::Damaged(_)) => visit(seq, Err(row.and_then(TableRow::into_loss))),
            record => visit(seq, Ok(record?)),
        }
    }
}
