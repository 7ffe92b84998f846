//! Answers nodes that are not members: guests, the holders of tickets, and revoked nodes that appeal.

use std::{sync::Arc, time::Duration};

use compeer_protocol::{
    Scope,
    mesh::{Chain, Decision, Greeting, NodeId, Refusal, Secret, Size, Terms, Version},
};
use tokio::{sync::Semaphore, time::timeout};

use super::{articles::ArticleServer, permission::while_allowed};
use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        membership::members::Members,
        notices::{admissions::Admissions, stewardship::Stewardship},
        transport::{quotas::Account, wire::Wire, work_queue::WorkQueue},
    },
};

const MAX_GUESTS: usize = 16;
const MAX_APPEALS: usize = 16;
/// An appeal is cut off after this long, so that idle ones cannot keep all the places.
const LONGEST_APPEAL: Duration = Duration::from_secs(15);

pub(crate) struct StrangerAnswerer {
    site: Arc<Site>,
    members: Arc<Members>,
    admissions: Arc<Admissions>,
    stewardship: Arc<Stewardship>,
    articles: Arc<ArticleServer>,
    appeal_places: Semaphore,
    guest_places: Semaphore,
    /// All strangers share this queue, since they can make new keys at will.
    work_queue: WorkQueue,
}

impl StrangerAnswerer {
    pub(crate) fn new(
        site: Arc<Site>,
        members: Arc<Members>,
        admissions: Arc<Admissions>,
        stewardship: Arc<Stewardship>,
        articles: Arc<ArticleServer>,
    ) -> Self {
        Self {
            site,
            members,
            admissions,
            stewardship,
            articles,
            appeal_places: Semaphore::new(MAX_APPEALS),
            guest_places: Semaphore::new(MAX_GUESTS),
            work_queue: WorkQueue::with_rests(),
        }
    }

    pub(super) async fn answer_join(&self, node: NodeId, secret: Secret, wire: &mut Wire) -> Result<()> {
        let chain = block_in_place(|| self.admissions.admit(secret, node))?;
        tracing::info!("{} has joined", node.brief());
        wire.send(&Greeting::Admitted(chain)).await
    }

    /// Trades lines of decisions with any node that has ever been admitted. It gets nothing else.
    pub(super) async fn answer_appeal(&self, node: NodeId, chain: &Chain, wire: &mut Wire) -> Result<()> {
        let _place = self.appeal_places.try_acquire().or(Err(MeshError::Refused(Refusal::Busy)))?;
        let own = self.members.own_chain();
        let is_of_federation = chain.member() == node && chain.federation() == own.federation();
        if !is_of_federation || self.work_queue.run(|| chain.verify()).await.is_err() {
            return Err(MeshError::Refused(Refusal::Stranger));
        }
        if self.site.settings().blocks(chain) {
            return Err(MeshError::Refused(Refusal::Blocked));
        }
        let trade = async {
            wire.send_welcome_with(own, Size::default(), Version::APPEALS).await?;
            let theirs: Vec<Decision> = wire.receive().await?;
            self.work_queue.run(|| self.stewardship.hear_line(&theirs)).await?;
            let line = self.members.roster().council().line().to_vec();
            wire.send(&line).await
        };
        timeout(LONGEST_APPEAL, trade).await.unwrap_or(Err(MeshError::Silent))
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
