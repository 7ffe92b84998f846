//! Takes the articles that a peer offers (RFC 3977 section 6.3.2, and RFC 4644).

use std::{
    collections::VecDeque,
    fmt::Display,
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use compeer_protocol::{Article, Grade, MessageId, PathName, Route, ShortKey, Source, nntp::Block};
use compeer_store::{Arrival, Origin, Outcome, Result};
use foldhash::HashSet;
use tokio::time::Instant;

use crate::{
    base::settings::peer::NntpPeer,
    intake::{
        pipeline::{Batch, IntakeError, Submission},
        site::Site,
    },
};

/// One connection may have this many batches on their way to the disk. With half as many, it would often sit idle
/// until a turn has ended.
const MAX_SUBMITTED: usize = 16;

/// The command that an article came by.
#[derive(Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the commands' names")]
pub enum Offer {
    Ihave,
    TakeThis,
}

/// The receiving side of one connection. It writes responses, which must not be sent until their articles are durable.
///
/// So after writing some, either [`commit`](Self::commit) them, or [`submit`](Self::submit) them and later
/// [`collect`](Self::collect) them. Do not commit while anything is submitted.
pub struct Transit {
    site: Arc<Site>,
    /// The number by which this connection's claims are known.
    owner: u64,
    has_claimed: bool,
    batch: Batch,
    /// The response that has been written for each of the batch's arrivals.
    responses: Vec<Response>,
    /// The batches that are on their way to the disk, oldest first.
    submitted: VecDeque<Submitted>,
    /// The articles in `batch` and in `submitted`.
    keys: HashSet<ShortKey>,
}

/// Output that is held back until its batch is durable.
struct Submitted {
    submission: Submission,
    responses: Vec<Response>,
    out: Vec<u8>,
}

/// A response that accepts an article. If the commit refuses the article, its code is overwritten.
struct Response {
    /// Where the response starts in the output.
    at: usize,
    offer: Offer,
    key: ShortKey,
}

enum Need {
    Wanted,
    Later,
    Held,
}

impl Transit {
    /// The receiving side of a new connection.
    pub fn new(site: Arc<Site>) -> Self {
        static CONNECTIONS: AtomicU64 = AtomicU64::new(0);
        Self {
            site,
            owner: CONNECTIONS.fetch_add(1, Ordering::Relaxed),
            has_claimed: false,
            batch: Batch::default(),
            responses: Vec::new(),
            submitted: VecDeque::new(),
            keys: HashSet::default(),
        }
    }

    /// Whether the article has come on this connection, and waits for the commit.
    pub fn is_pending(&self, id: &MessageId) -> bool {
        !self.keys.is_empty() && self.keys.contains(&id.key().short())
    }

    fn need(&mut self, id: &MessageId, grade: Grade) -> Result<Need> {
        let key = id.key().short();
        if let Some(held) = self.site.store().grade(key)? {
            if held < grade {
                self.batch.better_offers.push((key, grade));
            }
            return Ok(Need::Held);
        }
        if self.site.store().knows(key)? {
            return Ok(Need::Held);
        }
        self.has_claimed = true;
        Ok(if self.site.claims.claim(key, self.owner, Instant::now()) { Need::Wanted } else { Need::Later })
    }

    /// Answers `CHECK`, from a peer of that grade.
    pub fn check(&mut self, id: &MessageId, grade: Grade, out: &mut Vec<u8>) -> Result<()> {
        let code = match self.need(id, grade)? {
            Need::Wanted => 238,
            Need::Later => 431,
            Need::Held => 438,
        };
        line(out, format_args!("{code} {id}"));
        Ok(())
    }

    /// Answers `IHAVE`, and gives whether the article is to follow.
    pub fn ihave(&mut self, id: &MessageId, grade: Grade, out: &mut Vec<u8>) -> Result<bool> {
        let need = self.need(id, grade)?;
        let response = match need {
            Need::Wanted => "335 Send it",
            Need::Later => "436 Another peer is sending it; try again later",
            Need::Held => "435 Already held",
        };
        line(out, response);
        Ok(matches!(need, Need::Wanted))
    }

    /// Takes an article for the next commit, and writes its response. `peer` is `None` if the settings no longer have one
    /// at the connection's address.
    pub fn take(
        &mut self,
        peer: Option<&(PathName, NntpPeer)>,
        offer: Offer,
        id: &MessageId,
        block: Block,
        out: &mut Vec<u8>,
    ) {
        match arrival(&self.site, peer, id, block) {
            Ok(arrival) => {
                let key = arrival.article().key().short();
                self.keys.insert(key);
                self.batch.arrivals.push(arrival);
                self.responses.push(Response { at: out.len(), offer, key });
                line(out, format_args!("{} {id}", if offer == Offer::Ihave { 235 } else { 239 }));
            }
            Err(reason) => {
                self.site.claims.lapse(id.key().short(), Instant::now());
                line(out, format_args!("{} {id} Refused: {reason}", if offer == Offer::Ihave { 437 } else { 439 }));
            }
        }
    }

    /// Commits the articles taken so far, and corrects the responses to those that were not stored.
    /// Gives false if the store has failed, and the connection must close.
    pub fn commit(&mut self, out: &mut Vec<u8>) -> bool {
        if !self.has_batch() {
            return true;
        }
        let responses = std::mem::take(&mut self.responses);
        let outcomes = self.site.admit_batch(std::mem::take(&mut self.batch));
        self.correct(responses, outcomes, out)
    }

    /// Sends the articles taken so far on their way to the disk. If any response must wait, this takes all of `out`.
    pub fn submit(&mut self, out: &mut Vec<u8>) {
        if !self.has_batch() && (self.submitted.is_empty() || out.is_empty()) {
            return;
        }
        let submission = self.site.submit_batch(std::mem::take(&mut self.batch));
        let responses = std::mem::take(&mut self.responses);
        self.submitted.push_back(Submitted { submission, responses, out: std::mem::take(out) });
    }

    /// Waits for the oldest submitted batch, and appends its output to `out`. The wait may be cancelled.
    /// Gives false if the store has failed, and the connection must close without sending anything more than `out`.
    pub async fn collect(&mut self, out: &mut Vec<u8>) -> bool {
        let Some(oldest) = self.submitted.front_mut() else { return true };
        let outcomes = oldest.submission.outcomes().await;
        let Submitted { responses, out: mut held_back, .. } = self.submitted.pop_front().expect("it was just seen");
        let is_stored = self.correct(responses, outcomes, &mut held_back);
        out.append(&mut held_back);
        if !is_stored {
            self.submitted.clear();
        }
        is_stored
    }

    /// Whether anything has been submitted and not yet collected.
    pub fn has_submitted(&self) -> bool {
        !self.submitted.is_empty()
    }

    /// Whether anything has been taken whose commit is not known to be over.
    pub fn has_uncommitted(&self) -> bool {
        self.has_batch() || self.has_submitted()
    }

    /// Whether the connection may read more before it has collected what is submitted.
    pub fn may_read_ahead(&self) -> bool {
        self.submitted.len() < MAX_SUBMITTED && !self.site.is_intake_crowded()
    }

    fn has_batch(&self) -> bool {
        !self.batch.arrivals.is_empty() || !self.batch.better_offers.is_empty()
    }

    /// Makes the responses in `out` agree with the outcomes of their commit. Gives false if that has failed.
    fn correct(
        &mut self,
        responses: Vec<Response>,
        outcomes: std::result::Result<Vec<Outcome>, IntakeError>,
        out: &mut Vec<u8>,
    ) -> bool {
        for response in &responses {
            self.keys.remove(&response.key);
        }
        let outcomes = match (outcomes, responses.first()) {
            (Ok(outcomes), _) => outcomes,
            (Err(_), None) => return true,
            (Err(error), Some(first)) => {
                tracing::error!("cannot store articles: {error}");
                out.truncate(first.at);
                line(out, "400 Articles cannot be stored just now; try again later");
                return false;
            }
        };
        let claims = &self.site.claims;
        for (Response { at, offer, key }, outcome) in responses.into_iter().zip(outcomes) {
            if outcome == Outcome::Stored {
                claims.release(key);
            } else {
                claims.lapse(key, Instant::now());
                out[at..at + 3].copy_from_slice(if offer == Offer::Ihave { b"437" } else { b"439" });
            }
        }
        true
    }
}

impl Drop for Transit {
    fn drop(&mut self) {
        if self.has_claimed {
            self.site.claims.lapse_all(self.owner, Instant::now());
        }
    }
}

fn line(out: &mut Vec<u8>, text: impl Display) {
    write!(out, "{text}\r\n").expect("writing to memory cannot fail");
}

fn arrival(
    site: &Site,
    peer: Option<&(PathName, NntpPeer)>,
    id: &MessageId,
    block: Block,
) -> std::result::Result<Arrival, String> {
    let (name, peer) = peer.ok_or("this address is no longer a peer's")?;
    let sizes = site.settings().limits.sizes();
    let article = match block {
        Block::Whole(bytes) => Some(Article::parse(bytes).map_err(|error| error.to_string())?),
        Block::TooLarge => None,
    };
    let article = article.filter(|article| article.bytes().len() <= sizes.in_groups(article.groups()));
    let article = article.ok_or_else(|| format!("it is over {}", site.settings().limits.max_article))?;
    if article.id() != id {
        Err("its Message-ID header is another, or missing".into())
    } else if !peer.groups.admits(article.groups()) {
        Err("its groups are not wanted".into())
    } else {
        let origin = Origin { source: Source::new(Route::Feed, name.as_str()), live: true, grade: peer.grade };
        Ok(Arrival::new(article, origin, Arc::new(peer.scope())))
    }
}
