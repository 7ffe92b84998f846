//! Keeps a checkpoint in the log for each subscriber in the settings.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::{PathName, Scope};
use compeer_store::{Change, Mark, Result, Store, follow::Checkpoint};
use parking_lot::Mutex;

use super::settings::Subscriber;
use crate::{
    base::{
        checkpoints::SUBSCRIBER_CHECKPOINT,
        host::{now, random},
    },
    feeds::worker::Worker,
    intake::site::Site,
};

/// The journal has a fact under this topic for each subscriber's name, with the id of its checkpoint.
const TOPIC: &str = "subscriber";

/// Gives each new subscriber a checkpoint, and removes the checkpoints of subscribers that have gone.
pub(crate) fn enrol(store: &Arc<Store>, subscribers: &BTreeMap<PathName, Subscriber>) -> Result<()> {
    // Two callers at once would each give a new subscriber a checkpoint of its own.
    static ENROLLING: Mutex<()> = Mutex::new(());
    let _enrolling = ENROLLING.lock();

    let known: BTreeMap<String, String> = store.facts(TOPIC)?.into_iter().collect();
    let mut changes = Vec::new();
    for (name, id) in &known {
        if subscribers.keys().all(|kept| kept.as_str() != name) {
            changes.push(Change::fact(TOPIC, name, None::<&()>));
            changes.push(Checkpoint::new(store.clone(), id).removal());
        }
    }
    for (name, subscriber) in subscribers {
        if !known.contains_key(name.as_str()) {
            let id = format!("{SUBSCRIBER_CHECKPOINT}{:016x}", random::<u64>());
            let start = if subscriber.history { Mark::default() } else { store.last_mark() };
            changes.push(Checkpoint::new(store.clone(), &id).starting_at(start));
            changes.push(Change::fact(TOPIC, name, Some(&id)));
        }
    }
    store.change(changes, now())
}

/// The worker that follows the log for a subscriber, or `None` if the subscriber has not been enrolled.
pub(in crate::feeds) fn worker_of(
    site: &Arc<Site>,
    name: &PathName,
    subscriber: &Subscriber,
) -> Result<Option<Worker>> {
    let Some(id) = site.store().fact::<String>(TOPIC, name)? else { return Ok(None) };
    let checkpoint = Checkpoint::new(site.store().clone(), id);
    let scope = Scope::of(subscriber.edition).in_groups(&subscriber.groups);
    Ok(Some(Worker::new(site.clone(), format!("subscriber {name}"), checkpoint, scope, subscriber.history)))
}
