//! The packs and the journal on the local disk, with the thread that seals full packs.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{
    bucket::Bucket,
    findings::{CheckedPack, Findings},
    journal::{Journal, Rotation},
    names::{PackName, Snapshot},
    packs::{OpenPack, Packs},
    scan::{is_of_version_1, scan},
    seal::Sealer,
    table,
};
use crate::base::{
    error::{At, Result},
    position::Seq,
};

pub(super) struct LocalFiles {
    pub(super) folder: PathBuf,
    pub(super) packs: Arc<Packs>,
    pub(super) tail: Mutex<Tail>,
    pub(super) journal: Mutex<Journal>,
    pub(super) sealer: Sealer,
}

/// The end of the archive, where new records go.
pub(super) struct Tail {
    pub(super) pack: OpenPack,
    /// The pack takes no more records. Either it is of version 1, or starting the next pack has failed halfway, so that
    /// the next may exist by now.
    pub(super) is_closed: bool,
}

impl LocalFiles {
    pub(super) fn open(folder: &Path, bucket: Option<Arc<Bucket>>) -> Result<Self> {
        let rotation = if bucket.is_some() { Rotation::Often } else { Rotation::Seldom };
        let (packs, pack) = Packs::open(folder, bucket)?;
        let packs = Arc::new(packs);
        let is_closed = is_of_version_1(&packs.path(pack.name(), "gz"))?;
        Ok(Self {
            folder: folder.to_owned(),
            tail: Mutex::new(Tail { pack, is_closed }),
            journal: Mutex::new(Journal::open(folder, rotation)?),
            sealer: Sealer::start(packs.clone()).at(folder)?,
            packs,
        })
    }

    /// Lists the archive's files as they are now. The packs named stay in place only while the sealer is paused.
    pub(super) fn snapshot(&self) -> Result<Snapshot> {
        let tail = self.tail.lock();
        let journal = self.journal.lock();
        let mut sealed = Vec::new();
        let mut unsealed = Vec::new();
        for name in self.packs.names() {
            if name.is_sealed() {
                sealed.push(name);
            } else if tail.pack.is(name) {
                unsealed.push((name, tail.pack.bytes()));
            } else {
                let path = self.packs.path(name, "gz");
                unsealed.push((name, fs::metadata(&path).at(&path)?.len()));
            }
        }
        Ok(Snapshot {
            last_seq: Seq(tail.pack.next.0 - 1),
            last_frame: journal.last_frame(),
            sealed,
            unsealed,
            journal: journal.lengths()?,
        })
    }

    /// Checks the pack that a record belongs in, and rewrites it if it is damaged. Call it while the sealer is paused.
    pub(super) fn check_pack(&self, seq: Seq, findings: &mut Findings) -> Result<CheckedPack> {
        let tail = self.tail.lock();
        let (name, next) = self.packs.holding(seq)?;
        let all = name.first.min(seq)..next.unwrap_or(tail.pack.next);
        // Only the open pack stays locked while it is checked, so that half a write is not taken for damage.
        let open_tail = Some(tail).filter(|tail| tail.pack.is(name));
        if self.packs.heal(name)? {
            findings.mended.push(name.path("gz"));
        }
        let (mut sound, is_whole) = self.examine(name, findings)?;
        if !is_whole {
            findings.mended.push(name.path("gz"));
            if let Some(mut tail) = open_tail {
                self.close_pack(&mut tail)?;
            }
            // A pack without records needs no rewrite: closing it has put a new file in its place.
            if !all.is_empty() {
                self.sealer.rewrite(name, &BTreeSet::new())?;
                let (rewritten, _) = self.packs.holding(seq)?;
                (sound, _) = self.examine(rewritten, findings)?;
            }
        }
        findings.checked += sound.len() as u64;
        Ok(CheckedPack { all, sound })
    }

    /// Reads a whole pack. Gives its sound records, and whether it is free of damage.
    fn examine(&self, name: PackName, findings: &mut Findings) -> Result<(BTreeSet<Seq>, bool)> {
        let local = self.packs.local_copy(name)?;
        let mut sound = BTreeSet::new();
        let scanned = scan(&local.path, |header, _, _| {
            sound.insert(header.seq);
        })?;
        let mut is_whole = !scanned.is_damaged;
        if name.is_sealed() {
            if table::read(&self.packs.path(name, "table"))?.is_none() {
                // Asking for the table below rebuilds it.
                findings.mended.push(name.path("table"));
            }
            is_whole &= self.packs.table(name)?.pack_hash == table::hash_of(&local.path)?;
        }
        Ok((sound, is_whole))
    }

    /// Rewrites the first sealed pack of version 1 from a record on. Gives where to go on, unless there was none.
    pub(super) fn convert_next(&self, from: Seq) -> Result<Option<Seq>> {
        for first in self.packs.firsts_from(from) {
            let is_converted = self.sealer.while_paused(|| self.convert(first))?;
            if is_converted {
                return Ok(Some(first.next()));
            }
        }
        Ok(None)
    }

    fn convert(&self, first: Seq) -> Result<bool> {
        let (name, _) = self.packs.holding(first)?;
        let is_due = name.is_sealed() && is_of_version_1(&self.packs.path(name, "gz"))?;
        if is_due {
            self.sealer.rewrite(name, &BTreeSet::new())?;
        }
        Ok(is_due)
    }

    /// Starts a new open pack, and has the old one sealed.
    pub(super) fn close_pack(&self, tail: &mut Tail) -> Result<()> {
        tail.is_closed = true;
        *tail = Tail { pack: self.packs.start_pack(tail.pack.next)?, is_closed: false };
        self.sealer.wake();
        Ok(())
    }
}
