//! How things stand with one member, and following its news.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use compeer_protocol::{
    Scope, ShortKey, Time,
    mesh::{Batch, NodeId, Purpose, Refusal, Request, Response, Size},
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Notify, Semaphore, mpsc},
    time::{Instant, sleep, timeout},
};

use super::{
    Mesh,
    error::{MeshError, OUT_OF_TURN, Result},
    meter::{Account, Usage},
    network::Route,
    pull::{Aim, Report},
    turns::Turns,
    wire::Wire,
};
use crate::base::host::{block_in_place, now};

/// Lets gaps close by themselves, and notices gather, before a trade.
const TRADE_PAUSE: Duration = Duration::from_millis(250);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(600);
/// For how long at most a member that has failed is not listened to.
const LAST_PAUSE: Duration = Duration::from_secs(60);
/// Past this many at once, comparing costs less than naming them. It is a backfill, so there is no hurry.
const MAX_ANNOUNCED: usize = 256;
const BACKFILL_PAUSE: Duration = Duration::from_secs(1);
const MAX_UNFETCHED: usize = 16 * MAX_ANNOUNCED;
/// That one member may have open.
const MAX_STREAMS: usize = 16;

/// How things stand with one member, since this process started.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LinkStatus {
    /// Whether this node would hear of its news at once.
    pub connected: bool,
    /// Whether the connection goes through another member.
    pub relayed: bool,
    /// When this node last had all that the member offered. The member may hold less than this node.
    pub level_at: Option<Time>,
    /// Articles fetched from it.
    pub fetched: u64,
    /// Bytes of articles today.
    pub today: Usage,
    /// What went wrong, unless something has gone right since.
    pub error: Option<String>,
}

pub(super) struct Link {
    /// Held for an exchange, so that there is one at a time.
    pub(super) turn: tokio::sync::Mutex<()>,
    pub(super) streams: Semaphore,
    /// For the work that its questions make.
    pub(super) turns: Turns,
    /// Rises whenever something comes from it.
    pub(super) heard: Arc<AtomicU64>,
    pub(super) status: Mutex<LinkStatus>,
}

impl Default for Link {
    fn default() -> Self {
        Self {
            turn: Default::default(),
            streams: Semaphore::new(MAX_STREAMS),
            turns: Turns::default(),
            heard: Arc::default(),
            status: Mutex::default(),
        }
    }
}

/// News that has not been acted on.
#[derive(Default)]
struct Unfetched {
    keys: Vec<ShortKey>,
    needs_pull: bool,
}

impl Mesh {
    /// How things stand with a member.
    pub fn status(&self, node: NodeId) -> Result<LinkStatus> {
        Ok(LinkStatus {
            connected: self.plans.lock().links.is_up(node),
            relayed: self.network.route(node) == Some(Route::Relayed),
            today: self.usage(Account::Member(node))?,
            ..self.link(node).status.lock().clone()
        })
    }

    pub(super) fn link(&self, node: NodeId) -> Arc<Link> {
        self.links.lock().entry(node).or_default().clone()
    }

    /// Forgets how things stood with nodes that are in the roster no more, and that nothing is going on with.
    pub(super) fn prune_links(&self) {
        let hosts = self.federation.hosts();
        let roster = self.federation.roster();
        let is_known = |node| roster.get(node).is_some() || hosts.iter().any(|host| host.node == node);
        self.links.lock().retain(|&node, link| is_known(node) || Arc::strong_count(link) > 1);
    }

    pub(super) fn note_level(&self, node: NodeId) {
        let link = self.link(node);
        let mut status = link.status.lock();
        (status.level_at, status.error) = (Some(now()), None);
    }

    /// Logs a failure only when it is new, since it may repeat for weeks.
    pub(super) fn note_failure(&self, node: NodeId, error: &MeshError) {
        // A member that runs only now and then, only dials, or has links enough, is in order.
        if matches!(
            error,
            MeshError::NoAddress | MeshError::Outrun | MeshError::Refused(Refusal::NotServing | Refusal::Busy)
        ) {
            return;
        }
        let text = error.to_string();
        if self.link(node).status.lock().error.replace(text.clone()).as_ref() != Some(&text) {
            tracing::info!("member {}: {text}", node.brief());
        }
    }

