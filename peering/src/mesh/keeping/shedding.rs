//! Gives up the articles that this node neither wants nor is assigned, once their keepers have proven their copies.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use compeer_protocol::{
    Edition, GroupName, Scope,
    keeping::{Fingerprint, Pledge, Shard, Year},
    pyramid::{Item, Tally},
};
use compeer_store::{Change, Found, Mark, View, follow::Checkpoint};
use tokio::time::{Instant, sleep, timeout};

use super::{
    asking::{Asker, PATIENCE},
    knowledge::{atlas::Atlas, dealer::Deal, holders::Skipped, own_inventory::Remainder, shared::Knowledge},
    leaving_articles::LeavingArticles,
    proving::{Provers, batches},
    rebounds::Rebounds,
    room,
};
use crate::{
    base::{
        checkpoints::{FEED_CHECKPOINT, SUBSCRIBER_CHECKPOINT},
        host::{block_in_place, now},
    },
    mesh::{error::Result, replication::fetching::fetcher::Fetcher},
};

/// A shard is not shed at once, since the deal may change back as more members are heard.
const LONGEST_DELAY: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_secs(2);
const LONGEST_RETRY: Duration = Duration::from_secs(6 * 3600);
const PAUSE: Duration = Duration::from_millis(200);
/// Packs are rewritten at once when this part of the pledge has been shed.
const GIVE_BACK_AT_ONCE_ONE_IN: u64 = 8;
/// At the end of a round, this part is enough.
const GIVE_BACK_AFTER_ROUND_ONE_IN: u64 = 16;
/// The followers that must have passed an article on before it goes.
const FOLLOWERS: [&str; 2] = [FEED_CHECKPOINT, SUBSCRIBER_CHECKPOINT];

/// A shard that is held here and is to go.
struct Surplus {
    since: Instant,
    /// The state of its holders at the last try that left something unproven, and when to try again in that state.
    setback: Option<(Fingerprint, Instant)>,
    pause: Duration,
}

/// What the task remembers from one round to the next.
#[derive(Default)]
struct SheddingState {
    surplus: BTreeMap<Shard, Surplus>,
    rebounds: Rebounds,
    /// The pledge in the last round. When it changes, the rebounds are forgotten, so that a smaller pledge is met at once.
    pledge: Option<Arc<Pledge>>,
    /// The bytes that have been shed, and still take room in the packs.
    unerased_bytes: u64,
}

/// One of a shard's articles, with the reasons for which it may have to stay.
struct Candidate {
    found: Found,
    is_kept_in_shard: bool,
    is_kept_as_cross_post: bool,
    /// A proof covers only the served copy, so an article with others cannot go.
    has_variants: bool,
}

/// What one try at a shard has left.
#[derive(Default)]
struct Leftover {
    tally: Tally,
    has_kept: bool,
    has_unproven: bool,
    shed_bytes: u64,
    /// Every shard that the articles chosen for shedding are in. A cross-post is in several.
    touched: BTreeSet<Shard>,
}

impl Leftover {
    fn add(&mut self, found: &Found) {
        self.tally = self.tally + Item { key: found.key, weight: 1 }.into();
    }
}

/// What this node keeps.
struct Kept {
    wanted: Scope,
    keepable: Scope,
    deal: Arc<Deal>,
}

impl Kept {
    fn has(&self, group: &GroupName, found: &Found) -> bool {
        let is_in =
            |scope: &Scope| scope.has_group(group) && scope.has_day(found.day) && scope.edition.holds(found.edition);
        let share = self.deal.own.get(&Shard::of(group, Year::of(found.day)));
        is_in(&self.wanted) || share.is_some_and(|share| share.is_whole || is_in(&self.keepable))
    }
}

pub(crate) struct Shedder {
    pub(crate) knowledge: Arc<Knowledge>,
    pub(crate) asker: Arc<Asker>,
    pub(crate) fetcher: Arc<Fetcher>,
    pub(crate) leaving: Arc<LeavingArticles>,
}

impl Shedder {
    /// A standing task.
    pub(crate) async fn run(self: Arc<Self>) {
        let mut reviews = self.knowledge.reviewed.listen();
        let mut progress = SheddingState::default();
        loop {
            let longest_wait = self.shed_what_is_due(&mut progress).await.unwrap_or_else(|error| {
                error.log("shedding");
                LONGEST_DELAY
            });
            sleep(PAUSE).await;
            timeout(longest_wait, reviews.changed()).await.ok();
        }
    }

