//! What the operator asks of the whole federation: joining, syncing and leaving.

use std::{collections::BTreeSet, time::Duration};

use compeer_protocol::{
    Scope,
    mesh::{Chain, Greeting, Hello, NodeId, Purpose, Refusal, Response, Size, Ticket},
};
use futures::{StreamExt, stream::FuturesUnordered};
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Semaphore, SetOnce},
    time::timeout,
};

use super::{
    Mesh,
    error::{MeshError, OUT_OF_TURN, Result},
    hosts::Host,
    pull::{Aim, Report},
};
use crate::base::host::{block_in_place, now_ms};

/// Members called at the same time, so that those who are away cost few waits.
pub(super) const AT_ONCE: usize = 32;
/// A call that has lasted this long ceases to count among those.
const CALL_PATIENCE: Duration = Duration::from_secs(20);
/// Members pulled from at the same time.
const HOLDERS_AT_ONCE: usize = 4;
/// A member that has sent no article for this long ceases to count among those, so that stallers cannot keep the rest waiting.
const HOLDER_PATIENCE: Duration = Duration::from_secs(10);
/// A connection may be replaced twice: when the other side learns of a new member, and when a hole is punched.
const TRADES: usize = 4;

/// How a sync is going.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Progress {
    /// An exchange has begun.
    Started {
        /// What the other side has in scope.
        theirs: Size,
        /// What this side has.
        ours: Size,
        /// Room on this side's disk.
        free_bytes: u64,
    },
    /// Articles fetched so far.
    Fetched(u64),
    /// Articles that the other side has fetched so far.
    Sent(u64),
}

/// Is told of [`Progress`].
pub type Watcher<'a> = &'a (dyn Fn(Progress) + Send + Sync);

/// How a sync ended.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Synced {
    /// Over all members.
    #[serde(flatten)]
    pub report: Report,
    /// Members and hosts that answered.
    pub reached: u64,
    /// Each other, with its reason.
    pub unreached: Vec<String>,
}

/// What came of calling on every member.
pub(super) struct Calls<T> {
    answered: Vec<(NodeId, T)>,
    /// Each with its excuse.
    failed: Vec<(MeshError, String)>,
}

impl<T> Calls<T> {
    /// Gives those that answered, and adds the excuses of the rest.
    pub(super) fn sort_out(self, unreached: &mut Vec<String>) -> Vec<NodeId> {
        unreached.extend(self.failed.into_iter().map(|(_, excuse)| excuse));
        self.answered.into_iter().map(|(node, _)| node).collect()
    }
}

impl Mesh {
    /// How much a ticket would bring within `wanted`. The ticket stays good.
    pub async fn preview(&self, ticket: &Ticket, wanted: Scope) -> Result<Size> {
        self.federation.check_ticket(ticket)?;
        match self.greet(ticket.inviter.member(), &ticket.addresses, &Hello::Preview(ticket.secret, wanted)).await? {
            (_, Greeting::Preview(size)) => Ok(size),
            _ => Err(OUT_OF_TURN),
        }
    }

    /// Redeems a ticket, and syncs with every member. With a guest's ticket, pulls from its issuer, and follows that from then on.
    pub async fn join(&self, ticket: &Ticket, wanted: &Scope, watcher: Watcher<'_>) -> Result<Synced> {
        let (inviter, before) = (ticket.inviter.member(), self.totals());
        self.federation.check_ticket(ticket)?;
        let Some(secret) = ticket.secret else {
            // A host is remembered as soon as it is known to let guests in, so that an interrupted pull is resumed.
            self.preview(ticket, wanted.clone()).await?;
            let host = Host::new(ticket, wanted);
            let aim = host.aim();
            block_in_place(|| self.federation.add_host(host))?;
            let mut report = Report::default();
            self.counting(before, watcher, self.pull_until_level(inviter, &aim, &mut report, Some(watcher))).await?;
            return Ok(self.counted_since(before, Synced { report, reached: 1, ..Synced::default() }));
        };
        let (_, Greeting::Admitted(chain)) = self.greet(inviter, &ticket.addresses, &Hello::Join(secret)).await? else {
            return Err(OUT_OF_TURN);
        };
        block_in_place(|| self.federation.enter(ticket, chain, wanted))?;
        self.sync_since(before, &Aim::Wanted, watcher).await
    }

    /// Pulls from every member and host in reach until level, and has each member pull from this node.
    pub async fn sync(&self, watcher: Watcher<'_>) -> Result<Synced> {
        let before = self.totals();
        if self.federation.hosts().is_empty() {
            return self.sync_since(before, &Aim::Wanted, watcher).await;
        }
        let mut synced = self.counting(before, watcher, self.sync_hosts(watcher)).await?;
        match self.sync_since(before, &Aim::Wanted, watcher).await {
            Ok(of_members) => {
                if of_members.reached > 0 {
                    synced.report += of_members.report;
                }
                synced.reached += of_members.reached;
                synced.unreached.extend(of_members.unreached);
            }
            Err(MeshError::NobodyReached(excuses)) => synced.unreached.push(excuses),
            Err(error) => return Err(error),
        }
        if synced.reached == 0 {
            return Err(MeshError::NobodyReached(synced.unreached.join("; ")));
        }
        Ok(self.counted_since(before, synced))
    }

