//! Obeys cancels, and serves the copy of an article that a cancelled text stood in the way of.
//!
//! Such a copy is called a successor. Typically it is the real article, and the cancelled text was a forgery of it.

use compeer_store::{Arrival, Result};

use super::{choosing::serve_best, editor::Editor};
use crate::{base::host::now, curation::curator::Curator};

/// Withdraws what these arrivals cancel. Gives for each arrival whether its own text has been cancelled.
pub(super) fn obey(editor: &Editor, curator: &mut Curator, arrivals: &[Arrival]) -> Result<Vec<bool>> {
    let store = editor.store();
    let before = store.last_mark();
    let are_cancelled = store.obey_cancels(arrivals, now())?;
    if store.last_mark() != before {
        serve_successors(editor, curator, arrivals);
        // A member may have the real article under a forgery's id.
        editor.wanted_again.raise();
    }
    Ok(are_cancelled)
}

/// Commits the successors that are due. `coming` are about to be committed. A failure is only logged, since it must
/// not stop intake.
pub(crate) fn serve_successors(editor: &Editor, curator: &mut Curator, coming: &[Arrival]) {
    if let Err(error) = commit_successors(editor, curator, coming) {
        tracing::warn!("a copy that a cancelled text stood in the way of is not served yet: {error}");
    }
}

/// This loops because a successor may itself be a cancel, whose target has a successor in turn.
fn commit_successors(editor: &Editor, curator: &mut Curator, coming: &[Arrival]) -> Result<()> {
    let store = editor.store();
    loop {
        let successors = store.successors(coming)?;
        if successors.is_empty() {
            return Ok(());
        }
        let before = store.last_mark();
        let are_cancelled = store.obey_cancels(&successors, now())?;
        let has_cancelled_more = store.last_mark() != before;
        let keys: Vec<_> = successors.iter().map(|successor| successor.article().key().short()).collect();
        let standing = successors.into_iter().zip(are_cancelled).filter(|(_, is_cancelled)| !is_cancelled);
        curator.read_and_commit(standing.map(|(successor, _)| successor).collect())?;
        serve_best(editor, curator, keys)?;
        if !has_cancelled_more {
            return Ok(());
        }
    }
}
