//! Answers the streams that other nodes open.

use std::{pin::pin, sync::Arc, time::Duration};

use compeer_protocol::{
    Route, Scope, ShortKey, Source,
    mesh::{
        Batch, Chain, Greeting, Hello, MAX_FRAME_BYTES, NodeId, Parcel, Purpose, Refusal, Request, Response, Size,
        Terms,
    },
    reconcile::{Answer, Ask, Responder, Tuning},
};
use compeer_store::{Found, View};
use futures::{StreamExt, stream::BoxStream};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{
    Mesh,
    error::{MeshError, Result},
    meter::{Account, Usage},
    pull::{Aim, Report},
    turns::Turns,
    wire::Wire,
};
use crate::base::{
    host::{Stream, block_in_place},
    settings::mesh::is_modest,
};

/// Streams whose opener has yet to show that it is a member.
const MAX_STRANGERS: usize = 256;
/// Questions and requests are far smaller than articles.
const MAX_REQUEST_BYTES: usize = MAX_FRAME_BYTES / 16;
/// How long a puller may leave a stream idle, as while it fetches from others.
const PULLER_PATIENCE: Duration = Duration::from_secs(300);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Takes a follower off the plans when dropped.
struct Follower<'a>(&'a Mesh, NodeId, bool);

impl Drop for Follower<'_> {
    fn drop(&mut self) {
        self.0.plan(|plans| plans.links.handle_hang_up(self.1, self.2));
    }
}

impl Mesh {
    pub(super) async fn accept(self: Arc<Self>, streams: &mut BoxStream<'static, (NodeId, Box<dyn Stream>)>) {
        let strangers = Arc::new(Semaphore::new(MAX_STRANGERS));
        while let Some((node, stream)) = streams.next().await {
            let Ok(permit) = strangers.clone().try_acquire_owned() else { continue };
            let mesh = self.clone();
            self.spawn(async move {
                mesh.report_panic("an answer to another node", mesh.attend(node, stream, permit)).await
            });
        }
    }

    async fn attend(&self, node: NodeId, stream: Box<dyn Stream>, as_stranger: OwnedSemaphorePermit) {
        let mut wire = Wire::new(stream);
        let answer = async {
            let hello = wire.receive().await?;
            drop(as_stranger);
            self.answer(node, hello, &mut wire).await
        };
        match answer.await {
            Ok(()) => {}
            Err(MeshError::Refused(refusal)) if !wire.is_welcome => _ = wire.send(&Greeting::Refused(refusal)).await,
            Err(error) => error.log(node.brief()),
        }
        wire.close().await;
    }

    async fn answer(&self, node: NodeId, hello: Hello, wire: &mut Wire) -> Result<()> {
        if scope_in(&hello).is_some_and(|scope| !is_modest(scope)) {
            return Err(MeshError::PeerMisbehaved("a scope with too many wildmats"));
        }
        match hello {
            Hello::Member(chain, purpose) => self.answer_member(node, &chain, purpose, wire).await,
            Hello::Join(secret) => {
                let chain = block_in_place(|| self.federation.redeem(secret, node))?;
                tracing::info!("{} has joined", node.brief());
                wire.send(&Greeting::Admitted(chain)).await
            }
            Hello::Preview(secret, wanted) => {
                let scope = block_in_place(|| self.federation.preview(secret, node))?.intersect(&wanted);
                // Guests must not keep the holder of a ticket from joining.
                let place = self.guests.try_acquire();
                if place.is_err() && secret.is_none() {
                    return Err(MeshError::Refused(Refusal::Busy));
                }
                let size = self.guest_turns.take(|| self.site.store().view(scope).size()).await?;
                wire.send(&Greeting::Preview(size)).await
            }
            Hello::Guest(terms) => {
                let allowed = || self.federation.preview(None, node);
                let (scope, _place) =
                    (allowed()?, self.guests.try_acquire().or(Err(MeshError::Refused(Refusal::Busy)))?);
                let work = self.serve_pull(wire, Account::Guests, &self.guest_turns, &scope, terms);
                self.while_allowed(&scope, allowed, work).await
            }
        }
    }

