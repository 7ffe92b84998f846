//! Puts the parts of keeping together, and has them work: as standing tasks, or once for a command.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, future::try_join, stream};

use super::{
    asking::{Asker, SHORT_PATIENCE},
    auditing::Auditor,
    calling::Caller,
    cataloguing::Cataloguer,
    comparing::Comparer,
    coverage::Absent,
    filling::{Filler, LANES},
    knowledge::shared::Knowledge,
    leaving_articles::LeavingArticles,
    shedding::Shedder,
    standings::Inquirer,
    steering::keep_steering,
};
use crate::{
    base::host::block_in_place,
    mesh::{
        error::{MeshError, Result},
        notices::shared::Notices,
        replication::{
            contact::opener::StreamOpener, fetching::fetcher::Fetcher, notice_trade::NoticeTrader,
            roll_call::CALLS_AT_ONCE,
        },
        tasks::MeshTasks,
    },
};

/// How long the operator waits for a member that is not known to be away. It may have to be dialled through a relay.
const CENSUS_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Keeper {
    pub(crate) knowledge: Arc<Knowledge>,
    pub(crate) caller: Arc<Caller>,
    pub(crate) auditor: Arc<Auditor>,
    pub(crate) cataloguer: Arc<Cataloguer>,
    pub(crate) comparer: Arc<Comparer>,
    pub(crate) inquirer: Arc<Inquirer>,
    pub(crate) leaving: Arc<LeavingArticles>,
    filler: Arc<Filler>,
    trader: Arc<NoticeTrader>,
}

impl Keeper {
    pub(crate) fn new(
        knowledge: Arc<Knowledge>,
        opener: Arc<StreamOpener>,
        fetcher: Arc<Fetcher>,
        notices: Arc<Notices>,
        trader: Arc<NoticeTrader>,
    ) -> Self {
        let asker = Arc::new(Asker { opener });
        let caller = Arc::new(Caller::new(knowledge.clone(), asker.clone()));
        Self {
            auditor: Arc::new(Auditor { caller: caller.clone(), fetcher: fetcher.clone(), notices }),
            cataloguer: Arc::new(Cataloguer::new(knowledge.clone(), asker.clone())),
            comparer: Arc::new(Comparer {
                knowledge: knowledge.clone(),
                asker: asker.clone(),
                fetcher: fetcher.clone(),
            }),
            inquirer: Arc::new(Inquirer { knowledge: knowledge.clone(), asker: asker.clone() }),
            filler: Arc::new(Filler::new(knowledge.clone(), asker, fetcher)),
            leaving: Arc::default(),
            trader,
            caller,
            knowledge,
        }
    }

    /// Works out this node's share from what it remembers, so that its first inventory does not disown that share.
    pub(crate) fn resume(&self) {
        if self.knowledge.takes_part()
            && let Err(error) = self.knowledge.review()
        {
            error.log("keeping");
        }
    }

    pub(crate) fn start_tasks(&self, tasks: &MeshTasks) {
        let shedder = Arc::new(Shedder {
            knowledge: self.knowledge.clone(),
            asker: self.caller.asker.clone(),
            fetcher: self.comparer.fetcher.clone(),
            leaving: self.leaving.clone(),
        });
        tasks.keep_running("asking the members what they hold", &self.caller, Caller::run);
        tasks.keep_running("dealing out the shards", &self.caller, keep_steering);
        tasks.keep_running("listing the members' groups", &self.cataloguer, Cataloguer::run);
        for lane in LANES {
            tasks.keep_running("fetching this node's share", &self.filler, move |filler| filler.run(lane));
        }
        tasks.keep_running("shedding what others keep", &shedder, Shedder::run);
        tasks.keep_running("auditing members", &self.auditor, Auditor::run);
        tasks.keep_running("comparing the texts of this node's share", &self.comparer, Comparer::run);
        tasks.keep_running("fetching preferred copies", &self.comparer, Comparer::keep_meeting_preferences);
        tasks.keep_running("learning standings from trusted members", &self.inquirer, Inquirer::run);
    }

    /// Asks every member what it holds, and works out what follows. Gives those that did not answer, with the reasons.
    pub(crate) async fn take_census(&self) -> Result<Absent> {
        let mut absent = Absent::new();
        let mut called = BTreeSet::new();
        // A member's notices may tell of further members, and of where they can be reached.
        loop {
            let mut nodes = self.knowledge.members.current();
            nodes.retain(|node| !called.contains(node));
            if nodes.is_empty() {
                break;
            }
            called.extend(nodes.iter().copied());
            let (away, others) =
                nodes.iter().partition(|&&node| self.knowledge.census.read(node, |record| record.away.is_some()));
            let (still_away, newly_away) =
                try_join(self.caller.call_each(away, SHORT_PATIENCE), self.caller.call_each(others, CENSUS_PATIENCE))
                    .await?;
            absent.extend(still_away.into_iter().chain(newly_away));
            nodes.retain(|node| !absent.contains_key(node));
            let trades = stream::iter(nodes).map(|node| self.trader.trade_with_retries(node));
            let outcomes: Vec<_> = trades.buffer_unordered(CALLS_AT_ONCE).collect().await;
            for error in outcomes.into_iter().filter_map(Result::err) {
                error.log("a trade of notices");
            }
        }
        // Members without a known address can be looked up now that others have been reached.
        let unlocated: Vec<_> =
            absent.extract_if(.., |_, error| matches!(error, MeshError::NoAddress)).map(|(node, _)| node).collect();
        absent.extend(self.caller.call_each(unlocated, SHORT_PATIENCE).await?);

        block_in_place(|| self.knowledge.review())?;
        self.cataloguer.catch_up().await?;
        block_in_place(|| self.knowledge.review())?;
        Ok(absent)
    }

    /// Takes a census, and fetches this node's share. Gives a line for each reason why some of that is still lacking.
    pub(crate) async fn catch_up(&self) -> Result<Vec<String>> {
        self.take_census().await?;
        let mut reasons = Vec::from_iter(self.filler.catch_up().await?);
        match self.comparer.catch_up().await {
            Err(error) if error.is_local() => return Err(error),
            Err(error) => reasons.push(format!("some differing copies of this node's share: {error}")),
            Ok(()) => {}
        }
        Ok(reasons)
    }
}
