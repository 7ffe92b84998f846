//! Changes what is served of articles that are here already: takedowns, purges, and a new policy or index.

use std::collections::BTreeSet;

use compeer_protocol::Key;
use compeer_store::{Change, Removal, Result};

use super::editor::Editor;
use crate::{
    base::{host::now, settings::curation::Policy},
    curation::{
        curator::{Curator, Shifts},
        verdict::Ruling,
    },
};

/// Works out what a policy would move, and with `apply` moves it. Intake waits only for the moving.
pub(super) fn try_policy(editor: &Editor, policy: &Policy, apply: bool) -> Result<Shifts> {
    if *policy == editor.applied_policy() {
        return Ok(Shifts::new());
    }
    let mut candidate = Curator::gather(editor.store(), policy.clone())?;
    let shifts = candidate.shifts()?;
    if apply {
        let mut turn = editor.take_turn();
        candidate.enact()?;
        turn.replace_curator(candidate);
        turn.curate(Curator::take_over)?;
    }
    Ok(shifts)
}

pub(super) fn begin_purge(editor: &Editor, key: Key) -> Result<()> {
    editor.curate(|curator| {
        editor.store().begin_purge(key, now())?;
        curator.update()
    })
}

/// Makes these the verdicts and takedowns of trusted members, and undoes any earlier ones that are not among them.
pub(super) fn obey_trusted(editor: &Editor, rulings: Vec<Ruling>, takedowns: &BTreeSet<Key>) -> Result<()> {
    let store = editor.store();
    if store.is_read_only() {
        return Ok(());
    }
    editor.curate(|curator| {
        let mut changes = Vec::new();
        let lapsed: Vec<_> = store.withheld()?.into_iter().filter(|key| !takedowns.contains(key)).collect();
        for &key in &lapsed {
            if let Some(copy) = store.withheld_copy(key)? {
                curator.commit(vec![copy])?;
            }
            changes.push(Change::Lift(key));
        }
        for &key in takedowns {
            if !store.is_taken_down(key.short())? {
                changes.push(Change::Remove(key, Removal::Notice));
            }
        }
        store.change(changes, now())?;
        if !lapsed.is_empty() {
            editor.wanted_again.raise();
        }
        curator.trust(rulings)?;
        curator.update()
    })
}

pub(super) fn reindex(editor: &Editor) -> Result<()> {
    let mut turn = editor.take_turn();
    turn.close_curator();
    editor.store().reindex(now())?;
    turn.open_curator()
}
