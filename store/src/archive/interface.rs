//! The interface that the three kinds of archive share: on disk, read-only from a bucket, and in memory.

use std::{collections::BTreeSet, ops::Range, time::Duration};

use compeer_protocol::{Article, ShortKey};

use super::{
    backup::{Backup, Copied},
    event::{Frame, Replayed},
    findings::{CheckedPack, Findings},
    record::{Header, Numbers, Record, StoredChunk},
};
use crate::base::{error::Result, position::Seq};

/// Keeps records and the journal's frames. Whatever is appended is durable on return. There is one writer at a time.
pub(crate) trait Archive: Send + Sync {
    /// Ends recovery. The next record comes after `last`, even if that one is lost.
    fn resume_after(&self, last: Seq) -> Result<()>;
    fn last_seq(&self) -> Seq;
    /// Appends records, whose sequence numbers must follow on from the last.
    fn append(&self, records: &[(&Header, &Article)]) -> Result<()>;
    fn read(&self, seq: Seq) -> Result<Record>;
    /// Gives the compressed content chunks that hold some of these records and no others. Their content is not checked.
    fn chunks_within(&self, _records: &[Seq]) -> Result<Vec<StoredChunk>> {
        Ok(Vec::new())
    }
    /// Rewrites the first pack of an older format from a record on. Gives where to go on, unless there was none.
    fn convert_next_pack(&self, _from: Seq) -> Result<Option<Seq>> {
        Ok(None)
    }
    /// Visits the records after `after`, in order.
    fn replay(&self, after: Seq, visit: &mut dyn FnMut(Seq, Replayed) -> Result<()>) -> Result<()>;
    fn last_frame(&self) -> u64;
    fn append_frame(&self, frame: &Frame) -> Result<()>;
    fn frames_after(&self, n: u64) -> Box<dyn Iterator<Item = Result<Frame>> + '_>;
    /// Has packs closed once they hold this much text, if that is less than usual.
    fn limit_packs(&self, _bytes: u64) {}

    /// Compresses all records so far into sealed packs.
    fn seal(&self) -> Result<()>;
    /// The pack that a record belongs in: the sequence numbers that it is for, and whether it is sealed.
    fn pack_of(&self, seq: Seq) -> Result<(Range<Seq>, bool)>;
    /// Every sealed record of an article, whatever the index makes of it, with its numbers.
    /// If the records that it may have are known, only the packs of those `candidates` are searched.
    fn records_of(&self, key: ShortKey, candidates: Option<&[Seq]>) -> Result<Vec<(Seq, Numbers)>>;
    /// Deletes what was set aside as damaged, if it may have text of these articles or records. Gives how many files.
    fn erase_damaged(&self, _keys: &BTreeSet<ShortKey>, _records: &BTreeSet<Seq>) -> Result<u64> {
        Ok(0)
    }
    /// Erases records of one sealed pack.
    fn erase(&self, records: &BTreeSet<Seq>) -> Result<()>;
    /// Reads every byte of the pack that a record belongs in, and makes a sound one of a damaged one.
    fn check_pack(&self, seq: Seq, findings: &mut Findings) -> Result<CheckedPack>;
    fn check_journal(&self, _: &mut Findings) -> Result<()> {
        Ok(())
    }
    /// Does one step of bringing the archive and its bucket up to date with each other.
    /// Gives whether more steps are due.
    fn exchange(&self) -> Result<bool> {
        Ok(false)
    }
    /// Makes all requests to the bucket fail once `grace` has passed.
    fn wind_down(&self, _grace: Duration) {}
    /// Whether a bucket has shown that it keeps what is overwritten or deleted there.
    fn keeps_versions(&self) -> bool {
        false
    }
    /// Why a full pack is still not sealed, if that has failed.
    fn sealing_failure(&self) -> Option<String> {
        None
    }
    fn back_up(&self, backup: &Backup<'_>) -> Result<Copied>;
    fn is_read_only(&self) -> bool {
        false
    }
    fn free_bytes(&self) -> Result<u64>;
}