    /// Keeps level with a member, for as long as the connection lasts and this node wants the same.
    pub(super) async fn follow(&self, node: NodeId, is_chosen: bool) -> Result<()> {
        let (mut changes, scope) = (self.federation.changes.listen(), self.federation.wanted());
        let (mut wire, _) = self.open(node, Purpose::Watch { scope: scope.clone(), is_chosen }).await?;
        // QUIC itself notices when the other side is gone.
        wire.patience = Duration::MAX;
        self.plan(|plans| plans.links.handle_up(node));
        let (unfetched, has_news) = (Mutex::new(Unfetched { needs_pull: true, ..Unfetched::default() }), Notify::new());
        let mut large = mpsc::channel(MAX_ANNOUNCED);
        let listen = async {
            while let Some(response) = wire.receive_or_end().await? {
                let keys = match response {
                    Response::News(keys) => keys,
                    // If too many wait already, comparing will find it.
                    Response::LargeNews(keys) if keys.iter().all(|&key| large.0.try_send(key).is_ok()) => continue,
                    Response::LargeNews(_) => Vec::new(),
                    _ => return Err(OUT_OF_TURN),
                };
                let unfetched = &mut *unfetched.lock();
                if keys.is_empty() || unfetched.keys.len() + keys.len() > MAX_UNFETCHED {
                    unfetched.needs_pull = true;
                } else {
                    unfetched.keys.extend(keys);
                }
                has_news.notify_one();
            }
            Ok(())
        };
        let fetch_large = async {
            while let Some(key) = large.1.recv().await {
                let mut report = Report::default();
                self.pull(node, &Aim::Large(vec![key]), &mut report, None)
                    .await
                    .unwrap_or_else(|error| self.note_failure(node, &error));
                if !report.level {
                    unfetched.lock().needs_pull = true;
                    has_news.notify_one();
                }
            }
            Ok(())
        };
        let rescoped = async {
            while self.federation.wanted() == scope {
                changes.changed().await;
            }
            Ok(())
        };
        tokio::select! {
            biased;
            ended = rescoped => ended,
            ended = listen => ended,
            ended = fetch_large => ended,
            never = self.keep_notices_level(node) => match never {},
            never = self.keep_articles_level(node, &unfetched, &has_news) => match never {},
        }
    }

    async fn keep_notices_level(&self, node: NodeId) -> Infallible {
        let mut trade_due = self.trade_due.listen();
        loop {
            let traded = self.trade(node).await.inspect_err(|error| self.note_failure(node, error));
            timeout(if traded.is_ok() { Duration::MAX } else { LAST_PAUSE }, trade_due.changed()).await.ok();
            sleep(TRADE_PAUSE).await;
            trade_due.catch_up();
        }
    }

    async fn keep_articles_level(&self, node: NodeId, unfetched: &Mutex<Unfetched>, has_news: &Notify) -> Infallible {
        let (mut retry, mut lifts) = (FIRST_RETRY, self.site.lifted.listen());
        // Set for as long as the member has something that it has not sent.
        let mut retry_at = None;
        loop {
            let Unfetched { mut keys, needs_pull } = std::mem::take(&mut *unfetched.lock());
            // Most news has come by another link already.
            block_in_place(|| keys.retain(|&key| !self.site.store().knows(key).unwrap_or(false)));
            let mut report = Report { level: !needs_pull && keys.is_empty(), ..Report::default() };
            if !report.level {
                let aim = if needs_pull { Aim::Wanted } else { Aim::Keys(keys) };
                self.pull(node, &aim, &mut report, None).await.unwrap_or_else(|error| self.note_failure(node, &error));
            }
            if !report.level {
                retry_at = Some(Instant::now() + retry);
                sleep(retry.min(LAST_PAUSE)).await;
                retry = (retry * 2).min(LAST_RETRY);
            } else if needs_pull || retry_at.is_none() {
                (retry, retry_at) = (FIRST_RETRY, None);
                self.note_level(node);
            }
            let patience =
                retry_at.map_or(Duration::MAX, |time: Instant| time.saturating_duration_since(Instant::now()));
            tokio::select! {
                biased;
                _ = timeout(patience, lifts.changed()) => unfetched.lock().needs_pull = true,
                () = has_news.notified() => {}
            }
        }
    }

    /// The other side of [`follow`](Self::follow): names each article that comes into view.
    pub(super) async fn be_followed(&self, wire: &mut Wire, scope: Scope) -> Result<()> {
        let store = self.site.store();
        let (mut news, mut mark, view) = (self.site.news(), store.last_mark(), store.view(scope));
        self.welcome(wire, Size::default()).await?;
        wire.patience = Duration::MAX;
        loop {
            tokio::select! {
                biased;
                request = wire.receive_or_end::<Request>() => return request?.map_or(Ok(()), |_| Err(OUT_OF_TURN)),
                _ = news.changed() => {}
            }
            let end = store.last_mark();
            let (arrivals, last) = block_in_place(|| view.arrivals(mark, MAX_ANNOUNCED))?;
            let is_backfill = last < end && block_in_place(|| store.changes_after(last, 1))?.1 > last;
            mark = last.max(end);
            if is_backfill {
                wire.send(&Response::News(Vec::new())).await?;
                sleep(BACKFILL_PAUSE).await;
                continue;
            }
            for (is_large, news) in [(false, Response::News as fn(_) -> _), (true, Response::LargeNews)] {
                let of_size = arrivals.iter().filter(|(_, article)| (article.bytes > Batch::FULL_BYTES) == is_large);
                let keys: Vec<_> = of_size.map(|(_, article)| article.key).collect();
                if !keys.is_empty() {
                    wire.send(&news(keys)).await?;
                }
            }
        }
    }
}
