//! Obeys a cancel or `Supersedes` whose key opens its target's lock, whichever of the two comes first.

use std::{collections::BTreeMap, sync::Arc};

use compeer_protocol::{
    Edition, Key, Route, Scope,
    article::{Head, Lock, Withdrawal},
};
use compeer_store::{Arrival, Change, Error, Fate, Removal, Result, Store};

/// Facts of requests whose target has not come, named by the target's key and the lock that they open.
const WAITING: &str = "cancel";

fn name(target: Key, lock: &Lock) -> String {
    format!("{target} {lock}")
}

/// What must be made durable before these articles are. Nothing else may be committed in between.
pub(crate) fn changes(store: &Arc<Store>, arrivals: &[Arrival]) -> Result<Vec<Change>> {
    let (mut changes, mut waiting, mut locked) = (Vec::new(), BTreeMap::new(), Vec::new());
    for arrival in arrivals {
        let (article, origin) = (arrival.article(), arrival.origin());
        let head = article.head();
        let is_obeyed = origin.live || origin.source.route() == Route::Pull;
        let request = Withdrawal::asked_by(&head).filter(|request| is_obeyed && request.target != *article.id());
        let locks = Lock::all_on(&head);
        if request.is_none() && locks.is_empty() || store.knows(article.key().short())? {
            continue;
        }
        locked.extend(locks.into_iter().map(|lock| (article.key(), lock)));
        if let Some(Withdrawal { target, supersedes, opens }) = request {
            let (target, reason) = (target.key(), if supersedes { Removal::Supersede } else { Removal::Cancel });
            if !matches!(store.fate(target.short())?, Fate::Held | Fate::Removed) {
                waiting.extend(opens.iter().map(|lock| (name(target, lock), reason)));
            } else if locks_on(store, target)?.iter().any(|lock| opens.contains(lock)) {
                changes.push(Change::Remove(target, reason));
            }
        }
    }
    for (key, lock) in locked {
        if let Some(reason) = waiting.remove(&name(key, &lock)).or(store.fact(WAITING, name(key, &lock))?) {
            changes.extend([Change::Remove(key, reason), Change::fact(WAITING, name(key, &lock), None::<&()>)]);
        }
    }
    changes.extend(waiting.iter().map(|(name, reason)| Change::fact(WAITING, name, Some(reason))));
    Ok(changes)
}

fn locks_on(store: &Arc<Store>, key: Key) -> Result<Vec<Lock>> {
    let view = store.view(Scope::of(Edition::Raw));
    match view.find(key.short())?.map(|found| view.read(found.handle)) {
        None | Some(Err(Error::Damaged(_))) => Ok(Vec::new()),
        Some(stored) => Ok(Lock::all_on(&Head::parse(&stored?.bytes))),
    }
}
