//! Remembers which NoCeM issuer has listed which article, so that distrusting an issuer undoes its notices.
//!
//! A listed article is removed in the same way as by a trusted member's takedown. It comes back once neither holds.

use std::collections::BTreeSet;

use compeer_protocol::Key;
use compeer_store::{Change, Removal, Result, Store};
use serde::{Deserialize, Serialize};

use super::{editor::Editor, lifting::lift};
use crate::base::host::now;

/// A fact of this topic is named by an article's key.
const TOPIC: &str = "nocem";
/// The issuers that were trusted when the listings were last put into force.
const ISSUERS: (&str, &str) = ("control", "nocem issuers");
/// This is set while a change of the trusted issuers is carried out. If that is interrupted, it is carried out again,
/// even if the operator has gone back to the old issuers meanwhile.
const UNFINISHED: (&str, &str) = ("control", "nocem unfinished");
const LISTINGS_IN_A_TURN: usize = 256;

/// The names of issuers, as the settings have them.
pub(crate) type Issuers = BTreeSet<String>;

#[derive(Serialize, Deserialize)]
struct Listing {
    key: Key,
    issuers: Issuers,
    /// Whether a trusted member has taken the article down too.
    is_taken_down: bool,
}

impl Listing {
    fn as_fact(&self) -> Change {
        Change::fact(TOPIC, self.key, Some(self))
    }
}

fn trusted_issuers(store: &Store) -> Result<Issuers> {
    Ok(store.fact(ISSUERS.0, ISSUERS.1)?.unwrap_or_default())
}

/// The changes by which a notice is obeyed. `issuers` are the trusted names that its signer goes by.
pub(crate) fn removals(store: &Store, issuers: &Issuers, keys: BTreeSet<Key>) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for key in keys {
        let is_removed = store.is_taken_down(key.short())?;
        let unlisted = Listing { key, issuers: Issuers::new(), is_taken_down: is_removed };
        let mut listing = store.fact(TOPIC, key)?.unwrap_or(unlisted);
        if !listing.issuers.is_superset(issuers) {
            listing.issuers.extend(issuers.iter().cloned());
            changes.push(listing.as_fact());
        }
        if !is_removed {
            changes.push(Change::Remove(key, Removal::Notice));
        }
    }
    Ok(changes)
}

/// Gives those of the withheld articles that no trusted issuer lists, and notes the members' takedowns in the listings.
pub(super) fn without_listed(store: &Store, withheld: Vec<Key>, takedowns: &BTreeSet<Key>) -> Result<Vec<Key>> {
    let trusted = trusted_issuers(store)?;
    let mut unlisted = Vec::new();
    let mut changes = Vec::new();
    for key in takedowns | &BTreeSet::from_iter(withheld) {
        let listing = store.fact::<Listing>(TOPIC, key)?;
        if listing.as_ref().is_none_or(|listing| listing.issuers.is_disjoint(&trusted)) {
            unlisted.push(key);
        }
        let is_taken_down = takedowns.contains(&key);
        if let Some(listing) = listing.filter(|listing| listing.is_taken_down != is_taken_down) {
            changes.push(Listing { is_taken_down, ..listing }.as_fact());
        }
    }
    store.change(changes, now())?;
    Ok(unlisted)
}

/// Undoes the notices of issuers that are no longer trusted, and obeys again those of issuers that are trusted again.
pub(crate) fn trust(editor: &Editor, trusted: &Issuers) -> Result<()> {
    let store = editor.store();
    let _alone = editor.trusting_issuers.lock();
    let is_unfinished = store.fact(UNFINISHED.0, UNFINISHED.1)?.unwrap_or(false);
    if store.is_read_only() || (!is_unfinished && trusted_issuers(store)? == *trusted) {
        return Ok(());
    }
    store.change(vec![Change::fact(UNFINISHED.0, UNFINISHED.1, Some(&true))], now())?;
    let withheld = BTreeSet::from_iter(store.withheld()?);
    let mut lifted = 0;
    for listings in store.facts::<Listing>(TOPIC)?.chunks(LISTINGS_IN_A_TURN) {
        let mut removals = Vec::new();
        let mut lapsed = Vec::new();
        for (_, Listing { key, issuers, is_taken_down }) in listings {
            let is_listed = !issuers.is_disjoint(trusted);
            if is_listed && !store.is_taken_down(key.short())? {
                removals.push(Change::Remove(*key, Removal::Notice));
            } else if !is_listed && !is_taken_down && withheld.contains(key) {
                lapsed.push(*key);
            }
        }
        editor.change(removals)?;
        editor.curate(|curator| lift(editor, curator, &lapsed))?;
        lifted += lapsed.len();
    }
    if lifted > 0 {
        tracing::warn!("NoCeM issuers that are no longer trusted had listed articles. No longer withheld: {lifted}");
    }
    let finished = Change::fact(UNFINISHED.0, UNFINISHED.1, None::<&bool>);
    store.change(vec![Change::fact(ISSUERS.0, ISSUERS.1, Some(trusted)), finished], now())
}
