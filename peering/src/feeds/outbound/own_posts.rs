//! What NNTP peers have made of this node's own posts. An author wants to know if a post went no further.

use compeer_protocol::{MessageId, PathName, Time};
use compeer_store::{Result, Store};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{backlog::Verdict, offer::Outgoing};
use crate::base::host::now;

/// For each peer, this many of the last posts that it refused are remembered, and as many that it took.
const MAX_REMEMBERED: usize = 256;
const REFUSAL_SHOWN_FOR_S: i64 = 14 * Time::DAY_S;

/// A post of this node that a peer would not take.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RefusedPost {
    /// The post's Message-ID.
    pub id: MessageId,
    /// The account that posted it.
    pub poster: String,
    /// The peer's answer.
    pub reason: String,
    /// When the peer refused it.
    pub time: Time,
}

/// How one post stands with a peer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum PostFate {
    /// The peer has the post.
    Taken,
    /// The peer would not take the post.
    Refused {
        /// The peer's answer.
        reason: String,
    },
    /// The feed has not delivered the post yet.
    Waiting {
        /// Why the feed is held up, if it is.
        error: Option<String>,
    },
    /// The peer's groups, edition or size limit leave the post out.
    Withheld,
}

/// A note in the ledger for each peer. Both lists have the oldest first.
#[derive(Default, Serialize, Deserialize)]
struct Answers {
    taken: Vec<MessageId>,
    refused: Vec<RefusedPost>,
}

fn note_name(peer: &PathName) -> String {
    format!("posts to {peer}")
}

fn answers_of(store: &Store, peer: &PathName) -> Result<Answers> {
    Ok(store.note(&note_name(peer))?.unwrap_or_default())
}

/// Remembers a peer's verdicts on this node's own posts, and logs the refusals.
pub(super) fn note_answers(store: &Store, peer: &PathName, articles: &[Outgoing<'_>]) -> Result<()> {
    if articles.iter().all(|article| article.poster.is_none()) {
        return Ok(());
    }
    // A feed and the jobs for the same peer share one note, and must not overwrite each other's changes to it.
    static CHANGING: Mutex<()> = Mutex::new(());
    let _changing = CHANGING.lock();
    let mut answers = answers_of(store, peer)?;
    for Outgoing { id, poster, verdict, .. } in articles {
        let Some(poster) = poster else { continue };
        match &**verdict {
            Some(Verdict::Accepted | Verdict::AlreadyHeld) => {
                answers.refused.retain(|post| post.id != *id);
                answers.taken.push(id.clone());
            }
            Some(Verdict::Rejected(reason)) => {
                tracing::warn!("{peer} refused the post {id} by {poster}: {reason}");
                answers.refused.retain(|post| post.id != *id);
                let post = RefusedPost { id: id.clone(), poster: poster.clone(), reason: reason.clone(), time: now() };
                answers.refused.push(post);
            }
            Some(Verdict::Later | Verdict::Withheld) | None => {}
        }
    }
    answers.taken.drain(..answers.taken.len().saturating_sub(MAX_REMEMBERED));
    answers.refused.drain(..answers.refused.len().saturating_sub(MAX_REMEMBERED));
    store.set_note(&note_name(peer), &answers)
}

pub(super) fn refused_posts(store: &Store, peer: &PathName) -> Result<Vec<RefusedPost>> {
    let mut refused = answers_of(store, peer)?.refused;
    refused.retain(|post| post.time.plus(REFUSAL_SHOWN_FOR_S) > now());
    Ok(refused)
}

/// What the peer has answered to a post, if it has been offered.
pub(super) fn answer_to(store: &Store, peer: &PathName, id: &MessageId) -> Result<Option<PostFate>> {
    let answers = answers_of(store, peer)?;
    if let Some(post) = answers.refused.into_iter().find(|post| post.id == *id) {
        return Ok(Some(PostFate::Refused { reason: post.reason }));
    }
    Ok(answers.taken.contains(id).then_some(PostFate::Taken))
}
