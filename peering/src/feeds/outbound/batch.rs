//! Reads one batch of articles, and offers it to a peer on one connection.

use std::sync::Arc;

use compeer_protocol::{
    Route, Source,
    article::{Head, Stamp, as_post, valid_groups, write_served_head},
    nntp::write_stuffed,
};
use compeer_store::{Error, Stored, View};

use super::{
    backlog::{Batch, Ending, Entry, Verdict},
    offer::{Channel, Outgoing},
    own_posts,
    plan::FeedPlan,
};
use crate::{
    base::host::block_in_place,
    feeds::client::{dialer::Dialer, error::ClientError},
    intake::site::Site,
};

/// What every batch of one delivery needs.
pub(super) struct BatchSender {
    pub(super) site: Arc<Site>,
    pub(super) plan: FeedPlan,
    pub(super) view: View,
}

/// What has become of a batch.
pub(super) struct SentBatch {
    pub(super) verdicts: Vec<(Entry, Option<Verdict>)>,
    /// The connection, if one is open and can be used again, or else why the batch broke off.
    pub(super) result: Result<Option<Channel>, Failure>,
}

pub(super) struct Failure {
    pub(super) ending: Ending,
    pub(super) error: ClientError,
}

impl Failure {
    fn broken(error: impl Into<ClientError>) -> Self {
        Self { ending: Ending::Broken, error: error.into() }
    }
}

impl BatchSender {
    /// Uses `channel` if there is one, and otherwise connects, unless none of the articles is for the peer after all.
    pub(super) async fn send(
        self: Arc<Self>,
        batch: Batch,
        channel: Option<Channel>,
        dialer: Arc<dyn Dialer>,
    ) -> SentBatch {
        let mut verdicts: Vec<_> = batch.entries.iter().map(|&entry| (entry, None)).collect();
        let result = self.offer(&mut verdicts, batch.is_checked, channel, &*dialer).await;
        SentBatch { verdicts, result }
    }

    async fn offer(
        &self,
        verdicts: &mut [(Entry, Option<Verdict>)],
        is_checked: bool,
        channel: Option<Channel>,
        dialer: &dyn Dialer,
    ) -> Result<Option<Channel>, Failure> {
        let mut articles = block_in_place(|| self.prepare(verdicts)).map_err(Failure::broken)?;
        if articles.is_empty() {
            return Ok(channel);
        }
        let mut channel = match channel {
            Some(channel) => channel,
            None => Channel::open(dialer, &self.plan.endpoint, self.plan.peer.post)
                .await
                .map_err(|error| Failure { ending: Ending::NeverConnected, error })?,
        };
        // The verdicts that came before a failure count too.
        let offered = channel.offer(&mut articles, is_checked).await;
        let peer = Source::new(Route::Feed, self.plan.name.as_str());
        for article in articles.iter().filter(|article| *article.verdict == Some(Verdict::Accepted)) {
            self.site.traffic().note_sent(&peer, &article.wire);
        }
        block_in_place(|| own_posts::note_answers(self.site.store(), &self.plan.name, &articles))
            .map_err(Failure::broken)?;
        offered.map_err(Failure::broken)?;
        Ok(Some(channel))
    }

    /// Reads the articles that are to be offered. Each of the others gets its verdict here.
    fn prepare<'a>(&self, verdicts: &'a mut [(Entry, Option<Verdict>)]) -> Result<Vec<Outgoing<'a>>, Error> {
        let mut articles = Vec::new();
        for (entry, verdict) in verdicts {
            // The article may have left the view since it was queued.
            let stored = match self.view.find(entry.key)?.map(|found| self.view.read(found.handle)).transpose() {
                Err(error @ Error::Damaged(_)) => {
                    *verdict = Some(Verdict::Rejected(error.to_string()));
                    continue;
                }
                stored => stored?,
            };
            let Some((wire, stored)) = stored.and_then(|stored| Some((self.wire_form(&stored)?, stored))) else {
                *verdict = Some(Verdict::Withheld);
                continue;
            };
            let source = &stored.origin.source;
            let poster = (source.route() == Route::Post).then(|| source.name().to_owned());
            articles.push(Outgoing { id: stored.id, wire, poster, verdict });
        }
        Ok(articles)
    }

    /// The article as it is sent to the peer, or `None` if it is not for this peer.
    fn wire_form(&self, stored: &Stored) -> Option<Vec<u8>> {
        let head = Head::parse(&stored.bytes);
        if !self.is_for_peer(&head, &stored.origin.source) {
            return None;
        }
        let text = if self.plan.peer.post {
            as_post(&head)
        } else {
            let mut text = Vec::with_capacity(stored.bytes.len() + 256);
            let settings = self.site.settings();
            write_served_head(&head, &stored.id, Stamp { node: settings.name.as_str(), xref: b"" }, &mut text);
            text.extend_from_slice(b"\r\n");
            text.extend_from_slice(head.body());
            text
        };
        let mut wire = Vec::with_capacity(text.len() + 64);
        write_stuffed(&text, &mut wire);
        wire.extend_from_slice(b".\r\n");
        Some(wire)
    }

    fn is_for_peer(&self, head: &Head<'_>, source: &Source) -> bool {
        let FeedPlan { name, peer, job, .. } = &self.plan;
        let Some(Ok(groups)) = head.get("Newsgroups").map(valid_groups) else { return false };
        if !self.view.scope().admits(&groups) || (peer.post && source.route() != Route::Post) {
            return false;
        }
        let came_from_peer = (source.route() == Route::Feed && source.name() == name.as_str()) || head.has_passed(name);
        // A job sends a peer's own articles too, since it is for a peer that has lost what it once had.
        job.is_some() || !came_from_peer
    }
}
