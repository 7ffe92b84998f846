//! Answers a node that fetches from this one: first its questions about what is held here, and then its requests.

use std::sync::Arc;

use compeer_protocol::{
    Scope, ShortKey, Source,
    mesh::{Batch, Parcel, Request, Response, Size, Terms},
    reconcile::{Answer, Ask, Responder, Tuning},
};
use compeer_store::{Found, View};

use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        membership::members::Members,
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
        while let Some(request) = wire.receive_or_end().await? {
            match request {
                Request::Ask(asks) => {
                    let answers = answer_in_pieces(&mut responder, &view, &asks, queue).await?;
                    wire.send(&Response::Answers(answers)).await?;
                }
                Request::Fetch(wants) => {
                    let keys = responder.resolve(&wants)?;
                    let found = queue.run(|| find_oldest_first(&view, &keys)).await?;
                    self.send_articles(wire, account, &view, found, terms.max_article_bytes as usize).await?;
                }
            }
        }
        Ok(())
    }

    async fn send_articles(
        &self,
        wire: &mut Wire,
        account: Account,
        view: &View,
        found: Vec<(u32, Found)>,
        max_article_bytes: usize,
    ) -> Result<()> {
        let recipient = match account {
            Account::Member(node) => Source::new(compeer_protocol::Route::Mesh, &node.to_string()[..32]),
            Account::Guests => Source::new(compeer_protocol::Route::Mesh, "guests"),
        };
        let mut found = found.into_iter();
        while let Some((batch, articles)) =
            block_in_place(|| self.next_batch(view, &mut found, max_article_bytes, &recipient))?
        {
            self.send_batch(wire, account, batch).await?;
            if matches!(account, Account::Member(_)) {
                self.totals.add_sent(articles);
            }
        }
        wire.send(&Response::End).await
    }

    /// Packs the next articles into a batch, and gives it with their number. A damaged article is left out, and one
    /// that is too large for the recipient is sent empty.
    fn next_batch(
        &self,
        view: &View,
        found: &mut impl Iterator<Item = (u32, Found)>,
        max_article_bytes: usize,
        recipient: &Source,
    ) -> Result<Option<(Batch, u64)>> {
        let mut parcels = Vec::new();
        let mut batch_bytes = 0;
        let mut articles = 0;
        while batch_bytes < Batch::FULL_BYTES {
            let Some((want, Found { handle, edition, live, bytes, .. })) = found.next() else { break };
            let mut article = Default::default();
            if bytes <= max_article_bytes {
                article = match view.read(handle) {
                    Ok(stored) => stored.bytes,
                    Err(error @ compeer_store::Error::Damaged(_)) => {
                        tracing::warn!("{error}");
                        continue;
                    }
                    Err(error) => return Err(error.into()),
                };
            }
            let parcel = Parcel { want, edition, live, article };
            if !parcel.article.is_empty() {
                self.site.traffic().note_sent(recipient, &parcel.article);
                articles += 1;
            }
            batch_bytes += parcel.size();
            parcels.push(parcel);
        }
        if parcels.is_empty() {
            return Ok(None);
        }
        Ok(Some((Batch::pack(&parcels).map_err(MeshError::Local)?, articles)))
    }

    async fn send_batch(&self, wire: &mut Wire, account: Account, batch: Batch) -> Result<()> {
        if let Err(spent) = self.quotas.check(account, |usage| usage.sent) {
            wire.send(&Response::QuotaSpent).await?;
            return Err(spent);
        }
        let bytes_before = wire.bytes();
        let settings = self.site.settings();
        wire.send_paced(&Response::Batch(batch), |bytes| self.bandwidth.send(bytes, &settings.mesh)).await?;
        self.quotas.charge(account, Usage { sent: wire.bytes() - bytes_before, ..Usage::default() })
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

/// Finds those of the articles that are in the view, and gives each once with its position in the request.
fn find_oldest_first(view: &View, keys: &[ShortKey]) -> Result<Vec<(u32, Found)>> {
    let mut found = Vec::with_capacity(keys.len());
    for (&key, position) in keys.iter().zip(0..) {
        if let Some(article) = view.find(key)? {
            found.push((position, article));
        }
    }
    found.sort_unstable_by_key(|(_, article)| (article.day, article.handle));
    found.dedup_by_key(|(_, article)| article.handle);
    Ok(found)
}
