//! Finds the articles that are in another edition than the graph says, and moves them.

use std::collections::{BTreeMap, BTreeSet};

use compeer_protocol::Edition;
use compeer_store::{Change, Found, Result};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{
    backlog::{MAX_TOUCHED, SLICE},
    curator::{Curator, title},
    rows::ArticleId,
};
use crate::base::host::now;

const EXAMPLES: usize = 5;

/// Articles that a policy would move from one edition to another.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Shift {
    /// The narrowest edition that holds the articles now.
    pub from: Edition,
    /// The narrowest edition that would hold them under the policy.
    pub to: Edition,
    /// The number of articles.
    pub articles: u64,
    /// The Message-ID and subject of a few of them.
    pub examples: Vec<String>,
}

/// All that a policy would change.
pub type Shifts = Vec<Shift>;

/// An article that is not in the edition that it belongs in.
struct Misplaced {
    found: Found,
    due: Edition,
}

impl Curator {
    /// Ends the reprieves that have run out by `now`, or with `None` all. The demotions are left in the backlog.
    pub(crate) fn end_reprieves(&mut self, now: Option<Instant>) {
        self.backlog.demoted.extend(self.graph.reprieves.end(now));
    }

    /// Whether there are articles that may be in the wrong edition, and have not been looked at.
    pub(super) fn has_unsifted(&self) -> bool {
        !self.graph.touched.is_empty() || !self.backlog.demoted.is_empty() || self.progress.sweep_from.is_some()
    }

    /// Whether so few articles wait to be moved that one slice can deal with them and some more.
    pub(crate) fn has_little_to_move(&self) -> bool {
        self.graph.touched.len() < SLICE / 2 && self.backlog.misplaced.is_empty()
    }

    /// Does one slice of the work. All misplaced articles are found before any is moved, so that promoted ones draw
    /// their numbers oldest first.
    pub(super) fn move_some(&mut self) -> Result<()> {
        if self.backlog.misplaced.len() < MAX_TOUCHED {
            self.sift_some()?;
        }
        if !self.has_unsifted() || self.backlog.misplaced.len() >= MAX_TOUCHED {
            self.move_oldest()?;
        }
        Ok(())
    }

    /// Looks at a slice of the articles that may be in the wrong edition, and notes those that are.
    fn sift_some(&mut self) -> Result<()> {
        for _ in 0..SLICE {
            // Each is crossed off only after it has been dealt with, so that an error loses none.
            if let Some(&id) = self.graph.touched.first() {
                self.sift(id)?;
                self.graph.touched.remove(&id);
            } else if let Some(&author) = self.backlog.demoted.first() {
                self.graph.touched.extend(self.graph.tables.articles_of(author)?);
                self.backlog.demoted.remove(&author);
            } else if let Some(id) = self.progress.sweep_from {
                self.sift(id)?;
                self.progress.sweep_from = Some(ArticleId(id.0 + 1)).filter(|next| next.0 < self.article_count());
                self.has_unsaved_sweep = true;
            } else {
                break;
            }
        }
        Ok(())
    }

    fn sift(&mut self, id: ArticleId) -> Result<()> {
        if let Some(Misplaced { found, .. }) = self.misplacement(id)? {
            self.backlog.misplaced.insert((found.day, found.handle, id));
        }
        Ok(())
    }

    fn move_oldest(&mut self) -> Result<()> {
        let oldest: Vec<_> = self.backlog.misplaced.iter().take(SLICE).copied().collect();
        let mut moves = Vec::new();
        let mut seen = BTreeSet::new();
        for &(_, _, id) in &oldest {
            // An article comes twice if another copy of it has been preferred since it was first found.
            let is_first_time = seen.insert(id);
            if is_first_time && let Some(Misplaced { found, due }) = self.misplacement(id)? {
                moves.push(Change::Move(found.key, due));
            }
        }
        self.store.change(moves, now())?;
        for article in &oldest {
            self.backlog.misplaced.remove(article);
        }
        // Since catching up, the log has gained only these moves, which the curator need not follow.
        self.progress.mark = self.store.last_mark();
        Ok(())
    }

    fn misplacement(&mut self, id: ArticleId) -> Result<Option<Misplaced>> {
        let Some(found) = self.find_in_store(id)? else { return Ok(None) };
        let due = self.graph.place(id)?;
        Ok((due != found.edition).then_some(Misplaced { found, due }))
    }

    fn article_count(&self) -> u64 {
        self.graph.tables.article_count()
    }

    /// What this curator would move if it took over. This looks at every article, so that taking over need not.
    pub(crate) fn shifts(&mut self) -> Result<Shifts> {
        // The articles that have come since the table was made are not on trial yet.
        for id in self.graph.touched.clone() {
            self.graph.tables.trim_caches();
            self.graph.update_trial(id)?;
        }
        self.review_all()?;
        let mut shifts = BTreeMap::new();
        let mut to_move = BTreeSet::new();
        for id in (0..self.article_count()).map(ArticleId) {
            self.graph.tables.trim_caches();
            let Some(Misplaced { found, due }) = self.misplacement(id)? else { continue };
            let empty = Shift { from: found.edition, to: due, articles: 0, examples: Vec::new() };
            let shift = shifts.entry((found.edition, due)).or_insert(empty);
            shift.articles += 1;
            if shift.examples.len() < EXAMPLES {
                shift.examples.extend(title(&self.view, found.key)?);
            }
            if to_move.len() < MAX_TOUCHED {
                to_move.insert(id);
            }
        }
        self.progress.sweep_from = (to_move.len() == MAX_TOUCHED).then_some(ArticleId(0));
        self.graph.touched = to_move;
        self.has_unsaved_sweep = true;
        Ok(shifts.into_values().collect())
    }
}