    /// Gives how long it is until more is due.
    async fn shed_what_is_due(&self, progress: &mut SheddingState) -> Result<Duration> {
        let Knowledge { site, members, own, .. } = &*self.knowledge;
        let Some(pledge) = members.pledge() else { return Ok(Duration::MAX) };
        let atlas = block_in_place(|| self.knowledge.atlas())?;
        if progress.pledge.as_ref() != Some(&pledge) {
            progress.pledge = Some(pledge.clone());
            progress.rebounds = Rebounds::default();
        }
        let deal = self.knowledge.deal();
        progress.rebounds.note_deal(|shard| deal.own.get(shard).is_some_and(|share| share.is_whole), Instant::now());
        self.list_surplus(&atlas, &deal, &mut progress.surplus);
        if progress.surplus.is_empty() {
            return Ok(Duration::MAX);
        }

        let is_cramped = block_in_place(|| room::is_cramped(site.store(), &pledge));
        let delay = if is_cramped { Duration::ZERO } else { members.rules().grace().min(LONGEST_DELAY) };
        let mut longest_wait = Duration::MAX;
        let mut has_tried = false;
        for (&shard, surplus) in &mut progress.surplus {
            let state = Fingerprint::of(&Vec::from_iter(
                atlas.holders(shard).here().map(|holder| (holder.node, holder.holding.tally)),
            ));
            let mut due = match surplus.setback {
                Some((old_state, retry_at)) if old_state == state => retry_at,
                _ => surplus.since + delay,
            };
            if let Some(held_until) = progress.rebounds.held_until(shard) {
                due = due.max(held_until);
            }
            if due > Instant::now() {
                longest_wait = longest_wait.min(due - Instant::now());
                continue;
            }
            let Some(leftover) = self.shed(shard, &atlas).await? else { continue };
            has_tried = true;
            if leftover.has_unproven {
                surplus.setback = Some((state, Instant::now() + surplus.pause));
                longest_wait = longest_wait.min(surplus.pause);
                surplus.pause = LONGEST_RETRY.min(surplus.pause * 2);
            }
            if leftover.shed_bytes > 0 {
                progress.rebounds.note_shed(shard, leftover.touched, Instant::now());
            }
            progress.unerased_bytes += leftover.shed_bytes;
            if progress.unerased_bytes > pledge.space / GIVE_BACK_AT_ONCE_ONE_IN {
                self.give_back_room(&mut progress.unerased_bytes)?;
            }
        }

        if has_tried {
            block_in_place(|| own.save_remainders())?;
        }
        if progress.unerased_bytes > if is_cramped { 0 } else { pledge.space / GIVE_BACK_AFTER_ROUND_ONE_IN } {
            self.give_back_room(&mut progress.unerased_bytes)?;
        }
        Ok(longest_wait)
    }

    fn give_back_room(&self, unerased_bytes: &mut u64) -> Result<()> {
        block_in_place(|| room::give_back(&self.knowledge.site, true))?;
        *unerased_bytes = 0;
        self.knowledge.review_due.raise();
        Ok(())
    }

    fn list_surplus(&self, atlas: &Atlas, deal: &Deal, surplus: &mut BTreeMap<Shard, Surplus>) {
        let mut earlier = std::mem::take(surplus);
        for (&shard, holders) in &atlas.shards {
            let Some(own) = holders.of(atlas.own) else { continue };
            let is_kept_whole = own.wants_whole || deal.own.get(&shard).is_some_and(|share| share.is_whole);
            let is_done =
                self.knowledge.own.remainder(shard).is_some_and(|remainder| remainder.tally == own.holding.tally);
            if !is_kept_whole && !is_done {
                let new = || Surplus { since: Instant::now(), setback: None, pause: FIRST_RETRY };
                surplus.insert(shard, earlier.remove(&shard).unwrap_or_else(new));
            }
        }
    }

