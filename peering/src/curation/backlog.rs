//! What the curator has still to do. It is done in slices, so that articles are taken in between them.

use std::collections::BTreeSet;

use compeer_protocol::Day;
use compeer_store::Handle;

use super::{
    author::Id,
    rows::{ArticleId, AuthorNumber},
};

/// One slice of work deals with about this many articles.
pub(super) const SLICE: usize = 2048;
/// Once this many articles may need moving, it takes less memory to look at every article than to remember which.
pub(super) const MAX_TOUCHED: usize = 500_000;

#[derive(Default)]
pub(super) struct Backlog {
    /// The subjects whose verdicts may have changed since their articles were last judged.
    pub(super) unapplied_verdicts: BTreeSet<Id>,
    /// How far the work on one of those subjects has come.
    pub(super) retrial: Option<Retrial>,
    /// The authors whose reprieves have ended, and whose articles have not been looked at yet.
    pub(super) demoted: BTreeSet<AuthorNumber>,
    /// The articles that were found in the wrong edition, oldest first, which is the order in which they are moved.
    pub(super) misplaced: BTreeSet<(Day, Handle, ArticleId)>,
}

/// The articles that are still to be judged again, after the verdicts on one subject have changed.
pub(super) struct Retrial {
    pub(super) subject: Id,
    pub(super) authors: BTreeSet<AuthorNumber>,
    /// These are by an author who has already been taken from `authors`.
    pub(super) articles: Vec<ArticleId>,
}
