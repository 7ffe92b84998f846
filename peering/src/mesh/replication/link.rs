//! This node's half of a link: it watches one member for news, and fetches the articles that the member names.

use std::{convert::Infallible, iter, sync::Arc, time::Duration};

use compeer_protocol::{
    Edition, Scope, ShortKey,
    mesh::{NodeId, Purpose, Refusal, Response, decode, decode_with_trailer},
};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, timeout},
};

use super::{
    answering::news::{MAX_ANNOUNCED, TextTag, text_tag},
    contact::{hints::Sign, opener::StreamOpener, status::Contacts},
    fetching::fetcher::{Fetcher, Target},
    notice_trade::NoticeTrader,
    planning::planner::Planner,
    report::Report,
};
use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::{MeshError, OUT_OF_TURN, Result},
        membership::members::Members,
        transport::wire::Wire,
    },
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(600);
/// The longest that a member's news is ignored after fetching from it has failed.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Copies are compared this long after a reason has come, so that both sides have fetched what they lack.
const COPIES_DELAY: Duration = Duration::from_secs(2);
/// If more keys than this wait to be fetched, further ones are left to a comparison of holdings.
const MAX_PENDING_KEYS: usize = 16 * MAX_ANNOUNCED;

#[derive(Default)]
struct PendingNews {
    articles: Vec<(ShortKey, TextTag)>,
    /// Whether the member may have articles that are not among the keys, so that holdings must be compared.
    must_compare: bool,
}

/// Carries a member's news from the stream on which it comes to the loop that fetches the articles.
#[derive(Default)]
struct NewsQueue {
    pending: Mutex<PendingNews>,
    arrived: Notify,
    copies_may_differ: Notify,
}

impl NewsQueue {
    /// News without keys means that the member had too many to name.
    fn push(&self, keys: Vec<ShortKey>, tags: Vec<TextTag>) {
        let mut pending = self.pending.lock();
        if keys.is_empty() || pending.articles.len() + keys.len() > MAX_PENDING_KEYS {
            pending.must_compare = true;
        } else {
            pending.articles.extend(keys.into_iter().zip(tags.into_iter().chain(iter::repeat(None))));
        }
        self.arrived.notify_one();
    }

    fn compare_next_time(&self) {
        self.pending.lock().must_compare = true;
    }

    fn compare_now(&self) {
        self.compare_next_time();
        self.arrived.notify_one();
    }

    fn take(&self) -> PendingNews {
        std::mem::take(&mut self.pending.lock())
    }
}

pub(crate) struct LinkRunner {
    pub(crate) site: Arc<Site>,
    pub(crate) members: Arc<Members>,
    pub(crate) opener: Arc<StreamOpener>,
    pub(crate) contacts: Arc<Contacts>,
    pub(crate) planner: Arc<Planner>,
    pub(crate) trader: Arc<NoticeTrader>,
    pub(crate) fetcher: Arc<Fetcher>,
}

impl LinkRunner {
    /// Runs a link until it ends, and then tells the planner.
    pub(crate) async fn run(self: Arc<Self>, node: NodeId, is_chosen: bool) {
        let ended = self.watch(node, is_chosen).await;
        if let Err(error) = &ended {
            self.contacts.note_failure(node, error);
        }
        if self.planner.is_linked(node) {
            self.contacts.signs.give(node, Sign::Unlinked);
        }
        let is_full = is_chosen && matches!(ended, Err(MeshError::Refused(Refusal::Busy)));
        let now = self.planner.clock();
        self.planner.change(|plans| {
            // News may have been on its way when the link ended, so the member is owed a visit.
            if plans.links.is_up(node) {
                plans.visits.handle_news(node);
            }
            if is_full { plans.links.handle_full(node, now) } else { plans.links.handle_down(node, now) }
        });
    }

    /// Keeps level with a member, for as long as the connection lasts and this node wants the same articles.
    async fn watch(&self, node: NodeId, is_chosen: bool) -> Result<()> {
        let mut changes = self.members.changes();
        let scope = self.members.wanted();
        let (mut wire, _) = self.opener.open(node, Purpose::Watch { scope: scope.clone(), is_chosen }).await?;
        wire.remove_time_limit();
        self.planner.change(|plans| plans.links.handle_up(node));
        self.contacts.signs.give(node, Sign::Linked);
        let news = NewsQueue::default();
        news.compare_next_time();
        let (large_sender, mut large_receiver) = mpsc::channel(MAX_ANNOUNCED);
        let scope_changed = async {
            while self.members.wanted() == scope {
                changes.changed().await;
            }
        };
        tokio::select! {
            biased;
            () = scope_changed => Ok(()),
            ended = receive_news(&mut wire, &news, &large_sender) => ended,
            () = self.fetch_large(node, &mut large_receiver, &news) => Ok(()),
            never = self.trader.keep_trading(node) => match never {},
            never = self.keep_fetching(node, &news) => match never {},
            never = self.keep_comparing_copies(node, &news) => match never {},
        }
    }

