//! Calls on every member at once for a command, and collects who answered and who did not.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use compeer_protocol::mesh::NodeId;
use futures::{StreamExt, stream::FuturesUnordered};
use tokio::{
    sync::{Semaphore, SetOnce},
    time::timeout,
};

use super::{
    contact::{liveness::unless_silent, opener::StreamOpener},
    notice_trade::NoticeTrader,
};
use crate::mesh::{
    error::{MeshError, Result},
    membership::members::Members,
};

/// How many members are called at the same time, so that the waits for those who are away overlap.
pub(crate) const CALLS_AT_ONCE: usize = 32;
/// A call that has lasted this long goes on, but no longer counts towards [`CALLS_AT_ONCE`].
const CALL_PLACE_TIMEOUT: Duration = Duration::from_secs(20);

/// What came of calling on every member.
pub(crate) struct CallResults<T> {
    pub(crate) answered: Vec<(NodeId, T)>,
    pub(crate) failed: Vec<FailedCall>,
}

pub(crate) struct FailedCall {
    pub(crate) error: MeshError,
    /// The member and the error, worded for the operator.
    pub(crate) description: String,
}

impl<T> CallResults<T> {
    pub(crate) fn reached(&self) -> Vec<NodeId> {
        self.answered.iter().map(|&(node, _)| node).collect()
    }

    /// A line for each member that did not answer, with the reason.
    pub(crate) fn unreached(&self) -> Vec<String> {
        self.failed.iter().map(|call| call.description.clone()).collect()
    }
}

pub(crate) struct RollCall {
    pub(crate) members: Arc<Members>,
    pub(crate) opener: Arc<StreamOpener>,
    pub(crate) trader: Arc<NoticeTrader>,
}

impl RollCall {
    /// Trades notices with every member in reach.
    pub(crate) async fn trade_with_all(&self) -> Result<CallResults<()>> {
        self.call_on_all(&SetOnce::new(), |_| async { Ok(()) }).await
    }

    /// Trades notices with each member, and then does `work` with it. Members that the trades reveal are called too.
    ///
    /// `one_has_finished` is set with the first success. From then on, a member that is silent is not waited for.
    pub(crate) async fn call_on_all<T, Work>(
        &self,
        one_has_finished: &SetOnce<()>,
        work: impl Fn(NodeId) -> Work,
    ) -> Result<CallResults<T>>
    where
        Work: Future<Output = Result<T>>,
    {
        let one_has_traded = &SetOnce::new();
        let places = &Semaphore::new(CALLS_AT_ONCE);
        let work = &work;
        let mut called = BTreeSet::new();
        let mut calls = FuturesUnordered::new();
        let mut results = CallResults { answered: Vec::new(), failed: Vec::new() };
        let mut changes = self.members.changes();
        loop {
            let mut uncalled = self.members.current();
            uncalled.retain(|node| !called.contains(node));
            // A member without an address can be looked up only through another, so it waits for the first trade.
            let has_address = |node: &NodeId| !self.members.addresses(*node).is_empty();
            let awaits_first_trade = !one_has_traded.initialized();
            if awaits_first_trade && (!calls.is_empty() || uncalled.iter().any(has_address)) {
                uncalled.retain(has_address);
            }
            for node in uncalled {
                called.insert(node);
                calls.push(async move {
                    if let Err(error) = self.trade_when_place_is_free(node, places, one_has_finished).await {
                        return (node, Err(error));
                    }
                    one_has_traded.set(()).ok();
                    (node, work(node).await)
                });
            }
            tokio::select! {
                biased;
                call = calls.next() => match call {
                    None => return Ok(results),
                    Some((node, Ok(answer))) => {
                        one_has_finished.set(()).ok();
                        results.answered.push((node, answer));
                    }
                    Some((_, Err(error))) if error.is_local() => return Err(error),
                    Some((node, Err(error))) => {
                        let description = self.members.describe_failure(node, &error);
                        results.failed.push(FailedCall { error, description });
                    }
                },
                _ = one_has_traded.wait(), if awaits_first_trade => {}
                _ = changes.changed() => {}
            }
        }
    }

    async fn trade_when_place_is_free(
        &self,
        node: NodeId,
        places: &Semaphore,
        another_answers: &SetOnce<()>,
    ) -> Result<()> {
        let place = places.acquire().await;
        let mut trade =
            Box::pin(unless_silent(&self.opener, node, another_answers, self.trader.trade_with_retries(node)));
        let in_time = timeout(CALL_PLACE_TIMEOUT, &mut trade).await;
        drop(place);
        match in_time {
            Ok(traded) => traded,
            Err(_) => trade.await,
        }
    }
}
