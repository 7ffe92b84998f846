//! How notices travel: by gossip, and by trades that fill whatever gaps it leaves.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use compeer_protocol::{
    Edition, Route, Scope,
    mesh::{Chain, Head, NodeId, Notice, Purpose, Thread, Trade, decode},
};
use compeer_store::Mark;
use tokio::{
    sync::{broadcast::error::RecvError, mpsc},
    time::sleep,
};

use super::{
    Mesh,
    body::Body,
    error::{MeshError, OUT_OF_TURN, Result},
    network::Event,
    roster::MAX_MEMBERS,
    wire::Wire,
};
use crate::base::{host::block_in_place, settings::mesh::is_modest};

/// Between a node's notices of news. Members pass on none that come twice as fast.
const NEWS_PAUSE: Duration = Duration::from_secs(2);
const FRAME_NOTICES: usize = 64;
/// Twice what a board holds.
const MAX_TRADE_BYTES: u64 = 128 << 20;

impl Mesh {
    /// Takes what the network tells of members.
    pub(super) async fn listen(&self, events: &mut mpsc::Receiver<Event>) {
        let mut last_news = BTreeMap::<NodeId, Duration>::new();
        while let Some(event) = events.recv().await {
            let taken = match event {
                Event::Called(node) => {
                    if self.plans.lock().links.handle_call(node) {
                        self.replan.notify_one();
                    }
                    Ok(())
                }
                Event::Reached(node, address) => {
                    block_in_place(|| self.federation.locate(node, |member| member.reached = vec![address]))
                }
                // One that runs only for a command has no address just now, but may serve again where it did.
                Event::Announced(_, addresses) if addresses.is_empty() => Ok(()),
                Event::Announced(node, addresses) => {
                    block_in_place(|| self.federation.locate(node, |member| member.announced = addresses))
                }
                Event::Gossip(rumour, bytes) => {
                    let is_hasty = |notice: &Notice| {
                        let last = last_news.get(&notice.thread.sender);
                        !notice.place.delivery && last.is_some_and(|&last| self.clock() < last + NEWS_PAUSE / 2)
                    };
                    let notice = decode(&bytes).ok().filter(|notice| !is_hasty(notice));
                    let news_of =
                        notice.as_ref().filter(|notice| !notice.place.delivery).map(|notice| notice.thread.sender);
                    let is_fresh = block_in_place(|| self.hear(None, notice.into_iter().collect()));
                    if matches!(is_fresh, Ok(true)) {
                        if last_news.len() >= MAX_MEMBERS {
                            last_news.retain(|_, last| self.clock() < *last + NEWS_PAUSE);
                        }
                        last_news.extend(news_of.map(|sender| (sender, self.clock())));
                    }
                    self.network.judge(rumour, matches!(is_fresh, Ok(true))).await;
                    is_fresh.map(drop)
                }
            };
            taken.unwrap_or_else(|error| error.log("gossip"));
        }
    }

    /// Gives whether any of the notices was sound and new.
    fn hear(&self, proof: Option<&Chain>, notices: Vec<Notice>) -> Result<bool> {
        let heard = self.federation.hear(proof, notices)?;
        // Gossip has not carried what a trade brings, so the links must.
        let is_trade_due = if proof.is_some() { !heard.due.is_empty() } else { heard.has_gap };
        if is_trade_due {
            self.trade_due.raise();
        }
        for notice in heard.due.iter().filter(|notice| self.federation.is_member(notice.thread.sender)) {
            let sender = notice.thread.sender;
            match Body::of(notice) {
                // A newcomer may bring articles with it.
                Some(Body::News | Body::Profile(_)) => self.note_news(sender),
                Some(Body::Retransfer(scope)) if is_modest(&scope) => {
                    let is_open = self.federation.notices.lock().may_be_open(notice);
                    if is_open {
                        self.answer_request(sender, scope)?;
                    }
                }
                _ => {}
            }
        }
        Ok(heard.is_fresh)
    }