    /// Fetches a part of the archive, wanted or not, and asks the members that are away to send theirs when they are back.
    pub async fn request(&self, scope: Scope, watcher: Watcher<'_>) -> Result<Synced> {
        let before = self.totals();
        block_in_place(|| self.federation.request(scope.clone()))?;
        self.sync_since(before, &Aim::Part(scope), watcher).await
    }

    /// Asks every member in reach for the articles that are damaged here. Gives why each other was not reached.
    pub async fn repair(&self) -> Result<Vec<String>> {
        let mut unreached = Vec::new();
        for node in self.meet_all().await?.sort_out(&mut unreached) {
            let keys = block_in_place(|| self.site.store().damaged())?.into_iter().map(|article| article.key).collect();
            match self.pull(node, &Aim::Damaged(keys), &mut Report::default(), None).await {
                Err(error) if error.is_local() => return Err(error),
                pulled => unreached.extend(pulled.err().map(|error| self.excuse(node, &error))),
            }
        }
        Ok(unreached)
    }

    async fn sync_since(&self, before: Report, aim: &Aim, watcher: Watcher<'_>) -> Result<Synced> {
        let holders = Semaphore::new(HOLDERS_AT_ONCE);
        let one_has_finished = SetOnce::new();
        let pull = |node| self.pull_in_turn(node, aim, &holders, &one_has_finished, watcher);
        let Calls { answered, failed } =
            self.counting(before, watcher, self.call_on_all(&one_has_finished, pull)).await?;
        // One that only ever dials is in order.
        let was_dialled = failed.iter().any(|(error, _)| !matches!(error, MeshError::NoAddress));
        let unreached: Vec<_> = failed.into_iter().map(|(_, excuse)| excuse).collect();
        if answered.is_empty() && was_dialled {
            return Err(MeshError::NobodyReached(unreached.join("; ")));
        }
        let report = Report { level: !answered.is_empty(), ..Report::default() };
        let mut synced = Synced { report, reached: answered.len() as u64, unreached };
        let mut unsent = Vec::new();
        let has_others = SetOnce::new_with((answered.len() > 1).then_some(()));
        // In turn, so that members can get from each other what only this node had.
        for (node, mut report) in answered {
            match self.unless_silent(node, &has_others, self.be_pulled(node, None, watcher)).await {
                Ok(0) => {}
                // Its sums have changed. Seeing that now spares the next sync.
                Ok(_) => {
                    let pull = self.pull_until_level(node, aim, &mut report, None);
                    self.unless_silent(node, &has_others, pull).await.unwrap_or_else(|error| error.log(node.brief()));
                }
                Err(error) => unsent.push(self.excuse(node, &error)),
            }
            synced.report += report;
        }
        *self.unsent.lock() = unsent;
        Ok(self.counted_since(before, synced))
    }

    /// Each member that answered the last sync but did not finish fetching from this node, with its reason. It is told once.
    pub fn take_unsent(&self) -> Vec<String> {
        std::mem::take(&mut self.unsent.lock())
    }

    /// Pulls from a member once there is a place among the holders.
    async fn pull_in_turn(
        &self,
        node: NodeId,
        aim: &Aim,
        holders: &Semaphore,
        another_answers: &SetOnce<()>,
        watcher: Watcher<'_>,
    ) -> Result<Report> {
        let place = holders.acquire().await;
        let link = self.link(node);
        let pull = async {
            let mut report = Report::default();
            self.pull_until_level(node, aim, &mut report, Some(watcher)).await.map(|()| report)
        };
        let mut pull = Box::pin(self.unless_silent(node, another_answers, pull));
        loop {
            let before = link.status.lock().fetched;
            if let Ok(pulled) = timeout(HOLDER_PATIENCE, &mut pull).await {
                return pulled;
            }
            if link.status.lock().fetched == before {
                drop(place);
                return pull.await;
            }
        }
    }

    /// Takes the figures for articles from the node's totals, since links fetch too: this node's, and the members'.
    fn counted_since(&self, before: Report, synced: Synced) -> Synced {
        let after = self.totals();
        let report = Report {
            fetched: after.fetched - before.fetched,
            duplicates: after.duplicates - before.duplicates,
            article_bytes: after.article_bytes - before.article_bytes,
            refused: after.refused - before.refused,
            sent: after.sent - before.sent,
            ..synced.report
        };
        Synced { report, ..synced }
    }

    async fn counting<T>(&self, before: Report, watcher: Watcher<'_>, work: impl Future<Output = T>) -> T {
        let (mut fetches, mut work) = (self.has_fetched.listen(), std::pin::pin!(work));
        loop {
            tokio::select! {
                biased;
                done = &mut work => return done,
                () = fetches.changed() => watcher(Progress::Fetched(self.totals().fetched - before.fetched)),
            }
        }
    }

