//! Keeps a checkpoint in the log for each peer that has a standing feed.

use std::sync::Arc;

use compeer_protocol::PathName;
use compeer_store::{Change, Mark, Result, Store, follow::Checkpoint};
use serde::{Deserialize, Serialize};

use super::plan::FeedPlan;
use crate::base::{
    checkpoints::FEED_CHECKPOINT,
    host::{now, random},
    settings::in_force::Settings,
};

/// The journal has a [`Feed`] under this topic for each peer's name.
const TOPIC: &str = "feed";

#[derive(Serialize, Deserialize)]
struct Feed {
    /// The id of the feed's checkpoint.
    id: String,
    history: bool,
}

/// Gives each new feed a checkpoint, and removes the checkpoints of feeds that have ended.
/// A feed that has been given `history` counts as new, since it must start from the beginning.
pub(super) fn enrol(store: &Arc<Store>, settings: &Settings) -> Result<()> {
    let mut without_feed: Vec<_> = settings.peers.iter().filter(|(_, peer)| peer.to.is_some()).collect();
    let mut changes = Vec::new();
    for (name, feed) in store.facts::<Feed>(TOPIC)? {
        let place = without_feed
            .iter()
            .position(|(peer_name, peer)| peer_name.as_str() == name && (feed.history || !peer.history));
        if let Some(place) = place {
            let (_, peer) = without_feed.remove(place);
            if feed.history != peer.history {
                changes.push(Change::fact(TOPIC, name, Some(&Feed { history: peer.history, ..feed })));
            }
        } else {
            changes.push(Change::fact(TOPIC, name, None::<&()>));
            changes.push(Checkpoint::new(store.clone(), feed.id).removal());
        }
    }
    for (name, peer) in without_feed {
        let feed = Feed { id: format!("{FEED_CHECKPOINT}{:016x}", random::<u64>()), history: peer.history };
        let start = if peer.history { Mark::default() } else { store.last_mark() };
        changes.push(Checkpoint::new(store.clone(), &feed.id).starting_at(start));
        changes.push(Change::fact(TOPIC, name, Some(&feed)));
    }
    store.change(changes, now())
}

/// The plan of the standing feed to a peer, if it has one.
pub(super) fn plan(store: &Store, settings: &Settings, name: &PathName) -> Result<Option<FeedPlan>> {
    let Some(feed) = store.fact::<Feed>(TOPIC, name)? else { return Ok(None) };
    Ok(FeedPlan::of_feed(settings, name, feed.id))
}
