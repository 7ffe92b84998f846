//! Divides a pledge among the uses of a data directory, and says how much of it is free.
//!
//! The store refuses articles at 90% of the pledge. Shares are fetched up to 84%, so that posts and feeds still find
//! room. They are planned up to 76%, which leaves room for outlines, and for shards that are on their way out.

use compeer_protocol::keeping::Pledge;
use compeer_store::Store;

use crate::{intake::site::Site, mesh::error::Result};

const PLANNED_PERCENT: u64 = 76;
const CRAMPED_PERCENT: u64 = 80;
const FETCHED_PERCENT: u64 = 84;
const OUTLINE_PERCENT: u64 = 5;
/// What stays of a dropped outline: its numbers in both journals and in the index, and an empty row in its pack's table.
const DROPPED_OUTLINE_BYTES: u64 = 350;

/// How many bytes of articles a pledge has room for.
pub(crate) fn planned(store: &Store, pledge: &Pledge) -> u64 {
    pledge.space.saturating_sub(store.fixed_bytes()) * PLANNED_PERCENT / 100
}

/// How large a pledge must be, to have room for this many more bytes of articles.
pub(crate) fn pledge_for(bytes: u64) -> u64 {
    (bytes / PLANNED_PERCENT).saturating_mul(100)
}

/// The room that outlines have even if the share takes all that is planned.
pub(crate) fn for_outlines(pledge: &Pledge) -> u64 {
    pledge.space * OUTLINE_PERCENT / 100
}

/// The part of the cache that the notes of dropped outlines take. It is never freed.
pub(crate) fn of_dropped_outlines(store: &Store) -> u64 {
    store.dropped_outline_count() * DROPPED_OUTLINE_BYTES
}

/// How many more bytes of its share this node can fetch just now. This measures the data directory.
pub(crate) fn free_for_share(site: &Site, pledge: &Pledge) -> Result<u64> {
    let within_pledge = (pledge.space * FETCHED_PERCENT / 100).saturating_sub(site.store().foreseen_bytes());
    let on_disk = site.store().free_bytes()?.saturating_sub(site.settings().limits.min_free.as_u64());
    Ok(within_pledge.min(on_disk))
}

/// Whether so little is free that nothing which can go should wait.
pub(crate) fn is_cramped(store: &Store, pledge: &Pledge) -> bool {
    store.foreseen_bytes() > pledge.space * CRAMPED_PERCENT / 100
}

/// Erases what has been shed: all of it if that `is_urgent`, and else where it is worth the work.
pub(crate) fn give_back(site: &Site, is_urgent: bool) -> Result<()> {
    let _alone = site.long_work.begin();
    Ok(site.store().give_back_room(is_urgent, &|_, _| true)?)
}