    /// Hands this node's own notices to gossip.
    pub(super) async fn spread(self: Arc<Self>) {
        let mut unsent = self.federation.unsent.subscribe();
        loop {
            match unsent.recv().await {
                Ok(bytes) => self.network.gossip(bytes).await,
                Err(RecvError::Lagged(_)) => self.trade_due.raise(),
                Err(RecvError::Closed) => return,
            }
        }
    }

    /// Says so whenever articles have entered the federation here.
    pub(super) async fn announce_news(self: Arc<Self>) {
        let (mut news, mut mark) = (self.site.news(), self.site.store().last_mark());
        // Anything may have been imported while the node was not serving.
        let mut has_news = true;
        loop {
            sleep(NEWS_PAUSE).await;
            if has_news && !self.federation.members().is_empty() {
                block_in_place(|| self.federation.publish(Body::News)).unwrap_or_else(|error| error.log("news"));
            }
            news.changed().await;
            has_news = block_in_place(|| self.has_own_news(&mut mark)).unwrap_or(true);
        }
    }

    /// Whether anything after the mark has come from outside the mesh, or changed edition. Moves the mark to the end.
    fn has_own_news(&self, mark: &mut Mark) -> Result<bool> {
        const LOOKED_AT: usize = 64;
        let (all, end) = (self.site.store().view(Scope::of(Edition::Raw)), self.site.store().last_mark());
        let (arrivals, last) = all.arrivals(std::mem::replace(mark, end), LOOKED_AT)?;
        for (_, article) in &arrivals {
            if all.read(article.handle)?.origin.source.route() != Route::Mesh {
                return Ok(true);
            }
        }
        Ok(arrivals.is_empty() || last < end)
    }

    /// Brings this node's notices and a member's level with each other.
    pub(super) async fn trade(&self, node: NodeId) -> Result<()> {
        let digest = block_in_place(|| self.federation.notices.lock().board.digest());
        let (mut wire, _) = self.open(node, Purpose::Notices(digest)).await?;
        match wire.receive().await? {
            Trade::End => return Ok(()),
            Trade::Heads(heads) => self.give(&mut wire, heads.into_iter().collect()).await?,
            Trade::Notices(..) => return Err(OUT_OF_TURN),
        }
        self.take(&mut wire).await
    }

    pub(super) async fn answer_trade(&self, wire: &mut Wire, digest: [u8; 16]) -> Result<()> {
        if digest == block_in_place(|| self.federation.notices.lock().board.digest()) {
            return wire.send(&Trade::End).await;
        }
        self.take(wire).await?;
        let Trade::Heads(heads) = wire.receive().await? else { return Err(OUT_OF_TURN) };
        self.give(wire, heads.into_iter().collect()).await
    }

    async fn give(&self, wire: &mut Wire, heads: BTreeMap<Thread, Head>) -> Result<()> {
        for sender in block_in_place(|| self.federation.notices.lock().board.senders()) {
            let gap = block_in_place(|| self.federation.notices.lock().board.gap(sender, &heads));
            let Some(chain) = self.federation.roster().chain_of(sender).cloned() else { continue };
            for notices in gap.chunks(FRAME_NOTICES) {
                let notices = notices.iter().map(|notice| Notice::clone(notice)).collect();
                wire.send(&Trade::Notices(chain.clone(), notices)).await?;
            }
        }
        wire.send(&Trade::End).await
    }

    async fn take(&self, wire: &mut Wire) -> Result<()> {
        wire.send(&Trade::Heads(block_in_place(|| self.federation.notices.lock().board.heads()))).await?;
        let start = wire.bytes;
        while wire.bytes - start < MAX_TRADE_BYTES {
            match wire.receive().await? {
                Trade::Notices(chain, notices) if notices.len() <= FRAME_NOTICES => {
                    _ = block_in_place(|| self.hear(Some(&chain), notices))?
                }
                Trade::End => return Ok(()),
                _ => return Err(OUT_OF_TURN),
            }
        }
        Err(MeshError::PeerMisbehaved("endless notices"))
    }
}