    /// Fetches large articles one by one, on streams of their own, so that they do not hold up other news.
    async fn fetch_large(&self, node: NodeId, keys: &mut mpsc::Receiver<ShortKey>, news: &NewsQueue) {
        while let Some(key) = keys.recv().await {
            let is_level = self.try_pull(node, &Target::Large(vec![key])).await;
            if !is_level {
                news.compare_now();
            }
        }
    }

    async fn keep_fetching(&self, node: NodeId, news: &NewsQueue) -> Infallible {
        let mut refetchable = self.site.editor.wanted_again.listen();
        let mut retry = FIRST_RETRY;
        // This is set for as long as the member has an article that it has not sent.
        let mut retry_at: Option<Instant> = None;
        loop {
            let pending = news.take();
            let has_compared = pending.must_compare;
            let is_level = self.fetch_news(node, &pending).await;
            if (is_level && has_compared) || block_in_place(|| self.has_other_text(&pending.articles)) {
                news.copies_may_differ.notify_one();
            }
            if !is_level {
                retry_at = Some(Instant::now() + retry);
                sleep(retry.min(LONGEST_PAUSE)).await;
                retry = (retry * 2).min(LONGEST_RETRY);
            } else if has_compared || retry_at.is_none() {
                retry = FIRST_RETRY;
                retry_at = None;
                self.contacts.note_level(node);
            }
            let until_retry = retry_at.map_or(Duration::MAX, |time| time.saturating_duration_since(Instant::now()));
            tokio::select! {
                biased;
                _ = timeout(until_retry, refetchable.changed()) => news.compare_next_time(),
                () = news.arrived.notified() => {}
            }
        }
    }

    /// Whether this node serves another text for any of these articles than the member has announced.
    fn has_other_text(&self, announced: &[(ShortKey, TextTag)]) -> bool {
        let view = self.site.store().view(Scope::of(Edition::Raw));
        let differs = |key, theirs| matches!(text_tag(&view, key), Ok(Some(ours)) if ours != theirs);
        announced.iter().any(|&(key, tag)| tag.is_some_and(|theirs| differs(key, theirs)))
    }

    async fn keep_comparing_copies(&self, node: NodeId, news: &NewsQueue) -> Infallible {
        loop {
            news.copies_may_differ.notified().await;
            sleep(COPIES_DELAY).await;
            if let Err(error) = self.fetcher.compare_wanted_copies(node, &mut Report::default()).await {
                self.contacts.note_failure(node, &error);
            }
        }
    }

    /// Gives whether this node now has all the articles that the news was about.
    async fn fetch_news(&self, node: NodeId, news: &PendingNews) -> bool {
        let mut keys: Vec<_> = news.articles.iter().map(|&(key, _)| key).collect();
        // Most of the articles have come by another link already.
        block_in_place(|| keys.retain(|&key| !self.site.store().knows(key).unwrap_or(false)));
        if news.must_compare {
            self.try_pull(node, &Target::Wanted).await
        } else if keys.is_empty() {
            true
        } else {
            self.try_pull(node, &Target::Keys(keys)).await
        }
    }

    /// Runs one exchange, records any failure, and gives whether all of the target has come.
    async fn try_pull(&self, node: NodeId, target: &Target) -> bool {
        let mut report = Report::default();
        // A link is mostly idle, so it should not keep room for an exchange.
        if let Err(error) = Box::pin(self.fetcher.pull(node, target, &mut report, None)).await {
            self.contacts.note_failure(node, &error);
        }
        report.level
    }
}

/// Reads a member's announcements until it closes the stream.
async fn receive_news(wire: &mut Wire, news: &NewsQueue, large: &mpsc::Sender<ShortKey>) -> Result<()> {
    while let Some(frame) = wire.receive_frame_or_end().await? {
        let (response, trailer) = decode_with_trailer(&frame)?;
        match response {
            // The first release sends no tags.
            Response::News(keys) => news.push(keys, decode(trailer).unwrap_or_default()),
            Response::LargeNews(keys) => {
                for key in keys {
                    // If too many large articles wait already, comparing holdings will find the rest.
                    if large.try_send(key).is_err() {
                        news.compare_now();
                        break;
                    }
                }
            }
            _ => return Err(OUT_OF_TURN),
        }
    }
    Ok(())
}
