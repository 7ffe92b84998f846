//! Counts what each source has given, and takes back what only one source has.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use compeer_protocol::{Article, Edition, Scope, ShortKey, Source};
use compeer_store::{Advance, Arrival, Change, Error, GivenCopy, Origin, Result, Store, follow::Follower};
use serde::{Deserialize, Serialize};

use super::{choosing::serve_best, editor::Editor};
use crate::{base::host::now, curation::curator::Curator};

const ARTICLES_IN_A_TURN: usize = 1024;

/// How much one source has given of what is held.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceCounts {
    /// The articles of which the source has given a copy.
    pub articles: u64,
    /// Those of them that no other source has given.
    pub only: u64,
}

/// What undoing a source has taken back.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Undone {
    /// The articles that are gone, since no other source gave them.
    pub removed: u64,
    /// The differing copies that are gone, of articles that stay.
    pub variants: u64,
}

/// Gives `visit` the keys of all the articles that are held now, some at a time.
fn each_batch(
    store: &Arc<Store>,
    advance: Advance<'_>,
    mut visit: impl FnMut(Vec<ShortKey>) -> Result<()>,
) -> Result<()> {
    let view = store.view(Scope::of(Edition::Raw));
    let end = store.last_mark();
    let mut follower = Follower::after(Default::default()).up_to(end);
    while let Some(arrivals) = follower.next_arrivals(&view, ARTICLES_IN_A_TURN)? {
        if !advance(follower.position().record().0, end.record().0) {
            return Err(Error::Interrupted);
        }
        visit(arrivals.into_iter().map(|(_, found)| found.key).collect())?;
    }
    Ok(())
}

pub(super) fn count_sources(store: &Arc<Store>, advance: Advance<'_>) -> Result<BTreeMap<Source, SourceCounts>> {
    let mut counts = BTreeMap::<_, SourceCounts>::new();
    each_batch(store, advance, |keys| {
        for key in keys {
            let sources: BTreeSet<_> =
                store.given_copies(key)?.iter().flat_map(|copy| &copy.sources).map(Source::whole).collect();
            let is_only_one = sources.len() == 1;
            for source in sources {
                let counts = counts.entry(source).or_default();
                counts.articles += 1;
                counts.only += u64::from(is_only_one);
            }
        }
        Ok(())
    })?;
    Ok(counts)
}

/// If this is interrupted, running it again takes back the rest.
pub(super) fn undo(editor: &Editor, source: &Source, apply: bool, advance: Advance<'_>) -> Result<Undone> {
    let store = editor.store();
    let disowning = store.disowning(source);
    let mut undone = Undone::default();
    each_batch(store, advance, |keys| {
        let mut affected = Vec::new();
        for key in keys {
            let copies = store.given_copies(key)?;
            let doomed = copies.iter().filter(|copy| is_only_from(source, copy)).count();
            if doomed > 0 {
                affected.push(key);
                undone.removed += u64::from(doomed == copies.len());
                undone.variants += if doomed < copies.len() { doomed as u64 } else { 0 };
            }
        }
        if apply && !affected.is_empty() {
            editor.curate(|curator| take_back(editor, curator, source, &affected))?;
        }
        Ok(())
    })?;
    if apply {
        editor.change(vec![disowning])?;
        editor.curate(|curator| curator.forget_witness(source))?;
        editor.wanted_again.raise();
    }
    Ok(undone)
}

fn is_only_from(source: &Source, copy: &GivenCopy) -> bool {
    !copy.sources.is_empty() && copy.sources.iter().all(|giver| giver.whole() == *source)
}

/// The copies are looked at again, since others may have come before this turn began.
fn take_back(editor: &Editor, curator: &mut Curator, source: &Source, keys: &[ShortKey]) -> Result<()> {
    let store = editor.store();
    let (mut whole, mut staying, mut successors, mut changes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for &key in keys {
        let (doomed, kept): (Vec<_>, Vec<_>) =
            store.given_copies(key)?.into_iter().partition(|copy| is_only_from(source, copy));
        if kept.is_empty() {
            whole.push(key);
            continue;
        }
        if doomed.iter().any(|copy| copy.is_served) {
            successors.extend(successor(store, key, &kept)?);
        }
        changes.extend(doomed.iter().map(|copy| Change::Retract(key, copy.content)));
        staying.push(key);
    }
    if !successors.is_empty() {
        curator.read_and_commit(successors)?;
    }
    changes.push(Change::Undo(whole));
    store.change(changes, now())?;
    serve_best(editor, curator, staying).map(drop)
}

/// Prepares one of the copies that stay to be served.
fn successor(store: &Store, key: ShortKey, kept: &[GivenCopy]) -> Result<Option<Arrival>> {
    let readable =
        store.variants(key)?.into_iter().find(|variant| kept.iter().any(|copy| copy.content == variant.content));
    Ok(readable.and_then(|variant| {
        let origin = Origin { live: false, ..variant.stored.origin };
        let article = Article::parse(variant.stored.bytes).ok()?;
        Some(Arrival::new(article, origin, Arc::new(Scope::of(Edition::Raw))).chosen())
    }))
}
