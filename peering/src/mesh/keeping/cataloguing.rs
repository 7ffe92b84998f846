//! Finds out which groups the members have, and lists those that this node's readers can read through.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::{
    GroupName, Scope,
    keeping::{Fingerprint, GroupListing, GroupYear, Question, Shard},
    mesh::NodeId,
};
use compeer_store::{Change, Listing, Posting};
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, timeout},
};

use super::{
    asking::{Asker, PATIENCE},
    knowledge::{
        holders::{Holder, Skipped},
        shared::Knowledge,
    },
};
use crate::{
    base::host::{block_in_place, now},
    mesh::error::{MeshError, Result},
};

/// A shard with fewer articles is asked about after each change, and a larger one only after [`LARGE_SHARD_PAUSE`].
const LARGE_SHARD_ARTICLES: u64 = 4096;
const LARGE_SHARD_PAUSE: Duration = Duration::from_secs(3600);
const PAUSE: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(600);
/// The most groups that one member can have listed here in one run. All of Usenet has under half as many.
const MAX_LISTED_FOR_A_MEMBER: usize = 250_000;

#[derive(Default)]
struct Catalogued {
    /// For each shard, the state in which it was last asked about, and when.
    asked: BTreeMap<Shard, (Fingerprint, Instant)>,
    /// The groups that were to be listed at the time.
    readable: Option<Scope>,
    listed_for: BTreeMap<NodeId, usize>,
}

/// The shards to be asked about, and who is asked about which.
#[derive(Default)]
struct Round {
    states: BTreeMap<Shard, Fingerprint>,
    by_source: BTreeMap<NodeId, BTreeSet<Shard>>,
    /// The shards that have more than one source.
    shared: BTreeSet<Shard>,
    /// Whether a large shard has changed, and is to be asked about later.
    has_put_off: bool,
}

/// When the next round is due.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Next {
    Retry,
    AfterChange,
    AfterChangeOrPause,
}

pub(crate) struct Cataloguer {
    knowledge: Arc<Knowledge>,
    asker: Arc<Asker>,
    progress: Mutex<Catalogued>,
}

impl Cataloguer {
    pub(crate) fn new(knowledge: Arc<Knowledge>, asker: Arc<Asker>) -> Self {
        Self { knowledge, asker, progress: Mutex::default() }
    }

    /// A standing task.
    pub(crate) async fn run(self: Arc<Self>) {
        let mut reviews = self.knowledge.reviewed.listen();
        let mut pause = PAUSE;
        loop {
            let next = self.catch_up().await.unwrap_or_else(|error| {
                error.log("the list of the members' groups");
                Next::Retry
            });
            pause = if next == Next::Retry { LONGEST_RETRY.min(pause * 2) } else { PAUSE };
            sleep(pause).await;
            match next {
                Next::Retry => {}
                Next::AfterChange => reviews.changed().await,
                Next::AfterChangeOrPause => drop(timeout(LARGE_SHARD_PAUSE, reviews.changed()).await),
            }
        }
    }

    /// Asks about the shards that have changed. Gives when that is due again.
    pub(crate) async fn catch_up(&self) -> Result<Next> {
        if !self.knowledge.takes_part() {
            return Ok(Next::AfterChange);
        }
        let progress = &mut *self.progress.lock().await;
        let readable = if self.knowledge.reads_through() { self.knowledge.readable() } else { Scope::nothing() };
        if progress.readable.as_ref() != Some(&readable) {
            progress.readable = Some(readable.clone());
            progress.asked.clear();
        }
        let Round { mut states, by_source, shared, has_put_off } = block_in_place(|| self.next_round(progress))?;
        let mut next = if has_put_off { Next::AfterChangeOrPause } else { Next::AfterChange };
        for (node, shards) in by_source {
            let listed = progress.listed_for.entry(node).or_default();
            if let Err(error) = self.catalogue(node, &shards, &shared, &readable, listed).await {
                error.log(node.brief());
                states.retain(|shard, _| !shards.contains(shard));
                next = Next::Retry;
            }
        }
        progress.asked.extend(states.into_iter().map(|(shard, state)| (shard, (state, Instant::now()))));
        Ok(next)
    }

    fn next_round(&self, progress: &Catalogued) -> Result<Round> {
        let atlas = self.knowledge.atlas()?;
        let mut round = Round::default();
        for (&shard, holders) in &atlas.shards {
            // An old release would send all its coverage.
            let sources = holders.sources(&Skipped::new(), |holder| (holder.node == atlas.own, !holder.is_old));
            let state = Holder::fingerprint(&sources);
            match progress.asked.get(&shard) {
                Some(&(old, _)) if old == state => continue,
                Some((_, asked))
                    if holders.in_copies(1) >= LARGE_SHARD_ARTICLES && asked.elapsed() < LARGE_SHARD_PAUSE =>
                {
                    round.has_put_off = true;
                    continue;
                }
                _ => {}
            }
            round.states.insert(shard, state);
            if sources.len() > 1 || holders.missing(&Skipped::new()) > 0 {
                round.shared.insert(shard);
            }
            for source in sources {
                round.by_source.entry(source.node).or_default().insert(shard);
            }
        }
        Ok(round)
    }

    /// `listed` counts the groups that have been listed here on this member's word.
    async fn catalogue(
        &self,
        node: NodeId,
        shards: &BTreeSet<Shard>,
        shared: &BTreeSet<Shard>,
        readable: &Scope,
        listed: &mut usize,
    ) -> Result<()> {
        let Knowledge { site, members, .. } = &*self.knowledge;
        let is_all = |cell: &GroupYear| !shared.contains(&Shard::of(&cell.group, cell.year));
        if node == members.own_id() {
            let cells =
                block_in_place(|| site.store().view(members.granted()).groups_in_shards(shards.iter().copied()))?;
            self.knowledge.add_to_catalogue(&cells, is_all);
            return Ok(());
        }
        let cells = self.asker.groups_in(node, shards).await?;
        self.knowledge.add_to_catalogue(&cells, is_all);

        let names =
            cells.into_iter().filter(|cell| cell.is_listed && readable.has_group(&cell.group)).map(|cell| cell.group);
        let mut unlisted = Vec::from_iter(BTreeSet::from_iter(names));
        block_in_place(|| unlisted.retain(|group| site.store().is_unlisted(group)));
        unlisted.truncate(MAX_LISTED_FOR_A_MEMBER - *listed);
        for names in unlisted.chunks(Question::MAX_KEYS) {
            let changes = self.listings(node, names).await?;
            block_in_place(|| site.store().check_room(0).and_then(|()| site.store().change(changes, now())))?;
            *listed += names.len();
        }
        Ok(())
    }

    /// Gives the changes that list these groups as the member does.
    async fn listings(&self, node: NodeId, names: &[GroupName]) -> Result<Vec<Change>> {
        let theirs: Vec<GroupListing> =
            match self.asker.converse(node, &self.knowledge.members.granted(), PATIENCE).await {
                Ok(conversation) => conversation.ask_last(&Question::Listings(names.into())).await?,
                Err(MeshError::TooOld) => Vec::new(),
                Err(error) => return Err(error),
            };
        let mut listings: BTreeMap<_, _> = names.iter().map(|name| (name.clone(), Listing::default())).collect();
        for GroupListing { group, flag, description } in theirs {
            if let Some(listing) = listings.get_mut(&group) {
                *listing = Listing {
                    posting: Posting::from_flag(&[flag]),
                    description: Listing::clean_description(&description),
                };
            }
        }
        Ok(listings.into_iter().map(|(name, listing)| Change::Group(name, Some(listing))).collect())
    }
}