    /// Sheds what can go of a shard. Gives `None` if its keepers are not all there to prove their copies.
    async fn shed(&self, shard: Shard, atlas: &Atlas) -> Result<Option<Leftover>> {
        let Knowledge { site, members, own, .. } = &*self.knowledge;
        let kept = self.kept();
        let Some(mut provers) = Provers::of(shard, atlas, &kept.deal, members.rules().copies.into(), &self.asker)
        else {
            return Ok(None);
        };
        let start = site.store().last_mark();
        let proven_until = own.remainder(shard).map_or(Mark::default(), |remainder| remainder.proven_until);
        let view = site.store().view(Scope::of(Edition::Raw));
        let mut leftover = Leftover::default();
        for cell in block_in_place(|| view.groups_in_shards([shard]))? {
            let mut unproven = Vec::new();
            for candidate in block_in_place(|| candidates(&view, &cell.group, shard.year, &kept))? {
                let was_proven = candidate.is_kept_as_cross_post && candidate.found.arrival <= proven_until;
                if candidate.is_kept_in_shard || candidate.has_variants || was_proven {
                    leftover.has_kept |= candidate.is_kept_in_shard || candidate.has_variants;
                    leftover.add(&candidate.found);
                } else {
                    unproven.push(candidate.found);
                }
            }
            for batch in batches(&unproven) {
                let _marks = self.leaving.mark(batch.iter().map(|found| found.key));
                let proven = provers.prove(&view, batch).await?;
                leftover.has_unproven |= proven.len() < batch.len();
                block_in_place(|| self.shed_proven(&view, &proven, &mut leftover))?;
                // With both texts, this node serves the better one, and the keepers hear that it has a variant.
                for (node, keys) in provers.take_disputed() {
                    if let Err(error) = self.fetcher.fetch_served_copies(node, &keys, PATIENCE).await {
                        error.log(node.brief());
                    }
                }
            }
        }
        provers.close().await;

        if !leftover.has_unproven {
            let missing = atlas.holders(shard).missing(&Skipped::new());
            own.set_remainder(
                shard,
                Remainder { tally: leftover.tally, proven_until: start, is_handed_over: !leftover.has_kept, missing },
            );
        }
        Ok(Some(leftover))
    }

    /// Each article is looked at again, since it or the deal may have changed while the proofs were on their way.
    fn shed_proven(&self, view: &View, proven: &[Found], leftover: &mut Leftover) -> Result<()> {
        let site = &self.knowledge.site;
        let kept = self.kept();
        let passed_on = Checkpoint::slowest(site.store(), &FOLLOWERS)?;
        let mut turn = site.editor.take_turn();
        let mut leaving = Vec::new();
        for found in proven {
            let Some((latest, groups)) = view.find_with_groups(found.key)? else { continue };
            if groups.iter().any(|group| kept.has(group, &latest)) {
                leftover.add(found);
            } else if latest.handle != found.handle || passed_on.is_some_and(|mark| latest.arrival > mark) {
                leftover.has_unproven = true;
            } else {
                leftover.touched.extend(groups.iter().map(|group| Shard::of(group, Year::of(latest.day))));
                leaving.push(found);
            }
        }
        if leaving.is_empty() {
            return Ok(());
        }
        let change = Change::Shed(leaving.iter().map(|found| found.key).collect());
        turn.curate(|_curator| site.store().change(vec![change], now()))?;
        drop(turn);

        for found in leaving {
            // An article with variants has stayed.
            if view.find(found.key)?.is_some() {
                leftover.add(found);
            } else {
                leftover.shed_bytes += found.bytes as u64;
            }
        }
        Ok(site.editor.see_to_backlog()?)
    }

    /// A node that has just withdrawn its pledge keeps everything.
    fn kept(&self) -> Kept {
        let members = &self.knowledge.members;
        let wanted = if members.pledge().is_some() { members.wanted() } else { Scope::of(Edition::Raw) };
        Kept { wanted, keepable: members.keepable(), deal: self.knowledge.deal() }
    }
}

/// Gives a group's articles of a year, in the order in which they lie in the archive.
fn candidates(view: &View, group: &GroupName, year: Year, kept: &Kept) -> Result<Vec<Candidate>> {
    let mut candidates = Vec::new();
    for key in view.keys_in(group, year.period())? {
        let Some((found, groups)) = view.find_with_groups(key)? else { continue };
        let is_kept_as_cross_post = groups.iter().any(|other| kept.has(other, &found));
        candidates.push(Candidate {
            is_kept_in_shard: kept.has(group, &found),
            is_kept_as_cross_post,
            has_variants: view.contents(key)?.len() > 1,
            found,
        });
    }
    candidates.sort_unstable_by_key(|candidate| candidate.found.handle);
    Ok(candidates)
}
