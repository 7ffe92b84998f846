//! Opens a store, and finishes what an earlier run left undone: a purge, or a restore from a copy.

use std::{path::Path, sync::Arc};

use compeer_protocol::{ArticleNumber, Time};

use crate::{
    archive::{
        backup::CopyNote, bucket_settings::BucketSettings, event::Event, files::Files, interface::Archive,
        memory::MemoryDisk, read_only::ReadOnlyArchive,
    },
    base::{disk, error::Result, place::Place},
    store::state::Store,
};

impl Store {
    /// Opens or creates a store, and recovers from whatever stopped it last.
    pub fn open(folder: &Path, bucket: Option<&BucketSettings>, now: Time) -> Result<Arc<Self>> {
        let lock = disk::lock(folder)?;
        let archive_folder = folder.join("archive");
        let archive = open_archive(&archive_folder, bucket)?;
        let store = Self::assemble(archive, &Place::Folder(folder.to_owned()), Some(lock), now)?;
        store.resume_purges(now);
        if let Some(note) = CopyNote::load(&archive_folder)?
            && !store.is_read_only()
        {
            store.skip_numbers(note.skip, now)?;
            CopyNote::remove(&archive_folder)?;
        }
        Ok(store)
    }

    /// Opens a store that is kept in memory, for simulations.
    pub fn in_memory(disk: &Arc<MemoryDisk>, now: Time) -> Result<Arc<Self>> {
        let store = Self::assemble(disk.open()?, &Place::Memory(disk.pool.clone()), None, now)?;
        store.resume_purges(now);
        Ok(store)
    }

    /// A purge that cannot be finished is only logged, so that the store still opens.
    fn resume_purges(&self, now: Time) {
        if let Err(error) = self.finish_purges(now) {
            tracing::warn!("a purge is unfinished: {error}");
        }
    }

    /// Makes new article numbers start `count` above the highest number in any group.
    /// One floor for all groups also covers those that the original has and this copy does not know.
    fn skip_numbers(&self, count: u32, now: Time) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        let highest = {
            let index = self.index.read();
            index.groups.by_name().map(|(_, group)| group.last).fold(index.progress.floor, Ord::max)
        };
        let number = ArticleNumber(highest.0.saturating_add(count)).min(ArticleNumber::MAX);
        self.journal(&mut self.writer.lock(), vec![Event::Floor { number, forget: Vec::new() }], now)
    }
}

fn open_archive(folder: &Path, bucket: Option<&BucketSettings>) -> Result<Box<dyn Archive>> {
    if let Some(bucket) = bucket {
        if bucket.read_only {
            return Ok(Box::new(ReadOnlyArchive::open(folder, bucket)?));
        }
        ReadOnlyArchive::take_over(folder, bucket)?;
    }
    Ok(Box::new(Files::open(folder, bucket)?))
}
