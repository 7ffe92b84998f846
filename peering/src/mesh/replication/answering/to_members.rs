//! Answers a member, according to the purpose for which it opened the stream.

use std::{pin::pin, sync::Arc, time::Duration};

use compeer_protocol::{
    Scope,
    mesh::{Chain, NodeId, Purpose, Refusal, Response, Size, Version},
};
use tokio::time::timeout;

use super::{
    articles::ArticleServer,
    news::send_news,
    permission::while_allowed,
    questions::{QuestionAnswerer, Questioner, without_shards},
};
use crate::{
    base::host::block_in_place,
    intake::site::Site,
    mesh::{
        error::{MeshError, Result},
        membership::members::Members,
        notices::shared::Notices,
        replication::{
            contact::status::Contacts,
            fetching::fetcher::{Fetcher, Target},
            notice_trade::NoticeTrader,
            planning::planner::Planner,
            report::Report,
        },
        transport::{network::Network, quotas::Account, wire::Wire, work_queue::WorkQueue},
    },
};

/// How often a member that has asked this node to fetch from it is told how many articles have come.
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// Stands for a member that is watching this node. Dropping it tells the plan of links that the member has stopped.
struct IncomingWatch<'a> {
    planner: &'a Planner,
    node: NodeId,
    is_chosen: bool,
}

impl Drop for IncomingWatch<'_> {
    fn drop(&mut self) {
        self.planner.change(|plans| plans.links.handle_watcher_gone(self.node, self.is_chosen));
    }
}

pub(crate) struct MemberAnswerer {
    pub(crate) site: Arc<Site>,
    pub(crate) is_serving: bool,
    pub(crate) network: Arc<dyn Network>,
    pub(crate) members: Arc<Members>,
    pub(crate) notices: Arc<Notices>,
    pub(crate) contacts: Arc<Contacts>,
    pub(crate) planner: Arc<Planner>,
    pub(crate) trader: Arc<NoticeTrader>,
    pub(crate) fetcher: Arc<Fetcher>,
    pub(crate) articles: Arc<ArticleServer>,
    pub(crate) questions: Arc<dyn QuestionAnswerer>,
}

impl MemberAnswerer {
    /// Checks that `chain` makes the node a member, and answers it for as long as it may have the same articles.
    pub(super) async fn answer(
        &self,
        node: NodeId,
        chain: &Chain,
        purpose: Purpose,
        version: Version,
        wire: &mut Wire,
    ) -> Result<()> {
        let allowed = block_in_place(|| self.notices.check_member(node, chain))?;
        if self.network.route(node).is_none() {
            return Err(MeshError::Refused(Refusal::Reconnect));
        }
        let contact = self.contacts.get(node);
        let _place = contact.incoming_streams.try_acquire().or(Err(MeshError::Refused(Refusal::Busy)))?;
        let work = pin!(async {
            match purpose {
                Purpose::Coverage(scope) if version >= Version::QUESTIONS => {
                    let questioner =
                        Questioner { node, scope: allowed.intersect(&scope), is_narrowed: allowed != chain.scope() };
                    self.questions.converse(questioner, wire).await
                }
                Purpose::Pull(terms) if version >= Version::COPIES => {
                    self.articles.serve_copies(wire, Account::Member(node), &contact.work_queue, &allowed, terms).await
                }
                purpose => self.answer_purpose(node, purpose, &allowed, &contact.work_queue, wire).await,
            }
        });
        while_allowed(&self.site, &self.members, &allowed, || self.members.allowed_scope(chain), work).await
    }

    async fn answer_purpose(
        &self,
        node: NodeId,
        purpose: Purpose,
        allowed: &Scope,
        queue: &WorkQueue,
        wire: &mut Wire,
    ) -> Result<()> {
        match purpose {
            Purpose::Pull(terms) => self.articles.serve(wire, Account::Member(node), queue, allowed, terms).await,
            Purpose::Watch { scope, is_chosen } => {
                let _watch = self.accept_watch(node, is_chosen)?;
                send_news(&self.site, &self.members, wire, allowed.intersect(&scope)).await
            }
            Purpose::PullFromMe(scope) => {
                self.welcome(wire).await?;
                // This rare answer is far larger than the others. The box keeps every stream from needing room for it.
                Box::pin(self.pull_on_request(node, scope, wire)).await
            }
            Purpose::Notices(digest) => {
                self.welcome(wire).await?;
                self.trader.answer(wire, digest).await
            }
            Purpose::Coverage(scope) => {
                let view = self.site.store().view(allowed.intersect(&scope));
                let handed_over = queue.run(|| self.questions.handed_over()).await?;
                let pages = view.group_year_pages().map(|page| Ok(without_shards(page?, &handed_over)));
                self.welcome(wire).await?;
                wire.send_pages(pages, Response::Cells, queue).await
            }
            Purpose::Keys(scope, group, year) => {
                let view = self.site.store().view(allowed.intersect(&scope));
                let pages = queue.run(|| view.key_pages(&group, year)).await;
                self.welcome(wire).await?;
                wire.send_pages(pages, Response::Keys, queue).await
            }
        }
    }

    async fn welcome(&self, wire: &mut Wire) -> Result<()> {
        wire.send_welcome(self.members.own_chain(), Size::default()).await
    }

    fn accept_watch(&self, node: NodeId, is_chosen: bool) -> Result<IncomingWatch<'_>> {
        if !self.is_serving {
            return Err(MeshError::Refused(Refusal::NotServing));
        }
        let is_accepted = self.planner.change(|plans| plans.links.handle_watcher(node, is_chosen));
        if !is_accepted {
            return Err(MeshError::Refused(Refusal::Busy));
        }
        Ok(IncomingWatch { planner: &self.planner, node, is_chosen })
    }

    /// Fetches from a member at its request, but only articles that this node wants or has asked to be sent.
    async fn pull_on_request(&self, node: NodeId, scope: Option<Scope>, wire: &mut Wire) -> Result<()> {
        let target = match scope {
            Some(scope) if block_in_place(|| self.notices.has_requested(&scope)) => Target::Part(scope),
            Some(scope) => Target::Part(self.members.wanted().intersect(&scope)),
            None => Target::Wanted,
        };
        let contact = self.contacts.get(node);
        let fetched_before = contact.articles_fetched();
        let mut report = Report::default();
        let mut pull = pin!(async {
            self.fetcher.pull_until_level(node, &target, &mut report, None).await?;
            if report.level && matches!(target, Target::Wanted) {
                self.fetcher.compare_wanted_copies(node, &mut report).await?;
            }
            Ok(())
        });
        loop {
            let done = match timeout(PROGRESS_INTERVAL, &mut pull).await {
                Ok(Ok(())) => true,
                Ok(Err(error)) => return Err(error),
                Err(_) => false,
            };
            let fetched = contact.articles_fetched() - fetched_before;
            wire.send(&Response::Pulled { fetched, done }).await?;
            if done {
                return Ok(());
            }
        }
    }
}
