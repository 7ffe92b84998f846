//! Undoes removals that were made only because of a notice.

use compeer_protocol::Key;
use compeer_store::{Change, Result};

use super::editor::Editor;
use crate::{base::host::now, curation::curator::Curator};

/// Serves again, or takes again, the articles that only a notice had removed.
pub(super) fn lift(editor: &Editor, curator: &mut Curator, keys: &[Key]) -> Result<()> {
    let store = editor.store();
    for &key in keys {
        if let Some(copy) = store.withheld_copy(key)? {
            curator.read_and_commit(vec![copy])?;
        }
    }
    store.change(keys.iter().map(|&key| Change::Lift(key)).collect(), now())?;
    if !keys.is_empty() {
        editor.wanted_again.raise();
    }
    Ok(())
}
