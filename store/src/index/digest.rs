//! What the index needs from an article's text. It is worked out before any lock is taken.

use compeer_protocol::{
    Article, ContentPrefix, MessageId,
    article::{Lock, Overview},
    keeping::Outline,
};

use super::bars::CancelRequest;
use crate::archive::record::{OUTLINE_CONTENT, Origin};

#[derive(Debug, Clone)]
pub(crate) struct Digest {
    pub(crate) content: ContentPrefix,
    pub(crate) overview: Overview<'static>,
    pub(crate) locks: Vec<Lock>,
    pub(crate) request: Option<CancelRequest>,
}

impl Digest {
    pub(crate) fn of(article: &Article, id: &MessageId, origin: &Origin) -> Self {
        let head = article.head();
        Self {
            content: article.content_hash().prefix(),
            overview: Overview::of(&head, id),
            locks: Lock::all_on(&head),
            request: CancelRequest::of(article.key().short(), &head, origin),
        }
    }

    /// An outline has no text that could be compared or cancelled, and cancels nothing.
    pub(crate) fn of_outline(record: &Article, id: &MessageId) -> Self {
        let overview = Outline::overview_in_record(&record.head(), id);
        Self { content: OUTLINE_CONTENT.into(), overview, locks: Vec::new(), request: None }
    }
}
