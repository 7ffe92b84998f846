//! Sends this node's notices by gossip, and takes the gossip and other events that the network reports.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compeer_protocol::{
    Edition, Scope,
    mesh::{NodeId, Notice, decode},
};
use compeer_store::{Mark, follow::Follower};
use tokio::{
    sync::{broadcast::error::RecvError, mpsc},
    time::{Instant, sleep},
};

use super::{notice_intake::NoticeIntake, planning::planner::Planner};
use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::Result,
        membership::{members::Members, roster::MAX_MEMBERS},
        notices::{kinds::Body, shared::Notices},
        transport::network::{Event, Network, Rumour},
    },
};

/// The least time between a node's notices of news. Members do not pass on any that come twice as fast.
const NEWS_PAUSE: Duration = Duration::from_secs(2);
/// How many changes in the log are looked at for an article from outside the mesh. Any more count as news unseen.
const MAX_CHANGES_CHECKED: usize = 64;

/// When each member's last notice of news was passed on.
#[derive(Default)]
struct NewsRateLimit {
    last_news: BTreeMap<NodeId, Instant>,
}

impl NewsRateLimit {
    fn is_too_soon(&self, notice: &Notice) -> bool {
        let last = self.last_news.get(&notice.thread.sender);
        !notice.place.delivery && last.is_some_and(|last| last.elapsed() < NEWS_PAUSE / 2)
    }

    fn note_news(&mut self, sender: NodeId) {
        if self.last_news.len() >= MAX_MEMBERS {
            self.last_news.retain(|_, last| last.elapsed() < NEWS_PAUSE);
        }
        self.last_news.insert(sender, Instant::now());
    }
}

pub(crate) struct Gossiper {
    pub(crate) site: Arc<Site>,
    pub(crate) network: Arc<dyn Network>,
    pub(crate) members: Arc<Members>,
    pub(crate) notices: Arc<Notices>,
    pub(crate) planner: Arc<Planner>,
    pub(crate) intake: Arc<NoticeIntake>,
    /// The events are behind a lock so that a task which is started again after a panic finds them.
    pub(crate) events: tokio::sync::Mutex<mpsc::Receiver<Event>>,
}

impl Gossiper {
    /// A standing task that takes what the network reports about members.
    pub(crate) async fn take_events(self: Arc<Self>) {
        let mut events = self.events.lock().await;
        let mut limit = NewsRateLimit::default();
        while let Some(event) = events.recv().await {
            if let Err(error) = self.take_event(event, &mut limit).await {
                error.log("gossip");
            }
        }
    }

    async fn take_event(&self, event: Event, limit: &mut NewsRateLimit) -> Result<()> {
        match event {
            Event::Called(node) => {
                self.planner.note_call(node);
                Ok(())
            }
            Event::Reached(node, address) => {
                block_in_place(|| self.notices.change_addresses(node, |member| member.reached = vec![address]))
            }
            // A member that runs only for a command has no address just now, but may serve again where it did.
            Event::Announced(_, addresses) if addresses.is_empty() => Ok(()),
            Event::Announced(node, addresses) => {
                block_in_place(|| self.notices.change_addresses(node, |member| member.announced = addresses))
            }
            Event::Gossip(rumour, bytes) => self.take_gossip(rumour, &bytes, limit).await,
        }
    }

    /// Takes one message of gossip, and has it passed on only if it is a valid and new notice.
    async fn take_gossip(&self, rumour: Rumour, bytes: &[u8], limit: &mut NewsRateLimit) -> Result<()> {
        let notice = decode::<Notice>(bytes).ok().filter(|notice| !limit.is_too_soon(notice));
        let sender_of_news = notice.as_ref().filter(|notice| !notice.place.delivery).map(|notice| notice.thread.sender);
        let taken = block_in_place(|| self.intake.take_gossiped(notice));
        let is_new = matches!(taken, Ok(true));
        if is_new && let Some(sender) = sender_of_news {
            limit.note_news(sender);
        }
        self.network.judge(rumour, is_new).await;
        taken?;
        Ok(())
    }

    /// A standing task that hands this node's own notices to gossip.
    pub(crate) async fn send_own_notices(self: Arc<Self>) {
        let mut own_notices = self.notices.subscribe_to_own();
        loop {
            match own_notices.recv().await {
                Ok(bytes) => {
                    if decode::<Notice>(&bytes).is_ok_and(|notice| notice.place.delivery) {
                        self.intake.check_due.raise();
                    }
                    self.network.gossip(bytes).await
                }
                Err(RecvError::Lagged(_)) => self.intake.trade_due.raise(),
                Err(RecvError::Closed) => return,
            }
        }
    }

    /// A standing task that publishes a notice of news whenever articles have entered the federation at this node.
    pub(crate) async fn announce_news(self: Arc<Self>) {
        let mut news = self.site.news();
        let mut checked_up_to = self.site.store().last_mark();
        // Anything may have been imported while the node was not serving.
        let mut has_news = true;
        loop {
            sleep(NEWS_PAUSE).await;
            if has_news && !self.members.current().is_empty() {
                let published = block_in_place(|| self.notices.publish(Body::News));
                if let Err(error) = published {
                    error.log("news");
                }
            }
            news.changed().await;
            let end = block_in_place(|| self.site.store().last_mark());
            has_news = block_in_place(|| self.has_own_news(checked_up_to, end)).unwrap_or(true);
            checked_up_to = end;
        }
    }

    /// Whether, between two marks, an article may have come from outside the mesh or changed its edition.
    fn has_own_news(&self, after: Mark, end: Mark) -> Result<bool> {
        let everything = self.site.store().view(Scope::of(Edition::Raw));
        let mut follower = Follower::after(after).up_to(end);
        let arrivals = follower.next_arrivals(&everything, MAX_CHANGES_CHECKED)?.unwrap_or_default();
        for (_, article) in &arrivals {
            if everything.read(article.handle)?.origin.source.route() != compeer_protocol::Route::Mesh {
                return Ok(true);
            }
        }
        // A change that brought no article has moved one to another edition, or removed one.
        Ok(arrivals.is_empty() || follower.position() < end)
    }
}
