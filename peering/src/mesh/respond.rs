//! Answers the streams that other nodes open.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use compeer_protocol::{
    ShortKey,
    mesh::{Batch, Greeting, Hello, MAX_FRAME_BYTES, NodeId, Parcel, Purpose, Refusal, Request, Response, Size},
    reconcile::{Responder, Salt, Tuning},
};
use compeer_store::{Found, View};
use futures::{Stream, StreamExt};
use tokio::{sync::Semaphore, task::block_in_place, time::timeout};

use super::{
    MEMBER_PATIENCE, Mesh, MeshError, Progress, Report,
    error::{OUT_OF_TURN, Result},
    wire::Wire,
};
use crate::now;

/// Streams whose opener has yet to show that it is a member.
const MAX_STRANGERS: usize = 256;
/// Questions and requests are far smaller than articles.
const MAX_REQUEST_BYTES: usize = MAX_FRAME_BYTES / 16;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

impl Mesh {
    pub(super) async fn accept(self: Arc<Self>, incoming: impl Stream<Item = (NodeId, Wire)>) {
        let (mut incoming, strangers) = (pin!(incoming), Arc::new(Semaphore::new(MAX_STRANGERS)));
        while let Some((node, mut wire)) = incoming.next().await {
            let Ok(permit) = strangers.clone().try_acquire_owned() else { continue };
            let mesh = self.clone();
            self.spawn(async move {
                let answer = async {
                    let hello = wire.receive().await?;
                    drop(permit);
                    mesh.answer(node, hello, &mut wire).await
                };
                match answer.await {
                    Ok(()) => {}
                    Err(MeshError::Refused(refusal)) => _ = wire.send(&Greeting::Refused(refusal)).await,
                    Err(error @ (MeshError::Intake(_) | MeshError::Local(_))) => {
                        tracing::warn!("{}: {error}", node.brief())
                    }
                    Err(error) => tracing::debug!("{}: {error}", node.brief()),
                }
                wire.close().await;
            });
        }
    }

    async fn answer(self: &Arc<Self>, node: NodeId, hello: Hello, wire: &mut Wire) -> Result<()> {
        let (chain, addresses, purpose) = match hello {
            Hello::Member { chain, addresses, purpose } => (chain, addresses, purpose),
            Hello::Join(secret) => {
                let chain = block_in_place(|| self.federation.redeem(secret, node, now()))?;
                tracing::info!("{} has joined", node.brief());
                return wire.send(&Greeting::Admitted(chain)).await;
            }
            Hello::Preview(secret, wanted) => {
                let size = block_in_place(|| {
                    let scope = self.federation.preview(secret, node, now())?.intersect(&wanted);
                    Result::Ok(self.site.store().view(scope).size()?)
                })?;
                return wire.send(&Greeting::Preview(size)).await;
            }
        };
        let (allowed, chain) = block_in_place(|| {
            Result::Ok((self.federation.meet(node, chain, addresses, now())?, self.federation.chain()?))
        })?;
        self.link(node).has_called.notify_one();
        (wire.max_frame_bytes, wire.patience) = (MAX_REQUEST_BYTES, MEMBER_PATIENCE);
        match purpose {
            Purpose::Pull { scope, salt, max_article_bytes } => {
                let view = self.site.store().view(allowed.intersect(&scope));
                wire.send(&Greeting::Welcome { chain, size: block_in_place(|| view.size())? }).await?;
                serve_pull(wire, &view, salt, max_article_bytes as usize).await
            }
            Purpose::Watch if !self.role.is_serving => Err(MeshError::Refused(Refusal::NotServing)),
            Purpose::Watch => {
                let mut news = self.site.news();
                wire.send(&Greeting::Welcome { chain, size: Size::default() }).await?;
                wire.patience = Duration::MAX;
                loop {
                    tokio::select! {
                        _ = news.changed() => wire.send(&Response::News).await?,
                        request = wire.receive_or_end::<Request>() => return request?.map_or(Ok(()), |_| Err(OUT_OF_TURN)),
                    }
                }
            }
            Purpose::PullFromMe => {
                wire.send(&Greeting::Welcome { chain, size: Size::default() }).await?;
                self.pull_on_request(node, wire).await
            }
        }
    }

    async fn pull_on_request(self: &Arc<Self>, node: NodeId, wire: &mut Wire) -> Result<()> {
        let (fetched, mut report) = (AtomicU64::new(0), Report::default());
        let watcher = |progress| {
            if let Progress::Fetched(count) = progress {
                fetched.store(count, Ordering::Relaxed);
            }
        };
        let mut pull = pin!(self.pull_until_level(node, &mut report, &watcher));
        loop {
            let done = timeout(PROGRESS_INTERVAL, &mut pull).await.ok().transpose()?.is_some();
            wire.send(&Response::Pulled { fetched: fetched.load(Ordering::Relaxed), done }).await?;
            if done {
                return Ok(());
            }
        }
    }
}

async fn serve_pull(wire: &mut Wire, view: &View, salt: Salt, max_article_bytes: usize) -> Result<()> {
    let mut responder = Responder::new(salt, Tuning::default());
    while let Some(request) = wire.receive_or_end().await? {
        match request {
            Request::Ask(asks) => {
                wire.send(&Response::Answers(block_in_place(|| responder.answer(view, &asks))?)).await?
            }
            Request::Fetch(wants) => {
                let keys = responder.resolve(&wants)?;
                let mut found = block_in_place(|| oldest_first(view, &keys))?.into_iter();
                while let Some(batch) = block_in_place(|| next_batch(view, &mut found, max_article_bytes))? {
                    wire.send(&Response::Batch(batch)).await?;
                }
                wire.send(&Response::End).await?;
            }
        }
    }
    Ok(())
}

/// Those of the articles that are in view, each with its position in the request.
fn oldest_first(view: &View, keys: &[ShortKey]) -> Result<Vec<(u32, Found)>> {
    let mut found = Vec::with_capacity(keys.len());
    for (&key, want) in keys.iter().zip(0..) {
        found.extend(view.find(key)?.map(|article| (want, article)));
    }
    found.sort_unstable_by_key(|(_, article)| (article.day, article.handle));
    found.dedup_by_key(|(_, article)| article.handle);
    Ok(found)
}

fn next_batch(
    view: &View,
    found: &mut impl Iterator<Item = (u32, Found)>,
    max_article_bytes: usize,
) -> Result<Option<Batch>> {
    let (mut parcels, mut bytes) = (Vec::new(), 0);
    while bytes < Batch::FULL_BYTES {
        let Some((want, Found { handle, edition, live, bytes: size, .. })) = found.next() else { break };
        let article = match (size <= max_article_bytes).then(|| view.read(handle)).transpose() {
            Err(error @ compeer_store::Error::Damaged(_)) => {
                tracing::warn!("{error}");
                continue;
            }
            stored => stored?.map(|stored| stored.bytes).unwrap_or_default(),
        };
        let parcel = Parcel { want, edition, live, article };
        bytes += parcel.size();
        parcels.push(parcel);
    }
    (!parcels.is_empty()).then(|| Batch::pack(&parcels)).transpose().map_err(MeshError::Local)
}