    /// Trades notices with every member in reach.
    pub(super) async fn meet_all(&self) -> Result<Calls<()>> {
        self.call_on_all(&SetOnce::new(), |_| async { Ok(()) }).await
    }

    /// The same, for a node that is not serving and has something to tell. Gives how many were reached.
    pub async fn tell_all(&self) -> Result<usize> {
        Ok(self.meet_all().await?.answered.len())
    }

    /// Trades notices with each member, then does `work` with it. Members that are heard of on the way are called on too.
    ///
    /// `one_has_finished` is set with the first success. From then on, a member that is silent is not waited for.
    async fn call_on_all<T, F: Future<Output = Result<T>>>(
        &self,
        one_has_finished: &SetOnce<()>,
        work: impl Fn(NodeId) -> F,
    ) -> Result<Calls<T>> {
        let (has_met, work, places) = (&SetOnce::new(), &work, &Semaphore::new(AT_ONCE));
        let (mut called, mut calls) = (BTreeSet::new(), FuturesUnordered::new());
        let mut result = Calls { answered: Vec::new(), failed: Vec::new() };
        let mut changes = self.federation.changes.listen();
        loop {
            // Those without an address can be looked up only through another.
            let mut uncalled = self.federation.members();
            uncalled.retain(|node| !called.contains(node));
            let is_known = |node: &NodeId| !self.federation.addresses(*node).is_empty();
            let is_first = !has_met.initialized();
            if is_first && (!calls.is_empty() || uncalled.iter().any(is_known)) {
                uncalled.retain(is_known);
            }
            for node in uncalled {
                called.insert(node);
                calls.push(async move {
                    let place = places.acquire().await;
                    let mut trade = Box::pin(self.unless_silent(node, one_has_finished, self.trade_patiently(node)));
                    let in_time = timeout(CALL_PATIENCE, &mut trade).await;
                    drop(place);
                    let traded = match in_time {
                        Ok(traded) => traded,
                        Err(_) => trade.await,
                    };
                    if let Err(error) = traded {
                        return (node, Err(error));
                    }
                    has_met.set(()).ok();
                    (node, work(node).await)
                });
            }
            tokio::select! {
                biased;
                call = calls.next() => match call {
                    None => return Ok(result),
                    Some((node, Ok(answer))) => {
                        one_has_finished.set(()).ok();
                        result.answered.push((node, answer));
                    }
                    Some((_, Err(error))) if error.is_local() => return Err(error),
                    Some((node, Err(error))) => result.failed.push({
                        let excuse = self.excuse(node, &error);
                        (error, excuse)
                    }),
                },
                _ = has_met.wait(), if is_first => {}
                _ = changes.changed() => {}
            }
        }
    }

    /// A relayed connection is closed once a direct one has been made.
    async fn trade_patiently(&self, node: NodeId) -> Result<()> {
        for _ in 1..TRADES {
            match self.trade(node).await {
                Err(MeshError::Link(_)) => {}
                traded => return traded,
            }
        }
        self.trade(node).await
    }

    pub(super) fn excuse(&self, node: NodeId, error: &MeshError) -> String {
        let name = self.federation.roster().profile(node).map(|profile| format!(" ({})", profile.name));
        format!("member {}{}: {error}", node.brief(), name.unwrap_or_default())
    }

    /// Has a member pull from this node, and gives how many articles it fetched.
    pub(super) async fn be_pulled(&self, node: NodeId, scope: Option<Scope>, watcher: Watcher<'_>) -> Result<u64> {
        let (mut wire, _) = self.open(node, Purpose::PullFromMe(scope)).await?;
        loop {
            match wire.receive().await? {
                Response::Pulled { fetched, done: true } => return Ok(fetched),
                Response::Pulled { fetched, done: false } => watcher(Progress::Sent(fetched)),
                _ => return Err(OUT_OF_TURN),
            }
        }
    }

    /// Tells the members that this node leaves, and forgets them. Unless forced, it stays if none can be told.
    pub async fn leave(&self, is_forced: bool) -> Result<bool> {
        let is_out = |error: &MeshError| matches!(error, MeshError::Refused(Refusal::Revoked));
        let Calls { answered, failed } = self.meet_all().await?;
        let mut is_told = failed.iter().any(|(error, _)| is_out(error)) || !self.federation.roster().is_in();
        if answered.is_empty() && !failed.is_empty() && !is_told && !is_forced {
            return Err(MeshError::NobodyToTell);
        }
        block_in_place(|| self.federation.resign())?;
        for (node, ()) in answered {
            // A member hangs up as soon as it has the notice, and then refuses.
            is_told |= self.trade_patiently(node).await.map_or_else(|error| is_out(&error), |()| true);
        }
        let own = Chain::founded_by(self.federation.identity().id(), now_ms());
        block_in_place(|| self.federation.move_to(&own, None))?;
        Ok(is_told)
    }
}
