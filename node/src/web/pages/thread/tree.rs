//! A thread's shape: who answers whom, and what the visitor has not read.

use std::collections::HashSet;

use compeer_protocol::{
    MessageId, ShortKey,
    thread::{Missing, arrange},
};
use compeer_store::search::Relative;

/// A thread's articles and gaps, with each parent before its replies. They name each other by their positions here.
pub(super) struct Tree(pub(super) Vec<Branch>);

pub(super) struct Branch {
    /// The id as the replies write it.
    pub(super) id: String,
    /// This is `None` for a gap: replies name an article that the visitor cannot see.
    pub(super) article: Option<MessageId>,
    /// The articles are numbered from 1, and the gaps not at all.
    pub(super) number: usize,
    pub(super) depth: usize,
    pub(super) parent: Option<usize>,
    pub(super) replies: Vec<usize>,
    pub(super) has_inferred_parent: bool,
    pub(super) is_unread: bool,
}

impl Tree {
    pub(super) fn of(relatives: &[Relative], unread: &HashSet<ShortKey>) -> Self {
        let references: Vec<_> =
            relatives.iter().map(|article| (article.id.as_str(), article.references().collect())).collect();
        let mut branches: Vec<Branch> = Vec::new();
        let mut ancestors = Vec::new();
        let mut number = 0;
        for (position, place) in arrange(&references, Missing::Parents).into_iter().enumerate() {
            ancestors.truncate(place.depth);
            let parent: Option<usize> = ancestors.last().copied();
            ancestors.push(position);
            if let Some(parent) = parent {
                branches[parent].replies.push(position);
            }
            let article = place.article.map(|index| &relatives[index]);
            number += usize::from(article.is_some());
            branches.push(Branch {
                id: place.id.into(),
                article: article.map(|article| article.id.clone()),
                number,
                depth: place.depth,
                parent,
                replies: Vec::new(),
                has_inferred_parent: article.is_some_and(|article| article.has_inferred_parent),
                is_unread: article.is_some_and(|article| unread.contains(&article.id.key().short())),
            });
        }
        Self(branches)
    }

    pub(super) fn first_unread_from(&self, position: usize) -> Option<usize> {
        (position..self.0.len()).find(|&position| self.0[position].is_unread)
    }

    pub(super) fn unread_count(&self) -> usize {
        self.0.iter().filter(|branch| branch.is_unread).count()
    }
}