    async fn answer_member(&self, node: NodeId, chain: &Chain, purpose: Purpose, wire: &mut Wire) -> Result<()> {
        let allowed = block_in_place(|| self.federation.meet(node, chain))?;
        if self.network.route(node).is_none() {
            return Err(MeshError::Refused(Refusal::Reconnect));
        }
        let link = self.link(node);
        let _place = link.streams.try_acquire().or(Err(MeshError::Refused(Refusal::Busy)))?;
        let work = async {
            match purpose {
                Purpose::Pull(terms) => {
                    self.serve_pull(wire, Account::Member(node), &link.turns, &allowed, terms).await
                }
                Purpose::Watch { .. } if !self.role.is_serving => Err(MeshError::Refused(Refusal::NotServing)),
                Purpose::Watch { scope, is_chosen } => {
                    let is_let_in = self.plan(|plans| plans.links.handle_follower(node, is_chosen));
                    let _follower =
                        is_let_in.then(|| Follower(self, node, is_chosen)).ok_or(MeshError::Refused(Refusal::Busy))?;
                    self.be_followed(wire, allowed.intersect(&scope)).await
                }
                Purpose::PullFromMe(scope) => {
                    self.pull_on_request(node, scope, self.welcome(wire, Size::default()).await?).await
                }
                Purpose::Notices(digest) => self.answer_trade(self.welcome(wire, Size::default()).await?, digest).await,
                Purpose::Coverage(scope) => {
                    let view = self.site.store().view(allowed.intersect(&scope));
                    self.welcome(wire, Size::default()).await?;
                    wire.send_pages(view.group_year_pages(), Response::Cells, &link.turns).await
                }
                Purpose::Keys(scope, group, year) => {
                    let view = self.site.store().view(allowed.intersect(&scope));
                    let pages = link.turns.take(|| view.key_pages(&group, year)).await;
                    self.welcome(wire, Size::default()).await?.send_pages(pages, Response::Keys, &link.turns).await
                }
            }
        };
        self.while_allowed(&allowed, || self.federation.allows(chain), work).await
    }

    /// Ends the work as soon as the other side may no longer have just what it could at the start.
    async fn while_allowed(
        &self,
        first: &Scope,
        allowed: impl Fn() -> Result<Scope>,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let (mut changes, mut settings) = (self.federation.changes.listen(), self.site.settings_changes());
        let changed = async {
            while allowed()? == *first {
                tokio::select! { biased; _ = changes.changed() => {}, _ = settings.changed() => {} }
            }
            Ok(())
        };
        tokio::select! { biased; ended = changed => ended, ended = work => ended }
    }

