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
    chunk,
    findings::Findings,
    journal::{Journal, Rotation},
    names::{PackName, Snapshot},
    packs::{OpenPack, Packs},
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
    /// Starting the next pack has failed halfway. That pack may exist by now, so this one takes no more records.
    pub(super) is_closed: bool,
}

impl LocalFiles {
    pub(super) fn open(folder: &Path, bucket: Option<Arc<Bucket>>) -> Result<Self> {
        let rotation = if bucket.is_some() { Rotation::Often } else { Rotation::Seldom };
        let (packs, pack) = Packs::open(folder, bucket)?;
        let packs = Arc::new(packs);
        Ok(Self {
            folder: folder.to_owned(),
            tail: Mutex::new(Tail { pack, is_closed: false }),
            journal: Mutex::new(Journal::open(folder, rotation)?),
            sealer: Sealer::start(packs.clone()).at(folder)?,
            packs,
        })
    }

    /// Its packs stay for as long as the sealer is paused.
    pub(super) fn snapshot(&self) -> Result<Snapshot> {
        let (tail, journal) = (self.tail.lock(), self.journal.lock());
        let (sealed, unsealed): (Vec<_>, Vec<_>) = self.packs.names().into_iter().partition(|name| name.is_sealed());
        let with_length = |name: PackName| {
            let path = self.packs.path(name, "gz");
            Ok((name, if tail.pack.is(name) { tail.pack.bytes() } else { fs::metadata(&path).at(&path)?.len() }))
        };
        Ok(Snapshot {
            last_seq: Seq(tail.pack.next.0 - 1),
            last_frame: journal.last_frame(),
            sealed,
            unsealed: unsealed.into_iter().map(with_length).collect::<Result<_>>()?,
            journal: journal.lengths()?,
        })
    }

    /// Gives its sound records, and whether nothing else is in it.
    pub(super) fn examine(&self, name: PackName, findings: &mut Findings) -> Result<(BTreeSet<Seq>, bool)> {
        let (local, mut sound) = (self.packs.borrow(name)?, BTreeSet::new());
        let mut is_whole = !chunk::scan(&local.path, |header, _, _| _ = sound.insert(header.seq))?.is_damaged;
        if name.is_sealed() {
            let is_table_damaged = table::read(&self.packs.path(name, "table"))?.is_none();
            findings.mended.extend(is_table_damaged.then(|| name.path("table")));
            is_whole &= self.packs.table(name)?.pack_hash == table::hash_of(&local.path)?;
        }
        Ok((sound, is_whole))
    }

    pub(super) fn close_pack(&self, tail: &mut Tail) -> Result<()> {
        tail.is_closed = true;
        *tail = Tail { pack: self.packs.start_pack(tail.pack.next)?, is_closed: false };
        self.sealer.wake();
        Ok(())
    }
}
