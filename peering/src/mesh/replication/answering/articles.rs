//! Answers a node that fetches from this one: first its questions about what is held here, and then its requests.

use std::sync::Arc;

use compeer_protocol::{
    Edition, Route, Scope, ShortKey, Source,
    mesh::{Batch, Parcel, Request, Response, Size, Terms, Version, decode, decode_with_trailer},
    reconcile::{Answer, Ask, Responder, Tuning},
};
use compeer_store::View;
use serde::Serialize;

use super::packer::{Load, Packer, find_oldest_first};
use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        membership::{members::Members, sources::source_of_member},
        replication::report::Totals,
        transport::{
            bandwidth::Bandwidth,
            quotas::{Account, Quotas, Usage},
            wire::Wire,
            work_queue::WorkQueue,
        },
    },
};

pub(crate) struct ArticleServer {
    pub(crate) site: Arc<Site>,
    pub(crate) members: Arc<Members>,
    pub(crate) bandwidth: Arc<Bandwidth>,
    pub(crate) quotas: Arc<Quotas>,
    pub(crate) totals: Arc<Totals>,
}

impl ArticleServer {
    /// Welcomes the node, and answers it from the articles within `allowed` until it closes the stream.
    pub(super) async fn serve(
        &self,
        wire: &mut Wire,
        account: Account,
        queue: &WorkQueue,
        allowed: &Scope,
        terms: Terms,
    ) -> Result<()> {
        let view = self.site.store().view(allowed.intersect(&terms.scope));
        let size = if terms.wants_size { queue.run(|| view.size()).await? } else { Size::default() };
        wire.send_welcome(self.members.own_chain(), size).await?;
        let mut responder = Responder::new(terms.salt, Tuning::default());
        while let Some(frame) = wire.receive_frame_or_end().await? {
            match decode_with_trailer(&frame)? {
                (Request::Ask(asks), _) => {
                    let answers = answer_in_pieces(&mut responder, &view, &asks, queue).await?;
                    wire.send(&Response::Answers(answers)).await?;
                }
                (Request::Fetch(wants), trailer) => {
                    let keys = responder.resolve(&wants)?;
                    let requested = queue.run(|| find_oldest_first(&view, &keys)).await?;
                    let takes_chunks = decode(trailer).unwrap_or(Version::FIRST) >= Version::WHOLE_CHUNKS;
                    let packer = Packer {
                        view: &view,
                        traffic: self.site.traffic(),
                        recipient: source_of(account),
                        max_article_bytes: terms.max_article_bytes as usize,
                        waiting: &requested,
                        without_chunks: if takes_chunks { 0 } else { usize::MAX },
                    };
                    self.send_articles(wire, account, packer).await?;
                }
            }
        }
        Ok(())
    }

    /// Does what [`serve`](Self::serve) does, but with each copy of an article counted and sent by its own key.
    pub(super) async fn serve_copies(
        &self,
        wire: &mut Wire,
        account: Account,
        queue: &WorkQueue,
        allowed: &Scope,
        terms: Terms,
    ) -> Result<()> {
        let view = self.site.store().view(allowed.intersect(&terms.scope)).counting_copies();
        wire.send_welcome_with(self.members.own_chain(), Size::default(), Version::COPIES).await?;
        let mut responder = Responder::new(terms.salt, Tuning::default());
        while let Some(request) = wire.receive_or_end().await? {
            match request {
                Request::Ask(asks) => {
                    let answers = answer_in_pieces(&mut responder, &view, &asks, queue).await?;
                    wire.send(&Response::Answers(answers)).await?;
                }
                Request::Fetch(wants) => {
                    let keys = responder.resolve(&wants)?;
                    let mut waiting = (0..).zip(keys);
                    let max_bytes = terms.max_article_bytes as usize;
                    while let Some((batch, are_served)) =
                        queue.run(|| pack_copies(&view, &mut waiting, max_bytes)).await?
                    {
                        self.send_charged(wire, account, &(Response::Batch(batch), are_served)).await?;
                    }
                    wire.send(&Response::End).await?;
                }
            }
        }
        Ok(())
    }

    async fn send_articles(&self, wire: &mut Wire, account: Account, mut packer: Packer<'_>) -> Result<()> {
        while let Some(load) = block_in_place(|| packer.next_load())? {
            let articles = load.articles;
            self.send_load(wire, account, load).await?;
            if matches!(account, Account::Member(_)) {
                self.totals.add_sent(articles);
            }
        }
        wire.send(&Response::End).await
    }

    async fn send_load(&self, wire: &mut Wire, account: Account, Load { batch, chunks, .. }: Load) -> Result<()> {
        if chunks.is_empty() {
            self.send_charged(wire, account, &Response::Batch(batch)).await
        } else {
            self.send_charged(wire, account, &(Response::Batch(batch), chunks)).await
        }
    }

    /// Sends a frame of articles within the operator's rates and the account's quota.
    async fn send_charged(&self, wire: &mut Wire, account: Account, frame: &(impl Serialize + Sync)) -> Result<()> {
        if let Err(spent) = self.quotas.check(account, |usage| usage.sent) {
            wire.send(&Response::QuotaSpent).await?;
            return Err(spent);
        }
        let bytes_before = wire.bytes();
        let settings = self.site.settings();
        wire.send_paced(frame, |bytes| self.bandwidth.send(bytes, &settings.mesh)).await?;
        self.quotas.charge(account, Usage { sent: wire.bytes() - bytes_before, ..Usage::default() })
    }
}

/// Packs the next copies that can be sent, each with its position in the request. Says of each whether it is served here.
fn pack_copies(
    view: &View,
    waiting: &mut impl Iterator<Item = (u32, ShortKey)>,
    max_article_bytes: usize,
) -> Result<Option<(Batch, Vec<bool>)>> {
    let mut parcels = Vec::new();
    let mut are_served = Vec::new();
    let mut bytes = 0;
    while bytes < Batch::FULL_BYTES {
        let Some((want, key)) = waiting.next() else { break };
        let Some((article, is_served)) = view.read_copy(key)? else { continue };
        if article.bytes().len() <= max_article_bytes {
            let parcel = Parcel { want, edition: Edition::Raw, live: false, article: article.bytes().to_vec() };
            bytes += parcel.size();
            parcels.push(parcel);
            are_served.push(is_served);
        }
    }
    if parcels.is_empty() {
        return Ok(None);
    }
    Ok(Some((Batch::pack(&parcels).map_err(MeshError::Local)?, are_served)))
}

fn source_of(account: Account) -> Source {
    match account {
        Account::Member(node) => source_of_member(node),
        Account::Guests => Source::new(Route::Mesh, "guests"),
    }
}

/// Answers questions in bounded pieces of work, so that other work in the queue gets its turn in between.
async fn answer_in_pieces(
    responder: &mut Responder,
    view: &View,
    asks: &[Ask],
    queue: &WorkQueue,
) -> Result<Vec<Answer>> {
    let mut answers = Vec::new();
    queue.run(|| responder.answer_more(view, asks, &mut answers)).await?;
    while answers.len() < asks.len() {
        queue.run_after_yield(|| responder.answer_more(view, asks, &mut answers)).await?;
    }
    Ok(answers)
}
