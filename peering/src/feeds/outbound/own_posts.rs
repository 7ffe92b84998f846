//! What NNTP peers have made of this node's own posts. Whoever wrote one wants to know that it went no further.

use compeer_protocol::{MessageId, PathName, Time};
use compeer_store::Result;
use serde::{Deserialize, Serialize};

use super::{backlog::Verdict, offer::Outgoing, outfeeds::Outfeeds};
use crate::{base::host::now, intake::site::Site};

/// For each peer, so many of the last refused posts are remembered, and as many that it took.
const MAX_REMEMBERED: usize = 256;
const REFUSAL_SHOWN_FOR_S: i64 = 14 * Time::DAY_S;

/// A post of this node that a peer would not take.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RefusedPost {
    /// Which post.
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
    /// The peer has it.
    Taken,
    /// The peer would not take it.
    Refused {
        /// The peer's answer.
        reason: String,
    },
    /// The feed has not got it there yet.
    Waiting {
        /// Why the feed is held up, if it is.
        error: Option<String>,
    },
    /// The peer's groups, edition or size limit leave it out.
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

impl Site {
    fn answers_of(&self, peer: &PathName) -> Result<Answers> {
        Ok(self.store().note(&note_name(peer))?.unwrap_or_default())
    }

    /// Remembers a peer's verdicts on this node's own posts, and logs the refusals.
    pub(super) fn note_answers(&self, peer: &PathName, articles: &[Outgoing<'_>]) -> Result<()> {
        if articles.iter().all(|article| article.poster.is_none()) {
            return Ok(());
        }
        // A feed and its peer's jobs share the note.
        let _changing = self.ordering.lock();
        let mut answers = self.answers_of(peer)?;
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
                    let post =
                        RefusedPost { id: id.clone(), poster: poster.clone(), reason: reason.clone(), time: now() };
                    answers.refused.push(post);
                }
                Some(Verdict::Later | Verdict::Withheld) | None => {}
            }
        }
        answers.taken.drain(..answers.taken.len().saturating_sub(MAX_REMEMBERED));
        answers.refused.drain(..answers.refused.len().saturating_sub(MAX_REMEMBERED));
        self.store().set_note(&note_name(peer), &answers)
    }
}

impl Outfeeds {
    /// This node's posts that a peer has refused in the last 14 days, and has not taken since. The oldest comes first.
    pub fn refused_posts(&self, peer: &PathName) -> Result<Vec<RefusedPost>> {
        let mut refused = self.site.answers_of(peer)?.refused;
        refused.retain(|post| post.time.plus(REFUSAL_SHOWN_FOR_S) > now());
        Ok(refused)
    }

    /// How a post that has just been made stands with a peer.
    pub fn fate_of_post(&self, peer: &PathName, id: &MessageId) -> Result<PostFate> {
        // An answer is noted before the feed moves on, so in this order no answer is missed.
        let feed = self.status(peer)?;
        let answers = self.site.answers_of(peer)?;
        if let Some(post) = answers.refused.into_iter().find(|post| post.id == *id) {
            return Ok(PostFate::Refused { reason: post.reason });
        }
        Ok(match feed {
            _ if answers.taken.contains(id) => PostFate::Taken,
            Some(feed) if feed.backlog > 0 => PostFate::Waiting { error: feed.tallies.error },
            _ => PostFate::Withheld,
        })
    }
}
