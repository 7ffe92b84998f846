//! Removes the articles and group names that floods of cross-posts have left.

use compeer_store::{Overgrowth, Result};

use crate::{
    base::host::now,
    intake::{cancels::serve_successors, site::Site},
};

/// Intake waits while articles are taken out, and each may be in 500 groups, so only this many go in one turn.
const ARTICLES_AT_ONCE: usize = 16;

pub(super) fn prune_groups(site: &Site, apply: bool) -> Result<Overgrowth> {
    let _alone = site.long_work.begin();
    let store = site.store();
    let mut found = store.overgrowth()?;
    if !apply {
        return Ok(found);
    }
    for keys in found.articles.chunks(ARTICLES_AT_ONCE) {
        site.editor.curate(|curator| {
            store.remove_texts(keys, now())?;
            serve_successors(&site.editor, curator, &[]);
            Ok(())
        })?;
    }
    found.groups = store.forget_groups(&found.groups, now())?;
    site.editor.wanted_again.raise();
    Ok(found)
}