    pub(super) async fn welcome<'a>(&self, wire: &'a mut Wire, size: Size) -> Result<&'a mut Wire> {
        (wire.max_frame_bytes, wire.patience, wire.is_welcome) = (MAX_REQUEST_BYTES, PULLER_PATIENCE, true);
        wire.send(&Greeting::Welcome { chain: self.federation.chain(), size }).await.map(|()| wire)
    }

    /// It fetches only what it wants, or has asked to be sent.
    async fn pull_on_request(&self, node: NodeId, scope: Option<Scope>, wire: &mut Wire) -> Result<()> {
        let aim = match scope {
            Some(scope) if block_in_place(|| self.federation.has_requested(&scope)) => Aim::Part(scope),
            Some(scope) => Aim::Part(self.federation.wanted().intersect(&scope)),
            None => Aim::Wanted,
        };
        let (link, mut report) = (self.link(node), Report::default());
        let before = link.status.lock().fetched;
        let mut pull = pin!(self.pull_until_level(node, &aim, &mut report, None));
        loop {
            let done = timeout(PROGRESS_INTERVAL, &mut pull).await.ok().transpose()?.is_some();
            let fetched = link.status.lock().fetched - before;
            wire.send(&Response::Pulled { fetched, done }).await?;
            if done {
                return Ok(());
            }
        }
    }

    async fn serve_pull(
        &self,
        wire: &mut Wire,
        account: Account,
        turns: &Turns,
        allowed: &Scope,
        terms: Terms,
    ) -> Result<()> {
        let view = self.site.store().view(allowed.intersect(&terms.scope));
        let size = if terms.wants_size { turns.take(|| view.size()).await? } else { Size::default() };
        self.welcome(wire, size).await?;
        let peer =
            if let Account::Member(node) = account { node.to_string()[..32].into() } else { "guests".to_owned() };
        let (source, site) = (Source::new(Route::Mesh, &peer), &self.site);
        let note = &|article: &[u8]| site.traffic().note_sent(&source, article);
        let max_bytes = terms.max_article_bytes as usize;
        let mut responder = Responder::new(terms.salt, Tuning::default());
        while let Some(request) = wire.receive_or_end().await? {
            match request {
                Request::Ask(asks) => {
                    wire.send(&Response::Answers(answer_in_turns(&mut responder, &view, &asks, turns).await?)).await?
                }
                Request::Fetch(wants) => {
                    let keys = responder.resolve(&wants)?;
                    let mut found = turns.take(|| oldest_first(&view, &keys)).await?.into_iter();
                    while let Some((batch, articles)) =
                        block_in_place(|| next_batch(&view, &mut found, max_bytes, note))?
                    {
                        self.send_batch(wire, account, batch).await?;
                        if matches!(account, Account::Member(_)) {
                            self.totals.lock().sent += articles;
                        }
                    }
                    wire.send(&Response::End).await?;
                }
            }
        }
        Ok(())
    }

    async fn send_batch(&self, wire: &mut Wire, account: Account, batch: Batch) -> Result<()> {
        if let Err(spent) = self.check_quota(account, |usage| usage.sent) {
            return wire.send(&Response::QuotaSpent).await.and(Err(spent));
        }
        let before = wire.bytes;
        let settings = self.site.settings();
        wire.send_paced(&Response::Batch(batch), |bytes| self.federation.line.send(bytes, &settings.mesh)).await?;
        self.charge(account, Usage { sent: wire.bytes - before, ..Usage::default() })
    }
}

fn scope_in(hello: &Hello) -> Option<&Scope> {
    match hello {
        Hello::Guest(terms) | Hello::Member(_, Purpose::Pull(terms)) => Some(&terms.scope),
        Hello::Preview(_, scope)
        | Hello::Member(_, Purpose::Watch { scope, .. } | Purpose::Coverage(scope) | Purpose::Keys(scope, ..)) => {
            Some(scope)
        }
        Hello::Member(_, Purpose::PullFromMe(scope)) => scope.as_ref(),
        Hello::Join(_) | Hello::Member(_, Purpose::Notices(_)) => None,
    }
}

async fn answer_in_turns(responder: &mut Responder, view: &View, asks: &[Ask], turns: &Turns) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    turns.take(|| responder.answer_more(view, asks, &mut answers)).await?;
    while answers.len() < asks.len() {
        turns.take_another(|| responder.answer_more(view, asks, &mut answers)).await?;
    }
    Ok(answers)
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

/// Also gives how many articles it carries.
fn next_batch(
    view: &View,
    found: &mut impl Iterator<Item = (u32, Found)>,
    max_article_bytes: usize,
    note: &(impl Fn(&[u8]) + Sync),
) -> Result<Option<(Batch, u64)>> {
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
        if !article.is_empty() {
            note(&article);
        }
        let parcel = Parcel { want, edition, live, article };
        bytes += parcel.size();
        parcels.push(parcel);
    }
    if parcels.is_empty() {
        return Ok(None);
    }
    let articles = parcels.iter().filter(|parcel| !parcel.article.is_empty()).count();
    Ok(Some((Batch::pack(&parcels).map_err(MeshError::Local)?, articles as u64)))
}
