//! [`ReadThrough`], which readers' views call. It waits for the members, and lets only so many readers do that at once.

use std::{sync::Arc, time::Duration};

use compeer_protocol::{
    Edition, GroupName, Scope, ShortKey,
    keeping::{SearchAnswer, SearchTerms},
};
use compeer_store::{Elsewhere, Error};
use tokio::{
    runtime::Handle,
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{groups::Groups, outline_cache::OutlineCache, searching, texts::Texts, threads};
use crate::{
    base::host::block_in_place,
    intake::pipeline::IntakeError,
    mesh::{
        error::{MeshError, Result},
        keeping::{asking::SHORT_PATIENCE, calling::Caller, keeper::Keeper, knowledge::shared::Knowledge},
        replication::fetching::fetcher::Fetcher,
    },
};

const READERS_AT_ONCE: usize = 32;
/// No reader waits longer than this. A large group that is opened again goes on from where it was.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
const REFRESH_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct ReadThrough {
    knowledge: Arc<Knowledge>,
    caller: Arc<Caller>,
    outlines: Arc<OutlineCache>,
    groups: Groups,
    texts: Texts,
    runtime: Handle,
    places: Semaphore,
}

impl ReadThrough {
    pub(crate) fn new(keeper: &Keeper, fetcher: Arc<Fetcher>) -> Self {
        let outlines = Arc::new(OutlineCache::new(keeper.knowledge.clone()));
        Self {
            knowledge: keeper.knowledge.clone(),
            caller: keeper.caller.clone(),
            groups: Groups::new(keeper.caller.clone(), outlines.clone()),
            texts: Texts::new(keeper.caller.clone(), fetcher, outlines.clone()),
            outlines,
            runtime: Handle::current(),
            places: Semaphore::new(READERS_AT_ONCE),
        }
    }

    /// A standing task that keeps the outlines in line with the members, the settings and the bans.
    pub(crate) async fn run(self: Arc<Self>) {
        let mut reviews = self.knowledge.reviewed.listen();
        let verdicts_changed = &self.knowledge.site.editor.verdicts_changed;
        let mut verdict_changes = verdicts_changed.listen();
        let terms =
            || (self.knowledge.reads_through(), self.knowledge.read_through_rules(), verdicts_changed.times_raised());
        let mut swept_for = None;
        loop {
            let latest = terms();
            let is_sweep_due = swept_for.as_ref() != Some(&latest);
            match self.tend(is_sweep_due, swept_for.is_some()).await {
                Ok(()) => swept_for = Some(latest),
                Err(error) => error.log("reading through"),
            }
            tokio::select! {
                biased;
                () = verdict_changes.changed() => {}
                () = async { sleep(REFRESH_PAUSE).await; reviews.changed().await } => {}
            }
        }
    }

    async fn tend(&self, is_sweep_due: bool, may_editions_rise: bool) -> Result<()> {
        if self.knowledge.site.store().outline_count() > 0 {
            block_in_place(|| {
                if is_sweep_due {
                    self.outlines.sweep(may_editions_rise)
                } else {
                    self.outlines.make_room(0, None).map(drop)
                }
            })?;
        }
        if self.is_on() { self.groups.refresh_opened().await } else { Ok(()) }
    }

    /// Searches the federation, whether or not this node reads through.
    pub(crate) async fn search_all(&self, terms: &SearchTerms, scope: &Scope) -> Result<(SearchAnswer, Vec<String>)> {
        searching::search(&self.caller, &self.outlines.rules, terms, scope).await
    }

    /// Calls the members that have not been heard yet, as after a start, so that their holdings are not missed.
    async fn hear_the_unheard(&self) -> Result<()> {
        let mut unheard = block_in_place(|| self.knowledge.atlas())?.unheard.clone();
        unheard.retain(|&node| self.knowledge.census.read(node, |record| record.away.is_none()));
        self.caller.call_each(unheard, SHORT_PATIENCE).await.map(drop)
    }

    fn wait_for<T>(&self, work: impl Future<Output = Result<T>>) -> std::result::Result<T, Error> {
        let in_its_turn = async {
            let _place = self.places.acquire().await;
            self.hear_the_unheard().await?;
            work.await
        };
        match block_in_place(|| self.runtime.block_on(async { timeout(LONGEST_WAIT, in_its_turn).await })) {
            Ok(Ok(result)) => Ok(result),
            Ok(Err(MeshError::Intake(IntakeError::Store(error)))) => {
                Err(Arc::try_unwrap(error).unwrap_or_else(|shared| Error::Refused(shared.to_string())))
            }
            Ok(Err(error)) => {
                error.log("reading through");
                Err(Error::out_of_reach(&["the members that keep it".into()]))
            }
            Err(_) => Err(Error::out_of_reach(&["the members that keep it, who take too long".into()])),
        }
    }
}

impl Elsewhere for ReadThrough {
    fn is_on(&self) -> bool {
        self.knowledge.reads_through()
    }

    fn unopened_count(&self, group: &GroupName, edition: Edition) -> u32 {
        if self.groups.is_open(group) || !self.knowledge.read_through_rules().groups.matches(group) {
            return 0;
        }
        self.knowledge.catalogue().count(group, edition)
    }

    fn open_group(&self, group: &GroupName, scope: &Scope) -> std::result::Result<Vec<String>, Error> {
        if !self.knowledge.readable().has_group(group) {
            return Ok(Vec::new());
        }
        self.wait_for(self.groups.open(group, scope))
    }

    fn bring(&self, key: ShortKey, scope: &Scope) -> std::result::Result<(), Error> {
        self.wait_for(self.texts.bring(key, scope))
    }

    fn borrow(&self, key: ShortKey, scope: &Scope) -> std::result::Result<Option<Vec<u8>>, Error> {
        self.wait_for(self.texts.borrow(key, scope))
    }

    fn bring_thread(&self, keys: &[ShortKey], scope: &Scope) -> std::result::Result<Vec<String>, Error> {
        self.wait_for(threads::bring_thread(&self.caller, &self.outlines, keys, scope))
    }

    fn text(&self, key: ShortKey, scope: &Scope) -> std::result::Result<Vec<u8>, Error> {
        self.wait_for(self.texts.text(key, scope))
    }

    fn search(&self, terms: &SearchTerms, scope: &Scope) -> std::result::Result<(SearchAnswer, Vec<String>), Error> {
        self.wait_for(self.search_all(terms, scope))
    }
}
