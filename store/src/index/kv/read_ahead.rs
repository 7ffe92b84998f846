//! Expands the blocks that a long scan will come to next, on another thread. That is half the work of listing a group.

use std::{
    ops::Range,
    sync::{
        Arc, LazyLock,
        mpsc::{self, SyncSender},
    },
    thread,
};

use super::section::{BlockCache, Section};

/// The helper is asked to stay this many blocks ahead of a scan.
const BLOCKS_AHEAD: usize = 4;
/// A request that finds this many waiting is dropped, and its scan expands the blocks itself.
const MAX_WAITING_REQUESTS: usize = 4;

struct Request {
    section: Section,
    blocks: Range<usize>,
    cache: Arc<BlockCache>,
}

/// One thread helps the scans of all maps.
static HELPER: LazyLock<SyncSender<Request>> = LazyLock::new(|| {
    let (sender, requests) = mpsc::sync_channel(MAX_WAITING_REQUESTS);
    if let Err(error) = thread::Builder::new().name("read ahead".into()).spawn(|| requests.into_iter().for_each(serve))
    {
        tracing::warn!("cannot start reading the index ahead: {error}");
    }
    sender
});

/// Asks for the first few of these blocks to be put into the cache. It never waits.
pub(super) fn read_ahead(section: &Section, coming: Range<usize>, cache: &Arc<BlockCache>) {
    let blocks = coming.start..coming.end.min(coming.start + BLOCKS_AHEAD);
    if blocks.clone().any(|block| !section.is_cached(block, cache)) {
        HELPER.try_send(Request { section: section.clone(), blocks, cache: cache.clone() }).ok();
    }
}

/// Takes the furthest block first, so that the scan and the helper seldom want the same block at once.
fn serve(Request { section, blocks, cache }: Request) {
    for block in blocks.rev() {
        // A damaged block is reported by the scan that comes to it.
        section.rows_of(block, Some(&cache)).ok();
    }
}
