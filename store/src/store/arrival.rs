//! An article on its way into the store, and the possible outcomes of committing it.

use std::sync::Arc;

use compeer_protocol::{Article, ContentPrefix, Edition, Grade, Scope, Source, keeping::Outline};

use crate::{
    archive::record::{Kind, Numbers, OUTLINE_CONTENT, Origin},
    index::digest::Digest,
};

/// An article to be committed.
#[derive(Debug, Clone)]
pub struct Arrival {
    pub(super) article: Article,
    pub(crate) digest: Digest,
    pub(super) origin: Origin,
    /// The narrowest edition that is to hold the article.
    pub edition: Edition,
    pub(super) may_list: Arc<Scope>,
    /// The numbers that the article had on another server, and asks to keep.
    pub(super) old_numbers: Numbers,
    /// Whether this is the store's own copy of an article that a notice had removed.
    pub(crate) is_restored: bool,
    /// The kind of record that this copy is to have, if it is to be served in place of another.
    pub(super) replaces_as: Option<Kind>,
}

impl Arrival {
    /// Prepares an article for committing. Those of its groups that are new here and in `may_list` will be listed.
    pub fn new(article: Article, origin: Origin, may_list: Arc<Scope>) -> Self {
        Self {
            digest: Digest::of(&article, article.id(), &origin),
            article,
            origin,
            edition: Edition::Pur,
            may_list,
            old_numbers: Numbers::default(),
            is_restored: false,
            replaces_as: None,
        }
    }

    /// Prepares an outline for committing, unless it is malformed. It lists no group.
    pub fn of_outline(outline: &Outline, source: Source) -> Option<Self> {
        let record = outline.to_record()?;
        Some(Self {
            digest: Digest::of_outline(&record, record.id()),
            article: record,
            origin: Origin { source, live: false, grade: Grade::Mixed },
            edition: outline.edition,
            may_list: Arc::new(Scope::nothing()),
            old_numbers: Numbers::default(),
            is_restored: false,
            replaces_as: None,
        })
    }

    pub(super) fn is_outline(&self) -> bool {
        *self.digest.content.as_bytes() == OUTLINE_CONTENT
    }

    /// Asks for the numbers in the article's `Xref` header. It gets those that have never meant another article here.
    pub fn keeping_numbers(mut self) -> Self {
        self.old_numbers = Numbers(self.article.head().xref_numbers());
        self
    }

    /// Asks for this copy to be served in place of a held one that differs, as the operator's own choice.
    pub fn preferred(self) -> Self {
        Self { replaces_as: Some(Kind::Preferred), ..self }
    }

    /// Asks for this copy to be served in place of a held one that differs, because it wins by the rule.
    pub fn chosen(self) -> Self {
        Self { replaces_as: Some(Kind::Chosen), ..self }
    }

    /// The hash that tells this copy from the article's others.
    pub fn content(&self) -> ContentPrefix {
        self.digest.content
    }

    /// Whether this copy is from [`Store::withheld_copy`](super::state::Store::withheld_copy), and so may pass its tombstone.
    pub fn is_restored(&self) -> bool {
        self.is_restored
    }

    /// How the article reached this node.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The article itself.
    pub fn article(&self) -> &Article {
        &self.article
    }
}

/// What became of an [`Arrival`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// The article was new, and is now held.
    Stored,
    /// The same copy is held.
    Duplicate,
    /// Another copy is held; this one is kept beside it.
    Variant,
    /// Another copy was held; this one is served in its place.
    Preferred,
    /// The article's id has a tombstone, or this text has been cancelled.
    Removed,
    /// The article would take its source past its share of new group names, or a group past the last number.
    NoRoom,
    /// The operator's policy kept the article from the store.
    Declined,
}
