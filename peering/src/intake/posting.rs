//! Posts by this node's own users.

use std::sync::Arc;

use bytesize::ByteSize;
use compeer_protocol::{
    Article, Edition, Grade, GroupName, MessageId, Route, Scope, Source,
    article::{BadPost, Injector},
    mesh::Identity,
};
use compeer_store::{Arrival, Origin, Outcome, Posting};

use super::site::{IntakeError, Site};
use crate::base::host::{now, random};

/// Who posts.
#[derive(Debug, Clone, Copy)]
pub enum Poster<'a> {
    /// May also create groups by posting to them.
    Operator,
    /// By its name.
    Account(&'a str),
    /// Whoever can send mail to it, and so is not taken to be in good standing.
    Gateway,
}

/// Why a post did not go in.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum PostError {
    #[error(transparent)]
    Bad(#[from] BadPost),
    #[error("it is over {0}")]
    TooLarge(ByteSize),
    #[error("none of its groups is carried here; the operator can list one with `compeer group add`")]
    NoGroup,
    #[error("{0} takes no posts")]
    Closed(GroupName),
    #[error("{0} is moderated, and the post has no Approved header")]
    Unapproved(GroupName),
    #[error("its Message-ID has been used")]
    Duplicate,
    #[error("this node does not take articles that ask not to be archived")]
    Declined,
    #[error(transparent)]
    Intake(#[from] IntakeError),
}

impl Site {
    /// Injects a post, and returns once it is durable.
    pub fn post(&self, text: Vec<u8>, poster: Poster<'_>, identity: &Identity) -> Result<MessageId, PostError> {
        let settings = self.settings();
        // No account can have a name with brackets.
        let (account, grade) = match poster {
            Poster::Account(name) => (name, Grade::Good),
            Poster::Operator => ("(operator)", Grade::Good),
            Poster::Gateway => ("(mail)", Grade::Mixed),
        };
        let secret = identity.secret_for("compeer posting 1");
        let article = Injector { node: &settings.name, account, secret, nonce: random(), now: now() }.inject(text)?;
        let max_bytes = settings.limits.sizes().in_groups(article.groups());
        if article.bytes().len() > max_bytes {
            return Err(PostError::TooLarge(ByteSize(max_bytes as u64)));
        }
        self.check_groups(&article, poster)?;
        if self.store().knows(article.key().short()).map_err(IntakeError::from)? {
            return Err(PostError::Duplicate);
        }
        let may_list = if let Poster::Operator = poster { "*" } else { "control.cancel" };
        let may_list = Scope::of(Edition::Raw).in_groups(&may_list.parse().expect("both are wildmats"));
        let origin = Origin { source: Source::new(Route::Post, account), live: true, grade };
        let id = article.id().clone();
        match self.admit(vec![Arrival::new(article, origin, Arc::new(may_list))])?[..] {
            [Outcome::Stored] => Ok(id),
            [Outcome::Declined] => Err(PostError::Declined),
            [Outcome::Duplicate | Outcome::Variant | Outcome::Preferred | Outcome::Removed] => {
                Err(PostError::Duplicate)
            }
            _ => {
                let cause = "this node has no room just now for further group names or article numbers";
                Err(IntakeError::from(compeer_store::Error::Refused(cause.into())).into())
            }
        }
    }

    fn check_groups(&self, article: &Article, poster: Poster<'_>) -> Result<(), PostError> {
        let (view, head) = (self.store().view(Scope::of(Edition::Raw)), article.head());
        let needs_approval = head.get("Approved").is_none() && head.get("Control").is_none();
        let mut is_carried = false;
        for name in article.groups() {
            let is_reserved =
                ["junk", "poster"].contains(&name.as_str()) || name.as_str().split('.').next() == Some("control");
            match view.group(name.as_str()).map(|group| group.listing.posting) {
                _ if is_reserved => return Err(PostError::Closed(name.clone())),
                Some(Posting::Closed) => return Err(PostError::Closed(name.clone())),
                Some(Posting::Moderated) if needs_approval => return Err(PostError::Unapproved(name.clone())),
                Some(_) => is_carried = true,
                None => is_carried |= matches!(poster, Poster::Operator) && self.store().is_unlisted(name),
            }
        }
        if is_carried { Ok(()) } else { Err(PostError::NoGroup) }
    }
}
