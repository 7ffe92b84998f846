//! Posts by this node's own users.

use std::sync::Arc;

use bytesize::ByteSize;
use compeer_protocol::{
    Article, Edition, Grade, GroupName, MessageId, Route, Scope, Source,
    article::{BadPost, Injector},
    mesh::Identity,
};
use compeer_store::{Arrival, Origin, Outcome, Posting, Store};

use super::pipeline::{IntakeError, Pipeline};
use crate::base::{
    host::{now, random},
    settings::in_force::Settings,
};

/// Who makes a post.
#[derive(Debug, Clone, Copy)]
pub enum Poster<'a> {
    /// The node's operator, who may also create a group by posting to it.
    Operator,
    /// The account with this name.
    Account(&'a str),
    /// The mail gateway. Anybody can send mail to it, so its posts get no good grade.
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

/// Adds the headers of an injection to a post, checks it, and returns once it is durable.
pub(super) fn post(
    pipeline: &Pipeline,
    store: &Arc<Store>,
    settings: &Settings,
    text: Vec<u8>,
    poster: Poster<'_>,
    identity: &Identity,
) -> Result<MessageId, PostError> {
    // An account's name cannot have brackets, so no account can pass for the operator or the gateway.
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
    check_groups(store, &article, poster)?;
    if store.knows(article.key().short()).map_err(IntakeError::from)? {
        return Err(PostError::Duplicate);
    }
    let may_create = if let Poster::Operator = poster { "*" } else { "control.cancel" };
    let may_create = Scope::of(Edition::Raw).in_groups(&may_create.parse().expect("both are wildmats"));
    let origin = Origin { source: Source::new(Route::Post, account), live: true, grade };
    let id = article.id().clone();
    let outcomes = pipeline.admit(vec![Arrival::new(article, origin, Arc::new(may_create))].into())?;
    match outcomes[..] {
        [Outcome::Stored] => Ok(id),
        [Outcome::Declined] => Err(PostError::Declined),
        [Outcome::Duplicate | Outcome::Variant | Outcome::Preferred | Outcome::Removed] => Err(PostError::Duplicate),
        _ => {
            let cause = "this node has no room just now for further group names or article numbers";
            Err(IntakeError::from(compeer_store::Error::Refused(cause.into())).into())
        }
    }
}

/// At least one of a post's groups must be carried here, and none may be closed to it.
fn check_groups(store: &Arc<Store>, article: &Article, poster: Poster<'_>) -> Result<(), PostError> {
    let view = store.view(Scope::of(Edition::Raw));
    let head = article.head();
    let needs_approval = head.get("Approved").is_none() && head.get("Control").is_none();
    let mut is_carried = false;
    for name in article.groups() {
        if ["junk", "poster"].contains(&name.as_str()) || name.as_str().split('.').next() == Some("control") {
            return Err(PostError::Closed(name.clone()));
        }
        match view.group(name.as_str()).map(|group| group.listing.posting) {
            Some(Posting::Closed) => return Err(PostError::Closed(name.clone())),
            Some(Posting::Moderated) if needs_approval => return Err(PostError::Unapproved(name.clone())),
            Some(_) => is_carried = true,
            None => is_carried |= matches!(poster, Poster::Operator) && store.is_unlisted(name),
        }
    }
    if is_carried { Ok(()) } else { Err(PostError::NoGroup) }
}
