//! Makes the demotion of an author's earlier articles wait, when new articles take the author below a threshold.
//!
//! An author who is answered just often enough crosses the threshold with every post. If each crossing moved all their
//! articles, those would be numbered and delivered again and again. New articles get no reprieve.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use tokio::time::Instant;

use super::rows::{ArticleId, AuthorNumber};

/// How long an author's first reprieve lasts, their second, and so on. One that ends in a pardon does not count.
const LENGTHS: [Duration; 4] =
    [Duration::from_secs(10), Duration::from_hours(1), Duration::from_hours(24), Duration::from_hours(30 * 24)];
/// The most authors whose reprieves, or whose past demotions, are kept in memory.
const MAX_AUTHORS: usize = 100_000;
/// The most articles that are remembered over all reprieves. Past that, a pardon looks at all of its author's articles.
const MAX_PLACED: usize = 500_000;

#[derive(Default)]
pub(super) struct Reprieves {
    running: BTreeMap<AuthorNumber, Reprieve>,
    /// How many of each author's reprieves have run out.
    demotions: BTreeMap<AuthorNumber, usize>,
    placed_count: usize,
}

struct Reprieve {
    ends: Instant,
    /// The author's articles that have been given an edition during the reprieve, unless they were too many.
    placed: Option<BTreeSet<ArticleId>>,
}

impl Reprieves {
    /// Starts a reprieve, and gives whether there was room for it.
    pub(super) fn grant(&mut self, author: AuthorNumber) -> bool {
        if self.running.len() >= MAX_AUTHORS {
            return false;
        }
        let demotions = self.demotions.get(&author).copied().unwrap_or_default();
        let ends = Instant::now() + LENGTHS[demotions.min(LENGTHS.len() - 1)];
        self.running.insert(author, Reprieve { ends, placed: Some(BTreeSet::new()) });
        true
    }

    pub(super) fn has(&self, author: AuthorNumber) -> bool {
        self.running.contains_key(&author)
    }

    pub(super) fn authors(&self) -> impl Iterator<Item = AuthorNumber> {
        self.running.keys().copied()
    }

    /// Notes that an article has been given an edition by its author's present rank.
    pub(super) fn note_placed(&mut self, author: AuthorNumber, article: ArticleId) {
        let Some(reprieve) = self.running.get_mut(&author) else { return };
        let Some(placed) = &mut reprieve.placed else { return };
        if self.placed_count < MAX_PLACED {
            self.placed_count += usize::from(placed.insert(article));
        } else {
            self.placed_count -= placed.len();
            reprieve.placed = None;
        }
    }

    /// Ends the reprieve of an author who has a rank again. Gives the only articles that may need promoting, if known.
    pub(super) fn pardon(&mut self, author: AuthorNumber) -> Option<BTreeSet<ArticleId>> {
        let placed = self.running.remove(&author)?.placed?;
        self.placed_count -= placed.len();
        Some(placed)
    }

    /// Ends the reprieves that have run out by `now`, or with `None` all of them. Gives their authors.
    pub(super) fn end(&mut self, now: Option<Instant>) -> Vec<AuthorNumber> {
        let ended: Vec<_> =
            self.running.extract_if(.., |_, reprieve| now.is_none_or(|now| reprieve.ends <= now)).collect();
        if self.demotions.len() >= MAX_AUTHORS {
            self.demotions.clear();
        }
        for (author, reprieve) in &ended {
            self.placed_count -= reprieve.placed.as_ref().map_or(0, BTreeSet::len);
            *self.demotions.entry(*author).or_default() += 1;
        }
        ended.into_iter().map(|(author, _)| author).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_demotion_makes_the_next_reprieve_longer_and_a_pardon_does_not() {
        let author = AuthorNumber(3);
        let mut reprieves = Reprieves::default();
        for length in LENGTHS.into_iter().chain([LENGTHS[3]]) {
            assert!(reprieves.grant(author));
            reprieves.note_placed(author, ArticleId(7));
            assert_eq!(reprieves.pardon(author), Some(BTreeSet::from([ArticleId(7)])));

            let before = Instant::now();
            assert!(reprieves.grant(author));
            assert_eq!(reprieves.end(Some(before + length / 2)), []);
            assert_eq!(reprieves.end(Some(Instant::now() + length)), [author]);
        }
    }
}
