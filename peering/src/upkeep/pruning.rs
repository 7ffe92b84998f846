//! Takes away what floods of cross-posts have left.

use compeer_store::{Overgrowth, Result};

use crate::{base::host::now, intake::site::Site};

/// Each may be in 500 groups, and intake waits while they are taken out.
const ARTICLES_AT_ONCE: usize = 16;

impl Site {
    /// Finds the articles and group names of floods. With `apply`, takes those texts down and forgets the names.
    pub fn prune_groups(&self, apply: bool) -> Result<Overgrowth> {
        let _alone = self.upkeep.lock();
        let mut found = self.store().overgrowth()?;
        if !apply {
            return Ok(found);
        }
        for keys in found.articles.chunks(ARTICLES_AT_ONCE) {
            self.curate(|curator| {
                self.store().remove_texts(keys, now())?;
                self.serve_successors(curator, &[]);
                curator.update()
            })?;
        }
        found.groups = self.store().forget_groups(&found.groups, now())?;
        self.lifted.raise();
        Ok(found)
    }
}
