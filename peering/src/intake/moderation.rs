//! Changes what is served of articles that are here already: takedowns, purges, and a new policy or index.

use std::collections::BTreeSet;

use compeer_protocol::Key;
use compeer_store::{Change, Removal, Result};

use super::{editor::Editor, lifting::lift, nocem};
use crate::{
    base::{host::now, settings::curation::Policy},
    curation::{curator::Curator, moves::Shifts, verdict::Ruling},
};

const MAX_VOLUMES_AT_ONCE: usize = 64;

/// Gives a verdict, and moves the articles that it bears on, with those that are like a banned author's.
pub(super) fn rule(editor: &Editor, give: impl FnOnce(&mut Curator) -> Result<()>) -> Result<()> {
    let ruled = editor.curate(give);
    editor.verdicts_changed.raise();
    ruled?;
    // A longer queue comes from a backfill, and the operator is not to wait for that.
    let volumes = editor.unreviewed();
    if volumes.len() <= MAX_VOLUMES_AT_ONCE {
        editor.review(&volumes)?;
    }
    Ok(())
}

/// Works out what a policy would move, and with `apply` moves it.
pub(super) fn try_policy(editor: &Editor, policy: &Policy, apply: bool) -> Result<Shifts> {
    if *policy == *editor.applied_policy() {
        return Ok(Shifts::new());
    }
    editor.store().check_room_for_second_index()?;
    let mut candidate = Curator::gather(editor.store(), policy.clone())?;
    let shifts = candidate.shifts()?;
    if apply {
        install(editor, candidate)?;
    }
    Ok(shifts)
}

/// Puts a curator that has been gathered beside the present one in its place, and moves what it finds misplaced.
fn install(editor: &Editor, mut candidate: Curator) -> Result<()> {
    // The slow steps come before the turn, and leave it only the articles of the last moment.
    candidate.catch_up()?;
    candidate.flush()?;
    candidate.catch_up()?;
    let mut turn = editor.take_turn();
    candidate.enact()?;
    turn.replace_curator(candidate);
    editor.end_turn_and_clear_backlog(turn)?;
    editor.consult(|curator| curator.discard_other_tables())
}

pub(super) fn begin_purge(editor: &Editor, key: Key) -> Result<()> {
    editor.curate(|_curator| editor.store().begin_purge(key, now()))
}

/// Makes these the verdicts and takedowns of trusted members, and undoes any earlier ones that are not among them.
pub(super) fn obey_trusted(editor: &Editor, rulings: Vec<Ruling>, takedowns: &BTreeSet<Key>) -> Result<()> {
    let store = editor.store();
    if store.is_read_only() {
        return Ok(());
    }
    editor.curate(|curator| {
        let mut lapsed = nocem::without_listed(store, store.withheld()?, takedowns)?;
        lapsed.retain(|key| !takedowns.contains(key));
        lift(editor, curator, &lapsed)?;
        let mut changes = Vec::new();
        for &key in takedowns {
            if !store.is_taken_down(key.short())? {
                changes.push(Change::Remove(key, Removal::Notice));
            }
        }
        store.change(changes, now())?;
        curator.trust(rulings)
    })
}

/// The old index and the old evidence serve until the new ones are whole.
pub(super) fn reindex(editor: &Editor) -> Result<()> {
    let store = editor.store();
    store.reindex(now())?;
    // The ledger has been cleared, and feeds save their positions there again when they wake.
    editor.news.raise();
    if store.is_read_only() {
        editor.take_turn().close_curator();
    }
    let has_old_evidence = editor.consult(|curator| Ok(curator.is_older_than_index()))?;
    if !has_old_evidence {
        return Ok(());
    }
    let mut candidate = Curator::gather(store, Policy::clone(&editor.applied_policy()))?;
    candidate.shifts()?;
    install(editor, candidate)
}
