//! The checks on a federation that keeps copies: that no article is lost needlessly, and that all copies are made.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use compeer_protocol::{
    Article,
    keeping::{Shard, Year, disk_cost},
};
use serde::Serialize;

use crate::{violation::Check, witness::Witness};

/// How long repairs may take after the grace period. That leaves time for a liar to be found out by an audit.
const TIME_TO_REPAIR: Duration = Duration::from_secs(3600);
/// Every copy is due if the pledges are this many times what the copies take. A pledge is never planned in full, and
/// shards are dealt whole.
const AMPLE: f64 = 1.8;
/// A shard is sure to fit a pledge that is this many times its size. Sizes are rounded up before they are dealt.
const AMPLE_FOR_ONE_SHARD: f64 = 1.5;
/// Pledges that add up to just enough must count as that, although their sum is rounded.
const ROUNDING_MARGIN: f64 = f64::EPSILON * 8.0;

/// What a run with pledges has cost and lost.
#[derive(Debug, Serialize)]
pub(crate) struct KeepingOutcome {
    pub(crate) copies: usize,
    pub(crate) deaths: usize,
    /// The articles of which no living node has a copy.
    pub(crate) lost: usize,
    /// The articles that have copies, but too few.
    pub(crate) at_risk: usize,
    /// The uncompressed size of the copies that were made after the first death, of articles that are older than that.
    pub(crate) repair_bytes: u64,
}

impl KeepingOutcome {
    pub(crate) fn of(witness: &Witness) -> Option<Self> {
        let copies = witness.rules?.copies.into();
        let mut counts = BTreeMap::<usize, usize>::new();
        for article in kept_articles(witness) {
            *counts.entry(living_holders(witness, article).count()).or_default() += 1;
        }
        Some(Self {
            copies,
            deaths: witness.deaths.len(),
            lost: counts.get(&0).copied().unwrap_or(0),
            at_risk: counts.range(1..copies).map(|(_, count)| count).sum(),
            repair_bytes: witness.repair_bytes,
        })
    }
}

/// The articles that have been acknowledged, and not taken down.
fn kept_articles(witness: &Witness) -> impl Iterator<Item = usize> {
    (0..witness.article_count())
        .filter(|article| witness.first_stored[*article].is_some() && !witness.taken_down.contains(article))
}

fn living_holders(witness: &Witness, article: usize) -> impl Iterator<Item = usize> {
    witness.holders(article).filter(|node| !witness.deaths.contains_key(node))
}

/// The pledges of the living, honest members that may have everything.
fn dependable_pledges(witness: &Witness) -> Vec<f64> {
    let mut pledges = Vec::new();
    for (node, profile) in witness.profiles.iter().enumerate() {
        let is_in = !witness.deaths.contains_key(&node) && (!profile.is_newcomer() || witness.joined.contains(&node));
        if is_in && profile.is_honest() && profile.is_unlimited() {
            pledges.extend(profile.pledge.as_ref().map(|pledge| pledge.space as f64));
        }
    }
    pledges
}

/// Returns whether the dependable pledges together have ample room for every copy.
fn has_ample_room(witness: &Witness, copies: usize) -> bool {
    let costs = witness
        .script
        .articles
        .iter()
        .map(|article| disk_cost(1, article.bytes().len() as u64) * article.groups().len() as u64);
    let for_one_copy = costs.sum::<u64>() as f64 * AMPLE;
    let pledged: f64 = dependable_pledges(witness).into_iter().map(|space| space.min(for_one_copy)).sum();
    pledged >= for_one_copy * copies as f64 * (1.0 - ROUNDING_MARGIN)
}

fn shards_of(article: &Article) -> BTreeSet<Shard> {
    article.groups().iter().map(|group| Shard::of(group, Year::of(article.day()))).collect()
}

/// The shards that fit into enough pledges for every copy. A shard is never split.
fn shards_that_fit(witness: &Witness, copies: usize) -> BTreeSet<Shard> {
    let mut costs = BTreeMap::<Shard, u64>::new();
    for article in &witness.script.articles {
        for shard in shards_of(article) {
            *costs.entry(shard).or_default() += disk_cost(1, article.bytes().len() as u64);
        }
    }
    let pledges = dependable_pledges(witness);
    let places_for = |cost: u64| pledges.iter().filter(|&&space| space >= cost as f64 * AMPLE_FOR_ONE_SHARD).count();
    costs.into_iter().filter(|&(_, cost)| places_for(cost) >= copies).map(|(shard, _)| shard).collect()
}

/// Records a death, and reports an article that is lost with it although the members had the time and the room.
pub(crate) fn note_death(witness: &mut Witness, node: usize, time: Duration) {
    let Some(rules) = witness.rules.filter(|_| !witness.deaths.contains_key(&node)) else { return };
    let had_room = has_ample_room(witness, rules.copies.into());
    witness.deaths.insert(node, time);

    let Some(since) = time.checked_sub(rules.grace() + TIME_TO_REPAIR) else { return };
    if !had_room || witness.unsettled_until > since {
        return;
    }

    let is_needless_loss = |&article: &usize| {
        let has_just_died = |holder: &usize| witness.deaths.get(holder).is_some_and(|&death| death > since);
        // What only a liar had could not be copied.
        let was_in_reach = witness.profiles[node].is_honest() && witness.holders(article).any(|holder| holder == node);
        was_in_reach
            && witness.first_stored[article].is_some_and(|(written, _)| written < since)
            && living_holders(witness, article).next().is_none()
            && witness.holders(article).filter(has_just_died).count() < rules.copies.into()
    };
    let lost = kept_articles(witness).find(is_needless_loss);
    if let Some(article) = lost {
        let what = format!("has died with the last copy of {}", witness.script.articles[article].id());
        witness.report(Check::Loss, time, node, what);
    }
}

/// Finds an article that has too few copies, though an honest member has it and there is room. Returns that member too.
pub(crate) fn first_with_too_few_copies(witness: &Witness) -> Option<(usize, usize)> {
    let copies = witness.rules.map(|rules| rules.copies.into()).filter(|&copies| has_ample_room(witness, copies))?;
    let fitting = shards_that_fit(witness, copies);
    let is_source = |&node: &usize| witness.profiles[node].is_honest() && witness.profiles[node].is_member;
    kept_articles(witness)
        .filter(|&article| living_holders(witness, article).count() < copies)
        .filter(|&article| !shards_of(&witness.script.articles[article]).is_disjoint(&fitting))
        .find_map(|article| Some((living_holders(witness, article).find(is_source)?, article)))
}
