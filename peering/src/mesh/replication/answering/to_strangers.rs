//! Answers nodes that are not members: guests, and the holders of tickets.

use std::sync::Arc;

use compeer_protocol::{
    Scope,
    mesh::{Greeting, NodeId, Refusal, Secret, Terms},
};
use tokio::sync::Semaphore;

use super::{articles::ArticleServer, permission::while_allowed};
use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        membership::members::Members,
        notices::admissions::Admissions,
        transport::{quotas::Account, wire::Wire, work_queue::WorkQueue},
    },
};

const MAX_GUESTS: usize = 16;

pub(crate) struct StrangerAnswerer {
    site: Arc<Site>,
    members: Arc<Members>,
    admissions: Arc<Admissions>,
    articles: Arc<ArticleServer>,
    guest_places: Semaphore,
    /// All strangers share this queue, since they can make new keys at will.
    work_queue: WorkQueue,
}

impl StrangerAnswerer {
    pub(crate) fn new(
        site: Arc<Site>,
        members: Arc<Members>,
        admissions: Arc<Admissions>,
        articles: Arc<ArticleServer>,
    ) -> Self {
        Self {
            site,
            members,
            admissions,
            articles,
            guest_places: Semaphore::new(MAX_GUESTS),
            work_queue: WorkQueue::with_rests(),
        }
    }

    pub(super) async fn answer_join(&self, node: NodeId, secret: Secret, wire: &mut Wire) -> Result<()> {
        let chain = block_in_place(|| self.admissions.admit(secret, node))?;
        tracing::info!("{} has joined", node.brief());
        wire.send(&Greeting::Admitted(chain)).await
    }

    /// Tells a node how much of `wanted` it would get with a ticket, or as a guest.
    pub(super) async fn answer_preview(
        &self,
        node: NodeId,
        secret: Option<Secret>,
        wanted: &Scope,
        wire: &mut Wire,
    ) -> Result<()> {
        let scope = block_in_place(|| self.admissions.tickets.scope_for(secret, node))?.intersect(wanted);
        // The holder of a ticket needs no place, so that guests cannot keep it from joining.
        let place = self.guest_places.try_acquire();
        if place.is_err() && secret.is_none() {
            return Err(MeshError::Refused(Refusal::Busy));
        }
        let size = self.work_queue.run(|| self.site.store().view(scope).size()).await?;
        wire.send(&Greeting::Preview(size)).await
    }

    pub(super) async fn answer_guest(&self, node: NodeId, terms: Terms, wire: &mut Wire) -> Result<()> {
        let allowed_now = || self.admissions.tickets.scope_for(None, node);
        let allowed = allowed_now()?;
        let _place = self.guest_places.try_acquire().or(Err(MeshError::Refused(Refusal::Busy)))?;
        let work = self.articles.serve(wire, Account::Guests, &self.work_queue, &allowed, terms);
        while_allowed(&self.site, &self.members, &allowed, allowed_now, work).await
    }
}
