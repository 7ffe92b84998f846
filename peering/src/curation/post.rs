//! Reduces an article to the few facts that curation keeps about it.
//!
//! This file holds no rule. `rules.rs` finds whether the article is excluded, and `fingerprint.rs` what it may repeat.

use compeer_protocol::{
    Article, Day, Grade, GroupName, MessageId, Route, ShortKey, Time,
    article::{Decoded, Head},
};
use compeer_store::Origin;

use super::{
    author::{Id, Subject},
    fingerprint::{Fingerprint, fingerprints},
    rows::Coming,
    rules::{Content, Exclusion},
};
use crate::base::settings::curation::Policy;

/// What curation keeps about one article.
pub(super) struct Post {
    /// The article's author, the author's address and the injecting site, in that order. Verdicts name these.
    pub(super) subjects: [Id; 3],
    pub(super) day: Day,
    /// The article that this one answers.
    pub(super) parent: Option<ShortKey>,
    /// The grade of the best source that has offered the article.
    pub(super) grade: Grade,
    pub(super) exclusion: Option<Exclusion>,
    pub(super) fingerprints: Vec<Fingerprint>,
    pub(super) groups: Vec<GroupName>,
}

impl Post {
    pub(super) fn of(article: &Article, grade: Grade, policy: &Policy) -> Self {
        let decoded = Decoded::of_parsed(article);
        let head = decoded.head();
        let [author, address, site] = Subject::all_of(head);
        let mut post = Self {
            subjects: [author.id(), address.id(), site.id()],
            day: article.day(),
            parent: parent_of(head),
            grade,
            exclusion: None,
            fingerprints: Vec::new(),
            // An article in more groups is excluded, and needs no rows for them.
            groups: article.groups().iter().take(policy.max_groups as usize).cloned().collect(),
        };
        let content = Content::new(article, &decoded, site.text());
        if content.is_exempt(policy) {
            return post;
        }
        post.exclusion = content.exclusion(policy);
        // Control messages are not counted as repeats, because newsreaders give every cancel the same body.
        if head.get("Control").is_none() {
            post.fingerprints = fingerprints(article, content.body(), &author, policy);
        }
        post
    }
}

impl Coming {
    pub(super) fn of(origin: &Origin, arrived: Time) -> Self {
        let epoch_day = u32::try_from(arrived.0 / Time::DAY_S).unwrap_or_default();
        if origin.source.route() == Route::Post && origin.grade == Grade::Good {
            Self::Posted { epoch_day }
        } else if origin.live {
            Self::News { epoch_day }
        } else {
            Self::History
        }
    }
}

/// A parent that is only inferred from the subject is no evidence of who answers whom, and does not count here.
fn parent_of(head: &Head<'_>) -> Option<ShortKey> {
    let parent: MessageId = MessageId::all_in(&head.references()).next_back()?.parse().ok()?;
    Some(parent.key().short())
}
