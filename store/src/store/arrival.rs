//! Articles on their way in, and what becomes of each: duplicate, variant, or new and numbered.

use std::sync::Arc;

use compeer_protocol::{
    Article, Edition, Scope,
    article::{Lock, Overview},
};

use crate::{
    archive::record::{Numbers, Origin},
    index::bars::Request,
};

/// An article to be committed.
#[derive(Debug)]
pub struct Arrival {
    pub(super) article: Article,
    pub(crate) overview: Overview<'static>,
    pub(crate) locks: Vec<Lock>,
    pub(crate) request: Option<Request>,
    pub(super) origin: Origin,
    /// The narrowest edition that is to hold it.
    pub edition: Edition,
    pub(super) may_list: Arc<Scope>,
    /// From another server.
    pub(super) old_numbers: Numbers,
    /// It is this store's own copy of an article that was withheld.
    pub(crate) is_restored: bool,
    pub(super) is_preferred: bool,
}

impl Arrival {
    /// Those of its groups that are in `may_list`, and new here, are added to the list of groups.
    pub fn new(article: Article, origin: Origin, may_list: Arc<Scope>) -> Self {
        let head = article.head();
        Self {
            overview: Overview::of(&head, article.id()),
            locks: Lock::all_on(&head),
            request: Request::of(article.key().short(), &head, &origin),
            article,
            origin,
            edition: Edition::Pur,
            may_list,
            old_numbers: Numbers::default(),
            is_restored: false,
            is_preferred: false,
        }
    }

    /// Asks for the numbers in its `Xref` header. It gets those that have never meant another article here.
    pub fn keeping_numbers(mut self) -> Self {
        self.old_numbers = Numbers(self.article.head().xref_numbers());
        self
    }

    /// Has it served in place of a held copy that differs, if it is filed in the same groups.
    pub fn preferred(self) -> Self {
        Self { is_preferred: true, ..self }
    }

    /// Whether it is from [`Store::withheld_copy`](super::state::Store::withheld_copy), and so may pass its tombstone.
    pub fn is_restored(&self) -> bool {
        self.is_restored
    }

    /// How it came.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The article.
    pub fn article(&self) -> &Article {
        &self.article
    }
}

/// What became of an [`Arrival`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// It was new.
    Stored,
    /// The same copy is held.
    Duplicate,
    /// Another copy is held; this one is kept beside it.
    Variant,
    /// Another copy was held; this one is served in its place.
    Preferred,
    /// Its id has a tombstone, or this text has been cancelled.
    Removed,
    /// It would take its source past its share of new group names, or a group past the last number.
    NoRoom,
    /// The operator's policy kept it from the store.
    Declined,
}
